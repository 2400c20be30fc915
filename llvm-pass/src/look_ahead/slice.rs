//! Finds the values that lead to an address in a later iteration of a loop.

use std::collections::HashMap;

use super::expression::{Condition, Expression, Id, Motion, Node, Op, Start};
use super::recurrence::Recurrence;
use crate::facts::{self, Facts, base_of, in_one_array, stores_beside};
use crate::ir::{Block, Opcode, Step, Value};
use crate::loops::LoopId;

/// A longer computation costs more than the miss that it hides.
const MOST_VALUES: usize = 96;
/// Each level needs the distance of all those below it on top of its own.
const DEEPEST: u32 = 4;
/// Enough for an append that stands behind a condition in an inner loop.
const MOST_JOINS: u32 = 5;
/// The most other starts of one address. Enough for a partition into three.
const MOST_STARTS: usize = 2;

const VARIES: Motion = Motion { varies: true, inner: false, irregular: false, skips: false, depth: 0 };
const JUMPS: Motion = Motion { irregular: true, ..VARIES };

/// The way to `address`, if it moves in loop `id`. Given an `inner` loop, it goes through that loop's iterations too.
pub fn slice(
    facts: &Facts,
    address: Value,
    id: LoopId,
    is_sure: bool,
    inner: Option<LoopId>,
) -> Option<Expression> {
    Slicer { is_sure, inner, ..Slicer::new(facts, id) }.finish(address, Start::Ahead)
}

/// Where a loop puts a new element into a place and then looks at that place again, as a partition does, the address
/// comes from wherever the new elements do.
pub fn refills(facts: &Facts, ahead: &Expression) -> Vec<Expression> {
    let id = ahead.in_loop;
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
        let mut slicer = Slicer::new(facts, id);
        let instead = slicer.node(source).filter(|&node| slicer.nodes[node].motion.varies)?;
        slicer.known.insert(load, Some(instead));
        slicer.finish(ahead[ahead.address].source, Start::Refill(source))
    };
    let is_first = |node: &&Node| matches!(node.op, Op::Load) && node.motion.depth == 1;
    let may_stay = ahead.needed().filter(is_first).filter(|load| !ahead[load.operands[0]].is_exact);
    may_stay.flat_map(|load| sources(load.source)).filter_map(way).take(MOST_STARTS).collect()
}

/// Where a loop adds to the queue that it reads, an address that follows from an element alone is known as soon as
/// that element is stored.
pub fn enqueues(facts: &Facts, address: Value, id: LoopId) -> Vec<Expression> {
    let a_loop = &facts.loops.all[id];
    let stores = |dequeue: Value| {
        // One that moves an element within the array, as in a heap, adds none.
        let is_new = move |element: Value| element.ty() == dequeue.ty() && !in_one_array(element, dequeue);
        let adds = move |store: &Value| stores_beside(*store, dequeue) && is_new(store.operand(0));
        a_loop.instructions().filter(adds).map(move |store| (store, dequeue))
    };
    let way = |(store, dequeue): (Value, Value)| {
        let mut slicer = Slicer::new(facts, id);
        let element = slicer.add(Node::new(store.operand(0), Op::Present, Vec::new(), JUMPS));
        slicer.known.insert(dequeue, Some(element));
        let way = slicer.finish(address, Start::Enqueue { store, dequeue })?;
        let follows = |node: &Node| matches!(node.op, Op::Present | Op::Compute) || !node.motion.moves();
        let needs_nothing_else = way.needed().all(follows);
        needs_nothing_else.then_some(way)
    };
    let mut slicer = Slicer::new(facts, id);
    if !a_loop.is_counted && a_loop.form.is_some() {
        slicer.node(address);
    }
    let is_element = |load: &Value| {
        load.is_simple_load() && load.operand(0).without_constant_offsets().0 != base_of(load.operand(0))
    };
    let dequeues = slicer.nodes.iter().filter(|node| !node.operands.is_empty()).map(|node| node.source);
    dequeues.filter(is_element).flat_map(stores).filter_map(way).take(MOST_STARTS).collect()
}

struct Slicer<'a> {
    facts: &'a Facts<'a>,
    id: LoopId,
    /// See [`Expression::is_sure`].
    is_sure: bool,
    inner: Option<LoopId>,
    nodes: Vec<Node>,
    /// A value of the loop maps to none while it is being sliced, which cuts off cycles.
    known: HashMap<Value, Option<Id>>,
}

impl<'a> Slicer<'a> {
    fn new(facts: &'a Facts<'a>, id: LoopId) -> Self {
        Self { facts, id, is_sure: false, inner: None, nodes: Vec::new(), known: HashMap::new() }
    }

    fn finish(mut self, address: Value, start: Start) -> Option<Expression> {
        let address = self.node(address)?;
        let motion = Some(self.nodes[address].motion).filter(|it| it.varies && it.depth <= DEEPEST)?;
        let inner_test = self.inner.filter(|_| motion.inner).and_then(|inner| self.inner_test(inner));
        Some(Expression {
            in_loop: self.id,
            is_sure: self.is_sure,
            start,
            nodes: self.nodes,
            address,
            inner_test,
        })
    }

    fn add(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// A node that moves as its operands do.
    fn of(&self, source: Value, op: Op, operands: Vec<Id>) -> Node {
        let motion = operands.iter().fold(Motion::default(), |all, &it| all.with(self.nodes[it].motion));
        Node::new(source, op, operands, motion)
    }

    fn node(&mut self, source: Value) -> Option<Id> {
        if !self.facts.loops.computes(self.id, source) {
            return Some(self.add(self.of(source, Op::Fixed, Vec::new())));
        }
        if let Some(&known) = self.known.get(&source) {
            return known;
        }
        if self.known.len() >= MOST_VALUES {
            return None;
        }
        self.known.insert(source, None);
        let node = match source.opcode()? {
            Opcode::LLVMPHI => self.phi(source),
            Opcode::LLVMLoad => self.load(source),
            _ => self.operation(source),
        }?;
        let id = self.add(node);
        self.known.insert(source, Some(id));
        Some(id)
    }

    fn operation(&mut self, source: Value) -> Option<Node> {
        let is_sure_call = || facts::can_repeat_exactly(source) && self.facts.always_runs(self.id, source);
        (facts::can_repeat(source) || self.is_sure && is_sure_call()).then_some(())?;
        let operands = source.operands().into_iter().map(|it| self.node(it)).collect::<Option<_>>()?;
        let mut node = self.of(source, Op::Compute, operands);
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
        node.motion.irregular |= !gentle && node.motion.varies;
        Some(node)
    }

    fn phi(&mut self, source: Value) -> Option<Node> {
        let (loops, block) = (self.facts.loops, source.block()?);
        let own = loops.of(block)?;
        if loops.all[own].header != block {
            let ways: Vec<_> =
                source.incoming().into_iter().filter_map(|(value, _)| self.node(value)).collect();
            let way = ways.iter().find(|&&way| self.nodes[way].motion.varies).or(ways.first())?;
            return Some(self.of(source, Op::Join, vec![*way]));
        }
        let (preheader, latch) = loops.all[own].form?;
        let step = loops.analyses.step(source, block).filter(|_| is_scalar(source));
        if own != self.id {
            let start = self.node(source.incoming_from(preheader)?)?;
            let first = self.of(source, Op::First, vec![start]);
            return Some(match step {
                Some(Step::Constant(step)) if self.inner == Some(own) => {
                    Node { op: Op::Inner(step), motion: Motion { inner: true, ..first.motion }, ..first }
                }
                _ => first,
            });
        }
        let leaf = |op, motion| Some(Node::new(source, op, Vec::new(), motion));
        match step {
            Some(Step::Constant(step)) => return leaf(Op::Counter(Some(step)), VARIES),
            Some(Step::Invariant) if loops.analyses.can_expand(block, Some(source)) => {
                return leaf(Op::Counter(None), JUMPS);
            }
            _ => {}
        }
        let next = source.incoming_from(latch)?;
        if let Some(step) = self.usual_step(next, &|value| value == source).filter(|_| is_scalar(source)) {
            leaf(Op::UsualStep(step), VARIES)
        } else if let Some(recurrence) = Recurrence::find(loops, own, source) {
            leaf(Op::Recurrent(recurrence), JUMPS)
        } else if let Some(next) = self.node(next) {
            Some(self.of(source, Op::Carried, vec![next]))
        } else if source.ty().bits().is_some() && is_scalar(source) && adds_to(next, source) {
            leaf(Op::UsualStep(1), Motion { skips: true, ..VARIES })
        } else {
            // Such as the base of an array that the loop now and then reallocates.
            leaf(Op::UsualStep(0), Motion::default())
                .filter(|_| is_scalar(source) && may_be(next, source, MOST_JOINS))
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

    fn load(&mut self, source: Value) -> Option<Node> {
        let (pointer, _) = source.ordinary_access().filter(|&(_, size)| size <= facts::WIDEST_LOAD)?;
        source.is_simple_load().then_some(())?;
        let address = self.node(pointer)?;
        let (op, motion) = match self.nodes[address].motion {
            motion if motion.moves() => {
                (Op::Load, Motion { irregular: true, depth: motion.depth + 1, ..motion })
            }
            _ => {
                let step = self.step_in_memory(source).unwrap_or(0);
                (Op::Reload(step), Motion { varies: step != 0, ..Motion::default() })
            }
        };
        Some(Node {
            conditions: self.conditions(source.block()?),
            ..Node::new(source, op, vec![address], motion)
        })
    }

    /// The conditions under which the program will run a block.
    fn conditions(&mut self, block: Block) -> Option<Vec<Condition>> {
        self.is_sure.then_some(())?;
        let conditions = self.facts.conditions(self.id, block)?.into_iter();
        conditions.map(|(test, outcome)| Some((self.node(test)?, outcome))).collect()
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
        let test =
            self.node(latch.terminator().condition()?).filter(|&test| self.nodes[test].motion.inner)?;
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
