//! The score of pairs of timings, and whether it is more than chance.
//!
//! It sums their differences, since a count of wins would let many small losses outvote a few large gains.
//! Each difference is capped by those before it, so an interrupt spoils one pair and no more.

/// A difference counts up to the faster side's time, or up to so many mean differences.
const CAP: u64 = 4;
/// No pair counts as more cycles, which keeps the squares within a word.
const LONGEST: u64 = 1 << 23;

/// Positive if the left side takes longer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    sum: i64,
    squares: u64,
}

/// The pairs of one trial.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub pairs: u32,
    pub score: Score,
    /// The cycles of the faster sides, and those that the slower took beyond them.
    faster: u64,
    beyond: u64,
}

impl Score {
    /// The same with left and right exchanged.
    pub fn reversed(self) -> Self {
        Self { sum: -self.sum, ..self }
    }

    /// This score, faded to three quarters, together with a newer one.
    pub fn followed_by(self, newer: Self) -> Self {
        Self { sum: self.sum * 3 / 4 + newer.sum, squares: self.squares * 9 / 16 + newer.squares }
    }

    /// Whether it is positive by so many halves of the deviation that chance would give.
    /// That takes at least `halves² / 4` pairs.
    pub fn exceeds(self, halves: u64) -> bool {
        self.sum > 0 && 2 * self.sum.unsigned_abs() >= halves * self.squares.isqrt()
    }

    /// The cycles that the slower side wasted. Chance adds to the sum's size, and can also hide some.
    pub fn wasted(self) -> u64 {
        let chance = self.squares.isqrt();
        self.sum.unsigned_abs().saturating_sub(chance / 2).max(chance / 3)
    }
}

impl Tally {
    /// Adds the cycles of a pair.
    pub fn add(&mut self, left: u64, right: u64) {
        let faster = left.min(right);
        let cap = faster.max(CAP * self.beyond / u64::from(self.pairs.max(1))).min(LONGEST);
        let beyond = left.abs_diff(right).min(cap);
        self.score.sum += if left > right { beyond as i64 } else { -(beyond as i64) };
        self.score.squares += beyond * beyond;
        (self.faster, self.beyond, self.pairs) = (self.faster + faster, self.beyond + beyond, self.pairs + 1);
    }

    /// Whether the differences that cancel each other come to a fifth of the time. A few interrupts do not.
    pub fn is_uneven(&self) -> bool {
        5 * (self.beyond - self.score.sum.unsigned_abs()) > self.faster
    }

    /// The cycles of the left sides and of the right.
    pub fn totals(&self) -> [u64; 2] {
        [self.score.sum, -self.score.sum].map(|sum| self.faster + self.beyond.saturating_add_signed(sum) / 2)
    }
}
