//! What forerun links into a program. It warns and carries on: never the reason that a program dies.
//!
//! The crate also serves the plugin and the planner as a plain library, so that all three share one
//! definition of each layout.
#![cfg_attr(not(test), no_std)]

pub mod allocation;
#[cfg(all(standalone, feature = "stage2"))]
mod copying;
#[cfg(standalone)]
mod panic;
pub mod prefetch;
pub mod record;
pub mod sys;
