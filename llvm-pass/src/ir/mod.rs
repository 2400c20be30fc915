//! An untyped view of LLVM's IR. Every call of LLVM is in this folder.
//!
//! Invariant: a handle (`Value`, `Block`, `Function`) leads to a live object of the module that the pass runs on.
//! Handles are only made from what LLVM returns, and the module outlives the pass. So only deletion can break the
//! invariant, and every method that deletes an object of the program is `unsafe`. Methods that need a particular
//! kind of value check the kind first.

mod analyses;
mod builder;
mod calls;
mod edit;
mod function;
mod handles;
mod markers;
mod module;
mod registers;
mod types;
mod value;

pub use analyses::{Analyses, Manager, Step};
pub use builder::{Builder, Likely, Variable};
pub use edit::{Remark, clone_blocks, remark};
pub use handles::{Block, Function, Type, Value};
pub use llvm_sys::{LLVMIntPredicate as Predicate, LLVMOpcode as Opcode};
pub use module::{Module, Word};

/// Calls a function of LLVM that deletes no object to which a handle may lead. One that does gets an `unsafe` block
/// of its own, in an `unsafe` method.
macro_rules! llvm {
    ($call:expr) => {
        // SAFETY: the handles are live by this module's invariant, and the caller has checked their kinds.
        unsafe { $call }
    };
}
use llvm;
