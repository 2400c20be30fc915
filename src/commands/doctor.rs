//! `forerun doctor`: what is installed, what is missing, and the command that mends it.

use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, anyhow};

use crate::error::{Hint, describe};
use crate::toolchain::clang::Clang;
use crate::toolchain::{commands, embedded};

/// Check that forerun can build programs here, and say how to mend what is missing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  FORERUN_CLANG=clang-22 forerun doctor")]
pub struct Args {}

/// Valid as C and as C++, with a loop for stage 1 to instrument.
const TRIAL: &str = "#include <stdlib.h>
int main(int argc, char **argv) {
    int sum = 0;
    for (char *c = argv[0]; *c; c++) sum += argv[*c & 0][0] + atoi(c);
    return argc > 1 && sum;
}
";

pub fn run(Args {}: Args) -> ExitCode {
    println!("forerun {}", env!("CARGO_PKG_VERSION"));
    let plugins = embedded::versions().map(|version| match Clang::named(format!("clang-{version}")) {
        Some(clang) => format!("LLVM {version} ({clang})"),
        None => format!("LLVM {version} (no clang-{version} on PATH)"),
    });
    let plugins = plugins.reduce(|list, plugin| format!("{list}, {plugin}"));
    let plugins =
        plugins.context("this forerun was built without any").hint("run `make setup` and install it again");

    let mut sound = show("plugins", plugins) & show("commands", wrappers());
    // Each of these needs the one before it.
    sound &= match Clang::choose().and_then(|clang| Ok((clang.version()?, clang))) {
        Err(error) => show("clang", Err(error)),
        Ok((version, clang)) => {
            show("clang", Ok(format!("{clang}, version {version}")))
                && show("plugin", clang.plugin().map(|path| path.display().to_string()))
                && show("runtime", embedded::runtime().map(|path| path.display().to_string()))
                && sound
                && show("C", trial("forerun-cc", "c", "libc6-dev"))
                && show("C++", trial("forerun-c++", "c++", "g++"))
        }
    };
    show("pages", Ok(huge_pages()));
    if sound { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn show(subject: &str, finding: Result<String>) -> bool {
    match &finding {
        Ok(text) => println!("ok       {subject:<9}{text}"),
        Err(error) => {
            println!("PROBLEM  {subject:<9}{}", describe(error).replace('\n', "\n                "))
        }
    }
    finding.is_ok()
}

/// No setting is a problem, since plans work under each.
fn huge_pages() -> String {
    const SETTING: &str = "/sys/kernel/mm/transparent_hugepage/enabled";
    let choices = std::fs::read_to_string(SETTING).unwrap_or_default();
    match choices.split(['[', ']']).nth(1) {
        Some("madvise") => "huge pages are given on request (madvise), so --huge-pages can help".into(),
        Some("always") => "huge pages are always given, so --huge-pages adds nothing".into(),
        Some(_) => format!("huge pages are never given; for --huge-pages: echo madvise | sudo tee {SETTING}"),
        None => "this kernel has no transparent huge pages, so --huge-pages does nothing".into(),
    }
}

fn wrappers() -> Result<String> {
    let cc = commands::sibling("forerun-cc")?;
    let folder = cc.parent().unwrap_or(&cc).display();
    for name in ["forerun-cc", "forerun-c++"] {
        if !commands::sibling(name)?.exists() {
            return Err(anyhow!("{folder} has no {name}"))
                .hint(format!("sudo ln -s forerun {folder}/{name}"));
        }
    }
    Ok(match commands::find("forerun-cc") {
        Some(_) => format!("forerun-cc and forerun-c++ in {folder}"),
        None => format!("forerun-cc and forerun-c++ in {folder}; to use them, export PATH={folder}:$PATH"),
    })
}

/// Builds and runs a stage-1 program.
fn trial(wrapper: &str, language: &str, package: &str) -> Result<String> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("trial.c"), TRIAL)?;
    let mut compile = std::process::Command::new(commands::sibling(wrapper)?);
    compile.args(["-O2", "-fforerun-generate=profile", "-x", language]).arg(folder.path().join("trial.c"));
    let built = compile.arg("-o").arg(folder.path().join("trial")).stdin(Stdio::null()).output()?;
    if !built.status.success() {
        let messages = String::from_utf8_lossy(&built.stderr);
        return Err(anyhow!("{wrapper} cannot build a small program:\n{}", messages.trim_end())).hint(
            format!(
                "if a header, a library or the linker is missing: sudo apt-get install binutils {package}"
            ),
        );
    }
    let mut program = std::process::Command::new(folder.path().join("trial"));
    let ran = program.current_dir(&folder).status().context("cannot run a stage-1 program");
    let status = ran.hint("set TMPDIR to a folder that programs may run from")?;
    anyhow::ensure!(status.success(), "a small stage-1 program ended with {status}");
    Ok(format!("{wrapper} builds a stage-1 program that runs"))
}
