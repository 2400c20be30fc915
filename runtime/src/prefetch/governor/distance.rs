//! Finds the best distance, by comparing the present one with each of the others in turn.
//!
//! Trying only its neighbours would not do: a loop may have a second peak, where prefetches share page walks.

use super::estimate::Estimate;

/// The distances are the plan's, doubled from and to so many times.
pub const SHIFTS: (i8, i8) = (-2, 3);
/// A pair's weight falls by one part in this many with each rest.
const MEMORY: i64 = 4;
const DISTANCES: usize = (SHIFTS.1 - SHIFTS.0 + 1) as usize;

/// The present distance, and what is known of the others.
#[derive(Clone, Copy, Debug)]
pub struct Distance {
    present: usize,
    rival: usize,
    /// Each one's advantage over the present one. A move keeps them, so later pairs undo one that noise made.
    advantages: [Estimate; DISTANCES],
}

impl Distance {
    /// Starts at the plan's distance.
    pub fn new() -> Self {
        let present = -SHIFTS.0 as usize;
        Self { present, rival: present, advantages: Default::default() }
    }

    /// How many times the plan's distance is doubled.
    pub fn shift(&self) -> i8 {
        self.present as i8 + SHIFTS.0
    }

    /// Turns to the next rival, and gives its shift.
    pub fn next_rival(&mut self) -> i8 {
        let next = (self.rival + 1) % DISTANCES;
        self.rival = if next == self.present { (next + 1) % DISTANCES } else { next };
        self.rival as i8 + SHIFTS.0
    }

    /// Lets what is known count for less. The best distance changes with the latency, as when the caches warm up.
    pub fn fade(&mut self) {
        self.advantages.iter_mut().for_each(|it| it.discount(MEMORY));
    }

    /// Takes the rival's advantage in a pair. Its few pairs cannot show how noisy the loop is, so that `variance` is given.
    pub fn observe(&mut self, advantage: i64, variance: i64) {
        let (present, rival) = (self.present % DISTANCES, self.rival % DISTANCES);
        self.advantages[rival].observe(advantage);
        let winner = self.advantages[rival];
        if winner.wins_despite(variance) {
            self.advantages.iter_mut().for_each(|it| it.lower(winner.mean()));
            (self.advantages[present], self.present) = (winner.reversed(), rival);
        }
    }
}
