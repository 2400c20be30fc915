//! Decides what each loop records.
//!
//! A loop runs rounds at growing intervals, so the samples grow with the logarithm of its iterations.
//! A round is a strip that is timed without sends, a burst, and a few sends whose loads are timed.
//! A series may follow, and runs alongside later rounds.
//!
//! Recursion and signals can leave a budget stale. Every phase therefore ends by comparing counts.

use core::sync::atomic::Ordering::Relaxed;

use super::abi::{MARK_FACTOR, Module, Record, Slot};
use super::event::Kind;
use super::live::mode;
use super::schedule::{MAX_BUDGET, Schedule, phase};
use super::sender::{MAX_RECORD_CHUNK_BYTES, Sender};
use crate::sys::cycles;

/// Iterations before the first round, and between ticks while paused. Fewer cannot repay a prefetch.
const FIRST_ROUND: u64 = 1024;
/// The fewest iterations between two rounds.
const MIN_REST: u64 = 2048;
/// Enough iterations to hide the cost of the two ticks that time them.
const STRIP: u64 = 512;
/// A burst takes this share of the iterations so far, so that even a short run shows its outer loops.
const BURST_SHARE: u64 = 16;
/// The shortest and the longest burst: room for three intervals of a short and of a long period.
const BURST: (u64, u64) = (512, 8192);
/// The most records in a burst, unless that leaves fewer than `MIN_WIDE_BURST` iterations.
const BURST_RECORDS: u64 = 16_000;
const MIN_WIDE_BURST: u64 = 32;
/// Timed iterations come in steps, each with its own allowance, since other loops may use one up.
const TIMED_STEPS: u8 = 8;
const TIMED_STEP: u64 = 12;
/// A loop gets a series if a burst spans fewer entries than this, and it was entered a few times.
const ENTRIES_PER_BURST: u64 = 8;
const INVOCATIONS_BEFORE_SERIES: u64 = 3;
/// The entries of a series, and the iterations seen of each.
const SERIES_INVOCATIONS: u8 = 32;
const PEEK: u64 = 2;
/// Counts are sent when they have grown by 1/16, and looked at twice as often: together under 10%.
const COUNT_GROWTH: u64 = 16;
/// One address in 2^8 is marked at first.
const FIRST_MARK_LEVEL: u64 = 8;
/// Marks after which their rate halves. A walk as long as the run so far still gets half as many.
const MARKS_PER_LEVEL: u64 = 1024;
/// When the file is a quarter full, only loops with this many iterations get rounds; at half, none.
const VERY_HOT: u64 = 1 << 22;

/// One loop in one thread.
pub struct Sampler<'a> {
    sender: &'a Sender,
    slot: &'a Slot,
    schedule: &'a Schedule,
    number: u32,
}

impl<'a> Sampler<'a> {
    pub fn new(sender: &'a Sender, number: u32) -> Self {
        let slot = sender.slot(number);
        Self { sender, slot, schedule: &slot.schedule, number }
    }

    /// The budget has run out.
    pub fn tick(&self, module: &Module, sites: u64) {
        let clock = (self.phase() == phase::STRIP).then(|| self.clock());
        let recording = self.sender.recording();
        let now = self.settle();
        let time = cycles::now().wrapping_sub(self.sender.overhead.get());
        let before = self.sender.clocked.get();
        self.sender.clocked.set(time);
        if recording.paused.get() != 0 {
            return self.pause(FIRST_ROUND);
        }
        let elapsed = if before == 0 { 0 } else { time.saturating_sub(before) };
        self.sender.thread().cycles.add(cycles::of_the_core(elapsed));
        if self.phase() == phase::NEW {
            self.begin(module);
        }
        if recording.file.has_failed() && !self.sender.writer.is_live() {
            self.slot.idle(MAX_BUDGET);
            return self.schedule.granted.set(MAX_BUDGET);
        }
        let reported = self.schedule.reported.get();
        if now >= reported + reported / COUNT_GROWTH {
            self.schedule.reported.set(now);
            self.send(Kind::Iterations, now);
            self.send(Kind::Entries, self.slot.entries.get());
        }
        if (1..=now).contains(&self.schedule.peek_end.get()) {
            self.schedule.peek_end.set(0);
            self.send(Kind::PeekEnd, now);
        }
        if now >= self.schedule.phase_end.get() {
            self.next_phase(now, sites.max(1), clock);
        }
        self.grant();
    }

    /// The loop is entered while it is watched.
    pub fn enter(&self) {
        if self.sender.recording().paused.get() != 0 {
            return self.interrupt();
        }
        let now = self.settle();
        self.send(Kind::Entry, now);
        match self.schedule.series_left.load(Relaxed) {
            0 => return,
            1 => self.end_series(),
            left => {
                self.schedule.series_left.store(left - 1, Relaxed);
                self.schedule.peek_end.set(now + PEEK);
            }
        }
        self.grant();
    }

    /// A chased site has reached a marked address.
    pub fn mark(&self, site: u32, address: u64) {
        self.sender.send(Kind::Mark.record(site, address).with_detail(self.mark_level() as u8));
        self.schedule.marks.add(1);
        self.slot.mark_below.set(self.mark_threshold());
    }

    /// Ends the budget now, so that a loop that sends every access sees a pause or its end at once.
    pub fn interrupt(&self) {
        if self.phase() != phase::NEW || self.slot.is_paused() {
            self.settle();
            self.schedule.granted.set(0);
            self.slot.budget.set(0);
        }
    }

    fn phase(&self) -> u8 {
        self.schedule.phase.load(Relaxed)
    }

    fn set_phase(&self, phase: u8, end: u64) {
        self.schedule.phase.store(phase, Relaxed);
        self.schedule.phase_end.set(end);
    }

    fn send(&self, kind: Kind, value: u64) {
        self.sender.send(kind.record(self.number, value));
    }

    fn clock(&self) -> u64 {
        cycles::fenced().wrapping_sub(self.sender.overhead.get())
    }

    /// Counts what ran since the last grant, and returns the iterations so far.
    fn settle(&self) -> u64 {
        let now = self.slot.iterations();
        self.schedule.iterations.set(now);
        self.schedule.granted.set(self.slot.budget.get());
        if self.slot.is_paused() {
            self.schedule.paused.store(0, Relaxed);
            self.slot.entries.set(self.schedule.entries.get());
        }
        self.schedule.entries.set(self.slot.entries.get());
        now
    }

    fn begin(&self, module: &Module) {
        let (start, recording) = (cycles::now(), self.sender.recording());
        self.sender.connect();
        recording.describe(module);
        self.sender.overhead.add(cycles::now().wrapping_sub(start));
        self.set_phase(phase::REST, FIRST_ROUND);
        let whole = self.sender.writer.is_live()
            && match recording.session.mode() {
                mode::FULL => true,
                mode::NARROWED => self.sender.ask(Kind::AskWhole.record(self.number, 0)) != 0,
                _ => false,
            };
        self.schedule.whole.store(whole.into(), Relaxed);
    }

    fn pause(&self, budget: u64) {
        let now = self.schedule.iterations.get();
        if self.phase() == phase::BURST {
            self.send(Kind::BurstEnd, now);
        }
        if self.phase() > phase::REST {
            self.set_phase(phase::REST, now + MIN_REST);
        }
        if self.schedule.series_left.load(Relaxed) > 0 {
            self.end_series();
        }
        self.schedule.paused.store(1, Relaxed);
        self.slot.idle(budget);
    }

    fn next_phase(&self, now: u64, sites: u64, clock: Option<u64>) {
        let burst =
            (now / BURST_SHARE).clamp(BURST.0, BURST.1).min((BURST_RECORDS / sites).max(MIN_WIDE_BURST));
        match self.phase() {
            phase::REST if self.has_space_for_round() => {
                self.set_phase(phase::STRIP, now + STRIP);
                self.schedule.strip_start.set(self.clock());
            }
            phase::REST => {
                self.sender.thread().dropped.add(burst * sites);
                self.rest(now);
            }
            phase::STRIP => {
                let iterations = STRIP + now.saturating_sub(self.schedule.phase_end.get());
                if let Some(cycles) = clock.and_then(|end| end.checked_sub(self.schedule.strip_start.get())) {
                    self.send(
                        Kind::CyclesPerIteration,
                        (cycles::of_the_core(cycles) + iterations / 2) / iterations,
                    );
                }
                self.send(Kind::BurstStart, now);
                self.set_phase(phase::BURST, now + burst);
            }
            step if step < phase::TIMED + TIMED_STEPS - 1 => {
                if step == phase::BURST {
                    self.send(Kind::BurstEnd, now);
                    calibrate(self.sender);
                }
                self.sender.writer.timed_sends.set(TIMED_STEP * sites);
                self.set_phase(step + 1, now + TIMED_STEP);
            }
            _ => {
                self.sender.writer.timed_sends.set(0);
                self.consider_series(now, burst);
                self.rest(now);
            }
        }
        self.sender.writer.update_stop();
    }

    /// Rests for 3/8 to 5/8 of the time so far. The jitter keeps rounds out of step with the program.
    fn rest(&self, now: u64) {
        let jitter = (now ^ u64::from(self.number)).wrapping_mul(MARK_FACTOR) >> 32;
        self.set_phase(phase::REST, now + MIN_REST.max(now / 8 * 3) + jitter % (now / 4 + 1));
    }

    fn has_space_for_round(&self) -> bool {
        let used = self.sender.recording().file.record_bytes.get();
        used < MAX_RECORD_CHUNK_BYTES / if self.schedule.iterations.get() < VERY_HOT { 4 } else { 2 }
    }

    fn consider_series(&self, now: u64, burst: u64) {
        let entries = self.slot.entries.get();
        let is_running = self.schedule.series_left.load(Relaxed) > 0;
        if !is_running && entries >= INVOCATIONS_BEFORE_SERIES && now / entries > burst / ENTRIES_PER_BURST {
            // One more entry is needed to learn the last one's trip count.
            self.schedule.series_left.store(SERIES_INVOCATIONS + 1, Relaxed);
            self.send(Kind::SeriesStart, now);
        }
    }

    fn end_series(&self) {
        self.schedule.series_left.store(0, Relaxed);
        self.schedule.peek_end.set(0);
        self.send(Kind::SeriesEnd, self.schedule.iterations.get());
    }

    fn mark_level(&self) -> u64 {
        (FIRST_MARK_LEVEL + self.schedule.marks.get() / MARKS_PER_LEVEL).min(63)
    }

    fn mark_threshold(&self) -> u64 {
        let is_on = self.schedule.iterations.get() >= FIRST_ROUND
            && self.mark_level() < 63
            && self.has_space_for_round();
        if is_on { 1 << (64 - self.mark_level()) } else { 0 }
    }

    /// Tells the loop what to do until its next tick.
    fn grant(&self) {
        let (now, phase, peek_end) =
            (self.schedule.iterations.get(), self.phase(), self.schedule.peek_end.get());
        let mut end = self.schedule.phase_end.get();
        if phase == phase::REST {
            end = end.min(FIRST_ROUND.max(now + now / (2 * COUNT_GROWTH)));
        }
        if peek_end != 0 {
            end = end.min(peek_end);
        }
        let budget = end.saturating_sub(now).clamp(1, MAX_BUDGET);
        let sends = phase >= phase::BURST || peek_end != 0 || self.schedule.whole.load(Relaxed) != 0;
        self.slot.recording.set(sends.into());
        self.slot.watch.set((phase == phase::BURST || self.schedule.series_left.load(Relaxed) > 0).into());
        self.slot.mark_below.set(self.mark_threshold());
        self.schedule.granted.set(budget);
        self.slot.budget.set(budget);
    }
}

fn calibrate(sender: &Sender) {
    // SAFETY: the address is the sender's own.
    let costs = [(); 4].map(|()| unsafe { cycles::time_load(sender.timing_cost.0.as_ptr().cast()) });
    sender.timing_cost.set(cycles::hit_ceiling(costs, cycles::tick()));
}

/// Times a load of the address that a site is about to access, if sends are being timed.
///
/// # Safety
/// If the record is an access, the program must be about to make it.
pub unsafe fn time_access(sender: &Sender, record: Record) {
    let ring = sender.writer.ring();
    let last = ring[sender.thread().position.get().wrapping_sub(1) as usize % ring.len()].get();
    if let left @ 1.. = sender.writer.timed_sends.get()
        && record.kind() == Some(Kind::Access)
        && record == last
    {
        sender.writer.timed_sends.set(left - 1);
        // SAFETY: the caller vouches for the address.
        let cycles = unsafe { cycles::time_load(record.value as *const u8) };
        let before = cycles::now();
        sender.recording().memory.timed(record.value);
        sender.overhead.add(2 * sender.timing_cost.get() + cycles::now().wrapping_sub(before));
        let latency = cycles::of_the_core(cycles.saturating_sub(sender.timing_cost.get()));
        sender.writer.put(Kind::Latency.record(record.subject(), latency));
        sender.writer.update_stop();
    }
}
