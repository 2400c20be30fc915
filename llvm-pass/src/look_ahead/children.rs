//! Looks one step ahead in a search, along every link that it may take.
//!
//! The links are fields of one node, and are read before the search has chosen among them. That is safe where the
//! program is sure to access the node before it can free it, exit or hang, and all those fields lie in one page.

use std::collections::{BTreeSet, HashSet};

use super::expression::{Expression, Id, Motion, Node, Op, Proof, Start};
use crate::facts::{self, Facts, around, is_harmless};
use crate::ir::{Block, Opcode, Type, Value};
use crate::loops::LoopId;

/// A longer computation, done for each link, costs more than the miss that it hides.
const MOST_VALUES: usize = 24;
/// Each link that is not taken wastes a line.
const MOST_LINKS: usize = 4;
/// The farthest that a field may lie from the node's address.
const WIDEST_NODE: i64 = 256;

/// The way to a site's address at each of the nodes that may come next.
pub struct Children {
    /// It leads to an object, and the address lies so many bytes into that.
    pub expression: Expression,
    pub(super) offset: i64,
    /// The present node, the offsets of its links, and their type.
    pub(super) node: Value,
    pub(super) links: Vec<i64>,
    pub(super) ty: Type,
    /// The offsets of the first and the last byte that have to share a page.
    pub(super) extent: (i64, i64),
    /// The instruction before which it goes.
    pub place: Value,
}

struct Search<'a> {
    facts: &'a Facts<'a>,
    id: LoopId,
    /// The choice among links that has been met, with its node and offsets.
    choice: Option<(Value, Value, BTreeSet<i64>)>,
    nodes: Vec<Node>,
    room: usize,
}

/// The node and the offsets, if a value is one of several fields of a node.
fn links(value: Value, depth: u32) -> Option<(Value, BTreeSet<i64>)> {
    let ways = match value.opcode()? {
        Opcode::LLVMLoad if value.is_simple_load() && !facts::has_tagged_memory(value) => {
            let (node, least, most) = around(value.operand(0));
            return Some((node, [least, most].into()));
        }
        Opcode::LLVMPHI if depth > 0 => value.operands(),
        Opcode::LLVMSelect if depth > 0 => value.operands()[1..].to_vec(),
        _ => return None,
    };
    let ways = ways.into_iter().map(|way| links(way, depth - 1)).collect::<Option<Vec<_>>>()?;
    let node = ways.first()?.0;
    ways.iter().all(|it| it.0 == node).then(|| (node, ways.into_iter().flat_map(|it| it.1).collect()))
}

impl Search<'_> {
    fn add(&mut self, source: Value, op: Op, operands: Vec<Id>) -> Id {
        let motion = Motion { varies: true, ..Motion::default() };
        // A link keeps this proof only if `find` gets to its end.
        let proof = if matches!(op, Op::Link) { Proof::SamePage } else { Proof::Harmless };
        self.nodes.push(Node { proof, ..Node::new(source, op, operands, motion) });
        self.nodes.len() - 1
    }

    /// `is_next` says whether `value` is one of the next iteration, and not of the present one.
    fn slice(&mut self, value: Value, is_next: bool) -> Option<Id> {
        let (loops, a_loop) = (self.facts.loops, &self.facts.loops.all[self.id]);
        if !loops.computes(self.id, value) {
            return Some(self.add(value, Op::Fixed, Vec::new()));
        }
        self.room = self.room.checked_sub(1)?;
        if value.is(Opcode::LLVMPHI) && value.block() == Some(a_loop.header) {
            let next = value.incoming_from(a_loop.form?.1).filter(|_| is_next);
            let (choice, room) = (self.choice.clone(), self.room);
            return next.and_then(|next| self.slice(next, false)).or_else(|| {
                (self.choice, self.room) = (choice, room);
                Some(self.add(value, Op::Present, Vec::new()))
            });
        }
        if let Some((node, offsets)) = links(value, 3).filter(|it| !is_next && it.1.len() > 1) {
            let is_the_choice = self.choice.get_or_insert((value, node, offsets)).0 == value;
            return is_the_choice.then(|| self.add(value, Op::Link, Vec::new()));
        }
        (facts::can_repeat(value) && !facts::may_raise(value)).then_some(())?;
        let operands =
            value.operands().into_iter().map(|it| self.slice(it, is_next)).collect::<Option<_>>()?;
        Some(self.add(value, Op::Compute, operands))
    }

    /// The bytes of a node that the program is sure to access some of, from an instruction on and in this iteration.
    fn sure_accesses(&self, from: Value, node: Value) -> Option<(i64, i64)> {
        let (loops, header) = (self.facts.loops, self.facts.loops.all[self.id].header);
        let (mut open, mut seen, mut extent) = (vec![from], HashSet::new(), (i64::MAX, i64::MIN));
        'paths: while let Some(start) = open.pop() {
            for instruction in std::iter::successors(Some(start), |it| it.next()) {
                let access =
                    instruction.ordinary_access().map(|(address, size)| (around(address), size as i64));
                if let Some(((_, least, most), size)) =
                    access.filter(|it| it.0.0 == node && !instruction.may_release())
                {
                    extent = (extent.0.min(least), extent.1.max(most.saturating_add(size - 1)));
                    continue 'paths;
                }
                is_harmless(instruction).then_some(())?;
            }
            for next in start.block()?.successors() {
                let within = loops.of(next).filter(|_| next != header && loops.contains(self.id, next));
                let inner = within.filter(|&it| it != self.id).map(|it| loops.all[it].header);
                inner.is_none_or(|inner| loops.analyses.ends(inner)).then_some(())?;
                // Beyond the loop, only the exit's own block is searched.
                (next != header && loops.contains(self.id, start.block()?)).then_some(())?;
                open.extend(seen.insert(next).then(|| next.instructions().next()).flatten());
            }
        }
        let blocks: Vec<_> = seen.into_iter().collect();
        (!facts::has_cycle(&blocks, |from, to| loops.analyses.dominates(to, from))).then_some(extent)
    }
}

impl Children {
    /// The way to `address` at the next step of the search that loop `id` makes, if it makes one and this is safe.
    pub fn find(facts: &Facts, address: Value, id: LoopId) -> Option<Self> {
        let loops = facts.loops;
        let (_, latch) = loops.all[id].form?;
        let mut search = Search { facts, id, choice: None, nodes: Vec::new(), room: MOST_VALUES };
        let (object, offset, _) = around(address);
        let address = search.slice(object, true)?;
        let (link, node, offsets) = search.choice.clone().filter(|it| it.2.len() <= MOST_LINKS)?;
        let size = if link.ty().is_pointer() {
            8
        } else {
            i64::from(link.ty().bits().filter(|&it| it <= 64)?.div_ceil(8))
        };
        // The earliest place is behind the node's address, or else at the start of a block on the way to the latch.
        let own = node.block().filter(|&block| loops.of(block) == Some(id))?;
        let above = std::iter::successors(Some(latch), |&block| loops.analyses.immediate_dominator(block));
        let below: Vec<_> = above.take_while(|&block| block != own && loops.contains(id, block)).collect();
        let is_usable = |block: &Block| loops.of(*block) == Some(id) && loops.analyses.dominates(own, *block);
        let first = if node.is(Opcode::LLVMPHI) { Some(own.start()) } else { node.next() };
        let mut places = first.into_iter().chain(below.into_iter().rev().filter(is_usable).map(Block::start));
        let (place, sure) = places.find_map(|place| Some((place, search.sure_accesses(place, node)?)))?;
        let extent = (sure.0.min(*offsets.first()?), sure.1.max(offsets.last()?.saturating_add(size - 1)));
        (extent.0 >= -WIDEST_NODE && extent.1 <= WIDEST_NODE).then(|| Self {
            expression: Expression {
                in_loop: id,
                is_sure: false,
                start: Start::Ahead,
                nodes: search.nodes,
                address,
                inner_test: None,
            },
            offset,
            node,
            links: offsets.into_iter().collect(),
            ty: link.ty(),
            extent,
            place,
        })
    }

    /// About how many instructions it takes.
    pub fn instructions(&self) -> u32 {
        self.links.len() as u32 * (2 + self.expression.instructions())
    }
}
