//! Stage 1: samples the loops of a running program into a profile file.

pub mod abi;
