//! Reads functions and their blocks.

use std::ffi::CStr;
use std::iter;

use llvm_sys::LLVMCallConv::{LLVMCCallConv, LLVMFastCallConv};
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMAttributeFunctionIndex, LLVMLinkage, LLVMTypeKind};

use super::handles::{attribute_kind, text};
use super::{Block, Function, Opcode, Value, llvm};

impl Block {
    pub(super) fn new(raw: LLVMBasicBlockRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw))
    }

    pub fn function(self) -> Function {
        Function(llvm!(LLVMGetBasicBlockParent(self.0)))
    }

    pub fn instructions(self) -> impl Iterator<Item = Value> {
        iter::successors(Value::new(llvm!(LLVMGetFirstInstruction(self.0))), |instruction| instruction.next())
    }

    pub fn phis(self) -> Vec<Value> {
        self.instructions().take_while(|instruction| instruction.is(Opcode::LLVMPHI)).collect()
    }

    /// The first instruction before which code may go.
    pub fn start(self) -> Value {
        let free =
            |instruction: &Value| !instruction.is(Opcode::LLVMPHI) && !instruction.is(Opcode::LLVMLandingPad);
        self.instructions().find(free).expect("a block ends in a terminator")
    }

    pub fn terminator(self) -> Value {
        Value::new(llvm!(LLVMGetBasicBlockTerminator(self.0))).expect("a block ends in a terminator")
    }

    pub fn successors(self) -> Vec<Self> {
        let end = self.terminator().0;
        (0..llvm!(LLVMGetNumSuccessors(end))).map(|index| Self(llvm!(LLVMGetSuccessor(end, index)))).collect()
    }

    /// One for each edge, in no fixed order.
    pub fn predecessors(self) -> Vec<Self> {
        Value(llvm!(LLVMBasicBlockAsValue(self.0))).users().into_iter().filter_map(Value::block).collect()
    }

    /// Whether a computed goto may jump here.
    pub fn has_its_address_taken(self) -> bool {
        Value(llvm!(LLVMBasicBlockAsValue(self.0))).users().into_iter().any(|user| user.opcode().is_none())
    }
}

impl Function {
    pub fn value(self) -> Value {
        Value(self.0)
    }

    pub fn blocks(self) -> impl Iterator<Item = Block> {
        let first = Block::new(llvm!(LLVMGetFirstBasicBlock(self.0)));
        iter::successors(first, |block| Block::new(llvm!(LLVMGetNextBasicBlock(block.0))))
    }

    pub fn entry(self) -> Block {
        self.blocks().next().expect("the function has a body")
    }

    pub fn instructions(self) -> impl Iterator<Item = Value> {
        self.blocks().flat_map(Block::instructions)
    }

    pub fn arguments(self) -> Vec<Value> {
        (0..llvm!(LLVMCountParams(self.0))).map(|index| Value(llvm!(LLVMGetParam(self.0, index)))).collect()
    }

    /// The file that defines it, if the module has line numbers.
    pub fn file(self) -> Option<String> {
        let mut length = 0;
        Some(text(llvm!(LLVMGetDebugLocFilename(self.0, &mut length)), length as usize))
            .filter(|file| !file.is_empty())
    }

    pub fn is_variadic(self) -> bool {
        llvm!(LLVMIsFunctionVarArg(LLVMGlobalGetValueType(self.0))) != 0
    }

    /// Whether this module's object file will hold its body.
    pub fn is_emitted(self) -> bool {
        self.blocks().next().is_some()
            && llvm!(LLVMGetLinkage(self.0)) != LLVMLinkage::LLVMAvailableExternallyLinkage
    }

    /// Whether the body that we see is the one that will run.
    pub fn is_definitive(self) -> bool {
        use LLVMLinkage::{LLVMLinkOnceAnyLinkage, LLVMWeakAnyLinkage};
        self.blocks().next().is_some()
            && !matches!(llvm!(LLVMGetLinkage(self.0)), LLVMLinkOnceAnyLinkage | LLVMWeakAnyLinkage)
    }

    /// Whether the loader calls it to choose an indirect function, which is before threads have storage.
    pub fn is_resolver(self) -> bool {
        self.value().users().into_iter().any(|user| !llvm!(LLVMIsAGlobalIFunc(user.0)).is_null())
    }

    /// Whether it uses only instructions that `other` may use too.
    pub fn runs_wherever(self, other: Self) -> bool {
        let [own, others] = [self, other].map(|function| function.string_attribute(c"target-features"));
        let allowed = |feature: &str| !feature.starts_with('+') || others.split(',').any(|it| it == feature);
        own.split(',').all(allowed)
            && self.string_attribute(c"target-cpu") == other.string_attribute(c"target-cpu")
    }

    /// An attribute such as `target-features`; empty if it has none.
    pub fn string_attribute(self, name: &CStr) -> String {
        let (index, bytes) = (LLVMAttributeFunctionIndex, name.count_bytes() as u32);
        let attribute = llvm!(LLVMGetStringAttributeAtIndex(self.0, index, name.as_ptr(), bytes));
        if attribute.is_null() {
            return String::new();
        }
        let mut length = 0;
        text(llvm!(LLVMGetStringAttributeValue(attribute, &mut length)), length as usize)
    }

    /// Whether the linker may drop it, and its private copies with it, for another module's.
    pub fn has_comdat(self) -> bool {
        !llvm!(llvm_sys::comdat::LLVMGetComdat(self.0)).is_null()
    }

    pub fn has_parameter_with(self, attribute: &str) -> bool {
        let kind = attribute_kind(attribute);
        (1..=self.arguments().len() as u32)
            .any(|at| !llvm!(LLVMGetEnumAttributeAtIndex(self.0, at, kind)).is_null())
    }

    /// Whether every back end can turn a call of it into a jump. Demanding that of any other would be fatal.
    pub fn can_be_jumped_to(self) -> bool {
        let is_usual = [LLVMCCallConv, LLVMFastCallConv]
            .map(|it| it as u32)
            .contains(&llvm!(LLVMGetFunctionCallConv(self.0)));
        let is_scalable = |value: &Value| value.ty().kind() == LLVMTypeKind::LLVMScalableVectorTypeKind;
        is_usual && !self.has_parameter_with("byval") && !self.arguments().iter().any(is_scalable)
    }

    pub fn has_attribute(self, name: &str) -> bool {
        !llvm!(LLVMGetEnumAttributeAtIndex(self.0, LLVMAttributeFunctionIndex, attribute_kind(name)))
            .is_null()
    }
}
