//! What every part of the pass knows of the file being compiled.

use std::collections::HashMap;

use crate::ir::{Function, Manager, Module};

/// The translation unit that the pass works on.
pub struct Unit<'a> {
    pub module: &'a Module,
    pub manager: Manager,
    pub source: String,
    /// The optimisation flag.
    pub level: &'a str,
    /// The functions that may be changed.
    pub functions: Vec<Function>,
    pub recursions: HashMap<Function, u32>,
}
