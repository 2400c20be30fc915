//! Finds a build's programs, and swaps one build's for another's.
//!
//! The benchmark command names one path, so alternating runs need alternating files at that path.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::{self, File, FileTimes};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use tempfile::TempDir;

/// The programs and shared libraries written since `start`, among `linked` and below the working folder.
///
/// The search finds those that a build renamed or copied after it linked them.
pub fn written_since(start: SystemTime, linked: Vec<PathBuf>) -> Vec<PathBuf> {
    let (mut files, mut folders) = (linked, vec![PathBuf::from(".")]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            let name = entry.file_name();
            if metadata.is_dir() && name != ".git" {
                folders.push(entry.path());
            } else if metadata.is_file()
                && (metadata.permissions().mode() & 0o111 != 0 || name.to_string_lossy().contains(".so"))
            {
                files.push(entry.path());
            }
        }
    }
    let programs = files.iter().filter(|path| is_newer(path, start) && is_elf(path));
    programs.filter_map(|path| path.canonicalize().ok()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Whether a file was written at `time` or later.
pub fn is_newer(path: &Path, time: SystemTime) -> bool {
    path.metadata().and_then(|metadata| metadata.modified()).is_ok_and(|modified| modified >= time)
}

fn is_elf(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut f| f.read_exact(&mut magic)).is_ok()
        && magic == *b"\x7fELF"
}

/// Copies of one build's programs.
pub struct Snapshot {
    copies: TempDir,
    programs: Vec<(PathBuf, SystemTime)>,
    /// The most memory that a run of them has taken.
    pub peak_bytes: Cell<u64>,
}

impl Snapshot {
    /// Copies `programs` into a new folder below `scratch`.
    pub fn take(programs: &[PathBuf], scratch: &Path) -> Result<Self> {
        let mut this =
            Self { copies: tempfile::tempdir_in(scratch)?, programs: Vec::new(), peak_bytes: Cell::new(0) };
        for (index, program) in programs.iter().enumerate() {
            fs::copy(program, this.copy(index))
                .with_context(|| format!("cannot copy {}", program.display()))?;
            this.programs.push((program.clone(), program.metadata()?.modified()?));
        }
        Ok(this)
    }

    /// Puts the programs back. They keep their age, so after an interruption make knows which are stale.
    pub fn restore(&self) -> Result<()> {
        for (index, (program, modified)) in self.programs.iter().enumerate() {
            let replace = || -> io::Result<()> {
                let _no_stop = crate::interrupt::defer();
                let file = tempfile::NamedTempFile::new_in(program.parent().unwrap_or(program))?;
                fs::copy(self.copy(index), &file)?;
                file.as_file().set_times(FileTimes::new().set_modified(*modified).set_accessed(NEVER))?;
                Ok(file.into_temp_path().persist(program)?)
            };
            replace().with_context(|| format!("cannot replace {}", program.display()))?;
        }
        Ok(())
    }

    /// Whether it is certain that nothing ran any of the programs since [`Self::restore`].
    pub fn went_unused(&self) -> bool {
        let unread = |path: &Path| path.metadata().and_then(|m| m.accessed()).is_ok_and(|time| time == NEVER);
        // Reading each ourselves shows whether its file system keeps access times at all.
        self.programs.iter().all(|(path, _)| unread(path) && is_elf(path) && !unread(path))
    }

    fn copy(&self, index: usize) -> PathBuf {
        self.copies.path().join(index.to_string())
    }
}

const NEVER: SystemTime = SystemTime::UNIX_EPOCH;
