//! How a sender and a receiver in different processes share a ring without a lock.
//!
//! The sender publishes a segment at a time, and each side writes a cache line of its own. So a send
//! touches no line that the receiver polls. The protocol is generic so that loom can check it.

use core::ops::Range;
use core::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{self, AtomicU64};

use crate::sys::tasks;

/// An atomic word.
#[allow(missing_docs)]
pub trait Atomic {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
    fn fence(order: Ordering);
}

impl Atomic for AtomicU64 {
    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    fn store(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }

    fn fence(order: Ordering) {
        atomic::fence(order);
    }
}

/// Two cache lines, since processors fetch them in pairs.
#[derive(Default)]
#[repr(C, align(128))]
struct Line<A>(A);

/// The positions that the two sides tell each other.
#[derive(Default)]
#[repr(C)]
pub struct Channel<A = AtomicU64> {
    published: Line<A>,
    consumed: Line<A>,
}

impl<A: Atomic> Channel<A> {
    /// Sender: hands over the records before `position`.
    pub fn publish(&self, position: u64) {
        self.published.0.store(position, Release);
    }

    /// The position before which the receiver may read.
    pub fn published(&self) -> u64 {
        self.published.0.load(Acquire)
    }

    /// Receiver: gives back the places of the records before `position`.
    pub fn release(&self, position: u64) {
        self.consumed.0.store(position, Release);
    }

    /// The position before which the receiver has finished.
    pub fn consumed(&self) -> u64 {
        self.consumed.0.load(Acquire)
    }

    /// Sender: whether the records before `position` may be written in a ring of `capacity`.
    pub fn has_room(&self, position: u64, capacity: u64) -> bool {
        position.saturating_sub(self.consumed()) <= capacity
    }

    /// Receiver: the records that wait, from its own `position`. None if the sender claims more than fit.
    pub fn pending(&self, position: u64, capacity: u64) -> Option<Range<u64>> {
        // A sender that a signal handler interrupted can publish an older position.
        let end = self.published().max(position);
        (end - position <= capacity).then_some(position..end)
    }
}

/// Lets one thread sleep until another has made progress. Ringing costs no system call while it is awake.
#[derive(Default)]
#[repr(C)]
pub struct Bell<A = AtomicU64> {
    asleep: Line<A>,
}

impl<A: Atomic> Bell<A> {
    /// Announces a sleep. Progress that the sleeper does not see after this will ring.
    pub fn listen(&self) {
        self.asleep.0.store(1, Relaxed);
        A::fence(SeqCst);
    }

    /// Follows progress, and says whether somebody must be woken.
    pub fn silence(&self) -> bool {
        A::fence(SeqCst);
        let asleep = self.asleep.0.load(Relaxed) != 0;
        if asleep {
            self.asleep.0.store(0, Relaxed);
        }
        asleep
    }
}

impl Bell {
    /// Sleeps for so long at most, unless there is progress already.
    pub fn wait(&self, microseconds: u64, progress: impl FnOnce() -> bool) {
        self.listen();
        if !progress() {
            tasks::sleep_on(&self.asleep.0, microseconds);
        }
        self.asleep.0.store(0, Relaxed);
    }

    /// Wakes the sleeper, if there is one.
    pub fn ring(&self) {
        if self.silence() {
            tasks::wake(&self.asleep.0);
        }
    }
}
