//! Fences, semaphores, events and queries, as they will be once all submitted work is done.

use super::Names;
use crate::backlog::Backlog;
use crate::codec::tree::Node;
use crate::intervals::Intervals;
use crate::snapshot::Restore;
use crate::submits::Batch;
use ash::vk::{self, ObjectType as Kind};
use foldhash::{HashMap, HashSet};
use std::ops::Range;

#[derive(Default)]
struct Semaphore {
    is_timeline: bool,
    value: u64,
    /// Whether something outside the trace can signal it.
    is_shared: bool,
}

pub(super) struct Pool {
    pub kind: vk::QueryType,
    /// How many numbers each query gives.
    pub values: u32,
    count: u64,
    pub reset: Intervals,
}

#[derive(Default)]
pub(super) struct Signals {
    fences: HashMap<u64, bool>,
    semaphores: HashMap<u64, Semaphore>,
    set_events: HashSet<u64>,
    /// The events that submitted work waits for, and that nothing has set yet.
    awaited: HashSet<u64>,
    backlog: Backlog,
    pub pools: HashMap<u64, Pool>,
}

impl Signals {
    pub fn add(&mut self, command: &str, id: u64, info: &Node) {
        match command {
            "vkCreateFence" => drop(self.fences.insert(id, info["flags"].number() & 1 != 0)),
            "vkCreateSemaphore" => {
                let kind = info.chained("VkSemaphoreTypeCreateInfo");
                let is_timeline = kind["semaphoreType"].number() != 0;
                let value = if is_timeline { kind["initialValue"].number() } else { 0 };
                if is_timeline {
                    self.backlog.add_timeline(id, value);
                }
                self.semaphores.insert(id, Semaphore { is_timeline, value, is_shared: false });
            }
            _ => {
                let (kind, count) =
                    (vk::QueryType::from_raw(info["queryType"].number() as i32), info["queryCount"].number());
                let values = match kind {
                    vk::QueryType::PIPELINE_STATISTICS => info["pipelineStatistics"].number().count_ones(),
                    vk::QueryType::TRANSFORM_FEEDBACK_STREAM_EXT => 2,
                    _ => 1,
                };
                let reset = (0..if info["flags"].number() & 1 != 0 { count } else { 0 }).into();
                self.pools.insert(id, Pool { kind, values, count, reset });
            }
        }
    }

    pub fn forget(&mut self, id: u64) {
        self.fences.remove(&id);
        self.semaphores.remove(&id).inspect(|_| self.backlog.forget(id));
        self.set_events.remove(&id);
        self.awaited.remove(&id);
        self.pools.remove(&id);
    }

    pub fn is_gated(&self) -> bool {
        !self.awaited.is_empty() || !self.backlog.is_empty()
    }

    pub fn share(&mut self, semaphore: u64) {
        self.semaphores.entry(semaphore).and_modify(|own| own.is_shared = true);
        self.backlog.forget(semaphore);
    }

    fn wait(&mut self, id: u64, value: u64) {
        match self.semaphores.get_mut(&id) {
            Some(own) if !own.is_timeline => own.value = 0,
            Some(own) if value > own.value && own.is_shared => own.value = value,
            _ => {}
        }
    }

    fn signal(&mut self, id: u64, value: u64) {
        self.semaphores.entry(id).and_modify(|own| own.value = own.value.max(if own.is_timeline { value } else { 1 }));
    }

    fn signal_now(&mut self, id: u64, value: u64) {
        self.signal(id, value);
        self.backlog.signal((id, value));
    }

    pub fn signal_fence(&mut self, fence: u64) {
        self.fences.entry(fence).and_modify(|is_signalled| *is_signalled = true);
    }

    pub fn submit(&mut self, queue: u64, batch: &Batch, names: Names) {
        let by_id = |&(semaphore, value): &(u64, u64)| (names.find(Kind::SEMAPHORE.as_raw(), semaphore), value);
        let (waits, signals) = (batch.waits.iter().map(by_id), batch.signals.iter().map(by_id));
        waits.clone().for_each(|(id, value)| self.wait(id, value));
        signals.clone().for_each(|(id, value)| self.signal(id, value));
        self.backlog.submit(queue, waits, signals);
    }

    pub fn acquire(&mut self, semaphore: u64, fence: u64) {
        self.signal(semaphore, 1);
        self.signal_fence(fence);
    }

    pub fn present(&mut self, info: &Node, names: Names) {
        names.ids(&info["pWaitSemaphores"]).for_each(|semaphore| self.wait(semaphore, 0));
        for chained in ["VkSwapchainPresentFenceInfoKHR", "VkSwapchainPresentFenceInfoEXT"] {
            names.ids(&info.chained(chained)["pFences"]).for_each(|fence| self.signal_fence(fence));
        }
    }

    pub fn set_event(&mut self, event: u64, is_set: bool) {
        if is_set {
            self.set_events.insert(event);
            self.awaited.remove(&event);
        } else {
            self.set_events.remove(&event);
        }
    }

    pub fn await_event(&mut self, event: u64) {
        self.awaited.extend((event != 0 && !self.set_events.contains(&event)).then_some(event));
    }

    pub fn reset_queries(&mut self, pool: u64, range: Range<u64>) {
        self.pools.entry(pool).and_modify(|pool| pool.reset.insert(range.start..range.end.min(pool.count)));
    }

    pub fn host_call(&mut self, command: &str, arguments: impl Fn() -> Node, names: Names) {
        match command {
            "vkResetFences" => names
                .ids(&arguments()["pFences"])
                .for_each(|id| _ = self.fences.entry(id).and_modify(|own| *own = false)),
            "vkSetEvent" | "vkResetEvent" => self.set_event(names.id(&arguments()["event"]), command == "vkSetEvent"),
            "vkSignalSemaphore" => {
                let info = &arguments()["pSignalInfo"];
                self.signal_now(names.id(&info["semaphore"]), info["value"].number());
            }
            "vkResetQueryPool" => {
                let arguments = arguments();
                let first = arguments["firstQuery"].number();
                self.reset_queries(names.id(&arguments["queryPool"]), first..first + arguments["queryCount"].number());
            }
            // Exporting a sync file takes the payload away.
            "vkGetSemaphoreFdKHR" => {
                let info = &arguments()["pGetFdInfo"];
                if info["handleType"].number() == vk::ExternalSemaphoreHandleTypeFlags::SYNC_FD.as_raw().into() {
                    self.wait(names.id(&info["semaphore"]), 0);
                }
            }
            _ => {}
        }
    }

    /// What it takes to bring a new object to this one's state, if it is a fence, a semaphore or an event.
    pub fn to_restore(&self, id: u64, handle: u64) -> Option<Restore> {
        let fence = self.fences.get(&id).map(|&is_signalled| Restore::Fence { fence: handle, is_signalled });
        let semaphore = self.semaphores.get(&id).filter(|own| own.value > 0);
        let semaphore = semaphore.map(|own| Restore::Semaphore { semaphore: handle, value: own.value });
        fence.or(semaphore).or(self.set_events.contains(&id).then_some(Restore::SetEvent { event: handle }))
    }

    pub fn restore(&mut self, what: &Restore, names: Names) {
        let id = |kind: Kind, handle| names.find(kind.as_raw(), handle);
        match *what {
            Restore::Fence { fence, is_signalled } => drop(self.fences.insert(id(Kind::FENCE, fence), is_signalled)),
            Restore::Semaphore { semaphore, value } => self.signal_now(id(Kind::SEMAPHORE, semaphore), value),
            Restore::SetEvent { event } => self.set_event(id(Kind::EVENT, event), true),
            Restore::Queries { pool, ref states, .. } => {
                let pool = id(Kind::QUERY_POOL, pool);
                states.reset.iter().for_each(|range| self.reset_queries(pool, range.start.into()..range.end.into()));
            }
            _ => {}
        }
    }
}
