//! Translates a span of a function into a routine. Nothing is dropped yet but exceptions and most stores.

use std::collections::{HashMap, HashSet};
use std::hash::Hasher;

use fnv::FnvHasher;
use forerun_runtime::prefetch::scout::abi::{self, MAX_ARGUMENTS};

use super::assume;
use super::routine::{BasicBlock, BlockId, Id, Node, Op, Routine, Span};
use crate::counter::{Counter, place};
use crate::facts::{WIDEST_LOAD, around, can_repeat, has_tagged_memory};
use crate::ir::{Block, Function, Module, Opcode, Value};
use crate::loops::Loops;

/// Larger spans are not lifted, which bounds compile time.
const MOST_BLOCKS: usize = 128;
const MOST_INSTRUCTIONS: usize = 2000;
/// The bytes of a local variable that a lane copies for a callee: enough for a key of a few words.
pub const TEMPORARY_BYTES: u64 = 32;

/// Lines to prefetch.
#[derive(Clone)]
pub struct Fetch {
    /// The instructions before which they are fetched and waited for.
    pub before: Value,
    pub until: Value,
    /// The address that `lines` count from.
    pub address: Value,
    pub lines: Vec<i64>,
    pub write: bool,
    /// The site's first access.
    pub access: Value,
}

/// A routine, and the way into it from the program's code.
pub struct Lifted {
    pub routine: Routine,
    ids: HashMap<Value, Id>,
    /// The prefetch of each fetch that lies within the span.
    pub prefetches: Vec<Option<Id>>,
    pub calls: HashMap<Value, Id>,
    /// For each carried node, what the next iteration starts with.
    pub carried: Vec<(Id, Id)>,
}

struct Lifter<'a> {
    module: &'a Module,
    loops: &'a Loops,
    lifted: Lifted,
    numbers: HashMap<Block, BlockId>,
    arguments: Vec<Value>,
    /// The span's stores, in order.
    stores: Vec<Value>,
    /// For each of an iterator's pointers that lanes follow, a store to it.
    links: Vec<Value>,
    positions: HashMap<Value, usize>,
}

/// The name under which the runtime has a companion for a call's function, if it has one.
pub fn library_function(call: Value) -> Option<&'static str> {
    let callee = call.callee().filter(|callee| !callee.is_emitted())?;
    let (name, arguments) = abi::LIBRARY.into_iter().find(|(name, _)| *name == callee.value().name())?;
    let is_word = |value: &Value| value.ty().is_pointer() || value.ty().bits() == Some(64);
    let given = call.call_arguments();
    (given.len() == arguments && given.iter().all(is_word) && call.ty().bits().is_some()).then_some(name)
}

/// What a call and a function must agree on for one to run the other's companion: the types, and the processor.
pub fn signature(call_or_function: Value) -> String {
    let function = call_or_function.as_function().or_else(|| Some(call_or_function.block()?.function()));
    let (mut hasher, ty) = (FnvHasher::default(), call_or_function.signature().map(|ty| ty.text()));
    let target = function.map(|it| [c"target-cpu", c"target-features"].map(|name| it.string_attribute(name)));
    hasher.write(format!("{ty:?} {target:?}").as_bytes());
    format!("{:08x}", hasher.finish() as u32)
}

/// Whether a call may be an iterator's: a loop repeats it with the same arguments, and it may change their state.
pub fn may_iterate(loops: &Loops, span: Span, call: Value) -> bool {
    let Span::Iterations(id) = span else { return false };
    call.is_call()
        && call.block().and_then(|block| loops.of(block)) == Some(id)
        && call.may_write()
        && !call.users().is_empty()
        && call.call_arguments().iter().any(|it| it.ty().is_pointer())
        && !call.call_arguments().into_iter().chain(call.called()).any(|it| loops.computes(id, it))
}

/// Lifts a span. `follows` says which calls have a companion.
pub fn lift(
    (module, function, loops): (&Module, Function, &Loops),
    span: Span,
    fetches: &[Fetch],
    follows: &dyn Fn(Value) -> bool,
) -> Option<Lifted> {
    let order = order(function, loops, span)?;
    let instructions: Vec<_> = order.iter().flat_map(|block| block.instructions()).collect();
    (instructions.len() <= MOST_INSTRUCTIONS).then_some(())?;
    let routine = Routine { span, nodes: Vec::new(), blocks: Vec::new(), departs: false };
    let (ids, calls, carried) = Default::default();
    let mut lifter = Lifter {
        module,
        loops,
        lifted: Lifted { routine, ids, prefetches: vec![None; fetches.len()], calls, carried },
        numbers: order.iter().copied().zip(0..).collect(),
        arguments: if span.in_loop().is_none() { function.arguments() } else { Vec::new() },
        stores: instructions.iter().copied().filter(|it| it.is(Opcode::LLVMStore)).collect(),
        links: Vec::new(),
        positions: instructions.iter().copied().zip(0..).collect(),
    };
    lifter.links = lifter.cursor().map_or_else(Vec::new, |cursor| cursor.links(&lifter.stores));
    lifter.links.truncate(abi::LINKS);
    for (index, &argument) in lifter.arguments.clone().iter().enumerate() {
        let op = match span {
            _ if index >= MAX_ARGUMENTS || !lifter.fits(argument, 8) => Op::Unknown,
            Span::Body => Op::Argument(index),
            _ => Op::Fixed,
        };
        let id = lifter.add(argument, op, Vec::new(), None);
        lifter.lifted.ids.insert(argument, id);
    }
    if let Span::Calls(counter) = span {
        let carried = lifter.add(counter.load, Op::Carried, Vec::new(), None);
        let next = lifter.add(counter.load, Op::Stepped(counter.step), vec![carried], None);
        lifter.lifted.carried.push((carried, next));
    }
    let mut waits = Vec::new();
    for (number, &block) in order.iter().enumerate() {
        lifter.start_block(block);
        for instruction in block.instructions() {
            for (index, fetch) in fetches.iter().enumerate().filter(|(_, it)| it.before == instruction) {
                let (op, address) = (
                    Op::Prefetch { lines: fetch.lines.clone(), write: fetch.write },
                    lifter.id(fetch.address),
                );
                lifter.lifted.prefetches[index] =
                    Some(lifter.add(fetch.access, op, vec![address], Some(number)));
            }
            for (index, fetch) in fetches.iter().enumerate().filter(|(_, it)| it.until == instruction) {
                let Some(prefetch) = lifter.lifted.prefetches[index] else { continue };
                waits.push((fetch.access, lifter.add(fetch.access, Op::Wait, vec![prefetch], Some(number))));
            }
            lifter.translate(instruction, number, &waits, follows);
        }
        let end = block.terminator();
        let test = end.condition().or_else(|| end.is(Opcode::LLVMSwitch).then(|| end.operand(0)));
        lifter.lifted.routine.blocks[number].test = test.map(|test| lifter.id(test));
    }
    lifter.connect();
    // Where nothing is written a scout may be exact, which is worth more than being short.
    if instructions.iter().any(|it| it.may_write()) {
        assume::usual_steps(&mut lifter.lifted.routine);
        assume::no_failures(&mut lifter.lifted.routine);
    }
    lifter.lifted.routine.find_known(|_| true);
    Some(lifter.lifted)
}

/// The ways on from a block. A lane follows no exception, and no computed jump.
fn ways_on(block: Block) -> Vec<Block> {
    match block.terminator().opcode() {
        Some(Opcode::LLVMBr | Opcode::LLVMSwitch) => block.successors(),
        Some(Opcode::LLVMInvoke) => block.successors()[..1].to_vec(),
        _ => Vec::new(),
    }
}

/// The span's blocks in reverse post-order.
fn order(function: Function, loops: &Loops, span: Span) -> Option<Vec<Block>> {
    let first = match span.in_loop() {
        Some(id) => loops.all[id].form.map(|_| loops.all[id].header)?,
        None => function.entry(),
    };
    let (mut seen, mut path, mut order) = (HashSet::from([first]), vec![(first, ways_on(first))], Vec::new());
    while let Some((block, open)) = path.last_mut() {
        match open.pop() {
            Some(next) if span.in_loop().is_none_or(|id| loops.contains(id, next)) && seen.insert(next) => {
                (seen.len() <= MOST_BLOCKS).then_some(())?;
                path.push((next, ways_on(next)));
            }
            Some(_) => {}
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    Some(order)
}

impl Lifter<'_> {
    fn add(&mut self, source: Value, op: Op, operands: Vec<Id>, block: Option<BlockId>) -> Id {
        let routine = &mut self.lifted.routine;
        // Memory stands still during a batch, but for an iterator's cursor.
        let is_pure = matches!(op, Op::Fixed | Op::Compute) || (op == Op::Load && routine.span != Span::Body);
        let is_uniform = is_pure && operands.iter().all(|&it| routine.nodes[it].is_uniform);
        routine.nodes.push(Node { source, op, operands, block, is_known: false, is_uniform });
        block.into_iter().for_each(|block| routine.blocks[block].nodes.push(routine.nodes.len() - 1));
        routine.nodes.len() - 1
    }

    fn id(&mut self, value: Value) -> Id {
        if let Some(id) = self.lifted.ids.get(&value).copied() {
            return id;
        }
        let span = self.lifted.routine.span.in_loop();
        let is_outside = value.is_constant() || span.is_some_and(|id| !self.loops.computes(id, value));
        let op = if is_outside && value.ty().is_storable() { Op::Fixed } else { Op::Unknown };
        let id = self.add(value, op, Vec::new(), None);
        self.lifted.ids.insert(value, id);
        id
    }

    fn start_block(&mut self, source: Block) {
        let span = self.lifted.routine.span.in_loop();
        let inner_loop = self.loops.of(source).filter(|&id| Some(id) != span && !self.loops.all[id].is_body);
        let within = |next: Block| self.numbers.get(&next).copied().filter(|&number| number > 0);
        let mut targets: Vec<_> = ways_on(source).into_iter().map(within).collect();
        targets.resize(targets.len().max(1), None);
        self.lifted.routine.blocks.push(BasicBlock {
            source,
            inner_loop,
            nodes: Vec::new(),
            test: None,
            targets,
        });
    }

    /// Whether a value can pass to or from a companion in so many bytes.
    fn fits(&self, value: Value, bytes: u64) -> bool {
        value.ty().is_storable() && !value.ty().is_long_double() && self.module.size_of(value.ty()) <= bytes
    }

    fn translate(
        &mut self,
        source: Value,
        block: BlockId,
        waits: &[(Value, Id)],
        follows: &dyn Fn(Value) -> bool,
    ) {
        let is_plain = |value: &Value| value.ty().is_storable() && !value.ty().is_long_double();
        let (op, operands) = match source.opcode() {
            Some(Opcode::LLVMRet) if source.operands().first().is_some_and(|&it| self.fits(it, 16)) => {
                (Op::Return, vec![self.id(source.operand(0))])
            }
            Some(Opcode::LLVMStore) if self.cursor().is_some_and(|it| it.is_moved_by(source)) => {
                (Op::Move, vec![self.id(source.operand(1)), self.id(source.operand(0))])
            }
            Some(Opcode::LLVMStore) => match self.link(source.operand(1), source.operand(0)) {
                Some(index) => (Op::SetLink(index), vec![self.id(source.operand(0))]),
                None => return,
            },
            _ if self.lifted.calls.contains_key(&source) => return,
            Some(Opcode::LLVMPHI) if is_plain(&source) => match source.incoming()[..] {
                // `while ((x = next(it)))` has been rotated, and makes its call at the end of the iteration before.
                _ if block == 0 && self.next_of(source).is_some_and(follows) => {
                    let call = self.next_of(source).expect("it was just found");
                    self.translate(call, block, waits, follows);
                    let result = self.id(call);
                    self.lifted.ids.insert(source, result);
                    self.lifted.routine.departs = true;
                    return;
                }
                _ if block == 0 => (Op::Carried, Vec::new()),
                [(only, _)] => {
                    let id = self.id(only);
                    self.lifted.ids.insert(source, id);
                    return;
                }
                _ => (Op::Join(Vec::new()), Vec::new()),
            },
            // `__builtin_constant_p` of what is no constant by now, as in `std::advance`. LLVM is about to fold it.
            _ if source.calls("llvm.is.constant") && !source.operand(0).is_constant() => {
                let id = self.id(source.ty().zero());
                self.lifted.ids.insert(source, id);
                return;
            }
            Some(Opcode::LLVMLoad) if is_plain(&source) => self.load(source, waits),
            _ if is_plain(&source) && source.operands().iter().all(is_plain) && can_repeat(source) => {
                (Op::Compute, source.operands().into_iter().map(|operand| self.id(operand)).collect())
            }
            _ if source.is_call() && (follows(source) || library_function(source).is_some()) => {
                let mut operands = vec![self.id(source.called().expect("a call"))];
                for argument in source.call_arguments().into_iter().take(MAX_ARGUMENTS) {
                    operands.push(match self.fits(argument, 8) {
                        true => self.argument(argument, source, block),
                        false => self.add(argument, Op::Unknown, Vec::new(), None),
                    });
                }
                let call = self.add(source, Op::Call, operands.clone(), Some(block));
                self.lifted.calls.insert(source, call);
                // A library call's result needs all of its arguments.
                let needed = if library_function(source).is_some() { operands } else { Vec::new() };
                (if self.fits(source, 16) { Op::Result } else { Op::Unknown }, [vec![call], needed].concat())
            }
            _ => return,
        };
        let place = (op != Op::Carried).then_some(block);
        let id = self.add(source, op, operands, place);
        self.lifted.ids.insert(source, id);
    }

    /// The cursor that a companion moves on from lane to lane.
    fn cursor(&self) -> Option<Counter> {
        self.loops.cursor.filter(|_| self.lifted.routine.span == Span::Body)
    }

    /// Which of an iterator's pointers lies at an address, if it has the type of `value`.
    fn link(&self, address: Value, value: Value) -> Option<usize> {
        let is_at = |store: Value| place(store) == Some(address.without_constant_offsets());
        self.links.iter().position(|&it| is_at(it) && it.operand(0).ty() == value.ty())
    }

    /// The iterator's call that gives a phi of the header its next value.
    fn next_of(&self, phi: Value) -> Option<Value> {
        let span = self.lifted.routine.span;
        let (_, latch) = self.loops.all[span.in_loop()?].form?;
        phi.incoming_from(latch).filter(|&call| may_iterate(self.loops, span, call))
    }

    fn comes_before(&self, earlier: Value, later: Value) -> bool {
        let dominates = |(above, below)| self.loops.analyses.dominates(above, below);
        self.positions[&earlier] < self.positions[&later]
            && earlier.block().zip(later.block()).is_some_and(dominates)
    }

    fn load(&mut self, source: Value, waits: &[(Value, Id)]) -> (Op, Vec<Id>) {
        let fits = source.ordinary_access().is_some_and(|(_, size)| size <= WIDEST_LOAD);
        if !fits || !source.is_simple_load() || has_tagged_memory(source) {
            return (Op::Unknown, Vec::new());
        }
        let pointer = source.operand(0);
        let is_same = |store: &&Value| store.operand(1) == pointer && store.operand(0).ty() == source.ty();
        if let Some(store) = self.stores.iter().filter(is_same).rfind(|&&it| self.comes_before(it, source)) {
            return (Op::Forwarded, vec![self.id(store.operand(0))]);
        }
        if matches!(self.lifted.routine.span, Span::Calls(counter) if counter.is_read_by(source)) {
            return (Op::Forwarded, vec![self.lifted.carried[0].0]);
        }
        if let Some(index) = self.link(pointer, source) {
            return (Op::Link(index), Vec::new());
        }
        // What else an iterator keeps will have changed by a later lane's turn.
        if self.cursor().is_some_and(|it| !it.is_read_by(source) && it.changes_with(source, &self.stores)) {
            return (Op::Unknown, Vec::new());
        }
        if let Some(join) = self.split_by_edge(source) {
            return join;
        }
        let address = self.id(pointer);
        let other = self.loops.counters.iter().find(|it| it.is_read_by(source));
        if let (Span::Calls(first), Some(&other)) = (self.lifted.routine.span, other) {
            let block = source.block().map(|it| self.numbers[&it]);
            return (
                Op::Offset,
                vec![self.add(source, Op::Load, vec![address], block), self.moved(other, first.load)],
            );
        }
        let Routine { span, nodes, .. } = &self.lifted.routine;
        let changes = matches!(span, Span::Iterations(_)) && nodes[address].op == Op::Fixed;
        if changes && self.stores.iter().any(|store| is_same(&store)) {
            return (Op::Forwarded, vec![self.variable_in_memory(source, address)]);
        }
        let root = |access: Value| access.access().map(|(address, _)| around(address).0);
        let is_in_line = |&&(access, _): &&(Value, Id)| {
            access == source
                || (root(access) == root(source)
                    && self.positions.contains_key(&access)
                    && self.comes_before(access, source))
        };
        (
            Op::Load,
            [address].into_iter().chain(waits.iter().filter(is_in_line).map(|&(_, wait)| wait)).collect(),
        )
    }

    /// LLVM sinks the loads of two branches into one load of a phi. This undoes that, if one of them read a link.
    fn split_by_edge(&mut self, load: Value) -> Option<(Op, Vec<Id>)> {
        let (pointer, block) = (load.operand(0), load.block()?);
        let first = block.instructions().into_iter().find(|it| !it.is(Opcode::LLVMPHI));
        (first == Some(load) && pointer.block() == Some(block)).then_some(())?;
        let edge = |(address, from): (Value, Block)| {
            let number = self.numbers.get(&from).copied().filter(|&it| it < self.numbers[&block])?;
            let link = self.link(address, load);
            // The load moves to the end of that block, so the program must be sure to come here next.
            (link.is_some() || from.successors() == [block]).then_some((number, address, link))
        };
        let edges: Vec<_> = pointer.incoming().into_iter().map(edge).collect::<Option<_>>()?;
        edges.iter().any(|(.., link)| link.is_some()).then_some(())?;
        let read = |(from, address, link): (BlockId, Value, Option<usize>)| {
            let (op, operands) = match link {
                Some(index) => (Op::Link(index), Vec::new()),
                None => (Op::Load, vec![self.id(address)]),
            };
            (from, self.add(load, op, operands, Some(from)))
        };
        let (blocks, values) = edges.into_iter().map(read).unzip();
        Some((Op::Join(blocks), values))
    }

    /// How far a lane's call finds a counter from where it is when the scout runs, which is behind `start`.
    fn moved(&mut self, counter: Counter, start: Value) -> Id {
        let has_moved = self.stores.iter().any(|&it| counter.is_moved_by(it) && self.comes_before(it, start));
        let first = self.module.number(if has_moved { counter.step.wrapping_neg() } else { 0 });
        let moved = self.add(first, Op::Carried, Vec::new(), None);
        let next = self.add(first, Op::Stepped(counter.step), vec![moved], None);
        self.lifted.carried.push((moved, next));
        moved
    }

    /// The carried node for a place that the loop reads and then writes, such as a queue's head in its structure.
    fn variable_in_memory(&mut self, load: Value, address: Id) -> Id {
        let is_it = |node: &Node| {
            node.op == Op::Carried && node.operands == [address] && node.source.ty() == load.ty()
        };
        let known = self.lifted.routine.nodes.iter().position(is_it);
        known.unwrap_or_else(|| self.add(load, Op::Carried, vec![address], None))
    }

    /// An argument. If it points to a local variable that the span has just filled, each lane needs its own.
    fn argument(&mut self, argument: Value, call: Value, block: BlockId) -> Id {
        let field = |&store: &Value| {
            let ((root, offset), (_, size)) =
                (store.operand(1).without_constant_offsets(), store.ordinary_access()?);
            let is_field = root == argument && (0..=TEMPORARY_BYTES as i64 - size as i64).contains(&offset);
            (is_field && self.comes_before(store, call)).then(|| (offset as u64, store.operand(0)))
        };
        let stores = self.stores.iter().filter(|_| argument.is(Opcode::LLVMAlloca));
        let (offsets, values): (Vec<_>, Vec<_>) = stores.filter_map(field).unzip();
        if offsets.is_empty() {
            return self.id(argument);
        }
        let operands = values.into_iter().map(|value| self.id(value)).collect();
        self.add(argument, Op::Temporary(offsets), operands, Some(block))
    }

    /// Fills in what refers to later nodes: the joins, the carried values, and the stores of an iterator.
    fn connect(&mut self) {
        let latch = self.lifted.routine.span.in_loop().and_then(|id| Some(self.loops.all[id].form?.1));
        for id in 0..self.lifted.routine.nodes.len() {
            let Node { source, ref op, .. } = self.lifted.routine.nodes[id];
            if matches!(op, Op::Join(_)) && source.is(Opcode::LLVMPHI) {
                let ways = source
                    .incoming()
                    .into_iter()
                    .filter_map(|(value, from)| Some((*self.numbers.get(&from)?, value)));
                let (blocks, values): (_, Vec<_>) = ways.unzip();
                let operands = values.into_iter().map(|value| self.id(value)).collect();
                let node = &mut self.lifted.routine.nodes[id];
                (node.op, node.operands) = (Op::Join(blocks), operands);
            } else if let (Op::Carried, Some(latch)) = (op, latch) {
                let is_same = |store: &&Value| {
                    store.operand(1) == source.operand(0) && store.operand(0).ty() == source.ty()
                };
                let next = match source.is(Opcode::LLVMPHI) {
                    true => source.incoming_from(latch),
                    false => {
                        let always_runs = |store: &&Value| {
                            store.block().is_some_and(|it| self.loops.analyses.dominates(it, latch))
                        };
                        self.stores
                            .iter()
                            .filter(is_same)
                            .max_by_key(always_runs)
                            .map(|store| store.operand(0))
                    }
                };
                let next = self.id(next.expect("the loop has a latch, or a store to the place"));
                self.lifted.carried.push((id, next));
            } else if *op == Op::Load && self.cursor().is_some_and(|it| it.is_read_by(source)) {
                self.depend_on_all(id, Op::Move);
            } else if let Op::Link(index) = *op {
                self.depend_on_all(id, Op::SetLink(index));
            }
        }
    }

    fn depend_on_all(&mut self, reader: Id, writer: Op) {
        let routine = &mut self.lifted.routine;
        let writers = Vec::from_iter(routine.steps().filter(|(_, node)| node.op == writer).map(|(id, _)| id));
        routine.nodes[reader].operands.extend(writers);
    }
}
