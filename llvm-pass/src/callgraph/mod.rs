//! Call-graph profiling, the case study of Ha and Crago: each function sends its entries and exits.
//!
//! To count calls as the source has them, they are marked before any optimisation. The markers cost the
//! inliner nothing and leave a function's hash alone, so most functions still match their stage-2 build.
//! Those that do not are the ones where LLVM would have removed a call that has to be counted.
//! After the loops are instrumented, the markers become sends. A function that calls none sends its entry
//! and its exit as one record.
//!
//! On its own the program keeps its call tree itself, in its file; under `forerun record` it only sends. A function that calls
//! none sends its entry and exit as one record.
//!
//! - Tail calls stay jumps, except the first of a chain, so a chain of any length takes one more frame.
//! - A signal handler counts for the function that it interrupts, or for the caller of one that calls none.
//! - Calls are not counted within an `ifunc` resolver, a program's own `memcpy` or another function that the runtime
//!   calls, or whatever these call in their source file.
//! - A context deeper than 128 calls, or beyond the first 262,144, is printed as `...;caller;callee`.
//! - The child of a fork inherits the innermost 192 frames.
//! - After `swapcontext`, or in a C++20 coroutine, calls count for the function that resumed it.
//! - Such a build can be planned from, but a call that must be counted cannot be removed. Where LLVM would have
//!   merged or hoisted one, or turned recursion into a loop, stage 2 finds other code and skips the function.

mod tail_calls;

use std::collections::HashSet;
use std::ffi::CStr;
use std::hash::{Hash, Hasher};
use std::path::Path;

use fnv::FnvHasher;
use forerun_profile::callees::{Callee, Callees};
use forerun_runtime::record::event::Kind;
use llvm_sys::prelude::LLVMModuleRef;

use crate::ir::{Builder, Function, Module, Opcode, Value};
use crate::options::Options;
use crate::unit::Unit;
use crate::{exempt, send};

/// Holds the [`Callees`] between the two passes.
const NOTE: &CStr = c"forerun.callees";
/// Each marker's argument is the function's number.
const MARKERS: [(Kind, &CStr); 5] = [
    (Kind::InlinedCall, c"__forerun_marker_call"),
    (Kind::InlinedLeafCall, c"__forerun_marker_leaf"),
    (Kind::Return, c"__forerun_marker_return"),
    (Kind::Resume, c"__forerun_marker_resume"),
    (Kind::TailCall, c"__forerun_marker_tail"),
];

/// Runs at PipelineStart, and says whether the module changed.
pub fn run(module: LLVMModuleRef, options: &Options) -> Result<bool, String> {
    // SAFETY: clang keeps the module alive while the pass runs, and no handle outlives this call.
    let module = &unsafe { Module::new(module) };
    if module.note(NOTE).is_some() || module.is_marked() || !module.has_supported_target() {
        return Ok(false);
    }
    let (source, selected) = (module.source(), exempt::selection(module, options));
    let unit =
        std::path::absolute(&source).map_or(source.clone(), |path| path.to_string_lossy().into_owned());
    let (mut functions, mut hasher) = (Vec::new(), FnvHasher::default());
    for function in module.functions() {
        let name = function.value().name();
        if function.blocks().next().is_none() || !selected(function) {
            continue;
        }
        for call in function.instructions().filter(|call| call.is_call() && !call.calls("llvm.")) {
            (&name, call.callee().map(|callee| callee.value().name())).hash(&mut hasher);
        }
        mark(module, function, functions.len() as u64);
        functions.push(Callee {
            name,
            unit: if function.value().is_local() { unit.clone() } else { String::new() },
        });
    }
    let callees = Callees { source, hash: hasher.finish(), functions };
    module.leave_note(NOTE, &serde_json::to_string(&callees).map_err(|error| error.to_string())?);
    Ok(true)
}

fn mark(module: &Module, function: Function, number: u64) {
    let builder = Builder::new(function);
    for (place, kind) in events(function) {
        builder.before(place);
        let name = MARKERS.iter().find(|(marked, _)| *marked == kind).expect("each kind has a marker").1;
        builder.marker(module, name, builder.number(number));
    }
}

/// A function's events, each with the instruction that it comes before.
fn events(function: Function) -> Vec<(Value, Kind)> {
    let start = function.gather_locals();
    if !function.instructions().any(Value::may_run_a_function) {
        return vec![(start, Kind::InlinedLeafCall)];
    }
    let mut places = vec![(start, Kind::InlinedCall)];
    for block in function.blocks() {
        let end = block.terminator();
        if let Some(call) = block.instructions().find(|call| call.is_must_tail()) {
            places.push((call, Kind::TailCall));
        } else if end.is(Opcode::LLVMRet) || end.is(Opcode::LLVMResume) {
            places.push((end, Kind::Return));
        }
    }
    // An exception or a `longjmp` lands in a function without any return from those above it.
    let lands = |at: &Value| at.is(Opcode::LLVMLandingPad) || at.returns_twice();
    let after = |at: Value| at.next().or_else(|| Some(at.block()?.successors().first()?.start()));
    let landings = function.instructions().filter(lands).filter_map(after).map(|at| (at, Kind::Resume));
    places.splice(1..1, landings);
    places
}

fn marker_kind(instruction: Value) -> Option<Kind> {
    let name = instruction.callee()?.value().name();
    MARKERS.iter().find(|(_, marker)| marker.to_bytes() == name.as_bytes()).map(|&(kind, _)| kind)
}

fn markers(function: Function) -> impl Iterator<Item = (Value, Kind)> {
    function.instructions().filter_map(|call| Some((call, marker_kind(call)?)))
}

/// A module that still has its markers.
pub struct Marked {
    json: String,
    functions: usize,
    /// The markers of the calls that make a frame.
    own_calls: HashSet<Value>,
}

impl Marked {
    /// Call it before any block is split: a function's own call is the first in its entry block.
    pub fn find(module: &Module) -> Option<Self> {
        let json = module.note(NOTE)?;
        let callees = serde_json::from_str::<Callees>(&json).map_or(Vec::new(), |callees| callees.functions);
        let own_call = |function: Function| {
            let (call, _) = markers(function).next()?;
            let called = &callees.get(call.operand(0).as_integer()? as usize)?.name;
            // A copy that LLVM has specialised has a suffix. A function without markers may hold another's.
            let suffix = function.value().name().strip_prefix(called.as_str())?.chars().next();
            (call.block() == Some(function.entry()) && suffix.is_none_or(|dot| dot == '.')).then_some(call)
        };
        let own_calls = module.functions().into_iter().filter_map(own_call).collect();
        Some(Self { json, functions: callees.len(), own_calls })
    }

    /// Turns the markers into sends, and gives the functions that had any.
    pub fn expand(self, unit: &Unit, folder: &Path) -> Vec<Function> {
        let module = unit.module;
        let registration = send::describe(
            module,
            "__forerun_register_calls",
            0,
            self.functions,
            self.json.as_bytes(),
            folder,
        );
        let (mut changed, silent) = (module.functions(), exempt::beneath_the_runtime(module));
        changed.retain(|&function| markers(function).next().is_some());
        for &function in &changed {
            let builder = Builder::new(function);
            function.gather_locals();
            let send = |thread, kind: Kind, number| {
                let tag = builder.add(number, builder.number(kind.tag()));
                send::record(module, &builder, thread, registration, tag, builder.stack_at_entry(module));
            };
            if !silent.contains(&function) {
                let send_jump = |thread, number| send(thread, Kind::Jump, number);
                tail_calls::keep(module, &builder, function, &tail_calls::find(function), send_jump);
            }
            for (marker, kind) in markers(function).collect::<Vec<_>>() {
                let kind = match kind {
                    Kind::InlinedCall if self.own_calls.contains(&marker) => Kind::Call,
                    Kind::InlinedLeafCall if self.own_calls.contains(&marker) => Kind::LeafCall,
                    other => other,
                };
                if !silent.contains(&function) {
                    builder.insert_before(marker, || {
                        let thread = send::thread(module, &builder);
                        send(thread, kind, marker.operand(0));
                        if kind == Kind::Resume {
                            tail_calls::forget_chain(&builder, thread);
                        }
                    });
                }
                // SAFETY: each marker is visited once.
                unsafe { marker.erase() };
            }
            function.forbid_inlining();
            // SAFETY: each function is visited once, and its markers and tail calls are done with.
            unsafe { builder.finish(unit.manager) };
        }
        changed
    }
}
