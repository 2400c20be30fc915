//! What a build needs from this machine: a clang, and the plugin and runtime as files.

pub mod cache;
pub mod clang;
pub mod commands;
pub mod embedded;
