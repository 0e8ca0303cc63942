//! Relaxed order: recording calls go to one thread for each command pool, in runs, and are decoded there.
//!
//! Every other call first waits for all runs. So nothing that a recorder reads changes while it has work, and a call
//! that names another pool's command buffer, which has a hook, finds that one recorded.

use crate::hooks::{is_dispensable, lacks_command};
use crate::recording::{Refusal, Target, Targets};
use crate::report::{Result, Stop};
use crate::supervisor::{self, Post};
use crate::workers::STACK_BYTES;
use crate::world::World;
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use foldhash::HashMap;
use std::sync::Arc;
use vktape_format::api::Name;
use vktape_format::codec::decode::Arena;
use vktape_format::file::packet::Tag;
use vktape_format::read::{Calls, calls_in};

/// A run is sent when it has this many bytes; a recorder may be this many runs behind.
const RUN_BYTES: usize = 48 << 10;
const BACKLOG: usize = 32;
const POOLS_KEPT: usize = 4096;
/// A run of fewer bytes than this is not worth waking a thread for.
const FEW_BYTES: usize = 4 << 10;

/// A call, and where its payload and the calls that follow it end in the run's bytes.
struct Entry {
    id: u64,
    tag: Tag,
    ends: [usize; 2],
}

/// Calls on one command buffer.
#[derive(Default)]
struct Run {
    target: Option<Target>,
    names: Arc<Vec<Option<Name>>>,
    entries: Vec<Entry>,
    bytes: Vec<u8>,
    failure: Option<Stop>,
}

// SAFETY: what a target points at is only read, and stays as it is until `Recorders::finish` has returned.
unsafe impl Send for Run {}

impl Run {
    fn record(&self, arena: &mut Arena, post: &Post) -> Result<()> {
        let (Some(target), mut start) = (&self.target, 0) else { return Ok(()) };
        for &Entry { id, tag, ends: [middle, end] } in &self.entries {
            let first = (tag, &self.bytes[std::mem::replace(&mut start, end)..middle]);
            for (id, (tag, payload)) in (id..).zip(std::iter::once(first).chain(calls_in(&self.bytes[middle..end]))) {
                let Some(&Some(name)) = self.names.get(usize::from(tag.0)) else { continue };
                // SAFETY: see `Send`; a pool's runs all go to one thread.
                let stop = match unsafe { target.record((id, name, payload), false, arena, post) } {
                    Err(Refusal::Damaged(error)) => Stop::bad(format_args!("the trace is damaged: {error}")),
                    Err(Refusal::Missing) if !is_dispensable(name) => lacks_command(),
                    _ => continue,
                };
                return Err(stop.at(supervisor::id_of(id), name.text()));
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
    /// By tag.
    names: Arc<Vec<Option<Name>>>,
    targets: Targets,
    /// The pool of the latest call, and its recorder.
    latest: (u64, usize),
    /// Each pool keeps its recorder, and so its memory stays in one thread's heap.
    pools: HashMap<u64, usize>,
    has_calls: bool,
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
            names: Arc::default(),
            targets: Targets::default(),
            latest: (0, 0),
            pools: HashMap::default(),
            has_calls: false,
            done: unbounded(),
            sent: 0,
            spare: Vec::new(),
            arena: Arena::default(),
        }
    }

    /// For before a command's first call. The runs that are being filled have been sent.
    pub fn learn(&mut self, tag: Tag, name: Name) {
        let (names, index) = (Arc::make_mut(&mut self.names), usize::from(tag.0));
        names.resize(names.len().max(index + 1), None);
        names[index] = Some(name);
    }

    /// Takes recording calls that have no hook, unless their command buffer does not exist. `id` is the first one's.
    pub fn take(&mut self, world: &World, id: u64, calls: &Calls, post: &Post) -> Result<bool> {
        let Some(target) = self.targets.of(world, calls.thread, calls.payload) else { return Ok(false) };
        if !std::mem::replace(&mut self.has_calls, true) || self.latest.0 != target.pool {
            let next = self.pools.len() % self.recorders.len();
            self.latest = (target.pool, *self.pools.entry(target.pool).or_insert(next));
        }
        let (captured, index) = (target.captured, self.latest.1);
        let mut run = &mut self.recorders[index].filling;
        if run.target.as_ref().is_none_or(|own| own.captured != captured) {
            let target = *target;
            self.send(index, post)?;
            run = &mut self.recorders[index].filling;
            (run.target, run.names) = (Some(target), self.names.clone());
        }
        let ends = [calls.payload, calls.following].map(|bytes| {
            run.bytes.extend_from_slice(bytes);
            run.bytes.len()
        });
        run.entries.push(Entry { id, tag: calls.tag, ends });
        if run.bytes.len() >= RUN_BYTES {
            self.send(index, post)?;
        }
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
        let is_worth = run.bytes.len() >= FEW_BYTES || (self.recorders[index].has_sent && !run.entries.is_empty());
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
        run.entries.clear();
        run.bytes.clear();
        self.spare.push(run);
        failure.map_or(Ok(()), Err)
    }

    /// Waits for every call that has been taken.
    pub fn finish(&mut self, post: &Post) -> Result<()> {
        if !std::mem::take(&mut self.has_calls) {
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
        if self.pools.len() > POOLS_KEPT {
            self.pools.clear();
        }
        (self.targets, self.latest) = (Targets::default(), (0, 0));
        outcome
    }
}
