//! Drives the built commands, real compilers and real processes. One module for each topic.

pub mod support;

mod aging;
mod browser;
mod callgraph;
mod control;
mod docs;
mod examples;
mod models;
mod nests;
mod optimize;
mod orders;
mod processes;
mod profiles;
mod rebuilds;
mod record;
mod recording;
mod report;
mod sampling;
mod toolchain;
mod usage;
mod wrapper;
