//! Tells the planner, in stage 1, what a scout or a companion could compute of a function.
//!
//! Every call is taken to have a companion. The planner finds out which do.

use std::collections::{BTreeMap, HashMap};

use forerun_profile::program::{self, CallWay, Scouting};

use super::advance::Advance;
use super::lift::{self, Fetch, Lifted, library_function, may_iterate, signature};
use super::routine::{Id, Op, Span};
use super::{flow, prove, slice};
use crate::facts::Facts;
use crate::ir::{Block, Function, Module, Opcode, Value};
use crate::loops::{LoopId, Loops};
use crate::sites::{Site, locate};

/// A scout is sought in the loop around an access or a call, and in those around that, up to this many.
const DRIVERS: usize = 3;
/// So many calls of one kind in an iteration are worth overlapping with each other.
const FEWEST_ALONE: usize = 4;
/// The most calls that a function may make and still count as a wrapper of a look-up.
const MOST_CALLS: usize = 12;
/// The instructions that fit into the time that a branch on data loses, on average, by being mispredicted.
const CHOICE_INSTRUCTIONS: u32 = 15;

pub struct Describer<'a> {
    place: (&'a Module, Function, &'a Loops),
    facts: Facts<'a>,
    fetches: Vec<Fetch>,
    calls: Vec<Value>,
    lifted: HashMap<Span, Option<(Lifted, Advance)>>,
}

impl<'a> Describer<'a> {
    /// `calls` are the function's, as [`crate::loops::calls`] listed them before its loops were simplified.
    pub fn new(place: (&'a Module, Function, &'a Loops), sites: &[Site], calls: Vec<Value>) -> Self {
        let fetch = |site: &Site| Fetch {
            before: site.first,
            until: site.first,
            address: site.address,
            lines: Vec::new(),
            write: false,
            access: site.first,
        };
        Self {
            place,
            facts: Facts::new(place.2),
            fetches: sites.iter().map(fetch).collect(),
            calls,
            lifted: HashMap::new(),
        }
    }

    fn loops_around(&self, block: Block) -> impl Iterator<Item = LoopId> + use<'a> {
        let loops = self.place.2;
        loops.of(block).into_iter().flat_map(|id| loops.outward(id)).filter(|&id| !loops.all[id].is_body)
    }

    fn spans(&self, block: Block) -> Vec<Span> {
        self.loops_around(block)
            .take(DRIVERS)
            .map(Span::Iterations)
            .chain(self.place.2.counter.map(Span::Calls))
            .chain([Span::Body])
            .collect()
    }

    fn lift(&mut self, span: Span) {
        self.lifted.entry(span).or_insert_with(|| {
            let mut lifted = lift::lift(self.place, span, &self.fetches, &|call| self.calls.contains(&call))?;
            let advance = Advance::find(&mut lifted, self.place.2);
            Some((lifted, advance))
        });
    }

    /// A bit for each argument of the function among some nodes or, in a loop, one if they differ between lanes.
    fn inputs((lifted, advance): &(Lifted, Advance), nodes: impl IntoIterator<Item = Id>) -> u32 {
        let bit = |id: Id| match lifted.routine.nodes[id].op {
            Op::Argument(index) => 1 << index,
            Op::Carried => u32::from(advance.moves(&lifted.routine, id)),
            _ => 0,
        };
        nodes.into_iter().map(bit).fold(0, |mask, bit| mask | bit)
    }

    /// The same for all that a node may depend on. In a search, that takes in the tests that steer it.
    fn inputs_of(both @ (lifted, _): &(Lifted, Advance), id: Id) -> u32 {
        let routine = &lifted.routine;
        let data = routine.closure([id], |_| true);
        let joins = data.iter().map(|&it| &routine.nodes[it]).filter(|it| matches!(it.op, Op::Join(_)));
        let searches: Vec<_> = joins.filter_map(|it| routine.blocks[it.block?].inner_loop).collect();
        let within =
            routine.blocks.iter().filter(|it| it.inner_loop.is_some_and(|id| searches.contains(&id)));
        let choices = within.filter_map(|it| it.test);
        Self::inputs(both, routine.closure(choices.chain([id]), |_| true))
    }

    /// Whether a node rests on a call that may be an iterator's. Only the planner can tell if it is.
    fn may_iterate(&self, lifted: &Lifted, id: Id) -> bool {
        let routine = &lifted.routine;
        let mut calls = routine.closure([id], |_| true).into_iter().map(|it| &routine.nodes[it]);
        calls.any(|node| node.op == Op::Call && may_iterate(self.place.2, routine.span, node.source))
    }

    fn scouting(&self, span: Span, roots: &[Id]) -> Option<Scouting> {
        let both @ (lifted, advance) = self.lifted[&span].as_ref()?;
        let routine = &lifted.routine;
        let slice = slice::slice(routine, roots, &|_, _| true);
        roots.iter().any(|&root| slice.is_live[root]).then_some(())?;
        let (_, advanced) =
            advance.needed(routine, slice.live().filter(|&id| routine.nodes[id].op == Op::Carried));
        // The lanes of a pointer chase would wait for each other.
        let waits_for_root = |&id: &Id| {
            routine.nodes[id].op == Op::Load
                && routine.nodes[id].operands[1..].iter().any(|&wait| routine.nodes[wait].operands == roots)
        };
        if advanced.iter().any(waits_for_root) {
            return None;
        }
        let proofs = prove::prove(&self.facts, self.place.1, &slice, (advance, &advanced));
        let mut scouting = Scouting {
            in_loop: if let Span::Calls(_) = span { Some(0) } else { span.in_loop().map(|id| id as u32) },
            alone: matches!(span, Span::OneIteration(_)),
            inputs: Self::inputs(both, slice.live()),
            instructions: advanced.len() as u32,
            guesses: slice.guesses + u32::from(advanced.iter().any(|id| advance.guesses.contains_key(id))),
            first_trip_only: slice.cuts_a_loop,
            iterates: slice.routine.steps().any(|(_, node)| node.op == Op::Move),
            exact: proofs.is_exact,
            loads: proofs.leave_a_load(routine, slice.live().chain(advanced.iter().copied())),
            ..Scouting::default()
        };
        let certain =
            routine.closure(roots.iter().copied(), |id| !matches!(routine.nodes[id].op, Op::Join(_)));
        let mut inner = BTreeMap::new();
        for block in &slice.routine.blocks {
            let of_node = |&id: &Id| match routine.nodes[id].op {
                Op::Compute | Op::Stepped(_) | Op::Offset | Op::Prefetch { .. } => 1,
                Op::Load => 2,
                _ => 0,
            };
            // A branch out of a loop, or to the lane's end, goes the same way nearly every time.
            let goes_on = |&&next: &&usize| {
                let ahead = flow::reachable(&slice.routine, next, |_, _| true);
                routine.blocks[next].inner_loop == block.inner_loop
                    && ahead.iter().zip(&slice.routine.blocks).any(|(&is, it)| is && !it.nodes.is_empty())
            };
            let ways_on = block.targets.iter().flatten().filter(|_| block.test.is_some()).filter(goes_on);
            let instructions = block.nodes.iter().map(of_node).sum::<u32>()
                + if ways_on.count() > 1 { CHOICE_INSTRUCTIONS } else { 0 };
            match block.inner_loop {
                None => scouting.instructions += instructions,
                Some(id) => *inner.entry(id as u32).or_default() += instructions,
            }
        }
        scouting.inner = inner.into_iter().filter(|it| it.1 > 0).collect();
        for (id, node) in slice.routine.steps() {
            let fetched =
                lifted.prefetches.iter().position(|&it| node.op == Op::Wait && it == Some(node.operands[0]));
            scouting.feeders.extend(fetched.map(|site| site as u32));
            let call =
                (0..).zip(&self.calls).find(|&(_, &call)| node.op == Op::Result && call == node.source);
            if let Some((number, _)) = call.filter(|_| library_function(node.source).is_none()) {
                if certain.contains(&id) { &mut scouting.needs } else { &mut scouting.uses }.push(number);
            }
        }
        Some(scouting)
    }

    /// The ways to reach a site.
    pub fn site(&mut self, site: usize, has_look_ahead: impl Fn(LoopId) -> bool) -> Vec<Scouting> {
        let mut spans = self.spans(self.fetches[site].access.block().expect("an instruction"));
        spans.retain(|span| !span.in_loop().is_some_and(&has_look_ahead));
        let way = |span: Span| {
            self.lift(span);
            let both = self.lifted[&span].as_ref()?;
            let may_differ = |&root: &Id| Self::inputs_of(both, root) != 0 || self.may_iterate(&both.0, root);
            let root = both.0.prefetches[site].filter(may_differ)?;
            self.scouting(span, &[root])
        };
        spans.into_iter().filter_map(way).collect()
    }

    /// How to compute what the function returns.
    pub fn result(&mut self) -> Option<Scouting> {
        let returns_something = |it: Value| it.is(Opcode::LLVMRet) && !it.operands().is_empty();
        (self.calls.len() <= MOST_CALLS
            && self.place.1.blocks().map(Block::terminator).any(returns_something))
        .then_some(())?;
        self.lift(Span::Body);
        let routine = &self.lifted[&Span::Body].as_ref()?.0.routine;
        let roots: Vec<_> =
            routine.steps().filter(|(_, node)| node.op == Op::Return).map(|(id, _)| id).collect();
        self.scouting(Span::Body, &roots).filter(|it| it.inputs != 0)
    }

    /// The calls that a scout could make with arguments that differ between its lanes, and those whose results are used.
    pub fn calls(&mut self, used: &[u32]) -> Vec<program::Call> {
        let all = self.calls.clone();
        let mut described: Vec<_> =
            (0..).zip(all).filter_map(|(number, call)| self.call(number, call)).collect();
        let ways = described.iter().flat_map(|call| &call.ways);
        let also: Vec<_> =
            ways.flat_map(|way| way.scouting.needs.iter().chain(&way.scouting.uses)).copied().collect();
        described.retain(|call| {
            !call.ways.is_empty() || used.contains(&call.number) || also.contains(&call.number)
        });
        described
    }

    fn way_to(&mut self, call: Value, span: Span) -> Option<CallWay> {
        self.lift(span);
        let both @ (lifted, _) = self.lifted[&span].as_ref()?;
        let root = *lifted.calls.get(&call)?;
        let inputs = |&id: &Id| lifted.routine.nodes[id].is_known.then(|| Self::inputs_of(both, id));
        let arguments: Vec<_> = lifted.routine.nodes[root].operands[1..].iter().map(inputs).collect();
        let is_useful = |&inputs: &u32| inputs != 0 || matches!(span, Span::OneIteration(_));
        (arguments.iter().flatten().any(is_useful) || may_iterate(self.place.2, span, call)).then_some(())?;
        Some(CallWay { arguments, scouting: self.scouting(span, &[root])? })
    }

    fn call(&mut self, number: u32, call: Value) -> Option<program::Call> {
        let block = call
            .block()
            .filter(|it| library_function(call).is_none() && !it.terminator().is(Opcode::LLVMUnreachable))?;
        let (own, loops) = (self.loops_around(block).next(), self.place.2);
        let mut spans = self.spans(block);
        spans.retain(|&span| span != Span::Body || self.calls.len() <= MOST_CALLS);
        let is_alike = |other: &&Value| {
            other.callee() == call.callee() && other.block().and_then(|it| loops.of(it)) == own
        };
        let mut ways: Vec<_> = spans.into_iter().filter_map(|span| self.way_to(call, span)).collect();
        let has_lanes = ways.iter().any(|way| {
            way.scouting.in_loop == own.map(|id| id as u32)
                && way.arguments.iter().flatten().any(|&it| it != 0)
        });
        let alone = own.filter(|_| !has_lanes && self.calls.iter().filter(is_alike).count() >= FEWEST_ALONE);
        ways.extend(alone.and_then(|id| self.way_to(call, Span::OneIteration(id))));
        Some(program::Call {
            number,
            callee: call.callee().map(|callee| callee.value().name()),
            signature: signature(call),
            in_loop: own.map(|id| id as u32),
            location: locate(call),
            ways,
        })
    }
}
