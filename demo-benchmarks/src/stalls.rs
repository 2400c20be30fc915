//! Checks the plan's estimate of the time spent waiting for memory against `perf record`.
//!
//! It needs no hardware counters. A timer's interrupt is taken when the oldest instruction retires, so the time that a
//! load waits shows as samples at the instruction behind it. Loads that hit get samples too, so this errs high.

use std::collections::HashMap;
use std::process::Command;

use anyhow::Result;

use crate::builds::{self, Build};
use crate::catalog::Program;
use crate::compile::EXECUTABLE;
use crate::workshop::Workshop;
use crate::{Programs, shell};

/// A share of the run's time, in percent, for each function.
type Shares = HashMap<String, f64>;

pub fn run(workshop: &Workshop, programs: Programs) -> Result<()> {
    programs.tabulate(&["program", "plan", "perf", "in the same functions"], |program, lines| {
        let (planned, sampled) = (planned(workshop, program)?, sampled(workshop, program)?);
        let common = planned.iter().map(|(name, share)| share.min(sampled.get(name).copied().unwrap_or(0.0)));
        let shares: [f64; 3] = [planned.values().sum(), sampled.values().sum(), common.sum()];
        lines.push([program.name.into()].into_iter().chain(shares.map(|it| format!("{it:.0}%"))).collect());
        Ok(())
    })
}

fn planned(workshop: &Workshop, program: &Program) -> Result<Shares> {
    Build::Forerun.ensure(workshop, program)?;
    let mut shares = Shares::new();
    for function in Build::Forerun.plan(workshop, program)?.functions {
        let permille: u32 = function.sites.iter().map(|site| site.evidence.stall_permille).sum();
        *shares.entry(function.id.name).or_default() += f64::from(permille) / 10.0;
    }
    Ok(shares)
}

/// Samples the plain build on the training input.
fn sampled(workshop: &Workshop, program: &Program) -> Result<Shares> {
    Build::Plain.ensure(workshop, program)?;
    eprintln!("sampling {}", program.name);
    let folder = Build::Plain.folder(workshop, program);
    let (executable, samples) = (folder.join(EXECUTABLE), folder.join("perf.data"));
    shell::run(
        Command::new("perf")
            .args(["record", "--quiet", "--event=cpu-clock", "--freq=10000", "--output"])
            .args([&samples, &executable])
            .args(builds::arguments(&program.train))
            .current_dir(builds::place(workshop, program, &program.train)?),
    )?;
    let places = shell::stdout(
        Command::new("perf")
            .args(["script", "--no-demangle", "--fields=ip,sym,symoff", "--input"])
            .arg(samples),
    )?;
    let listing = shell::stdout(Command::new("objdump").args(["-d", "--prefix-addresses"]).arg(executable))?;
    Ok(behind_loads(&places, &listing))
}

/// `places` has a line such as `55d1c0 walk+0x1c` for each sample, and `listing` one such as
/// `11c0 <walk+0x1c> add (%rax),%rbx` for each instruction.
fn behind_loads(places: &str, listing: &str) -> Shares {
    let instructions: Vec<_> =
        listing.lines().filter_map(|line| line.split_once(" <")?.1.split_once("> ")).collect();
    let follows_a_load: HashMap<_, _> =
        instructions.windows(2).map(|it| (it[1].0, is_load(it[0].1))).collect();
    let (mut shares, each) = (Shares::new(), 100.0 / places.lines().count() as f64);
    for place in places.lines().filter_map(|line| line.split_whitespace().nth(1)) {
        if let (Some(true), Some((function, _))) = (follows_a_load.get(place), place.rsplit_once('+')) {
            *shares.entry(function.into()).or_default() += each;
        }
    }
    shares
}

/// Whether an instruction of x86-64 or AArch64 reads memory other than the stack and fixed addresses.
fn is_load(instruction: &str) -> bool {
    let (name, operands) = instruction.split_once(char::is_whitespace).unwrap_or_default();
    let is_store = name.contains("mov") && operands.trim_end().ends_with(')');
    let is_access = operands.contains('(') && !name.starts_with("lea") && !instruction.contains("nop");
    let is_near = ["(%rsp)", "(%rip)", "[sp"].iter().any(|it| operands.contains(it));
    (name.starts_with("ld") || (is_access && !is_store)) && !is_near
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_samples_behind_a_load_count() {
        let listing = "10 <f> mov    (%rdi),%rax\n13 <f+0x3> mov    %rax,(%rsi)\n16 <f+0x6> lea    0x8(%rax),%rdi\n\
                       1a <f+0xa> add    0x8(%rsp),%rax\n1f <f+0xf> ret\n";
        let places = "a f+0x3\nb f+0x6\nc f+0xa\nd f+0xf\ne clear_page+0x3\n";
        assert_eq!(behind_loads(places, listing), Shares::from([("f".into(), 20.0)]));
    }
}
