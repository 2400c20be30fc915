//! Decides which sites scouts fetch for.
//!
//! Sites cannot be decided one by one. A scout must fetch for every site that it loads from, or it would wait there, and
//! sites share its code. So each site is weighed together with those that it brings in, against what all of them
//! would gain by other strategies, and the most valuable go first.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::candidate::Route;
use super::heat::{Heat, INSTRUCTIONS_PER_CYCLE, MARGIN};
use super::routes::{self, Goal, STAGE_INSTRUCTIONS, Search};
use super::{Options, cost};
use crate::plan::Reason;

/// Where another strategy would do about as well it is preferred, because the program runs on beside its prefetches.
const PREFERENCE: f64 = 1.25;

/// Sets each site's `routes` or, where that is the reason for having none, its `obstacle`.
pub fn decide(heats: &mut [Heat], options: Options) {
    let mut search = Search::new(heats);
    let sites = heats
        .iter()
        .enumerate()
        .flat_map(|(function, heat)| (0..heat.sites.len()).map(move |site| (function, site)));
    let goals: Vec<_> = sites
        .filter(|&(function, site)| {
            cost::screen(&heats[function], site, heats[function].sites[site].hideable).is_ok()
        })
        .collect();
    let mut decided: BTreeMap<_, _> = choose(heats, &goals, &mut search, options)
        .into_iter()
        .map(|(goal, routes)| (goal, Ok(routes)))
        .collect();
    if heats.iter().flat_map(|heat| &heat.samples.loops).any(|it| it.threaded) {
        let mut single_threaded = Search::new(heats);
        single_threaded.ignores_threads = true;
        for goal in choose(heats, &goals, &mut single_threaded, options).into_keys() {
            decided.entry(goal).or_insert(Err(Reason::Threads));
        }
    }
    let refused: Vec<_> = goals.into_iter().filter(|goal| !decided.contains_key(goal)).collect();
    for goal @ (function, site) in refused {
        let (heat, routes) = (&heats[function], search.routes(goal));
        let a_loop = &heat.samples.function.loops[heat.site(site).in_loop as usize];
        let cycles: f64 = routes.iter().map(|route| route.instructions / INSTRUCTIONS_PER_CYCLE).sum();
        let obstacle = match routes.is_empty() {
            true if search.lacks_a_result(goal) => Some(Reason::OpaqueCall),
            // Blame the scout's cost if that is a good part of what is at stake. Otherwise too little was within its reach.
            false if MARGIN * cycles > heat.sites[site].hideable / 4.0 => Some(Reason::CostsMore),
            _ => a_loop.body.then_some(Reason::NoDriver),
        };
        decided.extend(obstacle.map(|reason| (goal, Err(reason))));
    }
    for ((function, site), decision) in decided {
        let site = &mut heats[function].sites[site];
        (site.obstacle, site.routes) = (decision.as_ref().err().copied(), decision.unwrap_or_default());
    }
}

/// The goals that are worth a scout, with their routes. They become the search's members.
fn choose(
    heats: &[Heat],
    goals: &[Goal],
    search: &mut Search,
    options: Options,
) -> BTreeMap<Goal, Vec<Route>> {
    let routed: Vec<_> =
        goals.par_iter().map(|&goal| (goal, search.routes(goal))).filter(|it| !it.1.is_empty()).collect();
    let involved: BTreeSet<_> =
        routed.iter().flat_map(|(goal, routes)| feeders(routes).chain([*goal])).collect();
    let rival = |&(function, site): &Goal| {
        let stall = routes::stall(&heats[function], site);
        (
            (function, site),
            cost::choose(&heats[function], site, stall, options).map_or(0.0, |it| cost::net(&it, stall)),
        )
    };
    let rivals: BTreeMap<_, _> = goals.par_iter().filter(|goal| involved.contains(goal)).map(rival).collect();

    // A site's own routes, and those of the sites that it would bring in.
    let group = |search: &Search, goal: Goal| {
        let mut group = BTreeMap::from([(goal, search.routes(goal))]);
        for route in group[&goal].clone() {
            let is_new = |it: &Goal| *it != goal && rivals.contains_key(it) && !search.members.contains(it);
            for feeder @ (function, site) in
                BTreeSet::from_iter(feeders(std::slice::from_ref(&route)).filter(is_new))
            {
                let instructions =
                    route.coverage * STAGE_INSTRUCTIONS * routes::fetches(&heats[function], site);
                group.entry(feeder).or_default().push(Route { instructions, ..route.clone() });
            }
        }
        // The scout just loads from a site that hardly stalls, without prefetching it and running other lanes first.
        group.retain(|&site, routes| site == goal || search.value(site, routes) > 0.0);
        // A site that is brought in loses nothing: the scout's other lanes run while it arrives.
        let gain = |(&site, routes): (&Goal, &Vec<Route>)| match site == goal {
            true => search.value(site, routes) - PREFERENCE * rivals[&site],
            false => (search.value(site, routes) - rivals[&site]).max(0.0),
        };
        let value: f64 = group.iter().map(gain).sum();
        (value, group)
    };
    let mut order: Vec<_> = routed.par_iter().map(|&(goal, _)| (group(search, goal).0, goal)).collect();
    order.sort_by(|one, other| other.0.total_cmp(&one.0));
    let mut decided = BTreeMap::new();
    for (_, goal) in order {
        let (value, group) = group(search, goal);
        if value > 0.0 && !search.members.contains(&goal) {
            search.reached.extend(
                group[&goal]
                    .iter()
                    .flat_map(|route| route.legs.iter().map(|leg| (route.driver, leg.function))),
            );
            search.members.extend(group.keys());
            decided.extend(group);
        }
    }
    decided
}

fn feeders(routes: &[Route]) -> impl Iterator<Item = Goal> {
    routes
        .iter()
        .flat_map(|route| &route.legs)
        .flat_map(|leg| leg.way.feeders.iter().map(|&site| (leg.function, site as usize)))
}
