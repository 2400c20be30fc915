//! `forerun flags`: what the wrappers add, for a build that runs clang itself.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::toolchain::clang::Clang;
use crate::toolchain::{cache, commands};
use crate::wrapper::request::{Build, LISTS, Stage, joined};
use crate::wrapper::response;

/// Print the arguments that make a bare clang build one stage
///
/// They fit one version of clang: the one that FORERUN_CLANG names, or else the one that `forerun doctor`
/// shows.
#[derive(clap::Args)]
#[command(after_help = "Example:
  export FORERUN_CLANG=clang-19
  clang-19 -O2 $(forerun flags --generate profile) -c app.c
  clang-19 app.o $(forerun flags --generate profile --link) -o app")]
#[command(group = clap::ArgGroup::new("stage").required(true))]
pub struct Args {
    /// Stage 1: the program writes its profile into DIR
    #[arg(long, value_name = "DIR", group = "stage")]
    generate: Option<PathBuf>,
    /// Stage 2: prefetch as PLAN says
    #[arg(long = "use", value_name = "PLAN", group = "stage")]
    plan: Option<PathBuf>,
    /// Print what the link needs instead
    #[arg(long)]
    link: bool,
    /// Also count calls in stage 1
    #[arg(long, conflicts_with = "plan")]
    callgraph: bool,
    /// Make it an error if a function changed since the plan was made
    #[arg(long)]
    strict: bool,
    /// Touch only these functions
    #[arg(long, value_name = "PATTERNS")]
    include_functions: Vec<OsString>,
    /// Leave these functions alone
    #[arg(long, value_name = "PATTERNS")]
    exclude_functions: Vec<OsString>,
    /// Touch only these files
    #[arg(long, value_name = "PATTERNS")]
    include_files: Vec<OsString>,
    /// Leave these files alone
    #[arg(long, value_name = "PATTERNS")]
    exclude_files: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    let mut modifiers: Vec<OsString> = Vec::new();
    modifiers.extend(args.callgraph.then(|| "callgraph".into()));
    modifiers.extend(args.strict.then(|| "strict".into()));
    let lists = [args.include_functions, args.exclude_functions, args.include_files, args.exclude_files];
    for (name, list) in LISTS.iter().zip(lists) {
        modifiers.extend(list.iter().map(|patterns| joined(&format!("{name}="), patterns)));
    }
    let stage = args.generate.map(Stage::Generate).or(args.plan.map(Stage::Use));
    let build = Build::new(stage.expect("clap requires a stage"), modifiers)?;
    let arguments =
        if args.link { build.link_arguments()? } else { build.compile_arguments(&Clang::choose()?)? };

    // No quoting suits both `$(...)` in a shell and `$(shell ...)` in make, but a response file does.
    let line = if arguments.iter().all(commands::needs_no_quoting) {
        arguments.join(" ".as_ref())
    } else {
        let text = response::text(&arguments);
        joined("@", cache::file(&format!("flags-{}.rsp", cache::digest(&text)), &text)?)
    };
    Ok(std::io::stdout().write_all(&[line.as_encoded_bytes(), b"\n"].concat())?)
}
