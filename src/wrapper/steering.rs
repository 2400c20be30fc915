//! How `forerun optimize` steers the wrappers inside a build that it cannot edit.
//!
//! Build systems remember `CC`, so it stays the same for every stage, and the stage travels beside it.

use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

/// The flag that replaces the build's own stage; empty for a plain build.
pub const STAGE: &str = "FORERUN_OPTIMIZE_STAGE";
/// A file that receives the path of each source that is compiled, a line each.
pub const LOG: &str = "FORERUN_OPTIMIZE_LOG";

/// Notes what this command compiles, if anybody asked.
pub fn log(sources: &[OsString]) -> io::Result<()> {
    let Some(path) = std::env::var_os(LOG) else { return Ok(()) };
    let mut lines = Vec::new();
    for source in sources {
        lines.extend(std::path::absolute(source)?.as_os_str().as_bytes());
        lines.push(b'\n');
    }
    OpenOptions::new().append(true).open(path)?.write_all(&lines)
}
