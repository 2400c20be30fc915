//! The governor: a pure function from timings to orders, which chooses a loop's version and its distance.
//!
//! **The promise.** A loop loses at most one part in [`INCOME`] of its time, plus a fixed start and one trial.
//!
//! Trials and rests alternate. A trial times each arm for one epoch, in random order and after a warm-up of its
//! own, and so adds a pair to each [`Estimate`]. The rest after it runs the best arm. One account pays for all
//! that is not the original code:
//!
//! - It opens with [`START`] or [`START_TO_LEARN`], and earns its share of all time.
//! - A trial that ends with the original as the best arm is charged its whole time.
//! - Any other time is settled after the next pair, at what prefetching is proven to save, or may lose.
//! - No trial starts on an empty account, and no rest with prefetches is longer than the account could lose.
//!
//! Time can lose no more than itself, so the account is never overdrawn by more than one trial. This is
//! exact for what was timed. For a rest it holds as far as randomly placed pairs stand for the run.
//!
//! The branch predictor is trained on the arm that ran last for long, which can feign a gain. So each time that the
//! account has grown fourfold, it buys an audit: a trial in which the plain arm has a long warm-up. If that
//! arm then wins against all expectation, the earlier pairs were unfair and are dropped.
//!
//! A generator that is learning cannot win yet. It runs for as long as the account pays. If it then loses, it
//! forgets what it has learned, so the next trial waits for many times as long as all the learning that has not paid.

mod estimate;
#[cfg(test)]
mod tests;

use estimate::{Estimate, ONE, advantage};

/// The account earns one cycle in so many.
pub const INCOME: u64 = 128;
/// The cycles that the account opens with: about five milliseconds.
pub const START: u64 = 1 << 24;
/// The same for a loop whose generator has to learn a whole walk before it can pay: a million addresses or so.
pub const START_TO_LEARN: u64 = 4 * START;
/// The cycles of an epoch: a hundred cache misses, or 250 ticks of a 24 MHz timer.
pub const EPOCH: u64 = 1 << 15;
/// The cycles of a usual warm-up.
const WARM_UP: u64 = EPOCH / 4;
/// The longest rest, in trials. Then trials take a negligible part of what prefetching gains.
const LONGEST_REST: u64 = 256;
/// The rest after a learner has lost, in times what it has spent on learning.
const REST_AFTER_LEARNING: u64 = 16;
/// The advantage that a rival needs, which is 1.5% of the time.
const MARGIN: i64 = ONE / 128;
/// The distance moves in doublings, within these bounds of the plan's.
const SHIFTS: (i8, i8) = (-2, 3);

/// A way to run the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arm {
    /// Without prefetches.
    Plain,
    /// With prefetches, at the plan's distance doubled this many times.
    Prefetch(i8),
}

/// What a stretch of the run is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Lets the last arm's prefetches run out, and this arm's arrive. Its timing is discarded.
    WarmUp,
    /// Is timed.
    Epoch,
    /// Runs the best arm between two trials.
    Rest,
}

/// What to run next, and for about how many cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Order {
    pub arm: Arm,
    pub role: Role,
    pub cycles: u64,
}

/// How the last order went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// The cycles that it took.
    pub cycles: u64,
    /// The iterations that ran. Only an epoch's matter.
    pub iterations: u64,
    /// Whether a generator is still learning.
    pub learning: bool,
}

/// The positions of a trial's arms: plain, the present distance, and one beside it.
const PLAIN: usize = 0;
const PRESENT: usize = 1;
const NEIGHBOUR: usize = 2;

/// The trial that is under way.
#[derive(Clone, Copy, Debug, Default)]
struct Trial {
    /// A bit for each position that has yet to run, and the one that is running.
    waiting: u8,
    running: usize,
    /// For each position: its cycles with the warm-up, and its epoch's cycles for 256 iterations.
    spent: [u64; 3],
    measured: [u64; 3],
    learning: bool,
    /// Whether the plain arm had a long warm-up.
    is_audit: bool,
}

/// One thread's governor for one region.
#[derive(Clone, Copy, Debug)]
pub struct Governor {
    order: Order,
    trial: Trial,
    random: u64,
    /// Cycles that may still be lost, and how many a trial needs to start.
    account: i64,
    stake: i64,
    /// The account at the last audit.
    audited: i64,
    /// The cycles of the last rest, if it prefetched, which the next pair settles.
    unsettled: u64,
    /// The cycles of learning that no gain has made up for.
    unpaid: u64,
    /// The cycles of the next rest.
    rest: u64,
    /// The advantage of the present distance over the plain version.
    gain: Estimate,
    shift: i8,
    /// The advantages of the nearer and the farther distance over the present one, unless it is fixed.
    neighbours: Option<[Estimate; 2]>,
    /// Whether the next trial tries the farther one.
    farther: bool,
    prefetches: bool,
    learning: bool,
}

impl Governor {
    /// A governor at the start of its first trial. The plan expects to save `expected_percent` of the loop's time,
    /// and the account opens with `start`.
    pub fn new(expected_percent: u64, start: u64, tunable: bool, seed: u64) -> Self {
        let mut governor = Self {
            order: Order { arm: Arm::Plain, role: Role::Rest, cycles: 0 },
            trial: Trial::default(),
            random: seed,
            account: start as i64,
            stake: 0,
            audited: 0,
            unsettled: 0,
            unpaid: 0,
            rest: 0,
            gain: Estimate::new(advantage(100, 100 - expected_percent.min(100))),
            shift: 0,
            neighbours: tunable.then(Default::default),
            farther: true,
            prefetches: false,
            learning: false,
        };
        governor.order = governor.begin_trial();
        governor
    }

    /// The order in force.
    pub fn order(&self) -> Order {
        self.order
    }

    /// The arm that runs between trials.
    pub fn best(&self) -> Arm {
        if self.prefetches { Arm::Prefetch(self.shift) } else { Arm::Plain }
    }

    /// The speed with prefetches, in percent of the speed without.
    pub fn speed_percent(&self) -> u64 {
        let advantage = self.gain.mean().min(ONE - 1);
        (100 * (ONE + advantage) / (ONE - advantage)) as u64
    }

    /// Takes the outcome of the order in force, and gives the next.
    pub fn next(&mut self, outcome: Outcome) -> Order {
        // A counter that has jumped, as after a suspend, must not overflow the sums.
        let cycles = outcome.cycles.min(1 << 40);
        self.account = self.account.saturating_add((cycles / INCOME) as i64);
        self.unpaid = self.unpaid.saturating_add(if self.learning && self.prefetches { cycles } else { 0 });
        let (trial, arm) = (&mut self.trial, self.order.arm);
        self.order = match self.order.role {
            Role::WarmUp => {
                // A long warm-up is paid for at once, so that it does not stretch the rests.
                if self.order.cycles > WARM_UP {
                    (self.account, trial.is_audit) = (self.account - cycles as i64, true);
                } else {
                    trial.spent[trial.running] += cycles;
                }
                Order { arm, role: Role::Epoch, cycles: EPOCH }
            }
            Role::Epoch => {
                trial.spent[trial.running] += cycles;
                trial.measured[trial.running] = 256 * cycles / outcome.iterations.max(1);
                trial.learning |= outcome.learning;
                if trial.waiting == 0 { self.conclude() } else { self.next_arm() }
            }
            Role::Rest if arm == Arm::Plain && self.account < self.stake => {
                Order { cycles: ((self.stake - self.account) as u64).saturating_mul(INCOME), ..self.order }
            }
            Role::Rest => {
                self.unsettled = if arm == Arm::Plain { 0 } else { cycles };
                self.begin_trial()
            }
        };
        self.order
    }

    fn begin_trial(&mut self) -> Order {
        if self.shift == if self.farther { SHIFTS.1 } else { SHIFTS.0 } {
            self.farther = !self.farther;
        }
        let tunes = self.prefetches && !self.learning && self.neighbours.is_some();
        self.trial =
            Trial { waiting: 1 << PLAIN | 1 << PRESENT | u8::from(tunes) << NEIGHBOUR, ..Trial::default() };
        self.next_arm()
    }

    fn next_arm(&mut self) -> Order {
        let waiting = self.trial.waiting;
        let drawn = self.random_below(waiting.count_ones().into()) as usize;
        let position = (PLAIN..=NEIGHBOUR).filter(|it| waiting >> it & 1 != 0).nth(drawn).unwrap_or(PLAIN);
        (self.trial.running, self.trial.waiting) = (position, waiting & !(1 << position));
        let arms = [Arm::Plain, Arm::Prefetch(self.shift), Arm::Prefetch(self.neighbour())];
        let mut cycles = WARM_UP;
        if position == PLAIN && self.prefetches && !self.learning && self.account / 4 > self.audited {
            self.audited = self.account;
            // The geometric mean grows without end, yet takes an ever smaller part of the gain.
            cycles += (self.account as u64).saturating_mul(EPOCH).isqrt();
        }
        Order { arm: arms[position], role: Role::WarmUp, cycles }
    }

    fn neighbour(&self) -> i8 {
        self.shift + if self.farther { 1 } else { -1 }
    }

    fn conclude(&mut self) -> Order {
        let Trial { spent, measured, learning, is_audit, .. } = self.trial;
        let over_plain = |position: usize| advantage(measured[PLAIN], measured[position]);
        // Pairs from while a generator was learning say nothing of what it does afterwards.
        let mut is_news = core::mem::replace(&mut self.learning, learning) != learning;
        if is_news {
            self.gain.restart();
        }
        let is_outlier = self.gain.observe(over_plain(PRESENT));
        if is_audit && is_outlier && over_plain(PRESENT) < 0 {
            self.gain.overrule(over_plain(PRESENT));
        }
        let proven = self.gain.proven().min(if is_outlier { over_plain(PRESENT) } else { ONE });
        is_news |= is_outlier;
        is_news |= spent[NEIGHBOUR] > 0 && self.tune(advantage(measured[PRESENT], measured[NEIGHBOUR]));
        let wins = if self.prefetches { self.gain.mean() > 0 } else { self.gain.lower_bound() > MARGIN };
        let has_lost = core::mem::replace(&mut self.prefetches, wins || learning) && !self.prefetches;

        let total: u64 = spent.iter().sum();
        self.settle(self.unsettled, proven);
        if self.prefetches {
            [PRESENT, NEIGHBOUR].into_iter().for_each(|it| self.settle(spent[it], over_plain(it)));
        } else {
            self.account -= total as i64;
        }
        if self.prefetches && self.account < total as i64 {
            // Learning that has used up the account starts again only with twice as much, in case it pays late.
            self.stake = if learning { 2 * self.stake.max(START_TO_LEARN as i64) } else { total as i64 };
            self.prefetches = false;
        }

        let growth = if self.gain.is_clear() { 4 } else { 2 };
        self.rest = if is_news { total } else { (growth * self.rest).clamp(total, LONGEST_REST * total) };
        // The jitter keeps trials out of step with the program.
        let cycles = self.rest - self.random_below(self.rest / 4 + 1);
        let cycles = if self.prefetches { cycles.min(self.account as u64) } else { cycles };
        let cycles = cycles.max(if has_lost { self.unpaid.saturating_mul(REST_AFTER_LEARNING) } else { 0 });
        Order { arm: self.best(), role: Role::Rest, cycles }
    }

    /// Takes a pair of two distances, and says whether the distance has moved.
    fn tune(&mut self, advantage: i64) -> bool {
        let (neighbour, Some(neighbours)) = (self.neighbour(), &mut self.neighbours) else { return false };
        let estimate = &mut neighbours[usize::from(self.farther)];
        estimate.observe(advantage);
        let moves = estimate.lower_bound() > MARGIN;
        if moves {
            (self.shift, *neighbours) = (neighbour, Default::default());
        } else {
            self.farther = !self.farther;
        }
        moves
    }

    /// Books what some cycles with prefetches have saved. Twice the advantage never overstates that share.
    fn settle(&mut self, cycles: u64, advantage: i64) {
        let saved = cycles as i64 * (2 * advantage).max(-ONE) / ONE;
        self.account = self.account.saturating_add(saved);
        self.unpaid = self.unpaid.saturating_sub(saved.max(0) as u64);
    }

    fn random_below(&mut self, bound: u64) -> u64 {
        // Knuth's MMIX generator, of which the high bits are the good ones.
        self.random =
            self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.random >> 24) % bound.max(1)
    }
}
