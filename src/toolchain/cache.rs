//! Where embedded files are unpacked.
//!
//! clang runs what it finds here, so only a folder that nobody else can enter will do. A file's name
//! holds a digest of its contents and it appears by a rename, so parallel builds need no lock.

use std::ffi::CString;
use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::commands;
use crate::error::Hint;

/// A file called `name` that holds `contents`.
pub fn file(name: &str, contents: &[u8]) -> Result<PathBuf> {
    Ok(files(&[(name, contents)])?.join(name))
}

/// Puts files, given as names and contents, into the first folder that can take them all, and gives it.
pub fn files(files: &[(&str, &[u8])]) -> Result<PathBuf> {
    let mut refusals = Vec::new();
    for folder in folders() {
        match files.iter().try_for_each(|(name, contents)| unpack(&folder, name, contents)) {
            Ok(()) => return Ok(folder),
            Err(cause) => refusals.push(format!("{} ({cause})", folder.display())),
        }
    }
    Err(anyhow!("cannot unpack forerun's files into any of {}", refusals.join(", ")))
        .hint("set XDG_CACHE_HOME to a folder that you may write to and run programs from")
}

/// A short name for some contents. It is stable within one build of forerun.
pub fn digest(contents: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    contents.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn user() -> u32 {
    // SAFETY: it takes no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

fn folders() -> Vec<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let own = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    let shared = absolute("TMPDIR").into_iter().chain(["/tmp".into(), "/var/tmp".into()]);
    let shared = shared.map(|folder| folder.join(format!("forerun-{}", user())));
    own.map(|folder| folder.join("forerun")).into_iter().chain(shared).collect()
}

fn unpack(folder: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    // `forerun flags` prints these paths, and one follows -Wl, where a comma would end it.
    if !commands::needs_no_quoting(folder) || folder.as_os_str().as_bytes().contains(&b',') {
        return Err(io::Error::other("its path would need quoting"));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = fs::symlink_metadata(folder)?;
    if !metadata.is_dir() || metadata.uid() != user() || metadata.mode() & 0o077 != 0 {
        return Err(io::Error::other("it is not a folder private to you"));
    }
    if forbids_programs(folder) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    let path = folder.join(name);
    if !fs::read(&path).is_ok_and(|found| found == contents) {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents)?;
        file.persist(&path)?;
    }
    Ok(())
}

fn forbids_programs(folder: &Path) -> bool {
    let Ok(folder) = CString::new(folder.as_os_str().as_bytes()) else { return false };
    let mut mount = MaybeUninit::uninit();
    // SAFETY: the path ends in zero, and `mount` is read only after statvfs has filled it.
    unsafe {
        libc::statvfs(folder.as_ptr(), mount.as_mut_ptr()) == 0
            && mount.assume_init().f_flag & libc::ST_NOEXEC != 0
    }
}
