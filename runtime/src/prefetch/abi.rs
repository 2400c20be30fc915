//! What stage-2 code and the runtime agree on.
//!
//! A region is a loop, or a recursive function, that exists in a plain and a prefetching version.
//! Each thread has one block of state for each plan, found through one thread-local pointer.
//!
//! ```text
//! a small loop:   if slot.whole covers the entry: charge it there, and run the original loop to its end
//!                 else if slot.renew: __forerun_renew(slot), and start again
//!                 else: slot.entries += 1, and slot.mark = slot.budget
//! a recursion:    the same, at a call from outside
//! before a strip: slot = pointer + region.offset
//!                 if pointer is null or slot.budget <= 0: slot = __forerun_govern(&pointer, &region)
//!                 run the version that slot.version names, for at most slot.budget iterations
//! at a site:      if the generator's step is surprised: __forerun_surprise(state, kind, address)
//! ```

use super::{Periodic, Replay, Rows, Stride};

/// Goes up with each release that changes a slot, a generator's state or a step. A region of another version
/// runs its plain code, so [`Region`] and the first three fields of [`Slot`] stay as they are.
pub const VERSION: u64 = 1;
/// The bit of [`Region::flags`] at which the version starts.
pub const VERSION_SHIFT: u32 = 32;

/// The farthest that any generator runs ahead.
pub const MAX_DISTANCE: u64 = 1024;
/// Bytes kept for the runtime at the start of a block.
pub const BLOCK_HEADER: u64 = 128;
/// Bytes kept for a [`Slot`] and the runtime's state behind it.
pub const SLOT_BYTES: u64 = 576;
/// [`Slot::scale`] at the plan's distance.
pub const SCALE_ONE: u64 = 4;

/// A loop of up to this many instructions has a third copy, for whole entries.
pub const SMALL_LOOP: usize = 200;

/// The original code.
pub const PLAIN: u64 = 0;
/// The code with prefetches.
pub const PREFETCHING: u64 = 1;
/// A recursive function that counts its calls but skips its generators, to be timed fairly.
pub const COUNTING: u64 = 2;

/// [`Region::flags`]: time both versions and run the faster.
pub const GOVERNED: u64 = 1;
/// [`Region::flags`]: the governor may move the distance.
pub const TUNABLE: u64 = 2;
/// [`Region::flags`]: the region is a recursive function, and its iterations are calls.
pub const RECURSION: u64 = 4;
/// [`Region::flags`]: much of training's stall time was here, so in doubt it prefetches.
pub const PROMISING: u64 = 8;

/// One thread's orders for one region.
#[repr(C)]
pub struct Slot {
    /// Iterations left in the strip.
    pub budget: i64,
    /// [`PLAIN`], [`PREFETCHING`] or [`COUNTING`].
    pub version: u64,
    /// Distances are the plan's times this, over [`SCALE_ONE`].
    pub scale: u64,
    /// Iterations that whole entries may run, in the plain version.
    pub whole: i64,
    /// Whether an entry that they do not cover should ask for more.
    pub renew: u64,
    /// Entries that did not run whole.
    pub entries: u64,
    /// The budget when the last of those began.
    pub mark: i64,
    /// Where it started, if the loop chases a pointer.
    pub start: u64,
    /// What a whole entry from that same start, or of a recursion, is charged, so that its iterations need no counting.
    pub toll: u64,
}

/// A region, as the pass describes it.
#[repr(C)]
pub struct Region {
    /// Tells the layouts of different plans apart.
    pub layout: u64,
    /// The size of a block.
    pub block_bytes: u64,
    /// Where the region's slot lies in a block.
    pub offset: u64,
    /// Any of [`GOVERNED`], [`TUNABLE`], [`RECURSION`] and [`PROMISING`], with the [`VERSION`] above them.
    pub flags: u64,
    /// The plan's distance for its first site.
    pub distance: u64,
    /// Its function and line, ending in a zero byte.
    pub name: *const u8,
    /// Its generators that have state.
    pub sites: *const Site,
    /// How many those are.
    pub site_count: u64,
}

/// A generator that has state.
#[repr(C)]
pub struct Site {
    /// Which one it is.
    pub kind: Kind,
    /// Where its state lies in a block.
    pub offset: u64,
    /// The plan's distance.
    pub distance: u64,
    /// Training's stride or period.
    pub trained: i64,
}

/// The generators that have state.
#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)] // Each is named for its state's type.
pub enum Kind {
    Stride,
    Periodic,
    Rows,
    Replay,
}

impl Kind {
    /// The size of its state.
    pub fn state_bytes(self) -> u64 {
        let bytes = match self {
            Self::Stride => size_of::<Stride>(),
            Self::Periodic => size_of::<Periodic>(),
            Self::Rows => size_of::<Rows>(),
            Self::Replay => size_of::<Replay>(),
        };
        bytes.next_multiple_of(64) as u64
    }
}
