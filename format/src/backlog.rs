//! The submitted batches that cannot run until a call that is still to come, so that nothing waits for them.
//!
//! What such a batch will signal releases nothing yet, and neither does any batch behind it on its queue.

use crate::submits::Point;
use foldhash::HashMap;

struct Held {
    queue: u64,
    waits: Vec<Point>,
    signals: Vec<Point>,
}

#[derive(Default)]
pub struct Backlog {
    /// What each timeline reaches with no further call. Any other semaphore holds up a batch only behind a held signal.
    timelines: HashMap<u64, u64>,
    held: Vec<Held>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn add_timeline(&mut self, semaphore: u64, value: u64) {
        self.timelines.insert(semaphore, value);
    }

    /// For a semaphore that is gone, or that something outside the trace can signal.
    pub fn forget(&mut self, semaphore: u64) {
        self.timelines.remove(&semaphore);
        self.release();
    }

    /// For a signal by the host.
    pub fn signal(&mut self, point: Point) {
        self.reach(point);
        self.release();
    }

    pub fn submit(&mut self, queue: u64, waits: impl Iterator<Item = Point>, signals: impl Iterator<Item = Point>) {
        self.held.push(Held { queue, waits: waits.collect(), signals: signals.collect() });
        self.release();
    }

    /// The earliest wait for a timeline value that is out of reach.
    pub fn first_unmet(&self) -> Option<Point> {
        self.held.iter().flat_map(|own| &own.waits).copied().find(|&wait| self.is_reached(wait) == Some(false))
    }

    fn is_reached(&self, (semaphore, value): Point) -> Option<bool> {
        self.timelines.get(&semaphore).map(|&reached| value <= reached)
    }

    fn reach(&mut self, (semaphore, value): Point) {
        self.timelines.entry(semaphore).and_modify(|reached| *reached = value.max(*reached));
    }

    fn can_run(&self, index: usize) -> bool {
        let (earlier, own) = (&self.held[..index], &self.held[index]);
        let is_held = |semaphore| earlier.iter().flat_map(|other| &other.signals).any(|signal| signal.0 == semaphore);
        earlier.iter().all(|other| other.queue != own.queue)
            && own.waits.iter().all(|&wait| self.is_reached(wait).unwrap_or_else(|| !is_held(wait.0)))
    }

    fn release(&mut self) {
        while let Some(index) = (0..self.held.len()).find(|&index| self.can_run(index)) {
            self.held.remove(index).signals.into_iter().for_each(|signal| self.reach(signal));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMELINE: u64 = 1;
    const BINARY: u64 = 2;

    fn after(batches: &[(u64, &[Point], &[Point])]) -> Backlog {
        let mut backlog = Backlog::default();
        backlog.add_timeline(TIMELINE, 0);
        batches.iter().for_each(|own| backlog.submit(own.0, own.1.iter().copied(), own.2.iter().copied()));
        backlog
    }

    #[test]
    fn a_signal_that_is_itself_held_up_releases_nothing() {
        let (wait, signal, binary) = ([(TIMELINE, 1)], [(TIMELINE, 2)], [(BINARY, 0)]);
        let by_itself = after(&[(0, &wait, &signal)]);
        let on_its_queue = after(&[(0, &wait, &[]), (0, &[], &signal)]);
        let through_another = after(&[(0, &wait, &binary), (1, &binary, &signal)]);
        for mut backlog in [by_itself, on_its_queue, through_another] {
            assert_eq!((backlog.is_empty(), backlog.first_unmet()), (false, Some(wait[0])));
            backlog.signal(wait[0]);
            assert!(backlog.is_empty());
        }
        assert!(after(&[(0, &wait, &[]), (1, &binary, &signal)]).is_empty());
    }
}
