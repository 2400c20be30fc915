//! The receiving end of one ring.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use forerun_runtime::record::abi::INHERITED_FRAMES;
use forerun_runtime::record::abi::{RING_RECORDS, Record, Thread};
use forerun_runtime::record::event::Kind;
use forerun_runtime::record::live::SEGMENT;

use super::process::Process;
use super::{Scope, Shared};
use crate::raw::thread::ThreadAnalysis;

const CAPACITY: u64 = RING_RECORDS as u64;
/// Records copied out at a time, few enough to stay in the first-level cache.
const BATCH: u64 = 256;

pub struct Receiver {
    /// The ring's number in the hub.
    pub place: usize,
    pub process: Arc<Process>,
    /// The position of the next record. The ring's own copy is the application's to overwrite.
    position: AtomicU64,
    /// The records analysed, and the time that took, since the monitor last looked.
    pub records: AtomicU64,
    pub busy_nanoseconds: AtomicU64,
    /// None once the ring is closed.
    analysis: Mutex<Option<ThreadAnalysis>>,
    shared: Arc<Shared>,
}

impl Receiver {
    pub fn new(place: usize, process: Arc<Process>, shared: Arc<Shared>) -> Self {
        let link = &shared.memory.thread(place).link;
        Self {
            place,
            position: link.channel.consumed().into(),
            records: 0.into(),
            busy_nanoseconds: 0.into(),
            analysis: Mutex::new(Some(ThreadAnalysis::new(process.run, link.number.get(), process.clone()))),
            process,
            shared,
        }
    }

    pub fn thread(&self) -> &Thread {
        self.shared.memory.thread(self.place)
    }

    /// The share of the ring that waits to be analysed.
    pub fn backlog(&self) -> f64 {
        let pending = self.thread().link.channel.pending(self.position.load(Relaxed), CAPACITY);
        pending.map_or(0.0, |pending| (pending.end - pending.start) as f64 / CAPACITY as f64)
    }

    fn lock(&self) -> MutexGuard<'_, Option<ThreadAnalysis>> {
        self.analysis.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Analyses up to a segment of what is published, and says whether there was any.
    pub fn drain(&self) -> bool {
        let channel = &self.thread().link.channel;
        if channel.published() <= self.position.load(Relaxed) {
            return false;
        }
        let (started, mut guard) = (Instant::now(), self.lock());
        let Some(analysis) = guard.as_mut() else { return false };
        let position = self.position.load(Relaxed);
        match channel.pending(position, CAPACITY) {
            Some(pending) => self.analyse(analysis, pending.end.min(position.saturating_add(SEGMENT))),
            None => {
                // Follow the sender wherever it claims to be, lest it wait for room for ever.
                analysis.feed(&[Kind::Gap.record(0, 0)]);
                analysis.rejected += 1;
                self.position.store(channel.published(), Relaxed);
            }
        }
        self.answer(analysis);
        channel.release(self.position.load(Relaxed));
        self.thread().link.bell.ring();
        self.busy_nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        true
    }

    fn analyse(&self, analysis: &mut ThreadAnalysis, end: u64) {
        let (ring, start) = (self.shared.memory.ring(self.place), self.position.load(Relaxed));
        let mut batch = [Record::default(); BATCH as usize];
        let mut position = start;
        while position < end {
            let at = (position % CAPACITY) as usize;
            let cells = &ring[at..][..(end - position).min(BATCH).min(CAPACITY - at as u64) as usize];
            // The copy is checked and used, so the application cannot change a record in between.
            batch.iter_mut().zip(cells).for_each(|(record, cell)| *record = cell.get());
            match self.shared.options.scope {
                Scope::Discarded => _ = std::hint::black_box(&batch),
                _ => analysis.feed(&batch[..cells.len()]),
            }
            position += cells.len() as u64;
        }
        self.position.store(position, Relaxed);
        self.records.fetch_add(position - start, Relaxed);
    }

    fn answer(&self, analysis: &mut ThreadAnalysis) {
        let (link, Some(question)) = (&self.thread().link, analysis.question.take()) else { return };
        if question.kind() == Some(Kind::AskWhole) {
            return link.answer.set(self.process.wants_loop(question.subject()).into());
        }
        let tree = analysis.calls.view();
        link.answer.set(tree.context(INHERITED_FRAMES).len() as u64);
        link.context.iter().zip(tree.context(INHERITED_FRAMES)).for_each(|(cell, record)| cell.set(record));
    }

    /// Takes the last records. A thread that has ended leaves some that it never published.
    pub fn close(&self, has_ended: bool) -> Option<ThreadAnalysis> {
        let mut analysis = self.lock().take()?;
        let (thread, position) = (self.thread(), self.position.load(Relaxed));
        let end = if has_ended { thread.position.get() } else { thread.link.channel.published() };
        if end.saturating_sub(position) <= CAPACITY {
            self.analyse(&mut analysis, end);
        } else {
            analysis.rejected += 1;
        }
        thread.link.channel.release(self.position.load(Relaxed));
        analysis.rejected = analysis.rejected.saturating_add(thread.dropped.get());
        analysis.cycles = thread.cycles.get();
        Some(analysis)
    }
}
