//! Scouts: copies of a loop's address computations that run before the loop does, for a batch of its iterations.
//!
//! A scout keeps the program's branches, inner loops and calls, and drops its stores. Each iteration is a lane. A lane
//! that needs a line prefetches it and gives way to the others, so that the misses of many searches overlap. This is
//! group prefetching (Chen, Ailamaki, Gibbons and Mowry), derived from the code. Where the loop calls a function, the
//! scout calls that function's companion, which is made the same way and may come from another file.
//!
//! The one invariant: no added load can fault, for any input. Each step has a file, and all work on a [`Routine`]:
//!
//! 1. `lift` translates a loop's iteration or a function's body, `assume` drops its rare paths, and `advance` finds
//!    the way to the next iteration.
//! 2. `slice` keeps what the wanted addresses need, and guesses the branches that it cannot compute.
//! 3. `prove` finds the loads that the program is sure to do. All others are checked at run time.
//! 4. `place` cuts it into stages, at the points where lanes give way. `waits` first makes those few.
//! 5. `emit` writes the function.
//!
//! `describe` tells the planner what scouts could do, and `build` makes those of a plan.
//!
//! [`Routine`]: routine::Routine

mod advance;
mod assume;
mod build;
mod describe;
mod emit;
mod flow;
mod lift;
mod place;
mod prove;
mod routine;
mod slice;
mod trigger;
mod waits;

pub use build::Scouts;
pub use describe::Describer;
pub use lift::signature;
pub use trigger::Trigger;
