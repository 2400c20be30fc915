//! Reads values: instructions, constants and globals.

use std::iter;

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::target::{LLVMGetModuleDataLayout, LLVMStoreSizeOfType};
use llvm_sys::{LLVMAtomicOrdering, LLVMLinkage, LLVMTypeKind};

use super::handles::text;
use super::{Block, Function, Opcode, Type, Value, llvm};

impl Value {
    pub(super) fn new(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw))
    }

    pub fn ty(self) -> Type {
        Type(llvm!(LLVMTypeOf(self.0)))
    }

    pub fn name(self) -> String {
        let mut length = 0;
        text(llvm!(LLVMGetValueName2(self.0, &mut length)), length)
    }

    /// Its opcode, if it is an instruction.
    pub fn opcode(self) -> Option<Opcode> {
        Self::new(llvm!(LLVMIsAInstruction(self.0))).map(|_| llvm!(LLVMGetInstructionOpcode(self.0)))
    }

    /// An instruction's opcode as a word, such as `add`.
    pub fn operation(self) -> String {
        self.opcode().map(|it| format!("{it:?}").replace("LLVM", "").to_lowercase()).unwrap_or_default()
    }

    pub fn is(self, opcode: Opcode) -> bool {
        self.opcode() == Some(opcode)
    }

    pub fn is_constant(self) -> bool {
        llvm!(LLVMIsConstant(self.0)) != 0
    }

    pub fn is_global(self) -> bool {
        !llvm!(LLVMIsAGlobalValue(self.0)).is_null()
    }

    /// Whether it is a global that only this module can name.
    pub fn is_local(self) -> bool {
        let local = [LLVMLinkage::LLVMInternalLinkage, LLVMLinkage::LLVMPrivateLinkage];
        self.is_global() && local.contains(&llvm!(LLVMGetLinkage(self.0)))
    }

    pub fn as_integer(self) -> Option<i64> {
        let constant =
            !llvm!(LLVMIsAConstantInt(self.0)).is_null() && self.ty().bits().is_some_and(|bits| bits <= 64);
        constant.then(|| llvm!(LLVMConstIntGetSExtValue(self.0)))
    }

    pub fn as_block(self) -> Option<Block> {
        (llvm!(LLVMValueIsBasicBlock(self.0)) != 0).then(|| Block(llvm!(LLVMValueAsBasicBlock(self.0))))
    }

    /// Whether it is another name for code: an alias, or an indirect function. Its operand is what it stands for.
    pub fn is_alias(self) -> bool {
        !llvm!(LLVMIsAGlobalAlias(self.0)).is_null() || !llvm!(LLVMIsAGlobalIFunc(self.0)).is_null()
    }

    pub fn as_function(self) -> Option<Function> {
        Self::new(llvm!(LLVMIsAFunction(self.0))).map(|_| Function(self.0))
    }

    /// The block of an instruction.
    pub fn block(self) -> Option<Block> {
        self.opcode().and_then(|_| Block::new(llvm!(LLVMGetInstructionParent(self.0))))
    }

    /// The instruction after this one.
    pub fn next(self) -> Option<Self> {
        self.opcode().and_then(|_| Self::new(llvm!(LLVMGetNextInstruction(self.0))))
    }

    /// The operands of an instruction or a constant.
    pub fn operands(self) -> Vec<Self> {
        let user = !llvm!(LLVMIsAUser(self.0)).is_null();
        let count = if user { llvm!(LLVMGetNumOperands(self.0)) as u32 } else { 0 };
        (0..count).filter_map(|index| Self::new(llvm!(LLVMGetOperand(self.0, index)))).collect()
    }

    pub fn operand(self, index: usize) -> Self {
        self.operands()[index]
    }

    pub fn users(self) -> Vec<Self> {
        let present = |link: LLVMUseRef| (!link.is_null()).then_some(link);
        iter::successors(present(llvm!(LLVMGetFirstUse(self.0))), |&link| {
            present(llvm!(LLVMGetNextUse(link)))
        })
        .map(|link| Self(llvm!(LLVMGetUser(link))))
        .collect()
    }

    /// A phi's values and their blocks; empty for anything else.
    pub fn incoming(self) -> Vec<(Self, Block)> {
        let count = if self.is(Opcode::LLVMPHI) { llvm!(LLVMCountIncoming(self.0)) } else { 0 };
        let pair = |index| {
            llvm!((Self(LLVMGetIncomingValue(self.0, index)), Block(LLVMGetIncomingBlock(self.0, index))))
        };
        (0..count).map(pair).collect()
    }

    pub fn incoming_from(self, block: Block) -> Option<Self> {
        self.incoming().into_iter().find_map(|(value, from)| (from == block).then_some(value))
    }

    /// The predicate of an integer comparison, as a number.
    pub fn predicate(self) -> Option<u32> {
        self.is(Opcode::LLVMICmp).then(|| llvm!(LLVMGetICmpPredicate(self.0)) as u32)
    }

    /// The condition of a two-way branch.
    pub fn condition(self) -> Option<Self> {
        let two_way = self.is(Opcode::LLVMBr) && llvm!(LLVMIsConditional(self.0)) != 0;
        two_way.then(|| Self(llvm!(LLVMGetCondition(self.0))))
    }

    /// Whether it is an address computation that counts in bytes.
    pub fn indexes_bytes(self) -> bool {
        self.is(Opcode::LLVMGetElementPtr)
            && Type(llvm!(LLVMGetGEPSourceElementType(self.0))).bits() == Some(8)
    }

    pub fn is_call(self) -> bool {
        matches!(self.opcode(), Some(Opcode::LLVMCall | Opcode::LLVMInvoke | Opcode::LLVMCallBr))
    }

    /// The function that a call names directly.
    pub fn callee(self) -> Option<Function> {
        self.is_call().then(|| Self(llvm!(LLVMGetCalledValue(self.0))))?.as_function()
    }

    /// What a call runs: a function, or a pointer that is computed.
    pub fn called(self) -> Option<Self> {
        self.is_call().then(|| Self(llvm!(LLVMGetCalledValue(self.0))))
    }

    /// The arguments of a call.
    pub fn call_arguments(self) -> Vec<Self> {
        let count = if self.is_call() { llvm!(LLVMGetNumArgOperands(self.0)) } else { 0 };
        self.operands().into_iter().take(count as usize).collect()
    }

    /// The type of a function, or that with which a call calls.
    pub fn signature(self) -> Option<Type> {
        match self.as_function() {
            Some(function) => Some(Type(llvm!(LLVMGlobalGetValueType(function.0)))),
            None => self.is_call().then(|| Type(llvm!(LLVMGetCalledFunctionType(self.0)))),
        }
    }

    /// Whether it calls a function whose name starts so.
    pub fn calls(self, prefix: &str) -> bool {
        self.callee().is_some_and(|callee| callee.value().name().starts_with(prefix))
    }

    /// The text of inline assembly.
    pub fn assembly(self) -> Option<String> {
        let called = self.is_call().then(|| llvm!(LLVMGetCalledValue(self.0)))?;
        Self::new(llvm!(LLVMIsAInlineAsm(called)))?;
        let mut length = 0;
        Some(text(llvm!(LLVMGetInlineAsmAsmString(called, &mut length)), length))
    }

    /// Whether it is a call that must stay just before its function's return.
    pub fn is_must_tail(self) -> bool {
        let must = llvm_sys::LLVMTailCallKind::LLVMTailCallKindMustTail;
        self.is(Opcode::LLVMCall) && llvm!(LLVMGetTailCallKind(self.0)) == must
    }

    /// The address and the type that a load, a store or an atomic update accesses.
    pub fn access(self) -> Option<(Self, Type)> {
        match self.opcode()? {
            Opcode::LLVMLoad => Some((self.operand(0), self.ty())),
            Opcode::LLVMStore => Some((self.operand(1), self.operand(0).ty())),
            Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg => {
                Some((self.operand(0), self.operand(1).ty()))
            }
            _ => None,
        }
    }

    /// The address and the size of an access to ordinary memory: not volatile, and of a fixed size.
    pub fn ordinary_access(self) -> Option<(Self, u64)> {
        let (address, ty) = self.access()?;
        let sized = ty.kind() != LLVMTypeKind::LLVMScalableVectorTypeKind;
        if !sized || !address.ty().is_pointer() || llvm!(LLVMGetVolatile(self.0)) != 0 {
            return None;
        }
        let module = llvm!(LLVMGetGlobalParent(self.block()?.function().0));
        let size = llvm!(LLVMStoreSizeOfType(LLVMGetModuleDataLayout(module), ty.0));
        (size > 0).then_some((address, size))
    }

    /// Whether it is a load that may be repeated: neither volatile nor atomic.
    pub fn is_simple_load(self) -> bool {
        self.is(Opcode::LLVMLoad)
            && self.ordinary_access().is_some()
            && llvm!(LLVMGetOrdering(self.0)) == LLVMAtomicOrdering::LLVMAtomicOrderingNotAtomic
    }

    /// Whether it is floating-point arithmetic that the compiler may round otherwise in each copy of it.
    pub fn is_relaxed_arithmetic(self) -> bool {
        use Opcode::{LLVMCall, LLVMFAdd, LLVMFDiv, LLVMFMul, LLVMFRem, LLVMFSub};
        use llvm_sys::{
            LLVMFastMathAllowContract, LLVMFastMathAllowReassoc, LLVMFastMathAllowReciprocal,
            LLVMFastMathApproxFunc,
        };
        let relaxed = LLVMFastMathAllowReassoc
            | LLVMFastMathAllowReciprocal
            | LLVMFastMathAllowContract
            | LLVMFastMathApproxFunc;
        let rounds =
            matches!(self.opcode(), Some(LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv | LLVMFRem | LLVMCall));
        rounds
            && llvm!(LLVMCanValueUseFastMathFlags(self.0)) != 0
            && llvm!(LLVMGetFastMathFlags(self.0)) & relaxed != 0
    }

    /// Whether its function is compiled on the promise that there are no NaNs or infinities, as by `-ffast-math`.
    pub fn ignores_exceptions(self) -> bool {
        self.block().is_some_and(|block| block.function().string_attribute(c"no-nans-fp-math") == "true")
    }

    /// Whether an instruction carries metadata of this kind.
    pub fn has_metadata(self, name: &str) -> bool {
        self.opcode().is_some() && !llvm!(LLVMGetMetadata(self.0, self.metadata_kind(name))).is_null()
    }

    pub(super) fn metadata_kind(self, name: &str) -> u32 {
        llvm!(LLVMGetMDKindIDInContext(
            LLVMGetTypeContext(self.ty().0),
            name.as_ptr().cast(),
            name.len() as u32
        ))
    }

    /// The file, line and column of an instruction.
    pub fn location(self) -> (String, u32, u32) {
        if self.opcode().is_none() {
            return Default::default();
        }
        let mut length = 0;
        let file = text(llvm!(LLVMGetDebugLocFilename(self.0, &mut length)), length as usize);
        (file, llvm!(LLVMGetDebugLocLine(self.0)), llvm!(LLVMGetDebugLocColumn(self.0)))
    }

    /// The calls through which an instruction was inlined, the innermost first: each one's file, line and column.
    pub fn inlined_at(self) -> Vec<(String, u32, u32)> {
        use llvm_sys::debuginfo::*;
        let present = |location: LLVMMetadataRef| (!location.is_null()).then_some(location);
        let own = self.opcode().and_then(|_| present(llvm!(LLVMInstructionGetDebugLoc(self.0))));
        let calls = iter::successors(own, |&location| present(llvm!(LLVMDILocationGetInlinedAt(location))));
        let describe = |location| {
            let (file, mut length) =
                (present(llvm!(LLVMDIScopeGetFile(LLVMDILocationGetScope(location))))?, 0);
            let name = text(llvm!(LLVMDIFileGetFilename(file, &mut length)), length as usize);
            Some((name, llvm!(LLVMDILocationGetLine(location)), llvm!(LLVMDILocationGetColumn(location))))
        };
        calls.skip(1).filter_map(describe).collect()
    }

    /// The bytes of a global constant that the linker is sure to find.
    pub fn size_of_constant(self) -> Option<u64> {
        Self::new(llvm!(LLVMIsAGlobalVariable(self.0)))
            .filter(|_| llvm!(LLVMIsGlobalConstant(self.0)) != 0)?;
        let is_weak = llvm!(LLVMGetLinkage(self.0)) == LLVMLinkage::LLVMExternalWeakLinkage;
        let ty =
            Some(Type(llvm!(LLVMGlobalGetValueType(self.0)))).filter(|ty| ty.is_storable() && !is_weak)?;
        Some(llvm!(LLVMStoreSizeOfType(LLVMGetModuleDataLayout(LLVMGetGlobalParent(self.0)), ty.0)))
    }

    /// The text of a global that holds a string.
    pub fn as_string(self) -> Option<String> {
        Self::new(llvm!(LLVMIsAGlobalVariable(self.0)))?;
        let initializer = Self::new(llvm!(LLVMGetInitializer(self.0)))?;
        Self::new(llvm!(LLVMIsAConstantDataArray(initializer.0)))?;
        let mut length = 0;
        Some(text(llvm!(LLVMGetAsString(initializer.0, &mut length)), length).trim_end_matches('\0').into())
    }
}
