//! Climbs toward the best distance, by comparing the present one with its half and its double.

use super::estimate::Estimate;

/// The distance moves by doublings, within these bounds of the plan's.
pub const SHIFTS: (i8, i8) = (-2, 3);

/// The present distance, and what is known of the others.
#[derive(Clone, Copy, Debug, Default)]
pub struct Distance {
    shift: i8,
    /// Whether the next rival is the nearer neighbour.
    nearer: bool,
    /// For each distance, the advantage of its double. A move keeps them, so later pairs undo one that noise made.
    doublings: [Estimate; (SHIFTS.1 - SHIFTS.0) as usize],
}

impl Distance {
    /// How many times the plan's distance is doubled.
    pub fn shift(&self) -> i8 {
        self.shift
    }

    /// The shift to compare the present one with next.
    pub fn neighbour(&self) -> i8 {
        self.shift + if self.nearer { -1 } else { 1 }
    }

    /// Takes the advantage of [`Self::neighbour`] over the present distance.
    pub fn observe(&mut self, advantage: i64) {
        let index = (self.shift.min(self.neighbour()) - SHIFTS.0) as usize;
        let Some(doubling) = self.doublings.get_mut(index) else { return };
        doubling.observe(if self.nearer { -advantage } else { advantage });
        if if self.nearer { doubling.loses() } else { doubling.wins() } {
            self.shift = self.neighbour();
        } else {
            self.nearer = !self.nearer;
        }
        self.nearer = self.shift == SHIFTS.1 || (self.nearer && self.shift > SHIFTS.0);
    }

    /// Whether both neighbours are clearly worse.
    pub fn is_settled(&self) -> bool {
        let doubling_of = |shift: i8| self.doublings.get((shift - SHIFTS.0) as usize);
        doubling_of(self.shift - 1).is_none_or(|it| it.is_clear() && it.wins())
            && doubling_of(self.shift).is_none_or(|it| it.is_clear() && it.loses())
    }
}
