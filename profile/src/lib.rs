//! Raw profiles, their analysis, and the plan.
//!
//! This crate is internal to forerun: its file formats are supported, and its Rust interface is not.

#[cfg(feature = "analysis")]
pub mod call_graph;
pub mod callees;
#[cfg(feature = "analysis")]
pub mod live;
pub mod plan;
#[cfg(feature = "analysis")]
pub mod planner;
pub mod program;
#[cfg(feature = "analysis")]
pub mod raw;
#[cfg(feature = "analysis")]
pub mod samples;
