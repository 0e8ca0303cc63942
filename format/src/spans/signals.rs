//! Links each recording to the calls that run it, and each signal to the calls that wait for it.

use super::{Link, LinkKind, SpanId};
use crate::calls::Step;
use crate::codec::tree::Node;
use crate::submits::{Point, batches, paired};
use crate::summary::is_submit;
use ash::vk::{self, ObjectType as Kind};
use foldhash::HashMap;

/// A timeline semaphore. A wait can come before its signal, so they are matched at the end.
#[derive(Default)]
struct Counter {
    /// Values, and the calls that signal them or wait for them. The first value is signalled by no call, or 0.
    signals: Vec<(u64, u64)>,
    waits: Vec<(u64, u64)>,
}

#[derive(Default)]
pub(super) struct Signals {
    links: Vec<Link>,
    /// By object id: the call that began a command buffer's recording, that signals a fence, a binary semaphore or an
    /// event, or that last gave work to a queue.
    latest: HashMap<u64, u64>,
    /// The queues that have had work, by the handle of their device.
    queues: HashMap<u64, Vec<u64>>,
    counters: HashMap<u64, Counter>,
    /// For each thread's unfinished wait, the fences that had not been submitted when it began.
    early: HashMap<u32, Vec<u64>>,
}

/// The objects of this kind in a call's Input.
fn named<'a>(step: &Step<'a>, kind: Kind) -> impl Iterator<Item = u64> + use<'a> {
    step.call.input.mentions.iter().filter(move |one| one.kind == kind.as_raw()).filter_map(|one| one.id)
}

impl Signals {
    /// Must see every step, in order.
    pub fn observe(&mut self, step: &Step) {
        for object in step.ended {
            self.latest.remove(&object.id);
        }
        if step.call.has_returned { self.output(step) } else { self.input(step) }
    }

    fn input(&mut self, step: &Step) {
        let (call, arguments) = (step.call.id, || step.call.arguments(step.schema));
        match step.canonical {
            "vkBeginCommandBuffer" => self.signal((step.call.subject(), 0), call),
            "vkCmdExecuteCommands" => named(step, Kind::COMMAND_BUFFER).skip(1).for_each(|id| self.run(id, call)),
            "vkSetEvent" | "vkCmdSetEvent" | "vkCmdSetEvent2" => self.signal_all(step, Kind::EVENT),
            "vkCmdWaitEvents" | "vkCmdWaitEvents2" => self.wait_for_all(step, Kind::EVENT),
            "vkResetEvent" | "vkResetFences" => {
                named(step, Kind::EVENT).chain(named(step, Kind::FENCE)).for_each(|id| _ = self.latest.remove(&id));
            }
            "vkWaitForFences" => {
                self.wait_for_all(step, Kind::FENCE);
                let early = named(step, Kind::FENCE).filter(|id| !self.latest.contains_key(id));
                self.early.insert(step.call.thread, early.collect());
            }
            "vkWaitSemaphores" => {
                let info = &arguments()["pWaitInfo"];
                paired(&info["pSemaphores"], &info["pValues"]).into_iter().for_each(|point| self.wait(point, call));
            }
            "vkSignalSemaphore" => {
                let info = &arguments()["pSignalInfo"];
                self.signal((info["semaphore"].number(), info["value"].number()), call);
            }
            "vkQueuePresentKHR" => {
                self.wait_for_all(step, Kind::SEMAPHORE);
                self.signal_all(step, Kind::FENCE);
            }
            "vkQueueWaitIdle" => self.wait((step.call.subject(), 0), call),
            "vkDeviceWaitIdle" => {
                let queues = self.queues.get(&step.device).cloned().unwrap_or_default();
                queues.into_iter().for_each(|queue| self.wait((queue, 0), call));
            }
            command if is_submit(command) => self.submit(step, &arguments()),
            _ => {}
        }
    }

    fn output(&mut self, step: &Step) {
        let (call, status) = (step.call.id, || step.call.status(step.schema));
        match step.canonical {
            "vkCreateSemaphore" => {
                let arguments = step.call.arguments(step.schema);
                let kind = arguments["pCreateInfo"].chained("VkSemaphoreTypeCreateInfo");
                let made = step.call.output.mentions.first().and_then(|made| made.id);
                if let Some(id) = made.filter(|_| kind["semaphoreType"].number() != 0) {
                    self.counters.entry(id).or_default().signals.push((kind["initialValue"].number(), 0));
                }
            }
            "vkWaitForFences" => {
                self.early
                    .remove(&step.call.thread)
                    .into_iter()
                    .flatten()
                    .for_each(|fence| self.wait((fence, 0), call));
            }
            "vkGetFenceStatus" if status() == Some(vk::Result::SUCCESS) => self.wait_for_all(step, Kind::FENCE),
            "vkGetEventStatus" if status() == Some(vk::Result::EVENT_SET) => self.wait_for_all(step, Kind::EVENT),
            "vkGetSemaphoreCounterValue" => {
                let outputs = step.call.outputs(step.schema);
                named(step, Kind::SEMAPHORE).for_each(|id| self.wait((id, outputs["pValue"].number()), call));
            }
            "vkAcquireNextImageKHR" | "vkAcquireNextImage2KHR"
                if matches!(status(), Some(vk::Result::SUCCESS | vk::Result::SUBOPTIMAL_KHR)) =>
            {
                self.signal_all(step, Kind::SEMAPHORE);
                self.signal_all(step, Kind::FENCE);
            }
            _ => {}
        }
    }

    fn submit(&mut self, step: &Step, arguments: &Node) {
        let (call, queue) = (step.call.id, step.call.subject());
        for batch in batches(arguments) {
            batch.waits.into_iter().for_each(|point| self.wait(point, call));
            batch.command_buffers.into_iter().for_each(|id| self.run(id, call));
            batch.signals.into_iter().for_each(|point| self.signal(point, call));
        }
        self.signal_all(step, Kind::FENCE);
        if queue != 0 && self.latest.insert(queue, call).is_none() {
            self.queues.entry(step.device).or_default().push(queue);
        }
    }

    /// A snapshot says that a semaphore had reached this value.
    pub fn restore(&mut self, semaphore: u64, value: u64) {
        self.counters.get_mut(&semaphore).into_iter().for_each(|counter| counter.signals.push((value, 0)));
    }

    fn run(&mut self, object: u64, call: u64) {
        let link =
            |&begun_by| Link { from: SpanId::Group(begun_by), to: SpanId::Call(call), kind: LinkKind::Submit, object };
        self.links.extend(self.latest.get(&object).map(link));
    }

    fn signal(&mut self, (object, value): Point, call: u64) {
        match self.counters.get_mut(&object) {
            Some(counter) => counter.signals.push((value, call)),
            None if object != 0 => _ = self.latest.insert(object, call),
            None => {}
        }
    }

    fn wait(&mut self, (object, value): Point, call: u64) {
        match self.counters.get_mut(&object) {
            Some(counter) => counter.waits.push((value, call)),
            None => self.links.extend(self.latest.get(&object).and_then(|&signal| signal_link(signal, call, object))),
        }
    }

    fn signal_all(&mut self, step: &Step, kind: Kind) {
        named(step, kind).for_each(|id| self.signal((id, 0), step.call.id));
    }

    fn wait_for_all(&mut self, step: &Step, kind: Kind) {
        named(step, kind).for_each(|id| self.wait((id, 0), step.call.id));
    }

    pub fn into_links(mut self) -> Vec<Link> {
        for (object, Counter { mut signals, waits }) in self.counters {
            signals.sort_unstable();
            self.links.extend(waits.into_iter().filter_map(|(value, wait)| {
                signal_link(signals.get(signals.partition_point(|signal| signal.0 < value))?.1, wait, object)
            }));
        }
        self.links
    }
}

fn signal_link(signal: u64, wait: u64, object: u64) -> Option<Link> {
    let link = Link { from: SpanId::Call(signal), to: SpanId::Call(wait), kind: LinkKind::Signal, object };
    (signal != 0 && signal != wait).then_some(link)
}
