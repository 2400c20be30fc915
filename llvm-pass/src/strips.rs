//! Makes versions of a loop, and runs two of them in strips so that the choice can change at any time.
//!
//! ```text
//! gate -> preheader -> dispatch -> start -> a version, for at most `budget` iterations -> exit
//!   |                     ^                        |                                       ^
//!   |                     +------------------------+                                       |
//!   +-> the original ----------------------------------------------------------------------+
//! ```
//!
//! The loop's own blocks become the special version, which the caller goes on to change. In a counted
//! loop the strip's end takes the place of the loop's own test, so the plain version costs nothing more for
//! each iteration and can still be vectorised. Any other loop gets a countdown.

use std::collections::HashMap;

use crate::ir::{Block, Builder, Likely, Predicate, Value, Variable, clone_blocks};
use crate::loops::{LoopId, Loops};

/// What must be known of a loop before the function's blocks change.
pub struct LoopSkeleton {
    pub header: Block,
    /// The preheader's branch. The block itself may be split before the loop is.
    pub way_in: Value,
    latch: Block,
    blocks: Vec<Block>,
    exits: Vec<Block>,
    backedges: Option<Value>,
}

/// The choice at the start of a strip.
pub struct Choice {
    /// Where to store what is left of the budget.
    pub counter: Option<Value>,
    /// The most iterations to run: at least one.
    pub budget: Value,
    /// Whether to run the special version, and how often that is.
    pub special: (Value, Likely),
}

/// Where a loop stands when a strip starts.
pub struct Position {
    /// Each phi of the header, and its value.
    pub phis: HashMap<Value, Value>,
    /// The back edges that are left, if the loop is counted.
    pub remaining: Option<Value>,
}

/// The back edges of a counted loop, as they stand when a strip starts.
#[derive(Clone, Copy)]
pub struct Counts {
    /// Those that the loop has left.
    pub remaining: Variable,
    /// Those of this strip. Code at its start may lower them.
    pub taken: Variable,
}

/// The places in the special version that its caller needs.
pub struct Strips {
    /// The instruction before which each strip starts.
    pub start: Value,
    /// The first blocks of the special version and of the plain one.
    pub entries: [Block; 2],
    /// The instructions before which a strip has ended, unless an exception ended it.
    pub ends: Vec<Value>,
    pub counts: Option<Counts>,
    /// Each instruction's copy in the plain version.
    pub copies: HashMap<Value, Value>,
}

impl LoopSkeleton {
    pub fn new(loops: &Loops, id: LoopId) -> Option<Self> {
        let a_loop = &loops.all[id];
        let (header, (preheader, latch)) = (a_loop.header, a_loop.form?);
        let backedges = a_loop.is_counted.then(|| loops.analyses.expand(header, None)).flatten();
        Some(Self {
            header,
            way_in: preheader.terminator(),
            latch,
            blocks: a_loop.blocks.clone(),
            exits: loops.exits(id),
            backedges,
        })
    }

    /// Drops what pragmas ask of the loop, and so of the copies that are made from now on.
    pub fn drop_hints(&self) {
        self.latch.terminator().drop_loop_hints();
    }

    /// Copies the loop. The copy leaves by the same exits.
    fn copy(&self) -> (HashMap<Block, Block>, HashMap<Value, Value>) {
        let (blocks, copies) = clone_blocks(&self.blocks);
        for phi in self.exits.iter().flat_map(|exit| exit.phis()) {
            for (value, from) in phi.incoming().into_iter().filter(|(_, from)| blocks.contains_key(from)) {
                phi.add_incoming(copies.get(&value).copied().unwrap_or(value), blocks[&from]);
            }
        }
        (blocks, copies)
    }

    pub fn is_counted(&self) -> bool {
        self.backedges.is_some()
    }

    /// Keeps a copy of the loop as it is, behind a gate. Call it before [`Self::split`].
    ///
    /// `gate` gets the trip count, if that is known, and the first blocks of that copy and of the strips.
    /// It writes the choice between them, at the end of an open block.
    pub fn keep_original<T>(
        &self,
        builder: &Builder,
        gate: impl FnOnce(Option<Value>, Block, Block) -> T,
    ) -> T {
        let (before, preheader) = (self.way_in.split_before(), self.way_in.split_before());
        let (blocks, _) = self.copy();
        // The order of blocks breaks ties in their layout, which should stay that of the plain build.
        self.blocks.iter().for_each(|block| blocks[block].move_before(*block));
        let (start, header) = (builder.new_block(), blocks[&self.header]);
        start.move_before(header);
        for phi in header.phis() {
            phi.replace_incoming(
                preheader,
                phi.incoming_from(preheader).expect("the preheader leads here"),
                start,
            );
        }
        // SAFETY: the splits above made this jump, and the skeleton does not keep it.
        unsafe { before.terminator().erase() };
        builder.at_end(start);
        builder.jump(header);
        builder.at_end(before);
        let trips =
            self.backedges.map(|it| builder.add(builder.resize(it, builder.word, false), builder.number(1)));
        gate(trips, start, preheader)
    }

    /// Splits the loop. `choose` writes the dispatch, at the end of an open block.
    pub fn split(&self, builder: &Builder, choose: impl FnOnce(Position) -> Choice) -> Strips {
        let preheader = self.way_in.block().expect("an instruction");
        let (blocks, copies) = self.copy();
        builder.before(preheader.terminator());
        let keep = |value: Value| {
            let variable = builder.variable(value.ty());
            builder.set(variable, value);
            variable
        };
        let carried: Vec<_> =
            self.header.phis().iter().filter_map(|phi| phi.incoming_from(preheader)).map(keep).collect();
        let remaining = self.backedges.map(|count| keep(builder.resize(count, builder.word, false)));
        let counts = remaining.map(|remaining| Counts { remaining, taken: builder.variable(builder.word) });
        let dispatch = builder.new_block();
        preheader.redirect(self.header, dispatch);
        builder.at_end(dispatch);
        let phis = self.header.phis().into_iter().zip(carried.iter().map(|&it| builder.get(it))).collect();
        let choice = choose(Position { phis, remaining: remaining.map(|it| builder.get(it)) });
        let starts = [builder.new_block(), builder.new_block()];
        builder.branch(choice.special.0, choice.special.1, starts[0], starts[1]);

        let shared = Shared { builder, preheader, dispatch, carried, counts, choice, exits: &self.exits };
        let plain_blocks: Vec<_> = self.blocks.iter().map(|block| blocks[block]).collect();
        shared.bound(starts[1], blocks[&self.header], blocks[&self.latch], &plain_blocks);
        let (ends, latch) = shared.bound(starts[0], self.header, self.latch, &self.blocks);
        latch.drop_loop_hints();
        Strips { start: starts[0].terminator(), entries: starts, ends, counts, copies }
    }
}

/// One less. If LLVM saw an induction variable, it would rewrite the loop's own in its terms, at several
/// instructions an iteration where this takes one.
fn count_down(builder: &Builder, counter: Value) -> Value {
    builder.sub(builder.conceal(counter), builder.number(1))
}

fn store(builder: &Builder, counter: Option<Value>, word: Value) {
    if let Some(counter) = counter {
        builder.store_word(counter, 0, word);
    }
}

/// Has a word stored wherever these blocks are left, except by an exception. Gives the places behind the stores.
fn store_on_exit(
    builder: &Builder,
    blocks: &[Block],
    exits: &[Block],
    counter: Option<Value>,
    word: impl Fn() -> Value,
) -> Vec<Value> {
    let edge = |exit: &Block| {
        let from: Vec<_> = blocks.iter().copied().filter(|block| block.successors().contains(exit)).collect();
        let end = exit.split_predecessors(&from)?.terminator();
        builder.before(end);
        store(builder, counter, word());
        Some(end)
    };
    exits.iter().filter_map(edge).collect()
}

/// What the two versions have in common.
struct Shared<'a> {
    builder: &'a Builder,
    preheader: Block,
    dispatch: Block,
    /// The header's phis, between strips.
    carried: Vec<Variable>,
    counts: Option<Counts>,
    choice: Choice,
    exits: &'a [Block],
}

impl Shared<'_> {
    /// Makes one version run from `start` for one strip. Gives the strip's ends, and the branch that closes the loop.
    fn bound(&self, start: Block, header: Block, latch: Block, blocks: &[Block]) -> (Vec<Value>, Value) {
        let (builder, one, phis) = (self.builder, self.builder.number(1), header.phis());
        let old_end = latch.terminator();
        builder.at_end(start);
        if let Some(Counts { remaining, taken }) = self.counts {
            builder.set(taken, builder.min(builder.get(remaining), builder.sub(self.choice.budget, one)));
        }
        let ready = builder.new_block();
        builder.jump(ready);
        builder.at_end(ready);
        for (phi, &variable) in phis.iter().zip(&self.carried) {
            phi.replace_incoming(self.preheader, builder.get(variable), ready);
        }
        let counted = self.counts.map(|counts| {
            let last = builder.get(counts.taken);
            // Concealed, or the loop's test would become one of its old counter, which costs a copy.
            (counts.remaining, builder.get(counts.remaining), last, builder.conceal(builder.add(last, one)))
        });
        builder.jump(header);

        let over = builder.new_block();
        builder.at_end(over);
        for (phi, &variable) in phis.iter().zip(&self.carried) {
            builder.set(variable, phi.incoming_from(latch).expect("the latch leads to the header"));
        }
        builder.before(header.start());
        let counter = builder.phi(header);
        if let Some((variable, remaining, last, done)) = counted {
            builder.before(old_end);
            counter.add_incoming(builder.number(0), ready);
            let next = builder.add(counter, one);
            counter.add_incoming(next, latch);
            let goes_on_first = latch.successors()[0] == header;
            let predicate = if goes_on_first { Predicate::LLVMIntNE } else { Predicate::LLVMIntEQ };
            old_end.set_condition(builder.compare(predicate, next, done));
            latch.redirect(self.exits[0], over);
            self.exits[0].phis().into_iter().for_each(|phi| {
                phi.replace_incoming(
                    latch,
                    phi.incoming_from(latch).expect("the latch leaves the loop"),
                    over,
                );
            });
            builder.at_end(over);
            store(builder, self.choice.counter, builder.sub(self.choice.budget, done));
            builder.set(variable, builder.sub(remaining, done));
            let finished = builder.compare(Predicate::LLVMIntEQ, remaining, last);
            return (
                vec![builder.branch(finished, Likely::NearlyAlways, self.exits[0], self.dispatch)],
                old_end,
            );
        }

        let mut ends =
            store_on_exit(builder, blocks, self.exits, self.choice.counter, || builder.sub(counter, one));
        let check = builder.new_block();
        latch.redirect(header, check);
        for phi in phis {
            phi.replace_incoming(
                latch,
                phi.incoming_from(latch).expect("the latch leads to the header"),
                check,
            );
        }
        counter.add_incoming(self.choice.budget, ready);
        builder.at_end(check);
        let left = count_down(builder, counter);
        counter.add_incoming(left, check);
        let new_end = builder.branch(builder.is_zero(left), Likely::Rarely, over, header);
        old_end.pass_metadata("llvm.loop", new_end);
        builder.at_end(over);
        store(builder, self.choice.counter, builder.number(0));
        ends.push(builder.jump(self.dispatch));
        (ends, new_end)
    }
}
