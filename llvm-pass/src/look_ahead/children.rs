//! Looks one step ahead in a search, along every link that it may take.
//!
//! The links are fields of one node, and are read before the search has chosen among them. That is safe where the
//! program is sure to access the node before it can free it, exit or hang, and all those fields lie in one page.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::safety::PAGE;
use crate::facts::{self, Facts, around, is_harmless};
use crate::ir::{Block, Builder, Likely, Opcode, Predicate, Type, Value};
use crate::loops::LoopId;

/// A longer computation, done for each link, costs more than the miss that it hides.
const MOST_VALUES: usize = 24;
/// Each link that is not taken wastes a line.
const MOST_LINKS: usize = 4;
/// The farthest that a field may lie from the node's address.
const WIDEST_NODE: i64 = 256;

/// How to compute a value of the next iteration.
#[derive(Clone)]
enum Future {
    /// It is this value of the present one, or is taken to be.
    Same(Value),
    /// It is the link.
    Link,
    Computed(Value, Vec<Future>),
}

/// The way to a site's address at each of the nodes that may come next.
pub struct Children {
    address: Future,
    offset: i64,
    /// The present node, the offsets of its links, and their type.
    node: Value,
    links: Vec<i64>,
    ty: Type,
    /// The offsets of the first and the last byte that have to share a page.
    extent: (i64, i64),
    /// The instruction before which it goes.
    pub place: Value,
}

struct Search<'a> {
    facts: &'a Facts<'a>,
    id: LoopId,
    /// The choice among links that has been met, with its node and offsets.
    choice: Option<(Value, Value, BTreeSet<i64>)>,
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
    /// `is_next` says whether `value` is one of the next iteration, and not of the present one.
    fn future(&mut self, value: Value, is_next: bool) -> Option<Future> {
        let (loops, a_loop) = (self.facts.loops, &self.facts.loops.all[self.id]);
        if !loops.computes(self.id, value) {
            return Some(Future::Same(value));
        }
        self.room = self.room.checked_sub(1)?;
        if value.is(Opcode::LLVMPHI) && value.block() == Some(a_loop.header) {
            let next = value.incoming_from(a_loop.form?.1).filter(|_| is_next);
            let (choice, room) = (self.choice.clone(), self.room);
            return next.and_then(|next| self.future(next, false)).or_else(|| {
                (self.choice, self.room) = (choice, room);
                Some(Future::Same(value))
            });
        }
        if let Some((node, offsets)) = links(value, 3).filter(|it| !is_next && it.1.len() > 1) {
            return (self.choice.get_or_insert((value, node, offsets)).0 == value).then_some(Future::Link);
        }
        (facts::can_repeat(value) && !facts::may_raise(value)).then_some(())?;
        let operands = value.operands().into_iter().map(|operand| self.future(operand, is_next));
        Some(Future::Computed(value, operands.collect::<Option<_>>()?))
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
        let mut search = Search { facts, id, choice: None, room: MOST_VALUES };
        let (object, offset, _) = around(address);
        let address = search.future(object, true)?;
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
            address,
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
        fn of(future: &Future) -> u32 {
            if let Future::Computed(_, operands) = future {
                1 + operands.iter().map(of).sum::<u32>()
            } else {
                0
            }
        }
        self.links.len() as u32 * (2 + of(&self.address))
    }

    /// Writes the look-aheads that have one place, at the end of an open block. Each hands its addresses to the
    /// function that comes with it.
    pub fn emit(builder: &Builder, all: &[(&Self, impl Fn(Value))]) {
        let mut open: Vec<_> = all.iter().collect();
        while let Some(&&(first, _)) = open.first() {
            let together: Vec<_> = open
                .extract_if(.., |(it, _)| (it.node, it.extent, it.ty) == (first.node, first.extent, first.ty))
                .collect();
            let node = builder.freeze(first.node);
            let start = builder.to_word(builder.field(node, first.extent.0 as usize));
            let room = builder.number(PAGE - first.extent.0.abs_diff(first.extent.1));
            let fits =
                builder.compare(Predicate::LLVMIntULT, builder.and(start, builder.number(PAGE - 1)), room);
            builder.when(fits, Likely::NearlyAlways, || {
                let mut read = HashMap::new();
                for (children, prefetch) in together {
                    for &offset in &children.links {
                        let load = || builder.opaque_load(first.ty, builder.field(node, offset as usize));
                        let object =
                            value(builder, &children.address, *read.entry(offset).or_insert_with(load));
                        prefetch(builder.field(object, children.offset as usize));
                    }
                }
            });
        }
    }
}

fn value(builder: &Builder, future: &Future, link: Value) -> Value {
    match future {
        Future::Same(value) => *value,
        Future::Link => link,
        Future::Computed(source, operands) => facts::repeat(
            builder,
            *source,
            operands.iter().map(|operand| value(builder, operand, link)).collect(),
        ),
    }
}
