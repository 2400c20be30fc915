//! The code that asks the governor which version of a region to run. `forerun_runtime::prefetch::abi`
//! is the contract.

use std::mem::offset_of;

use forerun_profile::plan::Plan;
use forerun_runtime::prefetch::abi::{self, Slot};

use super::layout::{Layout, state_of};
use super::region::Region;
use crate::ir::{Block, Builder, Function, Likely, Module, Opcode, Predicate, Value, Word};
use crate::strips::{Account, Outline};

/// A region with this share of training's stalls stands to gain far more than its prefetches can cost.
const PROMISING_PERCENT: u64 = 10;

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
        let (module, first) = (self.module, &region.tasks[0]);
        let stateful = region.tasks.iter().filter_map(|task| {
            let (kind, trained) = state_of(task.prefetch.generator)?;
            Some([kind as u64, task.offset + abi::SLOT_BYTES, task.prefetch.distance.into(), trained as u64])
        });
        let sites: Vec<_> = stateful.flatten().map(Word::Number).collect();
        let flag = |on: bool, flag: u64| if on { flag } else { 0 };
        let flags = (abi::VERSION << abi::VERSION_SHIFT)
            | flag(self.plan.governor, abi::GOVERNED)
            | flag(!self.plan.fixed_distance, abi::TUNABLE)
            | flag(region.is_recursion, abi::RECURSION)
            | flag(
                region.tasks.iter().map(|task| u64::from(task.stall_percent)).sum::<u64>()
                    >= PROMISING_PERCENT,
                abi::PROMISING,
            );
        let name = function.value().name();
        let name = format!("{} ({})", crate::options::qualified_name(&name).unwrap_or(name), region.place);
        let numbers =
            [self.layout.digest, self.layout.bytes, first.offset, flags, first.prefetch.distance.into()];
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

    /// Finds this thread's account of whole entries, or jumps to `stateless`.
    fn account(&self, region: &Region, stateless: Block) -> Account {
        let builder = self.builder;
        let (block, found) = (builder.load(builder.pointer, self.pointer()), builder.new_block());
        builder.branch(builder.is_zero(block), Likely::Rarely, stateless, found);
        builder.at_end(found);
        let field = |offset: usize| builder.field(block, region.tasks[0].offset as usize + offset);
        Account {
            allowance: field(offset_of!(Slot, whole)),
            renew: field(offset_of!(Slot, renew)),
            slot: field(0),
            declined: field(offset_of!(Slot, entries)),
            budget: field(offset_of!(Slot, budget)),
            mark: field(offset_of!(Slot, mark)),
            start: field(offset_of!(Slot, start)),
            toll: field(offset_of!(Slot, toll)),
        }
    }

    fn renew(&self, slot: Value) {
        self.module.call_runtime(self.builder, "__forerun_renew", &[slot], false);
    }

    /// Lets short entries of a plain loop skip the strips.
    pub fn add_whole_copy(&self, outline: &Outline, region: &Region) {
        let likely = if region.strips_move_out { Likely::NearlyAlways } else { Likely::Unknown };
        let find = |stateless| self.account(region, stateless);
        outline.add_whole_copy(self.builder, likely, find, |slot| self.renew(slot));
    }

    /// Moves a finished recursive function's code into a copy, which it gives. Only calls from outside then
    /// reach the function itself, and it sends each whole to the plain `twin` or to that copy.
    pub fn gate_recursion(&self, function: Function, twin: Function, region: &Region) -> Function {
        let (builder, governed) = (self.builder, function.duplicate(c".governed"));
        builder.insert_before(function.gather_locals(), || {
            let [gate, whole, other, in_strips] = [(); 4].map(|()| builder.new_block());
            builder.jump(gate);
            builder.at_end(gate);
            let account = self.account(region, in_strips);
            let allowance = builder.load_word(account.allowance, 0);
            builder.branch(builder.is_positive(allowance), Likely::NearlyAlways, whole, other);
            builder.at_end(whole);
            builder.store_word(
                account.allowance,
                0,
                builder.sub(allowance, builder.load_word(account.toll, 0)),
            );
            builder.delegate_to(twin);
            builder.at_end(other);
            account.renew_or_decline(builder, |slot| self.renew(slot), gate);
            builder.jump(in_strips);
            builder.at_end(in_strips);
            builder.delegate_to(governed);
            // Nothing leads to the old code, so the optimiser removes it.
            builder.at_end(builder.new_block());
        });
        governed
    }

    /// Fetches this thread's orders, at the end of an open block.
    pub fn orders(&self, function: Function, region: &Region) -> Orders {
        let builder = self.builder;
        let pointer = self.pointer();
        let (slot, budget) = (builder.variable(builder.pointer), builder.variable(builder.word));
        let (look, ask, ready) = (builder.new_block(), builder.new_block(), builder.new_block());
        let block = builder.load(builder.pointer, pointer);
        builder.branch(builder.is_zero(block), Likely::Rarely, ask, look);

        builder.at_end(look);
        builder.set(slot, builder.field(block, region.tasks[0].offset as usize));
        builder.set(budget, builder.load_word(builder.get(slot), offset_of!(Slot, budget)));
        builder.branch(builder.is_positive(builder.get(budget)), Likely::NearlyAlways, ready, ask);

        builder.at_end(ask);
        let arguments = [pointer, self.describe(function, region)];
        builder.set(slot, self.module.call_runtime(builder, "__forerun_govern", &arguments, true));
        builder.set(
            budget,
            builder.at_least_one(builder.load_word(builder.get(slot), offset_of!(Slot, budget))),
        );
        builder.jump(ready);

        builder.at_end(ready);
        let slot = builder.get(slot);
        Orders {
            slot,
            budget: builder.get(budget),
            version: builder.load_word(slot, offset_of!(Slot, version)),
        }
    }

    /// Gives a recursive function a plain twin that calls only itself, and has each call choose.
    /// Gives the twin, the orders for the rest of the call, and the instruction where that starts.
    pub fn recursion(&self, function: Function, region: &Region) -> (Function, Orders, Value) {
        let (builder, twin) = (self.builder, function.duplicate(c".plain"));
        let body = function.gather_locals();
        let orders = builder.insert_before(body, || {
            let orders = self.orders(function, region);
            builder.store_word(
                orders.slot,
                offset_of!(Slot, budget),
                builder.sub(orders.budget, builder.number(1)),
            );
            let (plain, special) = (builder.new_block(), builder.new_block());
            builder.branch(self.runs(orders, abi::PLAIN), Likely::Unknown, plain, special);
            builder.at_end(plain);
            builder.delegate_to(twin);
            builder.at_end(special);
            orders
        });
        (twin, orders, body)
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
