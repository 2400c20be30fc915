//! Finds the computation that gives an address in a later iteration of a loop.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::recurrence::Recurrence;
use super::safety::Proof;
use crate::facts::{self, Facts, base_of, has_tagged_memory};
use crate::ir::{Block, Opcode, Step, Value};
use crate::loops::LoopId;

/// A longer computation costs more than the miss that it hides.
const MOST_VALUES: usize = 96;
/// Each level needs the distance of all those below it on top of its own.
const DEEPEST: u32 = 4;
/// Enough for an append that stands behind a condition in an inner loop.
const MOST_JOINS: u32 = 5;
/// Enough for a partition into three.
const MOST_REFILLS: usize = 2;

/// How far a look-ahead may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    /// To the loop's last iteration, if that is known.
    WithinEntry,
    /// On past it, as if the loop went on.
    PastEnd,
}

/// A value of the loop, and how to compute it for a later iteration.
#[derive(Debug)]
pub struct Node {
    pub source: Value,
    pub how: How,
    pub traits: Traits,
}

/// A branch's test, and the outcome that is wanted.
pub type Condition = (Rc<Node>, bool);

#[derive(Debug)]
pub enum How {
    /// It is computed before the loop.
    Fixed,
    /// It is a phi that advances by a step, which is computed in the preheader if none is given.
    Stepped(Option<i64>),
    /// It is a phi that holds what the iteration before computed.
    Carried(Rc<Node>),
    /// It is a phi of a recurrence, of which a copy runs ahead.
    Recurrent(Recurrence),
    /// It is an inner loop's counter, with this start and step.
    Inner(Rc<Node>, i64),
    /// It is this other value.
    Same(Rc<Node>),
    /// It is an operation on these operands.
    Computed(Vec<Rc<Node>>),
    /// It is loaded from this address.
    Loaded(Rc<Node>, Proof<Rc<Node>>),
    /// It is reloaded from one place: take what was last read there, advanced by this step.
    Remembered(i64),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    /// It may differ from what the program will compute.
    pub guessed: bool,
    /// It changes from one iteration of the loop to the next.
    pub varies: bool,
    /// It changes from one iteration of the inner loop to the next.
    pub inner: bool,
    /// It may change by much, so that it leaves its page.
    pub irregular: bool,
    /// It rests on a counter that skips by amounts which are not known, and are taken to be one.
    pub skips: bool,
    /// Some load or some floating-point operation has no proof.
    pub unproved: bool,
    /// The longest chain of loads whose addresses vary.
    pub depth: u32,
}

impl Traits {
    fn with(self, other: Self) -> Self {
        Self {
            guessed: self.guessed || other.guessed,
            varies: self.varies || other.varies,
            inner: self.inner || other.inner,
            irregular: self.irregular || other.irregular,
            skips: self.skips || other.skips,
            unproved: self.unproved || other.unproved,
            depth: self.depth.max(other.depth),
        }
    }
}

impl Node {
    /// Whether it moves, and through few enough loads.
    fn is_within_reach(&self) -> bool {
        self.traits.varies && self.traits.depth <= DEEPEST
    }

    pub fn children(&self) -> Vec<&Rc<Node>> {
        match &self.how {
            How::Fixed | How::Stepped(_) | How::Recurrent(_) | How::Remembered(_) => Vec::new(),
            How::Carried(node) | How::Inner(node, _) | How::Same(node) => vec![node],
            How::Computed(operands) => operands.iter().collect(),
            How::Loaded(address, Proof::Reached(conditions)) => {
                conditions.iter().map(|(condition, _)| condition).chain([address]).collect()
            }
            How::Loaded(address, _) => vec![address],
        }
    }
}

/// The way to one address.
#[derive(Debug)]
pub struct Slice {
    pub address: Rc<Node>,
    /// Whether the look-ahead must stop at the loop's last iteration.
    pub clamped: bool,
    /// The inner loop's test, and the outcome with which it goes on.
    pub inner_test: Option<Condition>,
    /// The load that it starts from, if it is one of the [`refills`].
    pub refill: Option<Value>,
}

impl Slice {
    fn new(address: Rc<Node>, inner_test: Option<Condition>) -> Self {
        let mut slice = Self { address, clamped: false, inner_test, refill: None };
        slice.clamped =
            slice.nodes().iter().any(|node| matches!(node.how, How::Loaded(_, Proof::Reached(_))));
        slice
    }

    pub fn is_safe(&self) -> bool {
        !self.address.traits.unproved
    }

    pub fn skips(&self) -> bool {
        self.address.traits.skips
    }

    pub fn depth(&self) -> u32 {
        self.address.traits.depth
    }

    /// About how many instructions it takes, with its guards and with noting what they rest on.
    pub fn instructions(&self) -> u32 {
        let of = |node: &Rc<Node>| match &node.how {
            How::Fixed | How::Same(_) => 0,
            How::Computed(_) if !node.traits.varies && !node.traits.inner => 0,
            How::Loaded(_, Proof::Reached(conditions)) => 1 + 2 * conditions.len() as u32,
            How::Loaded(_, Proof::SamePage) => 4,
            How::Loaded(..) => 7,
            How::Recurrent(recurrence) => recurrence.instructions(),
            _ => 1,
        };
        self.nodes().into_iter().map(of).sum()
    }

    /// Whether it rests on nothing that the loop's own accesses have shown, so that it may run outside the loop.
    pub fn is_unguarded(&self) -> bool {
        let watches = |node: &Rc<Node>| match &node.how {
            How::Loaded(_, proof) => !matches!(proof, Proof::Reached(_)),
            how => matches!(how, How::Remembered(_) | How::Recurrent(_)),
        };
        !self.nodes().into_iter().any(watches)
    }

    /// Every node once, in a fixed order.
    pub fn nodes(&self) -> Vec<&Rc<Node>> {
        let mut open: Vec<_> = self.inner_test.iter().map(|(test, _)| test).chain([&self.address]).collect();
        let (mut seen, mut nodes) = (HashSet::new(), Vec::new());
        while let Some(node) = open.pop() {
            if seen.insert(Rc::as_ptr(node)) {
                open.extend(node.children());
                nodes.push(node);
            }
        }
        nodes
    }

    /// The program's loads that it repeats.
    pub fn loads(&self) -> Vec<Value> {
        self.nodes()
            .into_iter()
            .filter(|node| matches!(node.how, How::Loaded(..)))
            .map(|node| node.source)
            .collect()
    }
}

/// The way to `address` in a later iteration of loop `id`, if it has one and the address moves there.
///
/// An address in an inner loop is that of the first iteration. Given that loop as `inner`, it is that
/// of each iteration, where this is safe.
pub fn slice(
    facts: &Facts,
    address: Value,
    id: LoopId,
    reach: Reach,
    inner: Option<LoopId>,
) -> Option<Slice> {
    facts.loops.all[id].form?;
    let certain = reach == Reach::WithinEntry && facts.completes(id);
    let attempt = |inner: Option<LoopId>| {
        let mut slicer = Slicer { inner, ..Slicer::new(facts, id, certain) };
        let address = slicer.node(address).filter(|node| node.is_within_reach())?;
        let inner_test = inner.filter(|_| address.traits.inner).and_then(|inner| slicer.inner_test(inner));
        Some(Slice::new(address, inner_test))
    };
    inner.and_then(|inner| attempt(Some(inner))).filter(Slice::is_safe).or_else(|| attempt(None))
}

/// Other ways to the address of a slice. Where a loop puts a new element into a place and then looks at that
/// place again, as a partition does, the address comes from wherever the new elements do.
pub fn refills(facts: &Facts, slice: &Slice, id: LoopId) -> Vec<Slice> {
    let may_stay = |node: &&Rc<Node>| matches!(&node.how, How::Loaded(place, _) if place.traits.guessed && place.traits.depth == 0);
    let sources = |load: Value| {
        let stores = facts.loops.all[id].instructions();
        let stores = stores.filter(move |it| it.is(Opcode::LLVMStore) && it.operand(1) == load.operand(0));
        let values = stores.map(|store| store.operand(0));
        let values = values.flat_map(|value| value.incoming().into_iter().map(|(it, _)| it).chain([value]));
        let is_source = move |value: &Value| {
            let in_own_loop = value.block().and_then(|block| facts.loops.of(block)) == Some(id);
            *value != load && value.is_simple_load() && value.ty() == load.ty() && in_own_loop
        };
        values.filter(is_source).map(move |source| (load, source))
    };
    let way = |(load, source): (Value, Value)| {
        let mut slicer = Slicer::new(facts, id, false);
        let instead = slicer.node(source).filter(|node| node.traits.varies)?;
        slicer.known.insert(load, Some(instead));
        let address = slicer.node(slice.address.source).filter(|node| node.traits.depth <= DEEPEST)?;
        Some(Slice { refill: Some(source), ..Slice::new(address, None) })
    };
    let places = slice.nodes().into_iter().filter(may_stay);
    places.flat_map(|node| sources(node.source)).filter_map(way).take(MOST_REFILLS).collect()
}

struct Slicer<'a> {
    facts: &'a Facts<'a>,
    id: LoopId,
    /// Whether [`Proof::Reached`] is on offer.
    certain: bool,
    inner: Option<LoopId>,
    /// A value maps to none while it is being sliced, which cuts off cycles.
    known: HashMap<Value, Option<Rc<Node>>>,
}

impl<'a> Slicer<'a> {
    fn new(facts: &'a Facts<'a>, id: LoopId, certain: bool) -> Self {
        Self { facts, id, certain, inner: None, known: HashMap::new() }
    }

    fn node(&mut self, source: Value) -> Option<Rc<Node>> {
        if !self.facts.loops.computes(self.id, source) {
            return Some(Rc::new(Node { source, how: How::Fixed, traits: Traits::default() }));
        }
        if let Some(known) = self.known.get(&source) {
            return known.clone();
        }
        if self.known.len() >= MOST_VALUES {
            return None;
        }
        self.known.insert(source, None);
        let (how, traits) = match source.opcode()? {
            Opcode::LLVMPHI => self.phi(source),
            Opcode::LLVMLoad => self.load(source),
            _ => self.operation(source),
        }?;
        let node = Rc::new(Node { source, how, traits });
        self.known.insert(source, Some(node.clone()));
        Some(node)
    }

    fn operation(&mut self, source: Value) -> Option<(How, Traits)> {
        let always_safe = facts::can_repeat(source);
        if !(always_safe || self.certain && facts::can_repeat_exactly(source)) {
            return None;
        }
        let operands: Vec<_> =
            source.operands().into_iter().map(|it| self.node(it)).collect::<Option<_>>()?;
        let mut traits = operands.iter().fold(Traits::default(), |all, operand| all.with(operand.traits));
        // Only a repeated load makes the look-ahead stop at the last iteration.
        let is_exact = self.certain && !traits.guessed && traits.depth > 0;
        let is_reached = || is_exact && self.facts.always_runs(self.id, source);
        (always_safe || is_reached()).then_some(())?;
        traits.unproved |= facts::may_raise(source) && !is_reached();
        use Opcode::*;
        let gentle = match source.opcode()? {
            LLVMGetElementPtr | LLVMAdd | LLVMSub | LLVMSExt | LLVMZExt | LLVMTrunc | LLVMOr | LLVMAnd
            | LLVMURem | LLVMSRem | LLVMLShr | LLVMAShr | LLVMSelect | LLVMICmp | LLVMFreeze
            | LLVMIntToPtr | LLVMPtrToInt => true,
            LLVMMul | LLVMShl => {
                source.operand(1).as_integer().is_some_and(|factor| factor.unsigned_abs() <= 64)
            }
            _ => false,
        };
        traits.irregular |= !gentle && traits.varies;
        traits.guessed |= !facts::repeats_exactly(source);
        Some((How::Computed(operands), traits))
    }

    fn phi(&mut self, source: Value) -> Option<(How, Traits)> {
        let (loops, block) = (self.facts.loops, source.block()?);
        let own = loops.of(block)?;
        let guessed = Traits { guessed: true, ..Traits::default() };
        if loops.all[own].header != block {
            // After a branch or an inner loop, any one of the possible values makes a guess.
            let nodes: Vec<_> =
                source.incoming().into_iter().filter_map(|(value, _)| self.node(value)).collect();
            let node = nodes.iter().find(|node| node.traits.varies).or(nodes.first())?;
            let exact = self.certain && self.facts.leaves_at_once(self.id, block);
            return Some((
                How::Same(node.clone()),
                if exact { node.traits } else { node.traits.with(guessed) },
            ));
        }
        let (preheader, latch) = loops.all[own].form?;
        let step = loops.analyses.step(source, block);
        if own != self.id {
            let start = self.node(source.incoming_from(preheader)?)?;
            let traits = start.traits;
            return Some(match step {
                Some(Step::Constant(step)) if self.inner == Some(own) && is_scalar(source) => {
                    (How::Inner(start, step), Traits { inner: true, ..traits.with(guessed) })
                }
                _ => (How::Same(start), traits),
            });
        }
        let varies = Traits { varies: true, ..Traits::default() };
        let next = source.incoming_from(latch)?;
        match step {
            Some(Step::Constant(step)) if is_scalar(source) => Some((How::Stepped(Some(step)), varies)),
            Some(Step::Invariant) if is_scalar(source) && loops.analyses.can_expand(block, Some(source)) => {
                Some((How::Stepped(None), Traits { irregular: true, ..varies }))
            }
            _ => match self.usual_step(next, &|value| value == source).filter(|_| is_scalar(source)) {
                Some(step) => Some((How::Stepped(Some(step)), varies.with(guessed))),
                None => {
                    if let Some(recurrence) = Recurrence::find(loops, own, source) {
                        return Some((
                            How::Recurrent(recurrence),
                            Traits { irregular: true, ..varies.with(guessed) },
                        ));
                    }
                    // A value is exact only under the conditions of its block, which the next iteration knows nothing of.
                    let unconditional = |block| {
                        !self.certain || self.facts.conditions(self.id, block).is_some_and(|it| it.is_empty())
                    };
                    let guessed =
                        !next.block().filter(|_| loops.computes(self.id, next)).is_none_or(unconditional);
                    let Some(next) = self.node(next) else {
                        if source.ty().bits().is_some() && is_scalar(source) && adds_to(next, source) {
                            return Some((
                                How::Stepped(Some(1)),
                                Traits { skips: true, guessed: true, ..varies },
                            ));
                        }
                        // Such as the base of an array that the loop now and then reallocates.
                        let stays = is_scalar(source) && may_be(next, source, MOST_JOINS);
                        return stays.then_some((
                            How::Stepped(Some(0)),
                            Traits { guessed: true, ..Traits::default() },
                        ));
                    };
                    Some((
                        How::Carried(next.clone()),
                        next.traits.with(Traits { guessed, ..Traits::default() }),
                    ))
                }
            },
        }
    }

    /// The smallest step from a counter to `next`, if on every path it stands still or moves one way by constants.
    fn usual_step(&self, next: Value, is_counter: &dyn Fn(Value) -> bool) -> Option<i64> {
        // Each value on the way back, with what the path adds to it. Coming to one again is an inner loop.
        let (mut open, mut steps) = (vec![(next, 0_i64, Vec::new())], Vec::new());
        for _ in 0..4 * MOST_VALUES {
            let Some((value, added, mut path)) = open.pop() else {
                steps.retain(|&step| step != 0);
                let one_way = steps.iter().all(|&step| step > 0) || steps.iter().all(|&step| step < 0);
                return steps.into_iter().min_by_key(|step: &i64| step.unsigned_abs()).filter(|_| one_way);
            };
            if is_counter(value) {
                steps.push(added);
                continue;
            } else if path.contains(&value) {
                continue;
            }
            path.push(value);
            let in_header = value.block().filter(|_| self.facts.loops.computes(self.id, value))?
                == self.facts.loops.all[self.id].header;
            let operands = value.operands();
            let ways: Vec<(Value, i64)> = match value.opcode()? {
                Opcode::LLVMPHI if !in_header => operands.iter().map(|&operand| (operand, 0)).collect(),
                Opcode::LLVMSelect => vec![(operands[1], 0), (operands[2], 0)],
                Opcode::LLVMSExt | Opcode::LLVMZExt | Opcode::LLVMTrunc => vec![(operands[0], 0)],
                Opcode::LLVMGetElementPtr => vec![(operands[0], value.constant_offset()?)],
                Opcode::LLVMAdd => {
                    let with =
                        |(step, other): (usize, usize)| Some((increments(operands[step])?, operands[other]));
                    let (increments, other) = [(1, 0), (0, 1)].into_iter().find_map(with)?;
                    increments.into_iter().map(|increment| (other, increment)).collect()
                }
                _ => return None,
            };
            open.extend(
                ways.into_iter().map(|(operand, step)| (operand, added.wrapping_add(step), path.clone())),
            );
        }
        None
    }

    fn load(&mut self, source: Value) -> Option<(How, Traits)> {
        let (pointer, _) = source.ordinary_access().filter(|&(_, size)| size <= facts::WIDEST_LOAD)?;
        source.is_simple_load().then_some(())?;
        let address = self.node(pointer)?;
        let moves = address.traits.varies || address.traits.inner;
        let conditions = self.conditions(source.block()?).filter(|_| !address.traits.guessed);
        let exact = conditions.is_some() && self.facts.keeps_its_value(self.id, source);
        if !moves && !exact {
            let step = self.step_in_memory(source).unwrap_or(0);
            return Some((
                How::Remembered(step),
                Traits { guessed: true, varies: step != 0, ..Traits::default() },
            ));
        }
        let base = base_of(pointer);
        let base_stays = self.node(base).is_some_and(|node| !node.traits.varies && !node.traits.inner);
        let proof = match conditions {
            Some(conditions) => Proof::Reached(conditions),
            None if has_tagged_memory(source) => Proof::Missing,
            None if !address.traits.irregular && !address.traits.inner => Proof::SamePage,
            None if base_stays && base != base.ty().zero() => Proof::Between,
            None => Proof::Missing,
        };
        let traits = Traits {
            guessed: !exact,
            irregular: moves,
            unproved: address.traits.unproved || matches!(proof, Proof::Missing),
            depth: address.traits.depth + u32::from(moves),
            ..address.traits
        };
        Some((How::Loaded(address, proof), traits))
    }

    /// The exact conditions under which the program will run a block.
    fn conditions(&mut self, block: Block) -> Option<Vec<Condition>> {
        self.certain.then_some(())?;
        let conditions = self.facts.conditions(self.id, block)?.into_iter();
        conditions
            .map(|(test, outcome)| Some((self.node(test).filter(|node| !node.traits.guessed)?, outcome)))
            .collect()
    }

    /// The step of a counter that lives in memory, such as a queue's head in its structure.
    fn step_in_memory(&self, load: Value) -> Option<i64> {
        let place = is_scalar(load).then(|| load.operand(0))?;
        let is_counter = |value: Value| value.is(Opcode::LLVMLoad) && value.operand(0) == place;
        let stores = self.facts.loops.all[self.id].instructions();
        let mut stores = stores.filter(|store| store.is(Opcode::LLVMStore) && store.operand(1) == place);
        stores.find_map(|store| self.usual_step(store.operand(0), &is_counter))
    }

    fn inner_test(&mut self, inner: LoopId) -> Option<Condition> {
        let a_loop = &self.facts.loops.all[inner];
        let latch = a_loop.form?.1;
        let test = self
            .node(latch.terminator().condition()?)
            .filter(|test| test.traits.inner && !test.traits.unproved)?;
        Some((test, latch.successors()[0] == a_loop.header))
    }
}

/// Whether a value is `wanted` on some path through so many phis.
fn may_be(value: Value, wanted: Value, joins: u32) -> bool {
    value == wanted
        || (joins > 0 && value.incoming().into_iter().any(|(it, _)| may_be(it, wanted, joins - 1)))
}

/// Whether a value is a sum of `counter` and something else.
fn adds_to(value: Value, counter: Value) -> bool {
    value.is(Opcode::LLVMAdd) && value.operands().contains(&counter)
}

fn is_scalar(value: Value) -> bool {
    value.ty().is_pointer() || value.ty().bits().is_some_and(|bits| bits <= 64)
}

/// What a constant, or a truth value that counts as one, may be.
fn increments(value: Value) -> Option<Vec<i64>> {
    let truth = || value.operand(0).ty().bits() == Some(1);
    match value.opcode() {
        Some(Opcode::LLVMZExt) if truth() => Some(vec![0, 1]),
        Some(Opcode::LLVMSExt) if truth() => Some(vec![0, -1]),
        _ => value.as_integer().map(|constant| vec![constant]),
    }
}
