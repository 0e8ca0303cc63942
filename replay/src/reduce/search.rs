//! Delta debugging over a trace's calls, in which every candidate is first given what its calls need.

use super::ReduceError;
use super::graph::{Graph, Unit};
use foldhash::HashSet;
use xxhash_rust::xxh3::Xxh3;

pub struct Search<'a> {
    graph: &'a Graph,
    /// Whether the trace of these units fails as the original does.
    fails: &'a mut dyn FnMut(&[Unit]) -> Result<bool, ReduceError>,
    /// The smallest set that is known to fail.
    pub best: Vec<Unit>,
    /// The hashes of the sets that are known not to.
    passing: HashSet<u128>,
}

impl<'a> Search<'a> {
    pub fn new(graph: &'a Graph, fails: &'a mut dyn FnMut(&[Unit]) -> Result<bool, ReduceError>) -> Self {
        Self { graph, fails, best: (0..graph.units()).collect(), passing: HashSet::default() }
    }

    /// Whether the candidate fails too, and is no larger. It is then the best.
    pub fn attempt(&mut self, candidate: Vec<Unit>) -> Result<bool, ReduceError> {
        if candidate.len() >= self.best.len() {
            return Ok(candidate == self.best);
        }
        let mut hash = Xxh3::new();
        candidate.iter().for_each(|unit| hash.update(&unit.to_le_bytes()));
        if self.passing.contains(&hash.digest128()) || !(self.fails)(&candidate)? {
            self.passing.insert(hash.digest128());
            return Ok(false);
        }
        self.best = candidate;
        Ok(true)
    }

    /// Goes on until no single call can go. `progress` hears how much is done, and of how much.
    pub fn minimise(&mut self, progress: &mut dyn FnMut(u64, u64)) -> Result<(), ReduceError> {
        let mut goals = self.graph.leaders(&self.best);
        let sizes = u64::from(goals.len().max(2).ilog2());
        let mut tell = |done: u64, percent: u64| progress(100 * done + percent, 100 * (sizes + 1));
        for done in 0..sizes {
            self.cut(&mut goals, 1 << (sizes - 1 - done), &mut |percent| tell(done, percent))?;
        }
        // A call that stayed only because a goal needs it may matter for itself, and be what keeps that goal.
        loop {
            let size = self.best.len();
            self.cut(&mut self.graph.leaders(&self.best), 1, &mut |percent| tell(sizes, percent))?;
            if self.best.len() == size {
                return Ok(());
            }
        }
    }

    /// Tries to do without each run of goals in turn, from the last, since later calls need earlier ones.
    fn cut(&mut self, goals: &mut Vec<Unit>, length: usize, progress: &mut dyn FnMut(u64)) -> Result<(), ReduceError> {
        let (all, mut end) = (goals.len(), goals.len());
        while end > 0 {
            progress((100 * (all - end) / all) as u64);
            let start = end.saturating_sub(length);
            if self.attempt(self.graph.closure(goals[..start].iter().chain(&goals[end..]).copied(), false))? {
                goals.drain(start..end);
            }
            end = start;
        }
        Ok(())
    }
}
