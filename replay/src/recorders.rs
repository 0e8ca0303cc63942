//! Relaxed order: recording calls go to one thread for each command pool, in runs, and are decoded there.
//!
//! Every other call first waits for all runs. So nothing that a recorder reads changes while it has work, and a call
//! that names another pool's command buffer, which has a hook, finds that one recorded.

use crate::report::{Result, Stop};
use crate::supervisor::{self, Post};
use crate::workers::{STACK_BYTES, Task};
use crate::world::{Live, Owner, World};
use ash::vk::ObjectType;
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use foldhash::HashMap;
use vktape_driver::Functions;
use vktape_format::api::{Facts, Name, ObjectKind};
use vktape_format::codec::CallPlan;
use vktape_format::codec::decode::{self, Arena, Resolver};
use vktape_format::objects::Objects;

/// A run is sent when it has this many calls; a recorder may be this many runs behind.
const RUN_CALLS: usize = 1024;
const BACKLOG: usize = 16;
/// Fewer calls than this are not worth waking a thread for.
const FEW_CALLS: usize = 64;

/// What the calls on one command buffer are made with.
#[derive(Clone, Copy)]
struct Target {
    captured: u64,
    device: u64,
    recorder: usize,
    objects: *const Objects<Live>,
    functions: *const Functions,
    facts: *const Facts,
}

/// Calls on one command buffer: each one's id, name and the end of its payload.
#[derive(Default)]
struct Run {
    target: Option<Target>,
    calls: Vec<(u64, Name, u32)>,
    payloads: Vec<u8>,
    failure: Option<Stop>,
}

// SAFETY: what a target points at is only read, and stays as it is until `Recorders::finish` has returned.
unsafe impl Send for Run {}

struct Handles<'a> {
    objects: &'a Objects<Live>,
    facts: &'a Facts,
    device: u64,
    names_stand_in: bool,
}

impl Resolver for Handles<'_> {
    #[inline]
    fn resolve(&mut self, kind: ObjectKind, captured: u64, _: bool) -> u64 {
        let Some(object) = self.objects.find(self.device, kind, captured) else { return 0 };
        self.names_stand_in |= object.data.is_stand_in;
        object.data.handle
    }

    fn facts(&self) -> &Facts {
        self.facts
    }
}

impl Run {
    fn record(&self, arena: &mut Arena, post: &Post) -> Result<()> {
        let Some(Target { device, objects, functions, facts, .. }) = self.target else { return Ok(()) };
        // SAFETY: see `Send`.
        let (objects, functions, facts) = unsafe { (&*objects, &*functions, &*facts) };
        let mut start = 0;
        for &(id, name, end) in &self.calls {
            let payload = &self.payloads[std::mem::replace(&mut start, end as usize)..end as usize];
            let mut handles = Handles { objects, facts, device, names_stand_in: false };
            arena.reset();
            let decoded =
                decode::input(CallPlan::of(name.command_id()), payload, arena, &mut handles).map_err(|error| {
                    Stop::bad(format_args!("the trace is damaged: {error}")).at(supervisor::id_of(id), name.text())
                })?;
            if !decoded.needs_host && !handles.names_stand_in {
                // SAFETY: only calls whose function is there get into a run, and the decoder has made the arguments.
                unsafe { Task { id, name, function: functions.get(name), args: decoded.args }.run(post) };
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Recorder {
    inbox: Option<Sender<Run>>,
    filling: Run,
    has_sent: bool,
}

pub struct Recorders {
    recorders: Vec<Recorder>,
    /// Each captured thread's latest command buffer, by the thread's number modulo the length.
    latest: [Option<Target>; 64],
    /// The recorder of each pool that has had calls since the last wait.
    pools: HashMap<u64, usize>,
    done: (Sender<Run>, Receiver<Run>),
    sent: usize,
    spare: Vec<Run>,
    arena: Arena,
}

impl Recorders {
    pub fn new(threads: usize) -> Self {
        let recorders = std::iter::repeat_with(Recorder::default).take(threads).collect();
        Self {
            recorders,
            latest: [None; _],
            pools: HashMap::default(),
            done: unbounded(),
            sent: 0,
            spare: Vec::new(),
            arena: Arena::default(),
        }
    }

    #[inline(never)]
    fn find_target(&mut self, world: &World, captured: u64) -> Option<Target> {
        let buffer = world.objects.find(0, ObjectType::COMMAND_BUFFER.as_raw(), captured)?;
        let Owner::Device(device) = &world.owners[buffer.data.owner as usize] else { return None };
        let next = self.pools.len() % self.recorders.len();
        let recorder = *self.pools.entry(buffer.parent).or_insert(next);
        Some(Target {
            captured,
            device: buffer.device,
            recorder,
            objects: &world.objects,
            functions: &device.gpu.functions,
            facts: &device.facts,
        })
    }

    /// Takes a recording call that has no hook. Says whether it did.
    #[inline]
    pub fn take(
        &mut self,
        world: &World,
        id: u64,
        name: Name,
        thread: u32,
        payload: &[u8],
        post: &Post,
    ) -> Result<bool> {
        let (Some(&first), slot) = (payload.first_chunk(), thread as usize % self.latest.len()) else {
            return Ok(false);
        };
        let captured = u64::from_le_bytes(first);
        if self.latest[slot].is_none_or(|latest| latest.captured != captured) {
            self.latest[slot] = self.find_target(world, captured);
        }
        // SAFETY: the target was found since the world last changed.
        let Some(target) =
            self.latest[slot].as_ref().filter(|target| !unsafe { &*target.functions }.get(name).is_null())
        else {
            return Ok(false);
        };
        let (index, mut run) = (target.recorder, &mut self.recorders[target.recorder].filling);
        if run.target.as_ref().is_none_or(|own| own.captured != captured)
            || run.calls.len() == RUN_CALLS
            || run.payloads.len() > RUN_CALLS << 10
        {
            let target = *target;
            self.send(index, post)?;
            run = &mut self.recorders[index].filling;
            run.target = Some(target);
        }
        run.payloads.extend_from_slice(payload);
        run.calls.push((id, name, run.payloads.len() as u32));
        Ok(true)
    }

    fn hire(&self, index: usize) -> Option<Sender<Run>> {
        let ((inbox, runs), done) = (bounded::<Run>(BACKLOG), self.done.0.clone());
        let work = move || {
            let (post, mut arena) = (supervisor::enlist(), Arena::default());
            for mut run in runs {
                run.failure = run.record(&mut arena, post).err();
                let _ = done.send(run);
            }
        };
        std::thread::Builder::new()
            .name(format!("vktape-record-{index}"))
            .stack_size(STACK_BYTES)
            .spawn(work)
            .ok()
            .map(|_| inbox)
    }

    #[inline(never)]
    fn send(&mut self, index: usize, post: &Post) -> Result<()> {
        while let Ok(run) = self.done.1.try_recv() {
            self.sent -= 1;
            self.recycle(run)?;
        }
        let mut run = std::mem::replace(&mut self.recorders[index].filling, self.spare.pop().unwrap_or_default());
        let is_worth = run.calls.len() >= FEW_CALLS || (self.recorders[index].has_sent && !run.calls.is_empty());
        if is_worth && self.recorders[index].inbox.is_none() {
            self.recorders[index].inbox = self.hire(index);
        }
        let recorder = &mut self.recorders[index];
        match recorder.inbox.as_ref().filter(|_| is_worth) {
            Some(inbox) => {
                recorder.has_sent = true;
                self.sent += usize::from(inbox.send(run).is_ok());
                Ok(())
            }
            None => {
                run.failure = run.record(&mut self.arena, post).err();
                self.recycle(run)
            }
        }
    }

    fn recycle(&mut self, mut run: Run) -> Result<()> {
        let failure = run.failure.take();
        run.target = None;
        run.calls.clear();
        run.payloads.clear();
        self.spare.push(run);
        failure.map_or(Ok(()), Err)
    }

    /// Waits for every call that has been taken.
    pub fn finish(&mut self, post: &Post) -> Result<()> {
        if self.pools.is_empty() {
            return Ok(());
        }
        let mut outcome = Ok(());
        for index in 0..self.recorders.len().min(self.pools.len()) {
            outcome = outcome.and(self.send(index, post));
            self.recorders[index].has_sent = false;
        }
        for _ in 0..std::mem::take(&mut self.sent) {
            outcome = outcome.and(self.done.1.recv().map_or(Ok(()), |run| self.recycle(run)));
        }
        self.pools.clear();
        self.latest = [None; _];
        outcome
    }
}
