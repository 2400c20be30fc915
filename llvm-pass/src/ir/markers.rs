//! Calls that hold a place in the code while the optimiser works around them.

use std::ffi::CStr;

use llvm_sys::LLVMAttributeFunctionIndex;
use llvm_sys::core::*;
use llvm_sys::prelude::{LLVMAttributeRef, LLVMContextRef};

use super::handles::{attribute_kind, text};
use super::{Block, Builder, Function, Module, Value, llvm};

/// `memory(inaccessiblemem: readwrite)`, which has had this encoding since LLVM 16.
const ONLY_INACCESSIBLE_MEMORY: u64 = 0b1100;

fn context(value: Value) -> LLVMContextRef {
    llvm!(LLVMGetTypeContext(value.ty().0))
}

fn attribute(holder: Value, name: &str, value: u64) -> LLVMAttributeRef {
    llvm!(LLVMCreateEnumAttribute(context(holder), attribute_kind(name), value))
}

impl Module {
    /// Keeps a text in the module for a later pass.
    pub fn leave_note(&self, name: &CStr, note: &str) {
        let context = llvm!(LLVMGetModuleContext(self.raw()));
        let mut string = llvm!(LLVMMDStringInContext2(context, note.as_ptr().cast(), note.len()));
        let node = llvm!(LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, &mut string, 1)));
        llvm!(LLVMAddNamedMetadataOperand(self.raw(), name.as_ptr(), node));
    }

    /// The text that was left under a name.
    pub fn note(&self, name: &CStr) -> Option<String> {
        let (mut node, mut string, mut length) = (std::ptr::null_mut(), std::ptr::null_mut(), 0);
        (llvm!(LLVMGetNamedMetadataNumOperands(self.raw(), name.as_ptr())) == 1).then_some(())?;
        llvm!(LLVMGetNamedMetadataOperands(self.raw(), name.as_ptr(), &mut node));
        (llvm!(LLVMGetMDNodeNumOperands(node)) == 1).then_some(())?;
        llvm!(LLVMGetMDNodeOperands(node, &mut string));
        let start = llvm!(LLVMGetMDString(string, &mut length));
        (!start.is_null()).then(|| text(start, length as usize))
    }
}

impl Builder {
    /// Calls a function that runs exactly where it stands, but touches none of the program's memory and
    /// costs nothing to the inliner. Its name starts with `__forerun_marker_`.
    pub fn marker(&self, module: &Module, name: &CStr, argument: Value) {
        let context = context(argument);
        let marker =
            Value::new(llvm!(LLVMGetNamedFunction(module.raw(), name.as_ptr()))).unwrap_or_else(|| {
                let ty = llvm!(LLVMFunctionType(LLVMVoidTypeInContext(context), &mut argument.ty().0, 1, 0));
                let marker = Value(llvm!(LLVMAddFunction(module.raw(), name.as_ptr(), ty)));
                let promises = ["nounwind", "willreturn", "nosync", "nofree", "nocallback", "norecurse"]
                    .map(|name| (name, 0));
                for (name, value) in promises.into_iter().chain([("memory", ONLY_INACCESSIBLE_MEMORY)]) {
                    llvm!(LLVMAddAttributeAtIndex(
                        marker.0,
                        LLVMAttributeFunctionIndex,
                        attribute(marker, name, value)
                    ));
                }
                marker
            });
        let call = self.call(Function(marker.0), &[argument]);
        let key = "call-inline-cost";
        let free = llvm!(LLVMCreateStringAttribute(
            context,
            key.as_ptr().cast(),
            key.len() as u32,
            c"0".as_ptr(),
            1
        ));
        llvm!(LLVMAddCallSiteAttribute(call.0, LLVMAttributeFunctionIndex, free));
    }

    /// Asks for the right to write a cache line. For x86, LLVM makes that of [`Self::prefetch`] only under
    /// a flag such as `-march`, although every processor since 2006 takes the instruction.
    pub fn claim_line(&self, module: &Module, mut pointer: Value) {
        if !module.target().starts_with("x86_64") {
            return self.prefetch(pointer, true);
        }
        let (code, constraints) = ("prefetchw $0", "*m");
        let ty = llvm!(LLVMFunctionType(LLVMVoidTypeInContext(context(pointer)), &mut pointer.ty().0, 1, 0));
        let assembly = llvm!(LLVMGetInlineAsm(
            ty,
            code.as_ptr().cast(),
            code.len(),
            constraints.as_ptr().cast(),
            constraints.len(),
            1,
            0,
            llvm_sys::LLVMInlineAsmDialect::LLVMInlineAsmDialectATT,
            0
        ));
        let call = llvm!(LLVMBuildCall2(self.raw, ty, assembly, &mut pointer.0, 1, c"".as_ptr()));
        llvm!(LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, attribute(pointer, "nounwind", 0)));
        let pointee =
            llvm!(LLVMCreateTypeAttribute(context(pointer), attribute_kind("elementtype"), self.word.0));
        llvm!(LLVMAddCallSiteAttribute(call, 1, pointee));
    }

    /// The value that depends on the way into the current block, which must be empty.
    pub fn join(&self, ways: &[(Value, Block)]) -> Value {
        let phi = Value(llvm!(LLVMBuildPhi(self.raw, ways[0].0.ty().0, c"".as_ptr())));
        ways.iter().for_each(|&(value, block)| phi.add_incoming(value, block));
        phi
    }
}

impl Value {
    /// Replaces an instruction everywhere, and removes it.
    ///
    /// # Safety
    /// No copy of this handle may be used again.
    pub unsafe fn replace_instruction(self, new: Self) {
        assert_eq!(self.ty(), new.ty());
        llvm!(LLVMReplaceAllUsesWith(self.0, new.0));
        // SAFETY: the caller has given its handles up.
        unsafe { self.erase() };
    }

    /// Gives a call a number, which its copies will have too.
    pub fn set_tag(self, name: &CStr, number: usize) {
        assert!(self.is_call());
        let (digits, bytes) = (number.to_string(), name.count_bytes() as u32);
        let tag = llvm!(LLVMCreateStringAttribute(
            context(self),
            name.as_ptr(),
            bytes,
            digits.as_ptr().cast(),
            digits.len() as u32
        ));
        llvm!(LLVMAddCallSiteAttribute(self.0, LLVMAttributeFunctionIndex, tag));
    }

    /// The number that [`Self::set_tag`] gave.
    pub fn tag(self, name: &CStr) -> Option<usize> {
        self.is_call().then_some(())?;
        let (bytes, mut length) = (name.count_bytes() as u32, 0);
        let tag =
            llvm!(LLVMGetCallSiteStringAttribute(self.0, LLVMAttributeFunctionIndex, name.as_ptr(), bytes));
        (!tag.is_null())
            .then(|| text(llvm!(LLVMGetStringAttributeValue(tag, &mut length)), length as usize))?
            .parse()
            .ok()
    }

    /// An instruction that runs just when a call has returned. For an invoke, this adds a block.
    pub fn behind_call(self) -> Option<Self> {
        let block = self.block()?;
        self.next().or_else(|| Some(block.successors()[0].split_predecessors(&[block])?.terminator()))
    }

    /// Forbids inlining at this call.
    pub fn keep_as_call(self) {
        assert!(self.is_call());
        self.remove_attribute("alwaysinline");
        llvm!(LLVMAddCallSiteAttribute(self.0, LLVMAttributeFunctionIndex, attribute(self, "noinline", 0)));
    }

    /// Whether it is a call that may run a function, as any that touches memory is taken to.
    pub fn may_run_a_function(self) -> bool {
        let is_assembly = || !llvm!(LLVMIsAInlineAsm(LLVMGetCalledValue(self.0))).is_null();
        let is_note = ["llvm.lifetime.", "llvm.assume"].into_iter().any(|name| self.calls(name));
        self.is_call() && !is_note && (self.touches_memory() || !(self.calls("llvm.") || is_assembly()))
    }

    /// Whether it is a call that can return a second time, as `setjmp` does.
    pub fn returns_twice(self) -> bool {
        let kind = attribute_kind("returns_twice");
        self.is_call()
            && (!llvm!(LLVMGetCallSiteEnumAttribute(self.0, LLVMAttributeFunctionIndex, kind)).is_null()
                || self.callee().is_some_and(|callee| callee.has_attribute("returns_twice"))
                || self.calls("llvm.eh.sjlj.setjmp"))
    }
}

impl Function {
    /// Keeps its frame its own, even in a link-time optimisation.
    pub fn forbid_inlining(self) {
        self.value().remove_attribute("alwaysinline");
        llvm!(LLVMAddAttributeAtIndex(
            self.0,
            LLVMAttributeFunctionIndex,
            attribute(self.value(), "noinline", 0)
        ));
    }
}
