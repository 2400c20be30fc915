//! Writes a region's look-aheads. Neighbouring sites share what they both compute.

use std::collections::HashMap;
use std::rc::Rc;

use super::safety::{self, Proof, Witnesses, base_of};
use super::slice::{How, Node, Slice};
use crate::ir::{Block, Builder, Likely, Module, Opcode, Predicate, Value, Variable};
use crate::loops::{LoopId, Loops};

/// One site's look-ahead, with all that it needs to know of the analyses, which will not last.
pub struct Request {
    slice: Slice,
    /// The header of the loop that it looks ahead in.
    pub header: Block,
    /// The preheader's branch.
    way_in: Value,
    /// How often the back edge will be taken, if the slice is clamped.
    backedges: Option<Value>,
    /// The steps that are computed in the preheader, by phi.
    steps: HashMap<Value, Value>,
    /// The loads that need a range, and the accesses that give it.
    ranges: Vec<(Value, Vec<Value>)>,
    /// A load of every iteration that the look-ahead should follow, so that its page is known.
    follows: Option<Value>,
    inner_trips: u32,
}

impl Request {
    /// Prepares a slice of loop `id`, if it is safe.
    pub fn new(loops: &Loops, slice: Slice, id: LoopId, inner_trips: u32) -> Option<Self> {
        let (header, (preheader, latch)) =
            (loops.all[id].header, loops.all[id].form.filter(|_| slice.is_safe())?);
        let backedges = if slice.clamped { Some(loops.analyses.expand(header, None)?) } else { None };
        let (mut steps, mut ranges, mut follows) = (HashMap::new(), Vec::new(), None);
        for node in slice.nodes() {
            let load = node.source;
            let mut accesses = match node.how {
                How::Stepped(None) => {
                    steps.insert(load, loops.analyses.expand(header, Some(load))?);
                    continue;
                }
                How::Loaded(_, Proof::Between) => Vec::new(),
                How::Loaded(_, Proof::SamePage) => {
                    let block = load.block()?;
                    if loops.of(block) == Some(id) && loops.analyses.dominates(block, latch) {
                        follows = follows.or(Some(load));
                    }
                    // A queue is written ahead of where it is read, which vouches for the next page too.
                    let stores: Vec<_> =
                        loops.all[id].instructions().filter(|&it| stores_beside(it, load)).collect();
                    if stores.is_empty() {
                        continue;
                    }
                    stores
                }
                _ => continue,
            };
            accesses.push(load);
            ranges.push((load, accesses));
        }
        Some(Self {
            slice,
            header,
            way_in: preheader.terminator(),
            backedges,
            steps,
            ranges,
            follows,
            inner_trips,
        })
    }

    /// The program's accesses that the look-ahead watches.
    pub fn watched(&self) -> impl Iterator<Item = Value> {
        let watches =
            |node: &&Rc<Node>| matches!(node.how, How::Remembered(_) | How::Loaded(_, Proof::SamePage));
        let loads = self.slice.nodes().into_iter().filter(watches).map(|node| node.source);
        loads.chain(self.ranges.iter().flat_map(|(_, accesses)| accesses.iter().copied()))
    }
}

/// Whether an instruction stores elements like those that a load reads, to another place of the same array.
fn stores_beside(store: Value, load: Value) -> bool {
    let (Some((written, size)), Some((read, same))) = (store.ordinary_access(), load.ordinary_access())
    else {
        return false;
    };
    let (left, right) = (base_of(written), base_of(read));
    let reloaded =
        left.is(Opcode::LLVMLoad) && right.is(Opcode::LLVMLoad) && left.operand(0) == right.operand(0);
    store.is(Opcode::LLVMStore)
        && size == same
        && written != read
        && !right.is(Opcode::LLVMPHI)
        && (left == right || reloaded)
}

/// Where and how far a node is computed.
#[derive(Clone, Copy)]
struct At<'r> {
    request: &'r Request,
    /// Iterations ahead.
    ahead: Value,
    /// The inner loop's iteration.
    inner: Value,
}

pub struct Emitter<'a> {
    builder: &'a Builder,
    witnesses: Witnesses<'a>,
    /// The place just behind each watched access.
    after: HashMap<Value, Value>,
    remembered: Vec<(Value, Variable)>,
    /// For each clamped loop, the back edges left after the current iteration has begun.
    countdowns: HashMap<Block, Value>,
    /// What the look-aheads at the current place have computed, by value, distance and way.
    computed: HashMap<(Value, Value, bool), Value>,
    clamps: HashMap<Value, Value>,
    /// One less than each distance. Paths that shared none would each compute everything again.
    shorter: HashMap<Value, Value>,
    /// The same for the current iteration of an inner loop.
    computed_inside: HashMap<(Value, Value, bool), Value>,
}

impl<'a> Emitter<'a> {
    /// Starts watching what the requests need. `strip` is the region's header, the place where its
    /// strips start and the back edges left there, if it runs in counted strips.
    pub fn new(
        module: &Module,
        builder: &'a Builder,
        requests: &[&Request],
        strip: Option<(Block, Value, Variable)>,
    ) -> Self {
        let watched = requests.iter().flat_map(|request| request.watched());
        let after: HashMap<_, _> = watched.filter_map(|access| Some((access, access.next()?))).collect();
        let mut witnesses = Witnesses::new(builder, module.zeros(safety::WIDEST_LOAD));
        let (mut remembered, mut countdowns) = (Vec::<(Value, Variable)>::new(), HashMap::new());
        for request in requests {
            for (load, accesses) in &request.ranges {
                witnesses.watch_range(*load, accesses, &after);
            }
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
            if let Some(backedges) = request.backedges {
                countdowns.entry(request.header).or_insert_with(|| {
                    let left = builder.variable(builder.word);
                    if let Some((_, start, remaining)) = strip.filter(|strip| strip.0 == request.header) {
                        builder.before(start);
                        builder.set(left, builder.get(remaining));
                    } else {
                        builder.before(request.way_in);
                        builder.set(left, builder.resize(backedges, builder.word, false));
                    }
                    builder.before(request.header.start());
                    let now = builder.get(left);
                    let next = builder.sub(now, builder.number(1));
                    builder.set(left, next);
                    next
                });
            }
        }
        let (computed, clamps, shorter, computed_inside) = Default::default();
        Self { builder, witnesses, after, remembered, countdowns, computed, clamps, shorter, computed_inside }
    }

    /// The instruction before which these look-aheads of one loop go.
    pub fn place(&self, requests: &[&Request]) -> Value {
        let header = requests[0].header;
        let behind_countdown = || self.countdowns.get(&header).and_then(|next| next.next());
        let behind_load = requests.iter().find_map(|request| self.after.get(&request.follows?).copied());
        behind_load.or_else(behind_countdown).unwrap_or_else(|| header.start())
    }

    /// Starts a new place, where nothing computed so far is available.
    pub fn move_on(&mut self) {
        self.computed.clear();
        self.clamps.clear();
        self.shorter.clear();
    }

    /// Blanks every witness at the builder's position. `starting` also blanks the remembered values.
    pub fn forget(&self, starting: bool) {
        self.witnesses.forget();
        for &(load, variable) in self.remembered.iter().filter(|_| starting) {
            self.builder.set(variable, load.ty().zero());
        }
    }

    /// Writes one look-ahead at the end of an open block, and hands each address to `prefetch`.
    pub fn emit(&mut self, request: &Request, distance: Value, prefetch: impl Fn(Value)) {
        let builder = self.builder;
        let ahead = if request.slice.clamped {
            let left = builder.add(self.countdowns[&request.header], builder.number(1));
            *self.clamps.entry(distance).or_insert_with(|| builder.min(distance, left))
        } else {
            distance
        };
        let mut at = At { request, ahead, inner: builder.number(0) };
        self.computed_inside.clear();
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
        let (before, body, after) = (builder.current_block(), builder.new_block(), builder.new_block());
        builder.jump(body);
        builder.at_end(body);
        at.inner = builder.phi(body);
        prefetch(self.value(&request.slice.address, at));
        let next = builder.add(at.inner, builder.number(1));
        let mut again =
            builder.compare(Predicate::LLVMIntULT, next, builder.number(request.inner_trips.into()));
        if let Some((test, goes_on)) = &request.slice.inner_test {
            let outcome = builder.freeze(self.value(test, at));
            again = builder.and(again, if *goes_on { outcome } else { builder.not(outcome) });
        }
        builder.branch(again, Likely::Unknown, body, after).keep_rolled();
        at.inner.add_incoming(builder.number(0), before);
        at.inner.add_incoming(next, body);
        builder.at_end(after);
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
        let (builder, source) = (self.builder, node.source);
        let constant = |step: i64| builder.number(step as u64);
        match &node.how {
            How::Fixed => source,
            How::Stepped(Some(step)) => self.advance(source, at.ahead, constant(*step)),
            How::Stepped(None) => {
                self.advance(source, at.ahead, builder.resize(at.request.steps[&source], builder.word, true))
            }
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
            How::Same(other) => self.value(other, at),
            How::Computed(operands) => {
                let operands = operands.iter().map(|operand| self.value(operand, at)).collect();
                safety::repeat(builder, source, operands)
            }
            How::Loaded(address, proof) => {
                let reached = if let Proof::Reached(conditions) = proof {
                    Some(conditions.iter().fold(builder.truth(true), |all, (condition, wanted)| {
                        let outcome = builder.freeze(self.value(condition, at));
                        builder.and(all, if *wanted { outcome } else { builder.not(outcome) })
                    }))
                } else {
                    None
                };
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
