//! Raw profiles, their analysis, and the plan.

pub mod plan;
pub mod program;
#[cfg(feature = "analysis")]
pub mod samples;
