//! The plugins and the runtime, which build.rs placed inside this executable.

use std::path::PathBuf;

use anyhow::Result;

use super::cache;

/// A file inside this executable.
struct Embedded {
    digest: &'static str,
    contents: &'static [u8],
}

/// What clang loads, and what that loads in turn once it has checked the version.
struct Plugin {
    version: u32,
    loader: Embedded,
    body: Embedded,
}

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The LLVM versions that have a plugin, oldest first.
pub fn versions() -> impl Iterator<Item = u32> {
    PLUGINS.iter().map(|plugin| plugin.version)
}

/// The plugin for one of [`versions`], as a file.
pub fn plugin(version: u32) -> Option<Result<PathBuf>> {
    let Plugin { loader, body, .. } = PLUGINS.iter().find(|plugin| plugin.version == version)?;
    let name = format!("forerun-llvm{version}-{}.so", cache::digest((loader.digest, body.digest)));
    let body = (&*format!("{name}.body"), body.contents);
    Some(cache::files(&[body, (&name, loader.contents)]).map(|folder| folder.join(&name)))
}

/// The archive that holds the runtime of each stage, as a file.
pub fn runtime() -> Result<PathBuf> {
    cache::file(&format!("libforerun-{}.a", RUNTIME.digest), RUNTIME.contents)
}

/// A symbol that pulls one stage's runtime out of the archive.
pub fn runtime_anchor(first_stage: bool) -> Option<&'static str> {
    if first_stage { STAGE1_ANCHOR } else { STAGE2_ANCHOR }
}
