//! Withdraws what LLVM has inferred about the functions that we changed.
//!
//! They now write the runtime's memory. A caller that still believed in `memory(read)` could keep
//! its own copy of that memory across the call, or have our stores deleted as impossible.

use std::collections::HashSet;

use crate::ir::Function;

const NO_LONGER_TRUE: [&str; 4] = ["memory", "nosync", "nofree", "speculatable"];

/// Strips the functions, all that call them at any depth, and the calls between.
pub fn withdraw(mut open: Vec<Function>) {
    let mut seen = HashSet::new();
    while let Some(function) = open.pop() {
        if !seen.insert(function) {
            continue;
        }
        let calls = function.value().users().into_iter().filter(|user| user.callee() == Some(function));
        for holder in calls.chain([function.value()]) {
            NO_LONGER_TRUE.into_iter().for_each(|name| holder.remove_attribute(name));
            open.extend(holder.block().map(|block| block.function()));
        }
    }
}
