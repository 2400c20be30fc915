//! Names a function so that stage 2 finds it again after the tree has moved or its comments have changed.

use std::collections::HashMap;
use std::hash::Hasher;
use std::path::Path;

use fnv::FnvHasher;
use forerun_profile::program::FunctionId;

use crate::ir::{Function, Opcode, Value};

const LLVM: u32 = if cfg!(feature = "llvm19") {
    19
} else if cfg!(feature = "llvm20") {
    20
} else if cfg!(feature = "llvm21") {
    21
} else {
    22
};

/// A function's identity. Take it before anything changes the function.
pub fn identify(function: Function, source: &str) -> FunctionId {
    let unit = if function.value().is_local() { file_name(source) } else { String::new() };
    FunctionId { name: function.value().name(), unit, hash: format!("{:016x}", hash(function)) }
}

pub fn file_name(path: &str) -> String {
    Path::new(path).file_name().map_or_else(String::new, |name| name.to_string_lossy().into_owned())
}

/// The settings that a function's hash depends on, for the message when it does not match.
pub fn build(function: Function, level: &str) -> String {
    let sanitizers = ["address", "hwaddress", "memory", "thread"].into_iter();
    let sanitizers = sanitizers.filter(|name| function.has_attribute(&format!("sanitize_{name}")));
    let ubsan = function.instructions().any(|call| call.calls("__ubsan_")).then_some("undefined");
    sanitizers
        .chain(ubsan)
        .fold(format!("LLVM {LLVM} {level}"), |text, name| format!("{text} -fsanitize={name}"))
}

/// Hashes the operations and how they connect. It leaves out what `__LINE__`, `__FILE__` and `-g`
/// can change: metadata, the names of private data, and constants that are only passed along.
fn hash(function: Function) -> u64 {
    let counts = |instruction: &Value| !instruction.calls("llvm.dbg.") && !instruction.calls("__forerun_");
    let instructions: Vec<_> = function.instructions().filter(counts).collect();
    let numbers: HashMap<_, _> =
        function.arguments().into_iter().chain(instructions.iter().copied()).zip(0..).collect();
    let blocks: HashMap<_, _> = function.blocks().zip(0..).collect();
    let mut hasher = FnvHasher::default();
    let mut feed = |word: u64| hasher.write(&word.to_le_bytes());
    for instruction in instructions {
        let opcode = instruction.opcode().map_or(0, |opcode| opcode as u64);
        feed(
            opcode << 32
                | (instruction.ty().kind() as u64) << 16
                | u64::from(instruction.predicate().unwrap_or(0)),
        );
        feed(instruction.ty().bits().unwrap_or(0).into());
        let passes_along = [Opcode::LLVMPHI, Opcode::LLVMSelect, Opcode::LLVMStore, Opcode::LLVMRet];
        let computes =
            !instruction.is_call() && !passes_along.into_iter().any(|opcode| instruction.is(opcode));
        for operand in instruction.operands() {
            if let Some(&number) = numbers.get(&operand) {
                feed(number);
            } else if let Some(block) = operand.as_block() {
                feed(blocks.get(&block).copied().unwrap_or(0));
            } else if operand.as_function().is_some() || (operand.is_global() && !operand.is_local()) {
                operand.name().bytes().for_each(|byte| feed(byte.into()));
            } else {
                feed(operand.as_integer().filter(|_| computes).map_or(u64::MAX, |constant| constant as u64));
            }
        }
    }
    hasher.finish()
}
