//! One process's samples, by the numbers in its records.

use std::collections::BTreeMap;
use std::sync::Arc;

use forerun_runtime::record::call_tree::{CUT, MAX_NODES, Node};
use forerun_runtime::record::format::Allocation;
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::merge::{add_count, keep_allocations};
use crate::program::Function;
use crate::samples::{Access, LoopSamples, MAX_COUNT, Profile, SiteSamples};

/// What a process's threads showed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// Iterations and entries for each thread and loop. They are totals so far, so the largest counts.
    counts: BTreeMap<u64, BTreeMap<u32, (u64, u64)>>,
    loops: BTreeMap<u32, LoopSamples>,
    sites: BTreeMap<u32, SiteSamples>,
    /// The parent, function and calls of each node of all threads' trees together.
    calls: Vec<(u32, u32, u64)>,
    dropped: u64,
    cycles: u64,
    #[serde(skip)]
    call_numbers: BTreeMap<(u32, u32), u32>,
    #[serde(skip)]
    pub allocations: Vec<(u64, Allocation)>,
    #[serde(skip)]
    pub layout: Arc<Layout>,
}

impl Run {
    pub fn add_loop(&mut self, thread: u64, number: u32, mut samples: LoopSamples) {
        let (iterations, entries) = self.counts.entry(thread).or_default().entry(number).or_default();
        *iterations = std::mem::take(&mut samples.iterations).max(*iterations);
        *entries = std::mem::take(&mut samples.entries).max(*entries);
        if samples != LoopSamples::default() {
            self.loops.entry(number).or_default().merge(samples);
        }
    }

    pub fn add_site(&mut self, number: u32, samples: SiteSamples) {
        if samples != SiteSamples::default() {
            self.sites.entry(number).or_default().merge(samples);
        }
    }

    /// Adds a thread's tree. Equal contexts share a node, so many threads take no more room than one.
    pub fn add_calls(&mut self, nodes: &[Node]) {
        let mut numbers = Vec::<Option<u32>>::with_capacity(nodes.len());
        for node in nodes {
            let parent = if node.parent >= CUT {
                Some(node.parent)
            } else {
                numbers.get(node.parent as usize).copied().flatten()
            };
            let number = parent.and_then(|parent| self.call_node(parent, node.function));
            match number {
                Some(number) => {
                    let (.., calls) = &mut self.calls[number as usize];
                    *calls = calls.saturating_add(node.calls);
                }
                None => self.add_dropped(node.calls),
            }
            numbers.push(number);
        }
    }

    fn call_node(&mut self, parent: u32, function: u32) -> Option<u32> {
        if !self.call_numbers.contains_key(&(parent, function)) && self.calls.len() < 4 * MAX_NODES {
            self.call_numbers.insert((parent, function), self.calls.len() as u32);
            self.calls.push((parent, function, 0));
        }
        self.call_numbers.get(&(parent, function)).copied()
    }

    /// The accesses of each burst and of each series' invocation, in a fixed order.
    pub fn lists_of_accesses(&mut self) -> impl Iterator<Item = &mut Vec<Access>> {
        self.loops.values_mut().flat_map(|LoopSamples { bursts, series, .. }| {
            let entries = series.iter_mut().flat_map(|series| &mut series.entries);
            bursts.iter_mut().map(|burst| &mut burst.accesses).chain(entries.map(|entry| &mut entry.first))
        })
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub fn add_dropped(&mut self, records: u64) {
        add_count(&mut self.dropped, records);
    }

    pub fn add_cycles(&mut self, cycles: u64) {
        add_count(&mut self.cycles, cycles);
    }

    /// Adds the samples to a profile that already lists their functions.
    pub fn merge_into(mut self, profile: &mut Profile) {
        for (thread, counts) in self.counts.into_values().enumerate() {
            for (number, (iterations, entries)) in counts {
                let threaded = thread > 0 && iterations > 0;
                let counted = LoopSamples { iterations, entries, threaded, ..LoopSamples::default() };
                self.loops.entry(number).or_default().merge(counted);
            }
        }
        for (number, mut samples) in self.loops {
            if let Some((function, at)) = self.layout.find_loop(number)
                && let Some(known) = profile.functions.get_mut(&function.id)
                && let Some(merged) = known.loops.get_mut(at as usize)
            {
                keep_valid(&mut samples, &known.function, at);
                merged.merge(samples);
            }
        }
        for (number, samples) in self.sites {
            if let Some((function, at)) = self.layout.find_site(number)
                && let Some(known) = profile.functions.get_mut(&function.id)
                && let Some(merged) = known.sites.get_mut(at as usize)
            {
                merged.merge(samples);
            }
        }
        let nodes: Vec<_> =
            self.calls.iter().map(|&(parent, function, calls)| Node { parent, function, calls }).collect();
        let nameless = profile.calls.add_tree(&nodes, |number| self.layout.callee(number));
        add_count(&mut profile.dropped, self.dropped.saturating_add(nameless));
        add_count(&mut profile.cycles, self.cycles);
        keep_allocations(&mut profile.allocations, self.allocations);
        profile.runs += 1;
    }
}

/// Drops what does not fit the function's description, so that the planner may index with the rest.
fn keep_valid(samples: &mut LoopSamples, function: &Function, number: u32) {
    let is_own =
        |access: &Access| function.sites.get(access.site as usize).is_some_and(|site| site.in_loop == number);
    samples.bursts.retain(|burst| {
        (1..=u64::from(u32::MAX)).contains(&burst.iterations)
            && burst.accesses.iter().all(is_own)
            && burst.entries.is_sorted()
            && burst.entries.last().is_none_or(|&last| (last as usize) < burst.accesses.len())
    });
    samples.series.retain(|series| {
        series.entries.iter().all(|entry| entry.trips <= MAX_COUNT && entry.first.iter().all(is_own))
    });
}
