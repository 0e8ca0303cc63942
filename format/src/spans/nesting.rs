//! Finds the recordings, labels and render passes around each call.

use super::build::Names;
use super::{Class, Group, NONE, Outcome, Row, Timeline};
use crate::Packet;
use crate::calls;
use crate::recording::naming;
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Labels beyond this depth are counted, and make no group.
const DEEPEST: usize = 64;
/// Once there are this many names, the recordings of command buffers without a debug name share one.
const MANY_NAMES: usize = 1 << 14;

/// What a command does to the groups of the command buffer or the queue that it is called on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Outside,
    /// It gives a debug name, which a later group may show.
    Name,
    Inside,
    Begin(Class),
    End(Class),
}

impl Step {
    pub fn of(command: &str) -> Self {
        match command {
            "vkBeginCommandBuffer" => Self::Begin(Class::Recording),
            "vkEndCommandBuffer" => Self::End(Class::Recording),
            "vkCmdBeginDebugUtilsLabelEXT" | "vkCmdDebugMarkerBeginEXT" | "vkQueueBeginDebugUtilsLabelEXT" => {
                Self::Begin(Class::Label)
            }
            "vkCmdEndDebugUtilsLabelEXT" | "vkCmdDebugMarkerEndEXT" | "vkQueueEndDebugUtilsLabelEXT" => {
                Self::End(Class::Label)
            }
            "vkSetDebugUtilsObjectNameEXT" | "vkDebugMarkerSetObjectNameEXT" => Self::Name,
            _ if command.starts_with("vkCmdBeginRender") => Self::Begin(Class::Pass),
            _ if command.starts_with("vkCmdEndRender") => Self::End(Class::Pass),
            _ if command.starts_with("vkCmd") || command.starts_with("vkQueue") => Self::Inside,
            _ => Self::Outside,
        }
    }

    pub fn needs_arguments(self) -> bool {
        matches!(self, Self::Name | Self::Begin(_))
    }
}

/// The groups that are open in one command buffer or queue, outermost first.
#[derive(Default)]
struct Stack {
    groups: Vec<u32>,
    too_deep: u64,
}

#[derive(Default)]
pub(super) struct Nesting {
    pub groups: Vec<Group>,
    /// By the handle's value, which for these objects is unique in the process.
    open: HashMap<u64, Stack>,
    debug_names: HashMap<u64, Vec<u8>>,
}

impl Nesting {
    /// Must see every Input, `decoded` if its step needs that or it ends objects. Gives the group that holds it.
    #[inline]
    pub fn enter(&mut self, packet: &Packet, step: Step, decoded: Option<&calls::Step>, names: &mut Names) -> u32 {
        for object in decoded.iter().flat_map(|decoded| decoded.ended) {
            self.debug_names.remove(&object.id);
            let is_its_own =
                |stack: &Stack| stack.groups.iter().any(|&own| self.groups[own as usize].object == object.id);
            if self.open.get(&object.handle).is_some_and(is_its_own) {
                self.open.remove(&object.handle);
            }
        }
        let handle = packet.payload.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        match (step, decoded) {
            (Step::Inside, _) => self.innermost(handle),
            (Step::Begin(class), Some(decoded)) => self.begin(handle, class, decoded, names),
            (Step::End(class), _) => self.end(handle, class),
            (Step::Name, Some(decoded)) => {
                self.debug_names.extend(naming(decoded));
                NONE
            }
            _ => NONE,
        }
    }

    #[inline]
    fn innermost(&self, handle: u64) -> u32 {
        self.open.get(&handle).and_then(|stack| stack.groups.last().copied()).unwrap_or(NONE)
    }

    fn begin(&mut self, handle: u64, class: Class, decoded: &calls::Step, names: &mut Names) -> u32 {
        if class == Class::Recording {
            self.open.remove(&handle);
        }
        let (group, index, call) = (self.innermost(handle), self.groups.len() as u32, decoded.call);
        let stack = self.open.entry(handle).or_default();
        if stack.groups.len() >= DEEPEST {
            stack.too_deep += u64::from(class == Class::Label);
            return group;
        }
        stack.groups.push(index);
        let name = names.index(class, self.name(class, decoded, names.count() >= MANY_NAMES));
        let around = self.groups.get(group as usize);
        let (thread, depth) = around.map_or((call.thread, 0), |around| (around.row.thread, around.depth + 1));
        let (start_ns, outcome) = (call.time_ns, Outcome::Finished);
        let row = Row { start_ns, end_ns: start_ns, thread, group, name, class, outcome };
        self.groups.push(Group { row, begun_by: call.id, object: call.subject(), calls: 0, lane: 0, depth });
        index
    }

    fn name(&self, class: Class, decoded: &calls::Step, has_many_names: bool) -> Vec<u8> {
        let debug_name = |id| self.debug_names.get(&id).filter(|name| !name.is_empty()).cloned();
        if class == Class::Recording {
            let id = decoded.call.subject();
            let plain =
                || if has_many_names || id == 0 { "VkCommandBuffer".into() } else { format!("VkCommandBuffer#{id}") };
            return debug_name(id).unwrap_or_else(|| plain().into());
        }
        let arguments = decoded.call.arguments(decoded.schema);
        if class == Class::Label {
            return [arguments["pLabelInfo"]["pLabelName"].bytes(), arguments["pMarkerInfo"]["pMarkerName"].bytes()]
                .concat();
        }
        let info = arguments.fields().get(1).map_or(&arguments, |field| &field.1);
        debug_name(info["renderPass"].number()).unwrap_or_else(|| {
            let [width, height] = ["width", "height"].map(|side| info["renderArea"]["extent"][side].number());
            format!("Render pass {width}×{height}").into()
        })
    }

    /// Labels and passes need not nest. One that ends first is made to last as long as those that began in it.
    fn end(&mut self, handle: u64, class: Class) -> u32 {
        let innermost = self.innermost(handle);
        let Some(stack) = self.open.get_mut(&handle) else { return NONE };
        if class == Class::Label && stack.too_deep > 0 {
            stack.too_deep -= 1;
            return innermost;
        }
        // A label may have begun in another command buffer.
        let place = stack.groups.iter().rposition(|&own| self.groups[own as usize].row.class == class);
        let ended = place.map_or(innermost, |place| stack.groups.remove(place));
        if class == Class::Recording || stack.groups.is_empty() {
            self.open.remove(&handle);
        }
        ended
    }

    pub fn end_all(&mut self, outcome: Outcome) {
        let open = self.open.drain().flat_map(|(_, stack)| stack.groups);
        open.for_each(|index| self.groups[index as usize].row.outcome = outcome);
    }

    /// Gives the timeline the groups that hold any of its calls.
    pub fn finish(mut self, timeline: &mut Timeline) {
        for index in (0..self.groups.len()).rev() {
            let group = &mut self.groups[index];
            if group.row.outcome == Outcome::Unfinished {
                group.row.end_ns = timeline.time_ns.end;
            }
            let Group { row, calls, .. } = *group;
            if let Some(around) = self.groups.get_mut(row.group as usize) {
                (around.calls, around.row.end_ns) = (around.calls + calls, around.row.end_ns.max(row.end_ns));
            }
        }
        let (mut places, mut lanes) = (Vec::new(), HashMap::<u32, Lanes>::default());
        let moved = |places: &[u32], index: u32| places.get(index as usize).copied().unwrap_or(NONE);
        for mut group in self.groups {
            let place = timeline.groups.len() as u32;
            places.push(place);
            if group.calls > 0 {
                group.row.group = moved(&places, group.row.group);
                let around = timeline.groups.get(group.row.group as usize).map(|around| around.lane);
                group.lane = around.unwrap_or_else(|| lanes.entry(group.row.thread).or_default().take(&group.row));
                timeline.threads.entry(group.row.thread).or_default().groups.push(place);
                timeline.groups.push(group);
            }
        }
        if timeline.groups.len() < places.len() {
            timeline.rows.iter_mut().for_each(|row| row.group = moved(&places, row.group));
        }
    }
}

/// One thread's lanes: those that are free, and the others with the times at which they will be.
#[derive(Default)]
struct Lanes {
    free: BinaryHeap<Reverse<u32>>,
    busy: BinaryHeap<Reverse<(u64, u32)>>,
}

impl Lanes {
    /// The first lane that is free for this span, which starts no earlier than those before.
    fn take(&mut self, row: &Row) -> u32 {
        while let Some(&Reverse((_, lane))) = self.busy.peek().filter(|first| first.0.0 <= row.start_ns) {
            self.busy.pop();
            self.free.push(Reverse(lane));
        }
        let lane = self.free.pop().map_or(self.busy.len() as u32, |lane| lane.0);
        self.busy.push(Reverse((row.end_ns, lane)));
        lane
    }
}
