//! Joins the routes of the sites that scouts fetch for: first into work for their drivers, then into the plan's scouts.

use std::collections::{BTreeMap, BTreeSet};

use super::candidate::{Driver, FunctionIndex, Leg, Route, checks_loads};
use super::draft::{Draft, Driven};
use super::heat::INSTRUCTIONS_PER_CYCLE;
use super::routes;
use crate::plan;

/// Each scouted site, with its routes.
fn all<'a>(drafts: &[Draft<'a>]) -> Vec<(FunctionIndex, usize, &'a [Route])> {
    let of = |(function, draft): (FunctionIndex, &Draft<'a>)| {
        let (heat, sites) =
            (draft.heat, draft.choices.keys().copied().filter(|&site| draft.is_scouted(site)));
        Vec::from_iter(sites.map(|site| (function, site, &heat.sites[site].routes[..])))
    };
    drafts.iter().enumerate().flat_map(of).collect()
}

/// Tells each draft what its loops would do as drivers.
pub fn assign(drafts: &mut [Draft]) {
    for (function, site, routes) in all(drafts) {
        let stall = drafts[function].heat.sites[site].hideable;
        for route in routes {
            let driven = drafts[route.driver.function].drivers.entry(route.driver).or_default();
            driven.hidden += route.coverage * stall;
            driven.cost += route.instructions / INSTRUCTIONS_PER_CYCLE;
        }
    }
}

/// Writes each draft's scouts, once the regions are final. A site that has lost all its drivers is refused.
pub fn assemble(drafts: &mut [Draft], forced_lanes: Option<u32>) {
    let mut kept = Vec::new();
    for (function, site, routes) in all(drafts) {
        let verdicts: Vec<_> =
            routes.iter().map(|route| drafts[route.driver.function].verdict_on(route.driver)).collect();
        kept.extend(
            routes
                .iter()
                .zip(&verdicts)
                .filter(|(_, verdict)| verdict.is_ok())
                .map(|(route, _)| (function, site, route)),
        );
        if let (false, Err(reason)) = (verdicts.iter().any(Result::is_ok), verdicts[0]) {
            drafts[function].refuse(site, reason);
        }
    }
    let routes = kept.iter().map(|&(.., route)| route);
    let checking: BTreeSet<_> =
        routes.filter(|it| checks_loads(it.driver, &it.legs)).map(|it| it.driver).collect();
    let mut scouts = BTreeMap::<(FunctionIndex, Option<Driver>), plan::Scout>::new();
    for (function, site, route) in kept {
        let lanes = routes::lanes(drafts[route.driver.function].heat, route.driver, forced_lanes);
        drafts[function].lanes.insert(site, lanes);
        for (index, leg) in route.legs.iter().enumerate() {
            let scout = scouts.entry((leg.function, leg.way.in_loop.map(|_| route.driver))).or_default();
            // A site that was brought in has another's route, among whose feeders it is.
            let own = (index == 0 && leg.function == function).then_some(site as u32);
            add(scout, leg, own, drafts);
        }
    }
    for ((function, driver), mut scout) in scouts {
        let draft = &mut drafts[function];
        let heat = draft.heat;
        scout.sites.sort_unstable();
        scout.sites.dedup();
        scout.calls.sort_by_key(|call| call.number);
        scout.driver = driver.map(|driver| {
            let region = draft.verdict_on(driver).expect("its route was kept");
            let Driven { hidden, cost } = draft.drivers[&driver];
            plan::Driver {
                in_loop: driver.id as u32,
                location: heat.samples.function.loops[driver.id].location.clone(),
                over_calls: heat.samples.function.loops[driver.id].is_over_calls(),
                needs_one_thread: checking.contains(&driver),
                lanes: routes::lanes(heat, driver, forced_lanes),
                governed_loop: heat.around(driver.id).take_while(|&it| it != region).count() as u32,
                loop_percent: (100.0 * (hidden - cost) / heat.loops[region].span.max(hidden)).round() as u32,
            }
        });
        draft.scouts.push(scout);
    }
}

fn add(scout: &mut plan::Scout, leg: &Leg, own: Option<u32>, drafts: &[Draft]) {
    let draft = &drafts[leg.function];
    let sites = leg
        .way
        .feeders
        .iter()
        .copied()
        .chain(own)
        .map(|site| site as usize)
        .filter(|&site| draft.is_scouted(site));
    scout.sites.extend(sites.map(|site| draft.heat.site(site).access));
    scout.result |= leg.result;
    for followed in &leg.calls {
        let index = scout.calls.iter().position(|call| call.number == followed.number).unwrap_or_else(|| {
            let callee = drafts[followed.callee].heat.samples.function.id.clone();
            scout.calls.push(plan::Call { number: followed.number, callee, ..plan::Call::default() });
            scout.calls.len() - 1
        });
        scout.calls[index].arguments |= followed.arguments;
        scout.calls[index].fetches |= followed.fetches;
    }
}
