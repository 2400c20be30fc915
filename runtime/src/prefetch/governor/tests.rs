//! The policy against simulated loops.

use super::*;

const LOOP: Settings = Settings { tunable: true, recursion: false, promising: false };
const SECOND: u64 = 3_000_000_000;

fn took(iterations: u64, cycles: u64) -> Outcome {
    Outcome { cycles, iterations, ..Outcome::default() }
}

struct Simulation {
    governor: Governor,
    seed: u64,
    /// Jitter of each stretch, in percent either way, and one stretch in how many is interrupted.
    noise: (u64, u64),
    iterations: u64,
    prefetched: u64,
    cycles: u64,
}

impl Simulation {
    fn new(settings: Settings, seed: u64, noise: (u64, u64)) -> Self {
        Self {
            governor: Governor::new(settings),
            seed: seed * 2 + 1,
            noise,
            iterations: 0,
            prefetched: 0,
            cycles: 0,
        }
    }

    fn random(&mut self, below: u64) -> u64 {
        self.seed = self.seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.seed >> 33) % below
    }

    /// Runs so many more iterations, and gives their mean cycles without the noise. `cost` takes the
    /// arm and the iterations prefetched so far, and gives cycles an iteration and whether it is learning.
    fn run(&mut self, iterations: u64, cost: impl Fn(Arm, u64) -> (f64, bool)) -> f64 {
        let (first, mut ideal) = (self.iterations, 0.0);
        while self.iterations < first + iterations {
            let order = self.governor.order();
            assert!(order.iterations > 0);
            let (each, learning) = cost(order.arm, self.prefetched);
            let clean = each * order.iterations as f64 + 120.0;
            let jitter = (100 - self.noise.0 + self.random(2 * self.noise.0 + 1)) as f64 / 100.0;
            let cycles = (clean * jitter) as u64 + if self.random(self.noise.1) == 1 { 3_000_000 } else { 0 };
            ideal += clean;
            self.cycles += cycles;
            self.iterations += order.iterations;
            self.prefetched += if order.arm == Arm::Plain { 0 } else { order.iterations };
            self.governor.next(Outcome { learning, ..took(order.iterations, cycles) });
        }
        ideal / (self.iterations - first) as f64
    }
}

fn steady(plain: f64, prefetch: f64) -> impl Fn(Arm, u64) -> (f64, bool) {
    move |arm, _| (if arm == Arm::Plain { plain } else { prefetch }, false)
}

#[test]
fn runs_within_two_percent_of_the_faster_version() {
    for seed in 0..20 {
        for (plain, prefetch) in [(300.0, 6.0), (40.0, 30.0), (1.0, 3.0), (4.0, 4.3), (9000.0, 7000.0)] {
            let best = f64::min(plain, prefetch);
            let mean = Simulation::new(LOOP, seed, (3, 50))
                .run((SECOND as f64 / best) as u64, steady(plain, prefetch));
            assert!(mean < 1.02 * best, "seed {seed}: {mean} against {best}");
        }
    }
}

#[test]
fn interrupts_and_noisy_neighbours_do_not_make_it_flap() {
    for seed in 0..20 {
        for (plain, prefetch) in [(40.0, 28.0), (28.0, 40.0)] {
            let mut simulation = Simulation::new(LOOP, seed, (15, 25));
            simulation.run(300_000_000, steady(plain, prefetch));
            assert!(simulation.governor.switches <= 1, "seed {seed}: {:?}", simulation.governor);
        }
    }
}

#[test]
fn trials_grow_rare() {
    let mut simulation = Simulation::new(LOOP, 0, (0, 1));
    simulation.run(SECOND / 4, steady(4.0, 5.0));
    let early = simulation.governor.trials;
    simulation.run(SECOND / 4, steady(4.0, 5.0));
    assert!(
        early >= 5 && (1..=2).contains(&(simulation.governor.trials - early)),
        "{:?}",
        simulation.governor
    );
}

#[test]
fn a_change_of_behaviour_is_noticed_long_before_the_next_trial_is_due() {
    let mut simulation = Simulation::new(LOOP, 1, (3, 50));
    simulation.run(SECOND, steady(4.0, 5.0));
    assert_eq!(simulation.governor.champion, Arm::Plain);
    simulation.run(300_000, steady(300.0, 20.0));
    assert_ne!(simulation.governor.champion, Arm::Plain);
    simulation.run(30_000_000, steady(4.0, 5.0));
    assert_eq!(simulation.governor.champion, Arm::Plain);
}

#[test]
fn the_distance_moves_to_the_best_unless_it_is_fixed() {
    for best in SHIFTS.0..=SHIFTS.1 {
        let cost = |arm, _| match arm {
            Arm::Plain => (200.0, false),
            Arm::Prefetch(shift) => (20.0 + 4.0 * f64::from((shift - best).abs()), false),
        };
        let mut tuned = Simulation::new(LOOP, 2, (2, 100));
        tuned.run(20_000_000, cost);
        assert_eq!(tuned.governor.champion, Arm::Prefetch(best));
        let mut fixed = Simulation::new(Settings { tunable: false, ..LOOP }, 2, (2, 100));
        fixed.run(20_000_000, |arm, done| {
            assert!(matches!(arm, Arm::Plain | Arm::Prefetch(0)));
            cost(arm, done)
        });
    }
}

#[test]
fn the_distance_follows_a_gain_that_noise_keeps_from_being_clear() {
    let cost = |arm, _| match arm {
        Arm::Plain => (400.0, false),
        Arm::Prefetch(shift) => (20.0 * 0.93_f64.powi(shift.into()), false),
    };
    let mean = |seed| Simulation::new(LOOP, seed, (16, 1)).run(3_000_000, cost);
    let mean = (0..40).map(mean).sum::<f64>() / 40.0;
    assert!(mean < 18.5, "{mean}");
}

#[test]
fn a_first_walk_may_learn_but_endless_learning_is_stopped() {
    let walk = |length| {
        move |arm, done| match arm {
            Arm::Plain => (100.0, false),
            Arm::Prefetch(_) if done < length => (115.0, true),
            Arm::Prefetch(_) => (10.0, false),
        }
    };
    let mut simulation = Simulation::new(LOOP, 3, (3, 100));
    simulation.run(1_100_000, walk(1_000_000));
    assert!(simulation.run(1_000_000, walk(1_000_000)) < 12.0);
    for seed in 0..8 {
        let mean = Simulation::new(LOOP, seed, (3, 100)).run(200_000_000, walk(u64::MAX));
        assert!(mean < 101.0, "seed {seed}: {mean}");
    }
}

#[test]
fn a_counter_that_jumps_or_stands_still_is_survived() {
    let mut governor = Governor::new(Settings { recursion: true, ..LOOP });
    for turn in 0..100_000_u64 {
        let cycles = [0, u64::MAX, 1, 1 << 40, 5000][(turn * turn / 7 % 5) as usize];
        let outcome = took(governor.order().iterations, cycles);
        let order = governor.next(Outcome { learning: turn % 97 < 30, blind: turn % 89 < 9, ..outcome });
        assert!((1..1 << 20).contains(&order.iterations));
    }
}

/// The speed-up of a loop whose iterations cost from 4 to 1,000 cycles, in phases about as long as a window.
fn uneven(promising: bool, seed: u64, cost: impl Fn(Arm, f64) -> f64) -> f64 {
    let mut simulation = Simulation::new(Settings { promising, ..LOOP }, seed, (5, 100));
    let (mut left, mut plain) = (0, 0.0);
    let (mut spent, mut without) = (0.0, 0.0);
    while spent < 2.0 * SECOND as f64 {
        let order = simulation.governor.order();
        let (mut wanted, mut cycles) = (order.iterations, 120.0);
        while wanted > 0 {
            if left == 0 {
                plain = (4 << simulation.random(9)) as f64;
                left = 1 + simulation.random(400_000) / plain as u64;
            }
            let run = wanted.min(left);
            cycles += run as f64 * cost(order.arm, plain);
            without += run as f64 * plain;
            (wanted, left) = (wanted - run, left - run);
        }
        spent += cycles;
        simulation.governor.next(took(order.iterations, cycles as u64));
    }
    without / spent
}

#[test]
fn uneven_iterations_do_not_hide_a_gain_or_a_loss() {
    let always = |factor| move |arm, plain| if arm == Arm::Plain { plain } else { plain * factor };
    let mean =
        |promising, factor| (0..8).map(|seed| uneven(promising, seed, always(factor))).sum::<f64>() / 8.0;
    let (gain, loss) = (mean(true, 0.8), mean(false, 1.2));
    assert!(gain > 1.22 && loss > 0.98, "{gain} where 1.25 is possible, {loss} where 1 is");
    // Training may mislead.
    let (gain, loss) = (mean(false, 0.8), mean(true, 1.2));
    assert!(gain > 1.15 && loss > 0.96, "{gain} where 1.25 is possible, {loss} where 1 is");
}

#[test]
fn a_few_large_gains_outweigh_many_small_losses() {
    let cost = |arm, plain| match arm {
        Arm::Plain => plain,
        Arm::Prefetch(_) if plain >= 256.0 => plain / 2.0,
        Arm::Prefetch(_) => plain * 1.04,
    };
    let mean = (0..8).map(|seed| uneven(true, seed, cost)).sum::<f64>() / 8.0;
    assert!(mean > 1.12, "{mean} where 1.16 is possible, and a count of wins gives 1");
}

#[test]
fn regions_that_run_together_share_the_allowance_for_trials() {
    let trials = |company| {
        let mut governor = Governor::new(LOOP);
        while governor.clock < SECOND / 4 {
            let Order { arm, iterations, .. } = governor.order();
            let cycles = iterations * if arm == Arm::Plain { 10 } else { 13 };
            governor.next(Outcome { company, ..took(iterations, cycles) });
        }
        governor.trials
    };
    assert!(2 * trials(7) <= trials(0), "{} against {}", trials(7), trials(0));
}

#[test]
fn the_original_keeps_its_place_if_only_trials_make_it_slow() {
    let mut governor = Governor::new(LOOP);
    while governor.clock < SECOND {
        let Order { arm, iterations, on_trial } = governor.order();
        let each = if arm != Arm::Plain {
            14
        } else if on_trial {
            20
        } else {
            10
        };
        governor.next(took(iterations, iterations * each));
        assert_eq!(governor.champion, Arm::Plain);
    }
    assert!(governor.trials > 2);
}

#[test]
fn a_slow_loop_does_not_wait_for_its_first_trial() {
    let mut simulation = Simulation::new(LOOP, 4, (3, 1000));
    simulation.run(20_000, steady(300.0, 20.0));
    assert!(simulation.governor.champion != Arm::Plain && simulation.cycles < OPENING_CYCLES / 3);
}

#[test]
fn page_faults_at_the_start_do_not_decide_for_the_rest() {
    let mut simulation = Simulation::new(LOOP, 5, (3, 1000));
    simulation.run(20_000, steady(4000.0, 7000.0));
    assert_eq!(simulation.governor.champion, Arm::Plain);
    let mean = simulation.run(5_000_000, steady(90.0, 50.0));
    assert!(mean < 55.0, "{mean}");
}

#[test]
fn one_interrupt_does_not_cut_the_opening_short() {
    for interrupted in 0..8 {
        let mut governor = Governor::new(LOOP);
        for strip in 0..12 {
            let Order { arm, iterations, .. } = governor.order();
            assert_eq!(arm, Arm::Plain);
            governor
                .next(took(iterations, 4 * iterations + if strip == interrupted { 2_500_000 } else { 0 }));
        }
    }
}

#[test]
fn a_loop_that_starts_slow_still_finds_that_the_original_is_faster_alone() {
    let (mut governor, mut late) = (Governor::new(LOOP), [0, 0]);
    while governor.clock < 3 * SECOND {
        let Order { arm, iterations, on_trial } = governor.order();
        let in_cache = if on_trial { 20 } else { 10 };
        let plain = if governor.clock < OPENING_CYCLES { 300 } else { in_cache };
        governor.next(took(iterations, iterations * if arm == Arm::Plain { plain } else { 14 }));
        late[usize::from(arm != Arm::Plain)] += if governor.clock > 3 * SECOND / 2 { iterations } else { 0 };
    }
    assert!(late[0] > 100 * late[1], "{late:?}");
}

#[test]
fn a_quick_loop_waits_longer_for_its_first_trial_unless_it_slows_down() {
    let mut simulation = Simulation::new(LOOP, 6, (3, 50));
    simulation.run(OPENING_CYCLES, steady(5.0, 8.0));
    assert_eq!(simulation.prefetched, 0);
    let mean = simulation.run(4_000_000, steady(60.0, 20.0));
    assert!(mean < 23.0, "{mean}");

    let mut simulation = Simulation::new(LOOP, 7, (3, 50));
    simulation.run(4 * OPENING_CYCLES, steady(5.0, 3.0));
    assert_ne!(simulation.governor.champion, Arm::Plain);
}

/// A loop whose original has long been the faster, and has just lost at these new paces.
fn after_an_upset(seed: u64, noise: (u64, u64), plain: f64, prefetch: f64) -> Simulation {
    let mut simulation = Simulation::new(LOOP, seed, noise);
    simulation.run(50_000_000, steady(4.0, 6.0));
    while simulation.governor.champion == Arm::Plain {
        simulation.run(100_000, steady(plain, prefetch));
    }
    simulation
}

#[test]
fn a_win_that_a_neighbour_caused_is_soon_taken_back() {
    for seed in 0..20 {
        let mut simulation = after_an_upset(seed, (15, 50), 9.0, 7.0);
        simulation.run(30_000_000, steady(7.2, 7.0));
        let mean = simulation.run(40_000_000, steady(4.0, 7.0));
        assert!(mean < 5.5, "seed {seed}: {mean}");
    }
}

#[test]
fn a_win_that_lasts_is_not_doubted_for_long() {
    for seed in 0..20 {
        let mut simulation = after_an_upset(seed, (3, 50), 40.0, 10.0);
        let mean = simulation.run(SECOND / 10, steady(40.0, 10.0));
        assert!(mean < 10.15, "seed {seed}: {mean}");
    }
}
