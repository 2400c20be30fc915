//! Writes the run-time halves of the proofs: what the program's own accesses have shown, and the tests against that.
//!
//! All of it is forgotten wherever memory may be released. Added loads are volatile and hidden from the sanitizers, so that
//! neither the optimiser nor a checker takes them for the program's. Garbage may be poison, so it is frozen wherever more
//! than a prefetch depends on it.

use std::collections::HashMap;

use crate::facts::{PAGE, WIDEST_LOAD};
use crate::ir::{Builder, Likely, Module, Opcode, Predicate, Value, Variable};
use crate::look_ahead::place::{Span, WIDEST_SPAN, can_step_in_page};

/// A question to the kernel costs about as much as so many misses, which a short-lived range would not repay.
const JUMPS_BEFORE_ASKING: u64 = 16;
/// The dummy has room for the widest span.
const DUMMY_BYTES: u64 = WIDEST_SPAN + WIDEST_LOAD;

/// Whole pages that are known to be readable.
#[derive(Clone, Copy)]
struct Range {
    low: Variable,
    /// How many addresses from `low` on a span may start at. Zero while nothing is known.
    room: Variable,
    /// How often an access lay apart from it since it was last forgotten.
    jumps: Variable,
    /// The size of its accesses.
    size: u64,
    /// The width of its widest span.
    width: u64,
}

/// What the program has really accessed, kept up to date in one region.
pub struct Witnesses<'a> {
    module: &'a Module,
    builder: &'a Builder,
    /// The address of some zeros, to read in place of an address without proof.
    dummy: Value,
    /// The address that each load read last, or the dummy.
    latest: HashMap<Value, Variable>,
    /// Each load's range, and how often that covers the look-ahead.
    ranges: HashMap<Value, (Range, Likely)>,
    /// Each variable, and its value when nothing is known.
    blanks: Vec<(Variable, Value)>,
}

/// How many steps a load may run ahead in any iteration of a loop, if it [always runs](crate::facts::Facts::always_runs)
/// and moves from `first` by `step`. Each such address is one that the program will read, or lies beyond the
/// last of those and in its page. That needs no test within the loop.
pub fn steps_past_the_end(
    builder: &Builder,
    load: Value,
    (first, backedges): (Value, Value),
    step: i64,
) -> Value {
    assert!(can_step_in_page(step));
    let moved = builder.mul(builder.resize(backedges, builder.word, false), builder.number(step as u64));
    let (last, in_page) = (builder.add(builder.to_word(first), moved), builder.number(PAGE - 1));
    let last_byte = builder.add(last, builder.number(size_of_access(load) - 1));
    let room = builder.and(if step > 0 { builder.not(last_byte) } else { last }, in_page);
    builder.binary(Opcode::LLVMUDiv, room, builder.number(step.unsigned_abs()))
}

fn size_of_access(access: Value) -> u64 {
    access.ordinary_access().map_or(WIDEST_LOAD, |(_, size)| size)
}

impl<'a> Witnesses<'a> {
    pub fn new(module: &'a Module, builder: &'a Builder) -> Self {
        let dummy = builder.to_word(module.zeros(DUMMY_BYTES));
        Self { module, builder, dummy, latest: HashMap::new(), ranges: HashMap::new(), blanks: Vec::new() }
    }

    fn variable(&mut self, blank: Value) -> Variable {
        let variable = self.builder.variable(self.builder.word);
        self.blanks.push((variable, blank));
        variable
    }

    /// Notes each address that `load` reads. `after` maps an access to the place just behind it.
    pub fn watch_page(&mut self, load: Value, after: &HashMap<Value, Value>) {
        if self.latest.contains_key(&load) {
            return;
        }
        let (builder, latest) = (self.builder, self.variable(self.dummy));
        builder.before(after[&load]);
        builder.set(latest, builder.to_word(load.operand(0)));
        self.latest.insert(load, latest);
    }

    /// Gives loads of one size a range, from accesses of that size; `true` marks those that it will seldom fail.
    /// Each access comes with a place that it has run before, with no release since.
    pub fn watch_range(&mut self, loads: &[(Value, Span, bool)], accesses: &[(Value, Value)]) {
        let (builder, zero) = (self.builder, self.builder.number(0));
        let [low, room, jumps] = [(); 3].map(|()| self.variable(zero));
        let width = loads.iter().fold(0, |widest, (_, span, _)| span.width().max(widest));
        let range = Range { low, room, jumps, size: size_of_access(loads[0].0), width };
        // An atomic store may tell another thread to unmap the very page that it wrote.
        let witnesses = accesses.iter().filter(|(access, _)| !access.may_release());
        for (address, place) in witnesses.filter_map(|&(access, place)| Some((access.access()?.0, place))) {
            builder.insert_before(place, || {
                let outside = builder.not(self.covers(range, builder.to_word(address)));
                builder.when(outside, Likely::Rarely, || self.widen(range, address));
            });
        }
        let likely = |seldom_fails| if seldom_fails { Likely::NearlyAlways } else { Likely::Unknown };
        self.ranges
            .extend(loads.iter().map(|&(load, _, seldom_fails)| (load, (range, likely(seldom_fails)))));
    }

    /// Takes in an address that the program has accessed. It widens the range if all between is readable, and starts
    /// it anew if not.
    fn widen(&self, range: Range, address: Value) {
        let (builder, rest) = (self.builder, self.builder.number(range.size - 1));
        // Concealed, or LLVM would keep a counter in the loop for each sum below.
        let word = builder.conceal(builder.to_word(address));
        let low = builder.and(word, builder.number(!(PAGE - 1)));
        let last_byte = builder.or(builder.add(word, rest), builder.number(PAGE - 1));
        // One past the last address from which the widest span ends within that page.
        let end = builder.sub(last_byte, builder.number((range.size + range.width).wrapping_sub(2)));
        let (old_low, old_room) = (builder.get(range.low), builder.get(range.room));
        let old_end = builder.add(old_low, old_room);
        let (wide_low, wide_end) = (builder.min(old_low, low), builder.max(old_end, end));
        // A range ends this far before its last page does.
        let margin = builder.number(range.size + range.width - 1);
        let reaches = |end, start| builder.compare(Predicate::LLVMIntUGE, builder.add(end, margin), start);
        let (is_known, joins) =
            (builder.not(builder.is_zero(old_room)), builder.variable(builder.truth(true).ty()));
        builder.set(joins, builder.and(is_known, builder.and(reaches(old_end, low), reaches(end, old_low))));
        builder.when(builder.and(is_known, builder.not(builder.get(joins))), Likely::Unknown, || {
            let jumps = builder.add(builder.get(range.jumps), builder.number(1));
            builder.set(range.jumps, jumps);
            builder.when(
                builder.compare(Predicate::LLVMIntUGT, jumps, builder.number(JUMPS_BEFORE_ASKING)),
                Likely::Unknown,
                || {
                    let arguments = [wide_low, builder.add(wide_end, margin)];
                    let answer =
                        self.module.call_runtime(builder, "__forerun_stays_readable", &arguments, true);
                    builder.set(joins, builder.not(builder.is_zero(answer)));
                },
            );
        });
        let low = builder.select(builder.get(joins), wide_low, low);
        builder.set(range.low, low);
        builder.set(range.room, builder.sub(builder.select(builder.get(joins), wide_end, end), low));
    }

    fn covers(&self, range: Range, address: Value) -> Value {
        let builder = self.builder;
        builder.compare(
            Predicate::LLVMIntULT,
            builder.sub(address, builder.get(range.low)),
            builder.get(range.room),
        )
    }

    pub fn has_range(&self, load: Value) -> bool {
        self.ranges.contains_key(&load)
    }

    /// Forgets everything, at the builder's position: where an invocation starts, and before any release.
    pub fn forget(&self) {
        self.blanks.iter().for_each(|&(variable, blank)| self.builder.set(variable, blank));
    }

    /// An address throughout whose span the loads of `load`'s range may be repeated: this one if the range covers
    /// that span, and a place in the dummy if not.
    pub fn guard(&self, load: Value, address: Value, span: Span) -> Value {
        let (builder, (range, likely)) = (self.builder, self.ranges[&load]);
        assert!(span.width() <= range.width);
        let below = builder.number(span.below);
        // Frozen first, so that the address tested is the address read.
        let lowest = builder.freeze(builder.sub(builder.to_word(address), below));
        builder.add(builder.select_likely(self.covers(range, lowest), likely, lowest, self.dummy), below)
    }

    /// Repeats `load` so many steps from the address that it read last if that is in the same page, and at
    /// that very address if not.
    pub fn load_in_page(&self, load: Value, steps: Value, step: i64) -> Value {
        assert!(can_step_in_page(step));
        let (builder, latest) = (self.builder, self.builder.get(self.latest[&load]));
        // With at most a page of steps, nothing below can overflow.
        let steps = builder.min(builder.freeze(steps), builder.number(PAGE));
        let bytes = builder.mul(steps, builder.number(step as u64));
        let most = if step > 0 { builder.number(PAGE - size_of_access(load)) } else { builder.number(0) };
        let predicate = if step > 0 { Predicate::LLVMIntSLE } else { Predicate::LLVMIntSGE };
        let within = builder.compare(
            predicate,
            builder.and(latest, builder.number(PAGE - 1)),
            builder.sub(most, bytes),
        );
        builder.opaque_load(load.ty(), builder.add(latest, builder.select(within, bytes, builder.number(0))))
    }

    /// Repeats a load that has run, with no release since, at another address if its range covers that.
    /// Only when that fails does the range take in the load's own address.
    pub fn load_and_widen(&self, load: Value, address: Value) -> Value {
        let (builder, (range, _)) = (self.builder, self.ranges[&load]);
        let (address, safe) = (builder.freeze(builder.to_word(address)), builder.variable(builder.word));
        builder.set(safe, address);
        builder.when(builder.not(self.covers(range, address)), Likely::Rarely, || {
            self.widen(range, load.operand(0));
            builder.set(safe, builder.select(self.covers(range, address), address, self.dummy));
        });
        builder.opaque_load(load.ty(), builder.get(safe))
    }

    /// Repeats `load` at another address if its proof holds there, and at a harmless one if not.
    /// For a load that the program will do, `reached` is whether all its conditions hold.
    pub fn load(&self, load: Value, address: Value, reached: Option<Value>) -> Value {
        let builder = self.builder;
        // Frozen first, so that the address tested is the address read.
        let address = builder.freeze(builder.to_word(address));
        let safe = if let Some(reached) = reached {
            builder.select(builder.freeze(reached), address, self.dummy)
        } else if self.has_range(load) {
            self.guard(load, address, Span::default())
        } else if let Some(&latest) = self.latest.get(&load) {
            // An aligned load cannot straddle two pages. Aligning can only spoil a guess.
            let aligned =
                builder.and(address, builder.number(size_of_access(load).next_power_of_two().wrapping_neg()));
            let apart = builder.binary(Opcode::LLVMXor, aligned, builder.get(latest));
            let same_page = builder.compare(Predicate::LLVMIntULT, apart, builder.number(PAGE));
            builder.select(same_page, aligned, builder.get(latest))
        } else {
            self.dummy
        };
        builder.opaque_load(load.ty(), safe)
    }
}
