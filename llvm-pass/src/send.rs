//! The inlined code with which stage 1 sends a record. `forerun_runtime::record::abi` is the contract.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use forerun_runtime::record::abi::{self, Record, Thread};
use forerun_runtime::record::event::Kind;

use crate::descriptor::{Pointer, field, words};
use crate::ir::{Builder, Likely, Module, Predicate, Value};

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
) -> Pointer<abi::Module> {
    let (text, folder) = (module.string(json), module.string(folder.as_os_str().as_bytes()));
    let words = words!(abi::Module {
        first_loop: 0,
        first_site: 0,
        loops: loops as u64,
        sites: sites as u64,
        description: text,
        description_len: json.len() as u64,
        folder: folder,
    });
    let registration = module.structure(&words, false);
    module.call_at_start(register, registration);
    Pointer::new(registration)
}

/// The running thread's state.
pub fn thread(module: &Module, builder: &Builder) -> Pointer<Thread> {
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
    Pointer::new(builder.get(thread))
}

/// Sends a record. The tag's subject counts from the module's first.
pub fn record(
    module: &Module,
    builder: &Builder,
    thread: Pointer<Thread>,
    registration: Pointer<abi::Module>,
    tag: Value,
    value: Value,
) {
    let tag = builder.add(builder.read(registration, field!(abi::Module, first_site)), tag);
    let position = builder.read(thread, field!(Thread, position));
    let index = builder.and(position, builder.number(abi::RING_RECORDS as u64 - 1));
    let ring = builder.field(thread.value(), (abi::RING_RECORDS * size_of::<Record>()).wrapping_neg());
    let record = builder.element(Pointer::<Record>::new(ring), index);
    builder.write(record, field!(Record, value), value);
    builder.write(record, field!(Record, tag), tag);
    builder.claim_line(module, builder.field(record.value(), CLAIM_BYTES));
    let next = builder.add(position, builder.number(1));
    builder.publish(thread, field!(Thread, position), next);
    let due = builder.compare(Predicate::LLVMIntUGE, next, builder.read(thread, field!(Thread, stop)));
    builder.when(due, Likely::Rarely, || {
        module.call_runtime(builder, "__forerun_attend", &[thread.value(), tag, value], false);
    });
}

/// Sends an access through a function that the module has once. That adds the kind to the site's number: LLVM would
/// hoist each whole tag out of the caller's loops, into a stack slot of its own.
pub fn access_by_call(
    module: &Module,
    builder: &Builder,
    thread: Pointer<Thread>,
    registration: Pointer<abi::Module>,
    site: usize,
    address: Value,
) {
    let arguments = [thread.value(), registration.value(), builder.number(site as u64), address];
    module.call_stub(builder, "__forerun_send", &arguments, false, |inner, given| {
        let tag = inner.add(given[2], inner.number(Kind::Access.tag()));
        record(module, inner, Pointer::new(given[0]), Pointer::new(given[1]), tag, given[3]);
        inner.leave_void();
    });
}
