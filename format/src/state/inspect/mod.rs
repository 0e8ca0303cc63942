//! Plans where a replay is to stop inside a submit, and what it is to read from the device there.

mod bound;

use super::commands::{Effect, effects_of};
use super::{Names, State};
use crate::actions::is_action;
use crate::api::{Name, ObjectKind};
use crate::calls::{Call, Calls};
use crate::codec::tree::Node;
use crate::recording::{Executions, Run};
use crate::snapshot::{ImageShape, LayoutRun};
use crate::{Damage, Packet};
use bound::Bound;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    /// All that one command can read or write, just before it or just after.
    Call { run: Run, is_after: bool },
    /// What each render pass writes in these frames, and each command outside the passes.
    Passes { frames: RangeInclusive<u64> },
    /// What each of these commands of a submit writes, or each run of `stride` of them.
    Steps { submit: u64, span: Range<usize>, stride: usize },
    /// One row of each image that has this pixel, for each command of a frame that can write it.
    Pixel { frame: u64, at: [u32; 2] },
}

/// A subresource, or one row of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subresource {
    /// One `VkImageAspectFlagBits`.
    pub aspect: u32,
    pub level: u32,
    pub layer: u32,
    pub row: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    Bytes(Range<u64>),
    Texels(Subresource),
    /// Bytes that the commands themselves hold, such as push constants.
    Given(Vec<u8>),
}

/// Something that a command can read or write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    /// How the command comes by it, such as `color0` or `set1-binding2`.
    pub role: String,
    pub is_written: bool,
    /// The buffer or image, by id and by captured handle; 0 for given bytes.
    pub id: u64,
    pub handle: u64,
    pub name: Option<String>,
    pub shape: Option<ImageShape>,
    pub place: Place,
}

impl Target {
    pub fn kind(&self) -> ObjectKind {
        if self.shape.is_some() { ash::vk::ObjectType::IMAGE } else { ash::vk::ObjectType::BUFFER }.as_raw()
    }
}

pub struct Command {
    pub run: Run,
    pub name: Name,
    pub call: Rc<Call>,
    pub arguments: Node,
    /// For the beginning of a render pass, the call that made the pass.
    pub pass: Option<(Name, Rc<Call>)>,
}

/// The layouts of images by their ids. A render pass that is open counts as ended.
pub type Layouts = HashMap<u64, Vec<LayoutRun>>;

/// Commands whose targets are read before and after them. An empty span is read once.
pub struct Unit {
    /// The index of the command that it is named for.
    pub command: usize,
    pub span: Range<usize>,
    pub targets: Vec<Target>,
    pub layouts: [Layouts; 2],
}

/// A submit that has units. Its commands include the begin and the end of each command buffer.
pub struct Plan {
    pub submit: u64,
    pub frame: u64,
    /// The captured handle.
    pub device: u64,
    pub commands: Vec<Command>,
    pub units: Vec<Unit>,
}

pub struct Inspector {
    question: Question,
    state: State,
    calls: Calls,
    executions: Executions,
    passes: HashMap<u64, (Name, Rc<Call>)>,
    is_over: bool,
}

impl Inspector {
    pub fn new(question: Question) -> Self {
        let (state, calls, passes) = Default::default();
        Self { question, state, calls, executions: Executions::of_all_commands(), passes, is_over: false }
    }

    /// Whether no later packet will give a plan.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// Must see every packet, in order. A plan comes at the Input of its submit.
    pub fn observe(&mut self, packet: &Packet) -> Result<Option<Plan>, Damage> {
        let (mut executed, mut device) = (Vec::new(), 0);
        if let Some(step) = self.calls.observe(packet)? {
            device = step.device;
            step.ended.iter().for_each(|object| _ = self.passes.remove(&object.id));
            if step.call.has_returned && step.canonical.starts_with("vkCreateRenderPass") {
                let id = step.call.output.mentions.first().and_then(|made| made.id);
                self.passes
                    .extend(id.zip(packet.command.and_then(|own| Some((own.native?, step.call.clone().into())))));
            }
            self.executions.observe(&step, &mut |execution| executed.push((execution.run, execution.call.clone())));
        }
        let (is_wanted, is_over) = match &self.question {
            Question::Call { run, .. } => [executed.iter().any(|own| own.0 == *run); 2].into(),
            Question::Steps { submit, .. } => [!executed.is_empty() && packet.id == *submit; 2].into(),
            Question::Passes { frames } => (frames.contains(&packet.frame), packet.frame > *frames.end()),
            Question::Pixel { frame, .. } => (packet.frame == *frame, packet.frame > *frame),
        };
        self.is_over |= is_over;
        let plan = (is_wanted && !executed.is_empty()).then(|| self.plan(packet, device, executed));
        self.state.observe(packet)?;
        Ok(plan.filter(|plan| !plan.units.is_empty()))
    }

    fn plan(&mut self, submit: &Packet, device: u64, executed: Vec<(Run, Rc<Call>)>) -> Plan {
        let names = Names { objects: &self.state.tracker.objects, device };
        let command = |(run, call): (Run, Rc<Call>)| {
            let definition = call.definition(submit.schema)?;
            let arguments = Node::of_input(submit.schema, definition, &call.input.payload, false).ok()?;
            let pass = self.passes.get(&names.id(&arguments["pRenderPassBegin"]["renderPass"])).cloned();
            Some(Command { run, name: definition.native?, call, arguments, pass })
        };
        let commands: Vec<_> = executed.into_iter().filter_map(command).collect();
        let mut units = self.units(&commands, names);
        for target in units.iter_mut().flat_map(|unit| &mut unit.targets) {
            let name = self.executions.settings().named(target.kind(), target.id).name;
            target.name = name.map(|name| String::from_utf8_lossy(&name).into_owned());
        }
        self.lay_out(&commands, &mut units, device);
        Plan { submit: submit.id, frame: submit.frame, device, commands, units }
    }

    fn units(&self, commands: &[Command], names: Names) -> Vec<Unit> {
        let (mut bound, mut units) = (Bound::new(&self.state, names), Vec::<Unit>::new());
        for (index, command) in commands.iter().enumerate() {
            let (name, was_in_pass) = (command.name.command().name, bound.is_in_pass());
            bound.follow(name, &command.arguments);
            let (mut span, outputs) = (index..index + 1, || bound.outputs(name, &command.arguments));
            let targets = match &self.question {
                Question::Call { run, is_after } if *run == command.run && is_action(name) => {
                    span = if *is_after { span.end..span.end } else { index..index };
                    [outputs(), bound.inputs(name, &command.arguments)].concat()
                }
                Question::Passes { .. } => outputs(),
                // Transform feedback could not go on from where a stop has ended it.
                _ if bound.is_in_feedback => continue,
                Question::Steps { span, .. } if span.contains(&index) => outputs(),
                Question::Pixel { at, .. } => outputs().into_iter().filter_map(|own| row_of(own, *at)).collect(),
                _ => continue,
            };
            let longest = match self.question {
                Question::Passes { .. } => usize::MAX,
                Question::Steps { stride, .. } => stride,
                _ => 0,
            };
            match units.last_mut() {
                Some(unit) if was_in_pass && unit.span.len() < longest => {
                    unit.span.end = span.end;
                    unit.targets.extend(targets);
                    drop_repeats(&mut unit.targets);
                }
                _ => units.push(Unit { command: index, span, targets, layouts: Default::default() }),
            }
        }
        if !matches!(self.question, Question::Call { .. }) {
            units.retain(|unit| !unit.targets.is_empty());
            units.iter_mut().for_each(|unit| drop_repeats(&mut unit.targets));
        }
        units
    }

    /// Takes the images through the submit's transitions. Doing so again for the submit itself ends in the same state.
    fn lay_out(&mut self, commands: &[Command], units: &mut [Unit], device: u64) {
        let (state, mut done) = (&mut self.state, 0);
        for unit in units {
            for (cut, layouts) in [unit.span.start, unit.span.end].into_iter().zip(&mut unit.layouts) {
                for command in &commands[std::mem::replace(&mut done, cut)..cut] {
                    let names = Names { objects: &state.tracker.objects, device };
                    for effect in effects_of(command.name.command().name, || command.arguments.clone(), names, state) {
                        if let Effect::Layout { image, part, old, new } = effect {
                            state.resources.set_layout(image, &part, old, new);
                        }
                    }
                }
                for id in unit.targets.iter().map(|target| target.id) {
                    if let Some(image) = state.resources.all.get(&id).and_then(|own| own.image.as_ref()) {
                        layouts.entry(id).or_insert_with(|| image.layout_runs());
                    }
                }
            }
        }
    }
}

fn drop_repeats(targets: &mut Vec<Target>) {
    let mut seen = HashSet::default();
    targets.retain(|own| seen.insert((own.id, own.place.clone())));
}

fn row_of(mut target: Target, [x, y]: [u32; 2]) -> Option<Target> {
    let Place::Texels(part) = &mut target.place else { return None };
    let plane = target.shape?.plane(ash::vk::ImageAspectFlags::from_raw(part.aspect), part.level)?;
    part.row = Some(y);
    (plane.block == [1; 3] && x < plane.extent[0] && y < plane.extent[1]).then_some(target)
}
