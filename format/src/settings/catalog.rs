//! Every setting that a user can give to the layer, as its manifest describes it.

use super::{Choice, Compression, FrameEnd, MemoryTracking, OnFull, variable};
use crate::note::BreadcrumbMethod;

/// What comes before a setting's key in `vk_layer_settings.txt`: the layer's name, by the rule of vkconfig.
pub const FILE_PREFIX: &str = "vktape_capture.";

#[derive(Clone, Copy)]
pub enum Kind {
    /// Off by default.
    Switch,
    /// One of these names, by default the first.
    OneOf(fn() -> Vec<&'static str>),
    Text,
    Path,
}

pub struct Setting {
    pub variable: &'static str,
    pub label: &'static str,
    pub kind: Kind,
    pub description: &'static str,
}

const fn row(variable: &'static str, label: &'static str, kind: Kind, description: &'static str) -> Setting {
    Setting { variable, label, kind, description }
}

#[rustfmt::skip]
pub const SETTINGS: &[Setting] = &[
    row(variable::FILE, "Trace file", Kind::Path, "By default PROGRAM.vktape. A file that exists is never overwritten."),
    row(variable::PROCESS, "Process", Kind::Text, "Capture only the program with this name."),
    row(variable::COMPRESSION, "Compression", Kind::OneOf(Compression::names), "How blocks are compressed."),
    row(variable::CHECKSUMS, "Checksums", Kind::Switch, "Store checksums of the results, for replay --verify."),
    row(variable::BREADCRUMBS, "Breadcrumbs", Kind::Switch, "Mark progress inside command buffers, to explain a lost device."),
    row(variable::BREADCRUMB_METHOD, "Breadcrumb method", Kind::OneOf(<Option<BreadcrumbMethod>>::names), "How progress is marked."),
    row(variable::FSYNC, "Sync to disk", Kind::Switch, "Put the trace on the disk before each submit."),
    row(variable::FRAMES, "Frames", Kind::Text, "Keep only these frames, such as 100-120,500-."),
    row(variable::LAST, "Last frames", Kind::Text, "Keep at least this many of the last frames, and drop older ones."),
    row(variable::PAUSED, "Start paused", Kind::Switch, "Keep nothing until vktape control PID start."),
    row(variable::MAX_SIZE, "Largest size", Kind::Text, "The most that the trace may take, such as 512M."),
    row(variable::ON_FULL, "When full", Kind::OneOf(OnFull::names), "Drop the oldest frames, or stop and keep the start."),
    row(variable::FRAME_END, "Frame end", Kind::OneOf(FrameEnd::names), "What ends a frame."),
    row(variable::MEMORY, "Mapped memory", Kind::OneOf(MemoryTracking::names), "How writes to mapped memory are found."),
];

impl Setting {
    /// Its name in a settings file and in `VK_EXT_layer_settings`, such as `frame_end`.
    pub fn key(&self) -> String {
        self.variable.trim_start_matches("VKTAPE_").to_ascii_lowercase()
    }

    /// Letter case does not matter, and a dash may stand for an underscore, as in the flags.
    pub fn find(key: &str) -> Option<&'static Self> {
        let key = key.trim().to_ascii_lowercase().replace('-', "_");
        SETTINGS.iter().find(|setting| setting.key() == key)
    }
}
