//! Finds the loops that could run a scout for a site: in its own function, or up a chain of calls.

use std::collections::{BTreeMap, BTreeSet};

use forerun_runtime::prefetch::scout::abi::ITERATIONS_PER_QUESTION;

use super::calls::{Calls, runs};
use super::candidate::{Driver, Followed, FunctionIndex, Leg, Route, checks_loads};
use super::heat::{FAINT, Heat, INSTRUCTIONS_PER_CYCLE, MARGIN};
use super::walks;
use crate::plan::{LINE, MAX_LANES};
use crate::program::{Call, Motion, Scouting};

/// The iterations of a batch. Fewer leave miss buffers idle as lanes end; more gain nothing.
const LANES: u32 = 32;
/// The lanes in a loop that may free memory: more, to share the cost of asking the kernel what is readable.
const LANES_WHEN_ASKING: u32 = 64;
/// The share of a site's stalls that a scout hides at best: its lanes still wait, together, and the program does
/// not run meanwhile as it does beside a look-ahead.
const OVERLAP: f64 = 0.8;
/// The share of a way's instructions that a lane runs, since they are counted over all its branches.
const ON_ONE_PATH: f64 = 0.7;
/// How likely a guess is to be right.
const GUESS: f64 = 0.8;
/// The instructions that queue a lane and take it up again, and those that start and end a batch.
pub const STAGE_INSTRUCTIONS: f64 = 8.0;
const BATCH_INSTRUCTIONS: f64 = 150.0;
/// Those that it takes to ask the kernel again what is readable, after memory may have been released.
const ASKING_INSTRUCTIONS: f64 = 3000.0;
/// The trips of a loop that stage 1 has not counted.
const USUAL_TRIPS: f64 = 4.0;
/// The most calls from a driver down to a site, or to a result.
const DEEPEST: usize = 4;

/// A site, by its function and its position there.
pub type Goal = (FunctionIndex, usize);

pub struct Search<'a> {
    heats: &'a [Heat<'a>],
    calls: Calls<'a>,
    /// The sites that scouts fetch for already, and each driver with the functions that it gets to. Those are paid for.
    pub members: BTreeSet<Goal>,
    pub reached: BTreeSet<(Driver, FunctionIndex)>,
    /// Whether to take the program for one with a single thread.
    pub ignores_threads: bool,
}

/// A route that has not come to its driver yet.
#[derive(Clone)]
struct Partial {
    goal: Goal,
    legs: Vec<Leg>,
    coverage: f64,
    /// The instructions in the site's own function, in all; and those in its callers, for each lane.
    at_site: f64,
    setup: f64,
    /// The calls of the site's function that one lane makes.
    fan_out: f64,
    depth: usize,
}

/// A loop, or none for a function's body, and whether a scout there runs alone.
type Span = (Option<u32>, bool);

fn span_of(way: &Scouting) -> Span {
    (way.in_loop, way.alone)
}

/// Whether a scout fetches a site's lines once for each invocation of its loop, as a row of neighbours.
pub fn is_row(heat: &Heat, site: usize) -> bool {
    matches!(heat.site(site).motion, Motion::Stride(bytes) if bytes.unsigned_abs() < LINE)
}

/// How often a scout fetches for a site.
pub fn fetches(heat: &Heat, site: usize) -> f64 {
    heat.sites[site].accesses / if is_row(heat, site) { heat.loop_of(site).mean_trips } else { 1.0 }
}

/// The instructions that one lane runs on a way. The loop of a `row` is left out.
fn size(heat: &Heat, way: &Scouting, row: Option<u32>) -> f64 {
    let trips = |id: u32| match (&heat.samples.loops[id as usize], runs(heat, way.in_loop)) {
        (counted, lanes) if counted.iterations == 0 || lanes == 0.0 => USUAL_TRIPS,
        (counted, lanes) if way.first_trip_only || row == Some(id) => counted.entries as f64 / lanes,
        (counted, lanes) => counted.iterations as f64 / lanes,
    };
    ON_ONE_PATH
        * way
            .inner
            .iter()
            .fold(f64::from(way.instructions), |sum, &(id, each)| sum + f64::from(each) * trips(id))
}

/// The stall that a scout is credited with hiding at a site.
///
/// A scout's cost is high and sure, while a larger input's stall is a projection. So besides winning by [`MARGIN`] on
/// that input, it must break even on a middling one, whose stall is the geometric mean of the measured and the
/// projected. With 4 cycles measured and 100 projected that mean is 20, and the scout is credited with 60, not 100.
pub fn stall(heat: &Heat, site: usize) -> f64 {
    let sampled = &heat.sites[site];
    // A faint stall may mean only that training was small, unless a site that roams no wider did miss.
    let could_have_missed =
        heat.sites.iter().any(|it| it.penalty > FAINT && it.footprint <= sampled.footprint);
    let unseen = if could_have_missed { 0.0 } else { FAINT * sampled.accesses };
    sampled.hideable.min(MARGIN * (sampled.hideable * (sampled.hideable_now + unseen)).sqrt())
}

/// The lanes of a driver's batch.
pub fn lanes(heat: &Heat, driver: Driver, forced: Option<u32>) -> u32 {
    let usual = if heat.samples.function.loops[driver.id].releases { LANES_WHEN_ASKING } else { LANES };
    if driver.alone { 1 } else { forced.unwrap_or(usual).clamp(2, MAX_LANES) }
}

impl<'a> Search<'a> {
    pub fn new(heats: &'a [Heat<'a>]) -> Self {
        Self {
            heats,
            calls: Calls::new(heats),
            members: BTreeSet::new(),
            reached: BTreeSet::new(),
            ignores_threads: false,
        }
    }

    /// Whether every slice for a site needs the result of a call that has no companion.
    pub fn lacks_a_result(&self, (function, site): Goal) -> bool {
        let ways = &self.heats[function].site(site).scouting;
        !ways.is_empty() && ways.iter().all(|way| self.legs(function, way, DEEPEST).is_none())
    }

    /// The cycles that some routes save at a site, with the margin taken off.
    pub fn value(&self, (function, site): Goal, routes: &[Route]) -> f64 {
        let stall = stall(&self.heats[function], site);
        routes.iter().map(|it| it.coverage * stall - MARGIN * it.instructions / INSTRUCTIONS_PER_CYCLE).sum()
    }

    /// The best routes to a site: one from each of the loops that share its accesses.
    pub fn routes(&self, goal @ (function, site): Goal) -> Vec<Route> {
        let heat = &self.heats[function];
        let option = |way: &Scouting| {
            let (legs, chance, setup) = self.legs(function, way, DEEPEST)?;
            let reached = match way.first_trip_only {
                _ if is_row(heat, site) => walks::irregular_at_starts(&heat.sites[site].walks),
                true => heat.loop_of(site).mean_trips.recip(),
                false => 1.0,
            };
            let (coverage, at_site) = (OVERLAP * chance * reached, self.added(goal, way));
            let partial = Partial {
                goal,
                legs,
                coverage,
                at_site,
                setup: setup - size(heat, way, None),
                fan_out: 1.0,
                depth: 0,
            };
            Some(self.go_on(function, span_of(way), way.inputs, partial))
        };
        let mut routes = self.best(goal, heat.site(site).scouting.iter().filter_map(option));
        // Callers that together claim more calls than there were share them.
        let claimed = routes.iter().map(|route| route.coverage).sum::<f64>() / OVERLAP;
        routes.iter_mut().for_each(|route| route.coverage /= claimed.max(1.0));
        routes
    }

    /// The instructions that a way adds, in the site's own function, to the ways of the members that it loads from.
    fn added(&self, (function, site): Goal, way: &Scouting) -> f64 {
        let heat = &self.heats[function];
        let size = |site: usize, way: &Scouting| {
            size(heat, way, is_row(heat, site).then_some(heat.site(site).in_loop)) * runs(heat, way.in_loop)
        };
        let members =
            way.feeders.iter().map(|&it| it as usize).filter(|&it| self.members.contains(&(function, it)));
        let its_size = |it: usize| {
            Some(size(it, heat.site(it).scouting.iter().find(|its| span_of(its) == span_of(way))?))
        };
        let paid = members.filter_map(its_size).fold(0.0, f64::max);
        (size(site, way) - paid).max(0.0) + STAGE_INSTRUCTIONS * fetches(heat, site)
    }

    fn best(&self, goal: Goal, options: impl Iterator<Item = Vec<Route>>) -> Vec<Route> {
        let options = options.filter(|routes| !routes.is_empty());
        options
            .max_by(|one, other| self.value(goal, one).total_cmp(&self.value(goal, other)))
            .unwrap_or_default()
    }

    /// A function's leg for a way, then those of the companions whose results it takes. Also how likely it is to be
    /// right, and its instructions for each lane.
    fn legs(&self, function: FunctionIndex, way: &Scouting, depth: usize) -> Option<(Vec<Leg>, f64, f64)> {
        let own = Leg { function, way: way.clone(), ..Leg::default() };
        let (mut legs, mut chance, mut setup) =
            (vec![own], GUESS.powi(way.guesses.min(8) as i32), size(&self.heats[function], way, None));
        for &number in way.needs.iter().chain(&way.uses) {
            let callee = self.calls.callees.get(&(function, number)).filter(|_| depth > 0);
            let result = callee
                .and_then(|&callee| Some((callee, self.heats[callee].samples.function.result.as_ref()?)));
            match result
                .and_then(|(callee, result)| Some((callee, result, self.legs(callee, result, depth - 1)?)))
            {
                Some((callee, result, (mut more, its_chance, its_setup))) => {
                    legs[0].calls.push(Followed { number, callee, arguments: result.inputs, fetches: false });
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

    /// Ends a route if it has come to a loop, and else takes it to each caller. `inputs` are what it needs there.
    fn go_on(
        &self,
        function: FunctionIndex,
        (in_loop, alone): Span,
        inputs: u32,
        partial: Partial,
    ) -> Vec<Route> {
        if let Some(id) = in_loop {
            let lanes_differ = inputs != 0 || alone || partial.legs.iter().any(|leg| leg.way.iterates);
            return Vec::from_iter(
                self.end(Driver { function, id: id as usize, alone }, partial).filter(|_| lanes_differ),
            );
        }
        let callers =
            self.calls.callers.get(&function).into_iter().flatten().filter(|_| partial.depth < DEEPEST);
        let is_new =
            |caller: FunctionIndex| partial.legs.iter().all(|leg| leg.result || leg.function != caller);
        let through = |(&caller, calls): (&FunctionIndex, &Vec<&'a Call>)| {
            let option = |span: Span| {
                let (inputs, partial) = self.step((caller, function), calls, span, inputs, &partial)?;
                Some(self.go_on(caller, span, inputs, partial))
            };
            // Loops side by side are each a driver, and of loops around each other one is.
            let mut nests = BTreeMap::<_, BTreeSet<_>>::new();
            for span in calls.iter().flat_map(|call| &call.ways).map(|way| span_of(&way.scouting)) {
                nests
                    .entry(span.0.and_then(|id| self.heats[caller].around(id as usize).last()))
                    .or_default()
                    .insert(span);
            }
            let further =
                self.best(partial.goal, nests.remove(&None).into_iter().flatten().filter_map(option));
            let here = nests
                .into_values()
                .flat_map(|nest| self.best(partial.goal, nest.into_iter().filter_map(option)));
            self.best(partial.goal, [here.collect(), further].into_iter())
        };
        let mut routes: Vec<_> = callers.filter(|(caller, _)| is_new(**caller)).flat_map(through).collect();
        let worth = |route: &Route| self.value(partial.goal, std::slice::from_ref(route));
        let most = routes.iter().map(worth).fold(f64::MIN, f64::max);
        routes.retain(|route| worth(route) >= most.min(0.0));
        routes
    }

    /// Adds to a route all the calls that one span of a caller makes with the `needed` arguments.
    fn step(
        &self,
        (caller, callee): (FunctionIndex, FunctionIndex),
        calls: &[&Call],
        span: Span,
        needed: u32,
        partial: &Partial,
    ) -> Option<(u32, Partial)> {
        let heat = &self.heats[caller];
        let mut next =
            Partial { coverage: 0.0, setup: 0.0, fan_out: 0.0, depth: partial.depth + 1, ..partial.clone() };
        let mut inputs = None;
        for call in calls {
            let Some(way) = call.ways.iter().find(|it| span_of(&it.scouting) == span) else { continue };
            let given = (0..u32::BITS)
                .filter(|bit| needed >> bit & 1 == 1)
                .map(|bit| *way.arguments.get(bit as usize)?);
            let given = given.collect::<Option<Vec<_>>>();
            let Some((given, (mut legs, chance, setup))) =
                given.zip(self.legs(caller, &way.scouting, DEEPEST))
            else {
                continue;
            };
            legs[0].calls.push(Followed { number: call.number, callee, arguments: needed, fetches: true });
            next.legs.extend(legs);
            // A companion also needs the arguments that decide whether it gets to the call.
            let deciding = if span.0.is_none() { way.scouting.inputs } else { 0 };
            *inputs.get_or_insert(0) |= given.into_iter().fold(deciding, |all, one| all | one);
            let is_repeated = call.in_loop != span.0 && !way.scouting.first_trip_only;
            let times = if is_repeated {
                runs(heat, call.in_loop).max(1.0) / runs(heat, span.0).max(1.0)
            } else {
                1.0
            };
            next.setup += setup + times * (STAGE_INSTRUCTIONS + partial.setup);
            (next.fan_out, next.coverage) =
                (next.fan_out + times * partial.fan_out, next.coverage.max(chance * partial.coverage));
        }
        Some((inputs?, next))
    }

    fn end(&self, driver: Driver, partial: Partial) -> Option<Route> {
        let (heat, (function, _)) = (&self.heats[driver.function], partial.goal);
        let (described, counted) = (&heat.samples.function.loops[driver.id], &heat.samples.loops[driver.id]);
        let (iterations, entries) = (counted.iterations as f64, counted.entries as f64);
        (iterations > 0.0 && !described.hand_prefetched).then_some(())?;
        // Beside other threads, the kernel's word that a load is safe does not last.
        (!checks_loads(driver, &partial.legs) || !counted.threaded || self.ignores_threads).then_some(())?;
        let calls = if driver.function == function { 0.0 } else { runs(&self.heats[function], None) };
        let share = (iterations * partial.fan_out / calls.max(1.0)).min(1.0);
        let lanes = f64::from(lanes(heat, driver, None));
        // One that has to ask the kernel lets some iterations pass first.
        let waited = if described.releases && !driver.alone { ITERATIONS_PER_QUESTION as f64 } else { 0.0 };
        let together = |trips: f64| partial.fan_out.max(1.0) * trips.min(lanes);
        let a_loop = &heat.loops[driver.id];
        let overlapped =
            a_loop.over_iterations(|trips| (1.0 - together(trips).recip()) * (1.0 - waited / trips).max(0.0));

        let batches = iterations
            * a_loop
                .over_iterations(|trips| if trips > waited { (trips / lanes).ceil() / trips } else { 0.0 });
        let questions = if driver.alone {
            0.0
        } else if described.releases {
            batches
        } else {
            entries
        };
        let unless_paid = |function, instructions: f64| {
            if self.reached.contains(&(driver, function)) { 0.0 } else { instructions }
        };
        let instructions = share * partial.at_site
            + unless_paid(function, iterations * partial.setup)
            + unless_paid(driver.function, batches * BATCH_INSTRUCTIONS + questions * ASKING_INSTRUCTIONS);
        Some(Route {
            driver,
            legs: partial.legs,
            coverage: share * overlapped * partial.coverage,
            instructions,
        })
    }
}
