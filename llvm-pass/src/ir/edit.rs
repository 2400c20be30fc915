//! Changes existing code, partly through shim/transform.cpp and shim/extract.cpp.

use std::collections::HashMap;
use std::ffi::{CStr, c_char};
use std::ptr;

use llvm_sys::LLVMAttributeFunctionIndex;
use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::handles::attribute_kind;
use super::{Block, Function, Opcode, Value, llvm};

unsafe extern "C" {
    fn forerun_clone_blocks(blocks: *const Block, count: usize, copies: *mut Block);
    fn forerun_clone_function(function: Function, suffix: *const c_char) -> Function;
    fn forerun_extract(start: Block, suffix: *const c_char) -> LLVMValueRef;
    fn forerun_split_before(instruction: Value) -> Block;
    fn forerun_split_predecessors(block: Block, from: *const Block, count: usize) -> LLVMBasicBlockRef;
    fn forerun_set_incoming(phi: Value, index: u32, value: Value, block: Block);
    fn forerun_constant_offset(address: Value, offset: *mut i64) -> bool;
    fn forerun_mark_tail_calls(function: Function);
    fn forerun_keep_rolled(branch: Value);
    fn forerun_remark(at: Value, kind: Remark, text: *const u8, length: usize);
}

/// Copies blocks, and maps each block and each instruction to its copy.
pub fn clone_blocks(blocks: &[Block]) -> (HashMap<Block, Block>, HashMap<Value, Value>) {
    let mut copies = vec![Block(ptr::null_mut()); blocks.len()];
    llvm!(forerun_clone_blocks(blocks.as_ptr(), blocks.len(), copies.as_mut_ptr()));
    let pairs = || blocks.iter().copied().zip(copies.iter().copied());
    (
        pairs().collect(),
        pairs().flat_map(|(block, copy)| block.instructions().zip(copy.instructions())).collect(),
    )
}

/// Which of clang's flags shows a remark: `-Rpass`, `-Rpass-missed` or `-Rpass-analysis`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Remark {
    Done,
    Missed,
    Analysis,
}

/// Says what was done at an instruction, or what was not, to those who asked for remarks.
pub fn remark(at: Value, kind: Remark, text: &str) {
    if at.block().is_some() {
        llvm!(forerun_remark(at, kind, text.as_ptr(), text.len()));
    }
}

impl Value {
    /// Moves this instruction and all after it to a new block, to which the old one then jumps.
    pub fn split_before(self) -> Block {
        assert!(self.block().is_some() && !self.is(Opcode::LLVMPHI));
        llvm!(forerun_split_before(self))
    }

    /// Removes an instruction that nothing uses.
    ///
    /// # Safety
    /// No copy of this handle may be used again.
    pub unsafe fn erase(self) {
        assert!(self.block().is_some() && self.users().is_empty());
        // SAFETY: it is an instruction without users, and the caller has given its handles up.
        unsafe { LLVMInstructionEraseFromParent(self.0) };
    }

    /// Replaces a global variable everywhere, and removes it.
    ///
    /// # Safety
    /// No copy of this handle may be used again, nor a handle of a constant that contains it.
    pub unsafe fn replace_global(self, new: Self) {
        assert!(!llvm!(LLVMIsAGlobalVariable(self.0)).is_null());
        // SAFETY: it is a variable, and the caller has given its handles up.
        unsafe {
            LLVMReplaceAllUsesWith(self.0, new.0);
            LLVMDeleteGlobal(self.0);
        }
    }

    /// Moves an instruction to just before another.
    fn move_before(self, other: Self) {
        assert!(self.block().is_some() && other.block().is_some());
        let location = llvm!(llvm_sys::debuginfo::LLVMInstructionGetDebugLoc(self.0));
        let builder = llvm!(LLVMCreateBuilderInContext(LLVMGetTypeContext(self.ty().0)));
        llvm!(LLVMInstructionRemoveFromParent(self.0));
        llvm!(LLVMPositionBuilderBefore(builder, other.0));
        llvm!(LLVMInsertIntoBuilderWithName(builder, self.0, c"".as_ptr()));
        llvm!(llvm_sys::debuginfo::LLVMInstructionSetDebugLoc(self.0, location));
        llvm!(LLVMDisposeBuilder(builder));
    }

    pub fn set_operand(self, index: usize, value: Self) {
        assert!(self.opcode().is_some() && self.operand(index).ty() == value.ty());
        llvm!(LLVMSetOperand(self.0, index as u32, value.0));
    }

    pub fn add_incoming(self, mut value: Self, mut block: Block) {
        assert!(self.is(Opcode::LLVMPHI) && self.ty() == value.ty());
        llvm!(LLVMAddIncoming(self.0, &mut value.0, &mut block.0, 1));
    }

    /// Makes a phi take `value` from `block` where it took anything from `old`.
    pub fn replace_incoming(self, old: Block, value: Self, block: Block) {
        for (index, _) in self.incoming().into_iter().enumerate().filter(|&(_, (_, from))| from == old) {
            llvm!(forerun_set_incoming(self, index as u32, value, block));
        }
    }

    /// The bytes that an address computation adds, if they are constant.
    pub fn constant_offset(self) -> Option<i64> {
        let mut offset = 0;
        let scalar = self.is(Opcode::LLVMGetElementPtr) && self.ty().is_pointer();
        (scalar && llvm!(forerun_constant_offset(self, &mut offset))).then_some(offset)
    }

    /// The constant that it adds to its first operand, an integer or a pointer.
    pub fn constant_step(self) -> Option<i64> {
        if self.is(Opcode::LLVMAdd) { self.operand(1).as_integer() } else { self.constant_offset() }
    }

    /// The pointer that this one is a constant number of bytes from, and that number.
    pub fn without_constant_offsets(self) -> (Self, i64) {
        let (mut root, mut sum) = (self, 0_i64);
        while let Some(offset) = root.constant_offset() {
            (root, sum) = (root.operand(0), sum.wrapping_add(offset));
        }
        (root, sum)
    }

    /// Gives an instruction empty metadata of some kind, which its copies will have too.
    pub fn set_metadata(self, name: &str) {
        assert!(self.opcode().is_some());
        let context = llvm!(LLVMGetTypeContext(self.ty().0));
        let node = llvm!(LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, ptr::null_mut(), 0)));
        llvm!(LLVMSetMetadata(self.0, self.metadata_kind(name), node));
    }

    /// Moves one kind of metadata from an instruction to another.
    pub fn pass_metadata(self, name: &str, heir: Self) {
        if self.has_metadata(name) && heir.opcode().is_some() {
            let kind = self.metadata_kind(name);
            llvm!(LLVMSetMetadata(heir.0, kind, LLVMGetMetadata(self.0, kind)));
            llvm!(LLVMSetMetadata(self.0, kind, ptr::null_mut()));
        }
    }

    /// Drops what pragmas ask of the loop that this branch closes, since clang warns if it cannot comply.
    pub fn drop_loop_hints(self) {
        if self.opcode().is_some() {
            llvm!(LLVMSetMetadata(self.0, self.metadata_kind("llvm.loop"), ptr::null_mut()));
        }
    }

    /// Forbids unrolling the loop that this branch closes.
    pub fn keep_rolled(self) {
        assert!(self.is(Opcode::LLVMBr));
        llvm!(forerun_keep_rolled(self));
    }

    pub fn set_condition(self, condition: Self) {
        assert!(self.condition().is_some_and(|old| old.ty() == condition.ty()));
        llvm!(LLVMSetCondition(self.0, condition.0));
    }

    /// Drops a function attribute from a function or a call.
    pub fn remove_attribute(self, name: &str) {
        if self.is_call() {
            llvm!(LLVMRemoveCallSiteEnumAttribute(self.0, LLVMAttributeFunctionIndex, attribute_kind(name)));
        } else if self.as_function().is_some() {
            llvm!(LLVMRemoveEnumAttributeAtIndex(self.0, LLVMAttributeFunctionIndex, attribute_kind(name)));
        }
    }
}

impl Block {
    /// Makes this block's terminator lead to `new` wherever it led to `old`. Phis are left to the caller.
    pub fn redirect(self, old: Self, new: Self) {
        for (index, _) in self.successors().into_iter().enumerate().filter(|&(_, successor)| successor == old)
        {
            llvm!(LLVMSetSuccessor(self.terminator().0, index as u32, new.0));
        }
    }

    /// Puts this block just before another in its function's list.
    pub fn move_before(self, other: Self) {
        llvm!(LLVMMoveBasicBlockBefore(self.0, other.0));
    }

    /// Moves this block, and all that only it leads to, into a new function. That fails if an exception
    /// may be caught outside them, or if they mind which frame they run in.
    ///
    /// # Safety
    /// No earlier handle of an instruction of this function may be used again. Its blocks stay.
    pub unsafe fn extract(self, suffix: &CStr) -> Option<Function> {
        // SAFETY: the caller has given up the instructions that this may delete.
        Value::new(unsafe { forerun_extract(self, suffix.as_ptr()) }).and_then(Value::as_function)
    }

    /// A new block through which these predecessors reach this one, unless an exception brings them.
    pub fn split_predecessors(self, from: &[Self]) -> Option<Self> {
        Self::new(llvm!(forerun_split_predecessors(self, from.as_ptr(), from.len())))
    }
}

impl Function {
    /// Moves the fixed-size locals to the top of the entry block, which they must stay in when it is
    /// split. Gives the first instruction after them.
    pub fn gather_locals(self) -> Value {
        let local =
            |instruction: &Value| instruction.is(Opcode::LLVMAlloca) && instruction.operand(0).is_constant();
        let rest: Vec<_> = self.entry().instructions().skip_while(local).collect();
        rest.iter().filter(|instruction| local(instruction)).for_each(|local| local.move_before(rest[0]));
        rest[0]
    }

    /// Keeps its tail calls whatever we do with the addresses of its locals. Call it before any other change.
    pub fn keep_tail_calls(self) {
        llvm!(forerun_mark_tail_calls(self));
    }

    /// Makes it call `new` wherever it calls `old`.
    pub fn redirect_calls(self, old: Self, new: Self) {
        for call in self.instructions().filter(|call| call.callee() == Some(old)) {
            call.set_operand(call.operands().len() - 1, new.value());
        }
    }

    /// A private copy, which calls itself where this function does.
    pub fn duplicate(self, suffix: &CStr) -> Self {
        let copy = llvm!(forerun_clone_function(self, suffix.as_ptr()));
        copy.redirect_calls(self, copy);
        copy
    }
}
