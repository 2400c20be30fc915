//! Turns a profile into a plan, in four steps that each have a file:
//!
//! 1. `heat` measures where training's time went, and `growth` projects that onto a larger input.
//! 2. Each `strategy` proposes candidates for each hot site. Those of scouts may cross functions, by `routes`.
//! 3. `cost` weighs them, in cycles, and keeps a site's best if it has a clear margin.
//! 4. `regions` chooses the loops that the governor switches, which have costs of their own.
//!
//! `scouts`, `lines` and `distance` then work out what each chosen prefetch fetches, and how far ahead.
//! `memory` stands apart, and chooses what gets huge pages.

mod cost;
mod distance;
mod evidence;
mod growth;
mod heat;
mod lines;
mod memory;
mod regions;
mod routes;
mod scouts;
mod strategy;
#[cfg(test)]
mod tests;
mod walks;

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use crate::plan::{self, Decision, Gain, Generator, Plan, Prefetch, Reason};
use crate::samples::Profile;
use cost::{Choices, Prices};
use heat::Heat;
use lines::Leaders;
pub use memory::choose as huge_pages;
use regions::Region;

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

/// One function's decisions, before they go into the plan.
struct Draft<'a> {
    heat: &'a Heat<'a>,
    choices: Choices,
    leaders: Leaders,
    regions: Vec<Region>,
    drivers: scouts::Drivers,
    refused_drivers: BTreeMap<(usize, bool), Reason>,
    scouts: Vec<plan::Scout>,
    /// Those of a scout that fetches for its sites.
    lanes: u32,
}

/// Decides what stage 2 does. The same profile always gives the same plan.
pub fn plan(profile: &Profile, options: Options) -> Plan {
    let functions: Vec<_> = profile.functions.values().collect();
    let mut heats: Vec<_> = functions.into_par_iter().map(Heat::new).collect();
    let growth = growth::project(&mut heats);
    let (prices, hot) = (Prices::new(profile, &heats, growth), least_hot_time(&heats));
    routes::find(&mut heats, options);
    let mut drafts: Vec<_> = heats.par_iter().map(|heat| Draft::new(heat, hot, options)).collect();
    let drivers = scouts::drivers(&drafts);
    drafts.par_iter_mut().zip(drivers).for_each(|(draft, drivers)| {
        draft.drivers = drivers;
        regions::choose(draft, &prices, options);
    });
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
        functions: listed.map(|draft| draft.finish(profile, stall, &prices, options)).collect(),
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

impl<'a> Draft<'a> {
    fn new(heat: &'a Heat<'a>, hot: f64, options: Options) -> Self {
        let is_hot = |&site: &usize| {
            heat.loop_of(site).cycles + heat.loop_of(site).grown >= hot && heat.sites[site].accesses > 0.0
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
        let (regions, drivers, refused_drivers, scouts, lanes) = Default::default();
        Self { heat, choices, leaders, regions, drivers, refused_drivers, scouts, lanes }
    }

    /// Refuses a site, and those that would have shared its prefetch.
    fn refuse(&mut self, site: usize, reason: Reason) {
        let sharing = self.leaders.iter().filter(|(_, led)| led.0 == site).map(|(&member, _)| member);
        self.choices.extend(sharing.chain([site]).map(|member| (member, Err(reason))));
    }

    fn is_scouted(&self, site: usize) -> bool {
        self.choices.get(&site).is_some_and(|choice| choice.as_ref().is_ok_and(|it| it.is_scout()))
    }

    /// The loop that switches one of its drivers, or why there is none.
    fn verdict_on(&self, driver: (usize, bool)) -> Result<usize, Reason> {
        let region = self.regions.iter().find(|region| region.drivers.contains(&driver));
        region.map(|region| region.id).ok_or_else(|| self.refused_drivers[&driver])
    }

    /// `stall` is that of all hot sites.
    fn finish(&self, profile: &Profile, stall: f64, prices: &Prices, options: Options) -> plan::Function {
        let Self { heat, choices, leaders, .. } = self;
        let (function, distances) =
            (&heat.samples.function, distance::all(heat, choices, leaders, options.distance));
        let share =
            |part: f64, whole: f64, unit: f64| (unit * part / whole.max(1.0)).round().min(unit) as u32;
        let sites = choices.iter().map(|(&site, choice)| {
            let evidence = plan::Evidence {
                stall_percent: share(heat.rank(site), stall, 100.0),
                stall_permille: share(heat.sites[site].stalled, prices.trained_cycles, 1000.0),
                density_percent: memory::density(profile, heat, site),
                ..evidence::gather(heat, site, leaders)
            };
            let region = self.regions.iter().find(|region| region.sites.contains(&site));
            let decision = match (choice, leaders.get(&site), region) {
                (Err(reason), ..) => Decision::Refused(*reason),
                (_, Some(&(leader, _)), _) => Decision::SharedWith(function.sites[leader].access),
                (Ok(candidate), None, region) => {
                    // A scout is switched where its drivers are.
                    let (region, generator) =
                        (region.filter(|_| !candidate.is_scout()), candidate.generator.clone());
                    let saved = cost::saved(heat, site, choices, leaders, 1.0);
                    let gain = Gain {
                        run_permille: share(saved, prices.projected_cycles, 1000.0),
                        loop_percent: region
                            .map_or(0, |region| share(saved, heat.loops[region.id].span, 100.0)),
                    };
                    let (lines, write) = lines::of(heat, site, &generator, leaders);
                    let is_inside = |id: &usize| region.is_some_and(|region| *id != region.id);
                    let governed_loop = heat.outward(site).take_while(is_inside).count() as u32;
                    let distance = match generator {
                        Generator::Scout { .. } => self.lanes,
                        Generator::Children => 1,
                        _ => distances[&site],
                    };
                    Decision::Prefetch(Prefetch { generator, distance, lines, write, governed_loop, gain })
                }
            };
            plan::Site {
                access: heat.site(site).access,
                location: heat.site(site).location.clone(),
                evidence,
                decision,
            }
        });
        let mut sites: Vec<_> = sites.collect();
        sites.sort_by_key(|site| site.access);
        plan::Function {
            id: function.id.clone(),
            source: function.source.clone(),
            build: function.build.clone(),
            sites,
            scouts: self.scouts.clone(),
        }
    }
}
