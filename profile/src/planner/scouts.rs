//! Joins the routes of the sites that chose a scout: first into work for their drivers, then into the plan's scouts.

use std::collections::BTreeMap;

use super::cost::{self, Choices};
use super::heat::{Heat, INSTRUCTIONS_PER_CYCLE};
use super::routes::{self, DriverId, FunctionIndex, Leg, Route};
use super::{Draft, strategy};
use crate::plan::{self, Reason};

/// What one loop's scout would do for all its sites, in cycles.
#[derive(Clone, Copy, Debug, Default)]
pub struct Driven {
    pub hidden: f64,
    pub cost: f64,
}

/// One function's drivers: each loop, with whether its scout runs alone.
pub type Drivers = BTreeMap<(usize, bool), Driven>;

fn scouted(choices: &Choices) -> impl Iterator<Item = usize> {
    choices.iter().filter(|(_, choice)| choice.as_ref().is_ok_and(|it| it.is_scout())).map(|(&site, _)| site)
}

/// Each function's drivers.
pub fn drivers(drafts: &[Draft]) -> Vec<Drivers> {
    let mut all = vec![Drivers::new(); drafts.len()];
    for Draft { heat, choices, .. } in drafts {
        for sampled in scouted(choices).map(|site| &heat.sites[site]) {
            for route @ &Route { driver: (function, id, alone), .. } in &sampled.routes {
                let driven = all[function].entry((id, alone)).or_default();
                driven.hidden += route.coverage * sampled.hideable;
                driven.cost += route.instructions / INSTRUCTIONS_PER_CYCLE;
            }
        }
    }
    all
}

/// Writes each draft's scouts, once the regions are final. A site that has lost all its drivers is refused, and one
/// that a scout would wait for is added.
pub fn assemble(drafts: &mut [Draft], forced_lanes: Option<u32>) {
    let mut scouts = BTreeMap::<(FunctionIndex, Option<(usize, bool)>), plan::Scout>::new();
    // For each driver, what it hides at the sites that it takes in because it loads from them.
    let mut taken_in = BTreeMap::<DriverId, BTreeMap<(FunctionIndex, u32), f64>>::new();
    for function in 0..drafts.len() {
        for site in scouted(&drafts[function].choices).collect::<Vec<_>>() {
            let heat = drafts[function].heat;
            let verdict = |(function, id, alone): DriverId| drafts[function].verdict_on((id, alone));
            let routes = &heat.sites[site].routes;
            let kept: Vec<_> = routes.iter().filter(|route| verdict(route.driver).is_ok()).collect();
            if kept.is_empty() {
                let reason = routes.iter().find_map(|route| verdict(route.driver).err());
                drafts[function].choices.insert(site, Err(reason.unwrap_or(Reason::NoDriver)));
            }
            for route in kept {
                let key =
                    |leg: &Leg| (leg.function, leg.is_driver.then_some((route.driver.1, route.driver.2)));
                scouts.entry(key(&route.legs[0])).or_default().sites.push(site as u32);
                let feeders =
                    route.legs.iter().flat_map(|leg| leg.feeders.iter().map(|&it| (leg.function, it)));
                let others = feeders.filter(|&(function, site)| !drafts[function].is_scouted(site as usize));
                let hidden = |at: (FunctionIndex, u32)| {
                    (at, route.coverage * drafts[at.0].heat.sites[at.1 as usize].hideable)
                };
                taken_in.entry(route.driver).or_default().extend(others.map(hidden));
                let (driver, id, alone) = route.driver;
                let size = routes::lanes(drafts[driver].heat, (id, alone), forced_lanes);
                route.legs.iter().for_each(|leg| drafts[leg.function].lanes = size);
                route.legs.iter().for_each(|leg| add(scouts.entry(key(leg)).or_default(), leg, drafts));
            }
        }
    }
    for ((function, driver), mut scout) in scouts {
        let draft = &mut drafts[function];
        let heat = draft.heat;
        scout.sites.sort_unstable();
        scout.sites.dedup();
        scout.calls.sort_by_key(|call| call.number);
        for site in scout.sites.iter().map(|&site| site as usize) {
            draft.leaders.remove(&site);
            if !draft.is_scouted(site) {
                draft.choices.insert(site, Ok(strategy::scout::free(heat, site)));
            }
        }
        scout.sites.iter_mut().for_each(|site| *site = heat.site(*site as usize).access);
        scout.driver = driver.map(|key @ (id, _)| {
            let region = draft.verdict_on(key).expect("its route was kept");
            let Driven { hidden, cost } = draft.drivers[&key];
            let hidden = hidden + taken_in[&(function, id, key.1)].values().sum::<f64>();
            plan::Driver {
                in_loop: id as u32,
                location: heat.samples.function.loops[id].location.clone(),
                lanes: routes::lanes(heat, key, forced_lanes),
                governed_loop: heat.around(id).take_while(|&it| it != region).count() as u32,
                loop_percent: (100.0 * (hidden - cost) / heat.loops[region].span.max(hidden)).round() as u32,
            }
        });
        draft.scouts.push(scout);
    }
}

/// Adds a leg to a scout whose sites are still numbered as in the profile.
fn add(scout: &mut plan::Scout, leg: &Leg, drafts: &[Draft]) {
    let heat: &Heat = drafts[leg.function].heat;
    let stalls =
        |&&site: &&u32| !cost::hardly_stalls(heat, site as usize, heat.sites[site as usize].hideable);
    scout.sites.extend(leg.feeders.iter().filter(stalls));
    scout.result |= leg.result;
    for &(number, callee, arguments, fetches) in &leg.calls {
        match scout.calls.iter_mut().find(|call| call.number == number) {
            Some(call) => {
                (call.arguments, call.fetches) = (call.arguments | arguments, call.fetches | fetches)
            }
            None => {
                let callee = drafts[callee].heat.samples.function.id.clone();
                scout.calls.push(plan::Call { number, callee, arguments, fetches });
            }
        }
    }
}
