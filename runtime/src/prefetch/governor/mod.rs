//! The governor: a pure function from timings to orders, which chooses a loop's version and its distance.
//!
//! **The promise.** A loop loses at most one part in [`INCOME`] of its time, plus a fixed start and two trials.
//!
//! Trials and rests alternate. A trial times the present distance and one rival for an epoch each, in random order
//! and after a warm-up, and so adds a pair to that rival's [`Estimate`]. The rival is the plain version, and the rest
//! runs the winner. A rest with prefetches starts with trials against other distances. Those cost little
//! and differ little, so they are held more often. One account pays for all that is not the original code:
//!
//! - It opens with [`START`] or [`START_TO_LEARN`], and earns its share of all time.
//! - A trial that the original wins, and after which it is the best arm, is charged its whole time.
//! - Any other time is settled after the next pair, at what prefetching is proven to save, or may lose.
//! - No trial starts on an empty account, and no rest with prefetches is longer than the account could lose.
//!
//! Time can lose no more than itself, so the account is never overdrawn by more than two trials. For a rest,
//! and for a trial that a pause may have stretched, this holds as far as randomly placed pairs stand for the run.
//!
//! The branch predictor is trained on the arm that ran last for long, which can feign a gain. So each time that the
//! account has grown fourfold, it buys an audit: a trial in which the plain arm has a long warm-up. If that
//! arm then wins against all expectation, the earlier pairs were unfair and are dropped.
//!
//! A generator that is learning cannot win yet. It runs for as long as the account pays. If it then loses, it
//! forgets what it has learned, so the next trial waits for many times as long as all the learning that has not paid.

mod distance;
mod estimate;
#[cfg(test)]
mod tests;

use distance::Distance;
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
/// The most trials of distances in one rest.
const DISTANCE_TRIALS: u64 = 8;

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

/// The trial that is under way.
#[derive(Clone, Copy, Debug, Default)]
struct Trial {
    /// The rival's shift, unless the rival is the plain version.
    shift: Option<i8>,
    /// Whether the rival is running, and whether the other arm has run.
    runs_rival: bool,
    is_second: bool,
    /// For the present distance and for the rival: the cycles with the warm-up, and the epoch's for 256 iterations.
    spent: [u64; 2],
    measured: [u64; 2],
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
    /// The cycles of the next rest; and the cycles and the trials of distances that are left of this one.
    rest: u64,
    rest_left: u64,
    distance_trials: u64,
    /// The advantage of the present distance over the plain version.
    gain: Estimate,
    /// Whether the last pair was an outlier against prefetching.
    was_bad: bool,
    distance: Distance,
    tunable: bool,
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
            rest_left: 0,
            distance_trials: 0,
            gain: Estimate::new(advantage(100, 100 - expected_percent.min(100))),
            was_bad: false,
            distance: Distance::new(),
            tunable,
            prefetches: false,
            learning: false,
        };
        governor.order = governor.begin_trial(None);
        governor
    }

    /// The order in force.
    pub fn order(&self) -> Order {
        self.order
    }

    /// The arm that runs between trials.
    pub fn best(&self) -> Arm {
        if self.prefetches { Arm::Prefetch(self.distance.shift()) } else { Arm::Plain }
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
        let running = usize::from(trial.runs_rival);
        self.order = match self.order.role {
            Role::WarmUp => {
                // A long warm-up is paid for at once, so that it does not stretch the rests.
                if self.order.cycles > WARM_UP {
                    (self.account, trial.is_audit) = (self.account - cycles as i64, true);
                } else {
                    trial.spent[running] += cycles;
                }
                Order { arm, role: Role::Epoch, cycles: EPOCH }
            }
            Role::Epoch => {
                trial.spent[running] += cycles;
                trial.measured[running] = 256 * cycles / outcome.iterations.max(1);
                trial.learning |= outcome.learning;
                match (core::mem::replace(&mut trial.is_second, true), trial.shift) {
                    (false, _) => self.switch_arms(),
                    (true, None) => self.conclude(),
                    (true, Some(_)) => self.conclude_distances(),
                }
            }
            Role::Rest if arm == Arm::Plain && self.account < self.stake => {
                Order { cycles: ((self.stake - self.account) as u64).saturating_mul(INCOME), ..self.order }
            }
            Role::Rest => {
                self.unsettled += if arm == Arm::Plain { 0 } else { cycles };
                self.begin_trial(None)
            }
        };
        self.order
    }

    fn begin_trial(&mut self, shift: Option<i8>) -> Order {
        self.trial = Trial { shift, runs_rival: self.random_below(2) == 0, ..Trial::default() };
        self.switch_arms()
    }

    fn switch_arms(&mut self) -> Order {
        self.trial.runs_rival = !self.trial.runs_rival;
        let rival = self.trial.shift.map_or(Arm::Plain, Arm::Prefetch);
        let arm = if self.trial.runs_rival { rival } else { Arm::Prefetch(self.distance.shift()) };
        let mut cycles = WARM_UP;
        if arm == Arm::Plain && self.prefetches && !self.learning && self.account / 4 > self.audited {
            self.audited = self.account;
            // The geometric mean grows without end, yet takes an ever smaller part of the gain.
            cycles += (self.account as u64).saturating_mul(EPOCH).isqrt();
        }
        Order { arm, role: Role::WarmUp, cycles }
    }

    fn conclude(&mut self) -> Order {
        let Trial { spent, measured: [present, plain], learning, is_audit, .. } = self.trial;
        let pair = advantage(plain, present);
        // Pairs from while a generator was learning say nothing of what it does afterwards.
        let mut is_news = core::mem::replace(&mut self.learning, learning) != learning;
        if is_news {
            self.gain.restart();
        }
        let is_outlier = self.gain.observe(pair);
        if is_audit && is_outlier && pair < 0 {
            self.gain.overrule(pair);
        }
        // The loop may have paused, while other code or another process ran. The next pair tells, and comes at once.
        let is_bad = is_outlier && pair < self.gain.mean();
        if !core::mem::replace(&mut self.was_bad, is_bad) && is_bad && self.prefetches && !is_audit {
            self.unsettled += spent[0];
            return self.begin_trial(None);
        }
        let proven = self.gain.proven().min(if is_outlier { pair } else { ONE });
        is_news |= is_outlier;
        let wins = if self.prefetches { self.gain.mean() > 0 } else { self.gain.wins() };
        let has_lost = core::mem::replace(&mut self.prefetches, wins || learning) && !self.prefetches;

        let total: u64 = spent.iter().sum();
        let unsettled = core::mem::take(&mut self.unsettled);
        self.settle(unsettled, proven);
        if self.prefetches || pair > 0 {
            self.settle(spent[0], pair);
        } else {
            self.account -= total as i64;
        }
        if self.prefetches && self.account < total as i64 {
            // Learning that has used up the account starts again only with twice as much, in case it pays late.
            self.stake = if learning { 2 * self.stake.max(START_TO_LEARN as i64) } else { total as i64 };
            self.prefetches = false;
        }

        // Rests grow while the pairs bear the choice out. They shrink while a gain may be going unused.
        let rest = match (pair > 0) == self.prefetches {
            _ if is_news => total,
            _ if self.gain.is_clear() => 4 * self.rest,
            true => 2 * self.rest,
            false if self.prefetches => self.rest,
            false => self.rest / 2,
        };
        self.rest = rest.clamp(total, LONGEST_REST * total);
        // The jitter keeps trials out of step with the program.
        let cycles = self.rest - self.random_below(self.rest / 4 + 1);
        let cycles = if self.prefetches { cycles.min(self.account as u64) } else { cycles };
        self.rest_left =
            cycles.max(if has_lost { self.unpaid.saturating_mul(REST_AFTER_LEARNING) } else { 0 });
        self.distance_trials = 0;
        if self.prefetches && self.tunable && !learning {
            self.distance_trials = DISTANCE_TRIALS;
            self.distance.fade();
        }
        self.go_on_resting()
    }

    /// A trial of distances is a part of the rest, and is settled with it. Only their difference is booked now.
    fn conclude_distances(&mut self) -> Order {
        let Trial { spent, measured: [present, other], .. } = self.trial;
        let (pair, total) = (advantage(present, other), spent[0] + spent[1]);
        // A pause may have stretched either arm, and must cost no more than it can earn.
        self.settle(spent[0].min(spent[1]), pair);
        self.distance.observe(pair, self.gain.variance());
        (self.unsettled, self.rest_left) = (self.unsettled + total, self.rest_left.saturating_sub(total));
        self.distance_trials -= 1;
        self.go_on_resting()
    }

    fn go_on_resting(&mut self) -> Order {
        if self.distance_trials > 0 && self.rest_left > 2 * (WARM_UP + EPOCH) {
            let shift = self.distance.next_rival();
            self.begin_trial(Some(shift))
        } else {
            Order { arm: self.best(), role: Role::Rest, cycles: self.rest_left }
        }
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
