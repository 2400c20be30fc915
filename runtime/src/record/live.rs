//! The memory that `forerun record` shares with the processes under it: a [`Hub`], then the rings.
//!
//! It is a file without a name, so it cannot be left behind. A process opens it through the recorder's
//! entry in `/proc`. A thread locks the byte with its ring's number, and its mapping keeps that lock
//! until the process exits or execs: that is how the recorder learns of the end, whatever caused it.

use super::abi::{Cell, RING_RECORDS, SLOTS_OFFSET};
use super::ring::Bell;
use super::word::Word;

/// Goes up when the shared memory or the records change. A process of another version samples into a file instead.
pub const VERSION: u64 = 2;
/// The variable that holds the hub's key in 16 hex digits, a colon and the memory's path.
pub const VARIABLE: &core::ffi::CStr = c"FORERUN_RECORDER";
/// The most threads that can send at one time, over all processes.
pub const RINGS: usize = 8192;
/// The most analysis threads.
pub const WORKERS: usize = 64;
/// The largest page that Linux uses.
pub const LARGEST_PAGE: usize = 1 << 16;
/// The size of a ring and the `Thread` after it.
pub const RING_BYTES: usize = RING_RECORDS * size_of::<Cell>() + SLOTS_OFFSET;
/// The room for each ring, which lies at its end.
pub const RING_STRIDE: usize = RING_BYTES.next_multiple_of(LARGEST_PAGE);
/// The room for the hub.
pub const HUB_BYTES: usize = size_of::<Hub>().next_multiple_of(LARGEST_PAGE);
/// Records published at a time. A quarter of the ring lets both sides work at once.
pub const SEGMENT: u64 = RING_RECORDS as u64 / 4;

/// The values of [`Hub::mode`].
pub mod mode {
    /// Loops are sampled as usual.
    pub const SAMPLED: u64 = 0;
    /// Every loop sends every access.
    pub const FULL: u64 = 1;
    /// The recorder is asked about each loop.
    pub const NARROWED: u64 = 2;
}

/// The values of [`Hub::states`].
pub mod state {
    /// The ring is zeroed, and nobody has it.
    pub const FREE: u64 = 0;
    /// A thread is setting it up.
    pub const CLAIMED: u64 = 1;
    /// A thread sends into it.
    pub const OPEN: u64 = 2;
}

/// What all processes share with the recorder.
#[repr(C)]
pub struct Hub {
    /// A random number, which proves that the path still leads to this recorder.
    pub key: Word,
    /// The recorder's [`VERSION`].
    pub version: Word,
    /// One of the constants in [`mode`].
    pub mode: Word,
    /// Not zero once the command has ended and the recorder has stopped listening.
    pub closed: Word,
    /// Grows while the recorder lives.
    pub heartbeat: Word,
    /// The rings from this number on were never used.
    pub rings_used: Word,
    /// How many threads found no ring.
    pub refused: Word,
    /// Rung for a new ring.
    pub monitor: Bell,
    /// Rung for new records, one for each analysis thread.
    pub workers: [Bell; WORKERS],
    /// The profile folder, ending in a zero byte.
    pub folder: [u8; 4096],
    /// One of the constants in [`state`] for each ring.
    pub states: [Word; RINGS],
}
