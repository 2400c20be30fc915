//! The state of a step that moves two cursors through a nest: the binder's beside the program, and one ahead of it.
//!
//! An address that the first does not expect goes to the binder at once. After a short gap, such as a trial's, the
//! cursor first walks on from where it was, and looks for the address there.
//!
//! Where the binder's guesses bear each other out, as when one loop has taken another's step, the surprises do not end,
//! and it starts afresh. Where every access is a surprise, the stream is no such nest, and a stretch of it is let pass.

use super::{Binder, Cursor, Shape, Window, slot};
use crate::prefetch::governor::EPOCH;
use crate::prefetch::{Generator, Review, prefetch};

/// A nest is bound within fewer surprises, if it is going to be.
const MOST_SURPRISES: u32 = 64;
/// It is learning while a strip has enough surprises to take a third of an epoch, but only for a few fresh starts.
const COSTLY_SURPRISES: u32 = 4;
/// See [`COSTLY_SURPRISES`].
const LEARNING_SURPRISES: u32 = 4 * MOST_SURPRISES;
/// The iterations of a short gap: more than fit into a trial's plain arm, if they miss the cache.
const SHORT_GAP: u64 = EPOCH / 16;
/// The surprises that are let pass after half as many as that in a row. Binding then takes about as long as they do.
const LET_PASS: u32 = 4096;

/// The state of an odometer.
#[repr(C)]
pub struct Odometer {
    /// The numbers, and the cursor beside the program.
    pub binder: Binder,
    /// At the latest iteration that was prefetched.
    pub ahead: Cursor,
    /// The accesses of an iteration, and those that are left of the present one. The cursors move at the first, and
    /// all are prefetched at the offset between them.
    pub period: u64,
    /// See `period`.
    pub left: u64,
    /// See `period`.
    pub offset: u64,
    /// Set while the runtime works here, so that a signal handler keeps out.
    pub busy: bool,
    window: Window,
    distance: u64,
    /// The address that the binder expected when a gap began, or zero.
    before_gap: u64,
    /// The surprises since it last started afresh; those ever, and how many they were at the last review.
    surprises: u32,
    total: u32,
    reviewed: u32,
    /// The address that should follow the last surprise, and the surprises in a row that did not get so far.
    successor: u64,
    in_a_row: u32,
    passing: u32,
}

impl Odometer {
    /// One that runs outside a program, by [`Self::step`].
    pub fn new(shape: Shape, distance: u64) -> Self {
        let mut odometer = Self {
            binder: Binder::empty(),
            ahead: Cursor::default(),
            period: 0,
            left: 0,
            offset: 0,
            busy: false,
            window: Window::EMPTY,
            distance,
            before_gap: 0,
            surprises: 0,
            total: 0,
            reviewed: 0,
            successor: 0,
            in_a_row: 0,
            passing: 0,
        };
        odometer.start(&shape);
        odometer
    }

    /// What the inlined step does at an access: whether the binder is surprised, and the address that it prefetches.
    pub fn step(&mut self, address: u64) -> (bool, u64) {
        let is_surprised = self.left == 0 && address != self.binder.live.differences[0];
        if is_surprised {
            self.surprise(address);
        }
        if self.left == 0 {
            self.binder.advance(&mut self.ahead);
            self.binder.advance_live();
            (self.offset, self.left) = (self.ahead.differences[0].wrapping_sub(address), self.period);
        }
        self.left -= 1;
        (is_surprised, address.wrapping_add(self.offset))
    }

    fn start_afresh(&mut self) {
        self.resume();
        self.binder.start_afresh();
        (self.before_gap, self.surprises) = (0, 0);
    }

    /// Adds an address to the window, and says whether it begins an iteration, as far as that is known.
    fn find_iteration(&mut self, address: u64) -> bool {
        self.window.push(address);
        (self.left, self.offset) = (1, 0);
        if self.window.wanted > 0 {
            return false;
        }
        let mut period = self.period as usize;
        if self.binder.shape.is_parameter(slot::PERIOD) && !self.window.has_period(period) {
            period = self.window.period(false, true).unwrap_or(period);
        }
        let position = self.window.position(period).unwrap_or(0);
        (self.period, self.left) =
            (period as u64, if position == 0 { 0 } else { (period - position) as u64 });
        position == 0
    }

    /// Finds an address that lies a short way behind the start of a gap, and says whether it has.
    fn cross_gap(&mut self, address: u64) -> bool {
        let mut cursor = self.binder.live;
        cursor.differences[0] = core::mem::take(&mut self.before_gap);
        for _ in 0..SHORT_GAP {
            if cursor.differences[0] == address {
                (self.binder.live, self.binder.is_lost) = (cursor, false);
                return true;
            }
            self.binder.advance(&mut cursor);
        }
        (self.binder.is_bound, self.surprises) = (true, 0);
        false
    }

    /// Sends the other cursor ahead of the binder's, and fetches what it passes.
    fn catch_up(&mut self) {
        let mut ahead = self.binder.live;
        for _ in 1..self.distance.div_ceil(self.period.max(1)) {
            self.binder.advance(&mut ahead);
            prefetch(ahead.differences[0]);
        }
        self.ahead = ahead;
    }

    /// The accesses that it takes to find where iterations begin.
    fn window_needed(&self) -> usize {
        if self.binder.shape.numbers[slot::PERIOD] > 1 { Window::WHOLE } else { 0 }
    }
}

impl Generator for Odometer {
    fn start(&mut self, shape: &Shape) {
        (self.binder.shape, self.period) = (*shape, shape.numbers[slot::PERIOD].max(1));
        self.start_afresh();
    }

    fn aim(&mut self, distance: u64) {
        self.distance = distance;
        if !self.binder.is_lost {
            self.catch_up();
        }
    }

    fn resume(&mut self) {
        self.before_gap = self.binder.lose_place().unwrap_or(self.before_gap);
        self.left = 0;
        self.window.ask(self.window_needed());
    }

    fn give_up(&mut self) {
        // A gap keeps the coefficients, and wrong ones would spoil every later trial.
        self.start_afresh();
    }

    fn review(&mut self) -> Review {
        let recent = self.total - core::mem::replace(&mut self.reviewed, self.total);
        let learning = recent >= COSTLY_SURPRISES && self.total < LEARNING_SURPRISES;
        // It takes a few rows to find its place.
        Review { learning, warm_up: self.window_needed() as u64 + 2 * self.distance, ..Review::NOTHING }
    }

    fn surprise(&mut self, live: u64) {
        if self.passing > 0 {
            self.passing -= 1;
            return;
        }
        if self.window.wanted > 0 && !self.find_iteration(live) {
            return;
        }
        if self.before_gap != 0 && self.cross_gap(live) {
            return self.catch_up();
        }
        (self.surprises, self.total) = (self.surprises + 1, self.total.saturating_add(1));
        self.in_a_row = if self.binder.live.differences[0] == self.successor { self.in_a_row + 1 } else { 0 };
        if self.surprises > MOST_SURPRISES {
            self.start_afresh();
            if core::mem::take(&mut self.in_a_row) > MOST_SURPRISES / 2 {
                self.passing = LET_PASS;
                return;
            }
            if self.window.wanted > 0 && !self.find_iteration(live) {
                return;
            }
        }
        self.binder.bind(live);
        let mut next = self.binder.live;
        self.binder.advance(&mut next);
        self.successor = next.differences[0];
        self.catch_up();
    }
}
