//! Binds the period of a periodic-linear stream (Clauss, Kenmei and Beyler).
//!
//! Each position of the period has its own slope, which is the difference between its last two
//! addresses. So the period is the only number to bind: the step reads slopes, pitches and its place
//! from the latest addresses, and is right again two periods after any break.

use super::{Generator, REVIEW_INTERVAL, Review, Wheel};

/// Addresses kept: a power of two. A period must fit three times.
const RECENT: usize = 8192;
const FIRST_REVIEW: u64 = 32;
/// Places tested in one review.
const SAMPLES: u64 = 64;
/// Periods scored in one search, after a quick test has thrown out the rest.
const CANDIDATES: usize = 8;
/// Fruitless searches are at most this many accesses apart. One costs about 10,000 cycles.
const LONGEST_WAIT: u64 = 1 << 15;
/// How often the flawless stretch that a wheel needs may double: for one slope, and for several.
const MOST_DOUBLINGS: (u32, u32) = (2, 6);

/// The state of a periodic generator.
#[repr(C)]
pub struct Periodic {
    /// Addresses kept so far.
    pub count: u64,
    /// How far back the latest access lies that has the target's position in the period.
    pub near: u64,
    /// One period further back.
    pub far: u64,
    /// Intervals from that access to the target.
    pub intervals: u64,
    /// If not zero, the step only turns the wheel, and keeps no addresses.
    pub quiet: u64,
    /// The slopes, once they have long been steady.
    pub wheel: Wheel,
    /// The latest addresses, by `count`.
    pub recent: [u64; RECENT],
    period: u64,
    /// Accesses since the last failure, and how often the number that a wheel needs has doubled.
    flawless: u64,
    unsettled: u32,
    may_round: bool,
    distance: u64,
    unbroken_since: u64,
    reviewed: u64,
    search_at: u64,
    wait: u64,
}

/// How a period fared at some places.
#[derive(Clone, Copy, Default)]
struct Score {
    tested: u64,
    failed: u64,
    latest_failure: u64,
}

/// How far the address at `position` lies from the one a `span` before it.
fn moved(recent: &[u64; RECENT], position: u64, span: u64) -> u64 {
    let at = |position: u64| recent[position as usize % RECENT];
    at(position).wrapping_sub(at(position.wrapping_sub(span)))
}

impl Periodic {
    /// The length of each array that the step uses.
    pub const RECENT: usize = RECENT;

    /// The longest period that can be bound.
    pub const LONGEST: u64 = RECENT as u64 / 3;

    /// Whether the address at `position` continues the two that lie one and two `span`s before it.
    fn linear(&self, position: u64, span: u64) -> bool {
        moved(&self.recent, position, span) == moved(&self.recent, position.wrapping_sub(span), span)
    }

    /// Whether the slopes have been steady for long enough to go on the wheel.
    fn is_settled(&self) -> bool {
        self.flawless >= REVIEW_INTERVAL << self.unsettled
    }

    /// Tests `period` over the last `stretch` of the `seen` latest addresses. It tests at the span
    /// that the step predicts over, so that even a single break shows at many places.
    fn score(&self, period: u64, seen: u64, stretch: u64) -> Score {
        let span = period * (self.distance.min(seen / 8) / period).max(1);
        let stretch = stretch.min(seen.saturating_sub(2 * span));
        let mut score = Score::default();
        // An odd spacing keeps the samples from falling on one position of an even period.
        for back in (1..=stretch).rev().step_by(((stretch / SAMPLES) | 1) as usize) {
            score.tested += 1;
            if !self.linear(self.count - back, span) {
                score.failed += 1;
                score.latest_failure = self.count - back;
            }
        }
        score
    }

    /// Goes over to a wheel once the slopes have long been steady. That is a third of the instructions,
    /// and page walks overlap more when iterations are short.
    fn settle(&mut self, score: Score, fresh: u64) {
        let (recent, count, period) = (&self.recent, self.count, self.period);
        // The slope of the position that comes in so many accesses.
        let slope = |coming: u64| moved(recent, count.wrapping_add(coming).wrapping_sub(period), period);
        let roundable = self.may_round && period <= 2 * self.distance && score.tested > 0;
        let even = roundable && (1..period).all(|coming| slope(coming) == slope(0));
        // Rare breaks that no period explains cost a single offset no more than they cost anything else.
        // Several offsets are out of step after one, until the next review.
        let excused = if even && self.wait > 4 * FIRST_REVIEW { score.tested / 16 } else { 0 };
        let spokes = if even { 1 } else { period };
        let steady = roundable && score.failed <= excused && spokes <= Wheel::MOST_SPOKES;
        let slopes = (0..spokes).map(slope);
        if self.wheel.is_turning() && !(steady && self.wheel.slopes().eq(slopes.clone())) {
            let (more, most) =
                if self.wheel.has_phase() { (2, MOST_DOUBLINGS.1) } else { (1, MOST_DOUBLINGS.0) };
            (self.flawless, self.unsettled) = (0, (self.unsettled + more).min(most));
            self.wheel.stop();
        } else {
            self.flawless = if steady { self.flawless + fresh } else { 0 };
        }
        if self.is_settled() && !self.wheel.is_turning() {
            self.wheel.start(slopes, self.intervals);
        }
        self.quiet = self.wheel.is_turning().into();
    }

    /// Looks for a period that holds where the present one broke. False if none is clearly better.
    fn search(&mut self, seen: u64, failure: u64) -> bool {
        let (first, last) = (self.count - seen, self.count - 1);
        let fails = |position: &u64| !self.linear(*position, self.period);
        let floor = (first + 2 * self.period).min(failure);
        let end = (floor..=failure).rev().find(fails).unwrap_or(failure);
        let start =
            (floor..=end).rev().take(4 * self.period as usize).take_while(fails).last().unwrap_or(end);
        let holds_at =
            |position: u64, period: u64| position < first + 2 * period || self.linear(position, period);
        let (mut best, mut chosen) = (self.score(self.period, seen, seen), self.period);
        let plausible = (1..=seen / 3).filter(|&period| {
            period != self.period
                && [last, last - 1, end, start, start.saturating_sub(1)]
                    .iter()
                    .all(|&at| holds_at(at, period))
        });
        for period in plausible.take(CANDIDATES) {
            let score = self.score(period, seen, seen);
            // Against a present period too long to test, a candidate has to be mostly right.
            let (failed, tested) = if best.tested == 0 { (1, 2) } else { (best.failed, best.tested) };
            if 3 * score.failed * tested < 2 * failed * score.tested {
                (best, chosen) = (score, period);
            }
        }
        let changed = chosen != self.period;
        self.period = chosen;
        self.aim(self.distance);
        changed
    }
}

impl Generator for Periodic {
    fn start(&mut self, trained: i64) {
        self.period = (trained as u64).clamp(1, Self::LONGEST);
    }

    fn aim(&mut self, distance: u64) {
        self.distance = distance;
        self.intervals = distance.div_ceil(self.period.max(1));
        self.near = self.intervals * self.period - distance;
        self.far = self.near + self.period;
        self.wheel.aim(self.intervals);
    }

    fn resume(&mut self) {
        self.unbroken_since = self.count;
        if self.wheel.has_phase() {
            self.wheel.stop();
        }
    }

    fn may_round(&mut self) {
        self.may_round = true;
    }

    fn review(&mut self) -> Review {
        let probe = 2 * self.period + 2 * FIRST_REVIEW;
        if self.quiet != 0 {
            // The step has kept no addresses meanwhile. It keeps a few now, to check the wheel against.
            (self.quiet, self.unbroken_since, self.reviewed) = (0, self.count, self.count);
            return Review { learning: false, again_in: probe, warm_up: 2 * self.period };
        }
        let seen = self.count.saturating_sub(self.unbroken_since).min(RECENT as u64);
        let fresh = self.count.saturating_sub(core::mem::replace(&mut self.reviewed, self.count));
        if self.is_settled() && seen < probe {
            return Review { learning: false, again_in: probe - seen, warm_up: 2 * self.period };
        }
        let score = self.score(self.period.max(1), seen, fresh);
        let mut lost = 2 * score.failed >= score.tested;
        if seen >= FIRST_REVIEW && (lost || score.failed > 0) && self.count >= self.search_at {
            let failure = if score.failed > 0 { score.latest_failure } else { self.count - 1 };
            let changed = self.search(seen, failure);
            let longest = if lost { REVIEW_INTERVAL } else { LONGEST_WAIT };
            self.wait = if changed { 0 } else { (self.wait * 2).clamp(FIRST_REVIEW, longest) };
            self.search_at = self.count + self.wait;
            lost &= !changed;
        }
        self.settle(score, fresh);
        Review {
            learning: lost && self.count < RECENT as u64,
            again_in: if lost { seen / 2 } else { self.count }.clamp(FIRST_REVIEW, REVIEW_INTERVAL),
            warm_up: 2 * self.period,
        }
    }
}
