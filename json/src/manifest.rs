//! The manifests by which the Vulkan loader finds the layer.

use std::path::{Path, PathBuf};
use std::{fs, io};

const FILE_NAME: &str = "VkLayer_vktape_capture.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manifest {
    /// For `VK_INSTANCE_LAYERS`, which older loaders match against explicit layers only.
    Explicit,
    /// For `VKTAPE_CAPTURE=1`.
    Implicit,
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
        let template = match self {
            Self::Explicit => include_str!("../manifests/explicit.json"),
            Self::Implicit => include_str!("../manifests/implicit.json"),
        };
        template.replace("\"libvktape_layer.so\"", &serde_json::Value::from(library).to_string())
    }

    /// Writes the manifest to its place under `data`.
    pub fn write(self, data: &Path, library: &Path) -> io::Result<()> {
        self.write_in(&self.folder(data), library)
    }

    /// Writes the manifest in this very folder.
    pub fn write_in(self, folder: &Path, library: &Path) -> io::Result<()> {
        let library = library.to_str().ok_or_else(|| io::Error::other("the layer's path is not UTF-8"))?;
        fs::create_dir_all(folder)?;
        fs::write(folder.join(FILE_NAME), self.text(library))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use vktape_format::settings::{LAYER_NAME, variable};

    #[test]
    fn the_manifests_differ_only_in_the_switches_of_the_implicit_one() {
        let library = "/a \"b\"/é/layer.so";
        let [explicit, mut implicit] = Manifest::BOTH.map(|manifest| {
            serde_json::from_str::<serde_json::Value>(&manifest.text(library)).unwrap()["layer"].take()
        });
        assert_eq!((&explicit["name"], &explicit["library_path"]), (&LAYER_NAME.into(), &library.into()));
        let mut switch = |name| implicit.as_object_mut().unwrap().remove(name).unwrap();
        assert_eq!(switch("enable_environment")[variable::CAPTURE], "1");
        assert_eq!(switch("disable_environment")[variable::DISABLE], "1");
        assert_eq!(explicit, implicit);
    }
}
