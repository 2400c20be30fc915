//! The plugins and the runtime, which build.rs placed inside this executable.

use std::path::PathBuf;

use anyhow::Result;

use super::cache;

/// A file inside this executable.
pub struct Embedded {
    digest: &'static str,
    contents: &'static [u8],
}

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The LLVM versions that have a plugin, oldest first.
pub fn versions() -> impl Iterator<Item = u32> {
    PLUGINS.iter().map(|(version, _)| *version)
}

/// The plugin for one of [`versions`], as a file.
pub fn plugin(version: u32) -> Option<Result<PathBuf>> {
    let (_, plugin) = PLUGINS.iter().find(|(built_for, _)| *built_for == version)?;
    Some(cache::file(&format!("forerun-llvm{version}-{}.so", plugin.digest), plugin.contents))
}

/// The archive that holds the runtime of each stage, as a file.
pub fn runtime() -> Result<PathBuf> {
    cache::file(&format!("libforerun-{}.a", RUNTIME.digest), RUNTIME.contents)
}

/// A symbol that pulls one stage's runtime out of the archive.
pub fn runtime_anchor(first_stage: bool) -> Option<&'static str> {
    if first_stage { STAGE1_ANCHOR } else { STAGE2_ANCHOR }
}
