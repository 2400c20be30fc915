//! Keeps tail calls as jumps, although a function's return has to be recorded after the call.
//!
//! If every tail call were a jump, nothing would record the return when the last callee has no events, and
//! the caller's next call would be taken for one more jump. So the first tail call of a chain stays a real call,
//! and all the others are jumps. A chain takes one more frame, however long it is.
//!
//! ```text
//! entry:      chained = thread.chain <= stack pointer at entry <= thread.chain + own stack arguments
//! tail call:  if chained: thread.chain = stack pointer at entry; send Jump; jump to the callee
//!             saved = thread.chain; thread.chain = stack pointer - callee's stack arguments
//!             call the callee; thread.chain = saved; send Return
//! ```
//!
//! Counts do not depend on whether the code generator really makes the jump.

use std::collections::HashMap;

use forerun_runtime::record::abi::Thread;
use forerun_runtime::record::event::Kind;

use super::marker_kind;
use crate::descriptor::{Pointer, field};
use crate::ir::{Builder, Function, Likely, Module, Opcode, Predicate, Value};
use crate::send;

/// A call after which only markers keep its function from returning.
pub struct TailCall {
    call: Value,
    /// The instructions that make the returned value from the call's, and last the `ret`, with their operands.
    rest: Vec<(Value, Vec<Value>)>,
    /// The number of the outermost function that returns. Those inside it were inlined.
    returning: Value,
}

/// Finds a function's tail calls.
pub fn find(function: Function) -> Vec<TailCall> {
    let may_jump = |call: &Value| {
        call.is(Opcode::LLVMCall)
            && !(call.calls("llvm.") || call.calls("__forerun_") || call.assembly().is_some())
            && !(call.is_must_tail() || call.returns_twice())
    };
    let calls = function.instructions().filter(may_jump);
    if function.has_attribute("optnone") { Vec::new() } else { calls.filter_map(follow).collect() }
}

/// Follows the one path from a call to a `ret`.
fn follow(call: Value) -> Option<TailCall> {
    use Opcode::*;
    let (mut phis, mut visited) = (HashMap::new(), vec![call.block()?]);
    let (mut rest, mut returning) = (Vec::<(Value, Vec<Value>)>::new(), None);
    // LLVM turns a recursion into a loop even if the result is ignored, or goes into a sum or the like.
    let recurses = call.callee() == Some(call.block()?.function());
    let mut at = call.next()?;
    loop {
        let operands: Vec<_> = at.operands().iter().map(|it| *phis.get(it).unwrap_or(it)).collect();
        match at.opcode()? {
            LLVMBr if at.condition().is_none() => {
                let (from, to) = (at.block()?, operands[0].as_block().filter(|to| !visited.contains(to))?);
                for phi in to.phis() {
                    let value = phi.incoming_from(from)?;
                    phis.insert(phi, *phis.get(&value).unwrap_or(&value));
                }
                visited.push(to);
                at = to.start();
                continue;
            }
            LLVMRet => {
                let is_result = |value: &Value| *value == call || rest.iter().any(|(made, _)| made == value);
                (recurses || operands.iter().all(is_result)).then_some(())?;
                rest.push((at, operands));
                return Some(TailCall { call, rest, returning: returning? });
            }
            LLVMTrunc | LLVMBitCast | LLVMPtrToInt | LLVMIntToPtr | LLVMExtractValue | LLVMInsertValue => {
                rest.push((at, operands));
            }
            LLVMAdd | LLVMMul | LLVMAnd | LLVMOr | LLVMXor | LLVMFAdd | LLVMFMul if recurses => {
                rest.push((at, operands));
            }
            _ if marker_kind(at) == Some(Kind::Return) => returning = Some(operands[0]),
            _ if at.calls("llvm.lifetime.end") || at.calls("llvm.dbg.") => {}
            _ => return None,
        }
        at = at.next()?;
    }
}

/// Gives each tail call of a function its jump. `send_jump` gets the thread and the function that is left.
pub fn keep(
    module: &Module,
    builder: &Builder,
    function: Function,
    calls: &[TailCall],
    send_jump: impl Fn(Pointer<Thread>, Value),
) {
    if calls.is_empty() {
        return;
    }
    // Asked at once, because an exception or a `longjmp` loses the word.
    let chained = builder.insert_before(function.gather_locals(), || {
        let lowest = builder.read(send::thread(module, builder), field!(Thread, chain));
        let above = builder.sub(builder.stack_at_entry(module), lowest);
        builder.compare(
            Predicate::LLVMIntULE,
            above,
            builder.number(module.stack_arguments(function.value())),
        )
    });
    // Splitting a block leaves its instructions in their order, so the other calls' paths stay valid.
    for TailCall { call, rest, returning } in calls {
        let (thread, saved) = builder.insert_before(*call, || {
            let thread = send::thread(module, builder);
            let (jump, first) = (builder.new_block(), builder.new_block());
            builder.branch(chained, Likely::Unknown, jump, first);

            builder.at_end(jump);
            send_jump(thread, *returning);
            builder.write(thread, field!(Thread, chain), builder.stack_at_entry(module));
            let mut copies = HashMap::from([(*call, builder.repeat(*call, &call.operands()))]);
            for (instruction, operands) in rest {
                let operands: Vec<_> = operands.iter().map(|it| *copies.get(it).unwrap_or(it)).collect();
                copies.insert(*instruction, builder.repeat(*instruction, &operands));
            }

            builder.at_end(first);
            let saved = builder.read(thread, field!(Thread, chain));
            let lowest = builder.sub(builder.stack_pointer(), builder.number(module.stack_arguments(*call)));
            builder.write(thread, field!(Thread, chain), lowest);
            (thread, saved)
        });
        builder.before(call.next().expect("a call ends no block"));
        builder.write(thread, field!(Thread, chain), saved);
    }
}

/// Ends the chains that an exception or a `longjmp` has left.
pub fn forget_chain(builder: &Builder, thread: Pointer<Thread>) {
    builder.write(thread, field!(Thread, chain), builder.number(0));
}
