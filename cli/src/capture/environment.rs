//! The variables and the temporary manifest that put the layer into a program.

use crate::install::library;
use crate::status::Failure;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use tempfile::TempDir;
use vktape_format::settings::{LAYER_NAME, variable};
use vktape_json::manifest::{Manifest, configuration_folders, data_folders};

const LAYERS: &str = "VK_INSTANCE_LAYERS";
const ADDED_PATH: &str = "VK_ADD_LAYER_PATH";
/// When this is set, the loader ignores [`ADDED_PATH`].
const ONLY_PATH: &str = "VK_LAYER_PATH";

/// A private folder that holds the manifest and the layer's reports, and lasts as long as this does. As a rule it has
/// no folders inside, because removing one can wait for the disk.
pub struct Environment {
    folder: TempDir,
    /// Whether another vktape's implicit layer is installed, which the loader would take in place of this one.
    has_rival: bool,
    /// Whether the user has named this layer after another. Some loaders, such as 1.3.239, stack layers in the order in
    /// which they find them, so the manifest must then be the last one found.
    is_below: bool,
}

fn current(name: &str) -> OsString {
    env::var_os(name).unwrap_or_default()
}

/// This layer's place among those that the user has named. The first is nearest to the program.
fn place() -> Option<usize> {
    env::split_paths(&current(LAYERS)).position(|layer| layer == Path::new(LAYER_NAME))
}

impl Environment {
    pub fn new() -> Result<Self, Failure> {
        let refusal = |error| Failure::cannot("write the layer's manifest in", &env::temp_dir(), error);
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("vktape-").permissions(private).tempdir().map_err(refusal)?;
        let own = library::for_capture(folder.path())?;
        let has_rival = Manifest::Implicit.installed().is_some_and(|found| !library::is_at(&found.library));
        if has_rival {
            Manifest::Implicit.write_in(&Manifest::Implicit.folder(folder.path()), &own).map_err(refusal)?;
        }
        let environment = Self { folder, has_rival, is_below: place() > Some(0) && !has_rival };
        Manifest::Explicit.write_in(&environment.manifests(), &own).map_err(refusal)?;
        Ok(environment)
    }

    fn manifests(&self) -> PathBuf {
        if self.is_below { Manifest::Explicit.folder(self.folder.path()) } else { self.folder.path().into() }
    }

    /// Where each captured process leaves a link to its trace.
    pub fn reports(&self) -> PathBuf {
        self.folder.path().into()
    }

    pub fn apply(&self, command: &mut Command) {
        let (folder, manifests) = (self.folder.path().as_os_str(), self.manifests().into_os_string());
        let list = |folders| env::join_paths::<Vec<PathBuf>, _>(folders).unwrap_or_default();
        if place().is_none() {
            command.env(LAYERS, joined(LAYER_NAME.as_ref(), &current(LAYERS)));
        }
        match (self.is_below, env::var_os(ONLY_PATH)) {
            (false, Some(only)) => command.env(ONLY_PATH, joined(&manifests, &only)),
            (true, Some(only)) => command.env(ONLY_PATH, joined(&only, &manifests)),
            (false, None) => command.env(ADDED_PATH, joined(&manifests, &current(ADDED_PATH))),
            (true, None) => command.env("XDG_DATA_DIRS", joined(&list(data_folders()), folder)),
        };
        if self.has_rival {
            command.env("XDG_CONFIG_DIRS", joined(folder, &list(configuration_folders())));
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
