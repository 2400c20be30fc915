//! What stage-2 code and the runtime agree on.
//!
//! A region is a loop, or a recursive function, that exists in three versions: the original, which is left as it
//! is, and a plain and a prefetching one that count their iterations. Each thread has one block of state for each
//! plan, found through one thread-local pointer.
//!
//! ```text
//! the gate:       cost = the trip count if that is known, and else one
//!                 slot = pointer + region.offset
//!                 if pointer is not null and (slot.credit -= cost) >= 0: run the original
//!                 if pointer is null, slot.budget <= 0 or slot.version is ORIGINAL:
//!                     slot = __forerun_govern(&pointer, &region, cost)
//!                 if slot.budget <= 0, or the stack is below slot.stack_floor: run the original
//! before a strip: if slot.budget <= 0: slot = __forerun_govern(&pointer, &region, 0)
//!                 run the version that slot.version names, for at most slot.budget iterations
//! an entry gate:  slot = pointer + function.offset
//!                 if pointer is not null and (slot.credit -= 1) >= 0: run the untouched function
//!                 if pointer is not null and slot.credit + slot.budget >= 0: run the one with the regions
//!                 run the untouched one if __forerun_admit(&pointer, &function) is not null, and else the other
//! at a site:      if the generator's step is surprised: __forerun_surprise(state, kind, address)
//! ```

use super::nest::Shape;

/// Goes up with each release that changes a slot, a generator's state or a step. A region of another version
/// runs its plain code, so the first four fields of [`Region`] and the first three of [`Slot`] stay as they are.
pub const VERSION: u64 = 2;
/// The bit of [`Region::flags`] at which the version starts.
pub const VERSION_SHIFT: u32 = 32;

/// The farthest that any generator runs ahead.
pub const MAX_DISTANCE: u64 = 1024;
/// Bytes kept for the runtime at the start of a block.
pub const BLOCK_HEADER: u64 = 128;
/// Bytes kept for a [`Slot`] and the runtime's state behind it.
pub const SLOT_BYTES: u64 = 768;
/// [`Slot::scale`] at the plan's distance.
pub const SCALE_ONE: u64 = 4;

/// The cycles that an invocation takes to get from the gate into a strip, and back.
pub const ENTRY_CYCLES: u64 = 20;

/// [`Slot::version`]: the plain version, but only until the next invocation, which may run the original.
pub const ORIGINAL: u64 = 0;
/// [`Slot::version`]: the version with prefetches.
pub const PREFETCHING: u64 = 1;
/// [`Slot::version`]: the plain version for every invocation, because its iterations have to be counted.
pub const COUNTING: u64 = 2;

/// [`Region::flags`]: time both versions and run the faster.
pub const GOVERNED: u64 = 1;
/// [`Region::flags`]: the governor may move the distance.
pub const TUNABLE: u64 = 2;
/// [`Region::flags`]: the region is a recursive function, and its iterations are calls.
pub const RECURSION: u64 = 4;
/// [`Region::flags`]: the gate takes an invocation's trip count from the credit, and not one.
pub const COUNTED: u64 = 8;

/// One thread's orders for one region.
#[repr(C)]
pub struct Slot {
    /// Iterations left in the strip.
    pub budget: i64,
    /// [`ORIGINAL`], [`PREFETCHING`] or [`COUNTING`].
    pub version: u64,
    /// Distances are the plan's times this, over [`SCALE_ONE`].
    pub scale: u64,
    /// What invocations of the original may still cost.
    pub credit: i64,
    /// Below this stack address only the original runs, so that a deep recursion needs no more stack than it did.
    pub stack_floor: u64,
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
    /// Any of [`GOVERNED`], [`TUNABLE`], [`RECURSION`] and [`COUNTED`], with the [`VERSION`] above them.
    pub flags: u64,
    /// The plan's distance for its first site.
    pub distance: u64,
    /// The share of its time that the plan expects to save, in percent.
    pub expected_percent: u64,
    /// Its function and line, ending in a zero byte.
    pub name: *const u8,
    /// Its generators that have state.
    pub sites: *const Site,
    /// How many those are.
    pub site_count: u64,
}

/// A function with an entry gate, which runs an untouched copy of it while none of its regions prefetches.
#[repr(C)]
pub struct Function {
    /// Where the gate's slot lies in a block.
    pub offset: u64,
    /// Its regions, of which there is at least one.
    pub regions: *const &'static Region,
    /// How many those are.
    pub region_count: u64,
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
    /// Its nest.
    pub shape: &'static Shape,
}

/// The generators that have state.
#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)] // Each is named for its state's type.
pub enum Kind {
    Cycle,
    Odometer,
    Replay,
}
