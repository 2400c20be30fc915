//! Plans that tests make themselves, so that they depend neither on timings nor on what is thought to pay.

use std::collections::BTreeMap;

use forerun_model::parametric::Number::{Constant, Parameter};
use forerun_model::parametric::Parametric;
use forerun_profile::plan::{self, Decision, Generator, LookAhead, Plan, Prefetch, Site};
use forerun_profile::planner::{self, Options};
use forerun_profile::program::{self, Function};
use forerun_profile::samples::Profile;

use crate::dice::Dice;
use crate::support::Project;

/// What `forerun plan` does when it is given no option.
pub const DEFAULTS: Options = Options { distance: None, governor: true };

/// The project's `profile` folder without its timings, which differ from run to run.
pub fn untimed_profile(project: &Project) -> Profile {
    let (mut profile, _) = forerun_profile::raw::read(&[project.path("profile")]).unwrap();
    profile.cycles = 0;
    for function in profile.functions.values_mut() {
        function.loops.iter_mut().for_each(|a_loop| a_loop.cycles_per_iteration = Default::default());
        function.sites.iter_mut().for_each(|site| site.latency = Default::default());
    }
    profile
}

/// What `forerun plan` makes of that profile.
pub fn untimed(project: &Project, options: Options) -> Plan {
    planner::plan(&untimed_profile(project), options)
}

/// The functions that stage 1 described in the project's `profile` folder.
pub fn trained(project: &Project) -> Vec<Function> {
    untimed_profile(project).functions.into_values().map(|samples| samples.function).collect()
}

/// A prefetch of one line, switched in the site's own loop.
pub fn prefetch(generator: Generator, distance: u32) -> Prefetch {
    Prefetch { generator, distance, lines: vec![0], write: false, governed_loop: 0, gain: Default::default() }
}

/// A plan with the prefetches that `choose` gives for each function, by access number.
pub fn plan(
    functions: &[Function],
    governor: bool,
    mut choose: impl FnMut(&Function) -> Vec<(u32, Prefetch)>,
) -> Plan {
    let site = |(access, prefetch)| Site {
        access,
        location: Default::default(),
        evidence: Default::default(),
        decision: Decision::Prefetch(prefetch),
    };
    let planned = |function: &Function| plan::Function {
        id: function.id.clone(),
        source: function.source.clone(),
        build: function.build.clone(),
        sites: choose(function).into_iter().map(site).collect(),
        scouts: Vec::new(),
        entry_gate: false,
    };
    Plan { governor, functions: functions.iter().map(planned).collect(), ..Plan::default() }
}

/// A stride that the run binds, starting from `bytes`.
pub fn stride(bytes: i64) -> Generator {
    Generator::Nest(Parametric::cycle(Parameter(1), vec![Parameter(bytes)]))
}

/// A stride that needs no runtime.
pub fn constant_stride(bytes: i64) -> Generator {
    Generator::Nest(Parametric::cycle(Constant(1), vec![Constant(bytes)]))
}

/// A step for each position of a period.
pub fn cycle(period: usize) -> Generator {
    Generator::Nest(Parametric::cycle(Parameter(period as i64), vec![Parameter(64); period]))
}

/// The nest that the library fits to some offsets.
pub fn fitted(offsets: impl IntoIterator<Item = i64>) -> Parametric {
    let addresses: Vec<_> = offsets.into_iter().map(|offset| ((1 << 44) + offset) as u64).collect();
    forerun_model::fit(&addresses).parametric().expect("the offsets are a nest")
}

/// Planes of rows that grow.
pub fn triangles() -> Generator {
    let rows = (0..20).flat_map(|i| (0..i + 8).map(move |j| 9000 * i + 128 * j));
    Generator::Nest(fitted(rows).in_a_loop())
}

/// The generators that keep state in the runtime.
pub fn stateful() -> [Generator; 4] {
    [Generator::Replay, triangles(), cycle(3), stride(64)]
}

/// A governed plan that gives each site each look-ahead, a scout, and the next of the generators with state, and each
/// function an entry gate.
pub fn everything(functions: &[Function]) -> Plan {
    let mut stateful = stateful().into_iter().cycle();
    let mut plan = plan(functions, true, |function| {
        let mut prefetches = Vec::new();
        for site in &function.sites {
            let variants = [
                (LookAhead::OwnLoop, 16),
                (LookAhead::AcrossInvocations, 5),
                (LookAhead::Row { inner_trips: 4 }, 3),
                (LookAhead::Row { inner_trips: 21 }, 20),
            ];
            let look_aheads =
                variants.map(|(variant, distance)| prefetch(Generator::LookAhead(variant), distance));
            let all = look_aheads.into_iter().chain(stateful.next().map(|generator| prefetch(generator, 8)));
            let others = [Generator::Children, Generator::Scout { row: site.access % 2 == 0 }]
                .map(|it| prefetch(it, 1));
            prefetches.extend(all.chain(others).map(|prefetch| (site.access, prefetch)));
        }
        prefetches
    });
    add_scouts(&mut plan, functions, &mut Dice(0), |_| true);
    plan.functions.iter_mut().for_each(|function| function.entry_gate = true);
    plan
}

/// Gives every function a companion, and the loops that `is_wanted` picks a scout. They follow every call.
fn add_scouts(
    plan: &mut Plan,
    functions: &[Function],
    dice: &mut Dice,
    mut is_wanted: impl FnMut(&mut Dice) -> bool,
) {
    for (planned, function) in plan.functions.iter_mut().zip(functions) {
        let mut follow = |call: &program::Call| {
            let fits = |it: &&Function| {
                it.signature == call.signature
                    && call.callee.as_ref().map_or(it.address_taken, |name| *name == it.id.name)
            };
            // The names of one random program end alike.
            let number = function.id.name.trim_start_matches(char::is_alphabetic);
            let callee = functions
                .iter()
                .filter(fits)
                .max_by_key(|it| it.id.name.ends_with(&format!("_{number}")))?
                .id
                .clone();
            // A plan that withholds an argument must not make a companion read through garbage.
            let arguments = if dice.one_in(8) { dice.below(8) as u32 } else { u32::MAX };
            Some(plan::Call { number: call.number, callee, arguments, fetches: true })
        };
        let calls: Vec<_> = function.calls.iter().filter_map(&mut follow).collect();
        let scout = plan::Scout {
            driver: None,
            sites: function.sites.iter().map(|it| it.access).collect(),
            calls,
            result: true,
        };
        for in_loop in 0..function.loops.len() as u32 {
            let driver = plan::Driver {
                in_loop,
                lanes: dice.pick(&[1, 2, 7, 32, plan::MAX_LANES]),
                ..Default::default()
            };
            planned
                .scouts
                .extend(is_wanted(dice).then(|| plan::Scout { driver: Some(driver), ..scout.clone() }));
        }
        planned.scouts.push(scout);
    }
}

/// A plan that asks for every look-ahead that the pass might accept, and for other generators at random.
pub fn forced(functions: &[Function], governor: bool, seed: u64) -> Plan {
    let dice = &mut Dice(seed);
    let mut plan = plan(functions, governor, |function| force(function, dice));
    plan.fixed_distance = dice.one_in(3);
    add_scouts(&mut plan, functions, dice, |dice| dice.one_in(2));
    // A look-ahead's guards depend on how long training found its loop.
    for site in plan.functions.iter_mut().flat_map(|function| &mut function.sites) {
        site.evidence.trips = dice.pick(&[4, 100, 100_000]);
    }
    plan.functions.iter_mut().for_each(|function| function.entry_gate = dice.one_in(2));
    plan
}

fn force(function: &Function, dice: &mut Dice) -> Vec<(u32, Prefetch)> {
    const DISTANCES: [u32; 8] = [1, 2, 3, 7, 16, 61, 300, plan::MAX_DISTANCE];
    // Sites of one distance share their computation, and a function without state has no plain version.
    let (usual, has_state) = (dice.pick(&DISTANCES), dice.one_in(2));
    let mut prefetches = Vec::new();
    let last = function.sites.iter().map(|site| site.access).max().unwrap_or(0);
    for access in 0..last + 4 {
        let site = function.sites.iter().find(|site| site.access == access);
        let mut generators = Vec::new();
        for outer in 0..if site.is_some() { 3 } else { 1 } {
            let inner_trips = dice.pick(&[0, 2, 5, 7, plan::MAX_INNER_TRIPS]);
            generators.push(Generator::LookAhead(match outer {
                0 => dice.pick(&[LookAhead::OwnLoop, LookAhead::OwnLoop, LookAhead::AcrossInvocations]),
                1 => dice.pick(&[LookAhead::RowStart { outer }, LookAhead::Row { inner_trips }]),
                _ => LookAhead::RowStart { outer },
            }));
        }
        // Asking for a loop further out would move every switch there.
        let depth = site.map_or(1, |site| 1 + site.look_aheads.len());
        generators.truncate(if dice.one_in(8) { 3 } else { depth.min(1 + dice.below(5)) });
        if site.is_some() && dice.one_in(3) {
            let bytes = dice.pick(&[0, 8, -24, 4096, i64::MAX, i64::MIN]);
            let period = dice.pick(&[1, 3, 100]);
            let others =
                [constant_stride(bytes), stride(bytes), cycle(period), triangles(), Generator::Replay];
            generators.push(dice.pick(if has_state { &others } else { &others[..1] }));
        }
        generators.extend(dice.one_in(2).then(|| Generator::Scout { row: dice.one_in(2) }));
        generators.extend(dice.one_in(2).then_some(Generator::Children));
        for generator in generators {
            let distance = if dice.one_in(4) { dice.pick(&DISTANCES) } else { usual };
            let lines = dice.pick(&[&[0][..], &[0], &[0], &[-64, 1], &[i64::MIN, i64::MAX]]).to_vec();
            let governed_loop = if dice.one_in(12) { dice.pick(&[1, 2, u32::MAX]) } else { 0 };
            let write = dice.one_in(4);
            prefetches
                .push((access, Prefetch { lines, write, governed_loop, ..prefetch(generator, distance) }));
        }
    }
    prefetches
}

/// The functions in a module's text, by name, each with the parts that were moved out of it.
pub fn definitions(ir: &str) -> BTreeMap<&str, String> {
    let mut functions = BTreeMap::<_, String>::new();
    for body in ir.split("\ndefine ").skip(1).filter_map(|text| text.split("\n}\n").next()) {
        let name = body.split_once('@').unwrap().1.split(['.', '(']).next().unwrap();
        functions.entry(name).or_default().push_str(body);
    }
    functions
}

/// Whether a definition prefetches.
pub fn prefetches(body: &str) -> bool {
    body.contains("@llvm.prefetch")
}

/// Whether a definition reads the program's memory ahead of time.
pub fn loads_ahead(body: &str) -> bool {
    body.lines().any(|line| line.contains("load volatile") && line.contains("!nosanitize"))
}

/// Builds `source` with a plan, into an object of the same stem, and gives the optimised module's text.
pub fn compile(project: &Project, flags: &str, plan: &str, source: &str) -> String {
    let stem = source.split('.').next().unwrap();
    project.ok(&format!(
        "forerun-cc {flags} -fforerun-use={plan} -fforerun-strict -S -emit-llvm {source}
         $CLANG {flags} -Xclang -disable-llvm-passes -c {stem}.ll"
    ));
    project.read(&format!("{stem}.ll"))
}
