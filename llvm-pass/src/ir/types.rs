//! Reads types, and makes their constants.

use std::ffi::CStr;

use llvm_sys::LLVMTypeKind;
use llvm_sys::core::*;

use super::{Type, Value, llvm};

impl Type {
    pub fn kind(self) -> LLVMTypeKind {
        llvm!(LLVMGetTypeKind(self.0))
    }

    /// Whether it is a pointer to ordinary memory.
    pub fn is_pointer(self) -> bool {
        self.kind() == LLVMTypeKind::LLVMPointerTypeKind && llvm!(LLVMGetPointerAddressSpace(self.0)) == 0
    }

    /// Its width, if it is an integer.
    pub fn bits(self) -> Option<u32> {
        (self.kind() == LLVMTypeKind::LLVMIntegerTypeKind).then(|| llvm!(LLVMGetIntTypeWidth(self.0)))
    }

    /// Whether it is a floating-point number, or a vector of them.
    pub fn is_floating(self) -> bool {
        use LLVMTypeKind::*;
        match self.kind() {
            LLVMVectorTypeKind | LLVMScalableVectorTypeKind => {
                Self(llvm!(LLVMGetElementType(self.0))).is_floating()
            }
            kind => matches!(
                kind,
                LLVMHalfTypeKind
                    | LLVMBFloatTypeKind
                    | LLVMFloatTypeKind
                    | LLVMDoubleTypeKind
                    | LLVMX86_FP80TypeKind
                    | LLVMFP128TypeKind
            ),
        }
    }

    /// Whether values of it can be kept in memory, in a fixed number of bytes.
    pub fn is_storable(self) -> bool {
        llvm!(LLVMTypeIsSized(self.0)) != 0 && self.kind() != LLVMTypeKind::LLVMScalableVectorTypeKind
    }

    /// Whether it is x87's number, or one that only library calls compute with.
    pub fn is_long_double(self) -> bool {
        matches!(self.kind(), LLVMTypeKind::LLVMX86_FP80TypeKind | LLVMTypeKind::LLVMFP128TypeKind)
    }

    /// As LLVM spells it.
    pub fn text(self) -> String {
        let spelled = llvm!(LLVMPrintTypeToString(self.0));
        let text = llvm!(CStr::from_ptr(spelled)).to_string_lossy().into_owned();
        llvm!(LLVMDisposeMessage(spelled));
        text
    }

    pub fn is_void(self) -> bool {
        self.kind() == LLVMTypeKind::LLVMVoidTypeKind
    }

    pub fn zero(self) -> Value {
        Value(llvm!(LLVMConstNull(self.0)))
    }

    /// The low bits of `value`, as a constant of this integer type.
    pub fn constant(self, value: u64) -> Value {
        let bits = self.bits().expect("an integer type").min(64);
        Value(llvm!(LLVMConstInt(self.0, value & (u64::MAX >> (64 - bits)), 0)))
    }
}
