//! Estimates where one function's time goes, from counts and timed loads alone.

use std::sync::OnceLock;

use super::candidate::{Candidate, Route};
use super::walks::{self, Walk};
use crate::plan::Reason;
use crate::program::{LookAhead, Site};
use crate::samples::{FunctionSamples, Histogram, LoopSamples};

/// Instructions that a core retires in a cycle when nothing stalls it.
pub const INSTRUCTIONS_PER_CYCLE: f64 = 3.0;
/// What a miss costs on a large input.
pub const MEMORY_CYCLES: f64 = 300.0;
/// A prefetch must hide this many times what it costs. Its cost is sure, and its gain is an estimate.
pub const MARGIN: f64 = 3.0;
/// A stall of fewer cycles is lost in the error of timing it, and says little of a larger input.
pub const FAINT: f64 = 15.0;
/// A timed load up to this fast came from L1 or L2, as far as the counter's resolution can tell.
const HIT_CYCLES: u64 = 40;
/// A slower one was interrupted, or took a page fault.
const SLOWEST_LOAD: u64 = 1500;
/// Stage 1 logs every visit to a few addresses, chosen by hash: the marks. With fewer, a share of them says nothing.
const FEWEST_MARKS: u64 = 8;

pub struct Heat<'a> {
    pub samples: &'a FunctionSamples,
    pub loops: Vec<LoopHeat>,
    pub sites: Vec<SiteHeat>,
}

#[derive(Clone, Default)]
pub struct LoopHeat {
    /// Trip counts in rising order, each with the share of the iterations that ran in invocations so long.
    trips: Vec<(f64, f64)>,
    pub mean_trips: f64,
    /// Its estimated time, without inner loops, and what a larger input would add to that.
    pub cycles: f64,
    pub grown: f64,
    /// The projected time that the governor would measure: with inner loops, calls, and what runs between invocations.
    pub span: f64,
    /// The cycles of one iteration's work and of its timed loads' stalls, with inner loops.
    pub work: f64,
    pub stalls: f64,
    /// The share of those stalls that remains at full speed, where the processor overlaps loads.
    pub exposure: f64,
    /// Its instructions, with inner loops.
    pub size: f64,
}

#[derive(Default)]
pub struct SiteHeat {
    pub walks: Vec<Walk>,
    /// Accesses for each iteration of its loop, and in all.
    pub frequency: f64,
    pub accesses: f64,
    /// The mean cycles of a timed load, and those beyond a hit's.
    pub latency: f64,
    pub penalty: f64,
    /// The share of its accesses that the hardware does not follow.
    pub irregular: f64,
    /// The share of its accesses to a line that another site has just touched. Those hit on any input.
    pub second: f64,
    /// The bytes that it roamed over, and whether they would still fit the cache on a larger input.
    pub footprint: f64,
    pub fits_cache: bool,
    /// The cycles that it stalled in all, and those that a perfect prefetch would hide on a larger input.
    pub stalled: f64,
    pub hideable: f64,
    /// Those that it would hide on training's own input.
    pub hideable_now: f64,
    /// The routes by which scouts reach it. `obstacle` says why there are none, if that is known.
    pub routes: Vec<Route>,
    pub obstacle: Option<Reason>,
    /// The candidates that follow its nests. Fitting is slow, and several steps weigh them.
    pub nests: OnceLock<Vec<Candidate>>,
}

impl LoopHeat {
    /// The mean, over all iterations, of something that depends on their invocation's trip count.
    pub fn over_iterations(&self, of: impl Fn(f64) -> f64) -> f64 {
        self.trips.iter().map(|&(trips, share)| share * of(trips)).sum()
    }

    /// The trip count that half of the iterations see, or more.
    pub fn typical_trips(&self) -> f64 {
        let mut share = 0.0;
        let median = self.trips.iter().find(|(_, its)| {
            share += its;
            share >= 0.5
        });
        median.map_or(self.mean_trips, |&(trips, _)| trips)
    }
}

/// See [`LoopHeat::trips`]. Bursts grow further apart, so each is weighted by its position.
fn trip_counts(sampled: &LoopSamples, mean: f64) -> Vec<(f64, f64)> {
    let mut counts = Vec::new();
    for burst in &sampled.bursts {
        let (accesses, weight) =
            (burst.accesses.len().max(1) as f64, (burst.start + burst.iterations) as f64);
        let bounds: Vec<_> =
            [0].iter().chain(&burst.entries).map(|&at| f64::from(at)).chain([accesses]).collect();
        for (index, part) in bounds.windows(2).map(|pair| (pair[1] - pair[0]) / accesses).enumerate() {
            // The first and the last invocation reach beyond the burst.
            let least = if index == 0 || index == burst.entries.len() { mean } else { 1.0 };
            counts.push(((part * burst.iterations as f64).max(least), part * weight));
        }
    }
    let total: f64 = counts.iter().map(|(_, weight)| weight).sum();
    counts.iter_mut().for_each(|(_, weight)| *weight /= total);
    counts.sort_by(|left, right| left.0.total_cmp(&right.0));
    if total > 0.0 { counts } else { vec![(mean, 1.0)] }
}

fn mean(histogram: &Histogram, of: impl Fn(u64) -> u64) -> f64 {
    let sound = || histogram.buckets().filter(|&(cycles, _)| cycles <= SLOWEST_LOAD);
    let sum: f64 = sound().map(|(cycles, count)| of(cycles) as f64 * count as f64).sum();
    sum / sound().map(|(_, count)| count as f64).sum::<f64>().max(1.0)
}

impl<'a> Heat<'a> {
    pub fn new(samples: &'a FunctionSamples) -> Self {
        let function = &samples.function;
        let mut sites: Vec<_> = function.sites.iter().map(|_| SiteHeat::default()).collect();
        for burst in samples.loops.iter().flat_map(|a_loop| &a_loop.bursts) {
            walks::split(burst).into_iter().for_each(|(site, walk)| sites[site as usize].walks.push(walk));
        }
        let mut loops = vec![LoopHeat::default(); function.loops.len()];
        for ((heat, site), sampled) in sites.iter_mut().zip(&function.sites).zip(&samples.sites) {
            let a_loop = &samples.loops[site.in_loop as usize];
            let iterations: f64 = a_loop.bursts.iter().map(|burst| burst.iterations as f64).sum();
            let seen: usize = heat.walks.iter().map(|walk| walk.addresses.len()).sum();
            heat.frequency = (seen as f64 / iterations.max(1.0)).min(1.0);
            heat.accesses = heat.frequency * a_loop.iterations as f64;
            heat.latency = mean(&sampled.latency, |cycles| cycles);
            heat.penalty = mean(&sampled.latency, |cycles| cycles.saturating_sub(HIT_CYCLES));
            (heat.irregular, heat.footprint) =
                (walks::irregular(&heat.walks), walks::footprint(&heat.walks) as f64);
            heat.second =
                heat.walks.iter().map(|walk| walk.second).sum::<usize>() as f64 / seen.max(1) as f64;
            loops[site.in_loop as usize].stalls += heat.frequency * heat.penalty;
        }
        for ((heat, a_loop), sampled) in loops.iter_mut().zip(&function.loops).zip(&samples.loops) {
            heat.size = a_loop.instructions.into();
            heat.work = heat.size / INSTRUCTIONS_PER_CYCLE;
            let iterations = sampled.iterations as f64;
            heat.mean_trips = (iterations / sampled.entries.max(1) as f64).max(1.0);
            heat.trips = trip_counts(sampled, heat.mean_trips);
            // A strip's time includes whatever ran between invocations, and timed loads cannot overlap as real
            // ones do: each overstates an iteration's time, so the lesser is the better estimate.
            let timed = sampled.cycles_per_iteration.percentile(50).map(|cycles| cycles.max(1) as f64);
            let iteration = timed.unwrap_or(f64::MAX).min(heat.work + heat.stalls);
            heat.exposure = ((iteration - heat.work).max(0.0) + FAINT) / (heat.stalls + FAINT);
            (heat.cycles, heat.span) = (iterations * iteration, iterations * timed.unwrap_or(0.0));
        }
        for (heat, site) in sites.iter_mut().zip(&function.sites) {
            heat.stalled = heat.accesses * heat.penalty * loops[site.in_loop as usize].exposure;
        }
        let mut enclosed: Vec<_> = loops.iter().map(|it| it.cycles).collect();
        for (id, a_loop) in function.loops.iter().enumerate().rev() {
            loops[id].span = loops[id].span.max(enclosed[id]);
            let Some(parent) = a_loop.parent.map(|parent| parent as usize).filter(|&parent| parent < id)
            else {
                continue;
            };
            let inner = loops[id].clone();
            enclosed[parent] += enclosed[id];
            let times = samples.loops[id].iterations as f64 / samples.loops[parent].iterations.max(1) as f64;
            loops[parent].work += times * inner.work;
            loops[parent].stalls += times * inner.stalls;
            loops[parent].size += inner.size;
        }
        Self { samples, loops, sites }
    }

    pub fn site(&self, site: usize) -> &'a Site {
        &self.samples.function.sites[site]
    }

    pub fn loop_of(&self, site: usize) -> &LoopHeat {
        &self.loops[self.site(site).in_loop as usize]
    }

    /// A site's stall time in training. Every access counts for a little, so that hot sites rank even in cache.
    pub fn rank(&self, site: usize) -> f64 {
        self.sites[site].stalled + 0.1 * self.sites[site].accesses
    }

    /// Whether most of its loop's iterations pass a site by.
    pub fn is_rare(&self, site: usize) -> bool {
        self.sites[site].frequency < 0.25
    }

    /// The share of a site's accesses whose address had come before, and the share of those that came in the same
    /// order. Bursts show that of a short walk, and marks of a long one.
    pub fn repeats(&self, site: usize) -> (f64, f64) {
        let marked = &self.samples.sites[site].repeats;
        let again = marked.distance.total().max(marked.in_order).min(marked.marks) as f64;
        let far_apart = (again / marked.marks.max(1) as f64, marked.in_order as f64 / again.max(1.0));
        let close = walks::repeats(&self.sites[site].walks);
        let is_better = marked.marks >= FEWEST_MARKS && far_apart.0 * far_apart.1 > close.0 * close.1;
        if is_better { far_apart } else { close }
    }

    pub fn parent(&self, id: usize) -> Option<usize> {
        self.around(id).nth(1)
    }

    /// A loop and the loops around it.
    pub fn around(&self, id: usize) -> impl Iterator<Item = usize> + use<'a> {
        let loops = &self.samples.function.loops;
        std::iter::successors(Some(id), move |&id| {
            loops[id].parent.map(|parent| parent as usize).filter(|&parent| parent < id)
        })
    }

    /// A site's loop and the loops around it.
    pub fn outward(&self, site: usize) -> impl Iterator<Item = usize> + use<'a> {
        self.around(self.site(site).in_loop as usize)
    }

    /// A site's look-ahead in the loop so many out from its own. One that guesses a counter's steps counts
    /// only if an array that it reads first was seen to be mostly sequential.
    pub fn look_ahead(&self, site: usize, outer: u32) -> Option<&'a LookAhead> {
        let id = self.outward(site).nth(outer as usize)?;
        let is_sequential = |&feeder: &u32| {
            let sampled = &self.sites[feeder as usize];
            !sampled.walks.is_empty() && sampled.irregular < 1.0 / 3.0
        };
        let found = self.site(site).look_aheads.iter().find(|look_ahead| look_ahead.in_loop as usize == id);
        found.filter(|it| {
            !it.skips
                || it.feeders.iter().any(is_sequential)
                || (it.depth == 0 && is_sequential(&(site as u32)))
        })
    }

    /// The sites that a site's chosen generator loads from.
    pub fn feeders(&self, site: usize, choice: &Result<Candidate, Reason>) -> Vec<usize> {
        let Some(variant) = choice.as_ref().ok().and_then(Candidate::look_ahead) else { return Vec::new() };
        let feeders =
            self.look_ahead(site, variant.outer()).into_iter().flat_map(|look_ahead| &look_ahead.feeders);
        feeders.map(|&feeder| feeder as usize).filter(|&feeder| feeder != site).collect()
    }
}
