//! Binds the one offset that, added to an address, gives a later address of the same walk.
//!
//! It needs no position, so it also serves lists with holes and rows of ragged length. The step
//! keeps addresses only when it is asked for some, and otherwise costs one addition.

use super::{Generator, REVIEW_INTERVAL, Review, hash};

/// A power of two, and at most what a byte can index.
const SAMPLES: usize = 256;
/// The addresses taken to check an offset that has held, and to search for a new one.
const FEW: usize = 32;
const MANY: usize = SAMPLES - 1;
/// The longest row that an offset of whole pitches is sought for.
const LONGEST_LAG: usize = 64;
/// Fruitless searches are at most this many reviews apart. One costs about 5,000 cycles.
const LONGEST_WAIT: u32 = 64;
const TABLE_BITS: u32 = 10;

/// The state of a stride generator.
#[repr(C)]
pub struct Stride {
    /// How many more addresses the step should keep.
    pub wanted: u64,
    /// What the step adds to the live address.
    pub offset: u64,
    /// The addresses kept, the latest first.
    pub samples: [u64; SAMPLES],
    asked: usize,
    /// The walk advances by `unit` bytes in about `lag` accesses.
    unit: u64,
    lag: usize,
    distance: usize,
    /// Reviews to let pass before the next search, and how many that was at first.
    waiting: u32,
    wait: u32,
}

impl Stride {
    /// The length of the array that the step fills.
    pub const SAMPLES: usize = SAMPLES;

    /// The addresses kept, in their order.
    fn at(&self, index: usize) -> u64 {
        self.samples[self.asked.wrapping_sub(index + 1) % SAMPLES]
    }

    fn ask(&mut self, addresses: usize) {
        (self.asked, self.wanted) = (addresses, addresses as u64);
    }

    /// Whether the offset held exactly, at a few places.
    fn holds(&self) -> bool {
        const PLACES: usize = 8;
        let units = (self.distance.min(self.asked / 2) / self.lag.max(1)).max(1);
        let (lag, offset) = (self.lag * units, self.unit.wrapping_mul(units as u64));
        let spacing = self.asked.saturating_sub(lag) / PLACES;
        let held =
            |place: &usize| self.at(place * spacing + lag).wrapping_sub(self.at(place * spacing)) == offset;
        spacing > 0 && (0..PLACES).filter(held).count() >= PLACES - 1
    }

    /// Tries the differences between nearby addresses, and keeps the one that most often leads from
    /// an address to the line of a later one. False if none beats the present offset.
    fn search(&mut self) -> bool {
        const PLACES: usize = 32;
        let mut lines = [0_u8; 1 << TABLE_BITS];
        for index in 0..MANY {
            lines[hash(self.at(index) >> 6, TABLE_BITS) as usize] = index as u8;
        }
        let score = |unit: u64, lag: usize| {
            let units = (self.distance.min(MANY / 4) / lag.max(1)).max(1);
            let offset = unit.wrapping_mul(units as u64);
            let leads_on = |&index: &usize| {
                let line = self.at(index).wrapping_add(offset) >> 6;
                let later = usize::from(lines[hash(line, TABLE_BITS) as usize]);
                // Some strides crowd into a few slots of the table, so the likeliest place is tried too.
                [later, index + units * lag]
                    .into_iter()
                    .any(|later| later > index && self.at(later) >> 6 == line)
            };
            (0..PLACES).map(|place| place * 5).filter(leads_on).count()
        };
        let mut best = (score(self.unit, self.lag), self.unit, self.lag);
        let present = best.0;
        for lag in 1..=LONGEST_LAG {
            if best.0 * 8 >= PLACES * 7 {
                break;
            }
            for from in [0, MANY / 2] {
                let unit = self.at(from + lag).wrapping_sub(self.at(from));
                let scored = score(unit, lag);
                if scored > best.0 + PLACES / 8 {
                    best = (scored, unit, lag);
                }
            }
        }
        (_, self.unit, self.lag) = best;
        self.aim(self.distance as u64);
        best.0 > present
    }
}

impl Generator for Stride {
    fn start(&mut self, trained: i64) {
        (self.unit, self.lag) = (trained as u64, 1);
        self.ask(MANY);
    }

    fn aim(&mut self, distance: u64) {
        self.distance = distance as usize;
        self.offset = self.unit.wrapping_mul(distance.div_ceil(self.lag.max(1) as u64));
    }

    fn resume(&mut self) {
        self.ask(self.asked);
    }

    fn review(&mut self) -> Review {
        let mut review = Review { learning: false, again_in: REVIEW_INTERVAL, warm_up: 0 };
        if self.wanted > 0 {
            return Review { again_in: self.wanted.max(FEW as u64), ..review };
        }
        self.waiting = self.waiting.saturating_sub(1);
        if self.holds() {
            (self.wait, self.waiting) = (0, 0);
        } else if self.asked == MANY {
            self.wait = if self.search() { 0 } else { (2 * self.wait).clamp(2, LONGEST_WAIT) };
            self.waiting = self.wait;
        } else if self.waiting == 0 {
            self.ask(MANY);
            review.again_in = MANY as u64;
            return review;
        }
        self.ask((FEW + self.lag).min(MANY - 1));
        review
    }
}
