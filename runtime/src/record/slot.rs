//! Reads a loop's counts from its slot, and resets it.

use core::sync::atomic::Ordering::Relaxed;

use super::abi::{Record, Slot};
use super::event::Kind;
use super::schedule::{MAX_BUDGET, phase};

impl Slot {
    /// Lets the loop run on unobserved.
    pub(super) fn idle(&self, budget: u64) {
        [&self.recording, &self.watch, &self.mark_below].iter().for_each(|word| word.set(0));
        self.budget.set(budget);
    }

    pub(super) fn iterations(&self) -> u64 {
        let spent = (self.schedule.granted.get() as i64).wrapping_sub(self.budget.get() as i64);
        let counted = if self.is_paused() { 0 } else { spent.clamp(0, 2 * MAX_BUDGET as i64) };
        self.schedule.iterations.get() + counted as u64
    }

    pub(super) fn is_paused(&self) -> bool {
        self.schedule.paused.load(Relaxed) != 0
    }

    /// The records that give its counts, if it ever ran.
    pub(super) fn counts(&self, number: u32) -> Option<[Record; 2]> {
        let entries = if self.is_paused() { &self.schedule.entries } else { &self.entries };
        (self.schedule.phase.load(Relaxed) != phase::NEW || entries.get() > 0).then(|| {
            [Kind::Iterations.record(number, self.iterations()), Kind::Entries.record(number, entries.get())]
        })
    }

    /// Returns to sampling, and has the counts sent again.
    pub(super) fn leave_recorder(&self) {
        if self.schedule.phase.load(Relaxed) != phase::NEW {
            self.schedule.whole.store(0, Relaxed);
            self.schedule.reported.set(0);
        }
    }
}
