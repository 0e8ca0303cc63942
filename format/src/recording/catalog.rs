//! What a reader needs to know about live objects to describe a command: their debug names, and pipelines' shaders.

use crate::api::ObjectKind;
use crate::calls::Step;
use crate::codec::tree::Node;
use ash::vk::ObjectType;
use foldhash::HashMap;

/// The shaders that are kept for one pipeline. Only ray tracing pipelines have more.
const SHADERS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    pub kind: ObjectKind,
    pub id: u64,
    /// Its debug name, which need not be UTF-8.
    pub name: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shader {
    /// A `VkShaderStageFlagBits`.
    pub stage: u32,
    pub entry_point: Vec<u8>,
    /// Its module or shader object, unless its code was given with the pipeline.
    pub object: Option<Named>,
    /// The id of the call that holds its code.
    pub made_by: u64,
}

#[derive(Default)]
pub(super) struct Catalog {
    names: HashMap<u64, Vec<u8>>,
    /// The call that made each shader module.
    modules: HashMap<u64, u64>,
    /// For each pipeline and shader object.
    shaders: HashMap<u64, Vec<Shader>>,
}

/// The id of the object that this step gives a debug name to, and that name, which is empty to remove one.
pub fn naming(step: &Step) -> Option<(u64, Vec<u8>)> {
    let member = match step.canonical {
        "vkSetDebugUtilsObjectNameEXT" if !step.call.has_returned => "objectHandle",
        "vkDebugMarkerSetObjectNameEXT" if !step.call.has_returned => "object",
        _ => return None,
    };
    let info = &step.call.arguments(step.schema)["pNameInfo"];
    Some((info[member].number(), info["pObjectName"].bytes().to_vec()))
}

impl Catalog {
    pub fn observe(&mut self, step: &Step) {
        for object in step.ended {
            self.names.remove(&object.id);
            self.modules.remove(&object.id);
            self.shaders.remove(&object.id);
        }
        if !step.call.has_returned {
            return self.names.extend(naming(step));
        }
        match step.canonical {
            "vkCreateShaderModule" => {
                self.modules.extend(step.call.output.mentions.iter().filter_map(|made| Some((made.id?, step.call.id))));
            }
            "vkCreateShadersEXT" => self.add_shaders(step, "pShaders", |_, info, id| {
                let object = Some(Named { kind: ObjectType::SHADER_EXT.as_raw(), id, name: None });
                vec![Shader { object, ..inline_shader(info, step.call.id) }]
            }),
            name if name.starts_with("vkCreate") && name.contains("Pipelines") => {
                self.add_shaders(step, "pPipelines", |catalog, info, _| catalog.pipeline_shaders(info, step.call.id));
            }
            _ => {}
        }
    }

    fn add_shaders(&mut self, step: &Step, made: &str, shaders_of: impl Fn(&Self, &Node, u64) -> Vec<Shader>) {
        let (arguments, outputs) = (step.call.arguments(step.schema), step.call.outputs(step.schema));
        for (info, id) in arguments["pCreateInfos"].items().iter().zip(outputs[made].items().iter().map(Node::number)) {
            if id != 0 {
                self.shaders.insert(id, shaders_of(self, info, id));
            }
        }
    }

    fn pipeline_shaders(&self, info: &Node, call: u64) -> Vec<Shader> {
        let single = Some(&info["stage"]).filter(|stage| !stage.fields().is_empty());
        let own = info["pStages"].items().iter().chain(single).map(|stage| {
            let (module, inline) = (stage["module"].number(), inline_shader(stage, call));
            let object = Some(self.named(ObjectType::SHADER_MODULE.as_raw(), module));
            self.modules.get(&module).map_or(inline.clone(), |&made_by| Shader { object, made_by, ..inline })
        });
        let libraries = [info.chained("VkPipelineLibraryCreateInfoKHR"), &info["pLibraryInfo"]];
        let libraries = libraries.into_iter().flat_map(|linked| linked["pLibraries"].items());
        own.chain(libraries.flat_map(|library| self.shaders_of(library.number()))).take(SHADERS).collect()
    }

    pub fn named(&self, kind: ObjectKind, id: u64) -> Named {
        Named { kind, id, name: self.names.get(&id).filter(|name| !name.is_empty()).cloned() }
    }

    /// A module that has been destroyed keeps the name that it had when the pipeline was made.
    pub fn shaders_of(&self, id: u64) -> impl Iterator<Item = Shader> {
        self.shaders.get(&id).into_iter().flatten().cloned().map(|mut shader| {
            if let Some(object) = &mut shader.object {
                object.name = self.named(object.kind, object.id).name.or(object.name.take());
            }
            shader
        })
    }
}

fn inline_shader(info: &Node, made_by: u64) -> Shader {
    Shader { stage: info["stage"].number() as u32, entry_point: info["pName"].bytes().to_vec(), object: None, made_by }
}
