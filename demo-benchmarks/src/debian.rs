//! Other people's sources, from the distribution's source packages.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::shell;
use crate::workshop::{Workshop, cached};

/// A Debian source package. Only its upstream archive is used, without Debian's patches.
#[derive(Hash)]
pub struct Package {
    pub name: &'static str,
    /// A shell command, run once in the unpacked source, that generates its headers.
    pub configure: &'static str,
}

/// The folder with the package's configured source.
pub fn source(workshop: &Workshop, package: &Package) -> Result<PathBuf> {
    let sources = workshop.cache("sources");
    let tree = sources.join(package.name);
    if !tree.exists() {
        eprintln!("downloading the source package {}", package.name);
        let mut fetch = Command::new(workshop.sources.with_file_name("scripts/fetch-source"));
        shell::run(fetch.arg(package.name).arg(sources).arg("upstream"))?;
    }
    cached(&tree.join(".configured"), package, || {
        shell::run(Command::new("sh").args(["-c", package.configure]).current_dir(&tree)).map(drop)
    })?;
    Ok(tree)
}
