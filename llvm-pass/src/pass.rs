//! The pass of both stages.

use std::ffi::c_void;

use llvm_sys::prelude::LLVMModuleRef;

use crate::options::Options;

/// Runs at OptimizerEarly, and says whether the module changed.
pub fn run(
    _module: LLVMModuleRef,
    _analyses: *mut c_void,
    _level: &str,
    _options: &Options,
) -> Result<bool, String> {
    Ok(false)
}
