//! Writes a region's look-aheads. Neighbouring sites share what they both compute.

mod bounds;
mod children;
mod guards;

use std::collections::{HashMap, HashSet};

pub use self::bounds::{Bounds, Strip};
pub use self::children::write_children;
use self::guards::Witnesses;
use super::expression::{Condition, Id, Node, Op, Proof, Start};
use super::place::{Placed, Ranged, Sharing, Witness, leader};
use crate::facts::{self, in_one_array};
use crate::ir::{Builder, Likely, Module, Predicate, Value, Variable};

/// LLVM may unroll our copy of an inner loop up to this length, which drops its counter and one of its two tests.
const MOST_UNROLLED: u32 = 16;

/// Where and how far a node is computed.
#[derive(Clone, Copy)]
struct At<'r> {
    placed: &'r Placed,
    /// Iterations ahead, and how many were asked for.
    ahead: Value,
    distance: Value,
    /// The inner loop's iteration.
    inner: Value,
}

pub struct Emitter<'a> {
    builder: &'a Builder,
    witnesses: Witnesses<'a>,
    /// The place just behind each watched access.
    after: HashMap<Value, Value>,
    /// What some loads read last, or where.
    remembered: Vec<(Value, Variable)>,
    bounds: Bounds,
    /// What the look-aheads at the current place have computed, by value, distance and way.
    computed: HashMap<(Value, Value, bool), Value>,
    clamps: HashMap<Value, Value>,
    /// One less than each distance. Paths that shared none would each compute everything again.
    shorter: HashMap<Value, Value>,
    /// The same for the current iteration of an inner loop.
    computed_inside: HashMap<(Value, Value, bool), Value>,
    /// For the loads of that loop which one guard serves: where they start, and their step.
    rows: HashMap<Value, (Value, i64)>,
    /// For the current look-ahead's neighbours that one guard serves, by root, size and distance: where that root is.
    roots: HashMap<(Value, u64, Value), Value>,
    /// The load that has run just before the current place, and its step.
    followed: Option<(Value, Option<i64>)>,
    /// Outside the loop: the values that stand for its header's phis.
    phis: HashMap<Value, Value>,
}

/// Gives the loads of each array one range, which costs less and knows more than one for each.
fn watch_ranges(witnesses: &mut Witnesses, look_aheads: &[&Placed], after: &HashMap<Value, Value>) {
    let mut open: Vec<&Ranged> = look_aheads.iter().flat_map(|placed| &placed.ranged).collect();
    // Taken before any block is split.
    let exits = open.iter().flat_map(|ranged| &ranged.witnesses).filter_map(|witness| witness.exit);
    let starts: HashMap<_, _> = exits.map(|exit| (exit, exit.start())).collect();
    // Such a load widens its range when its own guard fails.
    let is_followed = |&load: &Value| {
        look_aheads.iter().any(|placed| {
            let together = look_aheads.iter().copied().filter(|other| other.goes_with(placed));
            leader(together).is_some_and(|leader| leader.follows == Some(load))
        })
    };
    while let Some(&first) = open.first() {
        let together = |other: &mut &Ranged| other.load == first.load || in_one_array(other.load, first.load);
        let array: Vec<_> = open.extract_if(.., together).collect();
        // Of neighbouring accesses one is enough, and it should be one that always runs.
        let mut all: Vec<_> = array.clone();
        all.sort_by_key(|ranged| !ranged.unconditional);
        let root = |access: Value| access.access().map(|(address, _)| address.without_constant_offsets().0);
        let mut roots: HashSet<_> = all.iter().map(|it| it.load).filter(is_followed).map(root).collect();
        let is_new = |witness: &&Witness| roots.insert(root(witness.access));
        let place = |witness: &Witness| witness.exit.map_or(after[&witness.access], |exit| starts[&exit]);
        let watched = all.iter().flat_map(|ranged| &ranged.witnesses).filter(is_new);
        let watched: Vec<_> = watched.map(|witness| (witness.access, place(witness))).collect();
        let span = |ranged: &Ranged| ranged.shares.map(|(_, span)| span).unwrap_or_default();
        let loads: Vec<_> = array.iter().map(|it| (it.load, span(it), it.unconditional)).collect();
        witnesses.watch_range(&loads, &watched);
    }
}

impl<'a> Emitter<'a> {
    /// Starts watching what the look_aheads need.
    pub fn new(module: &'a Module, builder: &'a Builder, look_aheads: &[&Placed], bounds: Bounds) -> Self {
        let watched = look_aheads.iter().flat_map(|placed| placed.watched());
        let after: HashMap<_, _> = watched.filter_map(|access| Some((access, access.next()?))).collect();
        let mut witnesses = Witnesses::new(module, builder);
        watch_ranges(&mut witnesses, look_aheads, &after);
        let mut remembered = Vec::<(Value, Variable)>::new();
        let mut remember = |load: Value, value: Value| {
            if remembered.iter().all(|&(known, _)| known != value) {
                let variable = builder.variable(value.ty());
                builder.before(after[&load]);
                builder.set(variable, builder.freeze(value));
                remembered.push((value, variable));
            }
        };
        for placed in look_aheads {
            for node in placed.expression.needed() {
                match node.proof {
                    Proof::SamePage => witnesses.watch_page(node.source, &after),
                    Proof::Remembered => remember(node.source, node.source),
                    _ => {}
                }
            }
            placed.dequeue().into_iter().for_each(|load| remember(load, load.operand(0)));
        }
        let (computed, clamps, shorter, computed_inside, rows, roots) = Default::default();
        Self {
            builder,
            witnesses,
            after,
            remembered,
            bounds,
            computed,
            clamps,
            shorter,
            computed_inside,
            rows,
            roots,
            followed: None,
            phis: HashMap::new(),
        }
    }

    /// Writes a loop, at the end of an open block, that gives `prefetch` an [unguarded](Placed::is_unguarded)
    /// look-ahead's address in each iteration from `phis` on. At least `last` back edges must follow that one.
    pub fn emit_block(
        module: &Module,
        builder: &Builder,
        placed: &Placed,
        (phis, last): (&HashMap<Value, Value>, Value),
        prefetch: impl Fn(Value),
    ) {
        assert!(placed.is_unguarded());
        let bounds = Bounds { left: [(placed.header, last)].into(), ..Bounds::default() };
        let mut emitter = Emitter { phis: phis.clone(), ..Emitter::new(module, builder, &[], bounds) };
        let (body, after, ahead) = (builder.new_block(), builder.new_block(), builder.variable(builder.word));
        builder.set(ahead, builder.number(0));
        builder.jump(body);
        builder.at_end(body);
        let now = builder.get(ahead);
        emitter.emit(placed, now, prefetch);
        builder.set(ahead, builder.add(now, builder.number(1)));
        builder.branch(builder.compare(Predicate::LLVMIntULT, now, last), Likely::Unknown, body, after);
        builder.at_end(after);
    }

    /// Starts a new place for look-aheads that go together, where nothing computed so far is available.
    /// Gives the instruction before which they go.
    pub fn move_to(&mut self, look_aheads: &[&Placed]) -> Value {
        self.computed.clear();
        self.clamps.clear();
        self.shorter.clear();
        let header = look_aheads[0].header;
        let behind_countdown = || self.bounds.counted_at.get(&header).and_then(|next| next.next());
        let leader = leader(look_aheads.iter().copied());
        self.followed = leader.and_then(|placed| Some((placed.follows?, placed.follows_step)));
        let behind_load =
            leader.and_then(|placed| self.after.get(&placed.waits_for.or(placed.follows)?).copied());
        behind_load.or_else(behind_countdown).unwrap_or_else(|| header.start())
    }

    /// Blanks every witness at the builder's position.
    pub fn forget(&self) {
        self.witnesses.forget();
    }

    /// Blanks what is right only while no iteration goes by unseen: the remembered values and the recurrences.
    pub fn start_strip(&self) {
        self.remembered.iter().for_each(|&(load, variable)| self.builder.set(variable, load.ty().zero()));
        self.bounds.leads.iter().for_each(|&lead| self.builder.set(lead, self.builder.number(0)));
    }

    /// Writes one look-ahead at the end of an open block, and hands each address to `prefetch`.
    pub fn emit(&mut self, placed: &Placed, distance: Value, prefetch: impl Fn(Value)) {
        let (builder, expression) = (self.builder, &placed.expression);
        let ahead = if placed.backedges.is_some() {
            let left = self.bounds.left[&placed.header];
            *self.clamps.entry(distance).or_insert_with(|| builder.min(distance, left))
        } else {
            distance
        };
        let mut at = At { placed, ahead, distance, inner: builder.number(0) };
        self.computed_inside.clear();
        self.rows.clear();
        self.roots.clear();
        if let Start::Enqueue { store, dequeue } = expression.start {
            builder.when(self.comes_soon(store, dequeue, distance), Likely::Unknown, || {
                prefetch(self.value(expression.address, at));
            });
            return self.computed.clear();
        }
        if placed.inner_trips <= 1 || !expression.motion().inner {
            return prefetch(self.value(expression.address, at));
        }
        // What does not change in the inner loop is computed before our copy of it.
        for node in expression.needed().filter(|node| node.motion.inner && !matches!(node.op, Op::Carried)) {
            for input in node.inputs().filter(|&input| !expression[input].motion.inner) {
                self.value(input, at);
            }
        }
        for node in expression.needed() {
            if let Some((Sharing::Row(step), span)) = placed.sharing(node.source) {
                let first = self.value(node.operands[0], at);
                let first = self.witnesses.guard(node.source, first, span);
                self.rows.insert(node.source, (first, step));
            }
        }
        self.computed_inside.clear();
        let (before, body, after) = (builder.current_block(), builder.new_block(), builder.new_block());
        builder.jump(body);
        builder.at_end(body);
        at.inner = builder.phi(body);
        prefetch(self.value(expression.address, at));
        let next = builder.add(at.inner, builder.number(1));
        let mut again =
            builder.compare(Predicate::LLVMIntULT, next, builder.number(placed.inner_trips.into()));
        if let Some(test) = &expression.inner_test {
            again = builder.and(again, self.all(std::slice::from_ref(test), at));
        }
        let latch = builder.branch(again, Likely::Unknown, body, after);
        if placed.inner_trips > MOST_UNROLLED {
            latch.keep_rolled();
        }
        at.inner.add_incoming(builder.number(0), before);
        at.inner.add_incoming(next, builder.current_block());
        builder.at_end(after);
    }

    /// Whether a store puts an element within `distance` of its queue's head, where no look-ahead has seen it.
    /// For any other it is too early: its line would leave the cache again.
    fn comes_soon(&self, store: Value, dequeue: Value, distance: Value) -> Value {
        let (builder, (place, size)) = (self.builder, store.ordinary_access().expect("a store"));
        let waiting = builder.sub(builder.to_word(place), builder.to_word(self.recall(dequeue.operand(0))));
        builder.compare(Predicate::LLVMIntULE, waiting, builder.mul(distance, builder.number(size)))
    }

    fn recall(&self, value: Value) -> Value {
        let found = self.remembered.iter().find(|&&(known, _)| known == value);
        self.builder.get(found.expect("it is watched").1)
    }

    /// Whether all conditions hold.
    fn all(&mut self, conditions: &[Condition], at: At) -> Value {
        let builder = self.builder;
        conditions.iter().fold(builder.truth(true), |all, &(test, wanted)| {
            let outcome = builder.freeze(self.value(test, at));
            builder.and(all, if wanted { outcome } else { builder.not(outcome) })
        })
    }

    fn value(&mut self, id: Id, at: At) -> Value {
        let node = &at.placed.expression[id];
        if matches!(node.op, Op::Present) {
            return node.source;
        }
        let key = (node.source, at.ahead, node.is_exact);
        let known = if node.motion.inner { &self.computed_inside } else { &self.computed };
        if let Some(&value) = known.get(&key) {
            return value;
        }
        let value = self.compute(node, at);
        if node.motion.inner { &mut self.computed_inside } else { &mut self.computed }.insert(key, value);
        value
    }

    fn compute(&mut self, node: &Node, at: At) -> Value {
        let (builder, source) = (self.builder, self.phis.get(&node.source).copied().unwrap_or(node.source));
        let constant = |step: i64| builder.number(step as u64);
        match node.op {
            Op::Fixed | Op::Present | Op::Link => source,
            Op::Counter(Some(step)) | Op::UsualStep(step) => self.advance(source, at.ahead, constant(step)),
            Op::Counter(None) => self.advance(
                source,
                at.ahead,
                builder.resize(at.placed.steps[&node.source], builder.word, true),
            ),
            Op::Carried => {
                let one = builder.number(1);
                let one_less = || builder.sub(builder.max(at.ahead, one), one);
                let ahead = *self.shorter.entry(at.ahead).or_insert_with(one_less);
                let earlier = self.value(node.operands[0], At { ahead, ..at });
                builder.select(builder.is_zero(at.ahead), source, earlier)
            }
            Op::Inner(step) => {
                let start = self.value(node.operands[0], at);
                self.advance(start, at.inner, constant(step))
            }
            Op::Recurrent(_) => self.bounds.copies[&(source, at.distance)],
            Op::First | Op::Join => self.value(node.operands[0], at),
            Op::Compute => {
                let operands = node.operands.iter().map(|&operand| self.value(operand, at)).collect();
                facts::repeat(builder, source, operands)
            }
            Op::Reload(0) if !node.reads() => self.recall(source),
            Op::Reload(step) if !node.reads() => self.advance(self.recall(source), at.ahead, constant(step)),
            Op::Load | Op::Reload(_) => self.load(node, at),
        }
    }

    fn load(&mut self, node: &Node, at: At) -> Value {
        let (builder, source, address) = (self.builder, node.source, node.operands[0]);
        let constant = |step: i64| builder.number(step as u64);
        if let Some(&(first, step)) = self.rows.get(&source) {
            return builder.opaque_load(source.ty(), self.advance(first, at.inner, constant(step)));
        }
        let followed = self.followed.filter(|&(load, _)| load == source && node.proof == Proof::SamePage);
        if let Some(value) = followed.and_then(|(_, step)| self.followed_load(source, address, step, at)) {
            return value;
        }
        let sharing = at.placed.sharing(source).filter(|_| node.proof == Proof::Between);
        if let Some((Sharing::Neighbours { root, size, offset }, span)) = sharing {
            let address = self.value(address, at);
            let guarded = || builder.sub(self.witnesses.guard(source, address, span), constant(offset));
            let root = *self.roots.entry((root, size, at.ahead)).or_insert_with(guarded);
            return builder.opaque_load(source.ty(), builder.add(root, constant(offset)));
        }
        let reached = (node.proof == Proof::Reached).then(|| self.all(node.tests(), at));
        let address = self.value(address, at);
        self.witnesses.load(source, address, reached)
    }

    /// Repeats the load that has just run, if that allows a cheaper guard than other loads need.
    fn followed_load(&mut self, load: Value, address: Id, step: Option<i64>, at: At) -> Option<Value> {
        let builder = self.builder;
        if let Some((step, &most)) = step.zip(self.bounds.steps.get(&load)) {
            let address =
                self.advance(load.operand(0), builder.min(at.ahead, most), builder.number(step as u64));
            Some(builder.opaque_load(load.ty(), address))
        } else if self.witnesses.has_range(load) {
            let address = self.value(address, at);
            Some(self.witnesses.load_and_widen(load, address))
        } else {
            step.map(|step| self.witnesses.load_in_page(load, at.ahead, step))
        }
    }

    /// An integer or a pointer, `times` steps on.
    fn advance(&self, value: Value, times: Value, step: Value) -> Value {
        self.builder.move_on(value, self.builder.mul(times, step))
    }
}
