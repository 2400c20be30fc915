//! Binds the parameters of a nest whose shape is known, from the addresses of the run.
//!
//! One [`Binder`] does that for every shape, once a [`Window`] has shown the period. It gets its addresses from one of
//! the two steps that `forerun_codegen::nest` lowers a nest to. Where each iteration repeats the last at a fixed
//! offset, a [`Cycle`] adds that offset to the live address. Any other nest has an [`Odometer`] run ahead.

mod binder;
mod cycle;
mod odometer;
mod window;

pub use binder::{Binder, Cursor};
pub use cycle::Cycle;
pub use odometer::Odometer;
pub use window::Window;

/// The most loops of a nest, the most terms of its address with the base, and the highest power of one index.
pub const DEPTH: usize = 7;
/// See [`DEPTH`].
pub const TERMS: usize = 24;
/// See [`DEPTH`].
pub const DEGREE: usize = 3;

/// Where each number stands among the [`NUMBERS`] of a nest. The coefficient of term `n` stands at `n`.
pub mod slot {
    use super::{DEPTH, NUMBERS, TERMS};

    /// The base address, which is term zero.
    pub const BASE: usize = 0;
    /// The accesses of one iteration.
    pub const PERIOD: usize = NUMBERS - 2;
    /// Where the numbers of the phase that comes next start.
    pub const NEXT: usize = NUMBERS - 1;

    /// A loop's trip count while the outer indices are zero.
    pub const fn count(level: usize) -> usize {
        TERMS + level
    }

    /// What each iteration of loop `outer` adds to that count.
    pub const fn slope(level: usize, outer: usize) -> usize {
        TERMS + DEPTH + level * level.saturating_sub(1) / 2 + outer
    }

    const _: () = assert!(slope(DEPTH, 0) <= PERIOD);
}

/// The numbers of one phase of a nest.
pub const NUMBERS: usize = 64;

/// A nest, as the pass describes it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// How many loops it has, and how many terms.
    pub depth: u64,
    /// See `depth`.
    pub terms: u64,
    /// One if each position of the period has a step of its own.
    pub is_uneven: u64,
    /// A bit for each [`slot`] that holds a constant.
    pub constants: u64,
    /// For each term, the `k` of its factor `C(t, k)` for each index `t`, in two bits, outermost lowest.
    pub powers: [u64; TERMS],
    /// The numbers in training.
    pub numbers: [u64; NUMBERS],
}

impl Shape {
    /// No nest.
    pub const EMPTY: Self =
        Self { depth: 0, terms: 0, is_uneven: 0, constants: 0, powers: [0; TERMS], numbers: [0; NUMBERS] };

    /// Its words, in order.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        [self.depth, self.terms, self.is_uneven, self.constants]
            .into_iter()
            .chain(self.powers)
            .chain(self.numbers)
    }

    fn is_parameter(&self, slot: usize) -> bool {
        self.constants >> slot & 1 == 0
    }
}
