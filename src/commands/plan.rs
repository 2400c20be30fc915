//! `forerun plan`: merge the profiles, model the hot sites, and decide.

use std::path::PathBuf;

use anyhow::Result;
use forerun_profile::plan::MAX_DISTANCE;
use forerun_profile::planner::{self, Options};
use forerun_profile::raw;

use crate::output::write_atomically;

/// Turn the profiles of a stage-1 program into a plan for stage 2
///
/// Given runs on different inputs, the plan also says which numbers of each nest depend on the input.
#[derive(clap::Args)]
#[command(after_help = "Example:
  forerun plan profile -o plan.json")]
pub struct Args {
    /// The folders that stage 1 wrote into
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// Where the plan goes
    #[arg(short, long, value_name = "PLAN")]
    output: PathBuf,
    /// Prefetch exactly this many accesses ahead, at every site
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_DISTANCE)))]
    distance: Option<u32>,
    /// Always prefetch, without timing the loops at run time
    #[arg(long)]
    no_governor: bool,
    /// Also ask for huge pages for memory that is hot and densely used; this can add a tenth to memory use
    #[arg(long)]
    huge_pages: bool,
}

pub fn run(args: Args) -> Result<()> {
    let (profile, warnings) = raw::read(&args.folders)?;
    warnings.iter().for_each(|warning| eprintln!("forerun: warning: {warning}"));
    if !profile.calls.is_empty() {
        eprintln!(
            "forerun: warning: this profile is of a build with -fforerun-callgraph, which can change the optimised \
             code, and stage 2 skips functions that differ\n  hint: train without that flag"
        );
    }
    let mut plan = planner::plan(&profile, Options { distance: args.distance, governor: !args.no_governor });
    plan.memory = args.huge_pages.then(|| planner::huge_pages(&profile));
    write_atomically(&args.output, plan.to_json().as_bytes())?;
    let sites = || plan.functions.iter().flat_map(|function| &function.sites);
    let prefetched = sites().filter(|site| site.is_prefetched()).count();
    let path = args.output.display();
    match sites().count() {
        0 if !warnings.is_empty() => eprintln!(
            "forerun: nothing that could be read is hot, so {path} is an empty plan\n  \
             hint: mend what the warnings above name, and train again"
        ),
        0 => eprintln!(
            "forerun: nothing in the profile is hot, so {path} is an empty plan\n  hint: train on a larger input"
        ),
        hot => eprintln!(
            "forerun: {path} prefetches {prefetched} of {hot} hot sites; `forerun report {path}` says why"
        ),
    }
    match plan.memory.as_ref().map(|memory| memory.allocations.len()) {
        Some(0) => eprintln!("forerun: no memory was both hot and densely used, so none gets huge pages"),
        Some(1) => eprintln!("forerun: it asks for huge pages at 1 allocation site"),
        Some(sites) => eprintln!("forerun: it asks for huge pages at {sites} allocation sites"),
        None if plan.huge_pages_would_pay() => {
            eprintln!("forerun: huge pages are likely to pay too; add --huge-pages")
        }
        None => {}
    }
    Ok(())
}
