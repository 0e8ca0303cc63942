//! The attachment for a driver bug: a reduced trace, and what its replay shows.

use super::trial::module_name;
use super::{Options, ReduceError, Reduction, flags, publish, reduce};
use crate::Report;
use flate2::write::GzEncoder;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

pub const TRACE: &str = "crash.vktape";

/// The variables that change what a driver or the loader does. Nothing else is taken from the environment.
const VARIABLES: &str = "ACO_DEBUG AMD_DEBUG AMD_VULKAN_ICD ANV_DEBUG DRI_PRIME GALLIUM_DRIVER GALLIUM_OVERRIDE_CPU_CAPS \
    GALLIVM_DEBUG GALLIVM_PERF INTEL_DEBUG IR3_SHADER_DEBUG LP_DEBUG LP_NATIVE_VECTOR_WIDTH LP_NUM_THREADS LP_PERF LVP_DEBUG \
    MESA_DEBUG MESA_SHADER_CACHE_DISABLE MESA_VK_DEVICE_SELECT MESA_VK_VERSION_OVERRIDE MESA_VK_WSI_DEBUG \
    MESA_VK_WSI_PRESENT_MODE NAK_DEBUG NIR_DEBUG NVK_DEBUG PANVK_DEBUG RADV_DEBUG RADV_EXPERIMENTAL RADV_PERFTEST TU_DEBUG \
    V3D_DEBUG VK_ADD_DRIVER_FILES VK_DRIVER_FILES VK_ICD_FILENAMES VK_INSTANCE_LAYERS VK_LOADER_DRIVERS_DISABLE \
    VK_LOADER_DRIVERS_SELECT VK_LOADER_LAYERS_DISABLE VK_LOADER_LAYERS_ENABLE __GL_SHADER_DISK_CACHE \
    __NV_PRIME_RENDER_OFFLOAD __VK_LAYER_NV_optimus";

/// What was found out about a failing trace, and the files that are to go with it.
pub struct Bundle {
    folder: tempfile::TempDir,
    /// If the trace could not be reduced, why not. The bundle then has all of it.
    pub reduction: Result<Reduction, String>,
    /// The replay of the bundle's trace.
    pub replay: Report,
    validation: Result<Vec<String>, String>,
}

/// Refuses a name that [`Bundle::write`] could not use, before the long work.
pub fn check_name(out: &Path) -> Result<(), ReduceError> {
    let is_other_archive =
        ["zip", "tar", "gz", "xz", "zst", "bz2", "7z"].iter().any(|&known| out.extension() == Some(known.as_ref()));
    let refusal = if fs::symlink_metadata(out).is_ok() {
        io::Error::other("it is there already")
    } else if is_other_archive && !is_archive(out) {
        io::Error::other("a bundle is a folder or a .tar.gz")
    } else {
        match std::path::absolute(out).and_then(|out| fs::metadata(out.parent().unwrap_or(&out))) {
            Ok(_) => return Ok(()),
            Err(error) => error,
        }
    };
    Err(ReduceError::Output(out.into(), refusal.into()))
}

fn is_archive(out: &Path) -> bool {
    [".tar.gz", ".tgz"].iter().any(|ending| out.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes()))
}

impl Bundle {
    pub fn gather(file: &Path, options: &Options, progress: &mut dyn FnMut(u64, u64)) -> Result<Self, ReduceError> {
        let folder = tempfile::TempDir::with_prefix("vktape-bundle-").map_err(ReduceError::Scratch)?;
        let trace = folder.path().join(TRACE);
        let reduction = match reduce(file, &trace, options, progress) {
            Err(ReduceError::DoesNotFail) => Err("the failure does not happen at replay".into()),
            Err(refusal @ ReduceError::CannotReplay(_)) => Err(refusal.to_string()),
            outcome => Ok(outcome?),
        };
        if reduction.is_err() {
            publish(file, &trace)?;
        }
        let watchdog = options.watchdog.map(|seconds| seconds.to_string());
        let replay = options.replayer.run(&trace, &flags(&[], &watchdog))?;
        let validation = options.replayer.validate(&trace, &flags(&[], &watchdog))?;
        Ok(Self { folder, reduction, replay, validation })
    }

    /// The lines of its README. They hold text from the trace and the driver as it is.
    pub fn account(&self) -> Vec<String> {
        let Report { driver, message, submit, command, backtrace, .. } = &self.replay;
        let mut lines = Vec::new();
        let mut section = |heading: &str, body: Vec<String>| {
            lines.push(heading.to_owned());
            let body = if body.is_empty() { vec!["none".into()] } else { body };
            lines.extend(body.iter().map(|line| format!("  {line}")).chain([String::new()]));
        };
        section(
            "To reproduce",
            vec![format!("vktape replay {TRACE} --headless"), format!("(vktape {})", env!("CARGO_PKG_VERSION"))],
        );
        let trace = match &self.reduction {
            Ok(Reduction { calls_before, calls_after, failure, .. }) => {
                format!("Reduced from {calls_before} calls to {calls_after} that still end in {failure}.")
            }
            Err(why) => format!("Not reduced: {why}."),
        };
        section(
            "Trace",
            vec![trace, "report.txt and report.json tell of the captured run, with its own call ids.".into()],
        );
        let narrowed = submit.iter().map(|submit| format!("submit: {submit}"));
        let narrowed = narrowed.chain(command.iter().map(|command| format!("command: {command}")));
        let outcome = if message.is_empty() { "It does not fail." } else { message };
        section("Replay", [outcome.to_owned()].into_iter().chain(narrowed).collect());
        section("Driver", driver.iter().cloned().collect());
        let set = VARIABLES
            .split_whitespace()
            .filter_map(|name| Some(format!("{name}={}", std::env::var_os(name)?.display())));
        section("Driver variables at replay", set.collect());
        let frames = backtrace.iter().map(|frame| match (module_name(frame), frame.symbol.as_deref()) {
            ("", _) => "generated code".into(),
            (module, symbol) => format!("{module}+{:#x} {}", frame.offset, symbol.unwrap_or("")).trim_end().to_owned(),
        });
        section("Backtrace", frames.collect());
        section("Validation errors", self.validation.clone().unwrap_or_else(|why| vec![format!("not checked: {why}")]));
        lines.pop();
        lines
    }

    /// Writes the trace and these other files to a new folder, or to a new `.tar.gz`, that only its owner can read.
    pub fn write(&self, others: &[(&str, Vec<u8>)], out: &Path) -> Result<(), ReduceError> {
        let from = self.folder.path();
        others.iter().try_for_each(|(name, bytes)| fs::write(from.join(name), bytes)).map_err(ReduceError::Scratch)?;
        let mut names = others.iter().map(|(name, _)| *name).chain([TRACE]);
        let mut write = || {
            if !is_archive(out) {
                fs::DirBuilder::new().mode(0o700).create(out)?;
                return names.try_for_each(|name| fs::copy(from.join(name), out.join(name)).map(drop));
            }
            let file = File::options().write(true).create_new(true).mode(0o600).open(out)?;
            let mut archive = tar::Builder::new(GzEncoder::new(file, flate2::Compression::default()));
            // No owner and no times.
            archive.mode(tar::HeaderMode::Deterministic);
            names.try_for_each(|name| {
                archive.append_path_with_name(from.join(name), Path::new("vktape-crash").join(name))
            })?;
            archive.into_inner()?.finish().map(drop)
        };
        write().map_err(|error| ReduceError::Output(out.into(), error.into()))
    }
}
