//! Calls for a trial while prefetching is slower than the original has been.
//!
//! A neighbour that crowds the cache can let prefetching win for a moment, in a trial that buys it a long pause.

use super::FIRST_PAUSE;

/// From so many times the original's pace on, it is the data that has changed.
const DOUBTFUL_SLOWDOWN: u64 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Doubt {
    /// The best pace that the original has kept for two strips on end, or zero.
    pace: u64,
    /// The cycles that prefetching has taken beyond that pace since its last trial.
    regret: u64,
    /// The trials that this has led to in its reign.
    raised: u32,
}

impl Doubt {
    /// Notes the paces of the original's last two strips.
    pub fn remember(&mut self, [one, other]: [u64; 2]) {
        if one > 0 && (self.pace == 0 || one.max(other) < self.pace) {
            self.pace = one.max(other);
        }
    }

    /// Notes a trial of the two versions, and whether its winner is new.
    pub fn settle(&mut self, upset: bool) {
        (self.regret, self.raised) = (0, if upset { 0 } else { self.raised });
    }

    /// Notes a strip with prefetches, and says whether a trial is due. Each takes twice the regret of the last.
    pub fn calls_for_a_trial(&mut self, cycles: u64, pace: u64) -> bool {
        if (self.pace..DOUBTFUL_SLOWDOWN * self.pace).contains(&pace) {
            self.regret += cycles * (pace - self.pace) / pace;
        }
        let due = self.regret >= FIRST_PAUSE << self.raised.min(12);
        self.raised = self.raised.saturating_add(due.into());
        due
    }
}
