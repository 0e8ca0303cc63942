//! What each call of a trace needs of the others, so that most candidates are valid Vulkan before they are tried.

use ash::vk::ObjectType;
use foldhash::HashMap;
use vktape_format::actions::is_action;
use vktape_format::api::ObjectKind;
use vktape_format::calls::{Calls, Step};
use vktape_format::codec::tree;
use vktape_format::memory::Writes;
use vktape_format::objects::DEVICE_MEMORY;
use vktape_format::submits::{self, Point};
use vktape_format::summary::is_submit;
use vktape_format::{Damage, Packet, PacketKind, Reader};

/// A call or a Memory packet, by its place among those in the trace.
pub type Unit = usize;

#[derive(Default)]
struct Node {
    /// Without these it is invalid.
    needs: Vec<Unit>,
    /// What fills the thing that it makes: a recording's commands, a set's updates, a memory's bytes.
    contents: Vec<Unit>,
    made: Vec<u64>,
    /// It ends a scope, and goes where the scope's start goes.
    is_follower: bool,
}

struct Object {
    value: (ObjectKind, u64),
    made_by: Unit,
    /// What a use of it needs: its making, its binding to memory, or the start or the end of its recording.
    ready_by: Unit,
    ended_by: Option<Unit>,
}

#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    objects: HashMap<u64, Object>,
    /// The unit of each call, by id from 1.
    calls: Vec<Unit>,
}

/// What is needed only while the trace is read.
#[derive(Default)]
struct Builder {
    graph: Graph,
    /// For each command buffer, its open scopes with the calls that began them.
    scopes: HashMap<u64, Vec<(String, Unit)>>,
    /// The latest call that was given each fence to signal.
    fences: HashMap<u64, Unit>,
    signals: HashMap<u64, Vec<(u64, Unit)>>,
    waits: Vec<(Point, Unit)>,
}

impl Graph {
    /// Of a damaged trace, it has what precedes the damage.
    pub fn read(reader: &mut Reader) -> Self {
        let (mut builder, mut calls) = (Builder::default(), Calls::default());
        let _: Result<(), Damage> = reader.for_each(&mut |_, _| {}, |packet| {
            match calls.observe(packet)? {
                Some(step) if step.call.has_returned => builder.output(&step),
                Some(step) => builder.input(&step),
                None if packet.kind == PacketKind::Memory => builder.memory(packet, &calls),
                None => {}
            }
            Ok(())
        });
        builder.finish()
    }

    pub fn units(&self) -> usize {
        self.nodes.len()
    }

    pub fn unit_of(&self, call: u64) -> Option<Unit> {
        self.calls.get((call as usize).checked_sub(1)?).copied()
    }

    pub fn calls_in(&self, units: &[Unit]) -> u64 {
        units.iter().filter(|unit| self.calls.binary_search(unit).is_ok()).count() as u64
    }

    /// Those of the units that are worth removing one by one.
    pub fn leaders(&self, units: &[Unit]) -> Vec<Unit> {
        units.iter().copied().filter(|&unit| !self.nodes[unit].is_follower).collect()
    }

    /// The goals and all that they need, in order; `with_contents`, also all that fills what they use.
    pub fn closure(&self, goals: impl IntoIterator<Item = Unit>, with_contents: bool) -> Vec<Unit> {
        let (mut is_kept, mut kept, mut due) = (vec![false; self.units()], Vec::new(), Vec::from_iter(goals));
        while !due.is_empty() {
            while let Some(unit) = due.pop() {
                if !std::mem::replace(&mut is_kept[unit], true) {
                    kept.push(unit);
                    due.extend(&self.nodes[unit].needs);
                    due.extend(if with_contents { &self.nodes[unit].contents[..] } else { &[] });
                }
            }
            kept.sort_unstable();
            due.extend(self.ends_between_equal_handles(&kept).filter(|&unit| !is_kept[unit]));
        }
        kept
    }

    /// If two objects had one handle, the first must still end before the second is made, or the handle would
    /// go on meaning the first.
    fn ends_between_equal_handles(&self, kept: &[Unit]) -> impl Iterator<Item = Unit> {
        let mut holders = HashMap::default();
        let made = kept.iter().flat_map(|&unit| &self.nodes[unit].made).map(|id| &self.objects[id]);
        made.filter_map(move |object| holders.insert(object.value, object.ended_by).flatten())
    }
}

/// For a command that begins, continues or ends a scope in a command buffer: whether it begins it, and its kind.
fn scope_of(command: &str) -> Option<(bool, &str)> {
    let stem = command.strip_prefix("vkCmd")?.trim_end_matches(|letter: char| !letter.is_ascii_lowercase());
    let stem = stem.strip_suffix("Indexed").unwrap_or(stem);
    let begun = stem.strip_prefix("Begin").or(stem.strip_suffix("Begin")).map(|kind| (true, kind));
    begun.or(stem.strip_prefix("End").or(stem.strip_suffix("End")).map(|kind| (false, kind)))
}

impl Builder {
    fn add(&mut self, needs: Vec<Unit>) -> Unit {
        self.graph.nodes.push(Node { needs, ..Node::default() });
        self.graph.nodes.len() - 1
    }

    fn memory(&mut self, packet: &Packet, calls: &Calls) {
        let find = |writes: Writes| calls.tracker.objects.find(writes.device, DEVICE_MEMORY, writes.memory);
        let made_by =
            Writes::parse(packet.payload).ok().and_then(find).and_then(|memory| self.graph.objects.get(&memory.id));
        let made_by = made_by.map(|memory| memory.made_by);
        let unit = self.add(made_by.into_iter().collect());
        made_by.into_iter().for_each(|made_by| self.graph.nodes[made_by].contents.push(unit));
    }

    fn input(&mut self, step: &Step) {
        let command = step.canonical;
        let is_use = step.ended.is_empty() && !command.starts_with("vkReset") && command != "vkBeginCommandBuffer";
        let ids = || step.call.input.mentions.iter().filter_map(|mention| mention.id);
        let objects = ids().filter_map(|id| self.graph.objects.get(&id));
        let unit = self.add(objects.map(|object| if is_use { object.ready_by } else { object.made_by }).collect());
        self.graph.calls.push(unit);
        for ended in step.ended {
            self.graph.objects.entry(ended.id).and_modify(|object| object.ended_by = Some(unit));
        }
        if command.starts_with("vkCmd") || command.ends_with("CommandBuffer") {
            return self.record(step, unit);
        }
        for mention in &step.call.input.mentions {
            let Some((id, object)) = mention.id.and_then(|id| Some((id, self.graph.objects.get_mut(&id)?))) else {
                continue;
            };
            match ObjectType::from_raw(mention.kind) {
                ObjectType::BUFFER | ObjectType::IMAGE if command.starts_with("vkBind") => object.ready_by = unit,
                ObjectType::DESCRIPTOR_SET if command.starts_with("vkUpdate") => {
                    self.graph.nodes[object.made_by].contents.push(unit);
                }
                ObjectType::FENCE if matches!(command, "vkWaitForFences" | "vkGetFenceStatus") => {
                    self.graph.nodes[unit].needs.extend(self.fences.get(&id));
                }
                ObjectType::FENCE if command == "vkResetFences" => drop(self.fences.remove(&id)),
                ObjectType::FENCE if is_submit(command) || command.starts_with("vkAcquireNextImage") => {
                    self.fences.insert(id, unit);
                }
                _ => {}
            }
        }
        self.semaphores(step, unit);
    }

    fn record(&mut self, step: &Step, unit: Unit) {
        let (command, id) = (step.canonical, step.call.subject());
        let Some(buffer) = self.graph.objects.get_mut(&id) else { return };
        let (begun_by, scopes) = (buffer.ready_by, self.scopes.entry(id).or_default());
        let pass = scopes.iter().rfind(|scope| scope.0.starts_with("Render")).map(|scope| scope.1);
        let leader = match (command, scope_of(command)) {
            ("vkResetCommandBuffer", _) => return,
            ("vkBeginCommandBuffer", _) => {
                buffer.ready_by = unit;
                return scopes.clear();
            }
            ("vkEndCommandBuffer", _) => Some(std::mem::replace(&mut buffer.ready_by, unit)),
            ("vkCmdNextSubpass" | "vkCmdNextSubpass2", _) => pass,
            (_, Some((true, kind))) => {
                scopes.push((kind.into(), unit));
                None
            }
            (_, Some((false, kind))) => scopes.iter().rposition(|scope| scope.0 == kind).map(|at| scopes.remove(at).1),
            (_, None) => None,
        };
        let nodes = &mut self.graph.nodes;
        nodes[begun_by].contents.push(unit);
        nodes[unit].needs.extend(pass.filter(|_| is_action(command) || command == "vkCmdClearAttachments"));
        if let Some(leader) = leader {
            nodes[leader].needs.push(unit);
            nodes[unit].needs.push(leader);
            nodes[unit].is_follower = true;
        }
    }

    fn semaphores(&mut self, step: &Step, unit: Unit) {
        let arguments = || step.call.arguments(step.schema);
        let point = |info: &tree::Node| vec![(info["semaphore"].number(), info["value"].number())];
        let (waits, signals) = match step.canonical {
            "vkAcquireNextImageKHR" => (Vec::new(), point(&arguments())),
            "vkAcquireNextImage2KHR" => (Vec::new(), point(&arguments()["pAcquireInfo"])),
            "vkSignalSemaphore" => (Vec::new(), point(&arguments()["pSignalInfo"])),
            "vkQueuePresentKHR" => {
                (submits::paired(&arguments()["pPresentInfo"]["pWaitSemaphores"], &Default::default()), Vec::new())
            }
            "vkWaitSemaphores" => {
                let info = &arguments()["pWaitInfo"];
                (submits::paired(&info["pSemaphores"], &info["pValues"]), Vec::new())
            }
            command if is_submit(command) => {
                let (waits, signals): (Vec<_>, Vec<_>) =
                    submits::batches(&arguments()).map(|batch| (batch.waits, batch.signals)).unzip();
                (waits.concat(), signals.concat())
            }
            _ => return,
        };
        self.waits.extend(waits.into_iter().map(|point| (point, unit)));
        for (semaphore, value) in signals {
            self.signals.entry(semaphore).or_default().push((value, unit));
        }
    }

    fn output(&mut self, step: &Step) {
        let Some(unit) = self.graph.unit_of(step.call.id) else { return };
        for mention in &step.call.output.mentions {
            let Some(id) = mention.id.filter(|id| !self.graph.objects.contains_key(id)) else { continue };
            let object =
                Object { value: (mention.kind, mention.handle), made_by: unit, ready_by: unit, ended_by: None };
            self.graph.objects.insert(id, object);
            self.graph.nodes[unit].made.push(id);
        }
    }

    /// A wait for a value needs the first signal that reaches it, which may come later; any other, the last before it.
    fn finish(mut self) -> Graph {
        for ((semaphore, value), unit) in self.waits {
            let signals = self.signals.get(&semaphore).map_or(&[][..], Vec::as_slice);
            let reaching = signals.get(signals.partition_point(|signal| signal.0 < value)).filter(|_| value > 0);
            let before = signals[..signals.partition_point(|signal| signal.1 < unit)].last();
            self.graph.nodes[unit].needs.extend(reaching.or(before).map(|signal| signal.1));
        }
        self.graph
    }
}

#[cfg(test)]
mod tests {
    use super::scope_of;

    #[test]
    fn both_ends_of_a_scope_have_one_kind() {
        for (begin, end) in [
            ("vkCmdBeginRenderPass2", "vkCmdEndRenderPass"),
            ("vkCmdBeginRendering", "vkCmdEndRendering2KHR"),
            ("vkCmdBeginQueryIndexedEXT", "vkCmdEndQuery"),
            ("vkCmdDebugMarkerBeginEXT", "vkCmdDebugMarkerEndEXT"),
        ] {
            let (is_begin, kind) = scope_of(begin).unwrap();
            assert_eq!((is_begin, scope_of(end)), (true, Some((false, kind))));
        }
        assert_eq!(scope_of("vkCmdDrawIndexed"), None);
    }
}
