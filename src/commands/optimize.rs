//! `forerun optimize`: the whole cycle in one command.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::builder::RangedU64ValueParser;

use crate::error::Hint;
use crate::optimize::{FEWEST_PAIRS, Outcome, Recipe, optimize};
use crate::toolchain::clang::Clang;

/// Build, train, plan and rebuild; with --bench, also tune the plan and measure the gain
///
/// Each command runs in a shell in the working folder. The final build is left in place.
#[derive(clap::Args)]
#[command(after_help = "Example:
  forerun optimize --build 'make -B' --train './app small' --bench './app large'")]
pub struct Args {
    /// Compiles everything anew, with the compilers in $CC and $CXX
    #[arg(long, value_name = "CMD")]
    build: String,
    /// Runs the program on a typical input; may be given several times
    #[arg(long, value_name = "CMD", required = true)]
    train: Vec<String>,
    /// Runs the program on the input to time; its stdout is compared between builds
    #[arg(long, value_name = "CMD")]
    bench: Option<String>,
    /// Where to write the plan
    #[arg(short, long, value_name = "PLAN", default_value = "forerun-plan.json")]
    output: PathBuf,
    /// Pairs of runs in each comparison; more give a narrower interval
    #[arg(long, value_name = "N", default_value_t = 10, requires = "bench")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(FEWEST_PAIRS as u64..=1000))]
    pairs: usize,
}

pub fn run(args: Args) -> Result<()> {
    // Faults that would otherwise show only after a long build.
    Clang::choose()?.plugin()?;
    let path = std::path::absolute(&args.output)?;
    if path.is_dir() || !path.parent().is_some_and(|folder| folder.is_dir()) {
        return Err(anyhow!("cannot write {}", args.output.display()))
            .hint("name a file in a folder that exists");
    }

    let recipe =
        Recipe { build: &args.build, train: &args.train, bench: args.bench.as_deref(), pairs: args.pairs };
    let Outcome { plan, measured } = optimize(&recipe, &path)?;
    let (name, sites) = (args.output.display(), plan.prefetches().count());
    match &measured {
        None if sites == 0 => println!("Nothing was gained: training showed no site worth prefetching."),
        None => println!("The gain was not measured; add --bench to time it."),
        Some((speedup, outputs)) if sites == 0 => {
            println!("Nothing was gained: with prefetching the speed was {speedup}.\n{outputs}");
        }
        Some((speedup, outputs)) => println!("Speed-up: {speedup}.\n{outputs}"),
    }
    if sites == 0 {
        println!("{name} prefetches nothing, and the build in place has the plain build's code.");
    } else {
        let plural = if sites == 1 { "" } else { "s" };
        println!("{name} prefetches {sites} site{plural}, and the build in place uses it.");
        println!("Commit it, and build with forerun-cc -fforerun-use={name} from now on.");
    }
    Ok(())
}
