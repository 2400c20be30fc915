//! The state of a step that only adds an offset to the live address, for a nest of one linear loop.
//!
//! The step needs no place in the nest, so a hole in the stream costs it one prefetch. Nor does it check any address.
//! Each review has it fill a window, which then goes to the binder. Where each position of the period has a step of its
//! own, the step reads that from the address a period ago.

use super::{Binder, Shape, Window, slot};
use crate::prefetch::{Generator, Review};

/// The accesses between reviews double while nothing changes, within these bounds. One takes some hundred cycles.
const INTERVALS: (u64, u64) = (32, 1 << 13);
/// Fruitless searches for a period are at most this many reviews apart. One takes about 5,000 cycles.
const LONGEST_WAIT: u32 = 64;

/// The state of a cycle.
#[repr(C)]
pub struct Cycle {
    /// The periods to run ahead, and that many steps if all positions have the same.
    pub periods: u64,
    /// See `periods`.
    pub offset: u64,
    /// The position of the live access in the period.
    pub place: u64,
    /// For each position, its latest address and the position after it.
    pub latest: [u64; Window::LONGEST],
    /// See `latest`.
    pub following: [u64; Window::LONGEST],
    /// The addresses for the next review.
    pub window: Window,
    binder: Binder,
    period: usize,
    step: u64,
    distance: u64,
    interval: u64,
    /// Reviews to let pass before the next search, and how many that was at first.
    waiting: u32,
    wait: u32,
}

impl Cycle {
    fn set_period(&mut self, period: usize) {
        self.period = period.clamp(1, Window::LONGEST);
        for (place, following) in self.following.iter_mut().enumerate() {
            *following = if place + 1 < self.period { place as u64 + 1 } else { 0 };
        }
    }

    /// Shows the binder one address of each period. Gives the step that predicted the most of them in a row, and whether
    /// those were all. The first two only bind the base and the step.
    fn bind(&mut self, period: usize) -> Option<(u64, bool)> {
        let (addresses, mut in_a_row, mut best) = (enough_to_bind(period).div_ceil(period.max(1)), 0, (0, 0));
        self.binder.lose_place();
        for index in 0..addresses {
            let address = self.window.at((addresses - 1 - index) * period);
            let is_surprised = index == 0 || address != self.binder.live.differences[0];
            if is_surprised {
                self.binder.bind(address);
            }
            let step = self.binder.live.differences[1];
            in_a_row = if is_surprised || index < 2 || step == 0 { 0 } else { in_a_row + 1 };
            best = best.max((in_a_row, step));
            self.binder.advance_live();
        }
        (best.0 > 0 && 4 * best.0 + 2 >= addresses).then_some((best.1, best.0 + 2 == addresses))
    }
}

/// The accesses that a review takes.
fn enough_to_bind(period: usize) -> usize {
    3 * period + 16
}

impl Generator for Cycle {
    fn start(&mut self, shape: &Shape) {
        self.binder.shape = *shape;
        self.binder.start_afresh();
        self.set_period(shape.numbers[slot::PERIOD] as usize);
        (self.step, self.interval) = (shape.numbers[1], INTERVALS.0);
        self.resume();
    }

    /// Rounds the distance up to whole periods, since only those have a fixed offset.
    fn aim(&mut self, distance: u64) {
        (self.distance, self.periods) = (distance, distance.div_ceil(self.period.max(1) as u64));
        self.offset = self.step.wrapping_mul(self.periods);
    }

    fn resume(&mut self) {
        self.window.ask(self.window.asked().max(enough_to_bind(self.period)));
    }

    fn review(&mut self) -> Review {
        if self.window.wanted == 0 {
            let before = (self.period, self.step);
            let (is_uneven, has_searched) =
                (self.binder.shape.is_uneven != 0, self.window.asked() == Window::WHOLE);
            let period =
                has_searched.then(|| self.window.period(is_uneven, false)).flatten().unwrap_or(self.period);
            let bound = self.bind(period);
            if let Some((step, _)) = bound {
                self.step = if is_uneven { self.step } else { step };
                if period != self.period {
                    self.set_period(period);
                }
            }
            if has_searched {
                self.wait = if self.period == before.0 { (2 * self.wait).clamp(2, LONGEST_WAIT) } else { 0 };
                self.waiting = self.wait;
            }
            let holds = bound.is_some_and(|(_, all)| all);
            self.aim(self.distance);
            self.waiting = self.waiting.saturating_sub(1);
            let searches = !holds && self.waiting == 0 && self.binder.shape.is_parameter(slot::PERIOD);
            let is_steady = (self.period, self.step) == before;
            self.interval = if is_steady { (2 * self.interval).min(INTERVALS.1) } else { INTERVALS.0 };
            self.window.ask(if searches { Window::WHOLE } else { enough_to_bind(self.period) });
        }
        // It is not ready while it looks for a new period.
        let is_searching = self.window.asked() == Window::WHOLE && self.wait == 0;
        Review {
            learning: false,
            again_in: self.window.wanted.max(if is_searching { 0 } else { self.interval }),
            warm_up: (if is_searching { Window::SAMPLES } else { 0 } + enough_to_bind(self.period)) as u64,
        }
    }
}
