//! `forerun-cc` and `forerun-c++`: clang, plus the plugin and the runtime when a flag asks for them.

mod invocation;
pub mod request;
pub mod response;
pub mod steering;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow};

use crate::error::{self, Hint};
use crate::toolchain::clang::Clang;
use crate::toolchain::{cache, embedded};
use invocation::Invocation;
use request::{Build, Request, joined};

/// The flags and an example, for the wrapper called `name`.
pub fn help(name: &str) -> String {
    include_str!("help.txt").replace("forerun-cc", name)
}

/// The wrapper that this executable was called as, if any. A link may also bear a compiler's name.
pub fn called_as() -> Option<&'static str> {
    let path = std::env::args_os().next()?;
    let name = Path::new(&path).file_name()?.to_string_lossy();
    if name.contains("++") {
        return Some("forerun-c++");
    }
    (name.ends_with("cc") || name.contains("clang")).then_some("forerun-cc")
}

/// Runs the wrapper called `name`. It returns only if clang does not replace this process.
pub fn main(name: &str) -> ExitCode {
    let given: Vec<_> = std::env::args_os().skip(1).collect();
    if given == ["--help"] {
        // Clang's runs to a thousand lines, so ours comes last, where it stays on the screen.
        if let Ok(clang) = Clang::choose() {
            let _ = clang.command().arg("--help").status();
        }
        print!("\n{}", help(name));
        return ExitCode::SUCCESS;
    }
    let invocation = Invocation::read(response::expand(&given));
    match read_request(&invocation) {
        Ok(request) => run(name, given, &invocation, request).unwrap_or_else(|e| error::report(name, &e)),
        Err(message) => {
            eprintln!("{name}: error: {message}");
            ExitCode::from(2)
        }
    }
}

fn read_request(invocation: &Invocation) -> Result<Request, String> {
    let mut request = Request::parse(invocation.ours.iter().map(OsString::as_os_str))?;
    if let Some(flag) = std::env::var_os(steering::STAGE) {
        request.stage = Request::parse(Some(&*flag).filter(|flag| !flag.is_empty()))?.stage;
        // Counting calls changes the code, so the plan would not fit stage 2.
        request.modifiers.retain(|modifier| modifier != "callgraph");
    }
    Ok(request)
}

fn run(name: &str, given: Vec<OsString>, invocation: &Invocation, request: Request) -> Result<ExitCode> {
    let clang = Clang::choose()?;
    let mut command = clang.command();
    if name.ends_with("++") {
        command.arg("--driver-mode=g++");
    }
    let mut last = Vec::new();
    if let Some(stage) = request.stage.filter(|_| invocation.has_inputs) {
        let build = Build::new(stage, request.modifiers)?;
        let arguments = build.compile_arguments(&clang)?;
        // Ours come first, so that the user's own -Rpass-analysis wins.
        command.args(&arguments);
        if invocation.may_be_a_cache_probe() {
            show_inputs_to_cache(&mut command, &build, cache::digest((&arguments, clang.identity())))?;
        }
        if invocation.links() {
            last = runtime_arguments(invocation)?;
        }
    }
    steering::log(invocation).context("cannot report to `forerun optimize`")?;

    let visible: Vec<_> = given.iter().filter(|argument| !invocation.ours.contains(argument)).collect();
    let exact = given.len() - visible.len() == invocation.ours.len();
    if exact {
        let cause = command.args(visible).args(last).exec();
        return Err(cause).with_context(|| format!("cannot run {clang}"));
    }
    // A response file holds one of our flags, so clang gets another in its place.
    let mut file = tempfile::NamedTempFile::new().context("cannot make a response file")?;
    file.write_all(&response::text(&invocation.clangs)).context("cannot write a response file")?;
    let status = command.arg(joined("@", file.path())).args(last).status();
    let status = status.with_context(|| format!("cannot run {clang}"))?;
    Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
}

/// A ccache in front of the wrapper sees only the command line and the files that `-E` names.
///
/// So `-E` names a file called after all else that shapes the object. The macro in it turns off the
/// direct mode, which would skip `-E`; naming the plan covers those who have told ccache to ignore that.
fn show_inputs_to_cache(command: &mut Command, build: &Build, digest: String) -> Result<()> {
    command.args(["--start-no-unused-arguments", "-imacros"]);
    command.arg(cache::file(&format!("inputs-{digest}.h"), b"#if 0\n__TIME__\n#endif\n")?);
    if let Some(plan) = build.plan_path() {
        command.arg("-imacros").arg(plan);
    }
    command.arg("--end-no-unused-arguments");
    Ok(())
}

/// The archive comes after every object, so the linker takes from it only what they call.
fn runtime_arguments(invocation: &Invocation) -> Result<Vec<OsString>> {
    let (ours, theirs) = (std::env::consts::ARCH, invocation.architecture());
    if theirs != ours {
        return Err(anyhow!("this forerun's runtime is for {ours}, but the link is for {theirs}"))
            .hint("build this target without the -fforerun- flags");
    }
    let archive = embedded::runtime()?.into();
    if invocation.flags_ended {
        return Ok(vec![archive]);
    }
    // As a bare path it would be read in the language of the last -x.
    let mut arguments = vec!["-Xlinker".into(), archive];
    // The runtime calls the C library, which clang may have been told not to add after it.
    arguments.extend(invocation.names_libc.then(|| "-lc".into()));
    Ok(arguments)
}
