//! Finds an LLVM where llvm-sys does. Shared by this crate's build script and the root's.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The major versions that have a feature.
pub const VERSIONS: RangeInclusive<u32> = 19..=22;

/// An installed LLVM with its headers.
pub struct Llvm {
    config: PathBuf,
}

impl Llvm {
    /// The LLVM of one major version.
    pub fn find(version: u32) -> Option<Self> {
        let variable = format!("LLVM_SYS_{version}1_PREFIX");
        println!("cargo::rerun-if-env-changed={variable}");
        let folder =
            std::env::var_os(variable).map(|prefix| Path::new(&prefix).join("bin")).unwrap_or_default();
        [format!("llvm-config-{version}"), format!("llvm-config{version}"), "llvm-config".into()]
            .into_iter()
            .map(|name| Self { config: folder.join(name) })
            .filter(|llvm| llvm.ask("--version").starts_with(&format!("{version}.")))
            .find(|llvm| Path::new(&llvm.ask("--includedir")).join("llvm/Passes/PassBuilder.h").exists())
    }

    /// What `llvm-config QUESTION` prints; empty if it cannot run.
    pub fn ask(&self, question: &str) -> String {
        let answer = Command::new(&self.config).arg(question).output().map(|output| output.stdout);
        String::from_utf8_lossy(&answer.unwrap_or_default()).trim().to_owned()
    }
}
