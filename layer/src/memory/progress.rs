//! Which submitted work the program knows to be done, and so may read the results of.

use super::resources::{Span, Write};
use foldhash::HashMap;
use std::collections::VecDeque;
use vktape_driver::Intervals;
use vktape_driver::submits::{Batch, Submit};

/// With more unfinished batches than this on a queue, the older half become one.
const BATCHES_KEPT: usize = 1024;

/// What a call has told the program.
#[derive(Clone, Copy)]
pub enum Seen<'a> {
    Fence(u64),
    Fences(&'a [u64]),
    /// Timeline semaphores, and values that they have reached or passed.
    AtLeast(&'a [u64], &'a [u64]),
    Counter(u64, u64),
    QueueIdle(u64),
    DeviceIdle,
    /// An event and its status.
    Event(u64, u64),
    /// Some of the work has got somewhere.
    Something,
    /// The driver has written images on the host.
    HostCopy,
}

/// What the program may now read.
#[derive(Default)]
pub struct Learnt {
    pub writes: Vec<Write>,
    /// Whether commands have run, which may have written whatever is exposed.
    pub has_run: bool,
    /// Whether unfinished work may have results that the program relies on.
    is_vague: bool,
}

/// A batch, by the index of its queue and its number there.
#[derive(Clone, Copy)]
struct Point {
    queue: usize,
    serial: u64,
}

#[derive(Clone, Copy)]
struct Signal {
    value: u64,
    point: Point,
    is_whole: bool,
}

enum Dependency {
    Binary(Signal),
    Timeline(u64, u64),
    /// Those of batches that were merged.
    Forgotten,
}

struct Work {
    /// The batches that it stands for.
    first: u64,
    last: u64,
    writes: Vec<Write>,
    has_commands: bool,
    after: Vec<Dependency>,
}

#[derive(Default)]
struct Queue {
    /// Sparse binding is not ordered with the rest of a queue's work, so it counts as a queue of its own.
    key: (u64, bool),
    submitted: u64,
    unfinished: VecDeque<Work>,
}

struct Timeline {
    known: u64,
    /// In rising order.
    signals: VecDeque<Signal>,
}

#[derive(Default)]
pub struct Progress {
    queues: Vec<Queue>,
    /// `None` for a fence that no submit signals, once it has been seen signalled.
    fences: HashMap<u64, Option<Point>>,
    binaries: HashMap<u64, Signal>,
    timelines: HashMap<u64, Timeline>,
    /// Each event's status when it was last polled, unless there has been a submit since.
    events: HashMap<u64, u64>,
}

impl Progress {
    pub fn add_timeline(&mut self, semaphore: u64, known: u64) {
        self.timelines.insert(semaphore, Timeline { known, signals: VecDeque::new() });
    }

    pub fn forget_semaphore(&mut self, semaphore: u64) {
        self.binaries.remove(&semaphore);
        let Some(gone) = self.timelines.remove(&semaphore) else { return };
        for wait in self.queues.iter_mut().flat_map(|queue| &mut queue.unfinished).flat_map(|work| &mut work.after) {
            if matches!(*wait, Dependency::Timeline(own, value) if own == semaphore && value > gone.known) {
                *wait = Dependency::Forgotten;
            }
        }
    }

    pub fn forget_fence(&mut self, fence: u64) {
        self.fences.remove(&fence);
    }

    pub fn forget_event(&mut self, event: u64) {
        self.events.remove(&event);
    }

    fn unfinished(&self) -> impl Iterator<Item = &Work> {
        self.queues.iter().flat_map(|queue| &queue.unfinished)
    }

    pub fn is_running_commands(&self) -> bool {
        self.unfinished().any(|work| work.has_commands)
    }

    pub fn unfinished_writes(&self) -> impl Iterator<Item = &Write> {
        self.unfinished().flat_map(|work| &work.writes)
    }

    pub fn submit(&mut self, submit: &Submit, writes_of: impl Fn(&Batch) -> Vec<Write>) {
        let key = (submit.queue, submit.is_sparse);
        let queue = self.queues.iter().position(|queue| queue.key == key).unwrap_or_else(|| {
            self.queues.push(Queue { key, ..Queue::default() });
            self.queues.len() - 1
        });
        self.events.clear();
        for batch in &submit.batches {
            self.queues[queue].submitted += 1;
            let point = Point { queue, serial: self.queues[queue].submitted };
            let after = batch.waits.iter().filter_map(|wait| match self.timelines.contains_key(&wait.semaphore) {
                true => Some(Dependency::Timeline(wait.semaphore, wait.value)),
                false => self.binaries.remove(&wait.semaphore).map(Dependency::Binary),
            });
            let (first, has_commands) = (point.serial, !batch.command_buffers.is_empty());
            let work = Work { first, last: first, writes: writes_of(batch), has_commands, after: after.collect() };
            self.queues[queue].add(work);
            for signal in &batch.signals {
                let own = Signal { value: signal.value, point, is_whole: signal.is_whole };
                match self.timelines.get_mut(&signal.semaphore) {
                    Some(line) => {
                        line.signals.insert(line.signals.partition_point(|other| other.value < own.value), own)
                    }
                    None => drop(self.binaries.insert(signal.semaphore, own)),
                }
            }
        }
        if submit.fence != 0 {
            self.fences.insert(submit.fence, Some(Point { queue, serial: self.queues[queue].submitted }));
        }
    }

    pub fn observe(&mut self, seen: Seen) -> Learnt {
        let (mut learnt, mut met) = (Learnt::default(), Vec::new());
        let done = |point| Dependency::Binary(Signal { value: 0, point, is_whole: true });
        match seen {
            Seen::Fence(fence) => return self.observe(Seen::Fences(&[fence])),
            Seen::Fences(fences) => {
                met.extend(fences.iter().filter_map(|&fence| match self.fences.insert(fence, None) {
                    Some(point) => point.map(done),
                    None => Some(Dependency::Forgotten),
                }))
            }
            Seen::AtLeast(semaphores, values) => {
                met.extend(semaphores.iter().zip(values).map(|(&one, &value)| Dependency::Timeline(one, value)))
            }
            Seen::Counter(semaphore, value) => met.push(Dependency::Timeline(semaphore, value)),
            Seen::QueueIdle(_) | Seen::DeviceIdle => {
                let idle = self
                    .queues
                    .iter()
                    .enumerate()
                    .filter(|(_, own)| !matches!(seen, Seen::QueueIdle(handle) if handle != own.key.0));
                met.extend(idle.map(|(queue, own)| done(Point { queue, serial: own.submitted })));
            }
            Seen::Event(event, status) => learnt.is_vague = self.events.insert(event, status) != Some(status),
            Seen::Something => learnt.is_vague = true,
            Seen::HostCopy => learnt.has_run = true,
        }
        while let Some(dependency) = met.pop() {
            match dependency {
                Dependency::Binary(signal) if signal.is_whole => self.finish(signal.point, &mut learnt, &mut met),
                Dependency::Binary(_) | Dependency::Forgotten => learnt.is_vague = true,
                Dependency::Timeline(semaphore, value) => {
                    let Some(line) = self.timelines.get_mut(&semaphore).filter(|line| line.known < value) else {
                        continue;
                    };
                    line.known = value;
                    let passed = line.signals.partition_point(|signal| signal.value <= value);
                    // Without a signal of just that value, a higher one may have ended the wait.
                    learnt.is_vague |=
                        passed < line.signals.len() && (passed == 0 || line.signals[passed - 1].value != value);
                    met.extend(line.signals.drain(..passed).map(Dependency::Binary));
                }
            }
        }
        if learnt.is_vague {
            learnt.has_run |= self.is_running_commands();
            learnt.writes.extend(self.unfinished_writes().map(|write| Write { is_whole: false, ..write.clone() }));
        }
        learnt
    }

    fn finish(&mut self, point: Point, learnt: &mut Learnt, met: &mut Vec<Dependency>) {
        let unfinished = &mut self.queues[point.queue].unfinished;
        while let Some(work) = unfinished.pop_front_if(|work| work.last <= point.serial) {
            learnt.writes.extend(work.writes);
            learnt.has_run |= work.has_commands;
            met.extend(work.after);
        }
        learnt.is_vague |= unfinished.front().is_some_and(|work| work.first <= point.serial);
    }
}

impl Queue {
    fn add(&mut self, work: Work) {
        self.unfinished.push_back(work);
        if self.unfinished.len() <= BATCHES_KEPT {
            return;
        }
        let (first, last) = (self.unfinished[0].first, self.unfinished[BATCHES_KEPT / 2 - 1].last);
        let mut written: HashMap<u64, Intervals> = HashMap::default();
        for write in self.unfinished.drain(..BATCHES_KEPT / 2).flat_map(|work| work.writes) {
            written.entry(write.span.memory).or_default().insert(write.span.range);
        }
        let spans = written.iter().flat_map(|(&memory, ranges)| ranges.iter().map(move |range| Span { memory, range }));
        let writes = spans.map(|span| Write { span, is_whole: false }).collect();
        self.unfinished.push_front(Work {
            first,
            last,
            writes,
            has_commands: true,
            after: vec![Dependency::Forgotten],
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use vktape_driver::submits::SemaphoreUse;

    /// Submits a batch that writes the allocation `memory`.
    fn submit(
        progress: &mut Progress,
        queue: u64,
        memory: u64,
        fence: u64,
        waits: &[(u64, u64)],
        signals: &[(u64, u64)],
    ) {
        let uses = |list: &[(u64, u64)]| {
            list.iter().map(|&(semaphore, value)| SemaphoreUse { semaphore, value, is_whole: true }).collect()
        };
        let batch = Batch { waits: uses(waits), signals: uses(signals), command_buffers: vec![1], ends_frame: false };
        let writes = |_: &Batch| vec![Write { span: Span { memory, range: 0..4 }, is_whole: true }];
        progress.submit(&Submit { queue, fence, batches: vec![batch], is_sparse: false }, writes);
    }

    fn readable(progress: &mut Progress, seen: Seen) -> Vec<u64> {
        let mut memories: Vec<_> = progress.observe(seen).writes.iter().map(|write| write.span.memory).collect();
        memories.sort();
        memories
    }

    #[test]
    fn a_fence_covers_earlier_work_and_what_that_waited_for_on_other_queues() {
        let mut progress = Progress::default();
        progress.add_timeline(50, 0);
        submit(&mut progress, 1, 101, 0, &[(50, 3)], &[]);
        submit(&mut progress, 1, 102, 9, &[], &[]);
        submit(&mut progress, 1, 103, 0, &[], &[]);
        submit(&mut progress, 2, 104, 0, &[], &[(50, 3)]);
        submit(&mut progress, 2, 105, 0, &[], &[(50, 4)]);
        assert_eq!(readable(&mut progress, Seen::Fence(9)), [101, 102, 104]);
        assert_eq!(readable(&mut progress, Seen::Fence(9)), []);
        assert_eq!(readable(&mut progress, Seen::DeviceIdle), [103, 105]);
    }

    #[test]
    fn a_wait_that_a_higher_value_ended_shows_the_work_without_finishing_it() {
        let mut progress = Progress::default();
        progress.add_timeline(50, 0);
        submit(&mut progress, 1, 101, 0, &[], &[(50, 10)]);
        assert_eq!(readable(&mut progress, Seen::AtLeast(&[50], &[5])), [101]);
        assert!(progress.is_running_commands());
    }

    #[test]
    fn no_write_is_lost_when_old_batches_are_merged() {
        let mut progress = Progress::default();
        (1..=5000).for_each(|batch| submit(&mut progress, 1, batch % 7, batch, &[], &[]));
        assert!(progress.unfinished().count() <= BATCHES_KEPT);
        assert!(readable(&mut progress, Seen::Fence(3)).contains(&3));
    }
}
