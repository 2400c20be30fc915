//! The part of a plan that says which memory gets huge pages.

use serde::{Deserialize, Serialize};

use crate::program;

/// What `forerun plan --huge-pages` adds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The calls and static arrays whose memory was hot and densely used.
    pub allocations: Vec<Allocation>,
}

/// One such call or array.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allocation {
    /// Which one it is.
    #[serde(flatten)]
    pub site: program::Allocation,
    /// Whether it calls a function that calls an allocator.
    pub is_wrapper: bool,
    /// Whether its large allocations are advised at once.
    pub large: bool,
    /// Whether the heap that its small allocations fill is collapsed as it grows.
    pub heap: bool,
    /// Its largest allocation in training, or the heap that it filled.
    pub trained_bytes: u64,
}
