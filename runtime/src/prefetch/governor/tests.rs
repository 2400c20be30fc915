//! The promise and the gains, in simulation: the real governor and pacer drive a loop whose costs are made up.

use super::super::abi::ENTRY_CYCLES;
use super::super::pacer::{Grant, Pacer, Progress, Shape};
use super::distance::SHIFTS;
use super::*;

const SEEDS: u64 = 12;
const SECOND: u64 = 3_000_000_000;
/// What a call of the runtime takes.
const CALL_CYCLES: f64 = 150.0;
/// The cycles in which the branch predictor learns a version. It forgets the others ten times as slowly.
const PREDICTOR_CYCLES: f64 = 300_000.0;

struct Dice(u64);

impl Dice {
    /// A number from zero to one.
    fn roll(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// The same number each time for the same key.
    fn at(seed: u64, key: u64) -> f64 {
        Self(seed << 32 ^ key.wrapping_mul(0x2545_f491_4f6c_dd1d)).roll()
    }
}

/// The cycles of the plain and of the prefetching version, at an iteration and a distance.
type Costs<'a> = &'a dyn Fn(u64, i8) -> (f64, f64);

#[derive(Clone, Copy)]
struct Loop<'a> {
    costs: Costs<'a>,
    shape: Shape,
    trips: u64,
    /// The iterations that a generator has to see before it predicts, and what it costs them, as a factor.
    learning: (u64, f64),
    /// The chance for each million cycles that a neighbour takes the processor for a millisecond.
    preemption: f64,
    /// The cycles that mispredicted branches add to an iteration until its version has run for a while: for the
    /// original, the plain strips and the prefetching strips.
    cold: [f64; 3],
    /// What plain strips cost over the original, as a factor.
    stand_in: f64,
    tick: u64,
    expected_percent: u64,
}

impl<'a> Loop<'a> {
    fn new(costs: Costs<'a>) -> Self {
        let shape = Shape::Counted;
        Self {
            costs,
            shape,
            trips: u64::MAX >> 8,
            learning: (0, 1.0),
            preemption: 0.0,
            cold: [0.0; 3],
            stand_in: 1.0,
            tick: 1,
            expected_percent: 50,
        }
    }
}

#[derive(Debug)]
struct Run {
    /// The cycles that the plain build would take, and those of this run, both without the neighbour's.
    plain: f64,
    governed: f64,
    best: Arm,
    /// The most iterations that a generator held at once.
    most_learned: u64,
    start: u64,
}

impl Run {
    fn speedup(&self) -> f64 {
        self.plain / self.governed
    }

    #[track_caller]
    fn keeps_the_promise(&self) {
        assert!(self.governed <= 1.01 * self.plain + self.start as f64, "{self:?}");
    }
}

fn simulate(a_loop: Loop, plain_cycles: u64, seed: u64) -> Run {
    let start = if a_loop.learning.0 > 0 { START_TO_LEARN } else { START };
    let (mut governor, mut pacer) =
        (Governor::new(a_loop.expected_percent, start, true, seed), Pacer::default());
    let mut run = Run { plain: 0.0, governed: 0.0, best: Arm::Plain, most_learned: 0, start };
    let (dice, mut done, mut learned, mut clock) = (&mut Dice(seed), 0, 0, 0.0);
    let cost = if a_loop.shape == Shape::Counted { a_loop.trips } else { 1 };
    let mut warmth = [0.0_f64; 3];
    while run.plain < plain_cycles as f64 {
        let (order, asks) = (governor.order(), done % a_loop.trips == 0);
        let (iterations, in_strips) = match pacer.grant(a_loop.shape, order, 32, if asks { cost } else { 0 })
        {
            Grant::Credit(credit) => ((1 + credit / cost) * a_loop.trips, false),
            Grant::Strip(budget, true) => (budget.min(a_loop.trips - done % a_loop.trips), true),
            Grant::Strip(budget, false) => (budget, true),
        };
        let begun = (done + iterations).div_ceil(a_loop.trips) - done.div_ceil(a_loop.trips);
        let mut cycles = CALL_CYCLES + if in_strips { (begun * ENTRY_CYCLES) as f64 } else { 0.0 };
        let is_learning = order.arm != Arm::Plain && learned < a_loop.learning.0;
        // Eight iterations stand for the whole strip.
        for at in (0..8).map(|part| done + iterations * part / 8) {
            let shift = if let Arm::Prefetch(shift) = order.arm { Some(shift) } else { None };
            let (plain, prefetching) = (a_loop.costs)(at, shift.unwrap_or(0));
            let own = match shift {
                Some(_) if is_learning => plain * a_loop.learning.1,
                Some(_) => prefetching,
                None if in_strips => plain * a_loop.stand_in,
                None => plain,
            };
            run.plain += plain * iterations as f64 / 8.0;
            cycles += own * iterations as f64 / 8.0;
        }
        let version = usize::from(in_strips) + usize::from(order.arm != Arm::Plain);
        cycles += a_loop.cold[version] * (1.0 - warmth[version]) * iterations as f64;
        for (other, warmth) in warmth.iter_mut().enumerate() {
            let change = if other == version { cycles } else { -cycles / 10.0 };
            *warmth = (*warmth + change / PREDICTOR_CYCLES).clamp(0.0, 1.0);
        }
        (run.governed, done) = (run.governed + cycles, done + iterations);
        learned += if is_learning { iterations } else { 0 };
        run.most_learned = run.most_learned.max(learned);

        let before = clock as u64 / a_loop.tick;
        clock += cycles + if dice.roll() < a_loop.preemption * cycles / 1e6 { 3e6 } else { 0.0 };
        let cycles = (clock as u64 / a_loop.tick - before) * a_loop.tick;
        let progress =
            Progress { cycles, iterations: iterations * u64::from(in_strips), spent: begun * cost };
        pacer.advance(a_loop.shape, order, progress, done % a_loop.trips == 0);
        if let Some(outcome) = pacer.finish(a_loop.shape, order, 32) {
            let next = governor.next(Outcome { learning: is_learning, ..outcome });
            learned = if (next.role, next.arm) == (Role::Rest, Arm::Plain) { 0 } else { learned };
        }
    }
    Run { best: governor.best(), ..run }
}

/// Checks the promise in a short and a long run of each seed, and gives the long runs' mean speed-up.
#[track_caller]
fn check(a_loop: Loop) -> f64 {
    let long_run = |seed| {
        simulate(a_loop, SECOND / 50, seed).keeps_the_promise();
        let run = simulate(a_loop, SECOND, seed);
        run.keeps_the_promise();
        run.speedup()
    };
    (0..SEEDS).map(long_run).sum::<f64>() / SEEDS as f64
}

#[test]
fn a_steady_loop_gets_nearly_all_of_its_gain_and_none_of_its_loss() {
    for (plain, prefetching) in
        [(300.0, 10.0), (100.0, 50.0), (100.0, 90.0), (50.0, 50.0), (10.0, 11.0), (4.0, 40.0)]
    {
        for tick in [1, 125] {
            let speedup = check(Loop { tick, ..Loop::new(&|_, _| (plain, prefetching)) });
            assert!(
                speedup >= (0.95 * plain / prefetching).max(0.99),
                "{speedup} of {plain} / {prefetching}"
            );
        }
    }
}

#[test]
fn a_short_run_in_the_cache_loses_little_whatever_the_plan_expects() {
    for (shape, trips) in
        [(Shape::Counted, 1 << 40), (Shape::Counted, 12), (Shape::Uncounted, 12), (Shape::Uncounted, 900)]
    {
        for prefetching in [5.5, 7.0, 10.0] {
            let costs = |_, _| (5.0, prefetching);
            let run =
                simulate(Loop { shape, trips, expected_percent: 95, ..Loop::new(&costs) }, SECOND / 50, 1);
            assert!(run.speedup() >= 0.985 && run.best == Arm::Plain, "{shape:?} of {trips}: {run:?}");
        }
    }
}

#[test]
fn a_gain_that_entering_the_strips_would_eat_is_none() {
    let a_loop = Loop { shape: Shape::Uncounted, trips: 4, ..Loop::new(&|_, _| (20.0, 17.0)) };
    assert!(check(a_loop) >= 0.99);
}

#[test]
fn phases_of_any_length_keep_the_promise_and_some_of_their_gain() {
    for length in [10, 300, 3000, 30_000, 300_000, 3_000_000] {
        for (good, bad) in [(30.0, 130.0), (90.0, 300.0), (50.0, 150.0)] {
            let speedup = check(Loop::new(&|at, _| (100.0, if at / length % 2 == 0 { good } else { bad })));
            assert!(good > 30.0 || speedup >= 1.05, "{speedup} in phases of {length}");
        }
    }
}

/// A trial that spans the end of a pass compares the slowest iterations with the fastest.
#[test]
fn passes_that_speed_up_toward_their_end_keep_their_gain_in_every_run() {
    let plain = |at: u64| 50.0 + 1200.0 * (1.0 - (at % 12_000) as f64 / 11_000.0).max(0.0);
    let costs = |at, _| (plain(at), 35.0 + 0.75 * plain(at));
    let speedups = (0..16 * SEEDS).map(|seed| simulate(Loop::new(&costs), SECOND / 2, seed).speedup());
    let least = speedups.fold(f64::MAX, f64::min);
    assert!(least >= 1.2, "{least}");
}

#[test]
fn a_heavy_tail_hides_no_gain_and_feigns_none() {
    let pareto = |at: u64| 40.0 / (1.0 - Dice::at(0, at / 64)).powf(0.6);
    assert!(check(Loop::new(&|at, _| (pareto(at), pareto(at) / 1.5))) >= 1.35);
    check(Loop::new(&|at, _| (pareto(at), pareto(at) * 1.05)));
    check(Loop::new(&|at, _| (pareto(at), pareto(at) * 1.5)));
}

#[test]
fn a_trained_branch_predictor_feigns_no_gain_and_hides_no_large_one() {
    // 8000 iterations take longer than an epoch.
    for trips in [500, 8000, u64::MAX >> 8] {
        let speedup =
            |plain: f64| check(Loop { trips, cold: [12.0, 12.0, 6.0], ..Loop::new(&|_, _| (plain, 5.5)) });
        assert!(speedup(4.0) >= 0.99, "{trips}");
        assert!(speedup(20.0) >= 0.95 * 20.0 / 5.5, "{trips}");
    }
}

#[test]
fn an_invocation_with_a_fast_or_a_slow_start_is_compared_whole() {
    for start in [0.3, 3.0] {
        let plain = |at: u64| if at % 8000 < 3000 { 10.0 * start } else { 10.0 };
        let speedup =
            |factor: f64| check(Loop { trips: 8000, ..Loop::new(&|at, _| (plain(at), plain(at) * factor)) });
        assert!(speedup(1.2) >= 0.99 && speedup(0.8) >= 1.2, "{start}");
    }
}

#[test]
fn a_slow_counting_version_feigns_no_gain_and_hides_none() {
    let speedup = |prefetching: f64| {
        check(Loop {
            shape: Shape::Uncounted,
            trips: 100,
            stand_in: 1.6,
            ..Loop::new(&|_, _| (12.0, prefetching))
        })
    };
    assert!(speedup(17.0) >= 0.99);
    assert!(speedup(9.0) >= 0.95 * 12.0 / 9.0);
}

#[test]
fn a_drift_is_followed_in_both_directions() {
    let ramp = |at: u64| 50.0 + at as f64 / 300_000.0;
    assert!(check(Loop::new(&|at, _| (100.0, ramp(at)))) >= 1.1);
    assert!(check(Loop::new(&|at, _| (100.0, 200.0 - ramp(at)))) >= 1.1);
}

#[test]
fn a_noisy_neighbour_changes_little() {
    let noisy = |prefetching: f64| check(Loop { preemption: 0.2, ..Loop::new(&|_, _| (100.0, prefetching)) });
    assert!(noisy(50.0) >= 1.85 && noisy(100.0) >= 0.99 && noisy(140.0) >= 0.99);
}

/// As in a SAT solver, where the analysis of a conflict falls into whichever epoch is running.
#[test]
fn long_pauses_between_invocations_cost_no_gain_and_hide_no_loss() {
    let speedup = |factor: f64| {
        let plain = |at: u64| 300.0 + 1200.0 * Dice::at(2, at / 1024).powi(2);
        let costs = |at, _| (plain(at), factor * plain(at));
        check(Loop { shape: Shape::Uncounted, trips: 500, preemption: 0.3, ..Loop::new(&costs) })
    };
    let speedups = [0.65, 1.0, 1.3].map(speedup);
    assert!(speedups[0] >= 1.48 && speedups[1] >= 0.99 && speedups[2] >= 0.99, "{speedups:?}");
}

/// As in a compressor, which starts with page faults, and whose tables then fit the cache for a while.
#[test]
fn a_small_gain_that_comes_after_a_loss_is_found_through_the_noise() {
    let costs = |at: u64, _| {
        let (plain, prefetching) = match at {
            ..6000 => (8000.0, 9000.0),
            6000..150_000 => (900.0, 1100.0),
            _ => (1450.0, 1200.0),
        };
        let text = 0.6 + 0.8 * Dice::at(3, at / if at < 6000 { 32 } else { 256 });
        let faults = if at < 6000 { text * text } else { 1.0 };
        (plain * text * faults, prefetching * text * faults)
    };
    let speedups = (0..4 * SEEDS).map(|seed| simulate(Loop::new(&costs), SECOND, seed).speedup());
    let mean = speedups.sum::<f64>() / (4 * SEEDS) as f64;
    assert!(mean >= 1.17, "{mean}");
}

#[test]
fn the_distance_finds_its_best() {
    for best in SHIFTS.0..=SHIFTS.1 {
        let costs = |_, shift: i8| (300.0, 30.0 * 1.2_f64.powi((shift - best).abs().into()));
        let run = simulate(Loop::new(&costs), SECOND / 4, 3);
        assert!(run.best == Arm::Prefetch(best) && run.speedup() >= 9.0, "{run:?}");
    }
}

#[test]
fn the_distance_finds_a_second_peak() {
    let costs = |_, shift: i8| (300.0, [36.0, 30.0, 33.0, 34.0, 22.0, 28.0][(shift - SHIFTS.0) as usize]);
    assert_eq!(simulate(Loop::new(&costs), SECOND / 20, 3).best, Arm::Prefetch(2));
}

#[test]
fn the_distance_finds_its_best_in_a_short_and_noisy_run() {
    for best in [-2, 0, 2] {
        let speed = |at: u64| 0.7 + 0.6 * Dice::at(1, at / 1024);
        let costs = |at, shift: i8| {
            (100.0 * speed(at), 30.0 * speed(at) * 1.15_f64.powi((shift - best).abs().into()))
        };
        let speedups = (0..4 * SEEDS).map(|seed| simulate(Loop::new(&costs), SECOND / 10, seed).speedup());
        let mean = speedups.sum::<f64>() / (4 * SEEDS) as f64;
        assert!(mean >= 0.93 * 100.0 / 30.0, "{mean} with the best at {best}");
    }
}

#[test]
fn the_distance_that_won_while_the_caches_were_cold_does_not_stay() {
    let speed = |at: u64| 0.85 + 0.3 * Dice::at(1, at / 1024);
    let costs = |at, shift: i8| {
        let (cold, warm) = ([70.0, 55.0, 44.0, 36.0, 27.0, 27.0], [24.0, 21.0, 18.0, 15.0, 18.0, 18.0]);
        let cycles = if at < 400_000 { cold } else { warm }[(shift - SHIFTS.0) as usize];
        (2.0 * speed(at) * if at < 400_000 { 36.0 } else { 15.0 }, speed(at) * cycles)
    };
    let speedups = (0..4 * SEEDS).map(|seed| simulate(Loop::new(&costs), SECOND / 3, seed).speedup());
    let mean = speedups.sum::<f64>() / (4 * SEEDS) as f64;
    assert!(mean >= 1.9, "{mean}");
}

#[test]
fn a_learner_that_never_pays_is_stopped_and_keeps_little() {
    for overhead in [1.05, 1.3, 2.0, 6.0] {
        let a_loop = Loop { learning: (u64::MAX, overhead), ..Loop::new(&|_, _| (300.0, 300.0)) };
        check(a_loop);
        let run = simulate(a_loop, 4 * SECOND, 5);
        run.keeps_the_promise();
        assert!(run.most_learned as f64 * 300.0 * (overhead - 1.0) <= 2.0 * START_TO_LEARN as f64, "{run:?}");
    }
}

#[test]
fn a_learner_that_pays_gets_to() {
    let learner = |learning| Loop { learning, ..Loop::new(&|_, _| (300.0, 30.0)) };
    assert!(check(learner((200_000, 1.05))) >= 7.5);
    // This one needs more than the account opens with, so it has to wait until it has saved up.
    let late = simulate(learner((1_500_000, 1.2)), 32 * SECOND, 2);
    assert!(late.speedup() >= 2.0, "{late:?}");
}

#[test]
fn a_learner_that_has_learned_and_lost_does_not_spend_the_account_on_learning_again() {
    let a_loop = Loop { learning: (16_000, 4.0), ..Loop::new(&|_, _| (15.0, 25.0)) };
    for seed in 0..SEEDS {
        let run = simulate(a_loop, SECOND / 30, seed);
        assert!(run.speedup() >= 0.93, "{run:?}");
    }
}

/// Each line of a recording is a strip: its iterations, and its cycles without and with prefetches.
fn recorded(text: &str) -> impl Fn(u64, i8) -> (f64, f64) {
    let mut end = 0;
    let strip = |line: &str| {
        let numbers: Vec<u64> = line.split_whitespace().map(|word| word.parse().unwrap()).collect();
        end += numbers[0];
        (end, (numbers[1] as f64 / numbers[0] as f64, numbers[2] as f64 / numbers[0] as f64))
    };
    let strips: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).map(strip).collect();
    move |at, _| strips[strips.partition_point(|strip| strip.0 <= at % end)].1
}

#[test]
fn recorded_timings_of_xz_lose_nothing() {
    let costs = recorded(include_str!("xz.timings"));
    let a_loop = Loop { shape: Shape::Uncounted, trips: 8, ..Loop::new(&costs) };
    assert!(check(a_loop) >= 0.99);
}

#[test]
fn recorded_timings_of_equake_gain_although_its_speed_varies() {
    let costs = recorded(include_str!("equake.timings"));
    let (plain, prefetching) =
        (0..1 << 20).map(|at| costs(at, 0)).fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    assert!(plain / prefetching >= 1.1, "the recording shows no gain");
    assert!(check(Loop::new(&costs)) >= 0.95 * plain / prefetching);
}
