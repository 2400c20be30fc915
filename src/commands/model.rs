//! `forerun model`: from a trace to loop nests.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use forerun_model::nest::MAX_DEPTH;
use forerun_model::trace::{self, Format, Radix, UNLABELLED};
use forerun_model::{Model, Stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::report::refuse_to_replace;
use crate::error::Hint;
use crate::output::write_atomically;

/// Fit an address trace with loop nests, and print them
#[derive(clap::Args)]
#[command(after_help = "Example:
  valgrind --tool=lackey --trace-mem=yes --log-file=trace.log ./app
  forerun model trace.log -o model.json")]
pub struct Args {
    /// The trace, plain or compressed with gzip or zstd; - is standard input
    trace: PathBuf,
    /// Save the model, for `expand` and `emit`
    #[arg(short, long, value_name = "MODEL")]
    output: Option<PathBuf>,
    /// Also draw the streams, in one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The trace's format [default: told from its content]
    #[arg(long, value_parser = one_of(&FORMATS))]
    format: Option<Format>,
    /// The base of addresses written without 0x [default: told from the content]
    #[arg(long, value_parser = one_of(&[("10", Radix::Decimal), ("16", Radix::Hex)]))]
    radix: Option<Radix>,
    /// The most loops in a nest; deeper ones stay periodic numbers
    #[arg(long, default_value_t = MAX_DEPTH as u8, value_parser = clap::value_parser!(u8).range(1..=MAX_DEPTH as i64))]
    depth: u8,
    /// How to fit
    #[arg(long, value_enum, default_value_t = Method::Streaming)]
    method: Method,
    /// A model is good if its large phases cover this share of the stream
    #[arg(long, value_name = "PERCENT", default_value = "80", value_parser = percent)]
    min_coverage: f64,
    /// A phase is large if it holds more than this share of the stream
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percent)]
    min_phase: f64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Method {
    /// All models, in linear time
    Streaming,
    /// The first paper's Fig. 2: intervals of constant size, small traces only
    Paper,
}

const FORMATS: [(&str, Format); 9] = [
    ("list", Format::List),
    ("numbered", Format::Numbered),
    ("pairs", Format::Pairs),
    ("csv", Format::Csv),
    ("tsv", Format::Csv),
    ("pinatrace", Format::Pinatrace),
    ("lackey", Format::Lackey),
    ("memtrace", Format::Memtrace),
    ("u64", Format::U64),
];

/// Parses the name of a value whose type knows nothing of clap.
pub(super) fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&str, T)],
) -> impl TypedValueParser<Value = T> {
    let find = |name: String| {
        choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or("unknown value")
    };
    PossibleValuesParser::new(choices.iter().map(|choice| choice.0)).try_map(find)
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("a percentage lies between 0 and 100")
}

pub fn run(args: Args) -> Result<()> {
    let canonical = |path: &Path| path.canonicalize().ok().filter(|path| path.is_file());
    if args.output.as_deref().and_then(canonical).is_some_and(|output| Some(output) == canonical(&args.trace))
    {
        return Err(anyhow!("the model would replace the trace, {}", args.trace.display()))
            .hint("give -o another name");
    }
    if let Some(page) = &args.html {
        args.output.iter().chain([&args.trace]).try_for_each(|other| refuse_to_replace(page, other))?;
    }
    let (name, input) = open(&args.trace)?;
    let options = trace::Options {
        format: args.format,
        radix: args.radix,
        depth: args.depth.into(),
        paper: args.method == Method::Paper,
    };
    let model = trace::fit_trace(input, &name, &options)?;
    if let Some(path) = &args.output {
        let mut json = Vec::new();
        model.write(&mut json)?;
        write_atomically(path, json)?;
    }
    let streams = longest_first(&model).into_iter().map(|(id, stream)| {
        let name = if id == UNLABELLED { id.into() } else { format!("stream {id}") };
        (name, summary(stream, &args), stream)
    });
    if let Some(page) = &args.html {
        write_atomically(page, forerun_report::trace_page(&name, streams.clone()))?;
    }
    for (number, (name, summary, stream)) in streams.enumerate() {
        let gap = if number == 0 { "" } else { "\n" };
        print!("{gap}{name}: {summary}\n{stream}");
    }
    Ok(())
}

/// The trace's name, and a reader that shows progress on a terminal until it is dropped.
fn open(path: &Path) -> Result<(String, impl Read)> {
    let (name, input, size): (_, Box<dyn Read>, _) = if path == Path::new("-") {
        ("standard input".into(), Box::new(io::stdin()), None)
    } else {
        let file = File::open(path)
            .with_context(|| format!("cannot read {}", path.display()))
            .hint("name a trace file, or - for standard input")?;
        let size = file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
        (path.display().to_string(), Box::new(file), size)
    };
    let (bar, template) = match size {
        Some(size) => (ProgressBar::new(size), "{wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes} read, {bytes_per_sec}"),
    };
    Ok((
        name,
        bar.with_style(ProgressStyle::with_template(template)?)
            .with_finish(ProgressFinish::AndClear)
            .wrap_read(input),
    ))
}

fn longest_first(model: &Model) -> Vec<(&str, &Stream)> {
    let mut streams: Vec<_> = model.streams().collect();
    streams.sort_by_key(|(_, stream)| std::cmp::Reverse(stream.len()));
    streams
}

fn summary(stream: &Stream, args: &Args) -> String {
    // Rounded down, so that 100% means all.
    let shown = |share: f64| (share * 1000.0).floor() / 10.0;
    let large = stream.large_phase_coverage(args.min_phase / 100.0);
    let verdict = if large * 100.0 >= args.min_coverage { "good" } else { "poor" };
    let addresses = if stream.len() == 1 { "address" } else { "addresses" };
    format!(
        "{} {addresses}, {}% from nests, {}% in large phases ({verdict})",
        stream.len(),
        shown(stream.coverage()),
        shown(large)
    )
}

/// A model file and one of its streams, as `expand` and `emit` take them.
#[derive(clap::Args)]
pub(super) struct Choice {
    /// A file from `forerun model -o`
    model: PathBuf,
    /// Which stream, if the model has several: its instruction, such as 0x401136
    #[arg(long, value_name = "ID")]
    stream: Option<String>,
}

impl Choice {
    pub fn load(&self) -> Result<Stream> {
        const SUGGESTED: usize = 8;
        let model = Model::load(&self.model)?;
        let streams = longest_first(&model);
        let found = match (&self.stream, &streams[..]) {
            (Some(id), _) => {
                spellings(id).find_map(|id| model.get(&id)).ok_or_else(|| format!("has no stream {id}"))
            }
            (None, [(_, only)]) => Ok(*only),
            (None, _) => Err(format!("has {} streams", streams.len())),
        };
        let ids: Vec<_> = streams.iter().take(SUGGESTED).map(|stream| stream.0).collect();
        let found = found.and_then(|stream| {
            if stream.is_empty() { Err("has an empty stream".into()) } else { Ok(stream.clone()) }
        });
        found
            .map_err(|cause| anyhow!("{} {cause}", self.model.display()))
            .hint(format!("choose one with --stream; the longest are: {}", ids.join(", ")))
    }
}

/// An instruction may be named as its trace spelled it.
fn spellings(id: &str) -> impl Iterator<Item = String> {
    let lower = id.to_ascii_lowercase();
    let numbers = [u64::from_str_radix(lower.trim_start_matches("0x"), 16).ok(), id.parse().ok()];
    [id.to_owned()].into_iter().chain(numbers.into_iter().flatten().map(|number| format!("{number:#x}")))
}
