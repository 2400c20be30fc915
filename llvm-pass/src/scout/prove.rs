//! Why no load of a scout can fault. A profile is no proof: these hold for all inputs.
//!
//! A lane may read garbage, and compute with it. Each load is safe by one of three arguments:
//!
//! - The routine is [exact](Proofs::is_exact): each lane does only loads that the program will do, on the same values.
//! - The load is [imminent](Proofs::imminent): the program is about to do it, before anything else happens.
//! - Its address lies in an extent that the runtime knows to be readable. If not, the lane stops.
//!
//! Nothing else in a routine can trap: `facts::repeat` sees to divisions, and the runtime to floating point.

use std::collections::BTreeSet;

use super::advance::Advance;
use super::lift::library_function;
use super::routine::{Id, Op, Routine, Span};
use super::slice::Slice;
use crate::facts::{Facts, has_cycle, is_harmless, repeats_exactly};
use crate::ir::{Function, Opcode, Predicate, Value};
use crate::loops::LoopId;

pub struct Proofs {
    /// Whether every lane follows the program's own path, provided that its companions do, and that a caller
    /// [trusts](forerun_runtime::prefetch::scout::abi::TRUST_ALL) it. That takes four things. Nothing is guessed.
    /// The program gets through the span: it does not throw, exit, hang, map or unmap. It writes nothing that the
    /// routine reads. And the batch ends where the loop does.
    pub is_exact: bool,
    /// The loads and the call with which the span starts. In a companion they count only if its caller
    /// [says so](forerun_runtime::prefetch::scout::abi::TRUST_START).
    pub imminent: BTreeSet<Id>,
}

impl Proofs {
    /// Whether some of a routine's nodes read what only the kernel can vouch for, unless it is exact.
    pub fn leave_a_load(&self, routine: &Routine, mut nodes: impl Iterator<Item = Id>) -> bool {
        nodes.any(|id| {
            routine.nodes[id].reads() && (routine.span == Span::Body || !self.imminent.contains(&id))
        })
    }
}

/// `advanced` are the nodes that lead from lane to lane.
pub fn prove(
    facts: &Facts,
    function: Function,
    slice: &Slice,
    (advance, advanced): (&Advance, &BTreeSet<Id>),
) -> Proofs {
    let routine = &slice.routine;
    let nodes = || slice.live().chain(advanced.iter().copied()).map(|id| &routine.nodes[id]);
    let guesses = slice.guesses > 0
        || routine.departs
        || advanced.iter().any(|id| advance.guesses.contains_key(id))
        || !nodes().all(|node| is_faithful(&node.op, node.source));
    let with = |op: Op| nodes().filter(move |node| node.op == op).map(|node| node.source);
    let calls: Vec<_> = with(Op::Call).collect();
    let is_exact = !guesses
        && match routine.span {
            Span::Iterations(id) => {
                let instructions = || facts.loops.all[id].instructions().filter(|it| !calls.contains(it));
                let overwrites =
                    |writer: Value| with(Op::Load).any(|it| facts.loops.analyses.may_overwrite(writer, it));
                // What a companion reads is not known here.
                let disturbs = |it: Value| it.may_write() && (!calls.is_empty() || overwrites(it));
                advance.has_every_exit
                    && instructions()
                        .all(|it| is_harmless(it) && !it.is(Opcode::LLVMAtomicRMW) && !disturbs(it))
                    && all_ends(facts, function, Some(id))
            }
            Span::OneIteration(_) | Span::Calls(_) => false,
            Span::Body => {
                let passes = |it: Value| it.is(Opcode::LLVMRet) || (is_harmless(it) && !it.may_write());
                calls.iter().all(|&call| library_function(call).is_some())
                    && function.is_definitive()
                    && function.instructions().all(passes)
                    && all_ends(facts, function, None)
            }
        };
    let may_be_replaced = matches!(routine.span, Span::Body) && !function.is_definitive();
    Proofs { is_exact, imminent: if may_be_replaced { BTreeSet::new() } else { imminent(routine) } }
}

/// Whether a node has the program's value if its operands have, and memory is unchanged.
fn is_faithful(op: &Op, source: Value) -> bool {
    match op {
        Op::Compute => repeats_exactly(source),
        Op::Forwarded | Op::Stepped(_) | Op::Offset | Op::Temporary(_) => false,
        Op::Move | Op::Link(_) | Op::SetLink(_) => false,
        // Libraries agree only on the sign of a comparison.
        Op::Result if library_function(source).is_some_and(|name| name.ends_with("cmp")) => {
            source.users().into_iter().all(tests_the_sign)
        }
        _ => true,
    }
}

fn tests_the_sign(user: Value) -> bool {
    let with = |predicate: Predicate, number| {
        user.predicate() == Some(predicate as u32) && user.operand(1).as_integer() == Some(number)
    };
    (user.is(Opcode::LLVMICmp) && user.operand(1).as_integer() == Some(0))
        || with(Predicate::LLVMIntSGT, -1)
        || with(Predicate::LLVMIntSLT, 1)
}

/// Whether every cycle inside a loop, or in the function, is sure to end.
fn all_ends(facts: &Facts, function: Function, within: Option<LoopId>) -> bool {
    let loops = facts.loops;
    let blocks = within.map_or_else(|| function.blocks().collect(), |id| loops.all[id].blocks.clone());
    let mut inner =
        (0..loops.all.len()).filter(|&it| within.is_none_or(|id| it != id && loops.encloses(id, it)));
    inner.all(|it| !loops.all[it].is_body && loops.analyses.ends(loops.all[it].header))
        && !has_cycle(&blocks, |from, to| loops.analyses.dominates(to, from))
}

fn imminent(routine: &Routine) -> BTreeSet<Id> {
    let (first, mut found) = (&routine.blocks[0], BTreeSet::new());
    // Of several lanes only the first is imminent, so only what all of them read counts.
    let is_every_lane = |id: Id| match routine.span {
        Span::Body | Span::OneIteration(_) => true,
        Span::Iterations(_) | Span::Calls(_) => {
            let is_fixed = |it: Id| matches!(routine.nodes[it].op, Op::Fixed | Op::Compute);
            routine.nodes[id].op == Op::Load
                && routine.closure([routine.nodes[id].operands[0]], |_| true).into_iter().all(is_fixed)
        }
    };
    // A counter's scout runs after the counter's load. If the scan stops before that load, nothing is imminent.
    let mut has_started = !matches!(routine.span, Span::Calls(_));
    for instruction in first.source.instructions() {
        has_started |= matches!(routine.span, Span::Calls(counter) if counter.load == instruction);
        let own = first.nodes.iter().copied().filter(|&id| routine.nodes[id].source == instruction);
        if own.clone().any(|id| routine.nodes[id].op == Op::Compute && !repeats_exactly(instruction)) {
            break;
        }
        found.extend(
            own.clone()
                .filter(|&id| matches!(routine.nodes[id].op, Op::Load | Op::Call) && is_every_lane(id)),
        );
        // A companion's result may rest on guesses.
        if own.into_iter().any(|id| routine.nodes[id].op == Op::Call)
            || instruction.may_write()
            || !is_harmless(instruction)
        {
            break;
        }
    }
    if has_started { found } else { BTreeSet::new() }
}
