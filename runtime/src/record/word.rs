//! State that generated code, signal handlers and other processes touch too.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use crate::sys::tasks::{self, NoSignals};

/// A word that is read and written whole, in no particular order with others.
#[derive(Default)]
#[repr(transparent)]
pub struct Word(pub AtomicU64);

impl Word {
    /// Reads it.
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Writes it.
    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    /// Adds to a word that only one thread writes, and returns the sum.
    #[inline]
    pub fn add(&self, more: u64) -> u64 {
        let sum = self.get().wrapping_add(more);
        self.set(sum);
        sum
    }
}

/// A lock that is open when zeroed. Its holder gets no signals, so no handler can wait for it in vain.
pub(super) struct Lock<T> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

impl<T> Lock<T> {
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let _no_signals = NoSignals::begin();
        while self.held.swap(true, Acquire) {
            tasks::give_way();
        }
        // SAFETY: this thread holds the lock.
        let result = work(unsafe { &mut *self.value.get() });
        self.held.store(false, Release);
        result
    }

    /// # Safety
    /// Only for the child of a fork, where the holder no longer exists.
    pub unsafe fn break_open(&self) {
        self.held.store(false, Release);
    }
}
