//! The last few calls that each thread finished.

use crate::calls::Call;
use crate::limits;
use foldhash::HashMap;
use std::collections::VecDeque;

const CALLS: usize = 8;
/// Threads come and go by the thousand, so only those that called last are remembered.
const THREADS: usize = 64;

#[derive(Clone, Default)]
pub(super) struct History(HashMap<u32, VecDeque<Call>>);

impl History {
    /// Takes a call that has returned, and leaves an old one in its place.
    pub fn take(&mut self, call: &mut Call) {
        call.shed_beyond(limits::EXCERPT_BYTES);
        if self.0.len() >= 2 * THREADS {
            self.forget_idle_threads();
        }
        let calls = self.0.entry(call.thread).or_default();
        let oldest = if calls.len() == CALLS { calls.pop_front() } else { None };
        calls.push_back(std::mem::replace(call, oldest.unwrap_or_default()));
    }

    fn forget_idle_threads(&mut self) {
        let kept = std::mem::take(self).into_threads().into_iter();
        self.0 = kept.filter_map(|calls| Some((calls.first()?.thread, calls.into()))).collect();
    }

    /// Each thread's calls in order; the thread that called last comes first.
    pub fn into_threads(self) -> Vec<Vec<Call>> {
        let mut threads: Vec<Vec<Call>> = self.0.into_values().map(Vec::from).collect();
        threads.sort_by_key(|calls| std::cmp::Reverse(calls.last().map(|call| call.id)));
        threads.truncate(THREADS);
        threads
    }
}
