//! Adds samples together. The result is bounded, and the same in any order.

use std::cmp::Reverse;

use forerun_runtime::record::format::Allocation;

use crate::samples::{Burst, InvocationSeries, LoopSamples, MAX_COUNT, SiteSamples};

/// Bursts or series kept for a loop, and whole streams for a site. A run's last eight rounds stand for 96% of its iterations.
const MAX_KEPT: usize = 8;
/// Accesses after which no further one is kept: a megabyte for a loop.
const MAX_KEPT_ACCESSES: usize = 1 << 16;
/// Allocations kept of all runs.
const MAX_ALLOCATIONS: usize = 1024;

pub fn add_count(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more).min(MAX_COUNT);
}

/// A burst or a series.
pub trait Sample: Ord {
    fn run_and_start(&self) -> (u64, u64);
    fn accesses(&self) -> usize;
}

impl Sample for Burst {
    fn run_and_start(&self) -> (u64, u64) {
        (self.run, self.start)
    }

    fn accesses(&self) -> usize {
        self.accesses.len()
    }
}

impl Sample for InvocationSeries {
    fn run_and_start(&self) -> (u64, u64) {
        (self.run, self.start)
    }

    fn accesses(&self) -> usize {
        self.entries.iter().map(|entry| entry.first.len()).sum()
    }
}

/// Keeps each run's latest sample, then each run's last but one, and so on; longer runs first.
///
/// A sample's rank only gets worse as others arrive, so one that is dropped could never have returned.
pub fn keep<T: Sample>(kept: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    let mut all: Vec<T> = kept.drain(..).chain(more).collect();
    all.sort_by(|a, b| (b.run_and_start(), b).cmp(&(a.run_and_start(), a)));
    let mut last = None;
    let mut ranked: Vec<_> = (all.into_iter())
        .map(|sample| {
            let (run, start) = sample.run_and_start();
            let rank = last.filter(|&(last_run, _)| last_run == run).map_or(0, |(_, rank)| rank + 1);
            last = Some((run, rank));
            (rank, Reverse(start), sample)
        })
        .collect();
    ranked.sort();
    let mut accesses = 0;
    for (_, _, sample) in ranked.into_iter().take(MAX_KEPT) {
        if accesses >= MAX_KEPT_ACCESSES {
            break;
        }
        accesses += sample.accesses();
        kept.push(sample);
    }
}

/// Keeps the largest allocations, and drops those whose numbers cannot be true.
pub fn keep_allocations(kept: &mut Vec<(u64, Allocation)>, more: Vec<(u64, Allocation)>) {
    let is_possible = |(_, it): &(u64, Allocation)| {
        [it.bytes, it.timed, it.resident, it.spanned].iter().all(|&it| it <= MAX_COUNT)
    };
    kept.extend(more.into_iter().filter(is_possible));
    kept.sort_by_key(|(run, it)| (Reverse(it.bytes), *run, it.to_bytes()));
    kept.truncate(MAX_ALLOCATIONS);
}

impl LoopSamples {
    pub(crate) fn merge(&mut self, other: Self) {
        add_count(&mut self.iterations, other.iterations);
        add_count(&mut self.entries, other.entries);
        self.threaded |= other.threaded;
        self.cycles_per_iteration.merge(&other.cycles_per_iteration);
        keep(&mut self.bursts, other.bursts);
        keep(&mut self.series, other.series);
    }
}

impl SiteSamples {
    pub(crate) fn merge(&mut self, other: Self) {
        self.latency.merge(&other.latency);
        add_count(&mut self.repeats.marks, other.repeats.marks);
        add_count(&mut self.repeats.in_order, other.repeats.in_order.min(other.repeats.marks));
        self.repeats.distance.merge(&other.repeats.distance);
        self.whole.extend(other.whole);
        self.whole.sort_by(|a, b| (b.accesses, a.run, &a.id).cmp(&(a.accesses, b.run, &b.id)));
        self.whole.truncate(MAX_KEPT);
    }
}
