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
    let functions = module.functions();
    let mut names: Vec<_> = functions.iter().map(|function| function.value()).collect();
    let mut next = 0;
    while let Some(&name) = names.get(next) {
        names.extend(name.users().into_iter().filter(|user| user.is_alias()));
        next += 1;
    }
    names.retain(|value| RUNTIME_IMPORTS.lines().any(|name| name == value.name()));
    let resolvers = functions.into_iter().filter(|function| function.is_resolver()).map(Function::value);
    // What a resolver merely names is called later, as any other function is.
    let callee = |call: Value| call.operands().pop().filter(|_| call.is_call()).into_iter().collect();
    reached(names, Value::operands).chain(reached(resolvers.collect(), callee)).collect()
}

/// The functions that some lead to, through aliases and through what `follow` finds in an instruction.
fn reached(mut open: Vec<Value>, follow: fn(Value) -> Vec<Value>) -> impl Iterator<Item = Function> {
    let mut found = HashSet::new();
    while let Some(value) = open.pop() {
        match value.as_function() {
            Some(function) if found.insert(function) => open.extend(function.instructions().flat_map(follow)),
            None if value.is_alias() => open.push(value.operand(0)),
            _ => {}
        }
    }
    found.into_iter()
}
