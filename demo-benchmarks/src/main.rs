//! Builds and times forerun's demos and benchmarks. The Makefile calls it; docs/benchmarks.md has the method.

mod bench;
mod builds;
mod catalog;
mod chart;
mod compile;
mod debian;
mod docs;
mod inputs;
mod nests;
mod off;
mod recording;
mod results;
mod shell;
mod stalls;
mod sweep;
mod timing;
mod workshop;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::{Parser, Subcommand, ValueEnum};

use catalog::{PROGRAMS, Program};
use workshop::Workshop;

#[derive(Parser)]
#[command(
    about,
    after_help = "Example:\n  forerun-bench bench --only mcf equake --builds forerun hand --rounds 5"
)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
    /// The folder with forerun and forerun-cc [default: this program's]
    #[arg(long, global = true, value_name = "DIR")]
    tools: Option<PathBuf>,
    /// Where results go, with downloads, inputs and builds in bench/ below it [default: the checkout's target]
    #[arg(long, global = true, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Verb {
    /// Take mcf through both stages, and print its nests and its speed-up
    Demo,
    /// Compare builds of whole programs
    Bench(bench::Args),
    /// Count the instructions that forerun adds with prefetching off, and fail if they are too many
    Off(Programs),
    /// Compare each plan's share of time spent waiting for memory with perf's samples
    Stalls(Programs),
    /// Time kernels on data from the first cache level to main memory
    Sweep(Selection),
    /// Measure what profiling costs: sampled, complete, and for call graphs
    Recording(Selection),
    /// Put the results so far into docs/benchmarks.md
    Docs,
}

#[derive(clap::Args)]
struct Programs {
    /// Programs to run [default: all]
    #[arg(long, num_args = 0.., value_name = "NAME")]
    only: Vec<String>,
}

impl Programs {
    /// Prints a table with the row that `row` adds for each program. It may add one and still fail.
    fn tabulate(
        self,
        header: &[&str],
        mut row: impl FnMut(&Program, &mut Vec<Vec<String>>) -> Result<()>,
    ) -> Result<()> {
        let mut lines = vec![header.iter().map(|&it| it.into()).collect()];
        let selection = Selection { only: self.only, rounds: None, step: None };
        let job = |program: &Program| row(program, &mut lines);
        let outcome = selection.for_each(PROGRAMS, |it| it.name, Program::suits_this_processor, job);
        if lines.len() > 1 {
            print!("{}", results::table(&lines));
        }
        outcome
    }
}

/// What part of a benchmark to run.
#[derive(clap::Args)]
struct Selection {
    /// Programs or kernels to run
    #[arg(long, num_args = 0.., value_name = "NAME")]
    only: Vec<String>,
    /// How often each build runs [default: 9 for programs, 1.5 seconds' worth for kernels]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Only build, or only time what was built before
    #[arg(long)]
    step: Option<Step>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Step {
    Build,
    Time,
}

impl Selection {
    fn includes(&self, step: Step) -> bool {
        self.step.is_none_or(|only| only == step)
    }

    /// Runs `job` on each item that `--only` names, or on each usual one. One failure does not stop the others.
    fn for_each<T>(
        &self,
        items: &[T],
        name: fn(&T) -> &str,
        usual: fn(&T) -> bool,
        mut job: impl FnMut(&T) -> Result<()>,
    ) -> Result<()> {
        let known: Vec<_> = items.iter().map(name).collect();
        if let Some(unknown) = self.only.iter().find(|wanted| !known.contains(&wanted.as_str())) {
            bail!("there is no benchmark called {unknown}; choose from {}", known.join(" "));
        }
        let mut failed = Vec::new();
        for item in items {
            let wanted =
                if self.only.is_empty() { usual(item) } else { self.only.iter().any(|n| n == name(item)) };
            if wanted && let Err(error) = job(item) {
                eprintln!("forerun-bench: {}: {error:#}", name(item));
                failed.push(name(item));
            }
        }
        ensure!(failed.is_empty(), "failed, for the reasons above: {}", failed.join(" "));
        Ok(())
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = Workshop::open(cli.tools, cli.out).and_then(|workshop| match cli.verb {
        Verb::Demo => bench::demo(&workshop),
        Verb::Bench(args) => bench::run(&workshop, &args),
        Verb::Off(programs) => off::run(&workshop, programs),
        Verb::Stalls(programs) => stalls::run(&workshop, programs),
        Verb::Sweep(selection) => sweep::run(&workshop, &selection),
        Verb::Recording(selection) => recording::run(&workshop, &selection),
        Verb::Docs => docs::update(&workshop),
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("forerun-bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}
