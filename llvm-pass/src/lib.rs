//! The clang plugin.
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
