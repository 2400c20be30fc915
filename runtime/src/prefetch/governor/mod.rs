//! The governor's policy: a pure function from timings to orders.
//!
//! One version of the loop is the champion and runs nearly all the time. Now and then it meets a
//! challenger in a trial: the other version, or the same one at another distance. The pause before
//! the next trial grows while the champion keeps winning, and is long enough to pay for the last one.
//! Where iterations differ too much for one trial to tell, the recent trials decide together.

mod doubt;
mod score;
#[cfg(test)]
mod tests;
mod trial;

use doubt::Doubt;
use score::Score;
use trial::{Trial, Verdict};

/// The original code runs first, for so many cycles. Processors take that long to learn a loop's branches,
/// and before they have, a loop in the cache looks slower than it is.
const OPENING_CYCLES: u64 = 1 << 23;
/// Below this pace a loop has little to gain, yet a trial may cost it milliseconds of learning its branches again.
/// So its first opening grows with the cube of its speed, up to the second number of times.
const QUICK: (u64, u64) = (20, 16);
/// After two strips of so many cycles, whose iterations took the second number, prefetching goes first instead.
const SLOW_STRIP: (u64, u64) = (50_000, 128);
/// While a loop that is not so slow prefetches, the original gets another opening this often.
const REOPENING_CYCLES: u64 = 1 << 31;
/// One iteration may hold a whole inner walk.
const FIRST_STRIP: u64 = 1;
/// The first pause between trials of the two versions, in cycles: about a millisecond.
const FIRST_PAUSE: u64 = 1 << 22;
/// The first pause between trials of two distances, which cost far less.
const FIRST_TUNING_PAUSE: u64 = 1 << 19;
/// The longest pause: under a second.
const LONGEST_PAUSE: u64 = 1 << 31;
/// The longest pause for a plain recursive function, whose pace cannot be watched.
const LONGEST_BLIND_PAUSE: u64 = 1 << 28;
/// A pause is at least this many times what the last trial lost, so trials cost 0.4% at most.
/// Regions that run at the same time share that allowance.
const PAYBACK: u64 = 256;
/// The same, after the loop's behaviour has changed, unless the last such change left the champion in place.
const PAYBACK_AFTER_CHANGE: u64 = 64;
/// The scores of the recent trials that start a promising region's prefetches and that stop them, in halves of
/// a deviation; and the same for other regions.
const LEANING_IF_PROMISING: (u64, u64) = (0, 4);
const LEANING: (u64, u64) = (2, 0);
/// The score that moves the distance after a trial without a clear result. A wrong move costs little.
const LEANING_TO_MOVE: u64 = 2;
/// A strip between trials aims at the next trial, within these bounds in cycles. The call that ends it takes
/// about a hundred, and its look-aheads then have to find their arrays' bounds again.
const STRIP_CYCLES: (u64, u64) = (1 << 19, 1 << 22);
/// A longer strip would be slow to notice that its iterations now miss the cache.
const LONGEST_STRIP: u64 = 1 << 16;
/// The pace must be off by a factor of two for this many strips on end. Interrupts spoil only one.
const STRIPS_TO_BELIEVE: u8 = 3;
/// An iteration of so many cycles may hold a miss.
const MISSING_PACE: u64 = 16;
/// The distance moves in doublings, within these bounds of the plan's.
const SHIFTS: (i8, i8) = (-2, 3);
/// Paces are cycles for each iteration, times this.
pub const PACE_UNIT: u64 = 256;

/// What kind of region is governed.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Whether the distance may move.
    pub tunable: bool,
    /// Whether it is a recursive function. In a trial, its plain version pays for counting its calls.
    pub recursion: bool,
    /// Whether it should prefetch while trials cannot tell. If not, the original code runs then.
    pub promising: bool,
}

/// A way to run the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arm {
    /// The original code.
    Plain,
    /// With prefetches, at the plan's distance doubled this many times.
    Prefetch(i8),
}

/// What to run next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    /// How.
    pub arm: Arm,
    /// For how many iterations; at least one.
    pub iterations: u64,
    /// Whether this is part of a trial.
    pub on_trial: bool,
}

/// How the last order went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// The cycles that it took.
    pub cycles: u64,
    /// The iterations that ran, which may be more than were ordered.
    pub iterations: u64,
    /// Whether the plain version cannot count its iterations between trials: one may be a whole traversal.
    pub blind: bool,
    /// Whether a generator is still learning.
    pub learning: bool,
    /// The iterations that the generators need after a gap.
    pub warm_up: u64,
    /// How many other regions the thread has run of late.
    pub company: u64,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    /// Running the original code alone, before a trial. `slow` says whether the last strip was.
    Opening {
        slow: bool,
    },
    Trial(Trial),
    /// Running the champion. `odd` counts the strips on end whose pace was far from the usual.
    Pause {
        odd: u8,
    },
    /// Prefetching untimed, because a generator is learning.
    Learning,
}

/// When a kind of trial is next due.
#[derive(Clone, Copy, Debug, Default)]
struct Schedule {
    due: u64,
    /// Trials on end that the champion has won.
    streak: u32,
}

/// One thread's governor for one region.
#[derive(Clone, Copy, Debug)]
pub struct Governor {
    settings: Settings,
    phase: Phase,
    order: Order,
    clock: u64,
    versus: Schedule,
    tuning: Schedule,
    /// The recent trials of the two versions: positive in favour of prefetching.
    leaning: Score,
    uneven: bool,
    blind: bool,
    /// When the latest opening began.
    opened_at: u64,
    /// The original's pace when it was last steady and left alone, or zero. In short windows it may be slower.
    alone_pace: u64,
    /// The earliest time for a trial after a change of behaviour.
    affordable_at: u64,
    /// Whether such a change has brought the next trial forward.
    alarmed: bool,
    /// The champion's pace when last seen steady.
    usual: u64,
    /// The paces of each version's last two strips since the last trial, or zero. The original's come first.
    alone: [[u64; 2]; 2],
    doubt: Doubt,
    shift: i8,
    direction: i8,
    /// Iterations spent learning since learning last paid, and when that debt is forgiven.
    learned: u64,
    forgiven_at: u64,
    /// The version that runs between trials.
    pub champion: Arm,
    /// The plain version's pace in its last trial, or zero.
    pub plain_pace: u64,
    /// The prefetching version's pace in the same trial.
    pub prefetch_pace: u64,
    /// How many trials the two versions have had.
    pub trials: u64,
    /// How often the winner changed.
    pub switches: u64,
}

impl Governor {
    /// A governor that starts with the original code.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            phase: Phase::Opening { slow: false },
            order: Order { arm: Arm::Plain, iterations: FIRST_STRIP, on_trial: false },
            clock: 0,
            versus: Schedule::default(),
            tuning: Schedule::default(),
            leaning: Score::default(),
            uneven: false,
            blind: false,
            opened_at: 0,
            alone_pace: 0,
            affordable_at: 0,
            alarmed: false,
            usual: 0,
            alone: [[0; 2]; 2],
            doubt: Doubt::default(),
            shift: 0,
            direction: 1,
            learned: 0,
            forgiven_at: 0,
            champion: Arm::Plain,
            plain_pace: 0,
            prefetch_pace: 0,
            trials: 0,
            switches: 0,
        }
    }

    /// The order in force.
    pub fn order(&self) -> Order {
        self.order
    }

    /// Takes the outcome of the order in force, and gives the next.
    pub fn next(&mut self, outcome: Outcome) -> Order {
        // A counter that jumped, as after a move to another core, counts as a long interrupt.
        let outcome = Outcome { cycles: outcome.cycles.clamp(1, LONGEST_PAUSE), ..outcome };
        let pace = (outcome.cycles * PACE_UNIT / outcome.iterations.max(1)).max(1);
        (self.clock, self.blind) = (self.clock + outcome.cycles, outcome.blind);
        if !self.order.on_trial && !self.blind {
            let alone = &mut self.alone[usize::from(self.order.arm != Arm::Plain)];
            *alone = [alone[1], pace];
            self.doubt.remember(self.alone[0]);
        }
        self.order = match self.phase {
            Phase::Opening { slow } => self.open(outcome, pace, slow),
            Phase::Trial(mut trial) => match trial.advance(outcome, pace, self.patient()) {
                None => self.hold(trial),
                Some(verdict) => self
                    .conclude(Verdict { lost: verdict.lost.saturating_mul(1 + outcome.company), ..verdict }),
            },
            Phase::Pause { odd } => self.pause(outcome.cycles, pace, odd),
            Phase::Learning => {
                self.learned += self.order.iterations;
                self.forgiven_at = self.clock + (self.learned * self.plain_pace).min(16 * LONGEST_PAUSE);
                if outcome.learning && self.patient() { self.order } else { self.versus_trial() }
            }
        };
        self.order
    }

    fn open(&mut self, outcome: Outcome, pace: u64, was_slow: bool) -> Order {
        let slow = outcome.cycles >= SLOW_STRIP.0 && pace >= SLOW_STRIP.1 * PACE_UNIT;
        if slow && was_slow {
            self.champion = Arm::Prefetch(self.shift);
        }
        if (slow && was_slow) || self.blind || self.clock >= self.opened_at + self.opening() {
            return self.versus_trial();
        }
        self.phase = Phase::Opening { slow };
        let growth = if slow { 1 } else { 4 };
        Order { arm: Arm::Plain, ..self.strip(pace, (growth * self.order.iterations).min(LONGEST_STRIP)) }
    }

    fn opening(&self) -> u64 {
        let pace = self.alone[0][0].min(self.alone[0][1]).clamp(1, QUICK.0 * PACE_UNIT);
        let times = if self.trials == 0 { (QUICK.0 * PACE_UNIT).pow(3) / pace.pow(3) } else { 1 };
        OPENING_CYCLES * times.min(QUICK.1)
    }

    /// Whether the original should run alone again: trials cannot show what that would do for it.
    fn is_due_to_reopen(&self) -> bool {
        let close = self.plain_pace < SLOW_STRIP.1 * PACE_UNIT && self.plain_pace < 3 * self.prefetch_pace;
        let comparable = self.champion != Arm::Plain && !self.uneven && !self.blind;
        close && comparable && self.clock >= self.opened_at + REOPENING_CYCLES
    }

    /// Learning takes one walk. A slow pace means a large structure and hides learning's cost, so
    /// patience grows steeply with it: some thousand iterations in L1, millions in main memory.
    fn patient(&self) -> bool {
        self.learned < 4 * (self.plain_pace / PACE_UNIT).clamp(8, 256).pow(3)
    }

    fn hold(&mut self, trial: Trial) -> Order {
        self.phase = Phase::Trial(trial);
        trial.order()
    }

    fn versus_trial(&mut self) -> Order {
        // A plain champion also meets other distances: the plan's may be wrong for this machine.
        let other = if self.settings.tunable { [0, 0, 1, -1][self.versus.streak as usize % 4] } else { 0 };
        let challenger = match self.champion {
            Arm::Plain => Arm::Prefetch((self.shift + other).clamp(SHIFTS.0, SHIFTS.1)),
            Arm::Prefetch(_) => Arm::Plain,
        };
        self.hold(Trial::new(
            self.champion,
            challenger,
            self.settings.recursion,
            self.versus.streak,
            self.uneven,
        ))
    }

    fn tuning_trial(&mut self) -> Order {
        if !(SHIFTS.0..=SHIFTS.1).contains(&(self.shift + self.direction)) {
            self.direction = -self.direction;
        }
        let challenger = Arm::Prefetch(self.shift + self.direction);
        self.hold(Trial::new(
            self.champion,
            challenger,
            self.settings.recursion,
            self.tuning.streak,
            self.uneven,
        ))
    }

    /// Whether the original would have won this trial at the pace that it has when left alone.
    fn original_wins_alone(&mut self, verdict: &Verdict) -> bool {
        let [(best, worst), (rivals_best, _)] =
            self.alone.map(|[one, other]| (one.min(other), one.max(other)));
        let plain = self.champion == Arm::Plain;
        // One disturbed strip must not end its reign, since a trial would not give it back.
        let doubt = if worst > 0 { self.alone_pace / 4 } else { 0 };
        let remembered = if plain { self.alone_pace + doubt } else { 0 };
        self.alone_pace = if 4 * worst < 5 * best { best } else { remembered };
        let prefetching =
            if plain { verdict.challenger.pace } else { verdict.champion.pace.min(rivals_best) };
        !verdict.uneven && (1..prefetching).contains(&self.alone_pace)
    }

    /// Whether a trial of the two versions, with those before it, unseats the champion.
    fn weigh(&mut self, verdict: &Verdict) -> bool {
        let plain = self.champion == Arm::Plain;
        let score = if plain { verdict.score } else { verdict.score.reversed() };
        // In an uneven loop, even a clear result may hold only for a phase that is over before the pause is.
        let upset = verdict.upset.filter(|_| !verdict.uneven);
        if self.original_wins_alone(verdict) {
            return !plain;
        }
        if !verdict.learning {
            let together = self.leaning.followed_by(score);
            let outdated = upset.is_some() && together.exceeds(0) != score.exceeds(0);
            self.leaning = if outdated { score } else { together };
            self.uneven = verdict.uneven;
        }
        let rival = if plain { self.leaning } else { self.leaning.reversed() };
        let (starts, stops) = if self.settings.promising { LEANING_IF_PROMISING } else { LEANING };
        upset.unwrap_or(rival.exceeds(if plain { starts } else { stops }))
    }

    fn conclude(&mut self, verdict: Verdict) -> Order {
        let versus = [verdict.champion.arm, verdict.challenger.arm].contains(&Arm::Plain);
        let leans = !verdict.uneven && verdict.score.exceeds(LEANING_TO_MOVE);
        let upset = if versus { self.weigh(&verdict) } else { verdict.upset.unwrap_or(leans) };
        let (winner, loser) = if upset {
            (verdict.challenger, verdict.champion)
        } else {
            (verdict.champion, verdict.challenger)
        };
        if versus {
            let (plain, prefetch) = if winner.arm == Arm::Plain { (winner, loser) } else { (loser, winner) };
            (self.plain_pace, self.prefetch_pace) = (plain.pace, prefetch.pace);
            self.trials += 1;
            self.doubt.settle(upset);
            if self.clock >= self.forgiven_at || (winner.arm != Arm::Plain && !verdict.learning) {
                self.learned = 0;
            }
            if verdict.learning && self.patient() {
                self.phase = Phase::Learning;
                return Order { arm: Arm::Prefetch(self.shift), iterations: 2048, on_trial: false };
            }
            self.switches += u64::from(upset);
            let false_alarm = core::mem::take(&mut self.alarmed) && !upset;
            let payback = if false_alarm { PAYBACK } else { PAYBACK_AFTER_CHANGE };
            self.affordable_at = self.clock + verdict.lost.saturating_mul(payback).min(LONGEST_PAUSE);
        } else {
            self.direction = if upset { self.direction } else { -self.direction };
            if far_apart(winner.pace, self.usual) {
                self.behaviour_changed(winner.pace);
            }
        }
        self.usual = if versus { winner.pace } else { self.usual };
        (self.champion, self.alone) = (winner.arm, [[0; 2]; 2]);
        if let Arm::Prefetch(shift) = winner.arm {
            self.shift = shift;
        }
        let (blind, first_rival) = (self.blind(), self.tuning.streak == 0);
        let longest = if blind { LONGEST_BLIND_PAUSE } else { LONGEST_PAUSE };
        let (schedule, first, payback) = if versus {
            (&mut self.versus, FIRST_PAUSE, PAYBACK)
        } else {
            // Both neighbours of a new distance are tried before any long pause.
            (&mut self.tuning, FIRST_TUNING_PAUSE, if upset || first_rival { 0 } else { PAYBACK })
        };
        schedule.streak = if upset { 0 } else { schedule.streak.wrapping_add(1) };
        let pause = (first << schedule.streak.min(12)).min(longest);
        schedule.due = self.clock + pause.max(verdict.lost.saturating_mul(payback).min(LONGEST_PAUSE));
        self.phase = Phase::Pause { odd: 0 };
        self.strip(winner.pace, if blind { 1 } else { LONGEST_STRIP })
    }

    /// Whether the champion's paces say nothing.
    fn blind(&self) -> bool {
        self.blind && self.champion == Arm::Plain
    }

    /// Brings the next trial forward, as far as the last one's cost allows.
    fn behaviour_changed(&mut self, pace: u64) {
        let (slower, plain) = (pace > self.usual, self.champion == Arm::Plain);
        // Page faults hide every gain. A trial after they have ended costs less than theirs, in proportion.
        let faults_ended = plain && (MISSING_PACE * PACE_UNIT..self.plain_pace / 4).contains(&pace);
        if faults_ended {
            let wait = self.affordable_at.saturating_sub(self.clock);
            self.affordable_at = self.clock + wait / (self.plain_pace / pace);
        }
        // More misses are no threat to prefetching, unless it has stopped working; fewer are none to the original.
        let threatened = if plain { slower || faults_ended } else { !slower || pace >= self.plain_pace };
        if threatened {
            self.alarmed = true;
            self.versus = Schedule { due: self.versus.due.min(self.affordable_at), streak: 0 };
            (self.learned, self.alone_pace) = (if plain { 0 } else { self.learned }, 0);
        }
        self.usual = pace;
    }

    fn pause(&mut self, cycles: u64, pace: u64, odd: u8) -> Order {
        let odd = if !self.blind() && far_apart(pace, self.usual) { odd + 1 } else { 0 };
        self.phase = Phase::Pause { odd: odd % STRIPS_TO_BELIEVE };
        if odd == STRIPS_TO_BELIEVE {
            self.behaviour_changed(pace);
        }
        if self.champion != Arm::Plain && self.doubt.calls_for_a_trial(cycles, pace) {
            self.versus.due = self.clock;
        }
        if self.clock >= self.versus.due && self.is_due_to_reopen() {
            (self.phase, self.opened_at) = (Phase::Opening { slow: false }, self.clock);
            Order { arm: Arm::Plain, ..self.strip(self.plain_pace, LONGEST_STRIP) }
        } else if self.clock >= self.versus.due {
            self.versus_trial()
        } else if self.settings.tunable && self.champion != Arm::Plain && self.clock >= self.tuning.due {
            self.tuning_trial()
        } else {
            self.strip(pace, (4 * self.order.iterations).min(LONGEST_STRIP))
        }
    }

    fn strip(&self, pace: u64, most: u64) -> Order {
        let tuned = self.settings.tunable && self.champion != Arm::Plain;
        let due = if tuned { self.versus.due.min(self.tuning.due) } else { self.versus.due };
        let cycles = due.saturating_sub(self.clock).clamp(STRIP_CYCLES.0, STRIP_CYCLES.1);
        let iterations = (cycles * PACE_UNIT / pace.max(1)).clamp(1, most.max(1));
        Order { arm: self.champion, iterations, on_trial: false }
    }
}

fn far_apart(pace: u64, usual: u64) -> bool {
    pace > 2 * usual || 2 * pace < usual
}
