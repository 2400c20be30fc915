//! Computes an address for a later iteration, by repeating the computation that leads to it.
//!
//! The idea is Ainsworth and Jones's (Software Prefetching for Indirect Memory Accesses). The one
//! invariant: no repeated load or division can fault, for any input. `safety` holds every argument for
//! that. `slice` finds the computation, `request` prepares, `bounds` limits and `emit`
//! writes it; what pays is the planner's business. `recurrence` and `children` are the cases that need no loop
//! counter.

mod bounds;
mod children;
mod emit;
mod recurrence;
mod request;
mod safety;
mod slice;

pub use bounds::{Bounds, Strip};
pub use children::Children;
pub use emit::Emitter;
pub use request::{Length, Request};
pub use slice::{Reach, refills, slice};
