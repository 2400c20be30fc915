//! Turns a profile into a plan: finds the hot sites, models them, and decides for each.
//!
//! Training inputs are small, so a site is judged by its pattern more than by its misses: whatever
//! could miss on a larger input gets a generator, and the governor finds out whether it pays.

mod choice;
mod distance;
mod evidence;
mod heat;
mod lines;
mod pattern;
#[cfg(test)]
mod tests;
mod walks;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use forerun_runtime::prefetch::abi::SMALL_LOOP;
use rayon::prelude::*;

use crate::plan::{self, Decision, Generator, Plan, Prefetch, Reason};
use crate::samples::Profile;
use heat::Heat;

/// A loop is hot from this share of the estimated time, or if its stalls alone make up the second.
/// Set-up weighs more in training than in use, so the bar is low.
const HOT_SHARE: (f64, f64) = (0.01, 0.003);
/// The instructions that may be copied: at least this many, or this share of those in loops. That
/// keeps a large program's growth under 5%.
const COPY_ALLOWANCE: (f64, f64) = (4000.0, 0.04);
/// Generators with state in one loop. Each takes registers.
const MOST_GENERATORS: usize = 6;

/// What the user asks of a plan.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// A distance for every site, which the governor leaves alone.
    pub distance: Option<u32>,
    /// Whether the program times each loop and keeps the faster version.
    pub governor: bool,
}

/// A decision for one site of one function, before it goes into the plan.
struct Verdict {
    site: usize,
    decision: Decision,
    evidence: plan::Evidence,
    stall: f64,
    /// The loop that its prefetch has copied, and that loop's size.
    copies: Option<(usize, f64)>,
}

/// Decides what stage 2 does. The same profile always gives the same plan.
pub fn plan(profile: &Profile, options: Options) -> Plan {
    let heats: Vec<_> = profile.functions.values().map(Heat::new).collect();
    let total: f64 = heats.iter().flat_map(|heat| &heat.loops).map(|it| it.cycles).sum();
    let mut verdicts: Vec<_> = heats.par_iter().map(|heat| decide(heat, total, options)).collect();
    let loops = profile.functions.values().flat_map(|samples| &samples.function.loops);
    let instructions: f64 = loops.map(|a_loop| f64::from(a_loop.instructions)).sum();
    limit_growth(&mut verdicts, COPY_ALLOWANCE.0.max(COPY_ALLOWANCE.1 * instructions));
    heats.iter().zip(&mut verdicts).for_each(|(heat, verdicts)| refuse_orphans(heat, verdicts));

    let stall: f64 = verdicts.iter().flatten().map(|verdict| verdict.stall).sum();
    let hot = heats.iter().zip(&verdicts).filter(|(_, verdicts)| !verdicts.is_empty());
    let hot_names: BTreeSet<_> = hot.map(|(heat, _)| &heat.samples.function.id.name).collect();
    let listed =
        heats.iter().zip(verdicts).filter(|(heat, _)| hot_names.contains(&heat.samples.function.id.name));
    let functions = listed.map(|(heat, verdicts)| {
        let function = &heat.samples.function;
        let sites = verdicts.into_iter().map(|verdict| plan::Site {
            access: function.sites[verdict.site].access,
            location: function.sites[verdict.site].location.clone(),
            evidence: plan::Evidence {
                stall_percent: (100.0 * verdict.stall / stall.max(1.0)).round() as u32,
                ..verdict.evidence
            },
            decision: verdict.decision,
        });
        let (id, source, build) = (function.id.clone(), function.source.clone(), function.build.clone());
        plan::Function { id, source, build, sites: sites.collect() }
    });
    Plan {
        governor: options.governor,
        fixed_distance: options.distance.is_some(),
        functions: functions.collect(),
    }
}

fn decide(heat: &Heat, total_cycles: f64, options: Options) -> Vec<Verdict> {
    let sites = &heat.samples.function.sites;
    let is_hot = |&site: &usize| {
        let a_loop = heat.loop_of(site);
        let hot = a_loop.cycles >= HOT_SHARE.0 * total_cycles || a_loop.stalled >= HOT_SHARE.1 * total_cycles;
        hot && heat.sites[site].accesses > 0.0
    };
    let mut open: Vec<usize> = (0..sites.len()).filter(is_hot).collect();
    let mut choices = BTreeMap::new();
    // A look-ahead's loads must not miss either, however cold their own loop is.
    while let Some(site) = open.pop() {
        if let Entry::Vacant(unknown) = choices.entry(site) {
            open.extend(heat.feeders(site, unknown.insert(choice::choose(heat, site))));
        }
    }
    choice::yield_to_inner_loops(heat, &mut choices);
    let leaders = lines::leaders(heat, &choices);
    let distances = distance::all(heat, &choices, &leaders, options.distance);
    let mut by_stall: Vec<_> = choices.iter().map(|(&site, choice)| (site, choice)).collect();
    by_stall.sort_by(|left, right| heat.stall(right.0).total_cmp(&heat.stall(left.0)));
    let mut generators = BTreeMap::<u32, usize>::new();
    let mut verdicts: Vec<_> = by_stall
        .into_iter()
        .map(|(site, choice)| {
            let (evidence, mut copies) = (evidence::gather(heat, site, &leaders), None);
            let decision = match (*choice, leaders.get(&site)) {
                (Err(reason), _) => Decision::Refused(reason),
                (_, Some(&(leader, _))) => Decision::SharedWith(sites[leader].access),
                (Ok(mut generator), None) => {
                    if let Generator::Stride { bind, .. } = &mut generator {
                        *bind = options.governor || evidence::has_parameter_step(&evidence);
                    }
                    let count = generators.entry(sites[site].in_loop).or_default();
                    *count += usize::from(!matches!(generator, Generator::LookAhead { .. }));
                    let (governed_loop, region) = choice::governed_loop(heat, site, generator);
                    let (lines, write) = lines::of(heat, site, generator, &leaders);
                    let prefetch =
                        Prefetch { generator, distance: distances[&site], lines, write, governed_loop };
                    if *count > MOST_GENERATORS {
                        Decision::Refused(Reason::Crowded)
                    } else {
                        let size = heat.loops[region].size;
                        copies = Some((region, if size <= SMALL_LOOP as f64 { 2.0 * size } else { size }));
                        Decision::Prefetch(prefetch)
                    }
                }
            };
            Verdict { site, decision, evidence, stall: heat.stall(site), copies }
        })
        .collect();
    verdicts.sort_by_key(|verdict| sites[verdict.site].access);
    verdicts
}

/// Refuses the sites that share with one which is not prefetched after all.
fn refuse_orphans(heat: &Heat, verdicts: &mut [Verdict]) {
    let prefetched = verdicts.iter().filter(|verdict| verdict.copies.is_some());
    let prefetched: BTreeSet<_> = prefetched.map(|verdict| heat.site(verdict.site).access).collect();
    for verdict in verdicts {
        if matches!(verdict.decision, Decision::SharedWith(leader) if !prefetched.contains(&leader)) {
            verdict.decision = Decision::Refused(Reason::Crowded);
        }
    }
}

/// Keeps the loops that stall most, until their copies would exceed the allowance.
fn limit_growth(verdicts: &mut [Vec<Verdict>], mut allowance: f64) {
    let mut regions = BTreeMap::<(usize, usize), (f64, f64)>::new();
    for (function, verdicts) in verdicts.iter().enumerate() {
        for (verdict, (region, size)) in
            verdicts.iter().filter_map(|verdict| Some((verdict, verdict.copies?)))
        {
            regions.entry((function, region)).or_insert((0.0, size)).0 += verdict.stall;
        }
    }
    let mut regions: Vec<_> = regions.into_iter().collect();
    regions.sort_by(|left, right| right.1.0.total_cmp(&left.1.0));
    for ((function, region), (_, size)) in regions {
        if size <= allowance {
            allowance -= size;
            continue;
        }
        for verdict in
            verdicts[function].iter_mut().filter(|it| it.copies.is_some_and(|copies| copies.0 == region))
        {
            (verdict.decision, verdict.copies) = (Decision::Refused(Reason::Crowded), None);
        }
    }
}
