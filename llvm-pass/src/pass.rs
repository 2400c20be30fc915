//! The pass of both stages. It runs at one point of the pipeline, so that both see the same code.

use std::ffi::c_void;

use forerun_profile::plan::Plan;
use llvm_sys::prelude::LLVMModuleRef;

use crate::allocations::Allocations;
use crate::ir::{Function, Manager, Module, Opcode};
use crate::options::{Options, Stage};
use crate::unit::Unit;
use crate::{attributes, exempt, instrument, polls, prefetch, thread_table};

/// Runs at OptimizerEarly, and says whether the module changed.
pub fn run(
    module: LLVMModuleRef,
    analyses: *mut c_void,
    level: &str,
    options: &Options,
) -> Result<bool, String> {
    // SAFETY: clang keeps the module alive while the pass runs, and no handle outlives this call.
    let module = &unsafe { Module::new(module) };
    let (source, target) = (module.source(), module.target());
    if module.is_marked() {
        return Ok(false);
    }
    if !module.has_supported_target() {
        eprintln!(
            "forerun: {source} is left as it is: the target {target} is not 64-bit Linux on x86 or Arm"
        );
        return Ok(false);
    }
    if let Some(library) = options.library {
        module.set_library(library);
    }
    let (selected, beneath) = (exempt::selection(module, options), exempt::beneath_the_runtime(module));
    let open_to_us = |function: &Function| {
        function.is_emitted()
            && !function.value().name().starts_with("__forerun_")
            && !beneath.contains(function)
            && !function.calls_setjmp()
            && selected(*function)
    };
    let functions = module.functions().into_iter().filter(open_to_us).collect();
    let unit = Unit {
        module,
        manager: Manager(analyses),
        source,
        level,
        functions,
        recursions: module.recursions(),
    };
    let changed = match &options.stage {
        Stage::Generate(folder) => instrument::run(&unit, folder),
        Stage::Use(path) => {
            let plan = Plan::load(path).map_err(|error| error.to_string())?;
            let removed_pauses = remove_pauses(module);
            let allocations = plan.memory.as_ref().map(|_| Allocations::find(&unit));
            plan.memory.iter().for_each(|memory| polls::tag(&unit, &memory.polls));
            let mut changed = prefetch::run(&unit, &plan, options.strict)?;
            changed.extend(allocations.iter().flat_map(|all| all.hook(&unit, Some(&plan))));
            changed.extend(plan.memory.iter().flat_map(|_| polls::write(&unit)));
            if changed.is_empty() && allocations.is_none() {
                return Ok(removed_pauses);
            }
            changed
        }
    };
    thread_table::lower(module, &options.stage);
    attributes::withdraw(changed);
    module.mark();
    module.verify().map_err(|complaint| {
        format!(
            "internal error: the code made for {} is invalid: {complaint}\n  \
             hint: please report this; until it is mended, compile this file without the -fforerun- flags",
            unit.source
        )
    })?;
    Ok(true)
}

/// The calls of forerun.h stay until now in stage 2, so that both stages inline alike.
fn remove_pauses(module: &Module) -> bool {
    let pauses =
        |function: &Function| matches!(&*function.value().name(), "__forerun_pause" | "__forerun_resume");
    let uses = module.functions().into_iter().filter(pauses).flat_map(|function| function.value().users());
    let calls: Vec<_> = uses.filter(|call| call.is(Opcode::LLVMCall) && call.calls("__forerun_")).collect();
    // SAFETY: each call is listed once, and nothing has looked at the functions' code yet.
    calls.iter().for_each(|call| unsafe { call.erase() });
    !calls.is_empty()
}
