//! Writes a routine as a function that runs all lanes, a stage at a time.
//!
//! ```text
//! for each lane: run from the start to its first stage, and queue it there
//! while some queue has lanes: take the earliest; run each of its lanes to its next stage, and queue it there
//! ```
//!
//! The code between two stages is written once for each stage that leads into it, so that no lane needs a state.

mod calls;
mod guards;
mod lanes;

use std::collections::{BTreeSet, HashMap};

use forerun_runtime::prefetch::scout::abi::{self, Header, Request};

pub use self::calls::{Callee, Descriptor};
use self::guards::Guards;
use super::advance::Advance;
use super::place::{Stage, Stages};
use super::prove::Proofs;
use super::routine::{Id, Op, Routine, Span};
use super::slice::Slice;
use crate::descriptor::{Pointer, field};
use crate::ir::{Block, Builder, Function, Likely, Predicate, Value, Variable};
use crate::unit::Unit;

/// All that the earlier steps have found.
pub struct Design {
    pub slice: Slice,
    pub advance: Advance,
    /// The carried nodes that are followed, with their next values, and all nodes that this takes.
    pub steps: Vec<(Id, Id)>,
    pub advanced: BTreeSet<Id>,
    pub proofs: Proofs,
    pub stages: Stages,
    pub callees: HashMap<Id, Callee>,
}

struct Emitter<'a> {
    unit: &'a Unit<'a>,
    builder: &'a Builder,
    design: &'a Design,
    routine: &'a Routine,
    /// The running lane's values, and those that all lanes share.
    variables: HashMap<Id, Variable>,
    fixed: HashMap<Id, Value>,
    /// The thread's space, and the part of it from which this function's queues take.
    space: Pointer<Header>,
    free: Value,
    /// Where each queue ends.
    ends: Vec<Variable>,
    /// In a companion, the running lane's request.
    request: Variable,
    fuel: Variable,
    /// In an iterator's companion, the address and the value of the latest move.
    moved: Option<(Variable, Variable)>,
    guards: Guards,
    /// Whether the program is sure to do all that the lanes do, and whether it is about to do what they start with.
    trusts_all: Value,
    trusts_start: Value,
    exit: Block,
}

impl Design {
    /// The nodes that have a value.
    fn nodes(&self) -> BTreeSet<Id> {
        self.slice.live().chain(self.advanced.iter().copied()).collect()
    }

    /// The nodes whose values the loop hands over: what is computed before it, and the phis of its header.
    pub fn inputs(&self) -> Vec<Id> {
        let is_input = |&id: &Id| {
            let node = &self.slice.routine.nodes[id];
            (node.op == Op::Fixed && !node.source.is_constant())
                || (node.op == Op::Carried && node.operands.is_empty())
        };
        self.nodes().into_iter().filter(is_input).collect()
    }
}

/// Writes a companion, which is an [`abi::Run`].
pub fn companion(unit: &Unit, owner: Function, design: &Design) -> Function {
    let (word, pointer) = {
        let builder = Builder::new(owner);
        (builder.word, builder.pointer)
    };
    let function =
        unit.module.helper(owner, c".companion", None, &[pointer, pointer, pointer, word, word, word]);
    let [space, free, requests, stride, count, trust] = function.arguments()[..] else { unreachable!() };
    let builder = &Builder::new(function);
    builder.at_end(builder.new_block());
    let trusts = |least| builder.compare(Predicate::LLVMIntUGE, trust, builder.number(least));
    let trusts_all = builder.and(trusts(abi::TRUST_ALL), builder.truth(design.proofs.is_exact));
    let emitter = Emitter::new(
        unit,
        builder,
        design,
        (space, free),
        HashMap::new(),
        (trusts_all, trusts(abi::TRUST_START)),
    );
    let end = builder.offset(requests, builder.mul(stride, count));
    emitter.for_each_entry(requests, end, stride, |request, done| {
        builder.set(emitter.request, request);
        for id in design.slice.live() {
            if let Op::Argument(index) = emitter.routine.nodes[id].op {
                emitter.restore(id, request, size_of::<Request>() + 8 * index);
            }
        }
        emitter.run_lane((0, 0), done);
    });
    emitter.finish();
    function
}

/// Writes a loop's scout. It takes the thread's block, whether memory may have been released since its last batch,
/// the most lanes, and the [inputs](Design::inputs). It gives the number of lanes that the loop had, at least one.
pub fn scout(unit: &Unit, owner: Function, design: &Design) -> Function {
    let (module, routine, inputs) = (unit.module, &design.slice.routine, design.inputs());
    let (word, pointer) = {
        let builder = Builder::new(owner);
        (builder.word, builder.pointer)
    };
    let with_inputs = |first: &[_]| {
        [first, &Vec::from_iter(inputs.iter().map(|&id| routine.nodes[id].source.ty()))].concat()
    };
    let batch = module.helper(owner, c".batch", None, &with_inputs(&[pointer, word]));
    let (builder, arguments) = (&Builder::new(batch), batch.arguments());
    builder.at_end(builder.new_block());
    let (space, lanes) = (arguments[0], arguments[1]);
    let trust = (calls::are_exact(builder, design), builder.truth(true));
    let given = inputs.iter().copied().zip(arguments[2..].iter().copied()).collect();
    let emitter = Emitter::new(
        unit,
        builder,
        design,
        (space, builder.field(space, abi::FIRST_QUEUE as usize)),
        given,
        trust,
    );
    emitter.start_lanes(lanes);
    emitter.finish();

    // The batch is a function of its own, so that none of its arithmetic can move to where traps are on.
    let wrapper = module.helper(owner, c".scout", Some(word), &with_inputs(&[pointer, word, word]));
    let (builder, arguments) = (&Builder::new(wrapper), wrapper.arguments());
    builder.at_end(builder.new_block());
    let space = module.call_runtime(builder, "__forerun_begin_scout", &arguments[..2], true);
    let (lanes, started) =
        (builder.min(arguments[2], builder.number(abi::MAX_LANES)), builder.variable(word));
    builder.set(started, lanes);
    builder.when(builder.not(builder.is_zero(space)), Likely::NearlyAlways, || {
        let header = Pointer::<Header>::new(space);
        builder.write(header, field!(Header, fuel), builder.number(abi::FUEL_PER_LANE * abi::MAX_LANES));
        builder.write(header, field!(Header, lanes), lanes);
        builder.call(batch, &[&[space, lanes], &arguments[3..]].concat());
        builder.set(started, builder.read(header, field!(Header, lanes)));
        module.call_runtime(builder, "__forerun_end_scout", &[space], false);
    });
    builder.leave(builder.get(started));
    // SAFETY: only the function itself is used again.
    unsafe { builder.finish(unit.manager) };
    wrapper
}

impl<'a> Emitter<'a> {
    fn new(
        unit: &'a Unit,
        builder: &'a Builder,
        design: &'a Design,
        (space, free): (Value, Value),
        fixed: HashMap<Id, Value>,
        (trusts_all, trusts_start): (Value, Value),
    ) -> Self {
        let (routine, nodes) = (&design.slice.routine, design.nodes());
        let has_value = |&id: &Id| super::place::has_value(&routine.nodes[id].op);
        let variable = |id: Id| (id, builder.variable(routine.nodes[id].source.ty()));
        let moved = routine.steps().find(|(_, node)| node.op == Op::Move).map(|(_, node)| {
            let zeroed = |&operand: &Id| {
                let ty = routine.nodes[operand].source.ty();
                let variable = builder.variable(ty);
                builder.set(variable, ty.zero());
                variable
            };
            (zeroed(&node.operands[0]), zeroed(&node.operands[1]))
        });
        let emitter = Self {
            unit,
            builder,
            design,
            routine,
            variables: nodes.iter().copied().filter(has_value).map(variable).collect(),
            fixed,
            space: Pointer::new(space),
            free,
            ends: design.stages.all.iter().map(|_| builder.variable(builder.pointer)).collect(),
            request: builder.variable(builder.pointer),
            fuel: builder.variable(builder.word),
            moved,
            guards: Guards::new(builder, routine, &nodes, trusts_all),
            trusts_all,
            trusts_start,
            exit: builder.new_block(),
        };
        builder.set(emitter.fuel, builder.read(emitter.space, field!(Header, fuel)));
        let used = builder.sub(builder.to_word(emitter.after_queues()), builder.to_word(space));
        emitter.require(
            builder.compare(Predicate::LLVMIntULE, used, builder.number(abi::SPACE_BYTES)),
            emitter.exit,
        );
        emitter
            .ends
            .iter()
            .zip(&design.stages.all)
            .for_each(|(&end, stage)| builder.set(end, emitter.queue(stage)));
        emitter
    }

    fn queue(&self, stage: &Stage) -> Value {
        self.builder.field(self.free, stage.offset as usize)
    }

    /// The stage that starts at a node, and where its queue ends.
    fn stage_at(&self, id: Id) -> (&'a Stage, Variable) {
        let mut stages = self.design.stages.all.iter().zip(self.ends.iter().copied());
        stages.find(|(stage, _)| stage.node == id).expect("it starts a stage")
    }

    fn after_queues(&self) -> Value {
        self.builder.field(self.free, self.design.stages.bytes.max(abi::LEAST_FRAME) as usize)
    }

    /// Goes on if a condition holds, as it nearly always does.
    fn require(&self, condition: Value, otherwise: Block) {
        let next = self.builder.new_block();
        self.builder.branch(condition, Likely::NearlyAlways, next, otherwise);
        self.builder.at_end(next);
    }

    /// Ends the whole batch if the fuel runs out.
    fn burn(&self, amount: Value) {
        let left = self.builder.sub(self.builder.get(self.fuel), amount);
        self.builder.set(self.fuel, left);
        self.require(self.builder.is_positive(left), self.exit);
    }

    fn get(&self, id: Id) -> Value {
        match self.variables.get(&id) {
            Some(&variable) => self.builder.get(variable),
            None => self.fixed.get(&id).copied().unwrap_or(self.routine.nodes[id].source),
        }
    }

    fn set(&self, id: Id, value: Value) {
        self.builder.set(self.variables[&id], value);
    }

    fn restore(&self, id: Id, entry: Value, offset: usize) {
        self.set(id, self.builder.load_any(self.routine.nodes[id].source.ty(), entry, offset));
    }

    /// Writes a loop over some entries, at least one. `each` ends by jumping to the block that it is given.
    fn for_each_entry(&self, first: Value, end: Value, stride: Value, each: impl FnOnce(Value, Block)) {
        let (builder, cursor) = (self.builder, self.builder.variable(self.builder.pointer));
        let [body, next, after] = [(); 3].map(|()| builder.new_block());
        builder.set(cursor, first);
        builder.jump(body);
        builder.at_end(body);
        let entry = builder.get(cursor);
        each(entry, next);
        builder.at_end(next);
        builder.set(cursor, builder.offset(entry, stride));
        let goes_on = builder.compare(Predicate::LLVMIntNE, builder.get(cursor), end);
        builder.branch(goes_on, Likely::NearlyAlways, body, after).keep_rolled();
        builder.at_end(after);
    }

    /// Starts a lane for each coming iteration.
    fn start_lanes(&self, lanes: Value) {
        let (builder, design) = (self.builder, self.design);
        let [body, next, after] = [(); 3].map(|()| builder.new_block());
        for id in design.nodes().into_iter().filter(|&id| self.routine.nodes[id].op == Op::Carried) {
            match self.routine.nodes[id].operands[..] {
                [place] => self.set(id, self.load(id, self.get(place), self.exit)),
                _ => self.set(id, self.fixed[&id]),
            }
        }
        let left = builder.variable(builder.word);
        builder.set(left, lanes);
        builder.jump(body);
        builder.at_end(body);
        self.run_lane((0, 0), next);

        builder.at_end(next);
        if matches!(self.routine.span, Span::OneIteration(_)) {
            builder.jump(after);
            return builder.at_end(after);
        }
        builder.set(left, builder.sub(builder.get(left), builder.number(1)));
        self.require(builder.is_positive(builder.get(left)), after);
        let (mut computed, loop_ends) = (BTreeSet::new(), builder.new_block());
        for &(test, outcome) in &design.advance.tests {
            let test = builder.freeze(self.advance(test, &mut computed, after));
            self.require(if outcome { test } else { builder.not(test) }, loop_ends);
        }
        let values: Vec<_> =
            design.steps.iter().map(|&(_, next)| self.advance(next, &mut computed, after)).collect();
        design.steps.iter().zip(values).for_each(|(&(carried, _), value)| self.set(carried, value));
        builder.jump(body).keep_rolled();
        // The program may yet extend its work list, so only the lanes that started are reported.
        builder.at_end(loop_ends);
        builder.write(self.space, field!(Header, lanes), builder.sub(lanes, builder.get(left)));
        builder.jump(after);
        builder.at_end(after);
    }

    /// Computes a node on the way to the next lane.
    fn advance(&self, id: Id, computed: &mut BTreeSet<Id>, stop: Block) -> Value {
        if !matches!(self.routine.nodes[id].op, Op::Fixed | Op::Carried) && computed.insert(id) {
            let operands = self.design.advance.operands(self.routine, id);
            let operands = operands.into_iter().map(|it| self.advance(it, computed, stop)).collect();
            self.set(id, self.compute(id, operands, stop));
        }
        self.get(id)
    }

    /// Runs the stages until every queue is empty, and ends the function.
    fn finish(&self) {
        let (builder, stages) = (self.builder, &self.design.stages.all);
        let checks: Vec<_> = stages.iter().map(|_| builder.new_block()).chain([self.exit]).collect();
        builder.jump(checks[0]);
        for (number, stage) in stages.iter().enumerate() {
            builder.at_end(checks[number]);
            let (first, end, busy) = (self.queue(stage), builder.get(self.ends[number]), builder.new_block());
            builder.branch(
                builder.compare(Predicate::LLVMIntEQ, first, end),
                Likely::Unknown,
                checks[number + 1],
                busy,
            );
            builder.at_end(busy);
            builder.set(self.ends[number], first);
            let bytes = builder.sub(builder.to_word(end), builder.to_word(first));
            let count =
                builder.binary(crate::ir::Opcode::LLVMUDiv, bytes, builder.number(stage.stride.max(1)));
            self.burn(count);
            if self.routine.nodes[stage.node].op == Op::Call {
                self.run_companion(stage, count);
            }
            // A lane that comes back to this queue overwrites only entries that have been read.
            self.for_each_entry(first, end, builder.number(stage.stride), |entry, done| {
                self.resume(stage, entry, done)
            });
            builder.jump(checks[stage.goes_back_to.unwrap_or(number + 1)]);
        }
        builder.at_end(self.exit);
        builder.write(self.space, field!(Header, fuel), builder.get(self.fuel));
        builder.leave_void();
        // SAFETY: the emitter, which holds every handle into its function, ends here.
        unsafe { builder.finish(self.unit.manager) };
    }
}
