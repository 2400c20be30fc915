//! Turns orders, which are in cycles, into strips, which are in iterations.
//!
//! A loop cannot afford to read the clock in each iteration. So each strip is sized from the speed of the one before,
//! and the clock is read between strips.

use super::abi::ENTRY_CYCLES;
use super::governor::{Arm, Order, Outcome, Role};

/// The cycles of a strip in a rest. The call between two strips takes about a thousandth of that.
pub const STRIP_CYCLES: u64 = 1 << 18;
/// A strip or a credit that has no reason to end.
pub const ENDLESS: u64 = 1 << 60;
/// A strip is at most this many times the last, since iterations may differ widely.
const GROWTH: u64 = 8;
/// An epoch with prefetches spans this many warm-ups, since a scout's cost comes in batches.
const WARM_UPS: u64 = 8;
/// An order tells what a typical invocation is like if it has held so many.
const FEWEST_INVOCATIONS: u64 = 8;
/// Mean trip counts are alike if they differ by at most one part in so many.
const ALIKE: u64 = 16;

/// How a region's invocations can be measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The gate knows their trip counts.
    Counted,
    /// Only the counting versions can tell their iterations.
    Uncounted,
    /// Likewise, and each iteration is a call, which costs a quarter of what entering a loop does.
    Recursion,
}

/// What has run since the last call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub cycles: u64,
    /// Iterations in strips.
    pub iterations: u64,
    /// What the gate has taken from the credit, without the cost of an invocation that is only now asking.
    pub spent: u64,
}

/// What may run until the next call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    /// The invocation that is asking runs the original, and so do later ones for this much credit.
    Credit(u64),
    /// So many iterations in strips. With `true`, a later invocation may run the original, and should ask.
    Strip(u64, bool),
}

/// The cycles that so many units of work took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rate {
    pub cycles: u64,
    pub units: u64,
}

impl Rate {
    /// The units that should take so many cycles; zero if the rate is unknown.
    pub fn units_in(self, cycles: u64) -> u64 {
        cycles.saturating_mul(self.units) / self.cycles.max(1)
    }

    /// The units of the next strip.
    pub fn strip(self, cycles: u64) -> u64 {
        self.units_in(cycles).min(GROWTH.saturating_mul(self.units)).max(1)
    }
}

/// One thread's progress through the order in force. All zero is a valid start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pacer {
    cycles: u64,
    iterations: u64,
    /// How often a plain version was entered that the original would have stood in for.
    entries: u64,
    /// Whether the last grant was credit.
    on_credit: bool,
    /// The latest rates of iterations, without and with prefetches, and that of invocations.
    rates: [Rate; 2],
    invocations: Rate,
    /// The trip count of the latest counted invocation that asked, if it is no longer than a strip; or zero.
    /// Trials then time whole invocations, so that the plain arm can be the original.
    whole: u64,
    /// The cycles since an invocation was last seen to begin.
    open: u64,
    /// The invocations that have begun under this order, and whether one is at the gate.
    begun: u64,
    is_at_gate: bool,
    /// The mean invocation in the latest order that counted: its cycles, and its iterations times 256.
    typical: Rate,
    /// Whether its iterations were like those of the one before.
    was_alike: bool,
    /// Whether this trial times the original itself, and takes each of its invocations to be typical.
    times_original: bool,
}

impl Pacer {
    /// Notes what has run under an order. `asking` says whether an invocation is at the gate.
    pub fn advance(&mut self, shape: Shape, order: Order, progress: Progress, asking: bool) {
        let Progress { cycles, spent, .. } = progress;
        let is_counted = shape == Shape::Counted;
        let iterations = match self.on_credit {
            true if is_counted => spent,
            true if self.times_original => spent.saturating_mul(self.typical.units) / 256,
            _ => progress.iterations,
        };
        if iterations > 0 {
            self.rates[usize::from(order.arm != Arm::Plain)] = Rate { cycles, units: iterations };
        }
        self.cycles = self.cycles.saturating_add(cycles);
        self.iterations = self.iterations.saturating_add(iterations);
        self.open = self.open.saturating_add(cycles);
        (self.begun, self.is_at_gate) = (self.begun.saturating_add(spent), asking);
        if !is_counted {
            if spent > 0 || asking {
                self.invocations = Rate { cycles: core::mem::take(&mut self.open), units: spent.max(1) };
            }
            let entries = if shape == Shape::Recursion { iterations / 4 } else { spent };
            self.entries = self.entries.saturating_add(entries);
        }
    }

    /// The order's outcome, if it has run for long enough. A warm-up also waits, for up to a strip, until it is not cold.
    pub fn finish(&mut self, shape: Shape, order: Order, warm_up: u64) -> Option<Outcome> {
        let is_plain = order.arm == Arm::Plain;
        let is_whole_walk =
            shape == Shape::Recursion && is_plain && order.role != Role::Rest && self.times_original;
        let is_midway = is_whole_walk && !self.is_at_gate;
        let is_cold = self.is_cold(order, warm_up) && self.cycles < STRIP_CYCLES;
        if self.cycles < order.cycles / 4 * 3 || is_cold || is_midway {
            return None;
        }
        // A counting version stands for the original, which enters no strip.
        let is_stand_in = is_plain && order.role == Role::Epoch && !self.times_original;
        let excess =
            if is_stand_in { self.entries.saturating_mul(ENTRY_CYCLES).min(self.cycles / 2) } else { 0 };
        let outcome = Outcome { cycles: self.cycles - excess, iterations: self.iterations, learning: false };
        match (shape, order.role) {
            (Shape::Recursion, Role::Rest) => self.choose_plain_recursion(is_plain),
            (Shape::Uncounted, Role::Epoch | Role::Rest) if !is_plain || is_stand_in => {
                self.choose_plain_loop()
            }
            _ => {}
        }
        (self.cycles, self.iterations, self.entries, self.begun) = (0, 0, 0, 0);
        Some(outcome)
    }

    /// Decides, at the end of a rest, how the next trial times a recursion's plain arm. Counting its calls can take as
    /// long as making them, so it times the original for as long as invocations take about what they did.
    fn choose_plain_recursion(&mut self, rested_plain: bool) {
        if !rested_plain {
            self.typical = self.mean_invocation().unwrap_or(self.typical);
        }
        let time_of = |invocations: u64| self.typical.cycles.saturating_mul(invocations);
        let usual = time_of(self.begun.saturating_sub(1)) / 2..time_of(4 * (self.begun + 1));
        self.times_original = usual.contains(&self.cycles);
    }

    /// Likewise for a loop, after each order that has counted its iterations. The counting version is other machine
    /// code than the original, so it stands in only until three trip counts in a row are alike.
    fn choose_plain_loop(&mut self) {
        let latest = self.mean_invocation().unwrap_or_default();
        let is_alike = latest.units.abs_diff(self.typical.units) < latest.units / ALIKE;
        (self.times_original, self.was_alike, self.typical) = (is_alike && self.was_alike, is_alike, latest);
    }

    fn mean_invocation(&self) -> Option<Rate> {
        (self.begun >= FEWEST_INVOCATIONS).then(|| Rate {
            cycles: self.cycles / self.begun,
            units: self.iterations.saturating_mul(256) / self.begun,
        })
    }

    /// Notes cycles in which an entry gate kept invocations away, and gives those that are left of the order.
    pub fn bypass(&mut self, order: Order, cycles: u64) -> u64 {
        self.cycles = self.cycles.saturating_add(cycles);
        order.cycles.saturating_sub(self.cycles)
    }

    /// Whether a warm-up still lacks its `warm_up` iterations, or the start of an invocation for the original.
    fn is_cold(&self, order: Order, warm_up: u64) -> bool {
        let awaits_gate = order.arm == Arm::Plain && self.whole > 0 && !self.is_at_gate;
        order.role == Role::WarmUp && (self.iterations < warm_up || awaits_gate)
    }

    /// What runs next. `cost` is that of the invocation at the gate, or zero between two strips of one.
    pub fn grant(&mut self, shape: Shape, order: Order, warm_up: u64, cost: u64) -> Grant {
        if shape == Shape::Counted && cost > 0 {
            self.whole = if cost <= self.rates[0].units_in(STRIP_CYCLES) { cost } else { 0 };
        }
        let left = order.cycles.saturating_sub(self.cycles);
        let cycles = if self.is_cold(order, warm_up) { order.cycles } else { left.min(STRIP_CYCLES) };
        let iterations = self.rates[usize::from(order.arm != Arm::Plain)];
        let (may_be_original, rate) = match shape {
            Shape::Counted => (order.arm == Arm::Plain, iterations),
            _ => (
                order.arm == Arm::Plain && (order.role == Role::Rest || self.times_original),
                self.invocations,
            ),
        };
        // The original cannot be stopped, so it gets only invocations that should end within the order, or a strip.
        self.on_credit = may_be_original
            && cost > 0
            && (cost <= rate.units_in(left).max(self.whole) || shape == Shape::Recursion);
        if self.on_credit {
            Grant::Credit(rate.strip(cycles).saturating_sub(cost))
        } else if may_be_original && shape == Shape::Recursion {
            // Each of these is a call that was waiting in a governed frame, and hands the original a whole subtree.
            Grant::Strip(GROWTH, true)
        } else if order.role == Role::Epoch && order.arm != Arm::Plain {
            // Whole warm-ups, where one fits, hold the same share of a scout's batches wherever they start.
            let fitting = iterations.units_in(STRIP_CYCLES);
            let warm_ups = ((fitting + warm_up / 2) / warm_up.max(1)).min(WARM_UPS);
            let least = if warm_ups > 0 { warm_ups * warm_up } else { fitting }.max(self.whole);
            Grant::Strip(iterations.strip(cycles).max(least), false)
        } else {
            Grant::Strip(iterations.strip(cycles), may_be_original)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::governor::EPOCH;
    use super::*;

    #[test]
    fn an_epoch_of_slow_iterations_outlasts_the_start_of_its_prefetches() {
        let first_strip = |cycles: u64| {
            let (mut pacer, order) =
                (Pacer::default(), Order { arm: Arm::Prefetch(0), role: Role::WarmUp, cycles: EPOCH / 4 });
            let progress = Progress { cycles: 32 * cycles, iterations: 32, spent: 0 };
            pacer.advance(Shape::Counted, order, progress, false);
            assert!(pacer.finish(Shape::Counted, order, 32).is_some());
            pacer.grant(Shape::Counted, Order { role: Role::Epoch, cycles: EPOCH, ..order }, 32, 0)
        };
        assert_eq!(first_strip(900), Grant::Strip(256, false));
        assert_eq!(first_strip(2500), Grant::Strip(96, false));
        // Still, its time is bounded.
        assert_eq!(first_strip(1 << 16), Grant::Strip(4, false));
    }

    #[test]
    fn a_recursion_is_compared_with_its_original_while_its_walks_stay_alike() {
        let plain_epoch = |later_walk_cycles: u64| {
            let mut pacer = Pacer::default();
            let mut run = |arm, role, progress: Progress| {
                let order = Order { arm, role, cycles: EPOCH };
                let is_original = matches!(pacer.grant(Shape::Recursion, order, 0, 1), Grant::Credit(_));
                let counted = Progress { cycles: 3 * progress.cycles, iterations: 1000, ..progress };
                let is_stand_in = arm == Arm::Plain && !is_original;
                pacer.advance(Shape::Recursion, order, if is_stand_in { counted } else { progress }, true);
                pacer.finish(Shape::Recursion, order, 0).unwrap()
            };
            run(Arm::Prefetch(0), Role::Rest, Progress { cycles: 1_500_000, iterations: 10_000, spent: 10 });
            run(Arm::Plain, Role::Rest, Progress { cycles: 9 * later_walk_cycles, iterations: 0, spent: 9 });
            let outcome = run(Arm::Plain, Role::Epoch, Progress { cycles: 100_000, iterations: 0, spent: 1 });
            outcome.cycles / outcome.iterations
        };
        assert_eq!(plain_epoch(100_000), 100);
        // Walks of another size have another number of calls, which only the counting version can tell.
        assert_eq!(plain_epoch(30_000), 295);
    }

    #[test]
    fn time_in_the_untouched_copy_counts_toward_a_rest() {
        let (mut pacer, order) =
            (Pacer::default(), Order { arm: Arm::Plain, role: Role::Rest, cycles: 1000 });
        assert_eq!(pacer.bypass(order, 700), 300);
        assert!(pacer.finish(Shape::Counted, order, 0).is_none());
        assert_eq!(pacer.bypass(order, 700), 0);
        assert_eq!(pacer.finish(Shape::Counted, order, 0).map(|it| it.cycles), Some(1400));
    }
}
