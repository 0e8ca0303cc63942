//! The capture settings that the launcher and the layer must agree on, and the variables that carry them.

mod catalog;

pub use catalog::{FILE_PREFIX, Kind, SETTINGS, Setting};

use crate::note::BreadcrumbMethod;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const LAYER_NAME: &str = "VK_LAYER_VKTAPE_capture";

pub mod variable {
    pub const CAPTURE: &str = "VKTAPE_CAPTURE";
    pub const DISABLE: &str = "VKTAPE_DISABLE";
    pub const FILE: &str = "VKTAPE_FILE";
    pub const PROCESS: &str = "VKTAPE_PROCESS";
    pub const COMPRESSION: &str = "VKTAPE_COMPRESSION";
    pub const FRAME_END: &str = "VKTAPE_FRAME_END";
    pub const MEMORY: &str = "VKTAPE_MEMORY";
    pub const FSYNC: &str = "VKTAPE_FSYNC";
    pub const CHECKSUMS: &str = "VKTAPE_CHECKSUMS";
    pub const BREADCRUMBS: &str = "VKTAPE_BREADCRUMBS";
    pub const BREADCRUMB_METHOD: &str = "VKTAPE_BREADCRUMB_METHOD";
    pub const FRAMES: &str = "VKTAPE_FRAMES";
    pub const LAST: &str = "VKTAPE_LAST";
    pub const PAUSED: &str = "VKTAPE_PAUSED";
    pub const MAX_SIZE: &str = "VKTAPE_MAX_SIZE";
    pub const ON_FULL: &str = "VKTAPE_ON_FULL";
    /// A folder in which the layer leaves a link to its trace, for the launcher to find.
    pub const REPORT_TO: &str = "VKTAPE_REPORT_TO";
}

/// One of the user's XDG folders: the one in the variable, or else `under_home`.
pub fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let folder = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    folder(variable).or_else(|| Some(folder("HOME")?.join(under_home)))
}

/// Where the user's own layers and layer settings are.
pub fn data_home() -> Option<PathBuf> {
    user_folder("XDG_DATA_HOME", ".local/share")
}

/// A setting that has a few named values.
pub trait Choice: Copy + PartialEq + 'static {
    const VALUES: &'static [(&'static str, Self)];

    /// Letter case and surrounding spaces do not matter. The error lists the choices.
    fn parse(text: &str) -> Result<Self, String> {
        let found = Self::VALUES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        found.map(|row| row.1).ok_or_else(|| format!("expected one of {}", Self::names().join(", ")))
    }

    fn names() -> Vec<&'static str> {
        Self::VALUES.iter().map(|row| row.0).collect()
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

/// What a capture does when it has as many frames or bytes as it may.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnFull {
    #[default]
    DropOldest,
    Stop,
}

impl Choice for OnFull {
    const VALUES: &'static [(&'static str, Self)] = &[("drop", Self::DropOldest), ("stop", Self::Stop)];
}

/// The flight recorder's size unless another is given.
pub const DEFAULT_MAX_SIZE: u64 = 1 << 30;
/// Less would leave little room beside the journal.
const LEAST_MAX_SIZE: u64 = 8 << 20;

/// Reads a size such as `512M`, `1.5 GiB` or `64mb`. Every unit is a power of 1024.
pub fn parse_max_size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(|letter: char| letter.is_ascii_alphabetic()).unwrap_or(text.len()));
    let power = ["", "K", "M", "G", "T"].iter().position(|&own| {
        unit.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest == "B" || (rest == "IB" && !own.is_empty()))
    });
    let size = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * 1024f64.powi(power as i32));
    match size.ok_or("expected a size such as 512M or 2G")? as u64 {
        ..LEAST_MAX_SIZE => Err(format!("the least size is {}M", LEAST_MAX_SIZE >> 20)),
        size => Ok(size.min(1 << 60)),
    }
}

pub fn parse_frame_count(text: &str) -> Result<u64, String> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or_else(|| "expected a number of frames, 1 or more".into())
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
    const VALUES: &'static [(&'static str, Self)] = &[
        ("1", true),
        ("0", false),
        ("true", true),
        ("false", false),
        ("on", true),
        ("off", false),
        ("yes", true),
        ("no", false),
    ];
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for text in ["1536M", " 1.5 GiB", "1536mb", "1572864K", "1610612736", "1610612736 B"] {
            assert_eq!(parse_max_size(text), Ok(3 << 29), "{text:?}");
        }
        for text in ["", "M", "12 parsecs", "inf", "1M", "-64M", "64iB"] {
            assert!(parse_max_size(text).is_err(), "{text:?}");
        }
    }
}
