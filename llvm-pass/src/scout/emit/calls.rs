//! Writes the calls of companions.

use std::mem::offset_of;

use forerun_runtime::prefetch::scout::abi::{self, Companion, Header, Request};

use super::{Design, Emitter};
use crate::descriptor::{Field, Pointer, field};
use crate::ir::{Block, Builder, Likely, Module, Predicate, Value};
use crate::scout::place::Stage;
use crate::scout::routine::Op;

/// The companion that a call runs.
#[derive(Clone, Copy)]
pub struct Callee {
    pub descriptor: Descriptor,
    /// A bit for each argument that it is given.
    pub arguments: u64,
    /// Whether it is one of the runtime's.
    pub is_library: bool,
}

/// A [`Companion`] that the linker may or may not find.
#[derive(Clone, Copy)]
pub struct Descriptor {
    address: Value,
    /// Zeros, which stand in for a missing one.
    blank: Value,
}

impl Descriptor {
    pub fn import(module: &Module, name: &str) -> Self {
        Self { address: module.import(name), blank: module.zeros(size_of::<Companion>() as u64) }
    }

    fn field(self, builder: &Builder, field: Field<Companion>) -> Value {
        let found = builder.select(builder.is_zero(self.address), self.blank, self.address);
        builder.read(Pointer::new(found), field)
    }

    /// Whether it is there, and stands for this function.
    fn stands_for(self, builder: &Builder, function: Value) -> Value {
        let own = self.field(builder, field!(Companion, function));
        let is_same = builder.compare(Predicate::LLVMIntEQ, own, builder.freeze(builder.to_word(function)));
        builder.and(is_same, builder.not(builder.is_zero(own)))
    }

    /// Whether it stands for this function, and has this one of the [`Companion::flags`].
    pub fn promises(self, builder: &Builder, function: Value, flag: u64) -> Value {
        let flags = builder.and(self.field(builder, field!(Companion, flags)), builder.number(flag));
        builder.and(self.stands_for(builder, function), builder.not(builder.is_zero(flags)))
    }
}

impl Callee {
    fn has_its_arguments(self, builder: &Builder) -> Value {
        let read = self.descriptor.field(builder, field!(Companion, arguments));
        builder.is_zero(builder.and(read, builder.number(!self.arguments)))
    }
}

/// Whether a loop's scout is exact, and so are all the companions that it runs.
pub fn are_exact(builder: &Builder, design: &Design) -> Value {
    let calls = design
        .slice
        .routine
        .steps()
        .filter(|&(id, node)| node.op == Op::Call && !design.callees[&id].is_library);
    calls.fold(builder.truth(design.proofs.is_exact), |all, (id, node)| match node.source.callee() {
        Some(function) if design.proofs.is_exact => {
            let callee = design.callees[&id];
            let is_exact = callee.descriptor.promises(builder, function.value(), abi::EXACT);
            builder.and(all, builder.and(is_exact, callee.has_its_arguments(builder)))
        }
        _ => builder.truth(false),
    })
}

/// Where one of its [`Request::links`] lies in a request.
pub(super) fn link_offset(index: usize) -> usize {
    offset_of!(Request, links) + 8 * index
}

impl Emitter<'_> {
    /// Fills in the running lane's request. If the program would call another function, the lane jumps to `stop`.
    pub(super) fn write_request(&self, stage: &Stage, entry: Value, stop: Block) {
        let (builder, node, callee) =
            (self.builder, &self.routine.nodes[stage.node], self.design.callees[&stage.node]);
        let (function, request) = (self.get(node.operands[0]), Pointer::<Request>::new(entry));
        if callee.is_library {
            builder.write(request, field!(Request, function), function);
        } else {
            self.require(callee.descriptor.stands_for(builder, function), stop);
        }
        builder.write(request, field!(Request, done), builder.number(0));
        builder.write(request, field!(Request, again), builder.number(0));
        (0..abi::LINKS).for_each(|index| builder.store_any(entry, link_offset(index), builder.number(0)));
        for (index, &id) in
            node.operands[1..].iter().enumerate().filter(|(index, _)| callee.arguments >> index & 1 == 1)
        {
            let value = match &self.routine.nodes[id].op {
                Op::Temporary(offsets) => {
                    let copy = builder.field(entry, stage.temporaries[&id]);
                    let fields = offsets.iter().zip(&self.routine.nodes[id].operands);
                    fields.for_each(|(&offset, &field)| {
                        builder.store_any(copy, offset as usize, self.get(field))
                    });
                    copy
                }
                _ => self.get(id),
            };
            builder.store_any(entry, size_of::<Request>() + 8 * index, builder.freeze(value));
        }
    }

    /// Queues a copy of an answered request, as one more lane of the batch, if its chain goes on.
    pub(super) fn ask_again(&self, stage: &Stage, entry: Value) {
        let (builder, (_, end)) = (self.builder, self.stage_at(stage.node));
        let links = (0..abi::LINKS).map(|index| builder.load_word(entry, link_offset(index)));
        let any = links.fold(builder.number(0), |any, link| builder.or(any, link));
        let lanes = builder.read(self.space, field!(Header, lanes));
        let has_room = builder.compare(Predicate::LLVMIntULT, lanes, builder.number(abi::MAX_LANES));
        builder.when(builder.and(builder.not(builder.is_zero(any)), has_room), Likely::Unknown, || {
            let copy = builder.get(end);
            for offset in (0..stage.stride as usize).step_by(8) {
                builder.store_word(copy, offset, builder.load_word(entry, offset));
            }
            builder.write(Pointer::new(copy), field!(Request, done), builder.number(0));
            builder.write(Pointer::new(copy), field!(Request, again), builder.number(1));
            builder.write(self.space, field!(Header, lanes), builder.add(lanes, builder.number(1)));
            builder.set(end, builder.field(copy, stage.stride as usize));
        });
    }

    /// A repeated request that got no answer went past its chain's end, and stands for no iteration.
    pub(super) fn uncount(&self, entry: Value, is_unanswered: Value) {
        let builder = self.builder;
        let again = builder.read(Pointer::new(entry), field!(Request, again));
        let lanes = builder.read(self.space, field!(Header, lanes));
        let fewer = builder.select(is_unanswered, builder.sub(lanes, again), lanes);
        builder.write(self.space, field!(Header, lanes), fewer);
    }

    /// Runs the companion for the `count` lanes of a stage's queue.
    pub(super) fn run_companion(&self, stage: &Stage, count: Value) {
        let (builder, callee) = (self.builder, self.design.callees[&stage.node]);
        let is_imminent =
            builder.and(self.trusts_start, builder.truth(self.design.proofs.imminent.contains(&stage.node)));
        let at_start = builder.and(is_imminent, callee.has_its_arguments(builder));
        let less =
            builder.select(at_start, builder.number(abi::TRUST_START), builder.number(abi::TRUST_NONE));
        let trust = builder.select(self.trusts_all, builder.number(abi::TRUST_ALL), less);
        let run = builder.to_pointer(callee.descriptor.field(builder, field!(Companion, run)));
        self.require(builder.not(builder.is_zero(run)), self.exit);
        builder.write(self.space, field!(Header, fuel), builder.get(self.fuel));
        builder.call_pointer(
            run,
            &[
                self.space.value(),
                self.after_queues(),
                self.queue(stage),
                builder.number(stage.stride),
                count,
                trust,
            ],
        );
        builder.set(self.fuel, builder.read(self.space, field!(Header, fuel)));
    }
}
