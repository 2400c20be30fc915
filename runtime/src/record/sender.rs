//! One thread's ring, and where its records go from there.
//!
//! A sender's memory is one reservation: the [`Sender`], which is private, then the ring and the
//! [`Thread`], which are mapped from the file or from the recorder, then the slots.

use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use super::abi::{Cell, INHERITED_FRAMES, RING_RECORDS, Record, SLOTS_OFFSET, Slot, Thread};
use super::call_store::CallStore;
use super::codec::{Codec, MAX_RECORD_BYTES};
use super::event::Kind;
use super::format::{Chunk, chunk};
use super::live::{LARGEST_PAGE, RING_STRIDE};
use super::modules::SLOTS;
use super::recording::Recording;
use super::word::{Lock, Word};
use super::writer::{SLACK, Writer, route};
use crate::sys::tasks::{self, NoSignals};
use crate::sys::{self, cycles};

/// The owner of a sender that is free to take.
pub const NOBODY: u64 = 0;
/// The owner of a sender that is being taken.
pub const CHANGING: u64 = u64::MAX;
/// The most bytes of records in one file. The sampler slows down long before.
pub const MAX_RECORD_CHUNK_BYTES: u64 = 128 << 20;

const SLOTS_START: usize = size_of::<Sender>().next_multiple_of(LARGEST_PAGE) + RING_STRIDE;
const THREAD_START: usize = SLOTS_START - SLOTS_OFFSET;
const SLOT_BYTES: usize = SLOTS * size_of::<Slot>();

/// A thread's private state. All but its writer starts as zeros.
pub struct Sender {
    recording: Option<&'static Recording>,
    pub writer: Writer,
    /// The thread's id.
    pub owner: Word,
    /// The thread's handle.
    pub handle: Word,
    /// How many entries of thread tables lead to it. While any does, it stays with its handle.
    pub pins: Word,
    /// The cycles that timing a cached load takes.
    pub timing_cost: Word,
    /// Cycles spent in the recorder, which do not count towards a loop's time.
    pub overhead: Word,
    /// The clock, less that overhead, when [`Thread::cycles`] was last brought up to date; zero before.
    pub clocked: Word,
    context_frames: Word,
    context: [Cell; INHERITED_FRAMES],
    scratch: Lock<Scratch>,
}

struct Scratch {
    calls: CallStore,
    codec: Codec,
    bytes: [u8; RING_RECORDS * MAX_RECORD_BYTES],
}

impl Sender {
    /// A sender for the calling thread, or a spare one without a recording.
    pub fn new(recording: Option<&'static Recording>, number: u64) -> Option<&'static Self> {
        let memory = sys::reserve(SLOTS_START + SLOT_BYTES)?;
        // SAFETY: the memory is new and has the layout above. Zeros are a valid thread, and valid for the other fields.
        let sender = unsafe {
            let (sender, thread) = (memory.cast::<Self>().as_ptr(), memory.add(THREAD_START).cast().as_ref());
            (&raw mut (*sender).writer).write(Writer::new(thread, number));
            &mut *sender
        };
        sender.recording = recording;
        sender.owner.set(tasks::thread_id());
        sender.handle.set(tasks::thread_handle());
        sender.reset_ring();
        Some(sender)
    }

    /// The sender around a thread's state, unless that is a spare.
    pub fn of(thread: &Thread) -> Option<&'static Self> {
        let address = (ptr::from_ref(thread) as usize).wrapping_sub(THREAD_START);
        // SAFETY: only `reset_ring` marks a thread as recording, and senders are never freed.
        (thread.is_recording.get() != 0).then(|| unsafe { &*(address as *const Self) })
    }

    /// Makes the calling thread the owner, unless another was quicker.
    pub fn take_over(&self, ended_owner: u64) -> bool {
        if ended_owner == CHANGING
            || self.owner.0.compare_exchange(ended_owner, CHANGING, AcqRel, Relaxed).is_err()
        {
            return false;
        }
        self.handle.set(tasks::thread_handle());
        self.owner.0.store(tasks::thread_id(), Release);
        if self.recording().modules.have_call_graph() {
            self.thread().chain.set(0);
            self.send(Kind::NewThread.record(0, 0));
        }
        true
    }

    pub fn recording(&self) -> &'static Recording {
        self.recording.expect("a spare sender does no work")
    }

    pub fn thread(&self) -> &'static Thread {
        self.writer.thread
    }

    pub fn slot(&self, number: u32) -> &'static Slot {
        let slots = (ptr::from_ref(self) as usize + SLOTS_START) as *const Slot;
        // SAFETY: the reservation holds it, any bits are valid, and all its fields are atomic.
        unsafe { &*slots.add(number as usize % SLOTS) }
    }

    /// Sends a record, as generated code does.
    pub fn send(&self, record: Record) {
        self.writer.put(record);
        self.make_room_if_due();
    }

    pub fn make_room_if_due(&self) {
        if self.thread().position.get() >= self.writer.limit.get() {
            let start = cycles::now();
            self.connect();
            if !self.hand_over() {
                self.drain();
            }
            self.overhead.add(cycles::now().wrapping_sub(start));
        }
    }

    /// Gives the ring's records to the recorder. False if there is none, or if it has gone.
    fn hand_over(&self) -> bool {
        let Recording { session, modules, .. } = self.recording();
        self.with_recorder(|| session.hand_over(&self.writer, modules.have_call_graph()))
    }

    /// Does some work if there is a recorder. If the work finds it gone, the thread goes on without.
    fn with_recorder(&self, work: impl FnOnce() -> bool) -> bool {
        self.writer.is_live()
            && (work() || {
                self.leave_recorder();
                false
            })
    }

    /// Sends a question and waits for the answer, which is zero if the recorder is gone.
    pub fn ask(&self, question: Record) -> u64 {
        let (start, thread) = (cycles::now(), self.thread());
        self.send(question);
        let end = thread.position.get();
        let answered =
            self.hand_over() && self.with_recorder(|| self.recording().session.wait_for(&self.writer, end));
        self.overhead.add(cycles::now().wrapping_sub(start));
        if answered { thread.link.answer.get() } else { 0 }
    }

    /// Sets up a zeroed thread so that its first send calls the recorder.
    fn reset_ring(&self) {
        self.thread().ring.set(self.writer.ring().as_ptr() as u64);
        self.thread().is_recording.set(self.recording.is_some().into());
        self.writer.set_limit(0);
    }

    /// Chooses where the records go, once a module has named the folder, and moves the ring there.
    pub fn connect(&self) {
        if self.writer.route.get() == route::UNDECIDED && self.recording().has_started() {
            self.move_ring();
        }
    }

    #[cold]
    fn move_ring(&self) {
        let (recording, thread) = (self.recording(), self.thread());
        self.scratch.with(|scratch| {
            if self.writer.route.get() != route::UNDECIDED {
                return;
            }
            let (first, position, dropped) =
                (self.writer.first_undrained(), thread.position.get(), thread.dropped.get());
            let (len, _) = scratch.encode(self.writer.records(first..position));
            let has_file = recording.file.create();
            recording.modules.describe_functions(&recording.file);
            let live = has_file && recording.session.claim_ring(&self.writer);
            if !live {
                let (start, bytes) = self.writer.shared_pages();
                // SAFETY: the pages are this sender's own, and their contents are saved.
                unsafe {
                    sys::replace(start, bytes);
                    recording.file.map(chunk::RING, self.writer.number, start, bytes);
                }
            }
            self.reset_ring();
            // The position stays the same, as a send that a signal interrupted may have read it.
            [&thread.position, &thread.drained, &thread.calls_applied]
                .iter()
                .for_each(|word| word.set(first));
            thread.dropped.set(dropped);
            scratch.codec = Codec::default();
            let mut saved = &scratch.bytes[..len];
            while let Some(record) = scratch.codec.decode(&mut saved) {
                self.writer.put(record);
            }
            self.writer.route.set(if live { route::RECORDER } else { route::FILE });
            if live {
                recording.file.mark_live();
                recording.session.open_ring(&self.writer, recording.file.run.get());
            } else {
                self.writer.set_limit(first + RING_RECORDS as u64 - SLACK);
            }
        });
    }

    /// Goes on without the recorder.
    fn leave_recorder(&self) {
        let _no_signals = NoSignals::begin();
        if self.writer.is_live() {
            self.thread().drained.set(self.thread().link.channel.consumed());
            self.writer.route.set(route::UNDECIDED);
            self.move_ring();
            for number in self.recording().modules.loops() {
                self.slot(number).leave_recorder();
            }
        }
    }

    /// Empties the ring into the file and the call tree.
    fn drain(&self) {
        let (recording, thread) = (self.recording(), self.thread());
        self.scratch.with(|scratch| {
            let positions = self.writer.first_undrained()..thread.position.get();
            if self.writer.route.get() == route::UNDECIDED
                && positions.end - positions.start < INHERITED_FRAMES as u64
            {
                // No module has registered yet. A few records can wait for one.
                return self.writer.set_limit(positions.end + 1);
            }
            if self.writer.route.get() == route::FILE && recording.modules.have_call_graph() {
                scratch.calls.apply(&self.writer, &recording.file, positions.clone());
            }
            let (len, count) = scratch
                .encode(self.writer.records(positions.clone()).filter(|record| !record.is_call_event()));
            let lost = len > 0 && !self.append(&scratch.bytes[..len], positions.end);
            thread.drained.set(positions.end);
            if lost {
                thread.dropped.add(count);
                self.writer.put(Kind::Gap.record(0, 0));
            }
            let room =
                if self.writer.route.get() == route::UNDECIDED { 1 } else { RING_RECORDS as u64 - SLACK };
            self.writer.set_limit(positions.end + room);
        });
    }

    fn append(&self, records: &[u8], end: u64) -> bool {
        let file = &self.recording().file;
        file.record_bytes.0.fetch_add(records.len() as u64, Relaxed) < MAX_RECORD_CHUNK_BYTES
            && file.append(
                Chunk { kind: chunk::RECORDS, thread: self.writer.number, detail: end, ..Chunk::default() },
                &[records],
            )
    }

    /// Writes the exact counts. Any thread may call it, while the owner runs on.
    pub fn finish(&self) {
        let recording = self.recording();
        if self.handle.get() == tasks::thread_handle() {
            self.with_recorder(|| !recording.session.is_gone(&self.writer));
        }
        if self.writer.route.get() == route::UNDECIDED {
            return;
        }
        let mut counts =
            recording.modules.loops().filter_map(|number| self.slot(number).counts(number)).flatten();
        self.scratch.with(|scratch| {
            while let (len @ 1.., _) = scratch.encode(counts.by_ref().take(RING_RECORDS)) {
                self.append(&scratch.bytes[..len], 0);
            }
        });
    }

    /// Copies the calling context to private memory, where the child of a fork will find it.
    pub fn save_context(&self) {
        self.connect();
        let keep = |records: &mut dyn Iterator<Item = Record>| {
            let kept = self.context.iter().zip(records).map(|(cell, record)| cell.set(record)).count();
            self.context_frames.set(kept as u64);
        };
        if self.writer.is_live() {
            let frames = self.ask(Kind::AskContext.record(0, 0));
            keep(&mut self.thread().link.context.iter().map(Cell::get).take(frames as usize));
        } else {
            self.drain();
            self.scratch.with(|scratch| {
                scratch.calls.with_tree(self.thread(), |tree| keep(&mut tree.context(INHERITED_FRAMES)));
            });
        }
    }

    /// Starts afresh, apart from the parent's memory.
    ///
    /// # Safety
    /// Only for the child of a fork, before it has other threads.
    pub unsafe fn after_fork(&self) {
        let (start, bytes) = self.writer.shared_pages();
        // SAFETY: the pages are this sender's own, and no other thread exists to use them or the lock.
        unsafe {
            sys::replace(start, bytes + SLOT_BYTES);
            self.scratch.break_open();
        }
        self.scratch.with(|scratch| scratch.calls.forget());
        self.writer.route.set(route::UNDECIDED);
        self.writer.timed_sends.set(0);
        self.reset_ring();
        if self.handle.get() == tasks::thread_handle() {
            self.owner.set(tasks::thread_id());
            self.context
                .iter()
                .take(self.context_frames.get() as usize)
                .for_each(|cell| self.writer.put(cell.get()));
        } else {
            self.owner.set(NOBODY);
            self.handle.set(0);
        }
    }
}

impl Scratch {
    /// Encodes up to a ring of records, and returns the numbers of bytes and of records.
    fn encode(&mut self, records: impl Iterator<Item = Record>) -> (usize, u64) {
        self.codec = Codec::default();
        self.codec.encode_all(records, &mut self.bytes)
    }
}
