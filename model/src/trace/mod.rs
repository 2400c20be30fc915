//! Reads address traces in the common formats, and fits each instruction's stream.
//!
//! ```
//! use forerun_model::trace::{Options, fit_trace};
//!
//! let text = "pc,address\n0x401136,0x1000\n0x401136,0x1040\n0x401136,0x1080\n";
//! let model = fit_trace(text.as_bytes(), "run.csv", &Options::default())?;
//! assert_eq!(model.get("0x401136").unwrap().at(3), 0x10c0);
//! # Ok::<(), forerun_model::trace::TraceError>(())
//! ```

mod container;
mod detect;
mod fields;
mod layout;
mod sink;
mod text;

use std::fmt;
use std::io::Read;

use container::Content;
use sink::Sink;

use crate::{MAX_DEPTH, Model};

/// The name of the one stream of a trace that names no instructions.
pub const UNLABELLED: &str = "trace";

/// A trace format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One address a line.
    List,
    /// A line number and an address.
    Numbered,
    /// An instruction and an address.
    Pairs,
    /// Columns under a header, separated by commas, semicolons, tabs, bars or spaces.
    Csv,
    /// The output of Pin's pinatrace.
    Pinatrace,
    /// The log of Valgrind's lackey with `--trace-mem=yes`.
    Lackey,
    /// The log of DynamoRIO's memtrace_simple.
    Memtrace,
    /// Raw little-endian 64-bit words.
    U64,
}

/// The base of numbers that are written without `0x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Radix {
    /// Base 10.
    Decimal,
    /// Base 16.
    Hex,
}

/// How to read and fit a trace. The default detects everything.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The format, if not the one that the content suggests.
    pub format: Option<Format>,
    /// The radix, if not the one that the content suggests.
    pub radix: Option<Radix>,
    /// See [`Fitter::depth`](crate::Fitter::depth).
    pub depth: usize,
    /// Fit with [`fit_as_paper`](crate::fit_as_paper).
    pub paper: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { format: None, radix: None, depth: MAX_DEPTH, paper: false }
    }
}

/// Why a trace was refused.
#[derive(Debug)]
pub struct TraceError {
    name: String,
    fault: Fault,
}

#[derive(Debug)]
struct Fault {
    line: Option<u64>,
    cause: String,
}

impl<T: fmt::Display> From<T> for Fault {
    fn from(cause: T) -> Self {
        Self { line: None, cause: cause.to_string() }
    }
}

impl fmt::Display for TraceError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, fault: Fault { line, cause } } = self;
        match line {
            Some(line) => write!(out, "{name}:{line}: {cause}"),
            None => write!(out, "{name}: {cause}"),
        }
    }
}

impl std::error::Error for TraceError {}

/// Reads a trace, compressed or not, and fits its streams in parallel.
///
/// `name` is for messages; if it has the extension `.u64`, the trace is raw. Each stream is named
/// after its instruction, as `0x401136`, or else [`UNLABELLED`].
pub fn fit_trace(input: impl Read, name: &str, options: &Options) -> Result<Model, TraceError> {
    let fit = || {
        let mut sink = Sink::new(options);
        match container::open(input, name, options.format)? {
            Content::Words(input) => container::read_words(input, &mut sink)?,
            Content::Text(input) => text::read(input, options, &mut sink)?,
        }
        sink.finish()
    };
    fit().map_err(|fault| TraceError { name: name.into(), fault })
}
