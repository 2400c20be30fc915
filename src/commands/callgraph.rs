//! `forerun callgraph`: prints who called whom how often.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use forerun_profile::call_graph::{CallGraph, Name};
use forerun_profile::raw;

use crate::error::Hint;
use crate::names;

/// Print the call graph of a stage-1 build with -fforerun-callgraph
///
/// The counts are exact, and as the source has them: inlined calls count too.
#[derive(clap::Args)]
#[command(after_help = "Example:
  forerun-cc -O2 -fforerun-generate=profile -fforerun-callgraph app.c -o app
  forerun record -o profile -- ./app
  forerun callgraph profile --format dot | dot -Tsvg > calls.svg")]
pub struct Args {
    /// The profile folders
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// How to print it
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Aligned columns, most calls first
    Table,
    /// Caller, callee and calls, separated by tabs
    Tsv,
    /// A graph for Graphviz
    Dot,
    /// One calling context a line, with its calls, for flame graphs
    Folded,
}

/// The caller of `main`, of a constructor and of a thread's first function.
const ROOT: &str = "<root>";
/// Stands for the outer callers of a context that was cut.
const CUT: &str = "...";

pub fn run(args: Args) -> Result<()> {
    let (profile, warnings) = raw::read(&args.folders)?;
    warnings.iter().for_each(|warning| eprintln!("forerun: warning: {warning}"));
    if profile.calls.is_empty() {
        return Err(anyhow!("the profile in {} holds no calls", args.folders[0].display()))
            .hint("add -fforerun-callgraph to the stage-1 build, and run the program again");
    }
    let mut out = BufWriter::new(io::stdout().lock());
    print(&profile.calls, args.format, &mut out)
        .and_then(|()| out.flush())
        .context("cannot print the call graph")
}

fn print(graph: &CallGraph, format: Format, out: &mut impl Write) -> io::Result<()> {
    let labels = labels(graph);
    let label = |name: Option<&Name>| name.and_then(|name| labels.get(name)).map_or(ROOT, String::as_str);
    let mut sums = BTreeMap::<_, u64>::new();
    for (caller, callee, calls) in graph.pairs() {
        let sum = sums.entry((label(caller), label(Some(callee)))).or_default();
        *sum = sum.saturating_add(calls);
    }
    let mut pairs: Vec<_> = sums.into_iter().collect();
    pairs.sort_by_key(|&(_, calls)| Reverse(calls));
    match format {
        Format::Table => {
            /// Longer callers, as C++ has, push their own row out and not every row.
            const WIDEST: usize = 48;
            let digits = pairs[0].1.to_string().len().max("calls".len());
            let width =
                pairs.iter().map(|((caller, _), _)| caller.chars().count()).max().unwrap_or(0).min(WIDEST);
            writeln!(out, "{:>digits$}  {:width$}  callee", "calls", "caller")?;
            pairs.iter().try_for_each(|((caller, callee), calls)| {
                writeln!(out, "{calls:>digits$}  {caller:width$}  {callee}")
            })
        }
        Format::Tsv => pairs
            .iter()
            .try_for_each(|((caller, callee), calls)| writeln!(out, "{caller}\t{callee}\t{calls}")),
        Format::Dot => {
            let quoted = |label: &str| label.replace('\\', "\\\\").replace('"', "\\\"");
            writeln!(out, "digraph calls {{\n  node [shape=box];")?;
            for ((caller, callee), calls) in pairs {
                writeln!(out, "  \"{}\" -> \"{}\" [label=\"{calls}\"];", quoted(caller), quoted(callee))?;
            }
            writeln!(out, "}}")
        }
        Format::Folded => {
            let mut written = Ok(());
            graph.stacks(|stack| {
                let frames = stack.functions.iter().map(|&name| label(Some(name)).replace(';', ":"));
                let frames: Vec<_> = stack.cut.then(|| CUT.to_owned()).into_iter().chain(frames).collect();
                if written.is_ok() {
                    written = writeln!(out, "{} {}", frames.join(";"), stack.calls);
                }
            });
            written
        }
    }
}

/// Each function's readable name. Static functions of one name get as much of their path as parts them.
fn labels(graph: &CallGraph) -> BTreeMap<Name, String> {
    let mut functions: BTreeSet<_> =
        graph.pairs().flat_map(|(caller, callee, _)| caller.into_iter().chain([callee])).cloned().collect();
    graph.stacks(|stack| functions.extend(stack.functions.iter().map(|&name| name.clone())));
    let mut namesakes = BTreeMap::<_, Vec<_>>::new();
    for function in functions {
        namesakes.entry(names::readable(&function.name)).or_default().push(function);
    }
    let mut labels = BTreeMap::new();
    for (name, group) in namesakes {
        let units: BTreeSet<_> = group.iter().map(|function| &*function.unit).collect();
        for function in &group {
            let unit = &*function.unit;
            let is_unique = |tail: &&str| units.iter().filter(|other| other.ends_with(*tail)).count() == 1;
            let tail = unit
                .rmatch_indices('/')
                .map(|(slash, _)| &unit[slash..])
                .find(is_unique)
                .map_or(unit, |tail| &tail[1..]);
            let label =
                if units.len() == 1 || unit.is_empty() { name.clone() } else { format!("{name} ({tail})") };
            labels.insert(function.clone(), label.replace(char::is_control, "?"));
        }
    }
    labels
}
