//! What a replay is asked to do.

use crate::probe::Request;
use crate::shaders::Replacements;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use vktape_format::ranges::Ranges;
use vktape_format::settings::{LAYER_NAME, variable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// A call never starts before every call whose Output precedes its Input has finished.
    #[default]
    Strict,
    /// The same, except that recording calls on different command pools do not wait for each other.
    Relaxed,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How many calls may be in the driver at once. By default, as many as the capture had, up to the cores.
    pub threads: Option<usize>,
    pub order: Order,
    pub headless: bool,
    /// The index of the physical device. By default, the one that is most like the captured one.
    pub gpu: Option<usize>,
    /// The manifest of the driver to use.
    pub driver: Option<PathBuf>,
    pub verify: bool,
    pub validate: bool,
    /// Idles the device after each submit.
    pub sync: bool,
    pub export_png: Option<PathBuf>,
    pub screenshots: Ranges,
    pub screenshot_dir: PathBuf,
    /// How many more times to replay the trace after the first.
    pub repeats: u64,
    pub quit_after_frame: Option<u64>,
    pub quit_after_call: Option<u64>,
    /// The first and the last frame to time. They are loaded beforehand.
    pub measured_frames: Option<(u64, u64)>,
    /// Recorded commands to leave out, by id.
    pub skipped_calls: BTreeSet<u64>,
    /// How long one call may take; zero for no limit. By default, a minute more than four times what it took.
    pub watchdog: Option<Duration>,
    pub shaders: Option<Arc<Replacements>>,
    /// What the parent process wants to know.
    pub probe: Option<Request>,
}

impl Options {
    /// Chooses the driver, and keeps the replay from capturing itself unless the launcher started it.
    ///
    /// # Safety
    /// The process has no other thread.
    pub unsafe fn apply_to_environment(&self) {
        let mut changes: Vec<(&str, Option<OsString>)> = Vec::new();
        if let Some(manifest) = &self.driver {
            let manifest = std::path::absolute(manifest).unwrap_or_else(|_| manifest.clone());
            changes.extend(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, Some(manifest.clone().into()))));
        }
        if std::env::var_os(variable::REPORT_TO).is_none() {
            let layers = std::env::var("VK_INSTANCE_LAYERS").unwrap_or_default();
            let others: Vec<_> = layers.split(':').filter(|&layer| !layer.is_empty() && layer != LAYER_NAME).collect();
            changes.push(("VK_INSTANCE_LAYERS", (!others.is_empty()).then(|| others.join(":").into())));
            changes.extend([(variable::CAPTURE, None), (variable::DISABLE, Some("1".into()))]);
        }
        for (name, value) in changes {
            // SAFETY: the caller's promise.
            unsafe {
                match value {
                    Some(value) => std::env::set_var(name, value),
                    None => std::env::remove_var(name),
                }
            }
        }
    }

    pub(crate) fn wants_pictures(&self) -> bool {
        self.export_png.is_some() || !self.screenshots.0.is_empty()
    }
}
