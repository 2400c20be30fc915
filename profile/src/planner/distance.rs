//! How far ahead each site runs: far enough for a miss to be over when its access comes.

use std::collections::BTreeMap;

use super::candidate::{Choices, Leaders};
use super::heat::{Heat, MEMORY_CYCLES};
use crate::plan::{LookAhead, MAX_DISTANCE};

/// Misses that queue behind each other and behind page walks take about this many times as long.
const QUEUEING: f64 = 2.0;
/// The least and the greatest distance. A core has few miss buffers, so a greater one only overruns the ends of loops.
const BOUNDS: (u32, u32) = (4, 32);
/// The most for the last level of a chain, whose first level runs several times as far ahead.
const CHAINED: u32 = 16;
const DEEPEST: u32 = 4;

/// The distance of every site that has a generator of its own.
pub fn all(heat: &Heat, choices: &Choices, leaders: &Leaders, forced: Option<u32>) -> BTreeMap<usize, u32> {
    let own = || {
        choices.iter().filter(|(site, choice)| {
            choice.as_ref().is_ok_and(|it| !it.is_scout()) && !leaders.contains_key(site)
        })
    };
    let variant = |site: usize| choices.get(&site)?.as_ref().ok()?.look_ahead();
    let loop_of = |site: usize| heat.outward(site).nth(variant(site)?.outer() as usize);
    // A site that feeds another must have arrived by the time that the other's look-ahead loads from it.
    let mut levels: BTreeMap<_, u32> = own().map(|(&site, _)| (site, 1)).collect();
    for (&site, choice) in (1..DEEPEST).flat_map(|_| own()) {
        for feeder in heat.feeders(site, choice) {
            let feeder = leaders.get(&feeder).map_or(feeder, |&(leader, _)| leader);
            let above = (levels[&site] + 1).min(DEEPEST);
            if feeder != site && loop_of(feeder).is_none_or(|id| Some(id) == loop_of(site)) {
                levels.entry(feeder).and_modify(|level| *level = above.max(*level));
            }
        }
    }
    let fetches_a_row = |site: usize| matches!(variant(site), Some(LookAhead::Row { .. }));
    let distance = |site: usize| {
        let id = loop_of(site).unwrap_or(heat.site(site).in_loop as usize);
        let chained = levels.iter().any(|(&other, &level)| level > 1 && loop_of(other) == Some(id));
        let within = variant(site).is_some_and(|it| it != LookAhead::AcrossInvocations);
        let most = if chained { CHAINED } else { BOUNDS.1 };
        // An iteration that fetches a whole row has that many misses in flight.
        let rows = levels.keys().filter(|&&other| fetches_a_row(other) && loop_of(other) == Some(id));
        let most = rows
            .fold(most, |most, &row| most.min((f64::from(BOUNDS.1) / heat.loop_of(row).mean_trips) as u32));
        let most = if within { most.min((heat.loops[id].typical_trips() / 4.0) as u32) } else { most };
        measured(heat, site, id).min(1 << most.max(BOUNDS.0).ilog2())
    };
    levels
        .iter()
        .map(|(&site, level)| (site, (forced.unwrap_or_else(|| distance(site)) * level).min(MAX_DISTANCE)))
        .collect()
}

/// The latency over the time of an iteration that no longer stalls, as a power of two, so that plans
/// do not change with every training run.
fn measured(heat: &Heat, site: usize, id: usize) -> u32 {
    let a_loop = &heat.loops[id];
    let timed = heat.samples.loops[id].cycles_per_iteration.percentile(25).unwrap_or(0) as f64;
    // That also holds what ran between invocations, and calls, which the instructions do not show.
    let iteration = (timed - a_loop.stalls).clamp(a_loop.work, 4.0 * a_loop.work).max(1.0);
    let latency = (heat.samples.sites[site].latency.percentile(75).unwrap_or(0) as f64).max(MEMORY_CYCLES);
    (((QUEUEING * latency / iteration) as u32).clamp(BOUNDS.0, BOUNDS.1)).next_power_of_two()
}
