//! `vktape install` and `vktape uninstall`, and where the layer's library is.

use crate::message::say;
use crate::status::{Failure, Outcome, SUCCESS};
use std::path::{Path, PathBuf};
use std::{env, fs, io};
use vktape_format::settings::{LAYER_NAME, variable};
use vktape_json::manifest::Manifest;

const LIBRARY: &str = "libvktape_layer.so";

/// This program's own file.
pub fn executable() -> Result<PathBuf, Failure> {
    env::current_exe().map_err(|error| Failure::cannot("find", Path::new("vktape's own file"), error))
}

pub fn layer_library() -> Result<PathBuf, Failure> {
    let library = executable()?.with_file_name(LIBRARY);
    if library.is_file() {
        Ok(library)
    } else {
        Err(Failure::at(&library, "the layer is missing; build it with vktape"))
    }
}

/// The user's data folder, by the loader's rule.
fn data_folder() -> Result<PathBuf, Failure> {
    let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let found = folder("XDG_DATA_HOME").or_else(|| Some(folder("HOME")?.join(".local/share")));
    found.ok_or_else(|| Failure::new("neither XDG_DATA_HOME nor HOME is set"))
}

pub fn install() -> Outcome {
    let (library, data) = (layer_library()?, data_folder()?);
    for manifest in Manifest::BOTH {
        let path = manifest.path(&data);
        manifest.write(&data, &library).map_err(|error| Failure::cannot("write", &path, error))?;
        say(format!("wrote {}", path.display()));
    }
    say(format!("to capture a program, set {}=1 or VK_INSTANCE_LAYERS={LAYER_NAME}", variable::CAPTURE));
    Ok(SUCCESS)
}

pub fn uninstall() -> Outcome {
    let data = data_folder()?;
    for path in Manifest::BOTH.map(|manifest| manifest.path(&data)) {
        match fs::remove_file(&path) {
            Ok(()) => say(format!("removed {}", path.display())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => say(format!("{} is not there", path.display())),
            Err(error) => return Err(Failure::cannot("remove", &path, error)),
        }
    }
    Ok(SUCCESS)
}
