//! Finds the loops that could run a scout for each site: in its own function, or up a chain of calls.
//!
//! Calls are known from the code alone. How much of a function's work a caller accounts for follows from counts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rayon::prelude::*;

use super::Options;
use super::cost::{self, MARGIN, hardly_stalls};
use super::heat::{Heat, INSTRUCTIONS_PER_CYCLE};
use super::walks::{self, LINE};
use crate::plan::MAX_LANES;
use crate::program::{Call, Motion, Scouting};

/// The iterations of a batch. Fewer leave miss buffers idle as lanes end; more gain nothing.
const LANES: u32 = 32;
/// Those where each batch may have to ask the kernel what is readable, which more lanes then share.
const LANES_WHEN_ASKING: u32 = 128;
/// The share of a site's stalls that a scout hides at best: its own lanes still wait, together.
const OVERLAP: f64 = 0.8;
/// How likely a guess is to be right.
const GUESS: f64 = 0.75;
/// The instructions that queue a lane and take it up again, and those that start and end a batch.
const STAGE_INSTRUCTIONS: f64 = 12.0;
const BATCH_INSTRUCTIONS: f64 = 150.0;
/// Those that it takes to ask the kernel again what is readable, after memory may have been released.
const ASKING_INSTRUCTIONS: f64 = 3000.0;
/// The most calls from a driver down to a site, or to a result.
const DEEPEST: usize = 4;

/// A function's position among the heats.
pub type FunctionIndex = usize;
/// A loop of some function, and whether its scout runs one iteration alone.
pub type DriverId = (FunctionIndex, usize, bool);

/// The way from one driver to a site.
#[derive(Clone, Debug)]
pub struct Route {
    pub driver: DriverId,
    /// What each function on the way has to do for it, the driver's included.
    pub legs: Vec<Leg>,
    /// The share of the site's stalls that it hides, and the instructions that it runs in all.
    pub coverage: f64,
    pub instructions: f64,
}

/// One function's part in a route.
#[derive(Clone, Debug, Default)]
pub struct Leg {
    pub function: FunctionIndex,
    pub is_driver: bool,
    /// The sites that it loads from.
    pub feeders: Vec<u32>,
    /// The calls that it follows: the number, the function, the arguments passed, and whether it leads to the site.
    pub calls: Vec<(u32, FunctionIndex, u32, bool)>,
    /// Whether it has to compute the function's result.
    pub result: bool,
}

/// A route that has not come to its driver yet.
#[derive(Clone)]
struct Partial {
    legs: Vec<Leg>,
    coverage: f64,
    /// The instructions of each lane, and the lanes that a call of the outermost function so far makes at the site's.
    setup: f64,
    fan_out: f64,
}

struct Search<'a> {
    heats: &'a [Heat<'a>],
    callees: HashMap<(FunctionIndex, u32), FunctionIndex>,
    /// The sites that are taken to be in a scout.
    members: BTreeSet<(FunctionIndex, usize)>,
    callers: HashMap<FunctionIndex, BTreeMap<FunctionIndex, Vec<&'a Call>>>,
}

/// The site that routes are sought for.
struct Goal {
    function: FunctionIndex,
    site: usize,
    stall: f64,
}

/// Sets each site's `routes` and `lacks_a_result`.
///
/// Sites share the code of a scout, so what one costs depends on which others are in it. All start in, and those
/// that would do better by another strategy, or by none, leave until the rest agree.
pub fn find(heats: &mut [Heat], options: Options) {
    let mut search = Search::new(heats);
    let sites = heats.iter().enumerate().flat_map(|(function, heat)| {
        let stalling =
            heat.sites.iter().enumerate().filter(|(site, it)| !hardly_stalls(heat, *site, it.hideable));
        stalling.map(move |(site, it)| Goal { function, site, stall: it.hideable })
    });
    let goals: Vec<_> = sites.collect();
    search.members = goals.iter().map(|goal| (goal.function, goal.site)).collect();
    let with_rival = |goal: &Goal| {
        let rival = || {
            cost::choose(&heats[goal.function], goal.site, goal.stall, options)
                .map_or(0.0, |it| it.net(goal.stall))
        };
        (search.value(goal, &search.routes(goal)) > 0.0).then(rival)
    };
    let rivals: Vec<_> = goals.par_iter().map(with_rival).collect();
    loop {
        let stays = |(goal, rival): &(&Goal, &Option<f64>)| {
            search.members.contains(&(goal.function, goal.site))
                && rival.is_some_and(|it| search.value(goal, &search.routes(goal)) > it)
        };
        let members: BTreeSet<_> =
            goals.iter().zip(&rivals).filter(stays).map(|(goal, _)| (goal.function, goal.site)).collect();
        if std::mem::replace(&mut search.members, members).len() == search.members.len() {
            break;
        }
    }
    let found: Vec<_> =
        goals.into_iter().map(|goal| (search.routes(&goal), search.lacks_a_result(&goal), goal)).collect();
    for (routes, lacks_a_result, Goal { function, site, .. }) in found {
        let site = &mut heats[function].sites[site];
        (site.routes, site.lacks_a_result) = (routes, lacks_a_result);
    }
}

/// Whether a scout fetches a site's lines once for each invocation of its loop, as a row of neighbours.
pub fn is_row(heat: &Heat, site: usize) -> bool {
    matches!(heat.site(site).motion, Motion::Stride(bytes) if bytes.unsigned_abs() < LINE)
}

/// The lanes of a driver's batch.
pub fn lanes(heat: &Heat, (id, alone): (usize, bool), forced: Option<u32>) -> u32 {
    let usual = if heat.samples.function.loops[id].releases { LANES_WHEN_ASKING } else { LANES };
    if alone { 1 } else { forced.unwrap_or(usual).clamp(2, MAX_LANES) }
}

/// The share of a way's instructions that are there for one site, and not for the sites that it loads from.
fn own_part(heat: &Heat, site: usize, way: &Scouting, is_member: impl Fn(usize) -> bool) -> f64 {
    let size = |way: &Scouting| {
        f64::from(way.setup) + heat.loop_of(site).mean_trips.min(LANES.into()) * f64::from(way.instructions)
    };
    let others = way.feeders.iter().map(|&it| it as usize).filter(|&it| it != site && is_member(it));
    let ways = others.filter_map(|feeder| {
        Some((feeder, heat.site(feeder).scouting.iter().find(|it| it.in_loop == way.in_loop)?))
    });
    // Sites of one inner loop that load from each other have one slice, and pay for it by what they gain.
    let (mutual, earlier): (Vec<_>, Vec<_>) = ways.partition(|(_, it)| it.feeders.contains(&(site as u32)));
    let shared = earlier.into_iter().map(|(_, it)| size(it)).fold(0.0, f64::max);
    let stall = |site: usize| heat.sites[site].hideable;
    (1.0 - shared / size(way).max(1.0)).max(0.0) * stall(site)
        / (stall(site) + mutual.into_iter().map(|it| stall(it.0)).sum::<f64>())
}

/// How often the code directly in a loop ran, or that outside all loops.
fn runs(heat: &Heat, in_loop: Option<u32>) -> f64 {
    let loops = heat.samples.function.loops.iter().zip(&heat.samples.loops);
    let calls = loops
        .filter(|(it, _)| it.parent.is_none())
        .map(|(it, counted)| if it.body || it.recursion { counted.iterations } else { counted.entries });
    in_loop.map_or_else(|| calls.max().unwrap_or(0), |id| heat.samples.loops[id as usize].iterations) as f64
}

impl<'a> Search<'a> {
    fn new(heats: &'a [Heat<'a>]) -> Self {
        let (mut named, mut pointed_to) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (index, heat) in heats.iter().enumerate() {
            let function = &heat.samples.function;
            named.entry((&function.id.name, &function.signature)).or_default().push(index);
            if function.address_taken && runs(heat, None) > 0.0 {
                pointed_to.entry(&function.signature).or_default().push(index);
            }
        }
        let mut search =
            Self { heats, callees: HashMap::new(), callers: HashMap::new(), members: BTreeSet::new() };
        for (caller, heat) in heats.iter().enumerate() {
            for call in &heat.samples.function.calls {
                let merit = |&callee: &FunctionIndex| {
                    let (own, its) = (runs(heat, call.in_loop), runs(&heats[callee], None));
                    let unit = &heats[callee].samples.function.id.unit;
                    match call.callee {
                        Some(_) if *unit == heat.samples.function.source => f64::MAX,
                        Some(_) if !unit.is_empty() => -1.0,
                        // Of the functions that a pointer may lead to, the one that ran about as often as the call.
                        None if own > 0.0 => own.min(its) / own.max(its),
                        _ => its,
                    }
                };
                let candidates = match &call.callee {
                    Some(name) => named.get(&(name, &call.signature)),
                    None => pointed_to.get(&call.signature),
                };
                let best = candidates
                    .into_iter()
                    .flatten()
                    .copied()
                    .max_by(|one, other| merit(one).total_cmp(&merit(other)));
                if let Some(callee) = best.filter(|it| merit(it) >= 0.0) {
                    search.callees.insert((caller, call.number), callee);
                    search.callers.entry(callee).or_default().entry(caller).or_default().push(call);
                }
            }
        }
        search
    }

    fn lacks_a_result(&self, goal: &Goal) -> bool {
        let ways = &self.heats[goal.function].site(goal.site).scouting;
        !ways.is_empty() && ways.iter().all(|way| self.legs(goal.function, way, DEEPEST).is_none())
    }

    /// A function's leg for a way, then those of the companions whose results it takes. Also how likely it is to be
    /// right, and its instructions for each lane.
    fn legs(&self, function: FunctionIndex, way: &Scouting, depth: usize) -> Option<(Vec<Leg>, f64, f64)> {
        let own = Leg {
            function,
            is_driver: way.in_loop.is_some(),
            feeders: way.feeders.clone(),
            ..Leg::default()
        };
        let (mut legs, mut chance, mut setup) =
            (vec![own], GUESS.powi(way.guesses.min(8) as i32), f64::from(way.setup));
        for &number in way.needs.iter().chain(&way.uses) {
            let callee = self.callees.get(&(function, number)).filter(|_| depth > 0);
            let result = callee
                .and_then(|&callee| Some((callee, self.heats[callee].samples.function.result.as_ref()?)));
            match result
                .and_then(|(callee, result)| Some((callee, result, self.legs(callee, result, depth - 1)?)))
            {
                Some((callee, result, (mut more, its_chance, its_setup))) => {
                    legs[0].calls.push((number, callee, result.inputs, false));
                    more[0].result = true;
                    legs.extend(more);
                    (chance, setup) = (chance * its_chance, setup + its_setup + STAGE_INSTRUCTIONS);
                }
                None if way.needs.contains(&number) => return None,
                None => chance *= GUESS * GUESS,
            }
        }
        Some((legs, chance, setup))
    }

    fn value(&self, goal: &Goal, routes: &[Route]) -> f64 {
        routes
            .iter()
            .map(|it| it.coverage * goal.stall - MARGIN * it.instructions / INSTRUCTIONS_PER_CYCLE)
            .sum()
    }

    fn best(&self, goal: &Goal, options: impl Iterator<Item = Vec<Route>>) -> Vec<Route> {
        let options = options.filter(|routes| !routes.is_empty());
        options
            .max_by(|one, other| self.value(goal, one).total_cmp(&self.value(goal, other)))
            .unwrap_or_default()
    }

    fn routes(&self, goal: &Goal) -> Vec<Route> {
        let heat = &self.heats[goal.function];
        let option = |way: &Scouting| {
            let (legs, chance, setup) = self.legs(goal.function, way, DEEPEST)?;
            let reached = if is_row(heat, goal.site) {
                walks::irregular_at_starts(&heat.sites[goal.site].walks)
            } else if way.first_trip_only {
                heat.loop_of(goal.site).mean_trips.recip()
            } else {
                1.0
            };
            let own = own_part(heat, goal.site, way, |site| self.members.contains(&(goal.function, site)));
            let partial = Partial {
                legs,
                coverage: OVERLAP * chance * reached,
                setup: setup - f64::from(way.setup),
                fan_out: 1.0,
            };
            let each = own * f64::from(way.instructions) + STAGE_INSTRUCTIONS;
            let times = if is_row(heat, goal.site) { heat.loop_of(goal.site).mean_trips } else { 1.0 };
            let at_site = each * heat.sites[goal.site].accesses / times
                + own * f64::from(way.setup) * runs(heat, way.in_loop);
            Some(self.go_on(goal, (goal.function, way), way.inputs, partial, (at_site, 0)))
        };
        let mut routes = self.best(goal, heat.site(goal.site).scouting.iter().filter_map(option));
        // Callers that together claim more calls than there were share them.
        let claimed = routes.iter().map(|route| route.coverage).sum::<f64>() / OVERLAP;
        routes.iter_mut().for_each(|route| route.coverage /= claimed.max(1.0));
        routes
    }

    /// Ends a route if its last way is a loop's, and else takes it to each caller. `inputs` are what it needs there.
    fn go_on(
        &self,
        goal: &Goal,
        (function, way): (FunctionIndex, &Scouting),
        inputs: u32,
        partial: Partial,
        (at_site, depth): (f64, usize),
    ) -> Vec<Route> {
        if let Some(id) = way.in_loop {
            let is_same_each_time = inputs == 0 && !way.alone;
            return Vec::from_iter(
                (!is_same_each_time)
                    .then(|| self.end(goal, (function, id as usize, way.alone), partial, at_site))
                    .flatten(),
            );
        }
        let callers = self.callers.get(&function).into_iter().flatten().filter(|_| depth < DEEPEST);
        let through = |(&caller, calls): (&FunctionIndex, &Vec<&'a Call>)| {
            let mut spans: Vec<_> = calls
                .iter()
                .flat_map(|call| &call.ways)
                .map(|it| (it.scouting.in_loop, it.scouting.alone))
                .collect();
            spans.sort_unstable();
            spans.dedup();
            let option = |span| {
                let (way, inputs, partial) = self.step((caller, function), calls, span, inputs, &partial)?;
                Some(self.go_on(goal, (caller, way), inputs, partial, (at_site, depth + 1)))
            };
            // Loops side by side are each a driver, and of loops around each other one is.
            let top = |span: &(Option<u32>, bool)| {
                span.0.and_then(|id| self.heats[caller].around(id as usize).last())
            };
            let mut nests = BTreeMap::<_, Vec<_>>::new();
            spans.into_iter().for_each(|span| nests.entry(top(&span)).or_default().push(span));
            let further = self.best(goal, nests.remove(&None).into_iter().flatten().filter_map(option));
            let here = nests.into_values().map(|nest| self.best(goal, nest.into_iter().filter_map(option)));
            let here = here.filter(|routes| self.value(goal, routes) > 0.0).flatten().collect();
            self.best(goal, [here, further].into_iter())
        };
        callers
            .filter(|(caller, _)| partial.legs.iter().all(|leg| leg.result || leg.function != **caller))
            .flat_map(through)
            .collect()
    }

    /// Adds to a route all the calls that one span of a caller makes with the `needed` arguments.
    fn step(
        &self,
        (caller, callee): (FunctionIndex, FunctionIndex),
        calls: &[&'a Call],
        span: (Option<u32>, bool),
        needed: u32,
        partial: &Partial,
    ) -> Option<(&'a Scouting, u32, Partial)> {
        let heat = &self.heats[caller];
        let (mut next, mut inputs, mut fan_out, mut last) = (partial.clone(), 0, 0.0, None);
        let (mut setup, mut chance) = (0.0, 0.0_f64);
        for call in calls {
            let Some(way) = call.ways.iter().find(|it| (it.scouting.in_loop, it.scouting.alone) == span)
            else {
                continue;
            };
            let given = (0..u32::BITS)
                .filter(|bit| needed >> bit & 1 == 1)
                .map(|bit| *way.arguments.get(bit as usize)?);
            let given = given.collect::<Option<Vec<_>>>();
            let Some((given, (mut legs, its_chance, its_setup))) =
                given.zip(self.legs(caller, &way.scouting, DEEPEST))
            else {
                continue;
            };
            legs[0].calls.push((call.number, callee, needed, true));
            next.legs.extend(legs);
            inputs |= given.into_iter().fold(0, |all, one| all | one)
                | if span.0.is_none() { way.scouting.inputs } else { 0 };
            let is_repeated = call.in_loop != span.0 && !way.scouting.first_trip_only;
            let times = if is_repeated {
                runs(heat, call.in_loop).max(1.0) / runs(heat, span.0).max(1.0)
            } else {
                1.0
            };
            setup += its_setup
                + times * (f64::from(way.scouting.instructions) + STAGE_INSTRUCTIONS + partial.setup);
            (fan_out, chance, last) = (fan_out + times, chance.max(its_chance), Some(&way.scouting));
        }
        Some((
            last?,
            inputs,
            Partial {
                coverage: partial.coverage * chance,
                setup,
                fan_out: partial.fan_out * fan_out,
                ..next
            },
        ))
    }

    fn end(
        &self,
        goal: &Goal,
        driver @ (function, id, alone): DriverId,
        partial: Partial,
        at_site: f64,
    ) -> Option<Route> {
        let heat = &self.heats[function];
        let (described, counted) = (&heat.samples.function.loops[id], &heat.samples.loops[id]);
        let (iterations, entries) = (counted.iterations as f64, counted.entries as f64);
        // A lane of a function's own scout stands for one move of its counter, and a call may make many.
        let movers = heat
            .samples
            .function
            .loops
            .iter()
            .zip(&heat.samples.loops)
            .filter(|it| described.recursion && it.0.moves_counter);
        let moves = movers.map(|(_, it)| it.iterations as f64 / iterations.max(1.0)).fold(1.0, f64::max);
        (iterations > 0.0 && !described.hand_prefetched).then_some(())?;
        let share = match function == goal.function {
            true => 1.0,
            false => {
                (iterations * partial.fan_out / runs(&self.heats[goal.function], None).max(1.0)).min(1.0)
            }
        };
        let lanes = f64::from(lanes(heat, (id, alone), None));
        let together = |trips: f64| partial.fan_out.max(1.0) * trips.min(lanes);
        let overlapped = heat.loops[id].over_iterations(|trips| 1.0 - together(trips).recip());
        let batches = (entries + iterations / lanes).min(iterations);
        let asking = if alone {
            0.0
        } else {
            ASKING_INSTRUCTIONS * if described.releases { batches } else { entries }
        };
        // The sites that it passes on the way gain too, and each is charged a part of what they all need.
        let feeders =
            partial.legs.iter().flat_map(|leg| leg.feeders.iter().map(|&site| (leg.function, site as usize)));
        let sharers = BTreeSet::from_iter(
            feeders.filter(|it| self.members.contains(it)).chain([(goal.function, goal.site)]),
        )
        .len() as f64;
        let instructions =
            share * at_site + (iterations * partial.setup + batches * BATCH_INSTRUCTIONS + asking) / sharers;
        Some(Route {
            driver,
            legs: partial.legs,
            coverage: share * overlapped * partial.coverage / moves,
            instructions,
        })
    }
}
