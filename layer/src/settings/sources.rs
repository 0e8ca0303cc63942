//! The places that settings come from: the environment, settings files, and the program's `VK_EXT_layer_settings`.

use super::file;
use ash::vk;
use std::env;
use std::ffi::{CStr, OsString, c_char, c_void};
use std::path::PathBuf;
use vktape_format::api::{chain, slice};
use vktape_format::settings::{LAYER_NAME, SETTINGS, Setting};

const FILE_NAME: &str = "vk_layer_settings.txt";

/// One mention of a setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mention {
    pub variable: &'static str,
    pub value: OsString,
    /// The name as the user gave it, and where.
    pub place: String,
}

/// Mentions in falling order of precedence, and what was wrong with the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Given {
    pub mentions: Vec<Mention>,
    pub warnings: Vec<String>,
}

impl Given {
    /// An empty value is no mention: vkconfig writes every setting, used or not.
    pub fn add(&mut self, key: &str, value: OsString, place: String) {
        match Setting::find(key) {
            Some(_) if value.to_string_lossy().trim().is_empty() => {}
            Some(setting) => self.mentions.push(Mention { variable: setting.variable, value, place }),
            None => {
                let keys: Vec<_> = SETTINGS.iter().map(Setting::key).collect();
                self.warnings.push(format!("{place} is ignored: the settings are {}", keys.join(", ")));
            }
        }
    }

    /// The environment wins over files, and they win over the program, as in the Khronos layers.
    pub fn everywhere(by_program: &Self) -> Self {
        let mut all = Self::default();
        for setting in SETTINGS {
            all.add(&setting.key(), env::var_os(setting.variable).unwrap_or_default(), setting.variable.into());
        }
        let mut seen = Vec::new();
        for (path, is_named) in settings_files() {
            let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
            match std::fs::read(&path) {
                _ if seen.contains(&identity) => {}
                Ok(bytes) => file::read(&bytes, &path.display().to_string(), &mut all),
                Err(error) if error.kind() == std::io::ErrorKind::NotFound && !is_named => {}
                Err(error) => all.warnings.push(format!("cannot read {}: {}", path.display(), error.kind())),
            }
            seen.push(identity);
        }
        all.mentions.extend_from_slice(&by_program.mentions);
        all.warnings.extend_from_slice(&by_program.warnings);
        all
    }

    /// # Safety
    /// `next` is the chain of a valid instance create info.
    pub unsafe fn by_program(next: *const c_void) -> Self {
        let mut given = Self::default();
        // SAFETY: the caller's promise, and the sType says what a node is.
        unsafe {
            for node in chain(next).filter(|node| node.s_type == vk::StructureType::LAYER_SETTINGS_CREATE_INFO_EXT) {
                let info = &*std::ptr::from_ref(node).cast::<vk::LayerSettingsCreateInfoEXT>();
                for setting in slice(info.p_settings, info.setting_count) {
                    if text(setting.p_layer_name).eq_ignore_ascii_case(LAYER_NAME) {
                        let key = text(setting.p_setting_name);
                        let place = format!("the program's layer setting {}", key.escape_debug());
                        given.add(&key, values(setting).join(",").into(), place);
                    }
                }
            }
        }
        given
    }
}

/// Each with whether the user has named it. The last is the one that vkconfig writes.
fn settings_files() -> impl Iterator<Item = (PathBuf, bool)> {
    let named = super::path("VK_LAYER_SETTINGS_PATH").map(|path| match path.is_dir() {
        true => (path.join(FILE_NAME), true),
        false => (path, true),
    });
    let shared = vktape_format::settings::data_home().map(|data| data.join("vulkan/settings.d").join(FILE_NAME));
    named.into_iter().chain([Some(FILE_NAME.into()), shared].into_iter().flatten().map(|path| (path, false)))
}

unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller passes null or a string.
    if pointer.is_null() { String::new() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into() }
}

/// A setting's values, as they would be typed.
unsafe fn values(setting: &vk::LayerSettingEXT) -> Vec<String> {
    use vk::LayerSettingTypeEXT as Type;
    macro_rules! each {
        ($ty:ty, $show:expr) => {
            // SAFETY: the caller passes a valid setting, whose type says what its values are.
            unsafe { slice(setting.p_values.cast::<$ty>(), setting.value_count).iter().map($show).collect() }
        };
    }
    match setting.ty {
        Type::BOOL32 => each!(u32, |&value| (value != 0).to_string()),
        Type::INT32 => each!(i32, i32::to_string),
        Type::INT64 => each!(i64, i64::to_string),
        Type::UINT32 => each!(u32, u32::to_string),
        Type::UINT64 => each!(u64, u64::to_string),
        Type::FLOAT32 => each!(f32, f32::to_string),
        Type::FLOAT64 => each!(f64, f64::to_string),
        Type::STRING => each!(*const c_char, |&value| text(value)),
        _ => Vec::new(),
    }
}
