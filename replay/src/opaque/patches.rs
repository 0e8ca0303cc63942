//! Where an allocation holds live values in place of captured ones.
//!
//! A Memory packet has only the bytes that changed, so a value is put back as it was captured before one touches it.

use std::collections::BTreeMap;
use std::ops::Range;
use vktape_driver::Intervals;

#[derive(Clone)]
pub struct Patch {
    pub captured: Box<[u8]>,
    pub live: Box<[u8]>,
}

#[derive(Default)]
pub struct Patches {
    /// By offset. No two overlap.
    pub all: BTreeMap<u64, Patch>,
    /// What has been written since it was last searched.
    pub unsearched: Intervals,
    /// What submitted copies may still be writing.
    pub arriving: Intervals,
}

impl Patches {
    pub fn within(&self, range: Range<u64>) -> Vec<u64> {
        let earlier = self.all.range(..range.end).rev();
        earlier.take_while(|&(&at, patch)| at + patch.live.len() as u64 > range.start).map(|(&at, _)| at).collect()
    }

    /// Does nothing where there is a patch already: its live bytes may look like some other captured value.
    pub fn apply(&mut self, memory: &mut [u8], at: u64, live: &[u8]) -> bool {
        let end = at + live.len() as u64;
        let Some(place) = memory.get_mut(at as usize..end as usize).filter(|_| self.within(at..end).is_empty()) else {
            return false;
        };
        self.all.insert(at, Patch { captured: (&*place).into(), live: live.into() });
        place.copy_from_slice(live);
        true
    }

    /// Puts back the captured values that touch `range`, unless the device has overwritten them.
    pub fn undo(&mut self, memory: &mut [u8], range: Range<u64>) {
        for (at, patch) in
            self.within(range).into_iter().filter_map(|at| self.all.remove_entry(&at)).collect::<Vec<_>>()
        {
            let end = at + patch.live.len() as u64;
            if let Some(place) = memory.get_mut(at as usize..end as usize).filter(|place| **place == *patch.live) {
                place.copy_from_slice(&patch.captured);
                self.unsearched.insert(at..end);
            }
        }
    }

    pub fn forget(&mut self, range: Range<u64>) {
        self.within(range).iter().for_each(|at| _ = self.all.remove(at));
    }
}
