//! What the calls so far will signal, so that the replay never waits for what nothing will end.

use ash::vk::{self, Handle};
use foldhash::{HashMap, HashSet};
use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use vktape_driver::submits::{Batch, SemaphoreUse};
use vktape_format::backlog::Backlog;

/// The highest value that a timeline semaphore will reach; for a fence or a binary semaphore, whether it will be
/// signalled. Objects that share a payload share one.
pub type Promise = Rc<Cell<u64>>;

/// A file descriptor that the replay got where the program got one.
pub struct Export {
    pub fd: OwnedFd,
    pub promise: Promise,
}

/// A fence or a semaphore.
#[derive(Default)]
pub struct Signal {
    pub promise: Promise,
    /// Its own promise, while it has a temporary payload.
    pub permanent: Option<Promise>,
    pub is_timeline: bool,
    /// Whether something outside the trace can signal it or wait for it.
    pub is_external: bool,
    /// For a fence: the program saw it signalled by something that the replay leaves out.
    pub is_pretended: bool,
    /// Whether a submit of the replayer's own may still be using it.
    pub is_borrowed: bool,
}

impl Signal {
    pub fn reset(&mut self) {
        self.promise.set(0);
        if let Some(own) = self.permanent.take() {
            self.promise = own;
        }
        self.is_pretended = false;
    }

    pub fn raise(&self, value: u64) {
        self.promise.set(self.promise.get().max(if self.is_timeline { value } else { 1 }));
    }
}

#[derive(Default)]
pub struct Signals {
    pub fences: HashMap<u64, Signal>,
    pub semaphores: HashMap<u64, Signal>,
    /// Submitted waits for timeline values that nothing has promised yet.
    pub dangling: Vec<(u64, u64)>,
    /// Those, and the waits whose promise is made by work that is itself held up.
    pub backlog: Backlog,
    /// The events that each command buffer waits for the host to set, and those that submitted work waits for.
    pub host_waits: HashMap<u64, Vec<u64>>,
    pub awaited_events: HashSet<u64>,
    set_events: HashSet<u64>,
}

/// What must happen before a batch, in place of something outside the trace.
#[derive(Default)]
pub struct Stopgaps {
    pub waits: Vec<vk::Semaphore>,
    pub signals: Vec<vk::Semaphore>,
}

impl Signals {
    pub fn fence(&mut self, fence: u64) -> &mut Signal {
        self.fences.entry(fence).or_default()
    }

    pub fn semaphore(&mut self, semaphore: u64) -> &mut Signal {
        self.semaphores.entry(semaphore).or_default()
    }

    pub fn promised(&self, semaphore: u64) -> u64 {
        self.semaphores.get(&semaphore).map_or(0, |signal| signal.promise.get())
    }

    pub fn submit_wait(&mut self, wait: SemaphoreUse, stopgaps: &mut Stopgaps) {
        let signal = self.semaphore(wait.semaphore);
        if !signal.is_timeline {
            stopgaps.signals.extend(
                (signal.is_external && signal.promise.get() == 0).then(|| vk::Semaphore::from_raw(wait.semaphore)),
            );
            signal.is_borrowed = false;
            signal.reset();
        } else if wait.value > signal.promise.get() {
            self.dangling.push((wait.semaphore, wait.value));
        }
    }

    pub fn submit_signal(&mut self, signal: SemaphoreUse, stopgaps: &mut Stopgaps) {
        let own = self.semaphore(signal.semaphore);
        let was_taken = own.is_external && !own.is_timeline && own.promise.get() != 0;
        stopgaps.waits.extend(was_taken.then(|| vk::Semaphore::from_raw(signal.semaphore)));
        own.raise(signal.value);
        self.drop_answered_waits();
    }

    pub fn submit(&mut self, queue: u64, batch: &Batch, stopgaps: &mut Stopgaps) {
        for &wait in &batch.waits {
            self.submit_wait(wait, stopgaps);
            if self.semaphore(wait.semaphore).is_external {
                self.backlog.forget(wait.semaphore);
            }
        }
        batch.signals.iter().for_each(|&signal| self.submit_signal(signal, stopgaps));
        let point = |own: &SemaphoreUse| (own.semaphore, own.value);
        self.backlog.submit(queue, batch.waits.iter().map(point), batch.signals.iter().map(point));
    }

    /// For a signal by the host.
    pub fn signal_now(&mut self, semaphore: u64, value: u64) {
        self.semaphore(semaphore).raise(value);
        self.backlog.signal((semaphore, value));
    }

    pub fn submit_commands(&mut self, commands: u64) {
        let awaited = self.host_waits.get(&commands).into_iter().flatten();
        self.awaited_events.extend(awaited.filter(|event| !self.set_events.contains(event)));
    }

    pub fn drop_answered_waits(&mut self) {
        let semaphores = &self.semaphores;
        self.dangling
            .retain(|(semaphore, value)| semaphores.get(semaphore).is_some_and(|signal| signal.promise.get() < *value));
    }

    /// Notes an event's status as the host has made or seen it, and gives the one before.
    pub fn note_event(&mut self, event: u64, is_set: bool) -> bool {
        if is_set {
            self.awaited_events.remove(&event);
            return !self.set_events.insert(event);
        }
        self.set_events.remove(&event)
    }

    pub fn note_idle(&mut self) {
        self.awaited_events.clear();
        self.semaphores.values_mut().for_each(|signal| signal.is_borrowed = false);
    }

    /// Whether some submitted work waits for a call that is still to come.
    pub fn is_gated(&mut self) -> bool {
        self.drop_answered_waits();
        !self.dangling.is_empty() || !self.backlog.is_empty() || !self.awaited_events.is_empty()
    }
}
