//! A folder of shaders: written from a trace, and read to take the place of the trace's own.

use crate::call::Call;
use crate::report::{Failed, Result, Stop};
use ash::vk;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, io};
use vktape_format::api::abi::Args;
use vktape_format::api::{args, find_in_chain, slice};
use vktape_format::{Reader, shaders};

pub struct Extracted {
    pub shaders: usize,
    /// The files that were there with other code, and still are.
    pub edited: Vec<PathBuf>,
}

/// A damaged trace is an error, after the shaders before the damage have been written.
pub fn extract(
    reader: &mut Reader,
    folder: &Path,
    progress: &mut dyn FnMut(u64, u64),
) -> std::result::Result<Extracted, Failed> {
    fs::create_dir_all(folder).map_err(Stop::cannot("write", folder))?;
    let (mut list, mut edited) = (Vec::new(), Vec::new());
    let read: Result<()> = shaders::extract(reader, progress, &mut list, |name, code| {
        let path = folder.join(name);
        match fs::read(&path) {
            Ok(there) => edited.extend((there != code).then_some(path)),
            Err(_) => fs::write(&path, code).map_err(Stop::cannot("write", &path))?,
        }
        Ok(())
    });
    let index = folder.join("index.json");
    fs::write(&index, format!("{:#}\n", serde_json::json!(list))).map_err(Stop::cannot("write", &index))?;
    read?;
    Ok(Extracted { shaders: list.len(), edited })
}

#[derive(Debug)]
struct Replacement {
    path: PathBuf,
    words: Vec<u32>,
    is_used: AtomicBool,
}

/// The edited shaders of a folder, by the key of the code that each replaces.
#[derive(Debug)]
pub struct Replacements {
    pub folder: PathBuf,
    all: BTreeMap<u64, Replacement>,
}

impl Replacements {
    pub fn read(folder: &Path) -> std::result::Result<Self, Failed> {
        let paths: io::Result<Vec<_>> = fs::read_dir(folder).and_then(|all| all.map(|own| Ok(own?.path())).collect());
        let mut paths = paths.map_err(Stop::cannot("read", folder))?;
        paths.retain(|path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("spv")));
        paths.sort();
        let refuse = |path: &Path, why: &str| Failed::from(Stop::bad(format_args!("{}: {why}", path.display())));
        if paths.is_empty() {
            return Err(refuse(folder, "it has no .spv files; vktape extract writes them"));
        }
        let mut all = BTreeMap::new();
        for path in paths {
            let key = path.file_stem().and_then(|stem| shaders::key_in(stem.to_str()?));
            let key = key.ok_or_else(|| refuse(&path, "a shader must keep the name that vktape extract gave it"))?;
            let code = fs::read(&path).map_err(Stop::cannot("read", &path))?;
            if shaders::key(&code) == key {
                continue;
            }
            let words = shaders::words(&code).ok_or_else(|| refuse(&path, "it is not a whole SPIR-V binary"))?;
            if let Some(other) = all.insert(key, Replacement { path: path.clone(), words, is_used: false.into() }) {
                return Err(refuse(&path, &format!("it replaces the same shader as {}", other.path.display())));
            }
        }
        Ok(Self { folder: folder.into(), all })
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// For a replay that has come through its trace.
    pub(crate) fn check_used(&self) -> Result<()> {
        let unused = self.all.values().find(|own| !own.is_used.load(Relaxed));
        unused
            .map_or(Ok(()), |own| Err(Stop::bad(format_args!("{} is of no shader in this trace", own.path.display()))))
    }

    unsafe fn swap<T>(&self, code: &mut *const T, size: &mut usize) {
        // SAFETY: the caller passes decoded code, and its size.
        let given = if code.is_null() { &[][..] } else { unsafe { std::slice::from_raw_parts(code.cast(), *size) } };
        if let Some(own) = self.all.get(&shaders::key(given)) {
            own.is_used.store(true, Relaxed);
            (*code, *size) = (own.words.as_ptr().cast(), size_of_val(&own.words[..]));
        }
    }

    /// # Safety
    /// The call's arguments are decoded, and `self` outlives it.
    pub(crate) unsafe fn apply(&self, call: &Call) {
        type Stage<'a> = vk::PipelineShaderStageCreateInfo<'a>;
        // SAFETY: the caller's promise. Decoded structs are writable.
        unsafe {
            let in_stages = |stages: &[Stage]| {
                for stage in
                    stages.iter().filter(|own| find_in_chain::<vk::ShaderModuleCreateInfo>(own.p_next).is_some())
                {
                    let mut link = stage.p_next.cast::<vk::ShaderModuleCreateInfo>().cast_mut();
                    while (*link).s_type != vk::StructureType::SHADER_MODULE_CREATE_INFO {
                        link = (*link).p_next.cast_mut().cast();
                    }
                    self.swap(&mut (*link).p_code, &mut (*link).code_size);
                }
            };
            macro_rules! infos {
                ($command:ident, $info:ident) => {{
                    let given: args::$command = call.args();
                    given.pCreateInfos.slice_mut::<vk::$info>(given.createInfoCount).iter_mut()
                }};
            }
            match call.command() {
                args::vkCreateShaderModule::ID => {
                    let info: &mut vk::ShaderModuleCreateInfo =
                        call.args::<args::vkCreateShaderModule>().pCreateInfo.get_mut();
                    self.swap(&mut info.p_code, &mut info.code_size);
                }
                args::vkCreateShadersEXT::ID => infos!(vkCreateShadersEXT, ShaderCreateInfoEXT)
                    .for_each(|info| self.swap(&mut info.p_code, &mut info.code_size)),
                args::vkCreateComputePipelines::ID => infos!(vkCreateComputePipelines, ComputePipelineCreateInfo)
                    .for_each(|info| in_stages(&[info.stage])),
                args::vkCreateGraphicsPipelines::ID => infos!(vkCreateGraphicsPipelines, GraphicsPipelineCreateInfo)
                    .for_each(|info| in_stages(slice(info.p_stages, info.stage_count))),
                args::vkCreateRayTracingPipelinesKHR::ID => {
                    infos!(vkCreateRayTracingPipelinesKHR, RayTracingPipelineCreateInfoKHR)
                        .for_each(|info| in_stages(slice(info.p_stages, info.stage_count)))
                }
                _ => {}
            }
        }
    }
}
