//! Makes a lane give way as seldom as it can, since each wait saves and restores all that the lane has computed.

use std::collections::{BTreeSet, HashMap};

use forerun_profile::plan::LINE;

use super::routine::{Id, Op, Routine};
use crate::ir::{Opcode, Value};
use crate::loops::Loops;

pub fn reduce(routine: &mut Routine, loops: &Loops) {
    (0..routine.blocks.len()).for_each(|block| prefetch_early(routine, block));
    let waits: Vec<_> = routine.steps().filter(|(_, node)| node.op == Op::Wait).map(|(id, _)| id).collect();
    let mut kept = Vec::new();
    for wait in waits {
        let prefetch = routine.nodes[wait].operands[0];
        if !routine.waits_after(prefetch).contains(&wait) {
            let block = routine.nodes[wait].block.expect("a step is in a block");
            routine.blocks[block].nodes.retain(|&id| id != wait);
        } else if let Some(earlier) =
            kept.iter().copied().rfind(|&it| may_cover(routine, loops, it, prefetch))
        {
            share_lines(routine, earlier, prefetch);
            let addresses = [prefetch, earlier].map(|it| routine.nodes[it].operands[0]);
            (routine.nodes[wait].op, routine.nodes[wait].operands) = (Op::WaitIfApart, addresses.into());
        } else {
            kept.push(prefetch);
        }
    }
}

/// Moves a block's prefetches before the waits that they do not depend on, so that one wait serves several.
fn prefetch_early(routine: &mut Routine, block: usize) {
    let (nodes, own) = (&routine.nodes, &routine.blocks[block].nodes);
    // These keep their order with the loads around them.
    if own.iter().any(|&id| matches!(nodes[id].op, Op::Call | Op::Move | Op::SetLink(_))) {
        return;
    }
    let prefetches = own.iter().copied().filter(|&id| matches!(nodes[id].op, Op::Prefetch { .. }));
    let is_computed = |id: Id| nodes[id].block == Some(block) && !matches!(nodes[id].op, Op::Join(_));
    let needed = BTreeSet::from_iter(routine.closure(prefetches, is_computed));
    // For each node, how many waits have to come before it, and how many will.
    let (mut least, mut placed, mut so_far) = (HashMap::new(), HashMap::new(), 0);
    for &id in own {
        let operands = nodes[id].operands.iter().filter(|_| is_computed(id)).filter_map(|it| least.get(it));
        let waits = operands.copied().max().unwrap_or(0) + u32::from(nodes[id].op == Op::Wait);
        so_far = waits.max(so_far);
        least.insert(id, waits);
        placed.insert(id, if needed.contains(&id) { waits } else { so_far });
    }
    routine.blocks[block].nodes.sort_by_key(|id| placed[id]);
}

/// The pointer that an address indexes, or lies at a fixed offset from.
fn object(address: Value) -> Value {
    let (root, _) = address.without_constant_offsets();
    if root.is(Opcode::LLVMGetElementPtr) { root.operand(0).without_constant_offsets().0 } else { root }
}

/// Whether a prefetch may well be for the line of an earlier one, as for two bytes of one string.
fn may_cover(routine: &Routine, loops: &Loops, earlier: Id, later: Id) -> bool {
    let [earlier, later] = [earlier, later].map(|id| &routine.nodes[id]);
    let [one, other] = [earlier, later].map(|it| routine.nodes[it.operands[0]].source);
    let [above, below] = [earlier, later].map(|it| routine.blocks[it.block.expect("it is a step")].source);
    let object = object(other);
    // An array that all lanes index is large, or nothing in it would be prefetched.
    let is_own = routine.nodes.iter().any(|node| node.source == object && !node.is_uniform);
    is_own
        && [self::object(one), one.without_constant_offsets().0].contains(&object)
        && loops.analyses.dominates(above, below)
}

/// Has the earlier prefetch reach as far into the next line as the later one does.
fn share_lines(routine: &mut Routine, earlier: Id, later: Id) {
    let Op::Prefetch { lines: more, .. } = routine.nodes[later].op.clone() else { return };
    if let Op::Prefetch { lines, .. } = &mut routine.nodes[earlier].op {
        let end = more.into_iter().filter(|&line| line < LINE as i64).max();
        lines.extend(end.filter(|&end| lines.iter().all(|&line| line < end)));
    }
}
