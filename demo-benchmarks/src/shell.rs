//! Runs commands, and explains their failures.

use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};

/// Lines of a failed command's stderr that are shown.
const SHOWN_LINES: usize = 25;

/// The output of a command that succeeded.
pub fn run(command: &mut Command) -> Result<Output> {
    let output = command.output().with_context(|| {
        format!(
            "cannot run {}; docs/benchmarks.md lists what must be installed",
            command.get_program().display()
        )
    })?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = stderr.lines().collect();
    ensure!(
        output.status.success(),
        "{command:?} ended with {}\n{}",
        output.status,
        lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")
    );
    Ok(output)
}

pub fn stdout(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&run(command)?.stdout).into_owned())
}

pub fn first_line(command: &mut Command) -> Result<String> {
    Ok(stdout(command)?.lines().next().unwrap_or_default().to_owned())
}
