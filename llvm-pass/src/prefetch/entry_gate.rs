//! Turns a finished function into a gate that jumps to one of its copies.

use forerun_runtime::prefetch::abi::{self, Slot};

use super::switch::{Switch, Switched};
use crate::descriptor::{field, words};
use crate::ir::{Block, Builder, Function, Likely, Predicate, Word};
use crate::unit::Unit;

impl Switch<'_> {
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
                    builder.delegate_to(callee, false);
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
}
