//! Relaxed order: recording calls go to one thread for each command pool, in runs, and are decoded there. The calls
//! that begin, end and reset recordings go along, decoded already.
//!
//! Every other call first waits for all runs. So nothing that a recorder reads changes while it has work, and a call
//! that names another pool's command buffer, which has a hook, finds that one recorded.

use crate::call::{Call, Rule, Stage};
use crate::hooks::{self, Step, is_dispensable, lacks_command};
use crate::recording::{Refusal, Target, Targets};
use crate::report::{Result, Stop};
use crate::supervisor::{self, Post};
use crate::verdict;
use crate::workers::{STACK_BYTES, Task};
use crate::world::World;
use ash::vk::{self, ObjectType};
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use foldhash::HashMap;
use std::collections::VecDeque;
use std::sync::Arc;
use vktape_format::Packet;
use vktape_format::api::abi::Args;
use vktape_format::api::{Name, args};
use vktape_format::codec::decode::Arena;
use vktape_format::file::packet::Tag;
use vktape_format::read::{Calls, Stretch, calls_in};

/// A run is sent when it has this many bytes; a recorder may be this many runs behind.
const RUN_BYTES: usize = 48 << 10;
const BACKLOG: usize = 32;
const POOLS_KEPT: usize = 4096;
const MOST_BORROWED: usize = 1024;
/// A run of fewer bytes than this is not worth waking a thread for, nor a stretch worth holding its block.
const FEW_BYTES: usize = 4 << 10;

enum Entry {
    /// A call, and where its payload and the calls that follow it end in the run's bytes. Many are `lent` instead.
    Encoded { id: u64, tag: Tag, ends: [usize; 2], lent: Option<Stretch> },
    /// One of the borrowed calls, and its result once it is made.
    Decoded { index: usize, task: Task, result: Option<u64> },
}

/// Calls on one command pool. Those that are still to decode are on one command buffer.
#[derive(Default)]
struct Run {
    target: Option<Target>,
    names: Arc<Vec<Option<Name>>>,
    entries: Vec<Entry>,
    bytes: Vec<u8>,
    /// Of those bytes and the lent ones.
    size: usize,
    /// Whether it frees what a pool has recorded, which takes long whatever its size.
    resets: bool,
    failure: Option<Stop>,
}

// SAFETY: what a target points at is only read, and stays as it is until `Recorders::finish` has returned.
unsafe impl Send for Run {}

impl Run {
    fn record(&mut self, arena: &mut Arena, post: &Post) -> Result<()> {
        let mut start = 0;
        for entry in &mut self.entries {
            let (id, tag, [middle, end], lent) = match entry {
                Entry::Encoded { id, tag, ends, lent } => (*id, *tag, *ends, lent.take()),
                Entry::Decoded { task, result, .. } => {
                    // SAFETY: the call is borrowed until this run is back, and a pool's runs all go to one thread.
                    *result = Some(unsafe { task.run(post) });
                    continue;
                }
            };
            let Some(target) = &self.target else { continue };
            let first = (tag, &self.bytes[std::mem::replace(&mut start, end)..middle]);
            let following = lent.as_deref().unwrap_or(&self.bytes[middle..end]);
            for (id, (tag, payload)) in (id..).zip(std::iter::once(first).chain(calls_in(following))) {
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
    /// The recorder that is the dispatcher itself, and the runs that it makes when it would otherwise wait.
    own: Option<usize>,
    put_off: VecDeque<Run>,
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
    /// The decoded calls that runs point at, with their captured results.
    borrowed: Vec<(Box<Call>, Option<vk::Result>)>,
    arena: Arena,
}

/// The id of the one command pool that a call concerns, if its recorder can make the call.
pub fn pool_of(world: &World, rule: &Rule, payload: &[u8]) -> Option<u64> {
    let handles = rule.hook.is_of_pool.then_some(payload.as_chunks().0)?;
    let handle = |index: usize| handles.get(index).copied().map(u64::from_le_bytes);
    if rule.name.command_id() == args::vkResetCommandPool::ID {
        Some(world.objects.find(handle(0)?, ObjectType::COMMAND_POOL.as_raw(), handle(1)?)?.id)
    } else {
        Some(world.objects.find(0, ObjectType::COMMAND_BUFFER.as_raw(), handle(0)?)?.parent)
    }
}

impl Recorders {
    pub fn new(threads: usize) -> Self {
        let recorders = std::iter::repeat_with(Recorder::default).take(threads).collect();
        // While the dispatcher has one of two cores, the kernel wakes both recorders on the other, and leaves them there.
        let is_crowded = threads == 2 && std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 2);
        Self {
            recorders,
            own: is_crowded.then_some(1),
            put_off: VecDeque::new(),
            names: Arc::default(),
            targets: Targets::default(),
            latest: (0, 0),
            pools: HashMap::default(),
            has_calls: false,
            done: unbounded(),
            sent: 0,
            spare: Vec::new(),
            borrowed: Vec::new(),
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
        let Some(&target) = self.targets.of(world, calls.thread, calls.payload) else { return Ok(false) };
        let index = self.recorder_of(target.pool);
        if self.recorders[index].filling.target.is_some_and(|own| own.captured != target.captured) {
            self.send(index, post)?;
        }
        let run = &mut self.recorders[index].filling;
        if run.target.is_none() {
            (run.target, run.names) = (Some(target), self.names.clone());
        }
        let following = calls.following.as_deref().unwrap_or_default();
        run.size += calls.payload.len() + following.len();
        let lent = calls.following.as_ref().filter(|_| following.len() >= FEW_BYTES).cloned();
        let ends = [calls.payload, if lent.is_some() { &[] } else { following }].map(|bytes| {
            run.bytes.extend_from_slice(bytes);
            run.bytes.len()
        });
        run.entries.push(Entry::Encoded { id, tag: calls.tag, ends, lent });
        if run.size >= RUN_BYTES {
            self.send(index, post)?;
        }
        Ok(true)
    }

    /// Takes a held call of this pool at its Output. Its hook runs now, and its result is judged by [`Self::finish`].
    pub fn borrow(
        &mut self,
        world: &mut World,
        pool: u64,
        mut call: Box<Call>,
        (output, captured): (&Packet, Option<vk::Result>),
        post: &Post,
    ) -> Result<()> {
        let (id, name) = (call.id, call.rule.name);
        let step = hooks::before(world, &mut call, Some(output)).map_err(|stop| stop.at(id, name.text()))?;
        let Step::Driver(function) = step else { return Ok(()) };
        let (recorder, task) = (self.recorder_of(pool), Task { id, name, function, args: call.decoded.args });
        let run = &mut self.recorders[recorder].filling;
        run.entries.push(Entry::Decoded { index: self.borrowed.len(), task, result: None });
        run.resets |= call.is::<args::vkResetCommandPool>() || call.is::<args::vkResetCommandBuffer>();
        self.borrowed.push((call, captured));
        if self.borrowed.len() < MOST_BORROWED { Ok(()) } else { self.finish(world, post) }
    }

    #[inline]
    fn recorder_of(&mut self, pool: u64) -> usize {
        if !std::mem::replace(&mut self.has_calls, true) || self.latest.0 != pool {
            let next = self.pools.len() % self.recorders.len();
            self.latest = (pool, *self.pools.entry(pool).or_insert(next));
        }
        self.latest.1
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
        let run = std::mem::replace(&mut self.recorders[index].filling, self.spare.pop().unwrap_or_default());
        if self.own == Some(index) {
            self.put_off.push_back(run);
            return self.catch_up(BACKLOG, post);
        }
        let Recorder { inbox, has_sent, .. } = &self.recorders[index];
        let is_worth =
            run.size >= FEW_BYTES || (run.resets && inbox.is_some()) || (*has_sent && !run.entries.is_empty());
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
            None => self.record_here(run, post),
        }
    }

    fn record_here(&mut self, mut run: Run, post: &Post) -> Result<()> {
        run.failure = run.record(&mut self.arena, post).err();
        self.recycle(run)
    }

    /// Makes the runs that were put off, but for the latest `left`.
    fn catch_up(&mut self, left: usize, post: &Post) -> Result<()> {
        let mut outcome = Ok(());
        while self.put_off.len() > left
            && let Some(run) = self.put_off.pop_front()
        {
            outcome = outcome.and(self.record_here(run, post));
        }
        outcome
    }

    fn recycle(&mut self, mut run: Run) -> Result<()> {
        let failure = run.failure.take();
        (run.target, run.size, run.resets) = (None, 0, false);
        for entry in run.entries.drain(..) {
            if let Entry::Decoded { index, result, .. } = entry {
                self.borrowed[index].0.stage = Stage::Done(result);
            }
        }
        run.bytes.clear();
        self.spare.push(run);
        failure.map_or(Ok(()), Err)
    }

    /// Waits for every call that has been taken.
    pub fn finish(&mut self, world: &mut World, post: &Post) -> Result<()> {
        if !std::mem::take(&mut self.has_calls) {
            return Ok(());
        }
        let mut outcome = Ok(());
        for index in 0..self.recorders.len().min(self.pools.len()) {
            outcome = outcome.and(self.send(index, post));
            self.recorders[index].has_sent = false;
        }
        outcome = outcome.and(self.catch_up(0, post));
        for _ in 0..std::mem::take(&mut self.sent) {
            outcome = outcome.and(self.done.1.recv().map_or(Ok(()), |run| self.recycle(run)));
        }
        if self.pools.len() > POOLS_KEPT {
            self.pools.clear();
        }
        (self.targets, self.latest) = (Targets::default(), (0, 0));
        self.borrowed.drain(..).fold(outcome, |outcome, (call, captured)| {
            let judged = verdict::compare_result(world, &call, true, captured);
            outcome.and(judged.map_err(|stop| stop.at(call.id, call.rule.name.text())))
        })
    }
}
