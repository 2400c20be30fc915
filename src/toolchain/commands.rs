//! Finds commands: other people's on PATH, and our own beside this executable.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, io};

/// What a shell would run for `name`.
pub fn find(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    let name = Path::new(name.as_ref());
    let runs =
        |path: &PathBuf| path.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0);
    if name.as_os_str().as_encoded_bytes().contains(&b'/') {
        return Some(name.to_owned()).filter(runs);
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(runs)
}

/// Whether a word passes through make and a shell as it is. No quoting suits every build system.
pub fn needs_no_quoting(word: impl AsRef<OsStr>) -> bool {
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"+,-./:=@_".contains(byte) || !byte.is_ascii();
    word.as_ref().as_encoded_bytes().iter().all(plain)
}

/// The path of `forerun-cc` or `forerun-c++`.
pub fn sibling(name: &str) -> io::Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(name))
}

/// Completes a `cargo install`, which cannot make an executable with `+` in its name.
pub fn link_cxx_wrapper() -> io::Result<()> {
    let link = sibling("forerun-c++")?;
    if link.symlink_metadata().is_ok() || !sibling("forerun-cc")?.exists() {
        return Ok(());
    }
    std::os::unix::fs::symlink("forerun", link)
}
