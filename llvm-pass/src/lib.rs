//! The clang plugin. It is empty without a feature: `cargo test -p forerun-llvm-pass --features llvm19`.
//!
//! | Module | Job |
//! |---|---|
//! | `ir` | A view of LLVM, through inkwell, llvm-sys and `shim/`. What deletes code is `unsafe`. |
//! | `descriptor` | Typed access to the runtime's structures |
//! | `loops`, `sites` | Finds and describes loops and sites |
//! | `strips` | Makes the versions of a loop, and runs them in strips of iterations |
//! | `exempt` | The functions that get no code of ours |
//! | `identity` | Names and hashes a function |
//! | `instrument`, `callgraph`, `send` | Stage 1: loops, calls, and the inlined code that sends a record |
//! | `look_ahead` | Repeats an address's computation in one loop nest, for a later iteration: slice, prove, place, emit |
//! | `scout` | The same steps through searches and calls, for a batch of iterations |
//! | `allocations`, `polls` | Hook the calls of allocators and the accesses that fill tables, for huge pages |
//! | `prefetch` | Stage 2: regions, the switch between versions, and the lowering of generators |
//! | `thread_table` | Replaces our thread-local pointers in a library |
//! | `attributes` | Withdraws inferred attributes that our stores make false |
//!
//! A function is analysed first, with all that is needed noted down, and only then changed. New code keeps its values
//! in variables, which become registers at the end. Every changed module goes through LLVM's verifier.
//!
//! Each thread has one pointer for each stage and plan. In an executable it is a thread-local variable. In a library it
//! is an entry of a hash table keyed by the thread register, because `dlopen` has little room for initial-exec
//! variables and the other TLS models may call malloc. Where compiling and linking are separate commands, `-fPIC`
//! stands for a library.
#![cfg(feature = "plugin")]

#[cfg(feature = "llvm19")]
extern crate llvm_sys_191 as llvm_sys;
#[cfg(feature = "llvm20")]
extern crate llvm_sys_201 as llvm_sys;
#[cfg(feature = "llvm21")]
extern crate llvm_sys_211 as llvm_sys;
#[cfg(feature = "llvm22")]
extern crate llvm_sys_221 as llvm_sys;

mod allocations;
mod attributes;
mod callgraph;
mod counter;
mod descriptor;
mod entry;
mod exempt;
mod facts;
mod identity;
mod instrument;
mod ir;
mod look_ahead;
mod loops;
pub mod options;
mod pass;
mod polls;
mod prefetch;
mod scout;
mod send;
mod sites;
mod strips;
mod thread_table;
mod unit;

// Inside clang, LLVM is already loaded. Unit tests have to bring it.
#[cfg(test)]
#[cfg_attr(feature = "llvm19", link(name = "LLVM-19"))]
#[cfg_attr(feature = "llvm20", link(name = "LLVM-20"))]
#[cfg_attr(feature = "llvm21", link(name = "LLVM-21"))]
#[cfg_attr(feature = "llvm22", link(name = "LLVM-22"))]
unsafe extern "C" {}
