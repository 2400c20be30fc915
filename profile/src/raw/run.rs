//! One process's samples, by the numbers in its records.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::path::Path;
use std::sync::Arc;

use forerun_runtime::record::abi::{Record, SLOTS_OFFSET, Thread};
use forerun_runtime::record::call_tree::{CUT, MAX_NODES, Node};
use forerun_runtime::record::codec::Codec;
use forerun_runtime::record::format::{Allocation, chunk};
use serde::{Deserialize, Serialize};

use super::calls::CallTree;
use super::file::{Damage, Located, RawFile, word_at};
use super::layout::{Descriptions, Layout};
use super::merge::{add_count, keep_allocations};
use super::summary;
use super::thread::ThreadAnalysis;
use crate::program::Function;
use crate::samples::{Access, LoopSamples, MAX_COUNT, Profile, SiteSamples};

/// Records decoded at a time.
const BATCH: usize = 4096;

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
    allocations: Vec<(u64, Allocation)>,
    #[serde(skip)]
    layout: Arc<Layout>,
}

impl Run {
    pub fn read(path: &Path, descriptions: &Descriptions) -> Result<Self, Damage> {
        let mut files = [summary::path_beside(path)]
            .into_iter()
            .filter(|beside| beside.exists())
            .chain([path.to_owned()]);
        files
            .try_fold(Self::default(), |run, path| Self::read_file(&RawFile::open(&path)?, descriptions, run))
    }

    fn read_file(file: &RawFile, descriptions: &Descriptions, mut run: Self) -> Result<Self, Damage> {
        let mut layout = Layout::default();
        let mut threads = BTreeMap::<u64, Vec<Located>>::new();
        let mut allocations = Vec::new();
        for located in file.chunks() {
            let located = located?;
            if let Some(loaded) = descriptions.load(file, located)? {
                layout.add(loaded);
            } else if located.chunk.kind == chunk::SUMMARY {
                run = summary::read(&file.contents(located)?, file.header.version)?;
            } else if located.chunk.kind == chunk::ALLOCATIONS {
                allocations =
                    file.contents(located)?.as_chunks().0.iter().map(Allocation::from_bytes).collect();
            } else {
                threads.entry(located.chunk.thread).or_default().push(located);
            }
        }
        run.layout = Arc::new(layout);
        run.allocations = allocations.into_iter().map(|it| (file.header.run, it)).collect();
        for (number, chunks) in threads {
            run.read_thread(file, number, &chunks)?;
        }
        Ok(run)
    }

    fn read_thread(&mut self, file: &RawFile, number: u64, chunks: &[Located]) -> Result<(), Damage> {
        let mut analysis = ThreadAnalysis::new(file.header.run, number, self.layout.clone());
        let (mut ring, mut nodes, mut frames) = (Vec::new(), Vec::new(), Vec::new());
        let mut drained = 0;
        for &located in chunks {
            match located.chunk.kind {
                chunk::RECORDS => {
                    decode(&file.contents(located)?, &mut analysis).ok_or(Damage::Garbled(located.offset))?;
                    drained = located.chunk.detail.max(drained);
                }
                chunk::RING => ring = file.contents(located)?,
                chunk::CALL_NODES => nodes.extend(file.contents(located)?),
                chunk::CALL_FRAMES => frames.extend(file.contents(located)?),
                _ => return Err(Damage::Garbled(located.offset)),
            }
        }
        // What the thread had not yet drained is still in its ring.
        let (ring, thread) = ring.split_at(ring.len().saturating_sub(SLOTS_OFFSET));
        let ring = ring.as_rchunks::<{ size_of::<Record>() }>().1;
        let capacity = ring.len().checked_ilog2().map_or(0, |bits| 1 << bits);
        let ring = &ring[ring.len() - capacity..];
        let field = |offset| word_at(thread, offset);
        let (used, depth) = (field(offset_of!(Thread, call_nodes)), field(offset_of!(Thread, call_depth)));
        analysis.calls = CallTree::restore(&nodes, used, &frames, depth);
        let drained = drained.max(field(offset_of!(Thread, drained)));
        let (applied, end) = (field(offset_of!(Thread, calls_applied)), field(offset_of!(Thread, position)));
        let tail = (end.saturating_sub(capacity as u64)..end).filter_map(|position| {
            let bytes = &ring[position as usize % capacity];
            let record = Record { tag: word_at(bytes, 0), value: word_at(bytes, 8) };
            (position >= if record.is_call_event() { applied } else { drained }).then_some(record)
        });
        analysis.feed(&tail.collect::<Vec<_>>());
        self.add_dropped(field(offset_of!(Thread, dropped)));
        analysis.cycles = field(offset_of!(Thread, cycles));
        analysis.finish(self);
        Ok(())
    }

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

    /// The accesses of each burst and of each outline's entry, in a fixed order.
    pub fn lists_of_accesses(&mut self) -> impl Iterator<Item = &mut Vec<Access>> {
        self.loops.values_mut().flat_map(|LoopSamples { bursts, outlines, .. }| {
            let entries = outlines.iter_mut().flat_map(|outline| &mut outline.entries);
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
        for (number, (iterations, entries)) in self.counts.into_values().flatten() {
            self.loops.entry(number).or_default().merge(LoopSamples {
                iterations,
                entries,
                ..LoopSamples::default()
            });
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

fn decode(mut bytes: &[u8], analysis: &mut ThreadAnalysis) -> Option<()> {
    let (mut codec, mut batch) = (Codec::default(), Vec::with_capacity(BATCH.min(bytes.len())));
    while !bytes.is_empty() {
        batch.push(codec.decode(&mut bytes)?);
        if batch.len() == BATCH || bytes.is_empty() {
            analysis.feed(&batch);
            batch.clear();
        }
    }
    Some(())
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
    samples.outlines.retain(|outline| {
        outline.entries.iter().all(|entry| entry.trips <= MAX_COUNT && entry.first.iter().all(is_own))
    });
}
