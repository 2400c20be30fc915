//! `forerun emit`: from a model to the source of its generator.

use std::io::{self, Write};

use anyhow::{Context, Result};
use forerun_codegen::source::{Language, Name, Options, emit};

use super::one_of;
use super::stream::Choice;

/// Print a model's address generator as a C header or a Rust iterator
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forerun emit model.json --lang c --name arcs > arcs.h")]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    /// The language
    #[arg(long, value_parser = one_of(&[("c", Language::C), ("rust", Language::Rust)]))]
    lang: Language,
    /// The prefix of the generated names
    #[arg(long, default_value_t)]
    name: Name,
    /// Add a program that prints the stream
    #[arg(long)]
    main: bool,
}

pub fn run(args: Args) -> Result<()> {
    let mut options = Options::default();
    (options.name, options.main) = (args.name, args.main);
    let source = emit(&args.choice.load()?, args.lang, &options);
    io::stdout().write_all(source.as_bytes()).context("cannot write the generator")
}
