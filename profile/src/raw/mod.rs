//! Reads the files that stage-1 programs write, and merges them.
//!
//! Files are read twice, a few at a time: first to check them and learn their builds, then for their
//! samples. So memory does not grow with their number, and their order leaves no trace in the result.

mod builds;
mod calls;
pub(crate) mod file;
pub(crate) mod fitting;
pub(crate) mod layout;
mod marks;
mod merge;
mod reader;
pub(crate) mod run;
pub(crate) mod summary;
pub(crate) mod thread;
pub(crate) mod whole;

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use forerun_runtime::record::format::EXTENSION;
use rayon::prelude::*;

use self::builds::{Builds, Survey};
use self::layout::Descriptions;
use crate::samples::Profile;

/// Files read at one time. Each takes up to a few hundred megabytes while it is read.
const FILES_AT_ONCE: usize = 4;
/// How many files a message names.
const NAMED_FILES: usize = 5;

/// Why there is no profile.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)] // The messages explain each.
pub enum Error {
    #[error(
        "cannot read the profile folder {}: {cause}; give the folder that -fforerun-generate named, after running the program",
        path.display()
    )]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error(
        "no profile (*.{EXTENSION}) in {}; build with -fforerun-generate=FOLDER and run the program first",
        list(folders)
    )]
    Empty { folders: Vec<PathBuf> },
    #[error("no profile is usable; run the stage-1 program again\n  {}", problems.join("\n  "))]
    Unusable { problems: Vec<String> },
}

/// Merges the profiles in some folders. Each warning names a file that was left out, or a loss.
///
/// A path may also name one profile.
pub fn read(folders: &[PathBuf]) -> Result<(Profile, Vec<String>), Error> {
    let paths = find_files(folders)?;
    let descriptions = Descriptions::default();
    let mut warnings = Vec::new();
    let skip = |path: &Path, damage| format!("skipping {}: {damage}", path.display());

    let mut builds = Builds::default();
    let mut surveyed = Vec::new();
    for batch in paths.chunks(FILES_AT_ONCE) {
        let surveys: Vec<_> = batch.par_iter().map(|path| Survey::of(path, &descriptions)).collect();
        for (path, survey) in batch.iter().zip(surveys) {
            match survey {
                Ok(survey) => surveyed.push((path, builds.add(survey))),
                Err(damage) => warnings.push(skip(path, damage)),
            }
        }
    }
    let usable = builds.choose(surveyed, &mut warnings);

    let profile = Mutex::new(builds.empty_profile());
    for batch in usable.chunks(FILES_AT_ONCE) {
        let merge = |path: &&PathBuf| {
            let run = reader::read(path, &descriptions);
            run.map(|run| run.merge_into(&mut profile.lock().unwrap_or_else(PoisonError::into_inner)))
                .map_err(|damage| skip(path, damage))
                .err()
        };
        warnings.par_extend(batch.par_iter().filter_map(merge));
    }
    let profile = profile.into_inner().unwrap_or_else(PoisonError::into_inner);
    if profile.runs == 0 {
        if warnings.len() > NAMED_FILES {
            let more = warnings.split_off(NAMED_FILES).len();
            warnings.push(format!("and {more} more"));
        }
        return Err(Error::Unusable { problems: warnings });
    }
    if profile.dropped > 0 {
        warnings.push(format!("{} records were dropped because a file or a ring was full", profile.dropped));
    }
    Ok((profile, warnings))
}

/// The profiles, sorted. One file counts once, however many names it has.
fn find_files(folders: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let is_profile = |path: &Path| path.extension().is_some_and(|extension| extension == EXTENSION);
    let mut paths = Vec::new();
    for folder in folders {
        if is_profile(folder) && folder.is_file() {
            paths.push(folder.clone());
            continue;
        }
        let entries = fs::read_dir(folder).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
        let entries = entries.map_err(|cause| Error::Unreadable { path: folder.clone(), cause })?;
        paths.extend(entries.iter().map(fs::DirEntry::path).filter(|path| is_profile(path)));
    }
    paths.sort();
    let mut seen = BTreeSet::new();
    paths.retain(|path| fs::metadata(path).map_or(true, |file| seen.insert((file.dev(), file.ino()))));
    if paths.is_empty() { Err(Error::Empty { folders: folders.to_vec() }) } else { Ok(paths) }
}

/// Names the first few paths, and counts the others.
fn list(paths: &[impl AsRef<Path>]) -> String {
    let named: Vec<_> =
        paths.iter().take(NAMED_FILES).map(|path| path.as_ref().display().to_string()).collect();
    match paths.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
