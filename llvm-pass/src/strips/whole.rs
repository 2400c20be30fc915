//! Gives a small loop a copy for short entries, which cannot afford the start and the end of a strip.

use super::{Outline, count_down, store_on_exit};
use crate::ir::{Block, Builder, Likely, Opcode, Predicate, Value};

/// The addresses of the words that account for whole entries.
pub struct Account {
    /// The iterations that they may still run.
    pub allowance: Value,
    /// Whether to ask for more when those run out, and the argument to ask with.
    pub renew: Value,
    pub slot: Value,
    /// How many entries did not run whole.
    pub declined: Value,
    /// The strip's budget, and what it was when the last of those began.
    pub budget: Value,
    pub mark: Value,
    /// Where that entry started.
    pub start: Value,
    /// What an entry from there is charged.
    pub toll: Value,
}

impl Account {
    /// Writes the way of an entry that is not covered: it asks for more and goes back to `gate`, or it is counted.
    pub fn renew_or_decline(&self, builder: &Builder, renew: impl FnOnce(Value), gate: Block) {
        let (declined, ask) = (builder.new_block(), builder.new_block());
        builder.branch(
            builder.is_zero(builder.load_word(self.renew, 0)),
            Likely::NearlyAlways,
            declined,
            ask,
        );
        builder.at_end(ask);
        renew(self.slot);
        builder.jump(gate);
        builder.at_end(declined);
        let before = builder.load_word(self.declined, 0);
        builder.store_word(self.declined, 0, builder.add(before, builder.number(1)));
        builder.store_word(self.mark, 0, builder.load_word(self.budget, 0));
    }
}

impl Outline {
    /// Adds a copy that runs a whole entry with the loop's own tests alone, and is charged to a counter.
    /// Call it before [`Self::split`].
    ///
    /// `find` writes code that gives the account, or else jumps to the block that it is given. The copy
    /// runs if the allowance covers the entry or, where its length is unknown, is positive. A walk that starts
    /// where the last one did is taken to be as long, and pays the toll; any other loop counts its iterations.
    /// `renew` writes the call that asks for a new allowance.
    pub fn add_whole_copy(
        &self,
        builder: &Builder,
        likely: Likely,
        find: impl FnOnce(Block) -> Account,
        renew: impl FnOnce(Value),
    ) {
        let gate = self.way_in.split_before();
        let preheader = self.way_in.split_before();
        let (blocks, twins) = self.copy();
        let (header, one) = (blocks[&self.header], builder.number(1));
        gate.terminator().erase();
        builder.at_end(gate);
        let account = find(preheader);
        let counter = account.allowance;
        let allowance = builder.load_word(counter, 0);
        let backedges = self.backedges.map(|count| builder.resize(count, builder.word, false));
        let covered =
            builder.compare(Predicate::LLVMIntSGT, allowance, backedges.unwrap_or(builder.number(0)));
        let firsts = header.phis().into_iter().filter_map(|phi| phi.incoming_from(preheader));
        let pointers = firsts.filter(|first| {
            backedges.is_none() && self.counter.is_none() && first.ty().is_pointer() && !first.is_constant()
        });
        let origin = pointers
            .map(|first| builder.freeze(builder.to_word(first)))
            .reduce(|sum, next| builder.add(sum, next));
        let covered = origin.map_or(covered, |origin| {
            builder.and(
                covered,
                builder.compare(Predicate::LLVMIntEQ, origin, builder.load_word(account.start, 0)),
            )
        });
        let (start, other) = (builder.new_block(), builder.new_block());
        builder.branch(covered, likely, start, other);
        builder.at_end(other);
        if let Some(origin) = origin {
            builder.store_word(account.start, 0, origin);
        }
        account.renew_or_decline(builder, renew, gate);
        builder.jump(preheader);

        builder.at_end(start);
        for phi in header.phis() {
            phi.replace_incoming(
                preheader,
                phi.incoming_from(preheader).expect("the preheader leads here"),
                start,
            );
        }
        let toll = || origin.map(|_| builder.load_word(account.toll, 0));
        if let Some(charge) = backedges.map(|backedges| builder.add(backedges, one)).or_else(toll) {
            builder.store_word(counter, 0, builder.sub(allowance, charge));
            builder.jump(header);
            return;
        }
        builder.jump(header);
        let copies: Vec<_> = self.blocks.iter().map(|block| blocks[block]).collect();
        if let Some((phi, step)) = self.counter {
            let (phi, latch) = (twins[&phi], blocks[&self.latch]);
            let [first, next] = [start, latch].map(|from| phi.incoming_from(from).expect("it leads here"));
            store_on_exit(builder, &copies, &self.exits, counter, |from| {
                // Any other value than the loop's latest would take a register of its own.
                let (reached, begun) = if from == [latch] { (next, 0) } else { (phi, 1) };
                let charge = builder.add(steps_between(builder, first, reached, step), builder.number(begun));
                builder.sub(builder.load_word(counter, 0), charge)
            });
            return;
        }
        builder.before(header.start());
        let before = builder.phi(header);
        let left = count_down(builder, before);
        before.add_incoming(allowance, start);
        before.add_incoming(left, blocks[&self.latch]);
        store_on_exit(builder, &copies, &self.exits, counter, |_| left);
    }
}

/// How many steps lead from one integer or pointer to another. The optimiser cannot trace it back into a loop.
fn steps_between(builder: &Builder, first: Value, last: Value, step: i64) -> Value {
    let word = |value: Value| match value.ty().is_pointer() {
        true => builder.to_word(value),
        false => builder.resize(value, builder.word, false),
    };
    let (from, to) = (builder.freeze(word(first)), builder.conceal(word(last)));
    let moved = if step > 0 { builder.sub(to, from) } else { builder.sub(from, to) };
    let moved = if first.ty().is_pointer() { moved } else { word(builder.resize(moved, first.ty(), false)) };
    builder.binary(Opcode::LLVMUDiv, moved, builder.number(step.unsigned_abs()))
}
