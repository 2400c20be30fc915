//! A safe, untyped view of LLVM's IR. All of the passes' `unsafe` is in this folder.
//!
//! Invariant, on which every block here rests: a handle is made only from an object of the module
//! that the pass is running on, and is not used after that object is erased. Methods that need a
//! particular kind of value check the kind first.

mod analyses;
mod builder;
mod edit;
mod markers;
mod module;
mod registers;
mod value;

pub use analyses::{Analyses, Manager, Step};
pub use builder::{Builder, Likely, Variable};
pub use edit::{Remark, clone_blocks, remark};
pub use llvm_sys::{LLVMIntPredicate as Predicate, LLVMOpcode as Opcode};
pub use module::{Module, Word};
pub use value::{Block, Function, Type, Value};

/// Calls LLVM. The arguments must satisfy the invariant above.
macro_rules! llvm {
    ($call:expr) => {
        // SAFETY: the handles are live by this module's invariant, and the caller has checked their kinds.
        unsafe { $call }
    };
}
use llvm;
