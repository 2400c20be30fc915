//! Gives each thread a sender.
//!
//! A new thread takes over the sender of one that has ended, with its counts and its schedule. So
//! threads that come and go cost no more than those alive at one time, short ones still add up to a
//! sample.

use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::recording::{Recording, out_of_memory};
use super::sender::{CHANGING, NOBODY, Sender};
use super::word::Word;
use crate::sys::tasks::{self, NoSignals};

/// The most threads that record at one time.
const MAX_THREADS: usize = 1 << 14;
/// How many owners a new thread asks the kernel about, before it makes a new sender.
const PROBES: usize = 32;

/// The senders of a process; none when zeroed.
pub struct Threads {
    /// Shared by the threads that could get none. It records nothing.
    spare: AtomicPtr<Sender>,
    count: Word,
    next_probe: Word,
    senders: [AtomicPtr<Sender>; MAX_THREADS],
}

fn load(sender: &AtomicPtr<Sender>) -> Option<&'static Sender> {
    // SAFETY: a sender is complete before it is published, and is never freed.
    unsafe { sender.load(Acquire).as_ref() }
}

impl Threads {
    pub fn prepare(&self) -> Option<()> {
        self.spare.store(ptr::from_ref(Sender::new(None, 0)?).cast_mut(), Release);
        Some(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static Sender> {
        self.senders.iter().take(self.count.get() as usize).filter_map(load)
    }

    /// The calling thread's sender, or that of an ended thread with the same handle.
    pub fn current(&self) -> Option<&'static Sender> {
        let handle = tasks::thread_handle();
        self.iter().find(|sender| sender.handle.get() == handle)
    }

    pub fn attach(&self, recording: &'static Recording) -> Option<&'static Sender> {
        let _no_signals = NoSignals::begin();
        if let Some(sender) = self.current() {
            // Another library attached this thread already, or the handle's last thread has ended.
            let owner = sender.owner.0.load(Acquire);
            if owner == tasks::thread_id()
                || sender.handle.get() == tasks::thread_handle() && sender.take_over(owner)
            {
                return Some(sender);
            }
        }
        self.take_abandoned(recording).or_else(|| self.add(recording)).or_else(|| load(&self.spare))
    }

    fn take_abandoned(&self, recording: &Recording) -> Option<&'static Sender> {
        let count = MAX_THREADS.min(self.count.get() as usize);
        (0..count.min(PROBES))
            .filter_map(|_| load(&self.senders[self.next_probe.add(1) as usize % count]))
            .find(|sender| {
                let owner = sender.owner.0.load(Acquire);
                (owner == NOBODY || owner != CHANGING && tasks::has_ended(recording.id.get(), owner))
                    && sender.pins.0.load(Acquire) == 0
                    && sender.take_over(owner)
            })
    }

    fn add(&self, recording: &'static Recording) -> Option<&'static Sender> {
        let number = self.count.0.fetch_add(1, Relaxed);
        let place = self.senders.get(number as usize)?;
        let sender = Sender::new(Some(recording), number).or_else(out_of_memory)?;
        place.store(ptr::from_ref(sender).cast_mut(), Release);
        Some(sender)
    }

    /// # Safety
    /// Only for the child of a fork, before it has other threads.
    pub unsafe fn after_fork(&self) {
        for sender in self.iter() {
            // SAFETY: the caller vouches for it.
            unsafe { sender.after_fork() };
        }
    }
}
