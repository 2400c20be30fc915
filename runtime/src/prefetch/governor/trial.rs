//! A trial: two arms take turns in short windows until one is clearly the faster.
//!
//! Each window follows an untimed stretch of the same arm, so that neither lives off the other's
//! prefetches.

use super::score::{Score, Tally};
use super::{Arm, Order, Outcome, PACE_UNIT};

/// The faster arm's window aims at this many cycles, and the slower arm's at no more than the second.
const WINDOW_CYCLES: (u64, u64) = (40_000, 200_000);
/// A window should be long beside any distance, unless that would take more than so many cycles.
const FEWEST_ITERATIONS: (u64, u64) = (512, 1_000_000);
const MOST_ITERATIONS: u64 = 1 << 17;
/// The first stretch runs before any pace is known.
const FIRST_ITERATIONS: u64 = 64;
/// The score that keeps the champion, and the one that unseats it, in halves of a deviation.
const CLEAR: (u64, u64) = (5, 6);
/// The same in pairs, if the winner's worst window is half as fast again as the loser's best.
const ROUT: (u32, u32) = (2, 4);
/// The most pairs between the two versions, and between two distances.
const MOST_PAIRS: (u32, u32) = (128, 32);
/// In an uneven loop, fewer pairs could all fall into one phase.
const UNEVEN_PAIRS: u32 = 32;
/// What a pair costs in calls of the runtime, and in branches that are not predicted.
const PAIR_CYCLES: u64 = 1000;

/// An arm and its pace.
#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub arm: Arm,
    pub pace: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub champion: Side,
    pub challenger: Side,
    /// Whether the challenger won; none if the trial could not tell.
    pub upset: Option<bool>,
    /// Positive in the challenger's favour.
    pub score: Score,
    /// The cycles that the trial cost.
    pub lost: u64,
    /// Whether the windows differed far more than the arms.
    pub uneven: bool,
    /// Whether a generator was learning throughout.
    pub learning: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// The champion, then the challenger, with their best and worst paces.
    arms: [Arm; 2],
    best: [u64; 2],
    worst: [u64; 2],
    /// Whose turn it is, and whether the stretch is timed.
    turn: u8,
    timed: bool,
    iterations: u64,
    window: u64,
    /// How many trials on end the champion has won.
    streak: u32,
    /// Whether the loop is known to be uneven.
    uneven: bool,
    /// The challenger is level if its pace is this percentage of the champion's.
    level: u8,
    champions_pace: u64,
    tally: Tally,
    learning: bool,
    /// The iterations of one arm's windows.
    ran: u64,
}

impl Trial {
    pub fn new(champion: Arm, challenger: Arm, recursion: bool, streak: u32, uneven: bool) -> Self {
        // In a trial, a plain recursive function pays for counting its calls, which it does not otherwise.
        let handicap = if recursion { 8 } else { 0 };
        let level = match (champion, challenger) {
            (_, Arm::Plain) => 101 + handicap,
            (Arm::Plain, _) => 98 - handicap,
            _ => 98,
        };
        Self {
            arms: [champion, challenger],
            best: [u64::MAX; 2],
            worst: [0; 2],
            turn: 0,
            timed: false,
            iterations: FIRST_ITERATIONS,
            window: 0,
            streak,
            uneven,
            level,
            champions_pace: 0,
            tally: Tally::default(),
            learning: true,
            ran: 0,
        }
    }

    fn side(&self) -> usize {
        usize::from(self.turn % 2)
    }

    pub fn order(&self) -> Order {
        Order { arm: self.arms[self.side()], iterations: self.iterations, on_trial: true }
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
        let side = self.side();
        (self.best[side], self.worst[side]) = (self.best[side].min(pace), self.worst[side].max(pace));
        self.learning &= outcome.learning || self.arms[side] == Arm::Plain;
        if side == 0 {
            self.champions_pace = pace;
        } else if let Some(verdict) = self.score_pair(pace, patient) {
            return Some(verdict);
        }
        self.turn ^= 1;
        self.settle(outcome);
        None
    }

    fn settle(&mut self, outcome: Outcome) {
        let warm_up = if self.arms[self.side()] == Arm::Plain { 0 } else { outcome.warm_up };
        (self.timed, self.iterations) = (false, (self.window / 4).clamp(1, 512) + warm_up);
    }

    /// Whether the best windows of the arms are less than half apart.
    fn is_close(&self) -> bool {
        self.tally.pairs > 0 && 2 * self.best[0].max(self.best[1]) < 3 * self.best[0].min(self.best[1])
    }

    /// Whether an arm's windows have been less than half apart.
    fn is_steady(&self, side: usize) -> bool {
        self.tally.pairs > 0 && 2 * self.worst[side] < 3 * self.best[side]
    }

    fn size_window(&mut self, faster: u64, slower: u64) {
        let within = |cycles: u64, pace: u64| cycles * PACE_UNIT / pace.max(1);
        // A close race costs little, and in longer windows a change of version disturbs less. But uneven
        // iterations need many pairs, each of close neighbours.
        let stretch = if self.is_close() && !self.uneven { self.streak.min(3) } else { 0 };
        let aim = within(WINDOW_CYCLES.0 << stretch, faster).min(within(WINDOW_CYCLES.1 << stretch, slower));
        let aim = if self.tally.pairs > 1 { aim.max(self.window / 4).min(self.window * 2) } else { aim };
        let fewest = FEWEST_ITERATIONS.0.min(within(FEWEST_ITERATIONS.1, faster)).max(4);
        let window = aim.clamp(fewest, MOST_ITERATIONS);
        // Windows of one length could keep step with a cycle in the program.
        self.window = window + window * u64::from(self.tally.pairs * 5 % 8) / 32;
    }

    fn score_pair(&mut self, challengers_pace: u64, patient: bool) -> Option<Verdict> {
        let paces = [self.champions_pace, challengers_pace];
        let [champions, challengers] = paces.map(|pace| pace * self.window / PACE_UNIT);
        self.tally.add(champions * u64::from(self.level) / 100, challengers);
        self.ran += self.window;
        self.size_window(paces[0].min(paces[1]), paces[0].max(paces[1]));

        let Tally { pairs, score, .. } = self.tally;
        let routs = |side: usize, enough| pairs >= enough && 3 * self.worst[side] < 2 * self.best[1 - side];
        let upset = if self.uneven && pairs < UNEVEN_PAIRS {
            None
        } else if score.exceeds(CLEAR.1) || routs(1, ROUT.1) {
            Some(true)
        } else {
            (score.reversed().exceeds(CLEAR.0) || routs(0, ROUT.0)).then_some(false)
        };
        let most = if self.arms.contains(&Arm::Plain) { MOST_PAIRS.0 } else { MOST_PAIRS.1 };
        let over = upset.is_some() || pairs >= most || (patient && self.learning && pairs >= 2);
        over.then(|| self.verdict(upset))
    }

    fn verdict(&self, upset: Option<bool>) -> Verdict {
        let (Tally { pairs, score, .. }, [champions, challengers]) = (self.tally, self.tally.totals());
        // The cap understates a wide gap. Where windows agree, the best is the truest: noise only adds time.
        // A pace that noise has raised would also buy a learner too much patience.
        let (paces, wasted) = if self.is_steady(0) || self.is_steady(1) || self.learning {
            (self.best, self.best[0].abs_diff(self.best[1]).saturating_mul(self.ran) / PACE_UNIT)
        } else {
            let totals = [champions * 100 / u64::from(self.level.max(1)), challengers];
            (totals.map(|cycles| (cycles * PACE_UNIT / self.ran.max(1)).max(1)), score.wasted())
        };
        let [champion, challenger] = [0, 1].map(|side| Side { arm: self.arms[side], pace: paces[side] });
        let lost = wasted + wasted / 4 + PAIR_CYCLES * u64::from(pairs);
        let uneven = pairs >= UNEVEN_PAIRS && self.tally.is_uneven();
        Verdict { champion, challenger, upset, score, lost, uneven, learning: self.learning }
    }
}
