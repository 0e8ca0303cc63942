//! The manifests by which the Vulkan loader and vkconfig find the layer.

use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::{env, fs, io};
use vktape_format::settings::{Kind, LAYER_NAME, SETTINGS, Setting, data_home, user_folder, variable};

const FILE_NAME: &str = "VkLayer_vktape_capture.json";
const TEMPLATE: &str = include_str!("../manifests/layer.json");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manifest {
    /// For `VK_INSTANCE_LAYERS`, which older loaders match against explicit layers only.
    Explicit,
    /// For `VKTAPE_CAPTURE=1`.
    Implicit,
}

/// A manifest on the disk, and the library that it names.
pub struct Installed {
    pub manifest: PathBuf,
    pub library: PathBuf,
}

/// The list of folders in one of the XDG variables.
fn folders(variable: &str, default: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(variable).filter(|list| !list.is_empty()).unwrap_or(default.into())).collect()
}

/// The system's configuration folders, which the loader searches before any data folder.
pub fn configuration_folders() -> Vec<PathBuf> {
    folders("XDG_CONFIG_DIRS", "/etc/xdg")
}

/// The system's data folders, which the loader searches last.
pub fn data_folders() -> Vec<PathBuf> {
    folders("XDG_DATA_DIRS", "/usr/local/share:/usr/share")
}

fn described(setting: &Setting) -> Value {
    let (ty, default) = match setting.kind {
        Kind::Switch => ("BOOL", json!(false)),
        Kind::OneOf(names) => ("ENUM", json!(names()[0])),
        Kind::Text => ("STRING", json!("")),
        Kind::Path => ("SAVE_FILE", json!("")),
    };
    let mut row = json!({
        "key": setting.key(),
        "env": setting.variable,
        "label": setting.label,
        "description": setting.description,
        "type": ty,
        "default": default,
    });
    if let Kind::OneOf(names) = setting.kind {
        row["flags"] = names().iter().map(|name| json!({ "key": name, "label": name, "description": name })).collect();
    }
    row
}

impl Manifest {
    pub const BOTH: [Self; 2] = [Self::Explicit, Self::Implicit];

    /// The folder in which the loader looks for it, under a data folder such as `/usr/share`.
    pub fn folder(self, data: &Path) -> PathBuf {
        data.join(if self == Self::Explicit { "vulkan/explicit_layer.d" } else { "vulkan/implicit_layer.d" })
    }

    pub fn path(self, data: &Path) -> PathBuf {
        self.folder(data).join(FILE_NAME)
    }

    /// The manifest's text, for the layer at `library`.
    pub fn text(self, library: &str) -> String {
        let mut all: Value = serde_json::from_str(TEMPLATE).expect("the template is JSON");
        let layer = &mut all["layer"];
        layer["name"] = LAYER_NAME.into();
        layer["library_path"] = library.into();
        if self == Self::Implicit {
            layer["enable_environment"] = json!({ variable::CAPTURE: "1" });
            layer["disable_environment"] = json!({ variable::DISABLE: "1" });
        }
        layer["features"] = json!({ "settings": SETTINGS.iter().map(described).collect::<Value>() });
        format!("{all:#}\n")
    }

    /// Writes the manifest in this very folder.
    pub fn write_in(self, folder: &Path, library: &Path) -> io::Result<()> {
        let library = library.to_str().ok_or_else(|| io::Error::other("the layer's path is not UTF-8"))?;
        fs::create_dir_all(folder)?;
        fs::write(folder.join(FILE_NAME), self.text(library))
    }

    /// The one that the loader finds first in its usual folders.
    pub fn installed(self) -> Option<Installed> {
        let searched = (user_folder("XDG_CONFIG_HOME", ".config").into_iter())
            .chain(configuration_folders())
            .chain(["/etc".into()])
            .chain(data_home())
            .chain(data_folders());
        let manifest = searched.map(|data| self.path(&data)).find(|path| path.exists())?;
        let all: Value = serde_json::from_slice(&fs::read(&manifest).unwrap_or_default()).unwrap_or_default();
        let library = manifest.with_file_name("").join(all["layer"]["library_path"].as_str().unwrap_or_default());
        Some(Installed { manifest, library })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manifests_differ_only_in_the_switches_of_the_implicit_one() {
        let library = "/a \"b\"/é/layer.so";
        let [explicit, mut implicit] = Manifest::BOTH
            .map(|manifest| serde_json::from_str::<Value>(&manifest.text(library)).unwrap()["layer"].take());
        assert_eq!((&explicit["name"], &explicit["library_path"]), (&LAYER_NAME.into(), &library.into()));
        let mut switch = |name| implicit.as_object_mut().unwrap().remove(name).unwrap();
        assert_eq!(switch("enable_environment")[variable::CAPTURE], "1");
        assert_eq!(switch("disable_environment")[variable::DISABLE], "1");
        assert_eq!(explicit, implicit);
    }
}
