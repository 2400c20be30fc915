//! Lets the accesses that fill a table call the runtime, for as long as that waits to give the table huge pages.
//!
//! Like the calls of allocators, they are tagged first and get their code last.

use forerun_profile::plan::Poll;

use crate::ir::{Builder, Function, Likely, Value};
use crate::unit::Unit;
use crate::{identity, loops};

const TAG: &str = "forerun.poll";

/// Marks the accesses. Call it before anything changes the module's code.
pub fn tag(unit: &Unit, polls: &[Poll]) {
    for &function in &unit.functions {
        let name = function.value().name();
        // A call would keep a loop from being vectorised, which may change how it rounds.
        if polls.iter().all(|it| it.function.name != name)
            || function.instructions().any(Value::is_relaxed_arithmetic)
        {
            continue;
        }
        let (id, accesses) = (identity::identify(function, &unit.source), loops::accesses(function));
        let own = polls.iter().filter(|it| it.function == id);
        own.filter_map(|it| accesses.get(it.access as usize)).for_each(|access| access.set_metadata(TAG));
    }
}

/// Writes a poll before each marked access, and gives the functions that changed.
pub fn write(unit: &Unit) -> Vec<Function> {
    let (module, mut left, mut changed) = (unit.module, None, Vec::new());
    for function in module.functions() {
        let builder = Builder::new(function);
        for access in Vec::from_iter(function.instructions().filter(|it| it.has_metadata(TAG))) {
            let left = *left.get_or_insert_with(|| module.shared_zeros("__forerun_polls_left", 8));
            builder.insert_before(access, || {
                let is_waiting = builder.not(builder.is_zero(builder.opaque_load(builder.word, left)));
                builder.when(is_waiting, Likely::Rarely, || {
                    module.call_runtime(&builder, "__forerun_poll", &[], false);
                });
            });
            changed.push(function);
        }
    }
    changed
}
