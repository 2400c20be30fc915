//! Follows a nest that `forerun_model` fits to the site's addresses.
//!
//! Each loop of the nest that repeats at a fixed offset makes a candidate, and so does the whole nest, whose step
//! costs more. A candidate's coverage is what its generator would have prefetched of the samples.

use forerun_codegen::nest;
use forerun_model::parametric::Number::{Constant, Parameter};
use forerun_model::parametric::Parametric;
use forerun_runtime::prefetch::Generator as _;
use forerun_runtime::prefetch::nest::{DEPTH, Odometer};
use rustc_hash::FxHashMap;

use super::{Proposal, at_each_access};
use crate::plan::{Generator, LINE};
use crate::planner::Options;
use crate::planner::candidate::Candidate;
use crate::planner::heat::Heat;
use crate::planner::walks::{self, Walk, share};
use crate::program::Motion;

/// How likely a layout is to be as regular for another input. A computed address is right for every one.
const CARRIES_OVER: f64 = 0.95;
/// The accesses ahead at which a generator is judged.
const DISTANCE: usize = 16;
/// The instructions of a step that adds one offset, of one that turns a cycle of them, and of an odometer's.
const STEP_INSTRUCTIONS: (f64, f64, f64) = (3.0, 5.0, 10.0);
/// The instructions with which the runtime binds an odometer anew.
const SURPRISE_INSTRUCTIONS: f64 = 1500.0;
/// The bursts that are fitted.
const WALKS: usize = 4;

pub fn propose(heat: &Heat, site: usize, options: Options) -> Vec<Proposal> {
    heat.sites[site].nests.get_or_init(|| candidates(heat, site, options)).iter().cloned().map(Ok).collect()
}

fn candidates(heat: &Heat, site: usize, options: Options) -> Vec<Candidate> {
    let walks = &heat.sites[site].walks[..heat.sites[site].walks.len().min(WALKS)];
    let fits = walks.iter().filter_map(|walk| Some((walk.run, walks::fit(one_pass(walk)).parametric()?)));
    let fits: Vec<_> = fits.collect();
    let mut nests = Vec::new();
    for (run, fit) in &fits {
        let cycles = (0..fit.loops.len()).filter_map(|level| fit.as_cycle(level));
        let whole = match fit.steps() {
            None => Some(if fit.loops.len() < DEPTH { fit.in_a_loop() } else { fit.clone() }),
            Some(_) => {
                let differs = fits.iter().any(|(its_run, other)| its_run == run && other != fit);
                differs.then(|| Parametric { phases: Parameter(2), ..fit.clone() })
            }
        };
        for nest in cycles.chain(whole) {
            if !nests.contains(&nest) && nest::check(&nest).is_ok() {
                nests.push(nest);
            }
        }
    }
    // Where the code shows the stride, a look-ahead takes it from there.
    let is_known = matches!(heat.site(site).motion, Motion::Stride(_) | Motion::InvariantStride);
    nests.retain(|nest| !(is_known && nest.steps().is_some() && nest.period.value() == 1));
    let candidate = |mut nest: Parametric| {
        let (coverage, instructions) = match nest.steps() {
            Some(steps) => {
                let step = if steps.len() > 1 { STEP_INSTRUCTIONS.1 } else { STEP_INSTRUCTIONS.0 };
                (cycle_coverage(&nest, walks), step)
            }
            None => {
                let (coverage, surprises) = odometer_coverage(&nest, walks);
                (coverage, STEP_INSTRUCTIONS.2 + surprises * SURPRISE_INSTRUCTIONS)
            }
        };
        // Without a governor, a stride on which the training runs agree needs no runtime at all.
        let is_stride = nest.steps().is_some() && nest.period.value() == 1;
        let agrees = |fit: &Parametric| fit.as_cycle(fit.loops.len() - 1).as_ref() == Some(&nest);
        if !options.governor && is_stride && fits.iter().all(|(_, fit)| agrees(fit)) {
            nest.numbers_mut().for_each(|number| *number = Constant(number.value()));
        }
        // The accesses that break a pattern are the likelier to stall.
        at_each_access(heat, site, Generator::Nest(nest), CARRIES_OVER * coverage.powi(2), instructions)
    };
    nests.into_iter().map(candidate).collect()
}

/// One pass over a structure so small that a burst sees several. That it starts over says nothing of a larger one.
fn one_pass(walk: &Walk) -> &[u64] {
    let start = |&at: &usize| Some((at, *walk.addresses.get(at)?));
    let mut seen = FxHashMap::default();
    let again = walk.entries.iter().filter_map(start).find_map(|(at, address)| {
        let first = *seen.entry(address).or_insert(at);
        let pass = &walk.addresses[first..at];
        (pass.len() > DISTANCE / 2 && walk.addresses[at..].starts_with(pass)).then_some(pass)
    });
    again.unwrap_or(&walk.addresses)
}

/// For each access from `from` on that could miss: whether its line was prefetched in time.
fn covered(addresses: &[u64], prefetches: &[u64], distance: usize, from: usize) -> Vec<bool> {
    let (mut tests, mut used, mut fetched) = (Vec::new(), FxHashMap::default(), FxHashMap::default());
    for (at, address) in addresses.iter().enumerate() {
        if let Some(issued) = at.checked_sub(distance.div_ceil(2)) {
            fetched.insert(prefetches[issued] / LINE, issued);
        }
        let is_cached = used.insert(address / LINE, at).is_some_and(|earlier| at - earlier <= 4 * distance);
        if at >= from && !is_cached && walks::is_irregular_at(addresses, at) {
            tests.push(fetched.get(&(address / LINE)).is_some_and(|issued| at - issued <= 2 * distance));
        }
    }
    tests
}

fn cycle_coverage(cycle: &Parametric, walks: &[Walk]) -> f64 {
    let (steps, period) = (cycle.steps().unwrap_or_default(), cycle.period.value() as usize);
    share(walks.iter().map(one_pass).flat_map(|addresses| {
        let periods = DISTANCE.min(addresses.len() / 4).div_ceil(period).max(1);
        // The run binds each position's step from the addresses before, and so does this.
        let step = |at: usize| match (steps, at.checked_sub(period)) {
            ([step], _) => step.value() as u64,
            (_, earlier) => earlier.map_or(0, |earlier| addresses[at].wrapping_sub(addresses[earlier])),
        };
        let future = |at: usize| addresses[at].wrapping_add(step(at).wrapping_mul(periods as u64));
        // An offset of zero fetches only what the program just has.
        let prefetches: Vec<_> =
            (0..addresses.len()).map(|at| if step(at) == 0 { 0 } else { future(at) }).collect();
        covered(addresses, &prefetches, periods * period, (periods + 1) * period)
    }))
}

/// The coverage, and the surprises for each access, once the runtime's own binder has had half of each burst.
fn odometer_coverage(nest: &Parametric, walks: &[Walk]) -> (f64, f64) {
    let mut odometer = Odometer::new(nest::shape(nest), DISTANCE as u64);
    let (mut tests, mut surprises) = (Vec::new(), Vec::new());
    for Walk { addresses, .. } in walks {
        odometer.resume();
        let (surprised, prefetches): (Vec<_>, Vec<_>) = addresses.iter().map(|&it| odometer.step(it)).unzip();
        tests.extend(covered(addresses, &prefetches, DISTANCE, addresses.len() / 2));
        surprises.extend_from_slice(&surprised[addresses.len() / 2..]);
    }
    (share(tests), share(surprises))
}
