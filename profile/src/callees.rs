//! The functions that a call-graph build names in its events. Stage 1 embeds this, as JSON.

use serde::{Deserialize, Serialize};

/// One translation unit's functions, in the order of their numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Callees {
    /// The main source file, as the compiler was given it.
    pub source: String,
    /// A hash of the unit's code before optimisation, which tells builds apart.
    pub hash: u64,
    /// The functions.
    pub functions: Vec<Callee>,
}

/// A function as the source has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Callee {
    /// The linker's name.
    pub name: String,
    /// The path of its translation unit if it is static; else empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub unit: String,
}
