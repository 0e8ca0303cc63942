//! The capture settings that the launcher and the layer must agree on, and the variables that carry them.

use crate::note::BreadcrumbMethod;
use serde::{Deserialize, Serialize};

pub const LAYER_NAME: &str = "VK_LAYER_VKTAPE_capture";

pub mod variable {
    pub const CAPTURE: &str = "VKTAPE_CAPTURE";
    pub const DISABLE: &str = "VKTAPE_DISABLE";
    pub const FILE: &str = "VKTAPE_FILE";
    pub const COMPRESSION: &str = "VKTAPE_COMPRESSION";
    pub const FRAME_END: &str = "VKTAPE_FRAME_END";
    pub const MEMORY: &str = "VKTAPE_MEMORY";
    pub const FSYNC: &str = "VKTAPE_FSYNC";
    pub const CHECKSUMS: &str = "VKTAPE_CHECKSUMS";
    pub const BREADCRUMBS: &str = "VKTAPE_BREADCRUMBS";
    pub const BREADCRUMB_METHOD: &str = "VKTAPE_BREADCRUMB_METHOD";
    /// A folder in which the layer leaves a link to its trace, for the launcher to find.
    pub const REPORT_TO: &str = "VKTAPE_REPORT_TO";
}

/// A setting that has a few named values.
pub trait Choice: Copy + PartialEq + 'static {
    const VALUES: &'static [(&'static str, Self)];

    /// Letter case and surrounding spaces do not matter. The error lists the choices.
    fn parse(text: &str) -> Result<Self, String> {
        let found = Self::VALUES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        found.map(|row| row.1).ok_or_else(|| {
            format!("expected one of {}", Self::VALUES.iter().map(|row| row.0).collect::<Vec<_>>().join(", "))
        })
    }

    fn name(self) -> &'static str {
        Self::VALUES.iter().find(|row| row.1 == self).map_or("", |row| row.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Compression {
    None,
    #[default]
    Lz4,
    Zstd,
}

impl Choice for Compression {
    const VALUES: &'static [(&'static str, Self)] = &[("lz4", Self::Lz4), ("zstd", Self::Zstd), ("none", Self::None)];
}

/// What ends a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrameEnd {
    /// A present or a frame boundary mark; on a device that enables neither, a submit.
    #[default]
    Auto,
    Present,
    Submit,
}

impl Choice for FrameEnd {
    const VALUES: &'static [(&'static str, Self)] =
        &[("auto", Self::Auto), ("present", Self::Present), ("submit", Self::Submit)];
}

/// How writes to mapped memory are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryTracking {
    /// With the kernel's write watch where there is one, else by comparing.
    #[default]
    Watch,
    Compare,
}

impl Choice for MemoryTracking {
    const VALUES: &'static [(&'static str, Self)] = &[("watch", Self::Watch), ("compare", Self::Compare)];
}

/// `None` is the most precise method that the driver has.
impl Choice for Option<BreadcrumbMethod> {
    const VALUES: &'static [(&'static str, Self)] = &[
        ("auto", None),
        ("markers", Some(BreadcrumbMethod::BufferMarkers)),
        ("checkpoints", Some(BreadcrumbMethod::Checkpoints)),
        ("portable", Some(BreadcrumbMethod::Portable)),
    ];
}

impl Choice for bool {
    const VALUES: &'static [(&'static str, Self)] =
        &[("1", true), ("0", false), ("true", true), ("false", false), ("on", true), ("off", false)];
}
