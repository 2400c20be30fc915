//! What a forerun build costs when it does not prefetch. Instructions are counted, since the cost is far below
//! the noise of any timing.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::builds::{self, Build};
use crate::catalog::Program;
use crate::compile::EXECUTABLE;
use crate::timing::Trial;
use crate::workshop::{Workshop, read};
use crate::{Programs, shell};

/// The most that forerun may add to the plain build's instructions.
const LIMIT_PERCENT: f64 = 0.5;

pub fn run(workshop: &Workshop, programs: Programs) -> Result<()> {
    shell::run(Command::new("valgrind").arg("--version"))?;
    programs.tabulate(&["program", "input", "plain", "forerun, off", "added"], |program, lines| {
        let (plain, expected) = count(workshop, program, Build::Plain)?;
        let (off, result) = count(workshop, program, Build::Forerun)?;
        ensure!(result == expected, "the plain build and forerun's give different results");
        lines.push(vec![
            program.name.into(),
            program.train.size.into(),
            plain.to_string(),
            off.to_string(),
            format!("{:+.3}%", added_percent(plain, off)),
        ]);
        check(plain, off)
    })
}

/// The instructions and the result of a run on the training input. The counts for each function stay in the
/// build's folder, for `cg_annotate` and `cg_diff`.
fn count(workshop: &Workshop, program: &Program, build: Build) -> Result<(u64, Vec<u8>)> {
    build.ensure(workshop, program)?;
    eprintln!("counting the instructions of {}, {}", program.name, build.name());
    let folder = build.folder(workshop, program);
    let counts = folder.join("cachegrind.out");
    let trial = Trial {
        arguments: &builds::arguments(&program.train),
        place: &builds::place(workshop, program, &program.train)?,
        result_file: program.result_file,
        self_timed: false,
    };
    let output = shell::run(
        Command::new("valgrind")
            .args(["--quiet", "--tool=cachegrind", "--cache-sim=no"])
            .arg(format!("--cachegrind-out-file={}", counts.display()))
            .arg(folder.join(EXECUTABLE))
            .args(trial.arguments)
            .current_dir(trial.place)
            .env("FORERUN_PREFETCH", "off"),
    )?;
    let total = instructions(&String::from_utf8_lossy(&read(&counts)?))
        .with_context(|| format!("{} has no summary line", counts.display()))?;
    Ok((total, trial.result(output.stdout)?))
}

/// The total of a file of cachegrind's, whose first event is always the instruction.
fn instructions(counts: &str) -> Option<u64> {
    counts.lines().find_map(|line| line.strip_prefix("summary:"))?.split_whitespace().next()?.parse().ok()
}

fn added_percent(plain: u64, off: u64) -> f64 {
    100.0 * (off as f64 - plain as f64) / plain as f64
}

fn check(plain: u64, off: u64) -> Result<()> {
    let added = added_percent(plain, off);
    ensure!(
        added <= LIMIT_PERCENT,
        "with prefetching off, forerun adds {added:.3}% to the instructions; the limit is {LIMIT_PERCENT}%"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_total_is_the_first_number_of_the_summary() {
        assert_eq!(instructions("events: Ir\nfn=main\n0 7\nsummary: 5000000000\n"), Some(5_000_000_000));
        assert_eq!(instructions("events: Ir Bc\nsummary: 12 3\n"), Some(12));
        assert_eq!(instructions("events: Ir\nfn=main\n0 7\n"), None);
    }

    #[test]
    fn only_a_cost_above_the_limit_fails() {
        assert!(check(1000, 900).is_ok() && check(1000, 1005).is_ok());
        assert!(check(1000, 1006).unwrap_err().to_string().contains("adds 0.600%"));
    }
}
