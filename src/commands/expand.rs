//! `forerun expand`: from a model back to addresses.

use std::io;

use anyhow::{Context, Result};

use super::stream::Choice;

/// Print a model's addresses, one a line
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forerun expand model.json --stream 0x401136 --count 1000")]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    /// How many; those past the trace's end are predicted [default: the trace's length]
    #[arg(long, value_name = "N")]
    count: Option<u64>,
}

pub fn run(args: Args) -> Result<()> {
    let stream = args.choice.load()?;
    stream
        .write_addresses(args.count.unwrap_or(stream.len()), io::stdout().lock())
        .context("cannot write the addresses")
}
