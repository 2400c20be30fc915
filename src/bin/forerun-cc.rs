//! `forerun-cc` is `forerun` under another name. `cargo install` makes no links, so this stands for one.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let forerun = env::current_exe().map_or_else(|_| "forerun".into(), |path| path.with_file_name("forerun"));
    let path = PathBuf::from(env::args_os().next().unwrap_or_default());
    let is_cxx = path.file_name().is_some_and(|name| name.to_string_lossy().contains("++"));
    let name = if is_cxx { "forerun-c++" } else { "forerun-cc" };
    let cause = Command::new(&forerun).arg0(name).args(env::args_os().skip(1)).exec();
    eprintln!("{name}: error: cannot run {}: {cause}", forerun.display());
    eprintln!("  hint: keep forerun and forerun-cc in one folder");
    ExitCode::FAILURE
}
