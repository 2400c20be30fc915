//! Dominators, loops, scalar evolution and aliasing, through shim/analysis.cpp.

use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr;

use llvm_sys::prelude::*;

use super::{Block, Function, Module, Opcode, Value, llvm};

type Raw = *mut c_void;

unsafe extern "C" {
    fn forerun_analyse(function: Function, manager: Manager) -> Raw;
    fn forerun_finish_analysis(analyses: Raw, manager: Manager);
    fn forerun_loop_of(analyses: Raw, block: Block) -> Raw;
    fn forerun_loop_parent(a_loop: Raw) -> Raw;
    fn forerun_loop_header(a_loop: Raw) -> Block;
    fn forerun_loop_latch(a_loop: Raw) -> LLVMBasicBlockRef;
    fn forerun_loop_preheader(a_loop: Raw) -> LLVMBasicBlockRef;
    fn forerun_loop_is_clonable(a_loop: Raw) -> bool;
    fn forerun_loop_ends(analyses: Raw, a_loop: Raw) -> bool;
    fn forerun_immediate_dominator(analyses: Raw, block: Block) -> LLVMBasicBlockRef;
    fn forerun_step(analyses: Raw, value: Value, a_loop: Raw, step: *mut i64) -> i32;
    fn forerun_can_expand(analyses: Raw, a_loop: Raw, step_of: LLVMValueRef) -> bool;
    fn forerun_expand(analyses: Raw, a_loop: Raw, step_of: LLVMValueRef) -> LLVMValueRef;
    fn forerun_expand_start(analyses: Raw, a_loop: Raw, value: Value) -> LLVMValueRef;
    fn forerun_difference(analyses: Raw, left: Value, right: Value, difference: *mut i64) -> bool;
    fn forerun_span(analyses: Raw, pointer: Value) -> u64;
    fn forerun_may_overwrite(analyses: Raw, writer: Value, load: Value) -> bool;
    fn forerun_always_continues(instruction: Value) -> bool;
    fn forerun_is_speculatable(instruction: Value) -> bool;
    fn forerun_may_write(instruction: Value) -> bool;
    fn forerun_calls_setjmp(function: Function) -> bool;
    fn forerun_touches_memory(instruction: Value) -> bool;
    fn forerun_may_release(instruction: Value) -> bool;
    fn forerun_recursions(module: LLVMModuleRef, context: Raw, report: extern "C" fn(Raw, Function, u32));
}

/// LLVM's module analysis manager.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Manager(pub *mut c_void);

/// How a value changes from one iteration to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Constant(i64),
    /// By an amount that is fixed when the loop starts.
    Invariant,
}

/// The analyses of one function. They hold while its blocks stay as they are. A loop goes by its header.
pub struct Analyses {
    raw: Raw,
    manager: Manager,
}

impl Analyses {
    /// Analyses a function, first bringing its loops into simplified and closed form.
    pub fn new(function: Function, manager: Manager) -> Self {
        Self { raw: llvm!(forerun_analyse(function, manager)), manager }
    }

    fn raw_loop(&self, header: Block) -> Raw {
        let raw = llvm!(forerun_loop_of(self.raw, header));
        assert!(!raw.is_null(), "the block is in a loop");
        raw
    }

    fn header(raw: Raw) -> Option<Block> {
        (!raw.is_null()).then(|| llvm!(forerun_loop_header(raw)))
    }

    /// The innermost loop around a block.
    pub fn loop_of(&self, block: Block) -> Option<Block> {
        Self::header(llvm!(forerun_loop_of(self.raw, block)))
    }

    pub fn parent(&self, header: Block) -> Option<Block> {
        Self::header(llvm!(forerun_loop_parent(self.raw_loop(header))))
    }

    /// The preheader and the latch, if the loop has one of each and may be copied.
    pub fn simple_form(&self, header: Block) -> Option<(Block, Block)> {
        let raw = self.raw_loop(header);
        llvm!(forerun_loop_is_clonable(raw)).then_some(())?;
        Block::new(llvm!(forerun_loop_preheader(raw))).zip(Block::new(llvm!(forerun_loop_latch(raw))))
    }

    /// Whether the loop is sure to end, provided that it has no effects.
    pub fn ends(&self, header: Block) -> bool {
        llvm!(forerun_loop_ends(self.raw, self.raw_loop(header)))
    }

    pub fn immediate_dominator(&self, block: Block) -> Option<Block> {
        Block::new(llvm!(forerun_immediate_dominator(self.raw, block)))
    }

    pub fn dominates(&self, above: Block, below: Block) -> bool {
        std::iter::successors(Some(below), |&block| self.immediate_dominator(block))
            .any(|block| block == above)
    }

    pub fn step(&self, value: Value, header: Block) -> Option<Step> {
        let mut bytes = 0;
        match llvm!(forerun_step(self.raw, value, self.raw_loop(header), &mut bytes)) {
            0 => None,
            1 => Some(Step::Constant(bytes)),
            _ => Some(Step::Invariant),
        }
    }

    /// Whether [`Self::expand`] would succeed.
    pub fn can_expand(&self, header: Block, step_of: Option<Value>) -> bool {
        llvm!(forerun_can_expand(self.raw, self.raw_loop(header), step_of.map_or(ptr::null_mut(), |it| it.0)))
    }

    /// Computes in the preheader a value's step or, given none, how often the back edge will be taken.
    pub fn expand(&self, header: Block, step_of: Option<Value>) -> Option<Value> {
        Value::new(llvm!(forerun_expand(
            self.raw,
            self.raw_loop(header),
            step_of.map_or(ptr::null_mut(), |it| it.0)
        )))
    }

    /// Computes in the preheader what a value that has a step will be in the first iteration.
    pub fn expand_start(&self, header: Block, value: Value) -> Option<Value> {
        Value::new(llvm!(forerun_expand_start(self.raw, self.raw_loop(header), value)))
    }

    /// `left - right`, if these pointers always differ by a constant.
    pub fn difference(&self, left: Value, right: Value) -> Option<i64> {
        let mut difference = 0;
        let pointers = left.ty().is_pointer() && right.ty().is_pointer();
        (pointers && llvm!(forerun_difference(self.raw, left, right, &mut difference))).then_some(difference)
    }

    /// The most bytes that a pointer can span while its base stays the same.
    pub fn span(&self, pointer: Value) -> u64 {
        if pointer.ty().is_pointer() { llvm!(forerun_span(self.raw, pointer)) } else { u64::MAX }
    }

    /// Whether an instruction, in any iteration, may change what a load reads in any other.
    pub fn may_overwrite(&self, writer: Value, load: Value) -> bool {
        writer.opcode().is_none()
            || !load.is(Opcode::LLVMLoad)
            || llvm!(forerun_may_overwrite(self.raw, writer, load))
    }
}

impl Drop for Analyses {
    fn drop(&mut self) {
        llvm!(forerun_finish_analysis(self.raw, self.manager));
    }
}

impl Value {
    /// Whether control always passes on from this instruction: it neither throws, nor exits, nor hangs.
    pub fn always_continues(self) -> bool {
        self.opcode().is_some() && llvm!(forerun_always_continues(self))
    }

    /// Whether this instruction is harmless whatever its operands.
    pub fn is_speculatable(self) -> bool {
        self.opcode().is_some() && llvm!(forerun_is_speculatable(self))
    }

    pub fn may_write(self) -> bool {
        // A marker only claims to, so that it stays in its place. Stage 2 has none.
        self.opcode().is_some() && llvm!(forerun_may_write(self)) && !self.calls("__forerun_marker_")
    }

    pub fn touches_memory(self) -> bool {
        self.opcode().is_some() && llvm!(forerun_touches_memory(self))
    }

    /// Whether memory that was readable before this instruction may be gone after it.
    pub fn may_release(self) -> bool {
        self.opcode().is_some() && llvm!(forerun_may_release(self))
    }
}

impl Function {
    /// Whether it calls a function that may return twice.
    pub fn calls_setjmp(self) -> bool {
        llvm!(forerun_calls_setjmp(self))
    }
}

impl Module {
    /// The recursive functions. Those that call each other have the same number.
    pub fn recursions(&self) -> HashMap<Function, u32> {
        extern "C" fn report(found: Raw, function: Function, cycle: u32) {
            llvm!((*found.cast::<HashMap<Function, u32>>()).insert(function, cycle));
        }
        let mut found = HashMap::new();
        llvm!(forerun_recursions(self.raw(), (&raw mut found).cast(), report));
        found
    }
}
