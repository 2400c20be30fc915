//! `forerun model`: from a trace to loop nests.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use forerun_model::trace::{self, Format, Radix, UNLABELLED};
use forerun_model::{MAX_DEPTH, Stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::one_of;
use super::stream::longest_first;
use crate::error::Hint;
use crate::output::{refuse_to_replace, write_atomically};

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

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("a percentage lies between 0 and 100")
}

pub fn run(args: Args) -> Result<()> {
    refuse_to_replace("-o", args.output.as_deref(), [&args.trace])?;
    refuse_to_replace("--html", args.html.as_deref(), args.output.iter().chain([&args.trace]))?;
    let (name, input) = open(&args.trace)?;
    let mut options = trace::Options::default();
    (options.format, options.radix) = (args.format, args.radix);
    (options.depth, options.paper) = (args.depth.into(), args.method == Method::Paper);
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
