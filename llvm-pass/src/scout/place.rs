//! Cuts a sliced routine into stages. A stage starts where lanes give way, at a wait or a call, and has a queue.
//!
//! A lane has no memory of its own. What it still needs goes into its entry of the queue.

use std::collections::{BTreeSet, HashMap};

use forerun_runtime::prefetch::scout::abi::{MAX_LANES, Request};

use super::lift::TEMPORARY_BYTES;
use super::routine::{BlockId, Id, Node, Op};
use super::slice::Slice;
use crate::ir::Module;

/// The stages, in the order of the routine.
pub struct Stages {
    pub all: Vec<Stage>,
    /// The bytes of all queues.
    pub bytes: u64,
}

pub struct Stage {
    /// Its wait or call.
    pub node: Id,
    /// The nodes that are kept, and where in an entry.
    pub kept: Vec<(Id, usize)>,
    /// For a call, where in an entry each temporary lies.
    pub temporaries: HashMap<Id, usize>,
    /// Where a companion keeps the address of its caller's request, if it still needs that.
    pub request: Option<usize>,
    /// The bytes of an entry, and where the queue starts.
    pub stride: u64,
    pub offset: u64,
    /// Whether a lane may leave a copy of itself in the queue, to ask an iterator for the next element of a chain.
    pub repeats: bool,
    /// The first stage that a lane may enter next, if that is this one or an earlier one.
    pub goes_back_to: Option<usize>,
}

/// Whether a node has a value that the routine computes.
pub fn has_value(op: &Op) -> bool {
    !op.may_give_way()
        && !matches!(
            op,
            Op::Fixed | Op::Prefetch { .. } | Op::Return | Op::Move | Op::SetLink(_) | Op::Temporary(_)
        )
}

/// `repeats` says whether a call is an iterator's, which a lane may make again.
pub fn place(module: &Module, slice: &Slice, repeats: impl Fn(&Node) -> bool) -> Stages {
    let routine = &slice.routine;
    let uses_request =
        routine.steps().any(|(_, node)| matches!(node.op, Op::Return | Op::Move | Op::Link(_)));
    let (live, mut bytes) = (live_after_stages(slice), 0);
    let starts: Vec<_> =
        routine.steps().filter(|(_, node)| node.op.may_give_way()).map(|(id, _)| id).collect();
    let stage = |(number, &id): (usize, &Id)| {
        let node = &routine.nodes[id];
        let mut end =
            if node.op == Op::Call { size_of::<Request>() + 8 * (node.operands.len() - 1) } else { 0 };
        let mut take = |bytes: u64| {
            end += bytes.next_multiple_of(8) as usize;
            end - bytes.next_multiple_of(8) as usize
        };
        let is_temporary = |&&it: &&Id| slice.is_live[it] && matches!(routine.nodes[it].op, Op::Temporary(_));
        let temporaries =
            node.operands.iter().filter(is_temporary).map(|&it| (it, take(TEMPORARY_BYTES))).collect();
        let kept =
            live[&id].iter().map(|&it| (it, take(module.size_of(routine.nodes[it].source.ty())))).collect();
        let request = uses_request.then(|| take(8));
        let next =
            routine.waits_after(id).into_iter().filter_map(|it| starts.iter().position(|&start| start == it));
        let repeats = node.op == Op::Call && repeats(node);
        let goes_back_to = next.chain(repeats.then_some(number)).min().filter(|&first| first <= number);
        bytes += MAX_LANES * end as u64;
        Stage {
            node: id,
            kept,
            temporaries,
            request,
            stride: end as u64,
            offset: bytes - MAX_LANES * end as u64,
            repeats,
            goes_back_to,
        }
    };
    Stages { all: starts.iter().enumerate().map(stage).collect(), bytes }
}

/// For each wait and call, the values of a lane's own that are used after it.
fn live_after_stages(slice: &Slice) -> HashMap<Id, BTreeSet<Id>> {
    let routine = &slice.routine;
    let (mut at_start, mut after) = (vec![BTreeSet::new(); routine.blocks.len()], HashMap::new());
    let counts =
        |id: &Id| slice.is_live[*id] && has_value(&routine.nodes[*id].op) && !routine.nodes[*id].is_uniform;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (number, block) in routine.blocks.iter().enumerate().rev() {
            let taken = |next: BlockId| {
                routine.blocks[next].nodes.iter().filter_map(move |&id| routine.incoming(id, number))
            };
            let later =
                routine.successors(number).flat_map(|next| at_start[next].iter().copied().chain(taken(next)));
            let mut live: BTreeSet<_> = later.chain(block.test).filter(counts).collect();
            for &id in block.nodes.iter().rev() {
                let node = &routine.nodes[id];
                live.remove(&id);
                if node.op.may_give_way() {
                    after.insert(id, live.clone());
                }
                if !matches!(node.op, Op::Join(_) | Op::Result) {
                    live.extend(node.operands.iter().copied().filter(counts));
                }
            }
            changed |= live != at_start[number];
            at_start[number] = live;
        }
    }
    after
}
