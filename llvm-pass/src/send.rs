//! The inlined code with which stage 1 sends a record. `forerun_runtime::record::abi` is the contract.

use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use forerun_runtime::record::abi::{self, Record, Thread};

use crate::ir::{Builder, Likely, Module, Predicate, Value, Word};

/// How far ahead a send asks for the ring's cache lines, which the recorder's core holds from the last lap.
/// Without it each line stalls the stores: a counted call cost 60 to 80 cycles on Zen 3, and with it 10.
const CLAIM_BYTES: usize = 2048;

/// Makes an [`abi::Module`], which a constructor hands to the runtime function `register`.
pub fn describe(
    module: &Module,
    register: &str,
    loops: usize,
    sites: usize,
    json: &[u8],
    folder: &Path,
) -> Value {
    let number = |count: usize| Word::Number(count as u64);
    let (text, folder) = (module.string(json), module.string(folder.as_os_str().as_bytes()));
    let words = [
        number(0),
        number(0),
        number(loops),
        number(sites),
        Word::Address(text),
        number(json.len()),
        Word::Address(folder),
    ];
    let registration = module.structure(&words, false);
    module.call_at_start(register, registration);
    registration
}

/// The running thread's state.
pub fn thread(module: &Module, builder: &Builder) -> Value {
    let pointer = module.thread_pointer("__forerun_thread");
    let thread = builder.variable(builder.pointer);
    let address = builder.thread_local(pointer);
    builder.set(thread, builder.load(builder.pointer, address));
    // Given a thread-local address from above, LLVM would compute it there, on the common path.
    let (attach, address) =
        if module.is_library() { ("__forerun_bind", address) } else { ("__forerun_attach", pointer) };
    builder.when(builder.is_zero(builder.get(thread)), Likely::Rarely, || {
        builder.set(thread, module.call_runtime(builder, attach, &[address], true));
    });
    builder.get(thread)
}

/// Sends a record. The tag's subject counts from the module's first.
pub fn record(
    module: &Module,
    builder: &Builder,
    thread: Value,
    registration: Value,
    tag: Value,
    value: Value,
) {
    let tag = builder.add(builder.load_word(registration, offset_of!(abi::Module, first_site)), tag);
    let position = builder.load_word(thread, offset_of!(Thread, position));
    let index = builder.and(position, builder.number(abi::RING_RECORDS as u64 - 1));
    let ring = builder.field(thread, (abi::RING_RECORDS * size_of::<Record>()).wrapping_neg());
    let record = builder.offset(ring, builder.mul(index, builder.number(size_of::<Record>() as u64)));
    builder.store_word(record, offset_of!(Record, value), value);
    builder.store_word(record, offset_of!(Record, tag), tag);
    builder.claim_line(module, builder.field(record, CLAIM_BYTES));
    let next = builder.add(position, builder.number(1));
    builder.publish_word(thread, offset_of!(Thread, position), next);
    let due =
        builder.compare(Predicate::LLVMIntUGE, next, builder.load_word(thread, offset_of!(Thread, stop)));
    builder.when(due, Likely::Rarely, || {
        module.call_runtime(builder, "__forerun_attend", &[thread, tag, value], false);
    });
}

/// Does what [`record`] does with these arguments, in a function that the module has once.
pub fn record_by_call(module: &Module, builder: &Builder, arguments: [Value; 4]) {
    module.call_stub(builder, "__forerun_send", &arguments, false, |inner, given| {
        record(module, inner, given[0], given[1], given[2], given[3]);
        inner.leave_void();
    });
}
