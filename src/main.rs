//! The `forerun` command.

mod commands;
mod error;
mod output;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    output::end_quietly_on_closed_pipe();
    commands::Cli::parse().run().unwrap_or_else(|error| error::report("forerun", &error))
}
