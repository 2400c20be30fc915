//! The code that asks the governor which version of a region to run. `forerun_runtime::prefetch::abi`
//! is the contract.

use std::mem::offset_of;

use forerun_codegen::nest;
use forerun_profile::plan::{Generator, Plan};
use forerun_runtime::prefetch::abi::{self, Slot};
use forerun_runtime::prefetch::nest::Shape;

use super::layout::{Layout, live};
use super::region::Region;
use crate::ir::{Block, Builder, Function, Likely, Module, Opcode, Predicate, Value, Word};
use crate::pass::Unit;

/// What a strip starts with.
#[derive(Clone, Copy)]
pub struct Orders {
    pub slot: Value,
    pub budget: Value,
    pub version: Value,
}

pub struct Switch<'a> {
    pub module: &'a Module,
    pub builder: &'a Builder,
    pub plan: &'a Plan,
    pub layout: &'a Layout,
}

impl Switch<'_> {
    /// Describes a region to the runtime.
    fn describe(&self, function: Function, region: &Region) -> Value {
        *region.description.get_or_init(|| self.new_description(function, region))
    }

    fn new_description(&self, function: Function, region: &Region) -> Value {
        let module = self.module;
        let stateful = region.tasks.iter().filter_map(|task| {
            let kind = live(&task.prefetch.generator)?.kind;
            let shape = if let Generator::Nest(it) = &task.prefetch.generator {
                nest::shape(it)
            } else {
                Shape::EMPTY
            };
            let shape =
                Word::Address(module.structure(&Vec::from_iter(shape.words().map(Word::Number)), true));
            let numbers = [kind as u64, task.offset + abi::SLOT_BYTES, task.prefetch.distance.into()];
            Some(numbers.map(Word::Number).into_iter().chain([shape]))
        });
        let sites: Vec<_> = stateful.flatten().collect();
        let flag = |on: bool, flag: u64| if on { flag } else { 0 };
        let flags = (abi::VERSION << abi::VERSION_SHIFT)
            | flag(self.plan.governor, abi::GOVERNED)
            | flag(!self.plan.fixed_distance && !region.in_blocks, abi::TUNABLE)
            | flag(region.is_body, abi::RECURSION)
            | flag(region.skeleton.as_ref().is_some_and(|it| it.is_counted()), abi::COUNTED);
        let name = function.value().name();
        let name = format!("{} ({})", crate::options::qualified_name(&name).unwrap_or(name), region.place());
        let numbers = [
            self.layout.digest,
            self.layout.bytes,
            region.offset(),
            flags,
            region.distance().into(),
            region.expected_percent(),
        ];
        let rest = [
            Word::Address(module.string(name.as_bytes())),
            Word::Address(module.structure(&sites, true)),
            Word::Number((sites.len() * 8 / size_of::<abi::Site>()) as u64),
        ];
        module.structure(&[&numbers.map(Word::Number)[..], &rest].concat(), true)
    }

    /// The address of this thread's pointer to its block.
    fn pointer(&self) -> Value {
        self.builder
            .thread_local(self.module.thread_pointer(&format!("__forerun_state_{:016x}", self.layout.digest)))
    }

    /// Finds this thread's slot, or jumps to `stateless`.
    fn slot(&self, region: &Region, stateless: Block) -> Value {
        let builder = self.builder;
        let (block, found) = (builder.load(builder.pointer, self.pointer()), builder.new_block());
        builder.branch(builder.is_zero(block), Likely::Rarely, stateless, found);
        builder.at_end(found);
        builder.field(block, region.offset() as usize)
    }

    /// This thread's slot, after a call of the runtime if it has no budget or `is_due` says so of it.
    fn granted(
        &self,
        function: Function,
        region: &Region,
        cost: Value,
        is_due: impl FnOnce(Value) -> Value,
    ) -> Value {
        let builder = self.builder;
        let (slot, ask, ready) =
            (builder.variable(builder.pointer), builder.new_block(), builder.new_block());
        let found = self.slot(region, ask);
        builder.set(slot, found);
        builder.branch(builder.or(self.is_spent(found), is_due(found)), Likely::Rarely, ask, ready);
        builder.at_end(ask);
        let arguments = [self.pointer(), self.describe(function, region), cost];
        builder.set(slot, self.module.call_runtime(builder, "__forerun_govern", &arguments, true));
        builder.jump(ready);
        builder.at_end(ready);
        builder.get(slot)
    }

    fn is_spent(&self, slot: Value) -> Value {
        self.builder.not(self.builder.is_positive(self.builder.load_word(slot, offset_of!(Slot, budget))))
    }

    /// Whether a region that may be part of a recursion is too deep in the stack for frames of ours.
    fn is_too_deep(&self, region: &Region, slot: Value) -> Value {
        if !region.calls {
            return self.builder.truth(false);
        }
        let floor = self.builder.load_word(slot, offset_of!(Slot, stack_floor));
        self.builder.compare(Predicate::LLVMIntULT, self.builder.stack_depth(self.module), floor)
    }

    /// Writes the choice between the `original` and the `strips`, at the end of an open block.
    /// Gives the first block behind the credit's test, which is all that an invocation of the original has to run.
    pub fn gate(
        &self,
        function: Function,
        region: &Region,
        trips: Option<Value>,
        original: Block,
        strips: Block,
    ) -> Block {
        let (cost, no_credit) = (trips.unwrap_or(self.builder.number(1)), self.builder.new_block());
        self.charge(region, cost, original, no_credit);
        self.builder.at_end(no_credit);
        self.ask(function, region, cost, original, strips);
        no_credit
    }

    fn charge(&self, region: &Region, cost: Value, original: Block, no_credit: Block) {
        let (builder, slot) = (self.builder, self.slot(region, no_credit));
        let left = builder.sub(builder.load_word(slot, offset_of!(Slot, credit)), cost);
        builder.store_word(slot, offset_of!(Slot, credit), left);
        let is_overdrawn = builder.compare(Predicate::LLVMIntSLT, left, builder.number(0));
        builder.branch(is_overdrawn, Likely::Rarely, no_credit, original);
    }

    fn ask(&self, function: Function, region: &Region, cost: Value, original: Block, strips: Block) {
        let builder = self.builder;
        let may_be_original = |slot| {
            let version = builder.load_word(slot, offset_of!(Slot, version));
            builder.compare(Predicate::LLVMIntEQ, version, builder.number(abi::ORIGINAL))
        };
        let slot = self.granted(function, region, cost, may_be_original);
        builder.branch(
            builder.or(self.is_spent(slot), self.is_too_deep(region, slot)),
            Likely::Rarely,
            original,
            strips,
        );
    }

    /// Moves a finished recursive function's code into a copy. Only calls from outside then reach the function
    /// itself, which is a gate to that copy and to its `original`. Gives the copy, and the gate's second half.
    pub fn gate_recursion(
        &self,
        unit: &Unit,
        function: Function,
        original: Function,
        region: &Region,
    ) -> [Function; 2] {
        let (prefetching, one) = (function.duplicate(c".prefetching"), self.builder.number(1));
        // Each half only jumps on, so the first needs no frame.
        let replace_body = |other: Function, choose: &dyn Fn(&Switch, Block, Block)| {
            let builder = &Builder::new(function);
            builder.insert_before(function.gather_locals(), || {
                let ways = [original, other].map(|callee| (builder.new_block(), callee));
                choose(&Switch { builder, ..*self }, ways[0].0, ways[1].0);
                for (block, callee) in ways {
                    builder.at_end(block);
                    builder.delegate_to(callee);
                }
                // Nothing leads to the old code, so it is removed.
                builder.at_end(builder.new_block());
            });
            builder.finish(unit.manager);
        };
        replace_body(prefetching, &|switch, original, strips| {
            switch.ask(function, region, one, original, strips)
        });
        let second_half = function.duplicate(c".gate");
        replace_body(second_half, &|switch, original, no_credit| {
            switch.charge(region, one, original, no_credit)
        });
        [prefetching, second_half]
    }

    /// Fetches this thread's orders for a strip, at the end of an open block.
    pub fn orders(&self, function: Function, region: &Region) -> Orders {
        let builder = self.builder;
        let slot = self.granted(function, region, builder.number(0), |_| builder.truth(false));
        // A signal handler may have used the budget up meanwhile.
        let budget = builder.at_least_one(builder.load_word(slot, offset_of!(Slot, budget)));
        Orders { slot, budget, version: builder.load_word(slot, offset_of!(Slot, version)) }
    }

    /// Where the budget is kept.
    pub fn budget(&self, orders: Orders) -> Value {
        self.builder.field(orders.slot, offset_of!(Slot, budget))
    }

    /// Copies a recursive function as its original, which calls only itself, and has each call choose.
    /// Gives that copy, the orders for the rest of the call, and the instruction where that starts.
    pub fn recursion(&self, function: Function, region: &Region) -> (Function, Orders, Value) {
        let (builder, original) = (self.builder, function.duplicate(c".plain"));
        let body = function.gather_locals();
        let orders = builder.insert_before(body, || {
            let orders = self.orders(function, region);
            builder.store_word(self.budget(orders), 0, builder.sub(orders.budget, builder.number(1)));
            let (plain, special) = (builder.new_block(), builder.new_block());
            let hands_over =
                builder.or(self.runs(orders, abi::ORIGINAL), self.is_too_deep(region, orders.slot));
            builder.branch(hands_over, Likely::Rarely, plain, special);
            builder.at_end(plain);
            builder.delegate_to(original);
            builder.at_end(special);
            orders
        });
        (original, orders, body)
    }

    /// Whether the orders name this version.
    pub fn runs(&self, orders: Orders, version: u64) -> Value {
        self.builder.compare(Predicate::LLVMIntEQ, orders.version, self.builder.number(version))
    }

    /// A site's distance, as the governor has moved it.
    pub fn distance(&self, orders: Option<Orders>, planned: u32) -> Value {
        let (builder, planned) = (self.builder, self.builder.number(planned.into()));
        let Some(orders) = orders.filter(|_| self.plan.governor && !self.plan.fixed_distance) else {
            return planned;
        };
        let scaled = builder.mul(planned, builder.load_word(orders.slot, offset_of!(Slot, scale)));
        builder.at_least_one(builder.binary(Opcode::LLVMUDiv, scaled, builder.number(abi::SCALE_ONE)))
    }
}
