//! Command buffers: the commands in each, and what running them does to the rest of the state.

use super::resources::Subresources;
use super::{Names, Open, State, passes};
use crate::api::Name;
use crate::codec::tree::Node;
use ash::vk::{self, ImageLayout as Layout, ObjectType as Kind};
use foldhash::HashMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone)]
pub(super) enum Effect {
    Layout {
        image: u64,
        part: Subresources,
        old: Layout,
        new: Layout,
    },
    /// What these subresources held is of no use from here on.
    Discard {
        image: u64,
        part: Subresources,
    },
    /// The same for bytes of a buffer.
    Overwrite {
        buffer: u64,
        range: Range<u64>,
    },
    Attach {
        image: u64,
        part: Subresources,
    },
    /// Of a resource, a view or a descriptor set.
    Use {
        id: u64,
        writes: bool,
    },
    Event {
        event: u64,
        is_set: bool,
    },
    AwaitEvent(u64),
    ResetQueries {
        pool: u64,
        range: Range<u64>,
    },
    Execute(u64),
}

#[derive(Default)]
pub(super) struct Recording {
    pool: u64,
    begun: u64,
    /// The stamp and the name of each call, and where its payload ends.
    calls: Vec<(u64, Name, usize)>,
    payloads: Vec<u8>,
    /// The objects that its commands name, and whether one of them may write each.
    pub named: HashMap<u64, bool>,
    effects: Arc<Vec<Effect>>,
    /// The secondary command buffers that it executes, and when their recordings began.
    secondaries: Vec<(u64, u64)>,
    pub is_ended: bool,
    is_for_one_submit: bool,
}

impl Recording {
    pub fn calls(&self) -> impl Iterator<Item = (u64, Name, &[u8])> {
        let mut start = 0;
        self.calls
            .iter()
            .map(move |&(stamp, name, end)| (stamp, name, &self.payloads[std::mem::replace(&mut start, end)..end]))
    }
}

#[derive(Default)]
pub(super) struct Recordings {
    pub all: HashMap<u64, Recording>,
    /// When each pool was last reset.
    resets: HashMap<u64, u64>,
}

impl Recordings {
    pub fn forget(&mut self, id: u64) {
        self.all.remove(&id);
        self.resets.remove(&id);
    }

    pub fn reset_pool(&mut self, pool: u64, stamp: u64) {
        self.resets.insert(pool, stamp);
    }

    /// A command buffer's recording, unless a reset or a new recording of a secondary has put an end to it.
    pub fn current(&self, id: u64) -> Option<&Recording> {
        let unreset = |id| self.all.get(&id).filter(|own| self.resets.get(&own.pool).is_none_or(|&at| at < own.begun));
        let is_unchanged = |&(id, begun): &(u64, u64)| unreset(id).is_some_and(|own| own.begun == begun);
        unreset(id).filter(|own| !own.is_ended || own.secondaries.iter().all(is_unchanged))
    }
}

pub(super) fn is_recorded(command: &str) -> bool {
    command.starts_with("vkCmd") || command.ends_with("CommandBuffer")
}

/// For a list of image barriers or host transitions.
pub(super) fn barriers(list: &Node, names: Names, effects: &mut Vec<Effect>) {
    for barrier in list.items() {
        let (image, part) = (names.id(&barrier["image"]), Subresources::of(&barrier["subresourceRange"]));
        let [old, new] = ["oldLayout", "newLayout"].map(|name| Layout::from_raw(barrier[name].number() as i32));
        if old == Layout::UNDEFINED && new != old {
            effects.push(Effect::Discard { image, part: part.clone() });
        }
        effects.push(Effect::Layout { image, part, old, new });
    }
}

/// The effects of a command that changes layouts, events or queries, or that overwrites a buffer.
pub(super) fn effects_of(command: &str, arguments: impl Fn() -> Node, names: Names, state: &State) -> Vec<Effect> {
    let mut effects = Vec::new();
    let span = |start: &Node, size: &Node| start.number()..start.number().saturating_add(size.number());
    match command {
        "vkCmdPipelineBarrier" | "vkCmdPipelineBarrier2" | "vkCmdWaitEvents" | "vkCmdWaitEvents2" => {
            let arguments = arguments();
            effects.extend(names.ids(&arguments["pEvents"]).map(Effect::AwaitEvent));
            for holder in
                arguments["pDependencyInfos"].items().iter().chain([&arguments["pDependencyInfo"], &arguments])
            {
                barriers(&holder["pImageMemoryBarriers"], names, &mut effects);
            }
        }
        "vkCmdBeginRenderPass" | "vkCmdBeginRenderPass2" => {
            state.passes.begin(&arguments()["pRenderPassBegin"], names, &state.resources, &mut effects)
        }
        "vkCmdBeginRendering" => {
            passes::begin_rendering(&arguments()["pRenderingInfo"], names, &state.resources, &mut effects)
        }
        "vkCmdSetEvent" | "vkCmdSetEvent2" | "vkCmdResetEvent" | "vkCmdResetEvent2" => effects
            .push(Effect::Event { event: names.id(&arguments()["event"]), is_set: command.starts_with("vkCmdSet") }),
        "vkCmdResetQueryPool" => {
            let arguments = arguments();
            let range = span(&arguments["firstQuery"], &arguments["queryCount"]);
            effects.push(Effect::ResetQueries { pool: names.id(&arguments["queryPool"]), range });
        }
        "vkCmdFillBuffer" | "vkCmdUpdateBuffer" => {
            let arguments = arguments();
            let size = &arguments[if command == "vkCmdFillBuffer" { "size" } else { "dataSize" }];
            let (buffer, range) = (names.id(&arguments["dstBuffer"]), span(&arguments["dstOffset"], size));
            effects.push(Effect::Overwrite { buffer, range });
        }
        "vkCmdCopyBuffer" | "vkCmdCopyBuffer2" => {
            let arguments = arguments();
            let info = if command == "vkCmdCopyBuffer" { &arguments } else { &arguments["pCopyBufferInfo"] };
            let buffer = names.id(&info["dstBuffer"]);
            effects.push(Effect::Use { id: names.id(&info["srcBuffer"]), writes: false });
            let overwrite = |part: &Node| Effect::Overwrite { buffer, range: span(&part["dstOffset"], &part["size"]) };
            effects.extend(info["pRegions"].items().iter().map(overwrite));
        }
        _ => {}
    }
    effects
}

impl State {
    /// For the Input of a call on a command buffer.
    pub(super) fn record(&mut self, open: &Open, arguments: impl Fn() -> Node) {
        let (id, command) = (open.id_of(Kind::COMMAND_BUFFER), open.call.name.command().name);
        let names = Names { objects: &self.tracker.objects, device: self.tracker.device() };
        match command {
            "vkResetCommandBuffer" => return self.commands.forget(id),
            "vkBeginCommandBuffer" if id != 0 => {
                let flags = vk::CommandBufferUsageFlags::from_raw(arguments()["pBeginInfo"]["flags"].number() as u32);
                let own = open.mentions.first().and_then(|own| names.objects.find(names.device, own.kind, own.handle));
                let recording = Recording {
                    pool: own.map_or(0, |own| own.parent),
                    begun: open.stamp,
                    is_for_one_submit: flags.contains(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT),
                    ..Recording::default()
                };
                self.commands.all.insert(id, recording);
            }
            _ => {}
        }
        let effects = effects_of(command, arguments, names, self);
        let begun = |id| Some((id, self.commands.all.get(&id)?.begun));
        let secondaries: Vec<_> = open.ids_of(Kind::COMMAND_BUFFER).skip(1).filter_map(begun).collect();
        let Some(recording) = self.commands.all.get_mut(&id) else { return };
        recording.payloads.extend_from_slice(&open.call.input);
        recording.calls.push((open.stamp, open.call.name, recording.payloads.len()));
        recording.is_ended = command == "vkEndCommandBuffer";
        if open.mentions.len() <= 1 {
            return;
        }
        let only_reads = ["vkCmdBind", "vkCmdDraw", "vkCmdDispatch"].iter().any(|stem| command.starts_with(stem));
        let writes = !only_reads || command.contains("TransformFeedback");
        let is_described = effects.iter().any(|effect| matches!(effect, Effect::Overwrite { .. }));
        let all = Arc::make_mut(&mut recording.effects);
        all.extend(effects.into_iter().chain(secondaries.iter().map(|own| Effect::Execute(own.0))));
        recording.secondaries.extend(secondaries);
        for (kind, id) in open.mentions[1..].iter().filter_map(|one| Some((Kind::from_raw(one.kind), one.id?))) {
            let has_contents = [Kind::BUFFER, Kind::BUFFER_VIEW, Kind::IMAGE, Kind::IMAGE_VIEW, Kind::DESCRIPTOR_SET];
            let earlier = recording.named.get(&id).copied();
            if is_described {
                recording.named.entry(id).or_insert(false);
                continue;
            }
            recording.named.insert(id, writes || earlier == Some(true));
            // A buffer that was only overwritten so far may be read from now on.
            if has_contents.contains(&kind) && (earlier.is_none_or(|wrote| writes && !wrote) || kind == Kind::BUFFER) {
                all.push(Effect::Use { id, writes });
            }
        }
    }

    pub(super) fn submit(&mut self, arguments: &Node) {
        let names = Names { objects: &self.tracker.objects, device: self.tracker.device() };
        let mut command_buffers = Vec::new();
        for batch in crate::submits::batches(arguments) {
            self.signals.submit(arguments["queue"].number(), &batch, names);
            command_buffers
                .extend(batch.command_buffers.iter().map(|&own| names.find(Kind::COMMAND_BUFFER.as_raw(), own)));
        }
        self.signals.signal_fence(names.id(&arguments["fence"]));
        command_buffers.into_iter().for_each(|id| self.run(id, 0));
    }

    fn run(&mut self, id: u64, depth: usize) {
        let Some(recording) = self.commands.all.get(&id).filter(|_| depth < crate::limits::DEPTH) else { return };
        let (effects, is_spent) = (recording.effects.clone(), recording.is_for_one_submit);
        if let Some(usage) = &mut self.usage {
            usage.objects.extend(recording.named.keys().chain([&id]));
        }
        for effect in &*effects {
            if let Effect::Execute(secondary) = *effect { self.run(secondary, depth + 1) } else { self.apply(effect) }
        }
        if is_spent {
            self.commands.forget(id);
        }
    }

    pub(super) fn apply(&mut self, effect: &Effect) {
        self.usage.iter_mut().for_each(|usage| usage.apply(effect, &self.resources, &self.sets));
        match *effect {
            Effect::Layout { image, ref part, old, new } => self.resources.set_layout(image, part, old, new),
            Effect::Attach { image: id, .. }
            | Effect::Overwrite { buffer: id, .. }
            | Effect::Use { id, writes: true } => self.resources.write(self.resources.under(id).0),
            Effect::Event { event, is_set } => self.signals.set_event(event, is_set),
            Effect::AwaitEvent(event) => self.signals.await_event(event),
            Effect::ResetQueries { pool, ref range } => self.signals.reset_queries(pool, range.clone()),
            Effect::Discard { .. } | Effect::Use { .. } | Effect::Execute(_) => {}
        }
    }
}
