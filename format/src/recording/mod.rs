//! Follows command buffers as they are recorded, to say under which labels and with which shaders a command runs.
//!
//! It keeps each command buffer's current state and no list of its commands, so a command can be described only at
//! the moment when it is read. [`describe`] reads up to one. [`Executions`] keeps the lists, and describes each
//! command when a submit runs it.

mod catalog;
mod executed;
mod locate;

pub use catalog::{Named, Shader, naming};
pub use executed::{Execution, Executions, Run};
pub use locate::{Located, NotLocated, locate};

use crate::actions::is_action;
use crate::api::ObjectKind;
use crate::calls::{Call, Calls, Step};
use crate::{Damage, Reader};
use ash::vk::{ObjectType, PipelineBindPoint as BindPoint, ShaderStageFlags};
use catalog::Catalog;
use foldhash::HashMap;
use std::collections::BTreeMap;

/// The open labels that are kept, from the outermost.
const LABELS: usize = 64;

/// A `vkCmd` call in its setting.
#[derive(Clone, Debug)]
pub struct Recorded {
    pub call: Call,
    pub command_buffer: Named,
    /// The call that began the recording.
    pub begun_by: u64,
    /// Its number among the recording's actions, from 1, if it is one.
    pub action: Option<u64>,
    /// The debug labels that are open in the command buffer, outermost first.
    pub labels: Vec<Vec<u8>>,
    /// The call that began the render pass that it is in.
    pub pass_begun_by: Option<u64>,
    pub pipeline: Option<Named>,
    pub shaders: Vec<Shader>,
}

#[derive(Default)]
struct State {
    begun_by: u64,
    actions: u64,
    labels: Vec<Vec<u8>>,
    label_depth: usize,
    pass_begun_by: Option<u64>,
    pipelines: BTreeMap<BindPoint, u64>,
    /// The shader object of each stage.
    shaders: BTreeMap<ShaderStageFlags, u64>,
}

#[derive(Default)]
pub struct Recordings {
    catalog: Catalog,
    states: HashMap<u64, State>,
}

/// Reads on to the call with this id, and describes it if it is recorded in a command buffer. The reader must be
/// at the start of its trace.
pub fn describe(reader: &mut Reader, id: u64) -> Result<Option<Recorded>, Damage> {
    let (mut calls, mut recordings, mut found) = (Calls::default(), Recordings::default(), None);
    reader.while_each(&mut |_, _| {}, |packet| {
        let Some(step) = calls.observe(packet)? else { return Ok(true) };
        recordings.observe(&step);
        if step.call.id == id {
            found = recordings.describe(&step);
        }
        Ok::<_, Damage>(step.call.id != id)
    })?;
    Ok(found)
}

impl Recordings {
    /// Must see every step, in order.
    pub fn observe(&mut self, step: &Step) {
        self.catalog.observe(step);
        for object in step.ended {
            self.states.remove(&object.id);
        }
        if step.call.has_returned {
            return;
        }
        if step.canonical == "vkBeginCommandBuffer" {
            self.states.insert(step.call.subject(), State { begun_by: step.call.id, ..State::default() });
        } else if let Some(state) = self.states.get_mut(&step.call.subject()) {
            state.record(step);
        }
    }

    /// The call that began a command buffer's latest recording, and the number of actions in it so far.
    pub fn progress(&self, command_buffer: u64) -> Option<(u64, u64)> {
        self.states.get(&command_buffer).map(|state| (state.begun_by, state.actions))
    }

    /// A live object with its debug name.
    pub fn named(&self, kind: ObjectKind, id: u64) -> Named {
        self.catalog.named(kind, id)
    }

    /// Describes the step that was observed last, if it is a command in a recording.
    pub fn describe(&self, step: &Step) -> Option<Recorded> {
        let command_buffer = step.call.subject();
        let state = self.states.get(&command_buffer).filter(|_| step.canonical.starts_with("vkCmd"))?;
        let bind_point = bind_point(step.canonical, state);
        let pipeline = bind_point.and_then(|point| state.pipelines.get(&point).copied());
        let objects = state.shaders.iter().filter(|(stage, _)| bind_point == Some(bind_point_of(**stage)));
        let sources = pipeline.into_iter().chain(objects.map(|(_, &shader)| shader));
        Some(Recorded {
            call: step.call.excerpt(),
            command_buffer: self.catalog.named(ObjectType::COMMAND_BUFFER.as_raw(), command_buffer),
            begun_by: state.begun_by,
            action: is_action(step.canonical).then_some(state.actions),
            labels: state.labels.clone(),
            pass_begun_by: state.pass_begun_by,
            pipeline: pipeline.map(|id| self.catalog.named(ObjectType::PIPELINE.as_raw(), id)),
            shaders: sources.flat_map(|id| self.catalog.shaders_of(id)).collect(),
        })
    }
}

/// Where an action takes its shaders from.
fn bind_point(command: &str, state: &State) -> Option<BindPoint> {
    is_action(command).then(|| match command {
        _ if command.starts_with("vkCmdTraceRays") => BindPoint::RAY_TRACING_KHR,
        _ if command.starts_with("vkCmdDraw") => BindPoint::GRAPHICS,
        _ if command.starts_with("vkCmdExecute") && state.pass_begun_by.is_some() => BindPoint::GRAPHICS,
        _ => BindPoint::COMPUTE,
    })
}

fn bind_point_of(stage: ShaderStageFlags) -> BindPoint {
    if stage == ShaderStageFlags::COMPUTE { BindPoint::COMPUTE } else { BindPoint::GRAPHICS }
}

impl State {
    fn record(&mut self, step: &Step) {
        let arguments = || step.call.arguments(step.schema);
        match step.canonical {
            "vkCmdBindPipeline" => {
                let arguments = arguments();
                let point = BindPoint::from_raw(arguments["pipelineBindPoint"].number() as i32);
                self.pipelines.insert(point, arguments["pipeline"].number());
                self.pipelines.retain(|_, pipeline| *pipeline != 0);
                self.shaders.retain(|&stage, _| bind_point_of(stage) != point);
            }
            "vkCmdBindShadersEXT" => {
                let arguments = arguments();
                for (index, stage) in arguments["pStages"].items().iter().enumerate() {
                    let stage = ShaderStageFlags::from_raw(stage.number() as u32);
                    self.pipelines.remove(&bind_point_of(stage));
                    self.shaders.insert(stage, arguments["pShaders"].items().get(index).map_or(0, |id| id.number()));
                }
            }
            "vkCmdBeginDebugUtilsLabelEXT" => self.open_label(arguments()["pLabelInfo"]["pLabelName"].bytes()),
            "vkCmdDebugMarkerBeginEXT" => self.open_label(arguments()["pMarkerInfo"]["pMarkerName"].bytes()),
            "vkCmdEndDebugUtilsLabelEXT" | "vkCmdDebugMarkerEndEXT" => {
                // It may end a label that an earlier command buffer began.
                self.label_depth = self.label_depth.saturating_sub(1);
                self.labels.truncate(self.label_depth);
            }
            command if command.starts_with("vkCmdBeginRender") => self.pass_begun_by = Some(step.call.id),
            command if command.starts_with("vkCmdEndRender") => self.pass_begun_by = None,
            command => self.actions += u64::from(is_action(command)),
        }
    }

    fn open_label(&mut self, name: &[u8]) {
        self.label_depth += 1;
        if self.label_depth <= LABELS {
            self.labels.push(name.to_vec());
        }
    }
}
