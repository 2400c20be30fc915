//! Where sources, tools and products are, and how products are cached.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf, absolute};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell;

/// The folders of one run, all absolute.
pub struct Workshop {
    /// demo-benchmarks/ in the checkout.
    pub sources: PathBuf,
    /// Where results and charts go.
    pub out: PathBuf,
    tools: PathBuf,
}

impl Workshop {
    pub fn open(tools: Option<PathBuf>, out: Option<PathBuf>) -> Result<Self> {
        let sources = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
        let out = absolute(out.unwrap_or_else(|| sources.with_file_name("target")))?;
        let tools = match tools {
            Some(tools) => absolute(tools)?,
            None => std::env::current_exe()?.with_file_name(""),
        };
        Ok(Self { sources, out, tools })
    }

    /// A place among the downloads, inputs and builds.
    pub fn cache(&self, path: impl AsRef<Path>) -> PathBuf {
        self.out.join("bench").join(path)
    }

    /// One of forerun's commands.
    pub fn tool(&self, name: &str) -> PathBuf {
        self.tools.join(name)
    }

    /// The first line of the version of the clang that forerun uses.
    pub fn clang_version(&self) -> Result<String> {
        shell::first_line(Command::new(self.tool("forerun-cc")).arg("--version"))
    }

    /// Changes whenever forerun is rebuilt.
    pub fn forerun_stamp(&self) -> Result<u64> {
        let mut times = Vec::new();
        for tool in ["forerun", "forerun-cc"].map(|name| self.tool(name)) {
            let metadata = fs::metadata(&tool).with_context(|| format!("cannot find {}", tool.display()))?;
            times.push((metadata.modified()?, metadata.len()));
        }
        Ok(digest(times))
    }
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Has `fill` make `folder` from nothing, unless it has already done so for the same `key`.
pub fn cached(folder: &Path, key: impl Hash, fill: impl FnOnce() -> Result<()>) -> Result<()> {
    let (stamp, key) = (folder.join(".stamp"), digest(key).to_string());
    if fs::read_to_string(&stamp).is_ok_and(|old| old == key) {
        return Ok(());
    }
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    fill()?;
    Ok(fs::write(stamp, key)?)
}

/// The entries of a folder, sorted.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces a file atomically.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let write = || -> Result<()> {
        let folder = path.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let mut file =
            tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
