//! Drives the built commands, real compilers and real processes. One module for each topic.

pub mod support;

mod usage;
