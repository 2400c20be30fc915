//! Runs the user's commands, and shows progress meanwhile.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};

use crate::error::Hint;

/// Enough of a failed command's messages to hold a compiler's error with its notes.
const LINES_SHOWN: usize = 30;
/// They would send the profile elsewhere, or overrule what is being measured.
const OVERRIDES: [&str; 3] = ["FORERUN_PROFILE_DIR", "FORERUN_PREFETCH", "FORERUN_HUGE_PAGES"];

/// A command that has succeeded.
pub struct Finished {
    /// Its results.
    pub stdout: Vec<u8>,
    /// From its start to its end.
    pub seconds: f64,
    /// The most memory that any of its processes had resident.
    pub peak_bytes: u64,
}

/// The shell command for `script`.
pub fn command(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.arg("-c").arg(script).stdin(Stdio::null());
    for name in OVERRIDES {
        command.env_remove(name);
    }
    command
}

/// Runs a [`command`] quietly. If it fails, the error holds the end of what it printed.
pub fn run(command: &mut Command, option: &str) -> Result<Finished> {
    // Files, since a pipe would keep us waiting for any daemon that the command leaves behind.
    let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let start = Instant::now();
    let (status, peak_bytes) = command.spawn().and_then(|child| wait(&child)).context("cannot run sh")?;
    let seconds = start.elapsed().as_secs_f64();
    // A command that was stopped together with this process has not failed.
    drop(crate::interrupt::defer());
    let stdout = contents(&mut stdout)?;
    if !status.success() {
        let printed = String::from_utf8_lossy(&[stdout, contents(&mut stderr)?].concat()).into_owned();
        let lines: Vec<_> = printed.lines().collect();
        let tail = lines[lines.len().saturating_sub(LINES_SHOWN)..].iter();
        let tail = tail.fold(String::new(), |text, line| text + "\n  | " + line);
        let script = command.get_args().last().unwrap_or_default().display();
        let failure = Err(anyhow!("the {option} command `{script}` ended with {status}{tail}"));
        // Solvers, grep and diff give their answer as a status.
        return match status.code().filter(|_| option != "--build") {
            Some(code) => failure.hint(format!("if that means success, append `|| test $? = {code}`")),
            None => failure,
        };
    }
    Ok(Finished { stdout, seconds, peak_bytes })
}

/// Waits for a process, and gives its peak memory too, which the standard library does not.
fn wait(child: &Child) -> std::io::Result<(ExitStatus, u64)> {
    // SAFETY: zeros are a valid usage.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: the call only fills in both.
    while unsafe { libc::wait4(child.id() as i32, &mut status, 0, &mut usage) } < 0 {
        let error = std::io::Error::last_os_error();
        if error.kind() != std::io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok((ExitStatus::from_raw(status), 1024 * usage.ru_maxrss as u64))
}

fn contents(file: &mut File) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Announces a step on stderr. On a terminal a clock runs below it while `work` does.
pub fn step<T>(title: &str, work: impl FnOnce() -> T) -> T {
    eprintln!("forerun: {title}");
    let style = ProgressStyle::with_template("  {spinner} {elapsed}").expect("the template is sound");
    let clock = ProgressBar::new_spinner().with_style(style);
    if !clock.is_hidden() {
        clock.enable_steady_tick(Duration::from_millis(500));
    }
    let result = work();
    clock.finish_and_clear();
    result
}
