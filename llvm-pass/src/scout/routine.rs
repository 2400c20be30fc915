//! The representation that scouts are made in: a control-flow graph of pure operations, loads, prefetches and calls.

use std::collections::BTreeSet;
use std::fmt;

use crate::counter::Counter;
use crate::ir::{Block, Value};
use crate::loops::LoopId;

/// A position in [`Routine::nodes`].
pub type Id = usize;
/// A position in [`Routine::blocks`].
pub type BlockId = usize;

/// The part of a function that one lane runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Span {
    /// An iteration of a loop, for each of the coming ones.
    Iterations(LoopId),
    /// The iteration that is about to start, alone. Its calls are then all that can overlap.
    OneIteration(LoopId),
    /// The whole function, for each of a caller's lanes.
    Body,
    /// The whole function, for each of the coming positions of its counter.
    Calls(Counter),
}

impl Span {
    pub fn in_loop(self) -> Option<LoopId> {
        match self {
            Self::Iterations(id) | Self::OneIteration(id) => Some(id),
            Self::Body | Self::Calls(_) => None,
        }
    }
}

#[derive(Clone)]
pub struct Routine {
    pub span: Span,
    pub nodes: Vec<Node>,
    /// In reverse post-order, so that an edge to an earlier block, or to the same, closes a cycle.
    pub blocks: Vec<BasicBlock>,
    /// Whether it goes on where the program would fail, or makes a call before the program is sure to.
    pub departs: bool,
}

#[derive(Clone)]
pub struct Node {
    /// The program's value or instruction that it stands for.
    pub source: Value,
    pub op: Op,
    pub operands: Vec<Id>,
    /// None for what a lane starts with.
    pub block: Option<BlockId>,
    /// Whether a lane can compute it, on some path.
    pub is_known: bool,
    /// Whether all lanes of a batch that compute it get the same.
    pub is_uniform: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    /// It is the same for all lanes.
    Fixed,
    /// It is this argument of the function.
    Argument(usize),
    /// It passes from each iteration to the next: a phi of the header, or the load of a counter. With an
    /// operand, it is a variable in memory at that address, and the first lane loads it.
    Carried,
    /// It cannot be repeated.
    Unknown,
    /// It is the operand for the block that the lane comes from.
    Join(Vec<BlockId>),
    /// It is its source's operation, on the operands.
    Compute,
    /// It is taken to be its operand, moved on by so much.
    Stepped(u64),
    /// It is its first operand, moved on by the second.
    Offset,
    /// It is a load, which is taken to give its operand: what was stored at the same address.
    Forwarded,
    /// It is read from the first operand. Any others are the waits for its line, or the moves that it is to see.
    Load,
    /// It is a store of the second operand to an iterator's cursor, at the first. Memory stays as it is, but later
    /// lanes read that value there, and so take the iterator's later steps.
    Move,
    /// It is the lane's own copy of this one of an iterator's pointers. The operands are the nodes that set it.
    Link(usize),
    /// It sets that copy to the operand. A caller repeats its call while a copy is not null, and so walks a chain.
    SetLink(usize),
    /// It is the address of a copy of a local variable, with the operands at these offsets.
    Temporary(Vec<u64>),
    /// It runs a companion. The operands are the function and its arguments.
    Call,
    /// It is what that call returns.
    Result,
    /// It fetches the lines at these offsets from the operand.
    Prefetch { lines: Vec<i64>, write: bool },
    /// The lane gives way to the others, while the operand's lines arrive.
    Wait,
    /// It gives way only if its two addresses are a line apart. It has waited for the second already.
    WaitIfApart,
    /// It hands the operand to the caller.
    Return,
}

#[derive(Clone)]
pub struct BasicBlock {
    pub source: Block,
    /// The innermost loop around it, if that lies within the span.
    pub inner_loop: Option<LoopId>,
    pub nodes: Vec<Id>,
    /// What chooses among the targets, if there are several.
    pub test: Option<Id>,
    /// In the order of the source's successors. At none, the lane is done.
    pub targets: Vec<Option<BlockId>>,
}

impl Op {
    /// Whether a lane may give way here, so that a stage starts.
    pub fn may_give_way(&self) -> bool {
        self.gives_way() || *self == Self::WaitIfApart
    }

    pub fn gives_way(&self) -> bool {
        matches!(self, Self::Wait | Self::Call)
    }
}

impl Node {
    /// Whether it reads the program's memory.
    pub fn reads(&self) -> bool {
        self.op == Op::Load || (self.op == Op::Carried && !self.operands.is_empty())
    }
}

impl Routine {
    /// The blocks that one leads to.
    pub fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self.blocks[block].targets.iter().flatten().copied()
    }

    /// The nodes of all blocks, in order.
    pub fn steps(&self) -> impl Iterator<Item = (Id, &Node)> {
        self.blocks.iter().flat_map(|block| &block.nodes).map(|&id| (id, &self.nodes[id]))
    }

    /// The operand that a join takes on the way from a block.
    pub fn incoming(&self, join: Id, from: BlockId) -> Option<Id> {
        let Op::Join(blocks) = &self.nodes[join].op else { return None };
        Some(self.nodes[join].operands[blocks.iter().position(|&block| block == from)?])
    }

    /// The waits and calls at which a lane may next give way after a node.
    pub fn waits_after(&self, after: Id) -> Vec<Id> {
        let block = self.nodes[after].block.expect("it is in a block");
        let skipped = self.blocks[block].nodes.iter().position(|&id| id == after).map_or(0, |it| it + 1);
        let (mut open, mut seen, mut found) = (vec![(block, skipped)], BTreeSet::new(), Vec::new());
        'paths: while let Some((block, skipped)) = open.pop() {
            for &id in
                self.blocks[block].nodes[skipped..].iter().filter(|&&id| self.nodes[id].op.may_give_way())
            {
                found.push(id);
                if self.nodes[id].op.gives_way() {
                    continue 'paths;
                }
            }
            open.extend(self.successors(block).filter(|&it| seen.insert(it)).map(|it| (it, 0)));
        }
        found
    }

    /// Some nodes and all that they are computed from, as far as `follows` lets the search go on.
    pub fn closure(&self, starts: impl IntoIterator<Item = Id>, follows: impl Fn(Id) -> bool) -> Vec<Id> {
        let (mut open, mut found) = (Vec::from_iter(starts), BTreeSet::new());
        while let Some(id) = open.pop() {
            if self.nodes[id].is_known && found.insert(id) && follows(id) {
                open.extend(&self.nodes[id].operands);
            }
        }
        found.into_iter().collect()
    }

    /// Works out which nodes are known. A join needs one way on which it is, and a call only its function.
    pub fn find_known(&mut self, is_given: impl Fn(Id) -> bool) {
        self.nodes.iter_mut().for_each(|node| node.is_known = false);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for id in 0..self.nodes.len() {
                let mut operands =
                    self.nodes[id].operands.iter().map(|&operand| self.nodes[operand].is_known);
                let is_known = match self.nodes[id].op {
                    Op::Unknown => false,
                    Op::Carried => is_given(id),
                    Op::Link(_) => true,
                    Op::Join(_) => operands.any(|it| it),
                    Op::Call | Op::Load => operands.next() == Some(true),
                    _ => operands.all(|it| it),
                };
                changed |= std::mem::replace(&mut self.nodes[id].is_known, is_known) != is_known;
            }
        }
    }

    fn name(&self, id: Id) -> String {
        let node = &self.nodes[id];
        match (&node.op, node.source.as_integer()) {
            _ if !node.is_known => "?".into(),
            (Op::Fixed, Some(number)) => number.to_string(),
            (Op::Fixed, _) if node.source.is_global() => format!("@{}", node.source.name()),
            (Op::Fixed, _) => format!("fixed{id}"),
            (Op::Argument(index), _) => format!("argument{index}"),
            (Op::Carried, _) => format!("carried{id}"),
            _ => format!("%{id}"),
        }
    }

    /// A node as a line of text.
    pub fn show(&self, id: Id) -> String {
        let node = &self.nodes[id];
        let operation = match &node.op {
            Op::Compute => node.source.operation(),
            Op::Prefetch { lines, .. } => format!("prefetch {lines:?}"),
            Op::Join(_) => "join".into(),
            Op::WaitIfApart => "wait if apart".into(),
            Op::Link(index) => format!("link{index}"),
            Op::SetLink(index) => format!("set link{index}"),
            other => format!("{other:?}"),
        };
        let is_dropped = |it: Id| self.nodes[it].op == Op::Wait && !self.steps().any(|(step, _)| step == it);
        let operands: Vec<_> =
            node.operands.iter().filter(|&&it| !is_dropped(it)).map(|&it| self.name(it)).collect();
        format!("%{id} = {} {}", operation.to_lowercase(), operands.join(", "))
    }

    /// Writes the blocks, with what `note` has to say of each node.
    pub fn print(&self, out: &mut impl fmt::Write, note: impl Fn(Id) -> &'static str) -> fmt::Result {
        for (number, block) in self.blocks.iter().enumerate().filter(|(_, it)| !it.targets.is_empty()) {
            writeln!(out, "b{number}:")?;
            block.nodes.iter().try_for_each(|&id| writeln!(out, "  {}{}", self.show(id), note(id)))?;
            let target = |target: &Option<BlockId>| target.map_or("done".into(), |it| format!("b{it}"));
            let targets = block.targets.iter().map(target).collect::<Vec<_>>().join(" or ");
            match block.test {
                Some(test) => writeln!(out, "  by {}: {targets}", self.name(test))?,
                None => writeln!(out, "  {targets}")?,
            }
        }
        Ok(())
    }
}
