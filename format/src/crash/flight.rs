//! The submits that are not known to have finished.
//!
//! A batch has finished when the program has seen its fence or one of its timeline values, or an idle wait has
//! returned. So has everything before it on its queue, and whatever it waited for.

use crate::calls::{Call, Step};
use crate::codec::tree::Node;
use crate::recording::Recorded;
use crate::submits::{self, Point, paired};
use crate::summary::is_submit;
use ash::vk;
use foldhash::HashMap;
use std::collections::VecDeque;
use std::iter::repeat;
use std::rc::Rc;

/// The batches that are remembered for one queue, for a program that never shows that they finish.
const BATCHES: usize = 256;

#[derive(Clone, Debug)]
pub struct Submit {
    pub call: Call,
    pub queue: u64,
    pub command_buffers: Vec<Submitted>,
}

/// One recording of a command buffer.
#[derive(Clone, Debug, Default)]
pub struct Submitted {
    pub id: u64,
    /// The call that began the recording.
    pub begun_by: u64,
    /// How many actions it has, unless there were too many recordings to follow.
    pub actions: Option<u64>,
    /// Its first few actions.
    pub first_actions: Vec<Recorded>,
}

struct Batch {
    /// The call as it started, which its batches share.
    call: Rc<Call>,
    command_buffers: Vec<Submitted>,
    waits: Vec<Point>,
    signals: Vec<Point>,
    /// The fence is on a submit's last batch.
    fence: u64,
}

#[derive(Default)]
struct Queue {
    device: u64,
    batches: VecDeque<Batch>,
    /// Whether batches that may not have finished were forgotten.
    has_older: bool,
}

#[derive(Default)]
pub(super) struct Flight {
    queues: HashMap<u64, Queue>,
    /// The number of signals of each binary semaphore. Timelines are not here.
    binary: HashMap<u64, u64>,
    /// The call that began each command buffer's latest recording.
    begun_by: HashMap<u64, u64>,
}

impl Flight {
    pub fn observe(&mut self, step: &Step) {
        for object in step.ended {
            self.queues.remove(&object.id);
            self.binary.remove(&object.id);
            self.begun_by.remove(&object.id);
        }
        match (step.call.has_returned, step.canonical) {
            (false, "vkBeginCommandBuffer") => drop(self.begun_by.insert(step.call.subject(), step.call.id)),
            (false, command) if is_submit(command) => self.submit(step),
            (true, command) if !command.starts_with("vkCmd") => self.learn(step),
            _ => {}
        }
    }

    pub fn begun_by(&self, command_buffer: u64) -> u64 {
        self.begun_by.get(&command_buffer).copied().unwrap_or(0)
    }

    fn submit(&mut self, step: &Step) {
        let (arguments, call) = (step.call.arguments(step.schema), Rc::new(step.call.excerpt()));
        let mut batches: Vec<_> = submits::batches(&arguments).map(|given| self.batch(&call, given)).collect();
        if batches.is_empty() {
            batches.push(self.batch(&call, submits::Batch::default()));
        }
        if let Some(last) = batches.last_mut() {
            last.fence = arguments["fence"].number();
        }
        let queue = self.queues.entry(step.call.subject()).or_default();
        queue.device = step.device;
        queue.batches.extend(batches);
        queue.has_older |= queue.batches.len() > BATCHES;
        queue.batches.drain(..queue.batches.len().saturating_sub(BATCHES));
    }

    /// Gives a binary semaphore the number of its signals so far as its value.
    fn batch(&mut self, call: &Rc<Call>, given: submits::Batch) -> Batch {
        let submits::Batch { mut waits, command_buffers, mut signals } = given;
        for ((semaphore, value), step) in waits.iter_mut().zip(repeat(0)).chain(signals.iter_mut().zip(repeat(1))) {
            if let Some(count) = self.binary.get_mut(semaphore) {
                *count += step;
                *value = *count;
            }
        }
        let submitted = |id| Submitted { id, begun_by: self.begun_by(id), ..Submitted::default() };
        let command_buffers = command_buffers.into_iter().map(submitted).collect();
        Batch { call: call.clone(), command_buffers, waits, signals, fence: 0 }
    }

    /// Draws what follows from a call that has returned.
    fn learn(&mut self, &Step { schema, call, canonical, device, .. }: &Step) {
        match call.status(schema) {
            Some(vk::Result::SUCCESS) => {}
            // A submit that was refused gave the queue nothing.
            Some(status) if is_submit(canonical) && status != vk::Result::ERROR_DEVICE_LOST => {
                let queue = self.queues.get_mut(&call.subject());
                return queue.into_iter().for_each(|queue| queue.batches.retain(|batch| batch.call.id != call.id));
            }
            _ => return,
        }
        match canonical {
            "vkCreateSemaphore" => {
                let kind = call.arguments(schema)["pCreateInfo"].chained("VkSemaphoreTypeCreateInfo")["semaphoreType"]
                    .number();
                if kind == vk::SemaphoreType::BINARY.as_raw() as u64 {
                    self.binary.insert(call.outputs(schema)["pSemaphore"].number(), 0);
                }
            }
            "vkQueueWaitIdle" => self.finish(|id, _, batch| id == call.subject() && batch.call.id < call.id),
            "vkDeviceWaitIdle" => self.finish(|_, owner, batch| owner == device && batch.call.id < call.id),
            "vkGetFenceStatus" => self.fence_signalled(&call.arguments(schema)["fence"]),
            "vkWaitForFences" => {
                let arguments = call.arguments(schema);
                let fences = arguments["pFences"].items();
                if fences.len() == 1 || arguments["waitAll"].number() != 0 {
                    fences.iter().for_each(|fence| self.fence_signalled(fence));
                }
            }
            "vkWaitSemaphores" => {
                let info = &call.arguments(schema)["pWaitInfo"];
                let points = paired(&info["pSemaphores"], &info["pValues"]);
                if points.len() == 1 || info["flags"].number() & u64::from(vk::SemaphoreWaitFlags::ANY.as_raw()) == 0 {
                    self.reached(points);
                }
            }
            "vkGetSemaphoreCounterValue" => {
                self.reached(vec![(
                    call.arguments(schema)["semaphore"].number(),
                    call.outputs(schema)["pValue"].number(),
                )]);
            }
            _ => {}
        }
    }

    fn fence_signalled(&mut self, fence: &Node) {
        self.finish(|_, _, batch| batch.fence != 0 && batch.fence == fence.number());
    }

    fn finish(&mut self, has_finished: impl Fn(u64, u64, &Batch) -> bool) {
        let waits = self.retire(has_finished);
        self.reached(waits);
    }

    fn reached(&mut self, mut points: Vec<Point>) {
        while !points.is_empty() {
            points.sort_unstable();
            let highest: HashMap<u64, u64> = points.into_iter().filter(|point| point.0 != 0).collect();
            let is_reached = |(semaphore, value): &Point| highest.get(semaphore).is_some_and(|seen| value <= seen);
            points = self.retire(|_, _, batch| batch.signals.iter().any(is_reached));
        }
    }

    /// Removes each queue's batches up to the last that has finished, which is told from the queue's id, its
    /// device and the batch. Gives what they waited for.
    fn retire(&mut self, has_finished: impl Fn(u64, u64, &Batch) -> bool) -> Vec<Point> {
        let mut waits = Vec::new();
        for (&id, queue) in &mut self.queues {
            if let Some(last) = queue.batches.iter().rposition(|batch| has_finished(id, queue.device, batch)) {
                waits.extend(queue.batches.drain(..=last).flat_map(|batch| batch.waits));
                queue.has_older = false;
            }
        }
        waits
    }

    /// The submits in order, and whether there may be older ones.
    pub fn into_submits(self) -> (Vec<Submit>, bool) {
        let (mut submits, mut has_older) = (Vec::<Submit>::new(), false);
        for (id, queue) in self.queues {
            has_older |= queue.has_older;
            for Batch { call, command_buffers, .. } in queue.batches {
                match submits.last_mut().filter(|submit| submit.call.id == call.id) {
                    Some(submit) => submit.command_buffers.extend(command_buffers),
                    None => submits.push(Submit { call: Rc::unwrap_or_clone(call), queue: id, command_buffers }),
                }
            }
        }
        submits.sort_by_key(|submit| submit.call.id);
        (submits, has_older)
    }
}
