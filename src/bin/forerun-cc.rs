//! `forerun-cc` is `forerun` under another name. `cargo install` makes no links, so this stands for one.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let forerun = env::current_exe().map_or_else(|_| "forerun".into(), |path| path.with_file_name("forerun"));
    let name = env::args_os().next().filter(|name| name.as_encoded_bytes().ends_with(b"++"));
    let name = if name.is_some() { "forerun-c++" } else { "forerun-cc" };
    let cause = Command::new(&forerun).arg0(name).args(env::args_os().skip(1)).exec();
    eprintln!("{name}: error: cannot run {}: {cause}", forerun.display());
    eprintln!("  hint: keep forerun and forerun-cc in one folder");
    ExitCode::FAILURE
}
