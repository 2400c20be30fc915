//! The part of a plan that says which memory gets huge pages.

use serde::{Deserialize, Serialize};

use crate::program;

/// What `forerun plan --huge-pages` adds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The calls and static arrays whose memory was hot and densely used.
    pub allocations: Vec<Allocation>,
    /// The accesses to tables that fill in no order. They have the runtime look whether those are full.
    pub polls: Vec<Poll>,
}

/// One such access.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Poll {
    /// The function that makes it.
    pub function: program::FunctionId,
    /// Its number among that function's loads and stores.
    pub access: u32,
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
    /// Whether its large allocations get huge pages.
    pub large: bool,
    /// Whether the heap that its small allocations fill is collapsed as it grows.
    pub heap: bool,
    /// Whether a loop writes its large allocations in order.
    pub swept: bool,
}
