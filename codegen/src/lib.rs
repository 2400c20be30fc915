//! Describes address generators once, for the C printer, the Rust printer and the LLVM pass.

pub mod live;
pub mod routine;
#[cfg(feature = "source")]
pub mod source;
