//! Computes the address early, in the site's own loop or in one around it.

use super::Proposal;
use crate::plan::{Generator, LookAhead, MAX_INNER_TRIPS, Reason};
use crate::planner::candidate::Candidate;
use crate::planner::heat::Heat;
use crate::planner::{Options, walks};
use crate::program::{self, Motion};

/// The instructions of a guard that a load needs only past its loop's end.
const GUARD_INSTRUCTIONS: f64 = 4.0;
/// The share of the iterations in which such a guard holds: all but those near the end of a page.
const WITHIN_PAGE: f64 = 15.0 / 16.0;
/// The share in which the guard of a chain's second load holds, if the loop may free memory. Each such call resets
/// the range that the guard knows to be readable.
const AFTER_RELEASES: f64 = 0.25;
/// The instructions that count and test an iteration of a row.
const ROW_INSTRUCTIONS: f64 = 4.0;

pub fn propose(heat: &Heat, site: usize, _: Options) -> Vec<Proposal> {
    let mut proposals = Vec::new();
    for (outer, host) in (0..).zip(heat.outward(site)) {
        let Some(way) = heat.look_ahead(site, outer) else { continue };
        if way.could_fault {
            proposals.push(Err(Reason::CouldFault));
            continue;
        }
        let forgets = way.depth > 0 && !way.unguarded && heat.samples.function.loops[host].releases;
        let variants =
            if outer == 0 { in_own_loop(heat, site, way) } else { in_outer_loop(heat, site, way, outer) };
        proposals.extend(variants.into_iter().map(|(variant, coverage, instructions)| {
            Ok(Candidate {
                generator: Generator::LookAhead(variant),
                host,
                coverage: coverage * AFTER_RELEASES.powi(if forgets { way.depth as i32 - 1 } else { 0 }),
                shortfall: Reason::ShortLoop,
                instructions: instructions * heat.samples.loops[host].iterations as f64,
                waits: 0.0,
                bytes: 0.0,
                can_run_before: variant == LookAhead::OwnLoop && way.unguarded,
            })
        }));
    }
    proposals
}

/// A variant, its coverage, and its instructions in one iteration of its loop.
type Variant = (LookAhead, f64, f64);

/// The instructions that compute one address and prefetch it. A profile of an earlier release has only the depth.
fn instructions(way: &program::LookAhead) -> f64 {
    f64::from(1 + way.instructions.max(1 + 3 * way.depth))
}

fn guarded(way: &program::LookAhead) -> f64 {
    instructions(way) + GUARD_INSTRUCTIONS * f64::from(way.depth)
}

/// The share of a loop's misses that a look-ahead which stops at its end can hide.
///
/// At distance `d`, the first `d` of `n` iterations get no prefetch, and the others still wait about a `d`th as long
/// as they did. The best distance is then `√n`. A chain of loads needs that distance for each.
fn in_time(heat: &Heat, way: &program::LookAhead) -> f64 {
    let share = |trips: f64| (1.0 - (f64::from(way.depth.max(1)) / trips).sqrt()).max(0.0).powi(2);
    heat.loops[way.in_loop as usize].over_iterations(share)
}

fn in_own_loop(heat: &Heat, site: usize, way: &program::LookAhead) -> Vec<Variant> {
    let mut variants = vec![(LookAhead::OwnLoop, in_time(heat, way), instructions(way))];
    // It goes on into the next invocation as often as all the streams that it starts from do.
    let feeders = way.feeders.iter().map(|&feeder| feeder as usize);
    let roots = feeders.filter(|&it| heat.look_ahead(it, 0).is_some_and(|its| its.depth == 0));
    let resuming = roots.map(|root| walks::resuming(&heat.sites[root].walks)).reduce(f64::min);
    if let Some(resuming) = resuming.filter(|_| way.past_end && heat.site(site).in_loop == way.in_loop) {
        variants.push((LookAhead::AcrossInvocations, WITHIN_PAGE * resuming, guarded(way)));
    }
    variants
}

fn in_outer_loop(heat: &Heat, site: usize, way: &program::LookAhead, outer: u32) -> Vec<Variant> {
    let (own, in_time) = (heat.loop_of(site), in_time(heat, way));
    // The first address of each invocation. Of a row of neighbouring elements, that is all that the hardware misses.
    let at_starts = walks::irregular_at_starts(&heat.sites[site].walks);
    let invocations = heat.samples.loops[heat.site(site).in_loop as usize].entries as f64;
    let each_start =
        (heat.samples.loops[way.in_loop as usize].iterations as f64 / invocations.max(1.0)).min(1.0);
    let mut variants =
        vec![(LookAhead::RowStart { outer }, in_time * at_starts * each_start, instructions(way))];
    let inner_trips = ((2.0 * own.mean_trips + 2.0) as u32).min(MAX_INNER_TRIPS);
    let first = |most: u32| own.over_iterations(|trips| (f64::from(most) / trips).min(1.0));
    match heat.site(site).motion {
        _ if outer > 1 => {}
        Motion::Chased => {}
        _ => {
            let each = ROW_INSTRUCTIONS + heat.look_ahead(site, 0).map_or(instructions(way), guarded);
            let row = instructions(way) + each * own.mean_trips.min(inner_trips.into());
            variants.push((LookAhead::Row { inner_trips }, in_time * first(inner_trips), row));
        }
    }
    variants
}
