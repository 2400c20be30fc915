//! `forerun optimize`: the whole cycle in one command.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::builder::RangedU64ValueParser;

use crate::error::Hint;
use crate::optimize::{Contender, FEWEST_PAIRS, Measured, Outcome, Recipe, optimize};
use crate::toolchain::clang::Clang;
use crate::wrapper::request::PLUGIN_PREFIX;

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
    /// Start no further trial once tuning has taken this long
    #[arg(long, value_name = "MINUTES", requires = "bench")]
    budget: Option<u32>,
}

pub fn run(args: Args) -> Result<()> {
    // Faults that would otherwise show only after a long build.
    Clang::choose()?.plugin()?;
    let path = std::path::absolute(&args.output)?;
    if path.is_dir() || !path.parent().is_some_and(|folder| folder.is_dir()) {
        return Err(anyhow!("cannot write {}", args.output.display()))
            .hint("name a file in a folder that exists");
    }

    let recipe = Recipe {
        build: &args.build,
        train: &args.train,
        bench: args.bench.as_deref(),
        pairs: args.pairs,
        budget: args.budget.map(|minutes| Duration::from_secs(60 * u64::from(minutes))),
    };
    let Outcome { plan, measured } = optimize(&recipe, &path)?;
    let (name, prefetches) =
        (args.output.display(), plan.prefetches().next().is_some() || plan.memory.is_some());
    match (measured, prefetches) {
        (None, false) => println!("Nothing was gained: training showed no site worth prefetching."),
        (None, true) => println!("The gain was not measured; add --bench to time it."),
        (Some(measured), _) => show(&measured),
    }
    if prefetches {
        println!("The build in place uses {name}. Commit that file, and from now on build with");
        println!("  CC=\"forerun-cc {PLUGIN_PREFIX}use={}\"", Path::new("$PWD").join(&args.output).display());
    } else {
        println!("{name} prefetches nothing, and the build in place has the plain build's code.");
    }
    println!("`forerun report {name}` explains each hot site.");
    Ok(())
}

fn show(Measured { plain_peak_bytes, builds, winner, outputs }: &Measured) {
    println!("{:<13}{:>6} MB at most", "plain", plain_peak_bytes >> 20);
    for Contender { name, speedup, peak_bytes } in builds {
        println!("{name:<13}{:>6} MB at most   {speedup}", peak_bytes >> 20);
    }
    match winner.map(|index| &builds[index]) {
        Some(Contender { name, speedup, .. }) => println!("Speed-up over plain clang: {speedup}, by {name}."),
        None => println!("Nothing was gained."),
    }
    println!("{outputs}");
}
