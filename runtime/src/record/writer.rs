//! The writing end of one thread's ring.

use core::ptr;
use core::sync::atomic::Ordering::Release;

use super::abi::{Cell, RING_RECORDS, Record, SLOTS_OFFSET, Thread};
use super::live::RING_BYTES;
use super::word::Word;
use crate::sys;

/// Places kept free for the sends of signal handlers that interrupt a thread at its limit.
pub const SLACK: u64 = 64;

/// The values of [`Writer::route`].
pub mod route {
    /// Not chosen yet; the ring is private memory.
    pub const UNDECIDED: u64 = 0;
    pub const FILE: u64 = 1;
    pub const RECORDER: u64 = 2;
}

pub struct Writer {
    pub thread: &'static Thread,
    /// The ring's number within the process.
    pub number: u64,
    pub route: Word,
    /// The position at which the ring needs attention.
    pub limit: Word,
    /// How many more sends are timed.
    pub timed_sends: Word,
    /// One more than the position at which the recorder was last found stalled.
    pub stalled_at: Word,
}

impl Writer {
    /// # Safety
    /// A ring must lie right before the thread, in memory that is never freed.
    pub unsafe fn new(thread: &'static Thread, number: u64) -> Self {
        let [route, limit, timed_sends, stalled_at] = Default::default();
        Self { thread, number, route, limit, timed_sends, stalled_at }
    }

    /// The end of the pages that hold the ring and the thread.
    fn end(&self) -> *mut u8 {
        (ptr::from_ref(self.thread) as usize + SLOTS_OFFSET) as *mut u8
    }

    pub fn ring(&self) -> &'static [Cell; RING_RECORDS] {
        // SAFETY: the ring lies there for good, any bits are valid, and its words are atomic.
        unsafe { &*self.end().sub(RING_BYTES).cast() }
    }

    /// The whole pages that hold the ring and the thread.
    pub fn shared_pages(&self) -> (*mut u8, usize) {
        let bytes = RING_BYTES.next_multiple_of(sys::page_bytes());
        (self.end().wrapping_sub(bytes), bytes)
    }

    pub fn is_live(&self) -> bool {
        self.route.get() == route::RECORDER
    }

    /// Adds a record where there is known to be room.
    pub fn put(&self, record: Record) {
        let position = self.thread.position.get();
        self.ring()[position as usize % RING_RECORDS].set(record);
        self.thread.position.0.store(position + 1, Release);
    }

    pub fn set_limit(&self, limit: u64) {
        self.limit.set(limit);
        self.update_stop();
    }

    pub fn update_stop(&self) {
        self.thread.stop.set(if self.timed_sends.get() > 0 { 0 } else { self.limit.get() });
    }

    /// Where the records in the ring start. An interrupted send may have moved the position back.
    pub fn first_undrained(&self) -> u64 {
        let thread = self.thread;
        let position = thread.position.get().max(thread.drained.get());
        thread.position.set(position);
        thread.drained.get().max(position.saturating_sub(RING_RECORDS as u64))
    }

    pub fn records(&self, positions: core::ops::Range<u64>) -> impl Iterator<Item = Record> {
        let ring = self.ring();
        positions.map(|position| ring[position as usize % RING_RECORDS].get())
    }
}
