//! `vktape install` and `vktape uninstall`.

pub mod library;
mod manual;

use crate::message::say;
use crate::status::{Failure, Outcome, SUCCESS};
use std::path::{Path, PathBuf};
use std::{env, fs, io};
use vktape_format::settings::{LAYER_NAME, data_home, variable};
use vktape_json::manifest::Manifest;

#[derive(clap::Args)]
pub struct Arguments {
    /// Under this folder, such as /usr/local, with man pages and completions [default: the layer alone, for this user]
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
}

/// This program's own file.
pub fn executable() -> Result<PathBuf, Failure> {
    env::current_exe().map_err(|error| Failure::cannot("find", Path::new("vktape's own file"), error))
}

/// The files of an installation.
struct Layout {
    library: PathBuf,
    manifests: Vec<(PathBuf, Vec<u8>)>,
    manual: Vec<(PathBuf, Vec<u8>)>,
}

impl Layout {
    fn new(Arguments { prefix }: &Arguments) -> Result<Self, Failure> {
        let manifests =
            |data: &Path, library: &str| Manifest::BOTH.map(|one| (one.path(data), one.text(library).into()));
        if let Some(prefix) = prefix {
            let (data, library) = (prefix.join("share"), format!("lib/vktape/{}", library::NAME));
            let manual = manual::files().map_err(Failure::new)?;
            return Ok(Self {
                // A path from the manifest lets the whole tree be moved.
                manifests: manifests(&data, &format!("../../../{library}")).into(),
                manual: manual.into_iter().map(|(path, contents)| (data.join(path), contents)).collect(),
                library: prefix.join(library),
            });
        }
        let data = data_home().ok_or_else(|| Failure::new("neither XDG_DATA_HOME nor HOME names a folder"))?;
        let library = data.join("vktape").join(library::NAME);
        let text =
            library.to_str().ok_or_else(|| Failure::at(&data, "a manifest cannot name a path that is not UTF-8"))?;
        Ok(Self { manifests: manifests(&data, text).into(), manual: Vec::new(), library })
    }
}

pub fn install(arguments: Arguments) -> Outcome {
    let Layout { library, manifests, manual } = Layout::new(&arguments)?;
    library::place(&library).map_err(|error| Failure::cannot("put the layer at", &library, error))?;
    for (path, contents) in manifests.iter().chain(&manual) {
        library::replace(path, contents).map_err(|error| Failure::cannot("write", path, error))?;
    }
    for path in std::iter::once(&library).chain(manifests.iter().map(|(path, _)| path)) {
        say(format!("wrote {}", path.display()));
    }
    arguments.prefix.iter().for_each(|prefix| say(format!("wrote man pages and completions in {}", prefix.display())));
    say(format!("to capture a program, set {}=1 or VK_INSTANCE_LAYERS={LAYER_NAME}", variable::CAPTURE));
    Ok(SUCCESS)
}

pub fn uninstall(arguments: Arguments) -> Outcome {
    let Layout { library, manifests, manual } = Layout::new(&arguments)?;
    let mut has_found_any = false;
    for path in manifests.iter().chain(&manual).map(|(path, _)| path).chain([&library]) {
        match fs::remove_file(path) {
            Ok(()) => say(format!("removed {}", path.display())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            Err(error) => return Err(Failure::cannot("remove", path, error)),
        }
        has_found_any = true;
    }
    // It stays if it holds anything else.
    let _ = library.parent().map(fs::remove_dir);
    if !has_found_any {
        say("there was nothing to remove");
    }
    if let Some(other) = Manifest::Implicit.installed() {
        say(format!("the layer is still registered by {}", other.manifest.display()));
    }
    Ok(SUCCESS)
}
