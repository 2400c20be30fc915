//! The live generators, with the runtime's binders, against streams whose future is known.

mod random_nest;

use std::alloc::{Layout, alloc_zeroed};

use forerun_codegen::live::{LiveGenerator, Place};
use forerun_codegen::routine::{Array, Expr, Op, Stmt, Var};
use forerun_model::parametric::Number::Parameter;
use forerun_model::parametric::Parametric;
use forerun_runtime::prefetch::abi::Kind;
use forerun_runtime::prefetch::nest::{Cycle, Odometer, Shape};
use forerun_runtime::prefetch::{Allowance, Generator, Replay, state_bytes};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const BASE: u64 = 0x7f00_0000_0000;

/// Interprets a step on the runtime's own state, as the lowered code does.
struct Machine {
    generator: LiveGenerator,
    state: *mut u8,
    live: u64,
    yielded: u64,
    surprises: usize,
    reviews: usize,
}

impl Machine {
    fn new(generator: LiveGenerator, shape: Shape, distance: u64) -> Self {
        let layout = Layout::from_size_align(state_bytes(generator.kind) as usize, 64).unwrap();
        // SAFETY: the size is not zero. The state is leaked, and all zero is valid for each kind.
        let state = unsafe { alloc_zeroed(layout) };
        let mut machine = Self { generator, state, live: 0, yielded: 0, surprises: 0, reviews: 0 };
        machine.runtime().start(&shape);
        machine.runtime().aim(distance);
        machine
    }

    fn of(nest: &Parametric, distance: u64) -> Self {
        forerun_codegen::nest::check(nest).unwrap();
        Self::new(LiveGenerator::of_nest(nest), forerun_codegen::nest::shape(nest), distance)
    }

    /// With one step for all positions, or one for each.
    fn cycle(period: i64, steps: i64, distance: u64) -> Self {
        Self::of(&Parametric::cycle(Parameter(period), vec![Parameter(120); steps as usize]), distance)
    }

    fn replaying(cap: u64, distance: u64) -> Self {
        let mut machine = Self::new(LiveGenerator::of_replay(), Shape::EMPTY, distance);
        machine.replay().allowance = Some(Box::leak(Box::new(Allowance::new(cap))));
        machine
    }

    fn replay(&mut self) -> &mut Replay {
        assert_eq!(self.generator.kind, Kind::Replay);
        // SAFETY: the state is of this kind.
        unsafe { &mut *self.state.cast() }
    }

    fn runtime(&mut self) -> &mut dyn Generator {
        // SAFETY: the state is of this kind.
        unsafe {
            match self.generator.kind {
                Kind::Cycle => &mut *self.state.cast::<Cycle>(),
                Kind::Odometer => &mut *self.state.cast::<Odometer>(),
                Kind::Replay => &mut *self.state.cast::<Replay>(),
            }
        }
    }

    fn field(&self, wanted: Var) -> *mut u64 {
        let (_, offset) = self.generator.fields.iter().find(|(field, _)| *field == wanted).unwrap();
        self.state.wrapping_add(*offset).cast()
    }

    fn element(&self, array: Array, index: &Expr) -> *mut u64 {
        let start = match self.generator.places[array.0] {
            Place::State(offset) => self.state.wrapping_add(offset).cast(),
            Place::At(field) => self.word(&field.into()) as *mut u64,
        };
        start.wrapping_add(self.word(index) as usize)
    }

    fn word(&self, expression: &Expr) -> u64 {
        match expression {
            Expr::Const(value) => *value,
            Expr::Var(field) if *field == self.generator.live => self.live,
            // SAFETY: a step stays within the runtime's memory, which is part of what is tested.
            Expr::Var(field) => unsafe { *self.field(*field) },
            // SAFETY: as above.
            Expr::Element(array, index) => unsafe { *self.element(*array, index) },
            Expr::Binary(op, left, right) => {
                let (left, right) = (self.word(left), self.word(right));
                match op {
                    Op::Add => left.wrapping_add(right),
                    Op::Sub => left.wrapping_sub(right),
                    Op::Mul => left.wrapping_mul(right),
                    Op::And => left & right,
                    Op::Equal => (left == right).into(),
                    Op::NotEqual => (left != right).into(),
                    Op::Below => (left < right).into(),
                    Op::Less => ((left as i64) < right as i64).into(),
                }
            }
        }
    }

    fn run(&mut self, statements: &[Stmt]) {
        for statement in statements {
            match statement {
                // SAFETY: as in `word`.
                Stmt::Set(field, value) => unsafe { *self.field(*field) = self.word(value) },
                // SAFETY: as in `word`.
                Stmt::SetElement(array, index, value) => unsafe {
                    *self.element(*array, index) = self.word(value)
                },
                Stmt::If(condition, yes, no) => self.run(if self.word(condition) != 0 { yes } else { no }),
                Stmt::While(..) => panic!("a live step takes constant time"),
                Stmt::Yield(address) => self.yielded = self.word(address),
            }
        }
    }

    /// What the generator prefetches at each access.
    fn prefetches(&mut self, stream: &[u64]) -> Vec<u64> {
        let (generator, mut review_in) = (self.generator.clone(), 0);
        let mut step = |live: u64| {
            if review_in == 0 {
                review_in = self.runtime().review().again_in;
                self.reviews += 1;
            }
            (self.live, review_in) = (live, review_in - 1);
            if generator.surprise.as_ref().is_some_and(|surprise| self.word(surprise) != 0) {
                match generator.absorbed.as_ref().filter(|(possible, _)| self.word(possible) != 0) {
                    Some((_, absorb)) => self.run(absorb),
                    None => {
                        self.surprises += 1;
                        self.runtime().surprise(live);
                    }
                }
            }
            self.run(&generator.routine.step);
            self.yielded
        };
        stream.iter().map(|&live| step(live)).collect()
    }

    /// The share of the accesses from `from` on at which it prefetched exactly the one `distance` later.
    fn exact(&mut self, stream: &[u64], distance: u64, from: usize) -> f64 {
        let pairs: Vec<_> =
            self.prefetches(stream).into_iter().zip(&stream[distance as usize..]).skip(from).collect();
        pairs.iter().filter(|(prefetched, due)| prefetched == *due).count() as f64 / pairs.len() as f64
    }

    /// The share of the accesses from `from` on that were prefetched up to `window` accesses before.
    fn covered(&mut self, stream: &[u64], window: usize, from: usize) -> f64 {
        let prefetches = self.prefetches(stream);
        let hits = (from..stream.len()).filter(|&at| prefetches[at - window..at - 1].contains(&stream[at]));
        hits.count() as f64 / (stream.len() - from) as f64
    }
}

fn random(seed: u64) -> impl FnMut(u64) -> u64 {
    let mut state = seed | 1;
    move |below| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 24) % below
    }
}

/// Visits arrays in turn, each at its own slope.
fn interleaved(slopes: &[u64], length: usize, seed: u64) -> Vec<u64> {
    let mut next = random(seed);
    let starts: Vec<_> = slopes.iter().map(|_| BASE + next(1 << 36)).collect();
    let at = |t: usize| starts[t % slopes.len()] + slopes[t % slopes.len()] * (t / slopes.len()) as u64;
    (0..length).map(at).collect()
}

fn scattered(count: u64, seed: u64) -> Vec<u64> {
    let (mut nodes, mut next): (Vec<_>, _) =
        ((0..count).map(|i| BASE + (seed << 32) + 64 * i).collect(), random(seed));
    (1..nodes.len()).for_each(|i| nodes.swap(i, next(i as u64 + 1) as usize));
    nodes
}

fn rows(count: u64, row: impl Fn(u64) -> (u64, u64, u64)) -> Vec<u64> {
    let row = |r| {
        let (start, stride, length) = row(r);
        (0..length).map(move |i| (BASE + start).wrapping_add(stride.wrapping_mul(i)))
    };
    (0..count).flat_map(row).collect()
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_slopes_are_followed_whole_periods_ahead_whatever_period_training_saw(
        slopes in prop::collection::vec(1_u64..9000, 1..40), even: bool, trained in 2_i64..50, distance in 1_u64..200, seed: u64,
    ) {
        let slopes = if even { vec![slopes[0]; slopes.len()] } else { slopes };
        let (stream, period) = (interleaved(&slopes, 8000, seed), slopes.len() as u64);
        prop_assume!(!(trained as u64).is_multiple_of(period) || trained as u64 == period);
        let mut machine = Machine::cycle(trained, if even { 1 } else { trained }, distance);
        prop_assert_eq!(machine.exact(&stream[..4000], distance.next_multiple_of(period), 2000), 1.0);
        machine.runtime().aim(2 * distance);
        prop_assert_eq!(machine.exact(&stream[4000..], (2 * distance).next_multiple_of(period), 0), 1.0);
    }

    #[test]
    fn any_stride_is_bound(stride in -9999_i64..9999, distance in 1_u64..300) {
        let stream = rows(1, |_| (0, (stride * 256 + 128) as u64, 5000));
        prop_assert_eq!(Machine::cycle(1, 1, distance).exact(&stream, distance, 64), 1.0);
    }

    #[test]
    fn noise_never_leads_a_step_out_of_its_state(seed: u64, distance in 1_u64..=1024) {
        let mut next = random(seed);
        let stream: Vec<_> = (0..8000).map(|t| [8 + next(4), BASE + 64 * t, next(1 << 40) << 24, BASE][next(4) as usize] | 8).collect();
        let nest = random_nest::Shape::new(seed).nest();
        for mut machine in [Machine::cycle(1, 1, distance), Machine::cycle(9, 9, distance), Machine::of(&nest, 1 + distance / 32)] {
            prop_assert_eq!(machine.prefetches(&stream[..600]).len(), 600);
        }
        let mut machine = Machine::replaying(100_000, distance);
        machine.prefetches(&[&stream[..], &stream, &stream].concat());
        prop_assert!(machine.replay().statistics().2 <= 10_000);
    }
}

/// The runtime's own step, with which the planner judges a nest, must be the lowered one.
#[test]
fn a_random_nest_is_bound_at_any_size_and_from_any_place() {
    let mut inexact = Vec::new();
    for seed in 0..150 {
        let (shape, distance) = (random_nest::Shape::new(seed), 1 + seed % 70);
        let (nest, stream) = (shape.nest(), shape.addresses(seed + 1));
        let stream = &stream[seed as usize * 37 % (stream.len() / 8)..];
        let prefetches = Machine::of(&nest, distance).prefetches(stream);
        let mut native = Odometer::new(forerun_codegen::nest::shape(&nest), distance);
        assert!(stream.iter().map(|&live| native.step(live).1).eq(prefetches.iter().copied()), "{shape:?}");
        let last_quarter = prefetches.iter().zip(&stream[distance as usize..]).skip(stream.len() * 3 / 4);
        let wrong = last_quarter.filter(|(prefetched, due)| prefetched != due).count();
        inexact.extend((wrong > 0).then_some(seed));
    }
    // Where the innermost loops start with one iteration each, a misplaced origin can bear itself out.
    assert!(inexact.len() <= 1, "{inexact:?}");
}

fn tetrahedra(side: u64) -> Vec<u64> {
    let planes = (0..40).flat_map(|block| (0..side).map(move |i| (block, i)));
    let rows = planes.flat_map(|(block, i)| (0..=i).map(move |j| (block, i, j)));
    rows.flat_map(|(b, i, j)| (0..=j).map(move |k| BASE + 64 * (((b * side + k) * side + j) * side + i)))
        .collect()
}

#[test]
fn a_binding_that_was_cut_short_and_given_up_spoils_no_later_trial() {
    let (nest, stream) = (forerun_model::fit(&tetrahedra(12)).parametric().unwrap(), tetrahedra(20));
    let later_trial = |machine: &mut Machine| {
        machine.runtime().resume();
        machine.surprises = 0;
        machine.prefetches(&stream[4000..4400]);
        machine.surprises
    };
    let afresh = later_trial(&mut Machine::of(&nest, 32));
    // The first loops of a tetrahedron are too short to tell apart.
    for (start, length) in (0..6).flat_map(|start| (4..48).step_by(4).map(move |length| (start, length))) {
        let mut machine = Machine::of(&nest, 32);
        machine.prefetches(&stream[start..][..length]);
        machine.runtime().give_up();
        let surprises = later_trial(&mut machine);
        assert!(surprises <= afresh, "{surprises} against {afresh}, after {length} accesses from {start}");
    }
}

#[test]
fn a_nest_finds_its_place_after_accesses_went_by_unseen() {
    let nest = forerun_model::fit(&tetrahedra(12)).parametric().unwrap();
    let (stream, mut machine) = (tetrahedra(20), Machine::of(&nest, 32));
    assert_eq!(machine.exact(&stream[..20_000], 32, 10_000), 1.0);
    let mut next = random(4);
    for _ in 0..60 {
        let (short, long) = (next(20_000) as usize, next(20_000) as usize);
        machine.runtime().resume();
        machine.prefetches(&stream[short..][..next(2000) as usize]);
        machine.runtime().resume();
        machine.surprises = 0;
        assert_eq!(machine.exact(&stream[long..][..12_000], 32, 8000), 1.0, "from {long}");
        assert!(machine.surprises <= 12, "{} from {long}", machine.surprises);
    }
}

#[test]
fn a_nest_crosses_the_gap_of_a_trial_without_learning_anything_anew() {
    let nest = forerun_model::fit(&tetrahedra(12)).parametric().unwrap();
    let (stream, mut machine) = (tetrahedra(20), Machine::of(&nest, 32));
    machine.prefetches(&stream[..8000]);
    for start in (8700..20_000).step_by(1000) {
        machine.runtime().resume();
        machine.surprises = 0;
        assert_eq!(
            (machine.exact(&stream[start..][..300], 32, 0), machine.surprises),
            (1.0, 1),
            "at {start}"
        );
    }
}

#[test]
fn a_nest_is_learning_only_while_it_is_surprised_and_not_for_ever() {
    let mut machine = Machine::of(&forerun_model::fit(&tetrahedra(12)).parametric().unwrap(), 32);
    let mut is_learning_after = |stream: &[u64]| {
        machine.prefetches(stream);
        machine.runtime().review().learning
    };
    let stream = tetrahedra(20);
    assert!(is_learning_after(&stream[..8000]) && !is_learning_after(&stream[8000..9000]));
    assert!(!is_learning_after(&scattered(30_000, 1)));
}

#[test]
fn a_nest_is_bound_after_a_stretch_of_noise() {
    let triangle = rows(200, |row| (row << 16, 192, 8 + row));
    let mut machine = Machine::of(&forerun_model::fit(&triangle).parametric().unwrap(), 16);
    machine.prefetches(&scattered(10_000, 1));
    assert_eq!(machine.exact(&triangle, 16, triangle.len() / 2), 1.0);
}

/// Each iteration becomes several accesses, at uneven offsets from its address.
fn in_periods(stream: &[u64], period: u64) -> Vec<u64> {
    stream.iter().flat_map(|start| (0..period).map(move |place| start + 8 * (place.pow(5) % 97))).collect()
}

#[test]
fn a_random_nest_is_bound_with_a_period_and_from_any_position_in_it() {
    let mut inexact = Vec::new();
    for seed in 0..60 {
        let (shape, period) = (random_nest::Shape::new(seed), 3 + seed % 5);
        let nest = Parametric { period: Parameter(period as i64), ..shape.nest() };
        let stream = in_periods(&shape.addresses(seed + 1), period);
        let (stream, distance) = (&stream[seed as usize..], (1 + seed).next_multiple_of(period));
        if stream.len() < 4000 {
            continue;
        }
        let prefetches = Machine::of(&nest, distance).prefetches(stream);
        let mut native = Odometer::new(forerun_codegen::nest::shape(&nest), distance);
        assert!(stream.iter().map(|&live| native.step(live).1).eq(prefetches.iter().copied()), "{shape:?}");
        let last_quarter = prefetches.iter().zip(&stream[distance as usize..]).skip(stream.len() * 3 / 4);
        inexact.push(last_quarter.into_iter().any(|(prefetched, due)| prefetched != due));
    }
    assert!(inexact.len() >= 20 && inexact.iter().filter(|&&it| it).count() <= 1, "{inexact:?}");
}

#[test]
fn a_deep_nest_takes_its_period_from_the_run_and_keeps_its_place_across_a_gap() {
    let triangle = |period| in_periods(&rows(120, |row| (row << 20, 1024, 8 + row)), period);
    let nest = forerun_model::fit(&triangle(7)).parametric().unwrap();
    assert_eq!((nest.period.value(), nest.loops.len()), (7, 2));
    let (stream, mut machine) = (triangle(5), Machine::of(&nest, 40));
    assert_eq!(machine.exact(&stream[..10_000], 40, 3000), 1.0);
    machine.runtime().resume();
    assert_eq!(machine.exact(&stream[10_703..], 40, 520), 1.0);
}

#[test]
fn phases_are_crossed_when_they_come_again() {
    let pass = rows(5, |phase| ((phase * phase) << 30, 328 + 400 * (phase * 3 % 5), 300 + 7 * phase * phase));
    let nest = Parametric { phases: Parameter(2), ..Parametric::cycle(Parameter(1), vec![Parameter(64)]) };
    assert_eq!(Machine::of(&nest, 32).exact(&pass.repeat(5), 32, 2 * pass.len()), 1.0);
}

#[test]
fn a_new_period_costs_little() {
    let phase = |p: u64| rows(80_000 / (3 + p), move |r| ((p << 32) + r * (5000 + 64 * p), 128 << p, 3 + p));
    let stream: Vec<_> = (0..4).flat_map(phase).collect();
    assert!(Machine::cycle(3, 1, 32).covered(&stream, 48, 100) > 0.85);
}

#[test]
fn walks_that_end_within_a_period_cost_little() {
    for length in [700, 3001, 5002, 9001, 20_002, 40_000] {
        let stream = interleaved(&[448, 704, 1088], length, 1).repeat(240_000 / length);
        let covered = Machine::cycle(3, 3, 32).covered(&stream, 48, 100);
        assert!(covered > 0.97 - 40.0 / length as f64, "{covered} in walks of {length}");
    }
}

#[test]
fn slopes_find_their_places_again_after_accesses_went_by_unseen() {
    let (stream, mut machine) = (interleaved(&[448, 704, 1088], 20_000, 1), Machine::cycle(3, 3, 32));
    machine.prefetches(&stream[..10_000]);
    machine.runtime().resume();
    assert_eq!(machine.exact(&stream[10_001..], 33, 100), 1.0);
}

#[test]
fn an_offset_serves_lists_with_holes() {
    let mut next = random(3);
    let holes: Vec<_> = (0..20_000).filter(|_| next(10) > 0).map(|i| BASE + 200 * i).collect();
    assert!(Machine::cycle(1, 1, 32).covered(&holes, 128, 1000) > 0.85);
}

#[test]
fn holes_at_random_are_taken_for_no_period_and_make_reviews_no_more_frequent() {
    for seed in 0..8 {
        let mut next = random(2 * seed);
        let holes: Vec<_> = (0..100_000).filter(|_| next(7) > 0).map(|i| BASE + 128 * i).collect();
        let mut machine = Machine::cycle(1, 1, 16);
        machine.prefetches(&holes);
        assert!(machine.reviews < 40, "{} reviews with seed {seed}", machine.reviews);
    }
}

#[test]
fn a_second_walk_is_replayed_exactly() {
    let list = scattered(30_000, 1);
    let stream = [&list[..], &list].concat();
    assert_eq!(
        Machine::replaying(1 << 24, 16).exact(&stream[..stream.len() - 20], 16, list.len() + 400),
        1.0
    );
}

#[test]
fn replay_finds_its_place_after_edits() {
    let (mut list, mut spare, mut next, mut stream) =
        (scattered(10_000, 1), scattered(2000, 2), random(5), Vec::new());
    for _ in 0..12 {
        stream.extend(&list);
        for _ in 0..20 {
            list.remove(next(9000) as usize);
            list.insert(next(9000) as usize, spare.pop().unwrap());
            let moved = list.remove(next(9000) as usize);
            list.insert(next(9000) as usize, moved);
        }
    }
    assert!(Machine::replaying(1 << 24, 16).covered(&stream, 64, 10_000) > 0.88);
}

#[test]
fn replay_keeps_several_structures_in_any_order() {
    let (lists, mut next) = ((1..=6).map(|seed| scattered(3000, seed)).collect::<Vec<_>>(), random(9));
    let stream: Vec<_> =
        (0..6).chain((0..30).map(|_| next(6) as usize)).flat_map(|list| lists[list].clone()).collect();
    let mut machine = Machine::replaying(1 << 24, 16);
    assert!(machine.covered(&stream, 64, 6 * 3000) > 0.97);
    assert!(machine.replay().statistics().2 < 20_000);
}

#[test]
fn replay_stops_learning_what_never_repeats() {
    let mut machine = Machine::replaying(100_000, 16);
    machine.prefetches(&scattered(200_000, 1));
    let (hits, looked_up, entries) = machine.replay().statistics();
    assert!(hits == 0 && looked_up < 100_000 && entries <= 10_000, "{hits} {looked_up} {entries}");
}
