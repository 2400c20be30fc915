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
/// The binder sees no more periods of one window.
const MOST_PERIODS: usize = 32;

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

    /// Shows the binder one address of each of the latest periods. The first two only bind the base and the step.
    fn bind(&mut self, period: usize, accesses: usize) -> Binding {
        let (addresses, mut in_a_row) = (accesses.div_ceil(period.max(1)).min(MOST_PERIODS), 0);
        let mut binding = Binding { step: 0, in_a_row: 0, right: 0, tested: addresses.saturating_sub(2) };
        self.binder.lose_place();
        for index in 0..addresses {
            let address = self.window.at((addresses - 1 - index) * period);
            let is_surprised = index == 0 || address != self.binder.live.differences[0];
            if is_surprised {
                self.binder.bind(address);
            }
            let step = self.binder.live.differences[1];
            in_a_row = if is_surprised || index < 2 || step == 0 { 0 } else { in_a_row + 1 };
            binding.right += usize::from(in_a_row > 0);
            if in_a_row > binding.in_a_row {
                (binding.step, binding.in_a_row) = (step, in_a_row);
            }
            self.binder.advance_live();
        }
        binding
    }

    /// Takes the window's period if it is a new one, and the binder bears it out. Holes at random feign some period.
    fn search(&mut self) {
        let found =
            self.window.period(self.binder.shape.is_uneven != 0, false).filter(|&it| it != self.period);
        self.wait = (2 * self.wait).clamp(2, LONGEST_WAIT);
        if let Some(period) = found
            && let binding = self.bind(period, Window::WHOLE)
            && 4 * binding.right >= 3 * binding.tested
        {
            self.set_period(period);
            (self.step, self.wait) = (binding.step, 0);
        }
        self.waiting = self.wait;
    }
}

/// How the binder did with a window.
struct Binding {
    /// The step that predicted the most addresses in a row, and how many.
    step: u64,
    in_a_row: usize,
    /// The addresses that it predicted, and those that it could have.
    right: usize,
    tested: usize,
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
            if self.window.asked() == Window::WHOLE {
                self.search();
            }
            let binding = self.bind(self.period, enough_to_bind(self.period));
            if 4 * binding.in_a_row >= binding.tested && self.binder.shape.is_uneven == 0 {
                self.step = binding.step;
            }
            let holds = binding.right == binding.tested;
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
