//! The planner on made-up profiles of one loop.

use super::*;
use crate::plan::{self, Decision, Generator, Prefetch, Reason, Role};
use crate::program::{Function, FunctionId, LookAhead, Loop, Motion, Site};
use crate::samples::{Access, Burst, FunctionSamples, Histogram, LoopSamples, SiteSamples};

const BASE: u64 = 0x5555_0000_0000;
const GOVERNED: Options = Options { distance: None, governor: true };

fn scattered(t: u64) -> u64 {
    let mixed = (t + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    BASE + ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 44) * 64
}

fn chased() -> Site {
    Site { motion: Motion::Chased, extent: (0, 8), ..Site::default() }
}

fn computed(depth: u32, feeders: &[u32]) -> Site {
    let look_ahead = LookAhead { depth, feeders: feeders.into(), ..LookAhead::default() };
    let motion = if depth == 0 { Motion::Stride(4) } else { Motion::Other };
    Site { motion, look_aheads: vec![look_ahead], ..chased() }
}

/// An address for each run and iteration.
type Addresses<'a> = &'a dyn Fn(u64, u64) -> u64;

/// One long loop, whose sites all miss.
fn profile(runs: u64, sites: &[(Site, Addresses)]) -> Profile {
    let burst = |run: u64| {
        let iteration = |t| (0..).zip(sites).map(move |(site, (_, at))| Access { site, address: at(run, t) });
        Burst { run, iterations: 3000, accesses: (0..3000).flat_map(iteration).collect(), ..Burst::default() }
    };
    let mut latency = Histogram::default();
    latency.add_times(300, 100);
    let function = Function {
        id: FunctionId { name: "walk".into(), ..FunctionId::default() },
        loops: vec![Loop { instructions: 12, ..Loop::default() }],
        sites: (0..).zip(sites).map(|(access, (site, _))| Site { access, ..site.clone() }).collect(),
        ..Function::default()
    };
    let bursts = (0..runs).map(burst).collect();
    let samples = FunctionSamples {
        loops: vec![LoopSamples { iterations: 1_000_000, entries: 10, bursts, ..LoopSamples::default() }],
        sites: vec![SiteSamples { latency, ..SiteSamples::default() }; sites.len()],
        function,
        ..FunctionSamples::default()
    };
    Profile { functions: [(samples.function.id.clone(), samples)].into(), runs, ..Profile::default() }
}

fn sites_of(profile: &Profile, options: Options) -> Vec<plan::Site> {
    plan(profile, options).functions.remove(0).sites
}

fn prefetch(site: &plan::Site) -> &Prefetch {
    let Decision::Prefetch(prefetch) = &site.decision else { panic!("{site:?}") };
    prefetch
}

fn choice_for(site: Site, at: impl Fn(u64) -> u64) -> Result<Generator, Reason> {
    match sites_of(&profile(1, &[(site, &|_, t| at(t))]), GOVERNED).remove(0).decision {
        Decision::Prefetch(prefetch) => Ok(prefetch.generator),
        Decision::Refused(reason) => Err(reason),
        Decision::SharedWith(_) => panic!("there is one site"),
    }
}

/// The period and the steps of a site's cycle.
fn cycle_for(at: impl Fn(u64) -> u64) -> (i64, Vec<i64>) {
    let choice = choice_for(chased(), at);
    let Ok(Generator::Nest(nest)) = &choice else { panic!("{choice:?}") };
    (nest.period.value(), nest.steps().expect("a cycle").iter().map(|step| step.value()).collect())
}

#[test]
fn each_shape_gets_its_generator() {
    assert_eq!(cycle_for(|t| BASE - 120 * t), (1, vec![-120]));
    assert_eq!(cycle_for(|t| BASE + t / 7 * 6208 + t % 7 * 320), (7, vec![6208]));
    let slopes = |t: u64| BASE + ((t % 3) << 30) + t / 3 * [448, 704, 1088][t as usize % 3];
    assert_eq!(cycle_for(slopes), (3, vec![448, 704, 1088]));
    let two_arrays = |t: u64| BASE + t % 2 * 4656 + t / 2 * [208, 560][t as usize % 2];
    assert_eq!(cycle_for(two_arrays), (2, vec![208, 560]));
    assert_eq!(cycle_for(|t| BASE + 128 * (t + t / 9 + t.isqrt())).1.len(), 1);
    let triangle: Vec<_> =
        (3..100).flat_map(|row| (0..row).map(move |i| BASE + 192 * (row * 500 - i))).collect();
    for skipped in [0, 1900] {
        let choice = choice_for(chased(), |t| triangle[t as usize + skipped]);
        let Ok(Generator::Nest(nest)) = &choice else { panic!("{choice:?}") };
        assert_eq!(nest.loops.last().unwrap().slopes.last().map(|it| it.value()), Some(1), "{nest:?}");
    }
    // A small list walked again and again has a period too, but a large one will not.
    assert_eq!(choice_for(chased(), |t| scattered(t % 300)), Ok(Generator::Replay));
    // Among a few addresses, nearly any offset leads to one that comes soon.
    assert_eq!(choice_for(chased(), |t| BASE + 256 * ((t % 41).pow(3) % 41)), Ok(Generator::Replay));
    assert_eq!(choice_for(chased(), |t| BASE + scattered(t) / 64 % 400 * 4), Err(Reason::Unpredictable));
}

#[test]
fn each_refusal_has_its_reason() {
    let unsafe_look_ahead = LookAhead { depth: 2, could_fault: true, ..LookAhead::default() };
    assert_eq!(choice_for(computed(0, &[]), |t| BASE + 32 * t), Err(Reason::HardwareCovers));
    assert_eq!(choice_for(chased(), |t| BASE + 48 * t), Err(Reason::HardwareCovers));
    assert_eq!(choice_for(chased(), scattered), Err(Reason::Unpredictable));
    let mut table = profile(1, &[(Site { footprint: Some(4096), ..computed(1, &[]) }, &|_, t| scattered(t))]);
    take_cycles(&mut table, 0, 10);
    assert_eq!(sites_of(&table, GOVERNED)[0].decision, Decision::Refused(Reason::FitsCache));
    assert_eq!(
        choice_for(Site { look_aheads: vec![unsafe_look_ahead], ..chased() }, scattered),
        Err(Reason::CouldFault)
    );
}

#[test]
fn each_level_of_a_chain_runs_ahead_of_the_one_it_feeds() {
    let chain = profile(
        1,
        &[
            (computed(0, &[]), &|_, t| BASE + 32 * t),
            (computed(1, &[0]), &|_, t| scattered(t)),
            (computed(2, &[0, 1]), &|_, t| scattered(t + 9999)),
        ],
    );
    let sites = sites_of(&chain, Options { distance: Some(3), governor: true });
    assert_eq!(sites[0].decision, Decision::Refused(Reason::HardwareCovers));
    assert_eq!((prefetch(&sites[1]).distance, prefetch(&sites[2]).distance), (6, 3));
}

#[test]
fn an_object_gets_one_prefetch_for_each_line_with_write_intent() {
    let object = profile(
        1,
        &[
            (Site { extent: (0, 40), ..computed(1, &[]) }, &|_, t| scattered(t)),
            (computed(1, &[]), &|_, t| scattered(t) + 48),
            (Site { writes: true, ..computed(1, &[]) }, &|_, t| scattered(t) + 200),
        ],
    );
    let sites = sites_of(&object, GOVERNED);
    assert_eq!((&prefetch(&sites[0]).lines[..], prefetch(&sites[0]).write), (&[0, 200][..], true));
    assert!(sites[1..].iter().all(|site| site.decision == Decision::SharedWith(0)));
}

#[test]
fn several_runs_tell_constants_from_parameters() {
    let rows = |run: u64, t: u64| BASE + t / 5 * (4160 + 640 * run) + t % 5 * 320;
    let roles = |runs| {
        let numbers = sites_of(&profile(runs, &[(chased(), &rows)]), GOVERNED).remove(0).evidence.numbers;
        numbers.into_iter().map(|number| (number.values, number.role)).collect::<Vec<_>>()
    };
    assert_eq!(
        roles(2),
        [(vec![5], Role::Constant), (vec![320], Role::Constant), (vec![4160, 4800], Role::Parameter)]
    );
    assert!(roles(1).iter().all(|(_, role)| *role == Role::Untested));
}

#[test]
fn without_the_governor_only_a_parameter_is_bound_at_run_time() {
    let is_constant = |step: u64| {
        let strided = profile(2, &[(chased(), &|run, t| BASE + (192 + step * run) * t)]);
        let sites = sites_of(&strided, Options { distance: None, governor: false });
        let Generator::Nest(nest) = &prefetch(&sites[0]).generator else { panic!("{sites:?}") };
        nest.steps().unwrap()[0].is_constant()
    };
    assert!(is_constant(0) && !is_constant(64));
}

#[test]
fn unrolled_copies_are_shown_as_one_nest() {
    let rows: Vec<_> = (0..3).map(|row: u64| move |_: u64, t: u64| BASE + 128 * t + 32 * row).collect();
    let copies: Vec<_> = rows.iter().map(|at| (chased(), at as Addresses)).collect();
    for site in sites_of(&profile(1, &copies), GOVERNED) {
        let expected = ["    128*t1 + 32*t2 + offset", "// 3 unrolled copies of this access, read as one"];
        assert_eq!(site.evidence.nest[2..], expected);
    }
}

#[test]
fn a_nest_that_says_nothing_is_not_shown() {
    let evidence = |at: Addresses| sites_of(&profile(1, &[(chased(), at)]), GOVERNED).remove(0).evidence;
    let lingering = evidence(&|_, t| scattered((t + t.isqrt()) / 9));
    assert_eq!((lingering.nest, lingering.repeat_percent), (vec![], 0));
}

#[test]
fn a_walk_longer_than_a_burst_shows_how_much_of_it_repeats() {
    let mut long = profile(1, &[(chased(), &|_, t| scattered(t))]);
    let repeats = &mut long.functions.values_mut().next().unwrap().sites[0].repeats;
    (repeats.marks, repeats.in_order) = (200, 180);
    assert_eq!(sites_of(&long, GOVERNED)[0].evidence.repeat_percent, 90);
}

#[test]
fn a_plan_does_not_depend_on_where_memory_lies() {
    let at = |base: u64| {
        plan(&profile(1, &[(chased(), &|_, t| base + t / 4 * 9000 + t % 4 * 512)]), GOVERNED).to_json()
    };
    assert_eq!(at(BASE), at(BASE + (77 << 20)));
    assert!(plan(&Profile::default(), GOVERNED).functions.is_empty());
}

#[test]
fn a_loop_too_large_to_copy_is_left_alone() {
    let mut huge = profile(1, &[(chased(), &|_, t| BASE + 192 * t)]);
    huge.functions.values_mut().for_each(|samples| samples.function.loops[0].instructions = 20_000);
    assert_eq!(sites_of(&huge, GOVERNED)[0].decision, Decision::Refused(Reason::CodeSize));
}

fn only_function(profile: &mut Profile) -> &mut FunctionSamples {
    profile.functions.values_mut().next().unwrap()
}

fn take_cycles(profile: &mut Profile, site: usize, cycles: u64) {
    let latency = &mut only_function(profile).sites[site].latency;
    *latency = Histogram::default();
    latency.add_times(cycles, 100);
}

/// Makes every invocation of a loop, in its counts and in its bursts, so many iterations long.
fn take_trips(sampled: &mut LoopSamples, trips: u64) {
    sampled.entries = sampled.iterations / trips;
    for burst in &mut sampled.bursts {
        let each = burst.accesses.len() / burst.iterations as usize * trips as usize;
        burst.entries = (0..burst.accesses.len() as u32).step_by(each).collect();
    }
}

#[test]
fn a_short_loop_must_stall_longer_than_it_takes_to_enter() {
    let decision = |trips| {
        let site = Site { footprint: Some(1 << 19), ..chased() };
        let mut profile = profile(1, &[(site, &|_, t| BASE + 136 * t)]);
        take_trips(&mut only_function(&mut profile).loops[0], trips);
        take_cycles(&mut profile, 0, 70);
        sites_of(&profile, GOVERNED).remove(0).decision
    };
    assert_eq!(decision(1), Decision::Refused(Reason::EnteredTooOften));
    assert!(matches!(decision(500), Decision::Prefetch(_)));
}

#[test]
fn a_gate_may_add_only_a_small_share_of_the_instructions() {
    let mut profile = profile(1, &[(chased(), &|_, t| BASE + 4160 * t)]);
    take_trips(&mut only_function(&mut profile).loops[0], 2);
    assert_eq!(sites_of(&profile, GOVERNED)[0].decision, Decision::Refused(Reason::EnteredTooOften));
}

#[test]
fn a_site_whose_generator_costs_as_much_as_it_hides_is_refused() {
    let decision = |instructions| {
        let look_aheads = vec![LookAhead { depth: 1, instructions, ..LookAhead::default() }];
        let profile = profile(1, &[(Site { look_aheads, ..computed(1, &[]) }, &|_, t| scattered(t))]);
        sites_of(&profile, GOVERNED).remove(0).decision
    };
    assert!(matches!(decision(20), Decision::Prefetch(_)));
    assert_eq!(decision(1000), Decision::Refused(Reason::CostsMore));
}

#[test]
fn a_recursion_is_the_region_only_if_it_has_a_prefetch_of_its_own() {
    let region = |step: u64| {
        let inner = Site {
            in_loop: 1,
            look_aheads: vec![LookAhead { in_loop: 1, depth: 1, ..LookAhead::default() }],
            ..computed(1, &[])
        };
        let mut profile =
            profile(1, &[(chased(), &|_, t| BASE / 2 + step * t), (inner, &|_, t| scattered(t))]);
        let samples = only_function(&mut profile);
        samples.function.loops.push(Loop { parent: Some(0), instructions: 12, ..Loop::default() });
        (samples.function.loops[0].recursion, samples.function.loops[0].recurses) = (true, true);
        samples.loops.push(LoopSamples { entries: 10_000, ..samples.loops[0].clone() });
        samples.loops[0].bursts = vec![Burst { iterations: 3000, ..Burst::default() }];
        prefetch(&sites_of(&profile, GOVERNED)[1]).governed_loop
    };
    assert_eq!([8, 192].map(region), [0, 1]);
}

#[test]
fn a_long_inner_loop_is_its_own_region_however_seldom_it_is_entered() {
    let region = |entries: u64| {
        let inner = Site { in_loop: 1, ..chased() };
        let mut profile =
            profile(1, &[(chased(), &|_, t| BASE / 2 + 192 * t), (inner, &|_, t| BASE + 320 * t)]);
        let samples = only_function(&mut profile);
        samples.function.loops.push(Loop { parent: Some(0), instructions: 12, ..Loop::default() });
        samples.loops.push(LoopSamples { iterations: 9_000_000, entries, ..samples.loops[0].clone() });
        samples
            .loops
            .iter_mut()
            .zip(0..)
            .for_each(|(a_loop, site)| a_loop.bursts[0].accesses.retain(|it| it.site == site));
        prefetch(&sites_of(&profile, GOVERNED)[1]).governed_loop
    };
    assert_eq!([100, 100_000].map(region), [0, 1]);
}

#[test]
fn an_object_that_could_straddle_two_lines_gets_both_unless_it_is_aligned() {
    let lines = |offset: u64| {
        let site = Site { extent: (0, 24), ..computed(1, &[]) };
        let at = |_, t| scattered(t) + offset * (t % 2);
        prefetch(&sites_of(&profile(1, &[(site, &at)]), GOVERNED)[0]).lines.clone()
    };
    assert_eq!((lines(0), lines(32)), (vec![0], vec![0, 23]));
}

#[test]
fn an_outer_loop_that_fetches_whole_rows_looks_less_far() {
    let distance = |trips: u64| {
        let own = LookAhead { in_loop: 1, depth: 1, ..LookAhead::default() };
        let outer = LookAhead { in_loop: 0, depth: 2, ..LookAhead::default() };
        let site = Site { in_loop: 1, look_aheads: vec![own, outer], ..computed(1, &[]) };
        let mut profile = profile(1, &[(site, &|_, t| scattered(t))]);
        let samples = only_function(&mut profile);
        samples.function.loops.push(Loop { parent: Some(0), instructions: 4, ..Loop::default() });
        let iterations = trips * 1_000_000;
        samples.loops.push(LoopSamples { iterations, ..samples.loops[0].clone() });
        take_trips(&mut samples.loops[1], trips);
        samples.loops[0].bursts = vec![Burst { iterations: 3000, ..Burst::default() }];
        let sites = sites_of(&profile, GOVERNED);
        assert!(
            matches!(prefetch(&sites[0]).generator, Generator::LookAhead(plan::LookAhead::Row { .. })),
            "{sites:?}"
        );
        prefetch(&sites[0]).distance
    };
    assert_eq!([2, 4, 8].map(distance), [16, 8, 4]);
}

#[test]
fn a_site_that_skips_lines_is_mostly_followed_by_the_hardware_if_others_read_them() {
    let irregular = |other_offset: u64| {
        let sites: [(Site, Addresses); 2] =
            [(chased(), &|_, t| BASE + 128 * t), (chased(), &|_, t| BASE + 128 * t + other_offset)];
        let profile = profile(1, &sites);
        streams::discount(Heat::new(profile.functions.values().next().unwrap())).sites[0].irregular
    };
    assert_eq!([64, 8, 1 << 30].map(irregular), [0.125, 1.0, 1.0]);
}

#[test]
fn the_first_block_of_each_row_is_left_to_the_loop_that_reads_the_rest() {
    let decision = |inner_step: u64| {
        let mut profile = profile(1, &[(computed(0, &[]), &|_, row| BASE + 512 * row)]);
        let samples = profile.functions.values_mut().next().unwrap();
        let rest = (0..3000).flat_map(|row| (1..8).map(move |k| BASE + 512 * row + inner_step * k));
        let accesses = rest.map(|address| Access { site: 1, address }).collect();
        let bursts = vec![Burst { iterations: 21_000, accesses, ..Burst::default() }];
        samples.function.loops.push(Loop { parent: Some(0), instructions: 5, ..Loop::default() });
        samples.function.sites.push(Site { in_loop: 1, access: 1, ..chased() });
        samples.loops.push(LoopSamples {
            iterations: 7_000_000,
            entries: 1_000_000,
            bursts,
            ..Default::default()
        });
        samples.sites.push(SiteSamples::default());
        sites_of(&profile, GOVERNED).remove(0).decision
    };
    assert_eq!(decision(64), Decision::Refused(Reason::HardwareCovers));
    assert!(matches!(decision(16), Decision::Prefetch(_)));
}
