//! The code that asks the governor which version of a region to run. `forerun_runtime::prefetch::abi`
//! is the contract.

use forerun_profile::plan::Plan;
use forerun_runtime::prefetch::abi::{self, Slot};

use super::layout::Layout;
use crate::descriptor::{Pointer, field, words};
use crate::ir::{Block, Builder, Function, Likely, Module, Opcode, Predicate, Value, Word};
use crate::unit::Unit;

/// What the switch needs of a region.
#[derive(Clone, Copy)]
pub struct Switched {
    pub description: Pointer<abi::Region>,
    /// Where its slot lies in a thread's block.
    pub offset: u64,
    /// Whether it makes a call, which could lead back to it.
    pub calls: bool,
}

/// What a strip starts with.
#[derive(Clone, Copy)]
pub struct Orders {
    pub slot: Pointer<Slot>,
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
    /// The address of this thread's pointer to its block.
    fn pointer(&self) -> Value {
        self.builder
            .thread_local(self.module.thread_pointer(&format!("__forerun_state_{:016x}", self.layout.digest)))
    }

    /// Finds this thread's slot, or jumps to `stateless`.
    fn slot(&self, offset: u64, stateless: Block) -> Pointer<Slot> {
        let builder = self.builder;
        let (block, found) = (builder.load(builder.pointer, self.pointer()), builder.new_block());
        builder.branch(builder.is_zero(block), Likely::Rarely, stateless, found);
        builder.at_end(found);
        Pointer::new(builder.field(block, offset as usize))
    }

    /// This thread's slot, after a call of the runtime if it has no budget or `is_due` says so of it.
    fn granted(
        &self,
        region: Switched,
        cost: Value,
        is_due: impl FnOnce(Pointer<Slot>) -> Value,
    ) -> Pointer<Slot> {
        let builder = self.builder;
        let (slot, ask, ready) =
            (builder.variable(builder.pointer), builder.new_block(), builder.new_block());
        let found = self.slot(region.offset, ask);
        builder.set(slot, found.value());
        builder.branch(builder.or(self.is_spent(found), is_due(found)), Likely::Rarely, ask, ready);
        builder.at_end(ask);
        let arguments = [self.pointer(), region.description.value(), cost];
        builder.set(slot, self.module.call_runtime(builder, "__forerun_govern", &arguments, true));
        builder.jump(ready);
        builder.at_end(ready);
        Pointer::new(builder.get(slot))
    }

    fn is_spent(&self, slot: Pointer<Slot>) -> Value {
        self.builder.not(self.builder.is_positive(self.builder.read(slot, field!(Slot, budget))))
    }

    /// Whether a region that may be part of a recursion is too deep in the stack for frames of ours.
    fn is_too_deep(&self, region: Switched, slot: Pointer<Slot>) -> Value {
        if !region.calls {
            return self.builder.truth(false);
        }
        let floor = self.builder.read(slot, field!(Slot, stack_floor));
        self.builder.compare(Predicate::LLVMIntULT, self.builder.stack_depth(self.module), floor)
    }

    /// Writes the choice between the `original` and the `strips`, at the end of an open block.
    /// Gives the first block behind the credit's test, which is all that an invocation of the original has to run.
    pub fn gate(&self, region: Switched, trips: Option<Value>, original: Block, strips: Block) -> Block {
        let (cost, no_credit) = (trips.unwrap_or(self.builder.number(1)), self.builder.new_block());
        self.charge(region.offset, cost, original, no_credit);
        self.builder.at_end(no_credit);
        self.ask(region, cost, original, strips);
        no_credit
    }

    fn charge(&self, offset: u64, cost: Value, original: Block, no_credit: Block) {
        let (builder, slot) = (self.builder, self.slot(offset, no_credit));
        let left = builder.sub(builder.read(slot, field!(Slot, credit)), cost);
        builder.write(slot, field!(Slot, credit), left);
        let is_overdrawn = builder.compare(Predicate::LLVMIntSLT, left, builder.number(0));
        builder.branch(is_overdrawn, Likely::Rarely, no_credit, original);
    }

    fn ask(&self, region: Switched, cost: Value, original: Block, strips: Block) {
        let builder = self.builder;
        let may_be_original = |slot| {
            let version = builder.read(slot, field!(Slot, version));
            builder.compare(Predicate::LLVMIntEQ, version, builder.number(abi::ORIGINAL))
        };
        let slot = self.granted(region, cost, may_be_original);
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
        region: Switched,
    ) -> [Function; 2] {
        let ask = |switch: &Switch, original, strips| {
            switch.ask(region, switch.builder.number(1), original, strips);
        };
        self.gate_calls(unit, function, [original, function.duplicate(c".prefetching")], region.offset, &ask)
    }

    /// Likewise for a function whose loops are the `regions`, and its `untouched` copy.
    pub fn gate_entry(
        &self,
        unit: &Unit,
        function: Function,
        untouched: Function,
        (offset, regions): (u64, Vec<Switched>),
    ) -> [Function; 2] {
        let described = Vec::from_iter(regions.iter().map(|it| Word::Address(it.description.value())));
        let description = words!(abi::Function {
            offset: offset,
            regions: self.module.structure(&described, true),
            region_count: described.len() as u64,
        });
        let description = self.module.structure(&description, true);
        let ask = |switch: &Switch, untouched, versions| {
            let (builder, ask) = (switch.builder, switch.builder.new_block());
            let slot = switch.slot(offset, ask);
            let left = builder
                .add(builder.read(slot, field!(Slot, credit)), builder.read(slot, field!(Slot, budget)));
            let is_due = builder.compare(Predicate::LLVMIntSLT, left, builder.number(0));
            builder.branch(is_due, Likely::Rarely, ask, versions);
            builder.at_end(ask);
            let is_admitted =
                self.module.call_runtime(builder, "__forerun_admit", &[switch.pointer(), description], true);
            builder.branch(builder.is_zero(is_admitted), Likely::Unknown, versions, untouched);
        };
        self.gate_calls(unit, function, [untouched, function.duplicate(c".versions")], offset, &ask)
    }

    /// Makes a function jump to one of two copies: to the `original` while its slot has credit, and else as `ask` says.
    fn gate_calls(
        &self,
        unit: &Unit,
        function: Function,
        [original, changed]: [Function; 2],
        offset: u64,
        ask: &dyn Fn(&Switch, Block, Block),
    ) -> [Function; 2] {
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
            // SAFETY: the handles of the new body end here, and those of the old one were given up when it was finished.
            unsafe { builder.finish(unit.manager) };
        };
        replace_body(changed, ask);
        let second_half = function.duplicate(c".gate");
        replace_body(second_half, &|switch, original, no_credit| {
            switch.charge(offset, switch.builder.number(1), original, no_credit)
        });
        [changed, second_half]
    }

    /// Fetches this thread's orders for a strip, at the end of an open block.
    pub fn orders(&self, region: Switched) -> Orders {
        let builder = self.builder;
        let slot = self.granted(region, builder.number(0), |_| builder.truth(false));
        // A signal handler may have used the budget up meanwhile.
        let budget = builder.at_least_one(builder.read(slot, field!(Slot, budget)));
        Orders { slot, budget, version: builder.read(slot, field!(Slot, version)) }
    }

    /// Where the budget is kept.
    pub fn budget(&self, orders: Orders) -> Value {
        self.builder.address_of(orders.slot, field!(Slot, budget))
    }

    /// Copies a recursive function as its original, which calls only itself, and has each call choose.
    /// Gives that copy, the orders for the rest of the call, and the instruction where that starts.
    pub fn recursion(&self, function: Function, region: Switched) -> (Function, Orders, Value) {
        let (builder, original) = (self.builder, function.duplicate(c".plain"));
        let body = function.gather_locals();
        let orders = builder.insert_before(body, || {
            let orders = self.orders(region);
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
        let scaled = builder.mul(planned, builder.read(orders.slot, field!(Slot, scale)));
        builder.at_least_one(builder.binary(Opcode::LLVMUDiv, scaled, builder.number(abi::SCALE_ONE)))
    }
}
