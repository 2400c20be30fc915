//! Writes a region's look-aheads. Neighbouring sites share what they both compute.

use std::collections::{HashMap, HashSet};

use super::bounds::Bounds;
use super::request::{Ranged, Request, Sharing, Witness, in_one_array};
use super::safety::{Proof, Witnesses};
use super::slice::{Condition, How, Node};
use crate::facts;
use crate::ir::{Builder, Likely, Module, Predicate, Value, Variable};

/// LLVM may unroll our copy of an inner loop up to this length, which drops its counter and one of its two tests.
const MOST_UNROLLED: u32 = 16;

/// Where and how far a node is computed.
#[derive(Clone, Copy)]
struct At<'r> {
    request: &'r Request,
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

/// The look-ahead whose load the others that go with it follow too.
fn leader<'r>(mut together: impl Iterator<Item = &'r Request> + Clone) -> Option<&'r Request> {
    let early = together.clone().any(Request::must_be_early);
    together.find(|request| request.follows.is_some() && !(early && request.is_late))
}

/// Gives the loads of each array one range, which costs less and knows more than one for each.
fn watch_ranges(witnesses: &mut Witnesses, requests: &[&Request], after: &HashMap<Value, Value>) {
    let mut open: Vec<&Ranged> = requests.iter().flat_map(|request| &request.ranged).collect();
    // Taken before any block is split.
    let exits = open.iter().flat_map(|ranged| &ranged.witnesses).filter_map(|witness| witness.exit);
    let starts: HashMap<_, _> = exits.map(|exit| (exit, exit.start())).collect();
    // Such a load widens its range when its own guard fails.
    let is_followed = |&load: &Value| {
        requests.iter().any(|request| {
            let together = requests.iter().copied().filter(|other| other.goes_with(request));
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
    /// Starts watching what the requests need.
    pub fn new(module: &'a Module, builder: &'a Builder, requests: &[&Request], bounds: Bounds) -> Self {
        let watched = requests.iter().flat_map(|request| request.watched());
        let after: HashMap<_, _> = watched.filter_map(|access| Some((access, access.next()?))).collect();
        let mut witnesses = Witnesses::new(module, builder);
        watch_ranges(&mut witnesses, requests, &after);
        let mut remembered = Vec::<(Value, Variable)>::new();
        for request in requests {
            for node in request.slice.nodes() {
                let load = node.source;
                match node.how {
                    How::Loaded(_, Proof::SamePage) => witnesses.watch_page(load, &after),
                    How::Remembered(_) if remembered.iter().all(|&(known, _)| known != load) => {
                        remembered.push((load, builder.variable(load.ty())));
                        builder.before(after[&load]);
                        builder.set(remembered[remembered.len() - 1].1, builder.freeze(load));
                    }
                    _ => {}
                }
            }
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

    /// Writes a loop, at the end of an open block, that gives `prefetch` an [unguarded](Request::is_unguarded)
    /// look-ahead's address in each iteration from `phis` on. At least `last` back edges must follow that one.
    pub fn emit_block(
        module: &Module,
        builder: &Builder,
        request: &Request,
        (phis, last): (&HashMap<Value, Value>, Value),
        prefetch: impl Fn(Value),
    ) {
        assert!(request.is_unguarded());
        let bounds = Bounds { left: [(request.header, last)].into(), ..Bounds::default() };
        let mut emitter = Emitter { phis: phis.clone(), ..Emitter::new(module, builder, &[], bounds) };
        let (body, after, ahead) = (builder.new_block(), builder.new_block(), builder.variable(builder.word));
        builder.set(ahead, builder.number(0));
        builder.jump(body);
        builder.at_end(body);
        let now = builder.get(ahead);
        emitter.emit(request, now, prefetch);
        builder.set(ahead, builder.add(now, builder.number(1)));
        builder.branch(builder.compare(Predicate::LLVMIntULT, now, last), Likely::Unknown, body, after);
        builder.at_end(after);
    }

    /// Starts a new place for look-aheads that go together, where nothing computed so far is available.
    /// Gives the instruction before which they go.
    pub fn move_to(&mut self, requests: &[&Request]) -> Value {
        self.computed.clear();
        self.clamps.clear();
        self.shorter.clear();
        let header = requests[0].header;
        let behind_countdown = || self.bounds.counted_at.get(&header).and_then(|next| next.next());
        let leader = leader(requests.iter().copied());
        self.followed = leader.and_then(|request| Some((request.follows?, request.follows_step)));
        let behind_load =
            leader.and_then(|request| self.after.get(&request.waits_for.or(request.follows)?).copied());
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
    pub fn emit(&mut self, request: &Request, distance: Value, prefetch: impl Fn(Value)) {
        let builder = self.builder;
        let ahead = if request.slice.clamped {
            let left = self.bounds.left[&request.header];
            *self.clamps.entry(distance).or_insert_with(|| builder.min(distance, left))
        } else {
            distance
        };
        let mut at = At { request, ahead, distance, inner: builder.number(0) };
        self.computed_inside.clear();
        self.rows.clear();
        self.roots.clear();
        if request.inner_trips <= 1 || !request.slice.address.traits.inner {
            return prefetch(self.value(&request.slice.address, at));
        }
        // What does not change in the inner loop is computed before our copy of it.
        for node in request.slice.nodes().into_iter().filter(|node| node.traits.inner) {
            for child in node.children().into_iter().filter(|_| !matches!(node.how, How::Carried(_))) {
                if !child.traits.inner {
                    self.value(child, at);
                }
            }
        }
        for node in request.slice.nodes() {
            if let (How::Loaded(address, _), Some((Sharing::Row(step), span))) =
                (&node.how, request.sharing(node.source))
            {
                let first = self.value(address, at);
                let first = self.witnesses.guard(node.source, first, span);
                self.rows.insert(node.source, (first, step));
            }
        }
        self.computed_inside.clear();
        let (before, body, after) = (builder.current_block(), builder.new_block(), builder.new_block());
        builder.jump(body);
        builder.at_end(body);
        at.inner = builder.phi(body);
        prefetch(self.value(&request.slice.address, at));
        let next = builder.add(at.inner, builder.number(1));
        let mut again =
            builder.compare(Predicate::LLVMIntULT, next, builder.number(request.inner_trips.into()));
        if let Some(test) = &request.slice.inner_test {
            again = builder.and(again, self.all(std::slice::from_ref(test), at));
        }
        let latch = builder.branch(again, Likely::Unknown, body, after);
        if request.inner_trips > MOST_UNROLLED {
            latch.keep_rolled();
        }
        at.inner.add_incoming(builder.number(0), before);
        at.inner.add_incoming(next, builder.current_block());
        builder.at_end(after);
    }

    /// Whether all conditions hold.
    fn all(&mut self, conditions: &[Condition], at: At) -> Value {
        let builder = self.builder;
        conditions.iter().fold(builder.truth(true), |all, (test, wanted)| {
            let outcome = builder.freeze(self.value(test, at));
            builder.and(all, if *wanted { outcome } else { builder.not(outcome) })
        })
    }

    fn value(&mut self, node: &Node, at: At) -> Value {
        let key = (node.source, at.ahead, node.traits.guessed);
        let known = if node.traits.inner { &self.computed_inside } else { &self.computed };
        if let Some(&value) = known.get(&key) {
            return value;
        }
        let value = self.compute(node, at);
        if node.traits.inner { &mut self.computed_inside } else { &mut self.computed }.insert(key, value);
        value
    }

    fn compute(&mut self, node: &Node, at: At) -> Value {
        let (builder, source) = (self.builder, self.phis.get(&node.source).copied().unwrap_or(node.source));
        let constant = |step: i64| builder.number(step as u64);
        match &node.how {
            How::Fixed => source,
            How::Stepped(Some(step)) => self.advance(source, at.ahead, constant(*step)),
            How::Stepped(None) => self.advance(
                source,
                at.ahead,
                builder.resize(at.request.steps[&node.source], builder.word, true),
            ),
            How::Carried(next) => {
                let one = builder.number(1);
                let one_less = || builder.sub(builder.max(at.ahead, one), one);
                let ahead = *self.shorter.entry(at.ahead).or_insert_with(one_less);
                let earlier = self.value(next, At { ahead, ..at });
                builder.select(builder.is_zero(at.ahead), source, earlier)
            }
            How::Inner(start, step) => {
                let start = self.value(start, at);
                self.advance(start, at.inner, constant(*step))
            }
            How::Recurrent(_) => self.bounds.copies[&(source, at.distance)],
            How::Same(other) => self.value(other, at),
            How::Computed(operands) => {
                let operands = operands.iter().map(|operand| self.value(operand, at)).collect();
                facts::repeat(builder, source, operands)
            }
            How::Loaded(..) if self.rows.contains_key(&source) => {
                let (first, step) = self.rows[&source];
                builder.opaque_load(source.ty(), self.advance(first, at.inner, constant(step)))
            }
            How::Loaded(address, proof) => {
                let followed =
                    self.followed.filter(|&(load, _)| load == source && matches!(proof, Proof::SamePage));
                if let Some(value) =
                    followed.and_then(|(_, step)| self.followed_load(source, address, step, at))
                {
                    return value;
                }
                let sharing = at.request.sharing(source).filter(|_| matches!(proof, Proof::Between));
                if let Some((Sharing::Neighbours { root, size, offset }, span)) = sharing {
                    let address = self.value(address, at);
                    let guarded =
                        || builder.sub(self.witnesses.guard(source, address, span), constant(offset));
                    let root = *self.roots.entry((root, size, at.ahead)).or_insert_with(guarded);
                    return builder.opaque_load(source.ty(), builder.add(root, constant(offset)));
                }
                let reached =
                    if let Proof::Reached(tests) = proof { Some(self.all(tests, at)) } else { None };
                let address = self.value(address, at);
                self.witnesses.load(source, address, reached)
            }
            How::Remembered(step) => {
                let last = self
                    .remembered
                    .iter()
                    .find(|(load, _)| *load == source)
                    .map(|&(_, last)| builder.get(last));
                let last = last.expect("every remembered load is watched");
                if *step == 0 { last } else { self.advance(last, at.ahead, constant(*step)) }
            }
        }
    }

    /// Repeats the load that has just run, if that allows a cheaper guard than other loads need.
    fn followed_load(&mut self, load: Value, address: &Node, step: Option<i64>, at: At) -> Option<Value> {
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
        let (builder, change) = (self.builder, self.builder.mul(times, step));
        if value.ty().is_pointer() {
            builder.offset(value, change)
        } else {
            builder.add(value, builder.resize(change, value.ty(), true))
        }
    }
}
