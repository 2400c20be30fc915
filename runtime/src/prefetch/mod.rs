//! Stage 2: binds each generator's numbers, replays learned walks, and governs each loop.
//!
//! Only `scout::library` reads the program's memory. The rest looks at addresses, and prefetches.

pub mod abi;
#[cfg(feature = "stage2")]
mod entry;
#[cfg(any(test, feature = "stage2"))]
mod entry_gate;
pub mod governor;
#[cfg(feature = "stage2")]
mod huge_pages;
pub mod nest;
#[cfg(any(test, feature = "stage2"))]
mod pacer;
#[cfg(feature = "stage2")]
mod region;
mod replay;
pub mod scout;
#[cfg(feature = "stage2")]
mod settings;
#[cfg(feature = "stage2")]
mod threads;

pub use replay::{Allowance, Replay};

/// The size of a generator's state.
pub fn state_bytes(kind: abi::Kind) -> u64 {
    let bytes = match kind {
        abi::Kind::Cycle => size_of::<nest::Cycle>(),
        abi::Kind::Odometer => size_of::<nest::Odometer>(),
        abi::Kind::Replay => size_of::<Replay>(),
    };
    bytes.next_multiple_of(64) as u64
}

/// The runtime's half of a generator. The other half is the step that the pass inlines.
///
/// All zero is a valid state of each implementation, since states start as fresh pages.
pub trait Generator {
    /// Takes its nest, which is empty for a replay. Called once, before anything else.
    fn start(&mut self, shape: &nest::Shape);

    /// Sets how many accesses ahead to run, from 1 to [`abi::MAX_DISTANCE`].
    fn aim(&mut self, distance: u64);

    /// Says that accesses went by unseen.
    fn resume(&mut self) {}

    /// Drops what it has learned, which has not paid, and returns its memory.
    fn give_up(&mut self) {}

    /// Checks the predictions since the last call, and binds the numbers anew if they failed.
    fn review(&mut self) -> Review;

    /// Handles an address that the inlined step did not expect.
    fn surprise(&mut self, _live: u64) {}
}

/// What a generator needs of the governor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Review {
    /// It does not predict yet, but expects to: timing it now would be unfair.
    pub learning: bool,
    /// The most accesses before the next review.
    pub again_in: u64,
    /// The accesses that it needs after a gap before it predicts again.
    pub warm_up: u64,
}

impl Review {
    /// That of a generator which needs nothing.
    pub const NOTHING: Self = Self { learning: false, again_in: u64::MAX, warm_up: 0 };
}

/// Starts fetching an address's cache line. It cannot fault.
#[inline]
fn prefetch(address: u64) {
    // SAFETY: a prefetch has no effect that the program can see, whatever the address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, preserves_flags));
    }
}
