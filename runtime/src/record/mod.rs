//! Stage 1: samples the loops of a running program into a profile file.
//!
//! The program's threads send [records](event) into rings. On its own, a thread empties its ring into
//! the [file](format). Under `forerun record` the ring is [shared](live), and the recorder empties it.
//!
//! A signal handler may enter any of this code while its thread is inside it. So state is kept in
//! [words](word), where that garbles a sample at worst, and whatever needs more blocks signals.
#![cfg_attr(not(feature = "stage1"), allow(dead_code, reason = "only the C entry points reach the recorder"))]

pub mod abi;
mod call_store;
pub mod call_tree;
pub mod codec;
pub mod event;
#[cfg(feature = "stage1")]
mod exports;
mod file;
pub mod format;
mod library;
pub mod live;
mod memory;
mod modules;
mod process;
mod recording;
pub mod ring;
mod sampler;
mod schedule;
mod sender;
mod session;
mod slot;
mod threads;
pub mod word;
mod writer;
