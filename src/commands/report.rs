//! `forerun report`: what was found, done and refused.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use forerun_profile::plan::Plan;
use forerun_profile::raw;
use forerun_report::{Origin, Report};

use crate::error::Hint;
use crate::output::{refuse_to_replace, write_atomically};

/// Show which loads are slow, what pattern they follow and what forerun did
///
/// The hot sites come in the order of their estimated stall time.
#[derive(clap::Args)]
#[command(after_help = "Example:
  forerun report plan.json
  forerun report plan.json --profile profile --html report.html")]
pub struct Args {
    /// A file from `forerun plan`
    plan: PathBuf,
    /// The plan's profile, which adds samples, latencies and the call graph; may be repeated
    #[arg(long, value_name = "DIR")]
    profile: Vec<PathBuf>,
    /// Write one self-contained page with plots, instead of text
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Explain the lines under 1% of the stall time too, as the page always does
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args) -> Result<()> {
    let plan = Plan::load(&args.plan)?;
    refuse_to_replace("--html", args.html.as_deref(), [&args.plan])?;
    let read = (!args.profile.is_empty()).then(|| raw::read(&args.profile)).transpose()?;
    let (profile, warnings) = read.unzip();
    // A profile's folder was last modified when the last training run started.
    let modified = |path: &PathBuf| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
    let trained =
        args.profile.iter().filter_map(modified).max().into_iter().chain(modified(&args.plan)).min();
    let report = Report::new(&plan, profile.as_ref(), Origin { path: &args.plan, trained })
        .with_context(|| {
            format!("the profile in {} does not belong to {}", args.profile[0].display(), args.plan.display())
        })
        .hint("give the profile that the plan was made from, or leave --profile out")?;
    if let Some(page) = &args.html {
        write_atomically(page, report.page())?;
    } else {
        io::stdout().write_all(report.text(args.all).as_bytes()).context("cannot print the report")?;
    }
    for warning in warnings.iter().flatten().chain(report.warnings()) {
        eprintln!("forerun: warning: {warning}");
    }
    Ok(())
}
