//! The pass that counts calls.

use llvm_sys::prelude::LLVMModuleRef;

use crate::options::Options;

/// Runs at PipelineStart, and says whether the module changed.
pub fn run(_module: LLVMModuleRef, _options: &Options) -> Result<bool, String> {
    Ok(false)
}
