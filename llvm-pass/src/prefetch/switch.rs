//! The code that asks the governor which version of a region to run. `forerun_runtime::prefetch::abi`
//! is the contract.

use forerun_profile::plan::Plan;
use forerun_runtime::prefetch::abi::{self, Slot};

use super::layout::Layout;
use crate::descriptor::{Pointer, field};
use crate::ir::{Block, Builder, Function, Likely, Module, Opcode, Predicate, Value};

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
    pub fn pointer(&self) -> Value {
        self.builder
            .thread_local(self.module.thread_pointer(&format!("__forerun_state_{:016x}", self.layout.digest)))
    }

    /// Finds this thread's slot, or jumps to `stateless`.
    pub fn slot(&self, offset: u64, stateless: Block) -> Pointer<Slot> {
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

    /// Takes a cost from the credit of the slot at an offset.
    pub fn charge(&self, offset: u64, cost: Value, original: Block, no_credit: Block) {
        let (builder, slot) = (self.builder, self.slot(offset, no_credit));
        let left = builder.sub(builder.read(slot, field!(Slot, credit)), cost);
        builder.write(slot, field!(Slot, credit), left);
        let is_overdrawn = builder.compare(Predicate::LLVMIntSLT, left, builder.number(0));
        builder.branch(is_overdrawn, Likely::Rarely, no_credit, original);
    }

    /// Chooses for an invocation that has no credit.
    pub fn ask(&self, region: Switched, cost: Value, original: Block, strips: Block) {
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
            builder.delegate_to(original, true);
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
