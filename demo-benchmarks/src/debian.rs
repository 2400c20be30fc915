//! Fetches upstream sources through apt, from the archives that the machine already uses.
//!
//! apt gets source lists and state of its own, so this needs no root and changes no configuration.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell;
use crate::workshop::{Workshop, cached, entries};

/// A Debian source package. Only its upstream archive is used, without Debian's patches.
#[derive(Hash)]
pub struct Package {
    pub name: &'static str,
    /// A shell command, run once in the unpacked source, that generates its headers.
    pub configure: &'static str,
}

/// The folder with the package's configured source.
pub fn source(workshop: &Workshop, package: &Package) -> Result<PathBuf> {
    let download = workshop.cache("downloads").join(package.name);
    cached(&download, package.name, || {
        eprintln!("downloading the source package {}", package.name);
        let state = workshop.cache("apt");
        cached(&state, (), || update_lists(&state))?;
        shell::run(apt_get(&state).args(["source", "--tar-only", package.name]).current_dir(&download))
            .with_context(|| {
                format!("cannot download it; if apt's lists are old, remove {}", state.display())
            })?;
        Ok(())
    })?;

    let tree = workshop.cache("sources").join(package.name);
    cached(&tree, package, || {
        let archive = entries(&download)?
            .into_iter()
            .find(|path| path.file_name().is_some_and(|name| name.to_string_lossy().contains(".orig.tar.")))
            .with_context(|| format!("{} holds no upstream archive", download.display()))?;
        shell::run(
            Command::new("tar").args(["--strip-components=1", "-xf"]).arg(archive).current_dir(&tree),
        )?;
        shell::run(Command::new("sh").args(["-c", package.configure]).current_dir(&tree))?;
        Ok(())
    })?;
    Ok(tree)
}

fn update_lists(state: &Path) -> Result<()> {
    let format = "$(ORIGIN)|$(REPO_URI) $(RELEASE) $(COMPONENT)";
    let targets = shell::stdout(Command::new("apt-get").args([
        "indextargets",
        "--format",
        format,
        "Identifier: Packages",
    ]))?;
    let list = source_list(&targets);
    ensure!(!list.is_empty(), "apt knows no Debian or Ubuntu archive; run `apt-get update` as root");
    fs::write(state.join("sources.list"), list)?;
    for folder in ["lists/partial", "sources.list.d", "cache"] {
        fs::create_dir_all(state.join(folder))?;
    }
    shell::run(apt_get(state).args(["update", "--error-on=any"]))?;
    Ok(())
}

/// A `deb-src` line for each of the distribution's own archives.
fn source_list(targets: &str) -> String {
    let archives: BTreeSet<_> = targets.lines().filter_map(|line| line.split_once('|')).collect();
    let line = |(origin, archive): (&str, &str)| {
        let keys = format!("/usr/share/keyrings/{}-archive-keyring.gpg", origin.to_lowercase());
        matches!(origin, "Debian" | "Ubuntu").then(|| format!("deb-src [signed-by={keys}] {archive}\n"))
    };
    archives.into_iter().filter_map(line).collect()
}

fn apt_get(state: &Path) -> Command {
    let mut command = Command::new("apt-get");
    for (option, path) in [
        ("Dir::Etc::SourceList", "sources.list"),
        ("Dir::Etc::SourceParts", "sources.list.d"),
        ("Dir::State::Lists", "lists"),
        ("Dir::Cache", "cache"),
    ] {
        command.arg("-o").arg(format!("{option}={}", state.join(path).display()));
    }
    command
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists_each_archive_of_the_distribution_once() {
        let targets = "Debian|file:/mirror stable main\nVendor|file:/vendor all main\nDebian|file:/mirror stable main\n";
        assert_eq!(
            super::source_list(targets),
            "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] file:/mirror stable main\n"
        );
    }
}
