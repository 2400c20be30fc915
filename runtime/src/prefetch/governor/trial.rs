//! A trial: two arms take turns in short windows until one has won clearly more of the pairs.
//!
//! Counting wins, not adding times, lets an interrupt spoil one pair and no more. Each window follows
//! an untimed stretch of the same arm, so that neither lives off the other's prefetches.

use super::{Arm, Order, Outcome, PACE_UNIT};

/// The faster arm's window aims at this many cycles, and the slower arm's at no more than the second.
const WINDOW_CYCLES: (u64, u64) = (40_000, 200_000);
/// A window should be long beside any distance, unless that would take more than so many cycles.
const FEWEST_ITERATIONS: (u64, u64) = (512, 4_000_000);
const MOST_ITERATIONS: u64 = 1 << 17;
/// The first stretch runs before any pace is known.
const FIRST_ITERATIONS: u64 = 64;
/// The lead in pairs that ends a trial. Between equal arms, chance gives it to the challenger rarely,
/// because a win also needs a margin. To unseat the original code takes two more.
const LEAD: i32 = 4;
const MOST_PAIRS: u32 = 17;

/// An arm and its best pace. Noise only ever adds time, so the best is the truest.
#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub arm: Arm,
    pub pace: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub winner: Side,
    pub loser: Side,
    /// The cycles that running the loser cost.
    pub lost: u64,
    /// Whether a generator was learning throughout.
    pub learning: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// The champion, then the challenger.
    sides: [Side; 2],
    /// Whose turn it is, and whether the stretch is timed.
    turn: usize,
    timed: bool,
    iterations: u64,
    window: u64,
    /// How many trials on end the champion has won.
    streak: u32,
    /// The challenger wins a pair if its pace is below this percentage of the champion's.
    percent_to_win: u64,
    champions_pace: u64,
    pairs: u32,
    lead: i32,
    /// Pairs on end that were won by half as much again: positive for the challenger.
    routs: i32,
    learning: bool,
    each_ran: u64,
}

impl Trial {
    pub fn new(champion: Arm, challenger: Arm, recursion: bool, streak: u32) -> Self {
        // In a trial, a plain recursive function pays for counting its calls, which it does not otherwise.
        let handicap = if recursion { 8 } else { 0 };
        let percent_to_win = match (champion, challenger) {
            (_, Arm::Plain) => 100 + handicap,
            (Arm::Plain, _) => 98 - handicap,
            _ => 97,
        };
        Self {
            sides: [champion, challenger].map(|arm| Side { arm, pace: u64::MAX }),
            turn: 0,
            timed: false,
            iterations: FIRST_ITERATIONS,
            window: 0,
            streak,
            percent_to_win,
            champions_pace: 0,
            pairs: 0,
            lead: 0,
            routs: 0,
            learning: true,
            each_ran: 0,
        }
    }

    pub fn order(&self) -> Order {
        Order { arm: self.sides[self.turn % 2].arm, iterations: self.iterations, on_trial: true }
    }

    /// Takes the last order's outcome and pace. If `patient`, learning is a reason to stop early.
    pub fn advance(&mut self, outcome: Outcome, pace: u64, patient: bool) -> Option<Verdict> {
        if self.window == 0 {
            // That stretch only measured a first pace. The champion still has to settle.
            self.size_window(pace, pace);
            self.settle(outcome);
            return None;
        }
        if !self.timed {
            (self.timed, self.iterations) = (true, self.window);
            return None;
        }
        let side = &mut self.sides[self.turn % 2];
        side.pace = side.pace.min(pace);
        self.learning &= outcome.learning || side.arm == Arm::Plain;
        if self.turn == 0 {
            self.champions_pace = pace;
        } else if let Some(verdict) = self.score_pair(pace, patient) {
            return Some(verdict);
        }
        self.turn ^= 1;
        self.settle(outcome);
        None
    }

    fn settle(&mut self, outcome: Outcome) {
        let warm_up = if self.sides[self.turn % 2].arm == Arm::Plain { 0 } else { outcome.warm_up };
        (self.timed, self.iterations) = (false, (self.window / 4).clamp(1, 512) + warm_up);
    }

    fn size_window(&mut self, faster: u64, slower: u64) {
        let within = |cycles: u64, pace: u64| cycles * PACE_UNIT / pace.max(1);
        // A close race costs little and needs longer windows, which average over uneven iterations.
        let close = self.pairs > 0 && 2 * slower < 3 * faster;
        let stretch = if close { (self.pairs / 2 + self.streak.min(2)).min(4) } else { 0 };
        let aim = within(WINDOW_CYCLES.0 << stretch, faster).min(within(WINDOW_CYCLES.1 << stretch, slower));
        let fewest = FEWEST_ITERATIONS.0.min(within(FEWEST_ITERATIONS.1, slower)).max(4);
        let window = aim.clamp(fewest, MOST_ITERATIONS);
        // Windows of one length could keep step with a cycle in the program.
        self.window = window + window * u64::from(self.pairs * 5 % 8) / 32;
    }

    fn score_pair(&mut self, challengers_pace: u64, patient: bool) -> Option<Verdict> {
        let champions_pace = self.champions_pace;
        self.pairs += 1;
        self.each_ran += self.window + self.window / 4;
        self.lead += if challengers_pace * 100 < champions_pace * self.percent_to_win { 1 } else { -1 };
        self.routs = if challengers_pace * 3 < champions_pace * 2 {
            self.routs.max(0) + 1
        } else if champions_pace * 3 < challengers_pace * 2 {
            self.routs.min(0) - 1
        } else {
            0
        };
        let [champion, challenger] = self.sides;
        let (faster, slower) = (champion.pace.min(challenger.pace), champion.pace.max(challenger.pace));
        self.size_window(faster, slower);

        // In doubt the original code runs, unless prefetching is ahead.
        let out_of_time = self.pairs >= MOST_PAIRS;
        let upset = self.lead >= LEAD + i32::from(champion.arm == Arm::Plain) * 2
            || self.routs >= 3
            || (out_of_time && self.lead > 0 && challenger.arm == Arm::Plain);
        let over = upset
            || self.lead <= -LEAD
            || self.routs <= -2
            || out_of_time
            || (patient && self.learning && self.pairs >= 2);
        let (winner, loser) = if upset { (challenger, champion) } else { (champion, challenger) };
        let lost = (slower - faster).saturating_mul(self.each_ran) / PACE_UNIT;
        over.then_some(Verdict { winner, loser, lost, learning: self.learning })
    }
}
