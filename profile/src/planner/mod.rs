//! Turns a profile into a plan. The steps, in order:
//!
//! | Step | Modules | It may refuse a site because |
//! |---|---|---|
//! | Measure where training's time went, and what the hardware prefetches by itself | `heat`, `streams`, `walks` | |
//! | Project the stalls onto a larger input | `growth` | |
//! | Screen out the sites that need no further thought | `cost::screen` | it is done by hand, was seldom sampled, or hardly stalls |
//! | Choose the sites of scouts, which serve many sites across functions | `membership`, `routes`, `calls` | no loop drives it, a call or a thread is in the way, or a scout costs too much |
//! | For any other site, collect candidates and keep the best, if it has a clear margin | `strategy`, `cost::choose`, `lines` | a load could fault, its loop is short, or it is unpredictable or too costly |
//! | Choose the loops that the governor switches, which have costs of their own | `regions` | its loop is entered too often, or gains too little for its time or its code |
//! | Write the plan | `finish`, `scouts`, `distance`, `evidence` | |
//!
//! `memory` and `filling` stand apart, and choose what gets huge pages.

mod calls;
mod candidate;
mod cost;
mod distance;
mod draft;
mod evidence;
mod filling;
mod finish;
mod growth;
mod heat;
mod lines;
mod membership;
mod memory;
mod regions;
mod routes;
mod scouts;
mod strategy;
mod streams;
#[cfg(test)]
mod tests;
mod walks;

use std::collections::BTreeSet;

use rayon::prelude::*;

use crate::plan::Plan;
use crate::samples::Profile;
use candidate::Choices;
use cost::Prices;
use draft::Draft;
use heat::Heat;
pub use memory::choose as huge_pages;

/// The hot loops are the slowest ones, which together take this share of all loops' projected time.
const HOT_SHARE: f64 = 0.995;

/// What the user asks of a plan.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// A distance for every site, which the governor leaves alone.
    pub distance: Option<u32>,
    /// Whether the program times each loop and keeps the faster version.
    pub governor: bool,
}

/// Decides what stage 2 does. The same profile always gives the same plan.
pub fn plan(profile: &Profile, options: Options) -> Plan {
    let functions: Vec<_> = profile.functions.values().collect();
    let mut heats: Vec<_> = functions.into_par_iter().map(Heat::new).map(streams::discount).collect();
    let growth = growth::project(&mut heats);
    let (prices, hot) = (Prices::new(profile, &heats, growth), least_hot_time(&heats));
    membership::decide(&mut heats, options);
    let mut drafts: Vec<_> = heats.par_iter().map(|heat| draft(heat, hot, options)).collect();
    scouts::assign(&mut drafts);
    drafts.par_iter_mut().for_each(|draft| regions::choose(draft, &prices, options));
    regions::trim(&mut drafts, &prices);
    scouts::assemble(&mut drafts, options.distance);

    let hot = || drafts.iter().filter(|draft| !draft.choices.is_empty() || !draft.scouts.is_empty());
    let stall = hot().flat_map(|draft| draft.choices.keys().map(|&site| draft.heat.rank(site))).sum();
    let hot_names: BTreeSet<_> = hot().map(|draft| &draft.heat.samples.function.id.name).collect();
    let listed = drafts.par_iter().filter(|draft| hot_names.contains(&draft.heat.samples.function.id.name));
    let walking = heats.iter().flat_map(|heat| {
        let gains = move |&site: &usize| {
            memory::walks_pages(heat, site, growth)
                && memory::density(profile, heat, site).is_none_or(|it| it >= 90)
        };
        (0..heat.sites.len()).filter(gains).map(|site| heat.sites[site].stalled)
    });
    Plan {
        memory: None,
        page_walk_permille: (1000.0 * walking.sum::<f64>() / prices.trained_cycles.max(1.0)).min(1000.0)
            as u32,
        governor: options.governor,
        fixed_distance: options.distance.is_some(),
        functions: listed.map(|draft| finish::function(draft, profile, stall, &prices, options)).collect(),
    }
}

/// The projected time of the last loop that is hot.
fn least_hot_time(heats: &[Heat]) -> f64 {
    let mut times: Vec<_> =
        heats.iter().flat_map(|heat| &heat.loops).map(|it| it.cycles + it.grown).collect();
    times.sort_by(|left, right| right.total_cmp(left));
    let mut left = HOT_SHARE * times.iter().sum::<f64>();
    let last = times.into_iter().find(|time| {
        left -= time;
        left <= 0.0
    });
    last.unwrap_or(0.0)
}

/// Chooses a candidate for each hot site of a function, and for the sites that those load from.
fn draft<'a>(heat: &'a Heat<'a>, hot: f64, options: Options) -> Draft<'a> {
    let is_hot = |&site: &usize| {
        let (a_loop, sampled) = (heat.loop_of(site), &heat.sites[site]);
        (a_loop.cycles + a_loop.grown >= hot && sampled.accesses > 0.0) || !sampled.routes.is_empty()
    };
    let own = |site: usize| (site, heat.sites[site].hideable);
    let (mut open, mut choices) =
        (Vec::from_iter((0..heat.sites.len()).filter(is_hot).map(own)), Choices::new());
    while let Some((site, stall)) = open.pop() {
        if choices.get(&site).is_some_and(Result::is_ok) {
            continue;
        }
        let choice = cost::choose(heat, site, stall, options);
        let feeders = heat.feeders(site, &choice).into_iter();
        open.extend(feeders.map(|feeder| (feeder, cost::of_feeder(heat, feeder, stall))));
        choices.insert(site, choice);
    }
    let leaders = lines::leaders(heat, &choices);
    Draft::new(heat, choices, leaders)
}
