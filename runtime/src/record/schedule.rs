//! Where the sampler stands with one loop in one thread.

use core::sync::atomic::AtomicU8;

use super::word::Word;

/// The most iterations between two ticks.
pub const MAX_BUDGET: u64 = 1 << 16;

/// The values of [`Schedule::phase`].
pub mod phase {
    pub const NEW: u8 = 0;
    pub const REST: u8 = 1;
    pub const STRIP: u8 = 2;
    pub const BURST: u8 = 3;
    /// The first of the timed steps.
    pub const TIMED: u8 = 4;
}

/// The sampler's part of a slot. Times are in iterations of the loop.
#[repr(C)]
pub struct Schedule {
    /// Iterations up to the last grant.
    pub iterations: Word,
    /// The budget at that time.
    pub granted: Word,
    /// Entries up to that time.
    pub entries: Word,
    /// The iterations last sent.
    pub reported: Word,
    pub phase_end: Word,
    /// Zero unless the first iterations of a series's entry are running.
    pub peek_end: Word,
    /// The thread's own cycles when the strip began.
    pub strip_start: Word,
    pub marks: Word,
    pub phase: AtomicU8,
    /// The entries that the series still waits for.
    pub series_left: AtomicU8,
    /// One if every access is sent.
    pub whole: AtomicU8,
    pub paused: AtomicU8,
}
