//! Finds the sites that skip lines and yet belong to a stream that the hardware follows, because other sites read the
//! lines in between. The hardware sees all of a loop's accesses, not one site's.

use rustc_hash::FxHashSet;

use super::heat::Heat;
use super::walks::share;
use crate::plan::LINE;
use crate::samples::Access;

/// The hardware follows a stream within a page, and takes this share of the next one to find it again.
const PAGE: u64 = 4096;
const RESTART: f64 = 1.0 / 8.0;

/// Cache lines, each with the training run that read it.
type Lines = FxHashSet<(u64, u64)>;

/// Counts as irregular only the steps that the hardware does not follow.
pub fn discount(mut heat: Heat) -> Heat {
    for id in 0..heat.loops.len() {
        let read = read_by_inner_loops(&heat, id);
        for site in 0..heat.sites.len() {
            if heat.site(site).in_loop as usize == id {
                heat.sites[site].irregular *= unfollowed(&heat, site, &read);
            }
        }
    }
    heat
}

/// The share of a site's irregular steps that remain so for the hardware.
fn unfollowed(heat: &Heat, site: usize, read: &Lines) -> f64 {
    // A stream that an inner loop reads is left to that loop's sites. Stray prefetches in it throw the hardware off.
    (1.0 - (1.0 - RESTART) * filled_by_own_loop(heat, site)) * (1.0 - filled_by_inner_loops(heat, site, read))
}

/// The lines that a step skips, if there are any and the hardware could follow it.
fn skipped(from: u64, to: u64) -> Option<std::ops::Range<u64>> {
    let lines = from.min(to) / LINE + 1..from.max(to) / LINE;
    (!lines.is_empty() && from.abs_diff(to) < PAGE).then_some(lines)
}

fn filled_by_own_loop(heat: &Heat, site: usize) -> f64 {
    let bursts = &heat.samples.loops[heat.site(site).in_loop as usize].bursts;
    share(bursts.iter().flat_map(|burst| {
        let own = (0..burst.accesses.len()).filter(|&at| burst.accesses[at].site as usize == site);
        let steps = own.clone().zip(own.skip(1)).map(|(from, to)| &burst.accesses[from..=to]);
        let is_filled = |between: &[Access]| {
            let (from, to) = (between[0].address, between[between.len() - 1].address);
            let is_read = |line| between.iter().any(|it| it.address / LINE == line);
            (from.abs_diff(to) > LINE).then(|| skipped(from, to).is_some_and(|mut lines| lines.all(is_read)))
        };
        steps.filter_map(is_filled)
    }))
}

fn read_by_inner_loops(heat: &Heat, outer: usize) -> Lines {
    let inner = (0..heat.loops.len()).filter(|&id| heat.parent(id) == Some(outer));
    inner
        .flat_map(|id| &heat.samples.loops[id].bursts)
        .flat_map(|burst| burst.accesses.iter().map(|it| (burst.run, it.address / LINE)))
        .collect()
}

/// Each loop is sampled at its own times, so a step counts against this only if it is too long or partly filled.
fn filled_by_inner_loops(heat: &Heat, site: usize, read: &Lines) -> f64 {
    share(heat.sites[site].walks.iter().flat_map(|walk| {
        let is_filled = |step: &[u64]| {
            let Some(lines) = skipped(step[0], step[1]) else {
                return (step[0].abs_diff(step[1]) >= PAGE).then_some(false);
            };
            // The site's own object may take up the first line that it skips.
            let missing = lines.clone().filter(|&line| !read.contains(&(walk.run, line))).count();
            (missing < lines.count()).then_some(missing <= 1)
        };
        walk.addresses.windows(2).filter_map(is_filled).collect::<Vec<_>>()
    }))
}
