//! Binds the one offset that, added to an address, gives a later address of the same walk.
//!
//! It needs no position, so it also serves lists with holes and rows of ragged length.

use super::{Generator, REVIEW_INTERVAL, Review, hash};

/// Addresses kept for binding: a power of two, and at most what a byte can index.
const RECENT: usize = 256;
/// With fewer addresses, chance decides.
const FEWEST: u64 = 32;
/// The longest row that an offset of whole pitches is sought for.
const LONGEST_LAG: u64 = 64;
/// Fruitless searches are at most this many accesses apart. One costs about 5,000 cycles.
const LONGEST_WAIT: u64 = 1 << 16;
const TABLE_BITS: u32 = 10;

/// The state of a stride generator.
#[repr(C)]
pub struct Stride {
    /// Accesses seen.
    pub count: u64,
    /// What the step adds to the live address.
    pub offset: u64,
    /// The latest addresses, by `count`.
    pub recent: [u64; RECENT],
    /// The walk advances by `unit` bytes in about `lag` accesses.
    unit: u64,
    lag: u64,
    distance: u64,
    unbroken_since: u64,
    search_at: u64,
    wait: u64,
}

impl Stride {
    /// The length of each array that the step uses.
    pub const RECENT: usize = RECENT;

    fn at(&self, position: u64) -> u64 {
        self.recent[position as usize % RECENT]
    }

    /// Whether the offset held exactly, on a few of the `seen` latest addresses.
    fn holds(&self, seen: u64) -> bool {
        const SAMPLES: u64 = 8;
        let units = (self.distance.min(seen / 4) / self.lag.max(1)).max(1);
        let (lag, offset) = (self.lag * units, self.unit.wrapping_mul(units));
        let spacing = seen.saturating_sub(lag) / SAMPLES;
        let held = (0..SAMPLES).map(|sample| self.count - 1 - sample * spacing).filter(|&later| {
            spacing > 0 && self.at(later).wrapping_sub(self.at(later.wrapping_sub(lag))) == offset
        });
        held.count() as u64 >= SAMPLES - 1
    }

    /// Tries the differences between nearby addresses, and keeps the one that most often leads from
    /// an address to the line of a later one. False if none beats the present offset.
    fn search(&mut self, seen: u64) -> bool {
        let first = self.count - seen;
        let mut lines = [0_u8; 1 << TABLE_BITS];
        for index in 0..seen {
            lines[hash(self.at(first + index) >> 6, TABLE_BITS) as usize] = index as u8;
        }
        let reach = self.distance.min(seen / 4);
        let samples = (seen / 4).min(32);
        let score = |unit: u64, lag: u64| {
            let offset = unit.wrapping_mul((reach / lag.max(1)).max(1));
            let leads_on = |&index: &u64| {
                let line = self.at(first + index).wrapping_add(offset) >> 6;
                let later = u64::from(lines[hash(line, TABLE_BITS) as usize]);
                later > index && self.at(first + later) >> 6 == line
            };
            (0..samples).map(|sample| sample * (seen / 2) / samples).filter(leads_on).count() as u64
        };
        let mut best = (score(self.unit, self.lag), self.unit, self.lag);
        let present = best.0;
        for lag in 1..=LONGEST_LAG.min(seen / 3) {
            if best.0 * 8 >= samples * 7 {
                break;
            }
            for from in [first, first + seen / 3] {
                let unit = self.at(from + lag).wrapping_sub(self.at(from));
                let scored = score(unit, lag);
                if scored > best.0 + samples / 8 {
                    best = (scored, unit, lag);
                }
            }
        }
        (_, self.unit, self.lag) = best;
        self.aim(self.distance);
        best.0 > present
    }
}

impl Generator for Stride {
    fn start(&mut self, trained: i64) {
        (self.unit, self.lag) = (trained as u64, 1);
    }

    fn aim(&mut self, distance: u64) {
        self.distance = distance;
        self.offset = self.unit.wrapping_mul(distance.div_ceil(self.lag.max(1)));
    }

    fn resume(&mut self) {
        self.unbroken_since = self.count;
    }

    fn review(&mut self) -> Review {
        let seen = self.count.saturating_sub(self.unbroken_since).min(RECENT as u64);
        if seen >= FEWEST && self.count >= self.search_at && !self.holds(seen) {
            let improved = self.search(seen);
            self.wait = if improved { 0 } else { (self.wait * 2).clamp(FEWEST, LONGEST_WAIT) };
            self.search_at = self.count + self.wait;
        }
        Review { learning: false, again_in: self.count.clamp(FEWEST, REVIEW_INTERVAL), warm_up: 0 }
    }
}
