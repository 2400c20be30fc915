//! What the code alone shows of loops and instructions. The proofs of look-aheads and of scouts both rest on it.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use crate::ir::{Block, Builder, Opcode, Predicate, Value};
use crate::loops::{LoopId, Loops};

/// No supported system has smaller pages.
pub const PAGE: u64 = 4096;
/// The widest load that is repeated.
pub const WIDEST_LOAD: u64 = 64;
/// Larger loops are not searched for proofs, which bounds compile time.
const MOST_BLOCKS: usize = 200;

/// The pointer that an address is a constant number of bytes from, and the least and the greatest such number.
/// They differ where a select or a phi chooses between fields, as between a node's children.
pub fn around(address: Value) -> (Value, i64, i64) {
    let (root, offset) = address.without_constant_offsets();
    let fields = |ways: &[Value]| ways.iter().map(|way| way.without_constant_offsets()).collect();
    let ways: Vec<_> = match root.operands()[..] {
        [_, left, right] if root.is(Opcode::LLVMSelect) => fields(&[left, right]),
        ref ways if root.is(Opcode::LLVMPHI) => fields(ways),
        [object, index] if root.indexes_bytes() && index.is(Opcode::LLVMSelect) => {
            let offsets = index.operands()[1..].iter().map(|it| Some((object, it.as_integer()?))).collect();
            Option::unwrap_or_default(offsets)
        }
        _ => Vec::new(),
    };
    let offsets = || ways.iter().map(|&(_, more)| offset.wrapping_add(more));
    match (ways.first(), offsets().min().zip(offsets().max())) {
        (Some(&(object, _)), Some((least, most))) if ways.iter().all(|it| it.0 == object) => {
            (object, least, most)
        }
        _ => (root, offset, offset),
    }
}

/// Whether control passes on from an instruction, and it neither maps nor unmaps memory.
pub fn is_harmless(instruction: Value) -> bool {
    // A call that writes could also make memory readable, by allocating it.
    let allocates = instruction.is_call() && !instruction.calls("llvm.") && instruction.may_write();
    instruction.always_continues() && !instruction.may_release() && !allocates
}

/// With memory tags, a read of a neighbouring object can trap although its page is readable.
pub fn has_tagged_memory(load: Value) -> bool {
    load.block().is_some_and(|block| block.function().has_attribute("sanitize_memtag"))
}

/// The pointer that an address is computed from.
pub fn base_of(address: Value) -> Value {
    let mut base = address;
    while base.is(Opcode::LLVMGetElementPtr) {
        base = base.operand(0);
    }
    base
}

/// Whether two accesses are to elements of one size, from one base or from reloads of it.
pub fn in_one_array(left: Value, right: Value) -> bool {
    let (Some((left, size)), Some((right, same))) = (left.ordinary_access(), right.ordinary_access()) else {
        return false;
    };
    let (left, right) = (base_of(left), base_of(right));
    let reloaded =
        left.is(Opcode::LLVMLoad) && right.is(Opcode::LLVMLoad) && left.operand(0) == right.operand(0);
    size == same && (left == right || reloaded)
}

/// Whether an instruction stores to another place of the array that a load reads.
pub fn stores_beside(store: Value, load: Value) -> bool {
    store.is(Opcode::LLVMStore)
        && in_one_array(store, load)
        && store.operand(1) != load.operand(0)
        && !base_of(load.operand(0)).is(Opcode::LLVMPHI)
}

/// What is proved about a function's loops.
pub struct Facts<'a> {
    pub loops: &'a Loops,
    completes: Vec<OnceCell<bool>>,
}

impl<'a> Facts<'a> {
    pub fn new(loops: &'a Loops) -> Self {
        Self { loops, completes: loops.all.iter().map(|_| OnceCell::new()).collect() }
    }

    /// Whether a loop, once entered, is sure to run all its counted iterations, with all memory that
    /// it will read readable throughout: nothing in it exits, throws, hangs, maps or unmaps.
    pub fn completes(&self, id: LoopId) -> bool {
        let a_loop = &self.loops.all[id];
        let harmless = |instruction: Value| {
            let in_inner_loop = instruction.block().and_then(|block| self.loops.of(block)) != Some(id);
            let may_spin = in_inner_loop && instruction.is(Opcode::LLVMAtomicRMW);
            is_harmless(instruction) && !may_spin
        };
        let inner = |&other: &LoopId| other != id && self.loops.encloses(id, other);
        *self.completes[id].get_or_init(|| {
            a_loop.is_counted
                && a_loop.blocks.len() <= MOST_BLOCKS
                && a_loop.instructions().all(harmless)
                && (0..self.loops.all.len())
                    .filter(inner)
                    .all(|it| self.loops.analyses.ends(self.loops.all[it].header))
                && !has_cycle(&a_loop.blocks, |from, to| self.loops.analyses.dominates(to, from))
        })
    }

    /// Whether a loop completes, and an instruction of its own runs in each of its iterations.
    pub fn always_runs(&self, id: LoopId, instruction: Value) -> bool {
        let block =
            instruction.block().filter(|&block| self.loops.of(block) == Some(id) && self.completes(id));
        block.and_then(|block| self.conditions(id, block)).is_some_and(|conditions| conditions.is_empty())
    }

    /// Whether a load reads now what it will read later, because nothing in the loop writes there.
    pub fn keeps_its_value(&self, id: LoopId, load: Value) -> bool {
        !self.loops.all[id].instructions().any(|writer| self.loops.analyses.may_overwrite(writer, load))
    }

    /// Whether an iteration may store before it comes to an instruction of its own.
    pub fn may_follow_a_store(&self, id: LoopId, instruction: Value) -> bool {
        let behind: HashSet<_> = std::iter::successors(instruction.next(), |it| it.next()).collect();
        let comes_later = |store: Value| match instruction.block().zip(store.block()) {
            Some((above, below)) if above != below => self.loops.analyses.dominates(above, below),
            _ => behind.contains(&store),
        };
        self.loops.all[id].instructions().any(|it| it.may_write() && !comes_later(it))
    }

    /// Branch outcomes under which an iteration of a completing loop is sure to reach a block, in the
    /// first iteration of any inner loop. Other ways to the block are left out, which is safe.
    pub fn conditions(&self, id: LoopId, target: Block) -> Option<Vec<(Value, bool)>> {
        let (mut block, mut conditions) = (target, Vec::new());
        while block != self.loops.all[id].header {
            let above = self.loops.analyses.immediate_dominator(block)?;
            if !self.always_leads(id, above, block) {
                let successors = above.successors();
                let condition = above.terminator().condition().filter(|_| successors.contains(&block))?;
                conditions.push((condition, successors[0] == block));
            }
            block = above;
        }
        Some(conditions)
    }

    /// Whether a block has one way in, whose branch is among its [conditions](Self::conditions). If that
    /// way leaves an inner loop, they then hold only if it is taken in the first iteration, as when a
    /// search finds its key in the first node. So the values that come along it are that iteration's.
    pub fn leaves_at_once(&self, id: LoopId, block: Block) -> bool {
        matches!(block.predecessors()[..], [from] if !self.always_leads(id, from, block))
    }

    /// Whether every path from one block meets another before a loop around that other ends or repeats.
    fn always_leads(&self, id: LoopId, from: Block, to: Block) -> bool {
        let around = self.loops.of(to).into_iter().flat_map(|inner| self.loops.outward(inner));
        let headers: Vec<_> = around.map(|it| self.loops.all[it].header).collect();
        let (mut open, mut seen) = (from.successors(), HashSet::from([to]));
        while let Some(block) = open.pop() {
            if seen.insert(block) {
                if headers.contains(&block) || !self.loops.contains(id, block) {
                    return false;
                }
                open.extend(block.successors());
            }
        }
        true
    }
}

/// Whether the blocks have a cycle among the edges that `ignored` leaves.
pub fn has_cycle(blocks: &[Block], ignored: impl Fn(Block, Block) -> bool) -> bool {
    let edges =
        |from: Block| from.successors().into_iter().filter(|&to| !ignored(from, to)).collect::<Vec<_>>();
    let mut waiting: HashMap<Block, usize> = blocks.iter().map(|&block| (block, 0)).collect();
    for to in blocks.iter().flat_map(|&block| edges(block)) {
        waiting.entry(to).and_modify(|count| *count += 1);
    }
    let mut ready: Vec<_> = blocks.iter().copied().filter(|block| waiting[block] == 0).collect();
    let mut left = blocks.len();
    while let Some(block) = ready.pop() {
        left -= 1;
        for to in edges(block) {
            if let Some(count) = waiting.get_mut(&to) {
                *count -= 1;
                ready.extend((*count == 0).then_some(to));
            }
        }
    }
    left > 0
}

fn is_division(instruction: Value) -> bool {
    use Opcode::{LLVMSDiv, LLVMSRem, LLVMUDiv, LLVMURem};
    matches!(instruction.opcode(), Some(LLVMUDiv | LLVMURem | LLVMSDiv | LLVMSRem))
        && instruction.ty().bits().is_some()
}

fn is_signed_division(instruction: Value) -> bool {
    instruction.is(Opcode::LLVMSDiv) || instruction.is(Opcode::LLVMSRem)
}

/// Whether an instruction may be repeated on any operands, by [`repeat`].
pub fn can_repeat(instruction: Value) -> bool {
    !instruction.is(Opcode::LLVMPHI)
        && !instruction.is(Opcode::LLVMAlloca)
        && !instruction.touches_memory()
        && (instruction.is_speculatable()
            || is_division(instruction)
            || (instruction.is(Opcode::LLVMCall) && only_computes(instruction, 2)))
}

/// Whether an instruction may raise a floating-point exception, unless the program has said that it ignores them.
pub fn may_raise(instruction: Value) -> bool {
    use Opcode::*;
    let is_float = |value: &Value| value.ty().is_floating();
    let computes = !matches!(
        instruction.opcode(),
        Some(LLVMBitCast | LLVMSelect | LLVMFreeze | LLVMFNeg | LLVMPHI | LLVMRet)
    );
    computes
        && (is_float(&instruction) || instruction.operands().iter().any(is_float))
        && !instruction.ignores_exceptions()
}

/// Whether a call may be repeated on the very arguments that the program is sure to give it.
pub fn can_repeat_exactly(call: Value) -> bool {
    call.is(Opcode::LLVMCall) && call.callee().is_some() && !call.touches_memory() && call.always_continues()
}

/// Whether a call returns for any arguments, having done nothing else. One that needs more of the processor than
/// its caller does may stand behind a test for that.
fn only_computes(call: Value, depth: u32) -> bool {
    let Some((function, block)) = call.callee().zip(call.block()) else { return false };
    let harmless = |instruction: Value| match instruction.opcode() {
        Some(Opcode::LLVMPHI | Opcode::LLVMBr | Opcode::LLVMRet) => true,
        _ if instruction.touches_memory() || may_raise(instruction) => false,
        _ if instruction.is_speculatable() => true,
        _ => depth > 0 && only_computes(instruction, depth - 1),
    };
    function.is_definitive()
        && function.runs_wherever(block.function())
        && function.instructions().all(harmless)
        && !has_cycle(&function.blocks().collect::<Vec<_>>(), |_, _| false)
}

/// Whether [`repeat`] on the program's own operands gives the program's own result.
pub fn repeats_exactly(instruction: Value) -> bool {
    let divisor_may_change = is_signed_division(instruction) && !instruction.is_speculatable();
    !instruction.is_relaxed_arithmetic() && !divisor_may_change
}

/// Repeats an instruction. A divisor that could trap, zero or a signed minus one, becomes one.
pub fn repeat(builder: &Builder, instruction: Value, mut operands: Vec<Value>) -> Value {
    if is_division(instruction) && !instruction.is_speculatable() {
        let divisor = builder.freeze(operands[1]);
        let one = divisor.ty().constant(1);
        let traps = if is_signed_division(instruction) {
            builder.compare(Predicate::LLVMIntULE, builder.add(divisor, one), one)
        } else {
            builder.is_zero(divisor)
        };
        operands[1] = builder.select(traps, one, divisor);
    } else if instruction.is_call() {
        let arguments = operands.iter_mut().filter(|operand| operand.opcode().is_some());
        arguments.for_each(|argument| *argument = builder.freeze(*argument));
    }
    let copy = builder.repeat(instruction, &operands);
    // Inlined by a link-time optimiser, a body could assume that garbage arguments do not overflow.
    if copy.callee().is_some() && !copy.calls("llvm.") {
        copy.keep_as_call();
    }
    copy
}
