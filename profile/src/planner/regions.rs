//! Chooses the loops that the governor switches. Regions do not nest, so this is a choice on the tree of loops.
//!
//! An outer region is entered less often, and takes in the sites of all loops within it. An inner one is less code
//! to copy, and its shorter iterations are timed more finely.

use forerun_runtime::prefetch::abi::ENTRY_CYCLES;
use forerun_runtime::prefetch::governor::EPOCH;

use super::Options;
use super::candidate::Candidate;
use super::cost::{self, Prices};
use super::draft::{Draft, Region};
use super::heat::{Heat, MARGIN};
use crate::plan::Reason;

/// The instructions that a gate runs.
const GATE_INSTRUCTIONS: f64 = 6.0;
/// A region whose iterations take so many cycles is timed so coarsely that half of its gain goes unused.
const COARSE: f64 = 32.0 * EPOCH as f64;
/// The governor cannot tell a smaller share of the time from noise.
const LEAST_GAIN: f64 = 0.02;
/// The least valuable regions are dropped for as long as they together save under this share of the run.
const NEGLIGIBLE: f64 = 0.005;

/// Chooses the regions that together save most. Sites and drivers that are in none are refused.
pub fn choose(draft: &mut Draft, prices: &Prices, options: Options) {
    let (heat, loops) = (draft.heat, &draft.heat.samples.function.loops);
    let weighed: Vec<_> = (0..loops.len()).map(|id| weigh(draft, id, prices, options)).collect();
    let (mut within, mut chosen) = (vec![Vec::<Region>::new(); loops.len()], Vec::new());
    for id in (0..loops.len()).rev() {
        let inner = std::mem::take(&mut within[id]);
        let rival: f64 = inner.iter().map(|region| region.value).sum();
        let best = weighed[id].clone().ok().filter(|own| own.value > rival).map_or(inner, |own| vec![own]);
        heat.parent(id).map_or(&mut chosen, |parent| &mut within[parent]).extend(best);
    }
    let reason = |host: usize| {
        let nearest = heat.around(host).find(|&id| loops[id].recursion || !loops[id].recurses);
        nearest.map_or(Reason::Unclonable, |id| {
            weighed[id].as_ref().map_or_else(|reason| *reason, |_| Reason::InnerLoopGainsMore)
        })
    };
    let left_out = hosted(draft).filter(|(site, _)| !chosen.iter().any(|region| region.sites.contains(site)));
    for (site, host) in left_out.map(|(site, candidate)| (site, candidate.host)).collect::<Vec<_>>() {
        draft.refuse(site, reason(host));
    }
    let left_out =
        draft.drivers.keys().filter(|driver| !chosen.iter().any(|region| region.drivers.contains(driver)));
    draft.refused_drivers = left_out.map(|&driver| (driver, reason(driver.id))).collect();
    draft.regions = chosen;
}

/// The sites that have a prefetch of their own in one of the function's loops.
fn hosted<'a>(draft: &'a Draft) -> impl Iterator<Item = (usize, &'a Candidate)> {
    let own = draft.choices.iter().filter(|(site, _)| !draft.leaders.contains_key(site));
    own.filter_map(|(&site, choice)| Some((site, choice.as_ref().ok().filter(|it| !it.is_scout())?)))
}

/// One loop as the region of all the chosen sites and drivers within it.
fn weigh(draft: &Draft, id: usize, prices: &Prices, options: Options) -> Result<Region, Reason> {
    let Draft { heat, choices, leaders, .. } = draft;
    let (described, a_loop) = (&heat.samples.function.loops[id], &heat.loops[id]);
    if described.unclonable || (described.recurses && !described.recursion) {
        return Err(Reason::Unclonable);
    }
    let is_relaxed = options.governor && described.relaxed_arithmetic;
    let encloses = |host: usize| heat.around(host).any(|it| it == id);
    let members = hosted(draft)
        .filter(|(_, it)| encloses(it.host) && (!is_relaxed || (it.can_run_before && it.host == id)));
    let sites: Vec<_> = members.map(|(site, _)| site).collect();
    let drivers: Vec<_> = draft.drivers.keys().copied().filter(|it| encloses(it.id)).collect();
    if described.relaxed_arithmetic && !drivers.is_empty() {
        return Err(Reason::RelaxedArithmetic);
    }
    let saved = |margin: f64| {
        let by_scouts = drivers.iter().map(|it| draft.drivers[it].hidden - margin * draft.drivers[it].cost);
        sites
            .iter()
            .map(|&site| cost::saved(heat, site, choices, leaders, margin))
            .chain(by_scouts)
            .sum::<f64>()
    };
    let iterations = heat.samples.loops[id].iterations as f64;
    // Each call of a recursive function asks for its version, which takes a part of what entering a loop does.
    let entering =
        ENTRY_CYCLES as f64 * if described.recursion { iterations / 4.0 } else { invocations(heat, id) };
    let net = saved(MARGIN) / (1.0 + iteration_cycles(heat, id) / COARSE) - MARGIN * entering;
    let value = net - prices.code * cost::region_size(a_loop.size);
    if saved(1.0) < LEAST_GAIN * a_loop.span {
        Err(Reason::SmallShare)
    } else if net <= 0.0 {
        Err(Reason::EnteredTooOften)
    } else if value <= 0.0 {
        Err(Reason::CodeSize)
    } else {
        Ok(Region { id, sites, drivers, value })
    }
}

/// The cycles of a loop's iteration, weighted by time. Few of its iterations may enter a long inner loop, and yet
/// hold most of its time.
fn iteration_cycles(heat: &Heat, id: usize) -> f64 {
    let span = heat.loops[id].span;
    let inner = (id + 1..heat.loops.len()).filter(|&inner| heat.around(inner).any(|it| it == id));
    let weighted =
        |inner: usize| heat.loops[inner].span.powi(2) / invocations(heat, inner).max(1.0) / span.max(1.0);
    inner.map(weighted).fold(span / heat.samples.loops[id].iterations.max(1) as f64, f64::max)
}

fn invocations(heat: &Heat, id: usize) -> f64 {
    let (described, counted) = (&heat.samples.function.loops[id], &heat.samples.loops[id]);
    // Each call passes the gate of a function that does not call itself.
    (if described.recursion && !described.recurses { counted.iterations } else { counted.entries }) as f64
}

/// Whether a function's entry gets a gate too. It must cost no more than the gates that it bypasses, or next to nothing.
pub fn gates_entry(Draft { heat, regions, .. }: &Draft) -> bool {
    let mut loops = heat.samples.function.loops.iter().zip(&heat.samples.loops);
    let calls = loops.find(|(described, _)| described.body).map_or(0, |(_, counted)| counted.entries);
    let affordable = |region: &Region| {
        invocations(heat, region.id).max(cost::GATE_SHARE * heat.loops[region.id].span / GATE_INSTRUCTIONS)
    };
    // A function that is a region as a whole has such a gate anyway.
    let is_whole = regions.iter().any(|region| heat.samples.function.loops[region.id].recursion);
    !is_whole && calls > 0 && calls as f64 <= regions.iter().map(affordable).sum()
}

/// Drops the regions that do not matter to the whole program. Of the others, it keeps those that save most for each
/// pass through their gate, until the gates would run too many instructions.
pub fn trim(drafts: &mut [Draft], prices: &Prices) {
    let all = drafts.iter().enumerate().flat_map(|(function, draft)| {
        let gate = |id| GATE_INSTRUCTIONS * invocations(draft.heat, id);
        draft.regions.iter().map(move |it| (function, it.id, it.value, gate(it.id)))
    });
    let (mut all, mut dropped) = (all.collect::<Vec<_>>(), Vec::new());
    let fits =
        |allowance: &mut f64, amount: f64| (amount <= *allowance).then(|| *allowance -= amount).is_some();
    let (mut negligible, mut gates) = (NEGLIGIBLE * prices.projected_cycles, prices.gates);
    all.sort_by(|left, right| left.2.total_cmp(&right.2));
    dropped.extend(all.extract_if(.., |it| fits(&mut negligible, it.2)).map(|it| (it, Reason::CodeSize)));
    all.sort_by(|left, right| (right.2 / right.3.max(1.0)).total_cmp(&(left.2 / left.3.max(1.0))));
    dropped.extend(all.extract_if(.., |it| !fits(&mut gates, it.3)).map(|it| (it, Reason::EnteredTooOften)));
    for ((function, id, ..), reason) in dropped {
        let draft = &mut drafts[function];
        for region in draft.regions.extract_if(.., |region| region.id == id).collect::<Vec<_>>() {
            region.sites.into_iter().for_each(|site| draft.refuse(site, reason));
            draft.refused_drivers.extend(region.drivers.into_iter().map(|driver| (driver, reason)));
        }
    }
}
