//! The null driver's queues, fences, timeline semaphores and events. A batch is done as soon as it may start.

use crate::batches::{self, Batch};
use crate::call::Call;
use ash::vk::{self, Handle};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::collections::{HashMap, VecDeque};
use std::time::Duration;
use vktape_format::api::abi::{Args, Word};
use vktape_format::api::args::*;
use vktape_format::api::{find_in_chain, slice};

#[derive(Default)]
pub struct Work {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The value of each timeline semaphore, and 0 or 1 for each fence and event. Binary semaphores hold nothing up.
    counters: HashMap<u64, u64>,
    queues: HashMap<u64, VecDeque<Batch>>,
}

fn has_reached(counters: &HashMap<u64, u64>, (object, value): (u64, u64)) -> bool {
    counters.get(&object).is_none_or(|&now| now >= value)
}

impl State {
    fn advance(&mut self) {
        let Self { counters, queues } = self;
        while let Some(batch) = queues
            .values_mut()
            .find_map(|queue| queue.pop_front_if(|batch| batch.waits.iter().all(|&wait| has_reached(counters, wait))))
        {
            for (object, value) in batch.signals {
                counters.entry(object).and_modify(|now| *now = value);
            }
        }
    }
}

impl Work {
    fn change(&self, change: impl FnOnce(&mut State)) -> vk::Result {
        let mut state = self.state.lock();
        change(&mut state);
        state.advance();
        self.changed.notify_all();
        vk::Result::SUCCESS
    }

    fn set(&self, object: u64, value: u64) -> vk::Result {
        self.change(|state| _ = state.counters.insert(object, value))
    }

    fn wait(&self, timeout: u64, is_done: impl Fn(&State) -> bool) -> vk::Result {
        let mut state: MutexGuard<State> = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| !is_done(state), Duration::from_nanos(timeout));
        if is_done(&state) { vk::Result::SUCCESS } else { vk::Result::TIMEOUT }
    }

    fn wait_for(&self, wanted: Vec<(u64, u64)>, all: bool, timeout: u64) -> vk::Result {
        self.wait(timeout, |state| {
            let reached = wanted.iter().filter(|&&wait| has_reached(&state.counters, wait)).count();
            reached == wanted.len() || (!all && reached > 0)
        })
    }

    fn status(&self, object: u64, set: vk::Result, unset: vk::Result) -> vk::Result {
        if has_reached(&self.state.lock().counters, (object, 1)) { set } else { unset }
    }

    /// Gives the result, if this is a command about work or waiting.
    ///
    /// # Safety
    /// `call` is in progress, and its new handles are written.
    pub unsafe fn answer(&self, call: Call) -> Option<u64> {
        // SAFETY: each arm uses its command's pointers as the specification types them.
        let result = unsafe {
            match call.id() {
                vkCreateFence::ID => {
                    let vkCreateFence { pCreateInfo, pFence, .. } = call.get();
                    self.set(*pFence.get(), u64::from(pCreateInfo.get::<vk::FenceCreateInfo>().flags.as_raw() & 1))
                }
                vkResetFences::ID => {
                    let vkResetFences { fenceCount, pFences, .. } = call.get();
                    self.change(|state| state.counters.extend(pFences.slice::<u64>(fenceCount).iter().map(|&f| (f, 0))))
                }
                vkGetFenceStatus::ID => {
                    self.status(call.get::<vkGetFenceStatus>().fence, vk::Result::SUCCESS, vk::Result::NOT_READY)
                }
                vkWaitForFences::ID => {
                    let vkWaitForFences { fenceCount, pFences, waitAll, timeout, .. } = call.get();
                    let wanted = pFences.slice::<u64>(fenceCount).iter().map(|&fence| (fence, 1));
                    self.wait_for(wanted.collect(), waitAll != 0, timeout)
                }
                vkCreateEvent::ID => self.set(*call.get::<vkCreateEvent>().pEvent.get(), 0),
                vkSetEvent::ID => self.set(call.get::<vkSetEvent>().event, 1),
                vkResetEvent::ID => self.set(call.get::<vkResetEvent>().event, 0),
                vkGetEventStatus::ID => {
                    self.status(call.get::<vkGetEventStatus>().event, vk::Result::EVENT_SET, vk::Result::EVENT_RESET)
                }
                vkCreateSemaphore::ID => {
                    let vkCreateSemaphore { pCreateInfo, pSemaphore, .. } = call.get();
                    let next = pCreateInfo.get::<vk::SemaphoreCreateInfo>().p_next;
                    match find_in_chain::<vk::SemaphoreTypeCreateInfo>(next) {
                        Some(kind) if kind.semaphore_type == vk::SemaphoreType::TIMELINE => {
                            self.set(*pSemaphore.get(), kind.initial_value)
                        }
                        _ => self.change(|state| _ = state.counters.remove(pSemaphore.get())),
                    }
                }
                vkSignalSemaphore::ID => {
                    let info = call.get::<vkSignalSemaphore>().pSignalInfo.get::<vk::SemaphoreSignalInfo>();
                    self.set(info.semaphore.as_raw(), info.value)
                }
                vkGetSemaphoreCounterValue::ID => {
                    let vkGetSemaphoreCounterValue { semaphore, pValue, .. } = call.get();
                    *pValue.get_mut() = self.state.lock().counters.get(&semaphore).copied().unwrap_or(0);
                    vk::Result::SUCCESS
                }
                vkWaitSemaphores::ID => {
                    let vkWaitSemaphores { pWaitInfo, timeout, .. } = call.get();
                    let info = pWaitInfo.get::<vk::SemaphoreWaitInfo>();
                    let semaphores = slice(info.p_semaphores.cast::<u64>(), info.semaphore_count).iter().copied();
                    let wanted = semaphores.zip(slice(info.p_values, info.semaphore_count).iter().copied());
                    self.wait_for(wanted.collect(), !info.flags.contains(vk::SemaphoreWaitFlags::ANY), timeout)
                }
                vkQueueWaitIdle::ID => {
                    self.wait(u64::MAX, |state| state.queues.get(&call.object()).is_none_or(VecDeque::is_empty))
                }
                vkDeviceWaitIdle::ID => self.wait(u64::MAX, |state| state.queues.values().all(VecDeque::is_empty)),
                _ => {
                    let (batches, fence) = batches::of(call)?;
                    let last = Batch { signals: vec![(fence, 1)], ..Batch::default() };
                    self.change(|state| {
                        state.queues.entry(call.object()).or_default().extend(batches.into_iter().chain([last]))
                    })
                }
            }
        };
        Some(result.into_word())
    }
}
