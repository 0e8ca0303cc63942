//! The variables and the temporary manifest that put the layer into a program.

use crate::status::Failure;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use tempfile::TempDir;
use vktape_format::settings::{LAYER_NAME, variable};
use vktape_json::manifest::Manifest;

const LAYERS: &str = "VK_INSTANCE_LAYERS";
const ADDED_PATH: &str = "VK_ADD_LAYER_PATH";
/// When this is set, the loader ignores [`ADDED_PATH`].
const ONLY_PATH: &str = "VK_LAYER_PATH";

/// A private folder that holds the manifest and the layer's reports, and lasts as long as this does. It has
/// no folders inside, because removing one can wait for the disk.
pub struct Environment(TempDir);

impl Environment {
    pub fn new(library: &Path) -> Result<Self, Failure> {
        let prepare = || {
            let private = fs::Permissions::from_mode(0o700);
            let environment = Self(tempfile::Builder::new().prefix("vktape-").permissions(private).tempdir()?);
            Manifest::Explicit.write_in(environment.0.path(), library)?;
            Ok(environment)
        };
        prepare().map_err(|error| Failure::cannot("write the layer's manifest in", &env::temp_dir(), error))
    }

    /// Where each captured process leaves a link to its trace.
    pub fn reports(&self) -> PathBuf {
        self.0.path().into()
    }

    pub fn apply(&self, command: &mut Command) {
        let current = |name| env::var_os(name).unwrap_or_default();
        let manifests = self.0.path().as_os_str();
        // The first layer is nearest to the program. A user who names this one has chosen its place.
        let place = env::split_paths(&current(LAYERS)).position(|layer| layer == Path::new(LAYER_NAME));
        if place.is_none() {
            command.env(LAYERS, joined(LAYER_NAME.as_ref(), &current(LAYERS)));
        }
        // Some loaders, such as 1.3.239, stack layers in the order in which they find them.
        let search_path = |name| match place {
            None | Some(0) => joined(manifests, &current(name)),
            Some(_) => joined(&current(name), manifests),
        };
        command.env(ADDED_PATH, search_path(ADDED_PATH));
        if env::var_os(ONLY_PATH).is_some() {
            command.env(ONLY_PATH, search_path(ONLY_PATH));
        }
        command.env(variable::REPORT_TO, self.reports());
    }
}

fn joined(first: &OsStr, second: &OsStr) -> OsString {
    [first, second].into_iter().filter(|list| !list.is_empty()).collect::<Vec<_>>().join(":".as_ref())
}

/// The likeliest reason that the layer never ran.
pub fn why_no_trace() -> &'static str {
    if env::var_os(variable::DISABLE).is_some() {
        "VKTAPE_DISABLE is set"
    } else {
        "the program made no Vulkan instance, or it ran without this environment (VK_LOADER_DEBUG=layer shows which)"
    }
}
