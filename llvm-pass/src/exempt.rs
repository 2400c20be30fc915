//! The functions that get no code of ours, in any stage.

use std::collections::HashSet;

use crate::ir::{Function, Module, Value};
use crate::options::Options;

/// What the runtime calls in the C library. A program may define these itself.
const RUNTIME_IMPORTS: &str = include_str!("../runtime-imports.txt");

/// Whether the user lets us change a function, and its body is ordinary code.
pub fn selection(module: &Module, options: &Options) -> impl Fn(Function) -> bool {
    let (source, opted_out) = (module.source(), module.annotated("no_forerun"));
    move |function| {
        !opted_out.contains(&function)
            && !["naked", "presplitcoroutine"].into_iter().any(|attribute| function.has_attribute(attribute))
            && options.selects(&function.value().name(), &function.file().unwrap_or_else(|| source.clone()))
    }
}

/// The functions that must not call the runtime, as far as this module shows: those that the runtime itself
/// may call, and those that run for an `ifunc` resolver, before threads have storage.
pub fn beneath_the_runtime(module: &Module) -> HashSet<Function> {
    let is_root = |function: &Function| {
        function.is_resolver() || RUNTIME_IMPORTS.lines().any(|name| name == function.value().name())
    };
    let (mut open, mut found): (Vec<_>, _) =
        (module.functions().into_iter().filter(is_root).collect(), HashSet::new());
    while let Some(function) = open.pop() {
        if found.insert(function) {
            open.extend(function.instructions().filter_map(Value::callee));
        }
    }
    found
}
