//! Drives the built commands, real compilers and real processes. One module for each topic.

pub mod support;

mod aging;
mod control;
mod examples;
mod models;
mod optimize;
mod orders;
mod rebuilds;
mod toolchain;
mod usage;
mod wrapper;
