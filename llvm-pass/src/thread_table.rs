//! Turns our thread-local pointers into hash tables, in code that may be part of a shared library.
//! `forerun_runtime::sys::thread_table` gives the reason and the contract.
//!
//! This comes last, so that the rest of the pass can take a pointer's address without adding blocks.

use forerun_runtime::sys::thread_table::{Entry, HASH_FACTOR, HASH_SHIFT, ThreadTable};

use crate::descriptor::{Pointer, field};
use crate::ir::{Builder, Likely, Module, Opcode, Predicate, Value};
use crate::options::Stage;

/// Replaces each pointer of [`Module::thread_pointer`], if the module needs that.
pub fn lower(module: &Module, stage: &Stage) {
    if !module.is_library() {
        return;
    }
    let search = match stage {
        Stage::Generate(_) => "__forerun_find_thread",
        Stage::Use(_) => "__forerun_find_state",
    };
    for pointer in module.thread_pointers() {
        let table = module.shared_zeros(&format!("{}.table", pointer.name()), size_of::<ThreadTable>());
        for address in pointer.users() {
            assert!(address.calls("llvm.threadlocal.address"));
            look_up(module, table, search, address);
        }
        // SAFETY: this is the last step of the pass, and each pointer is visited once.
        unsafe { pointer.replace_global(table) };
    }
}

fn look_up(module: &Module, table: Value, search: &str, address: Value) {
    let function = address.block().expect("an instruction").function();
    function.gather_locals();
    let builder = Builder::new(function);
    let found = builder.insert_before(address, || {
        let key = builder.thread_register();
        let hash = builder.mul(key, builder.number(HASH_FACTOR));
        let index = builder.binary(Opcode::LLVMLShr, hash, builder.number(HASH_SHIFT.into()));
        let entry = builder.element(Pointer::<Entry>::new(table), index);
        let probed = (builder.address_of(entry, field!(Entry, pointer)), builder.current_block());
        let owner = builder.read(entry, field!(Entry, key));
        let mut searched = probed;
        builder.when(builder.compare(Predicate::LLVMIntNE, owner, key), Likely::Rarely, || {
            searched = (module.call_runtime(&builder, search, &[table, key], true), builder.current_block());
        });
        builder.join(&[probed, searched])
    });
    // SAFETY: the caller visits each use of a pointer once, in the last step of the pass.
    unsafe { address.replace_instruction(found) };
}
