//! Chooses the clang, and the plugin that fits it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};

use super::{commands, embedded};
use crate::error::Hint;

/// The LLVM versions for which forerun can be built.
const SUPPORTED: std::ops::RangeInclusive<u32> = 19..=22;

/// A compiler, perhaps behind a launcher such as ccache.
#[derive(Clone, Debug)]
pub struct Clang {
    program: PathBuf,
    arguments: Vec<OsString>,
}

impl Clang {
    /// `FORERUN_CLANG`; else `clang` if it has a plugin; else the oldest `clang-NN` that has one.
    ///
    /// The oldest, because plans belong to one LLVM version, and installing another should not void them.
    pub fn choose() -> Result<Self> {
        if let Some(setting) = std::env::var_os("FORERUN_CLANG").filter(|setting| !setting.is_empty()) {
            return Self::from_setting(&setting);
        }
        let plain = Self::named("clang");
        let has_plugin = |clang: &Self| clang.version().is_ok_and(|v| embedded::versions().any(|p| p == v));
        let numbered = |version| Self::named(format!("clang-{version}"));
        (plain.clone().filter(has_plugin))
            .or_else(|| embedded::versions().find_map(numbered))
            .or(plain)
            .or_else(|| SUPPORTED.into_iter().find_map(numbered))
            .context("found no clang on PATH")
            .hint(format!("{}, or set FORERUN_CLANG to the path of one", install_advice()))
    }

    /// The compiler of this name or path, unless it is missing or is forerun itself.
    pub fn named(name: impl AsRef<OsStr>) -> Option<Self> {
        let program = commands::find(name).filter(|program| !is_forerun(program))?;
        Some(Self { program, arguments: Vec::new() })
    }

    fn from_setting(setting: &OsStr) -> Result<Self> {
        let with_launcher = || {
            let words = setting.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            let mut words = words.map(|word| OsStr::from_bytes(word).to_owned());
            let clang = Self { program: Self::named(words.next()?)?.program, arguments: words.collect() };
            let calls_forerun =
                clang.arguments.iter().filter_map(commands::find).any(|path| is_forerun(&path));
            (!calls_forerun).then_some(clang)
        };
        Self::named(setting)
            .or_else(with_launcher)
            .with_context(|| format!("FORERUN_CLANG is {setting:?}, which is not a clang that can be run"))
            .hint(format!("correct or unset it; if you have no clang, {}", install_advice()))
    }

    /// The command that runs it.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        command
    }

    /// Its major version.
    pub fn version(&self) -> Result<u32> {
        // Asking costs as much as compiling a small file, and the real file's path usually tells.
        if let Some(version) = self.program.canonicalize().ok().as_deref().and_then(version_in_path) {
            return Ok(version);
        }
        let output = self.command().arg("--version").stdin(Stdio::null()).output();
        let text = output.with_context(|| format!("cannot run {self}"))?.stdout;
        String::from_utf8_lossy(&text)
            .split_once("clang version ")
            .and_then(|(_, version)| version.split('.').next()?.parse().ok())
            .with_context(|| format!("{self} is not clang, and forerun is a clang plugin"))
            .hint("set FORERUN_CLANG to a clang, or unset it")
    }

    /// The plugin for it, as a file.
    pub fn plugin(&self) -> Result<PathBuf> {
        let version = self.version()?;
        embedded::plugin(version).unwrap_or_else(|| {
            let built: Vec<_> = embedded::versions().map(|version| version.to_string()).collect();
            let built =
                if built.is_empty() { "none".into() } else { format!("one for {}", built.join(" and ")) };
            let rebuild = |v| format!("install llvm-{v}-dev and then build and install forerun again");
            let remedy = match embedded::versions().next() {
                Some(other) if SUPPORTED.contains(&version) => {
                    format!("set FORERUN_CLANG=clang-{other}, or {}", rebuild(version))
                }
                Some(other) => format!("{}, and set FORERUN_CLANG=clang-{other}", install_advice()),
                None => rebuild(version.clamp(*SUPPORTED.start(), *SUPPORTED.end())),
            };
            Err(anyhow!("there is no plugin for {self}, which is clang {version}; this forerun has {built}"))
                .hint(remedy)
        })
    }

    /// Changes whenever the compiler does.
    pub fn identity(&self) -> String {
        let programs = self.arguments.iter().filter_map(commands::find).chain([self.program.clone()]);
        let stamps: Vec<_> = programs.map(|path| path.metadata().and_then(|m| m.modified()).ok()).collect();
        format!("{self} {stamps:?}")
    }
}

impl std::fmt::Display for Clang {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.program.display())?;
        self.arguments.iter().try_for_each(|argument| write!(f, " {}", argument.display()))
    }
}

/// How to get a clang that has a plugin.
pub fn install_advice() -> String {
    let version = embedded::versions().next().unwrap_or(*SUPPORTED.start());
    format!("run `sudo apt-get install clang-{version}`")
}

/// Running ourselves as the compiler would never end.
fn is_forerun(program: &Path) -> bool {
    let real = program.canonicalize().unwrap_or_default();
    real.file_name().is_some_and(|name| name == "forerun" || name == "forerun-cc")
}

/// Knows LLVM's own layout, `bin/clang-19`, and Debian's, `llvm-19/bin/clang`.
fn version_in_path(path: &Path) -> Option<u32> {
    let name = path.file_name()?.to_str()?;
    match name.strip_prefix("clang-") {
        Some(version) => version.parse().ok(),
        None if name == "clang" => {
            path.ancestors().nth(2)?.file_name()?.to_str()?.strip_prefix("llvm-")?.parse().ok()
        }
        None => None,
    }
}
