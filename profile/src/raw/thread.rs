//! Turns one thread's records into samples. A file's reader and `forerun record` both use it.
//!
//! The records are untrusted: any sequence gives some result, in bounded memory.

use std::collections::HashMap;
use std::sync::Arc;

use forerun_runtime::record::abi::Record;
use forerun_runtime::record::event::Kind;

use super::calls::CallTree;
use super::layout::Sites;
use super::marks::Marks;
use super::merge::keep;
use super::run::Run;
use super::whole::{Finished, Whole};
use crate::samples::{Access, Burst, Invocation, InvocationSeries, LoopSamples, SiteSamples};

/// The most accesses or entries in a burst. A stale budget can make one run on.
const MAX_BURST: usize = 1 << 15;
/// The most entries of a series, and accesses in each.
const MAX_SERIES_INVOCATIONS: usize = 64;
const MAX_PEEK: usize = 512;
/// The most loops that a process can have.
const MAX_LOOPS: usize = 1 << 20;
/// Recently seen sites, which are found without hashing.
const RECENT_SITES: usize = 256;

/// The most sites in a cycle, and how many records are taken singly before one is sought again.
const MAX_PERIOD: usize = 16;
const SINGLY: usize = 16;

/// The analysis of one ring.
pub struct ThreadAnalysis {
    run: u64,
    thread: u64,
    directory: Arc<dyn Sites>,
    loop_numbers: HashMap<u32, usize>,
    loops: Vec<LoopState>,
    site_numbers: HashMap<u32, usize>,
    sites: Vec<SiteState>,
    recent: Box<[Option<(u32, u32)>; RECENT_SITES]>,
    pub calls: CallTree,
    /// What the thread is waiting to hear.
    pub question: Option<Record>,
    /// Records that made no sense.
    pub rejected: u64,
    /// How long the thread ran.
    pub cycles: u64,
}

#[derive(Default)]
struct LoopState {
    samples: LoopSamples,
    burst: Option<Burst>,
    series: Option<InvocationSeries>,
    /// The iterations before the series's open entry.
    entry_start: u64,
    peeking: bool,
}

struct SiteState {
    in_function: u32,
    in_loop: usize,
    samples: SiteSamples,
    marks: Marks,
    whole: Option<Whole>,
}

impl ThreadAnalysis {
    pub fn new(run: u64, thread: u64, directory: Arc<dyn Sites>) -> Self {
        Self {
            run,
            thread,
            question: None,
            directory,
            loop_numbers: HashMap::new(),
            loops: Vec::new(),
            site_numbers: HashMap::new(),
            sites: Vec::new(),
            recent: Box::new([None; RECENT_SITES]),
            calls: CallTree::default(),
            rejected: 0,
            cycles: 0,
        }
    }

    pub fn feed(&mut self, mut records: &[Record]) {
        while let Some(first) = records.first() {
            if first.is_call_event() {
                self.rejected += self.calls.apply(&mut records);
            } else if let Some(taken) = self.take_cycles(records) {
                records = &records[taken..];
            } else {
                let singly = records.iter().take(SINGLY).take_while(|record| !record.is_call_event());
                let taken =
                    singly.map(|&record| self.rejected += u64::from(self.take(record).is_none())).count();
                records = &records[taken..];
            }
        }
    }

    /// Takes the accesses at the front for as long as the same sites come in turn, and says how many.
    /// That is what most of a complete trace looks like, and it needs no look-up for each record.
    fn take_cycles(&mut self, records: &[Record]) -> Option<usize> {
        let first = records.first().filter(|first| first.kind() == Some(Kind::Access))?;
        let period = 1 + records[1..].iter().take(MAX_PERIOD).position(|record| record.tag == first.tag)?;
        let mut sites = [0; MAX_PERIOD];
        for (at, record) in records[..period].iter().enumerate() {
            (record.kind() == Some(Kind::Access)).then_some(())?;
            sites[at] = self.site(record.subject()).filter(|site| !sites[..at].contains(site))?;
            let state = &self.loops[self.sites[sites[at]].in_loop];
            (state.burst.is_none() && !state.peeking).then_some(())?;
        }
        let repeats = records.iter().zip(&records[period..]).take_while(|(a, b)| a.tag == b.tag).count();
        let cycles = records[..period + repeats].chunks_exact(period);
        for (at, &site) in sites[..period].iter().enumerate() {
            if let Some(whole) = &mut self.sites[site].whole {
                whole.extend(cycles.clone().map(|cycle| cycle[at].value));
            }
        }
        Some(cycles.len() * period)
    }

    #[inline]
    fn take(&mut self, record: Record) -> Option<()> {
        let value = record.value;
        match record.kind()? {
            Kind::Access => {
                let site = self.site(record.subject())?;
                let site = &mut self.sites[site];
                if let Some(whole) = &mut site.whole {
                    whole.extend([value]);
                }
                self.loops[site.in_loop].access(Access { site: site.in_function, address: value });
            }
            Kind::Latency => {
                let site = self.site(record.subject())?;
                self.sites[site].samples.latency.add(value);
            }
            Kind::Mark => {
                let site = self.site(record.subject())?;
                let site = &mut self.sites[site];
                site.marks.add(value, record.detail(), &mut site.samples.repeats);
            }
            Kind::Gap => self.loops.iter_mut().for_each(LoopState::cut_off),
            Kind::AskWhole | Kind::AskContext => self.question = Some(record),
            kind => {
                let number = self.find_loop(record.subject())?;
                self.loops[number].take(kind, value, self.run);
            }
        }
        Some(())
    }

    fn find_loop(&mut self, number: u32) -> Option<usize> {
        let found = *self
            .loop_numbers
            .entry((number < MAX_LOOPS as u32).then_some(number)?)
            .or_insert(self.loops.len());
        if found == self.loops.len() {
            self.loops.push(LoopState::default());
        }
        Some(found)
    }

    #[inline]
    fn site(&mut self, number: u32) -> Option<usize> {
        match self.recent[number as usize % RECENT_SITES] {
            Some((recent, found)) if recent == number => Some(found as usize),
            _ => self.find_site(number),
        }
    }

    #[cold]
    fn find_site(&mut self, number: u32) -> Option<usize> {
        if !self.site_numbers.contains_key(&number) {
            let place = self.directory.site(number)?;
            let in_loop = self.find_loop(place.in_loop)?;
            self.site_numbers.insert(number, self.sites.len());
            let ((samples, marks), whole) = (Default::default(), self.directory.whole(number, self.thread));
            self.sites.push(SiteState { in_function: place.in_function, in_loop, samples, marks, whole });
        }
        let found = self.site_numbers[&number];
        self.recent[number as usize % RECENT_SITES] = Some((number, found as u32));
        Some(found)
    }

    /// Adds what was seen to a run, even if the end cut it off, and returns the sites' whole streams.
    pub fn finish(mut self, run: &mut Run) -> Vec<(u32, Finished)> {
        let mut streams = Vec::new();
        for (number, found) in self.loop_numbers {
            let state = &mut self.loops[found];
            state.cut_off();
            run.add_loop(self.thread, number, std::mem::take(&mut state.samples));
        }
        for (number, found) in self.site_numbers {
            let site = &mut self.sites[found];
            if let Some(finished) = site.whole.take().and_then(|whole| whole.finish(self.run)) {
                site.samples.whole.push(finished.summary.clone());
                streams.push((number, finished));
            }
            run.add_site(number, std::mem::take(&mut site.samples));
        }
        run.add_calls(self.calls.nodes());
        run.add_dropped(self.rejected);
        run.add_cycles(self.cycles);
        streams
    }
}

impl LoopState {
    #[inline]
    fn access(&mut self, access: Access) {
        if let Some(burst) = &mut self.burst {
            burst.accesses.push(access);
            if burst.accesses.len() >= MAX_BURST {
                self.end_burst(None);
            }
        }
        if self.peeking
            && let Some(entry) = self.series.as_mut().and_then(|series| series.entries.last_mut())
            && entry.first.len() < MAX_PEEK
        {
            entry.first.push(access);
        }
    }

    fn take(&mut self, kind: Kind, value: u64, run: u64) {
        match kind {
            Kind::Iterations => self.samples.iterations = self.samples.iterations.max(value),
            Kind::Entries => self.samples.entries = self.samples.entries.max(value),
            Kind::CyclesPerIteration => self.samples.cycles_per_iteration.add(value),
            Kind::BurstStart => {
                self.end_burst(None);
                self.burst = Some(Burst { run, start: value, ..Burst::default() });
            }
            Kind::BurstEnd => self.end_burst(Some(value)),
            Kind::Entry => self.enter(value),
            Kind::SeriesStart => {
                self.end_series();
                self.series = Some(InvocationSeries { run, start: value, entries: Vec::new() });
            }
            Kind::PeekEnd => self.peeking = false,
            Kind::SeriesEnd => self.end_series(),
            _ => {}
        }
    }

    fn enter(&mut self, now: u64) {
        if let Some(burst) = self.burst.as_mut().filter(|burst| burst.entries.len() < MAX_BURST) {
            burst.entries.push(burst.accesses.len() as u32);
        }
        if let Some(series) =
            self.series.as_mut().filter(|series| series.entries.len() < MAX_SERIES_INVOCATIONS)
        {
            if let Some(open) = series.entries.last_mut() {
                open.trips = now.saturating_sub(self.entry_start);
            }
            series.entries.push(Invocation::default());
            (self.entry_start, self.peeking) = (now, true);
        }
    }

    fn end_burst(&mut self, end: Option<u64>) {
        let Some(mut burst) = self.burst.take().filter(|burst| !burst.accesses.is_empty()) else { return };
        burst.iterations =
            end.map_or_else(|| busiest_site(&burst.accesses), |end| end.saturating_sub(burst.start));
        burst.entries.retain(|&position| (position as usize) < burst.accesses.len());
        burst.accesses.shrink_to_fit();
        keep(&mut self.samples.bursts, [burst]);
    }

    fn end_series(&mut self) {
        self.peeking = false;
        let Some(mut series) = self.series.take() else { return };
        // The last entry's trip count is unknown.
        series.entries.pop();
        if !series.entries.is_empty() {
            keep(&mut self.samples.series, [series]);
        }
    }

    fn cut_off(&mut self) {
        self.end_burst(None);
        self.end_series();
    }
}

/// How often the most frequent site occurs: at least so many iterations ran.
fn busiest_site(accesses: &[Access]) -> u64 {
    let mut counts = HashMap::<u32, u64>::new();
    accesses.iter().for_each(|access| *counts.entry(access.site).or_default() += 1);
    counts.into_values().max().unwrap_or(0)
}
