//! Assumes that rare paths are not taken. One such path would otherwise make a scout follow every branch that leads to it.

use super::routine::{Op, Routine};
use crate::ir::{Block, Opcode, Value};

/// Takes an inner loop's counter to move by its step, if it does on most paths and jumps only on the rest, as to
/// end the loop early.
pub fn usual_steps(routine: &mut Routine) {
    for id in 0..routine.nodes.len() {
        let (Op::Join(from), Some(header)) = (&routine.nodes[id].op, routine.nodes[id].block) else {
            continue;
        };
        let Some((_, &next)) =
            from.iter().zip(&routine.nodes[id].operands).find(|(from, _)| **from >= header)
        else {
            continue;
        };
        let (counter, ways) = (routine.nodes[id].source, routine.nodes[next].source.incoming());
        let step =
            |&(value, _): &(Value, Block)| value.constant_step().filter(|_| value.operand(0) == counter);
        let steps: Vec<_> = ways.iter().filter_map(step).collect();
        let may_stay = ways.iter().any(|&(value, _)| value == counter);
        if 2 * steps.len() > ways.len() && !may_stay && steps.iter().all(|&step| step == steps[0]) {
            (routine.nodes[next].op, routine.nodes[next].operands) = (Op::Stepped(steps[0] as u64), vec![id]);
        }
    }
}

/// Drops the branches to a failed assertion, a throw or an exit.
pub fn no_failures(routine: &mut Routine) {
    for block in routine.blocks.iter_mut().filter(|block| block.test.is_some()) {
        let fail: Vec<_> = block.source.successors().into_iter().map(fails).collect();
        let mut others =
            block.targets.iter().zip(&fail).filter(|(_, fails)| !**fails).map(|(&target, _)| target);
        if let (true, Some(only), None) = (fail.contains(&true), others.next(), others.next()) {
            (block.test, block.targets, routine.departs) = (None, vec![only], true);
        }
    }
}

/// Whether a block leads straight to a point from which the function does not go on.
fn fails(block: Block) -> bool {
    let next = |block: &Block| {
        let end = block.terminator();
        (end.is(Opcode::LLVMInvoke) || (end.is(Opcode::LLVMBr) && end.condition().is_none()))
            .then(|| block.successors()[0])
    };
    std::iter::successors(Some(block), next).take(4).any(|it| it.terminator().is(Opcode::LLVMUnreachable))
}
