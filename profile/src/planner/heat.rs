//! Estimates where one function's time goes, from counts and timed loads alone.

use super::walks::{self, SOME_LEAPS, Walk};
use crate::plan::{FEWEST_LINKS, Generator, Reason};
use crate::program::{LookAhead, Site};
use crate::samples::{FunctionSamples, Histogram};

/// Instructions that a core retires in a cycle when nothing stalls it.
const INSTRUCTIONS_PER_CYCLE: f64 = 3.0;
/// A timed load up to this fast came from L1 or L2, as far as the counter's resolution can tell.
const HIT_CYCLES: u64 = 40;
/// A slower one was interrupted, or took a page fault.
const SLOWEST_LOAD: u64 = 1500;

pub struct Heat<'a> {
    pub samples: &'a FunctionSamples,
    pub loops: Vec<LoopHeat>,
    pub sites: Vec<SiteHeat>,
}

#[derive(Clone, Default)]
pub struct LoopHeat {
    /// Mean iterations for each entry.
    pub trips: f64,
    /// Its estimated time, without inner loops, and the part of it that stalls.
    pub cycles: f64,
    pub stalled: f64,
    /// The cycles of one iteration's work and of its stalls, with inner loops.
    pub work: f64,
    pub stalls: f64,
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
            loops[site.in_loop as usize].stalls += heat.frequency * heat.penalty;
        }
        for ((heat, a_loop), sampled) in loops.iter_mut().zip(&function.loops).zip(&samples.loops) {
            heat.size = a_loop.instructions.into();
            heat.work = heat.size / INSTRUCTIONS_PER_CYCLE;
            heat.trips = sampled.iterations as f64 / sampled.entries.max(1) as f64;
            // The pace includes whatever ran between entries, and timed loads cannot overlap as real
            // ones do: each overstates the time, so the lesser is the better estimate.
            let pace = sampled.pace.percentile(50).map_or(f64::MAX, |pace| pace.max(1) as f64);
            heat.cycles = sampled.iterations as f64 * pace.min(heat.work + heat.stalls);
            heat.stalled = heat.cycles * heat.stalls / (heat.work + heat.stalls).max(1.0);
        }
        for (id, a_loop) in function.loops.iter().enumerate().rev() {
            let Some(parent) = a_loop.parent.map(|parent| parent as usize).filter(|&parent| parent < id)
            else {
                continue;
            };
            let inner = loops[id].clone();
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

    /// A site's estimated stall time. Every access counts for a little, so that hot sites rank even in cache.
    pub fn stall(&self, site: usize) -> f64 {
        self.sites[site].accesses * (self.sites[site].penalty + 0.1)
    }

    /// A site's loop and the loops around it.
    pub fn outward(&self, site: usize) -> impl Iterator<Item = usize> + use<'a> {
        let loops = &self.samples.function.loops;
        std::iter::successors(Some(self.site(site).in_loop as usize), move |&id| {
            loops[id].parent.map(|parent| parent as usize).filter(|&parent| parent < id)
        })
    }

    /// A site's look-ahead in the loop so many out from its own. One that guesses a counter's steps counts
    /// only if an array that it reads first was seen to creep.
    pub fn look_ahead(&self, site: usize, outer: u32) -> Option<&'a LookAhead> {
        let id = self.outward(site).nth(outer as usize)?;
        let creeps = |&feeder: &u32| {
            let walks = &self.sites[feeder as usize].walks;
            !walks.is_empty() && walks::leaping(walks) < SOME_LEAPS
        };
        let found = self.site(site).look_aheads.iter().find(|look_ahead| look_ahead.in_loop as usize == id);
        found.filter(|it| {
            !it.skips || it.feeders.iter().any(creeps) || (it.depth == 0 && creeps(&(site as u32)))
        })
    }

    /// Whether a generator walks the lists of a site's loop ahead.
    pub fn follows_links(&self, site: usize, generator: Generator) -> bool {
        matches!(generator, Generator::LookAhead { outer: 1, inner_trips: FEWEST_LINKS.., .. })
            && self.look_ahead(site, 1).is_some_and(|it| it.linked)
    }

    /// The sites that a site's chosen generator loads from.
    pub fn feeders(&self, site: usize, choice: &Result<Generator, Reason>) -> Vec<usize> {
        let Ok(Generator::LookAhead { outer, .. }) = *choice else { return Vec::new() };
        let feeders = self.look_ahead(site, outer).into_iter().flat_map(|look_ahead| &look_ahead.feeders);
        feeders.map(|&feeder| feeder as usize).filter(|&feeder| feeder != site).collect()
    }
}
