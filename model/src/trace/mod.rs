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

mod binary;
mod buffer;
mod columns;
mod container;
mod detect;
mod evidence;
mod fields;
mod foreign;
mod format;
mod header;
mod headless;
mod recognise;
mod sink;
mod table;
mod text;
mod tools;

use std::fmt;
use std::io::Read;

pub use columns::Columns;
use container::Content;
use fields::Line;
pub use format::{Format, Radix, Reading};
use sink::Sink;

use crate::{MAX_DEPTH, Model};

/// The name of the one stream of a trace that names no instructions.
pub const UNLABELLED: &str = "trace";

/// The most instructions that a trace may name. Each is a stream, whose model takes most of a kilobyte,
/// so that this many fit in a gigabyte.
pub const MAX_STREAMS: usize = 500_000;

/// How to read and fit a trace. The default detects everything.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The format, if not the one that the content suggests.
    pub format: Option<Format>,
    /// The columns of a text trace. They overrule its header, and `format`.
    pub columns: Option<Columns>,
    /// The radix, if not the one that the content suggests.
    pub radix: Option<Radix>,
    /// See [`Fitter::depth`](crate::Fitter::depth).
    pub depth: usize,
    /// Fit with [`fit_as_paper`](crate::fit_as_paper).
    pub paper: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { format: None, columns: None, radix: None, depth: MAX_DEPTH, paper: false }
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

impl Fault {
    fn at(line: &Line, cause: String) -> Self {
        Self { line: Some(line.0), cause }
    }
}

/// The refusal of a trace that has several readings. Each of `ways` is an option, and when to pass it.
fn ambiguous(line: &Line, ways: &[&str]) -> Fault {
    Fault::at(line, format!("{} can be read in more than one way; {}", fields::quoted(line.1), choice(ways)))
}

fn choice(ways: &[&str]) -> String {
    format!("pass {}", ways.join(", or "))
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
/// `name` is for messages; if it has the extension `.u64`, the trace is raw, and `.din` suggests Dinero.
/// Each stream is named after its instruction, as `0x401136`, or else [`UNLABELLED`].
pub fn fit_trace(input: impl Read, name: &str, options: &Options) -> Result<Model, TraceError> {
    fit_trace_announcing(input, name, options, |_| {})
}

/// Like [`fit_trace`], and calls `announce` once, as soon as the format and the columns are settled.
pub fn fit_trace_announcing(
    input: impl Read,
    name: &str,
    options: &Options,
    mut announce: impl FnMut(&Reading),
) -> Result<Model, TraceError> {
    let fit = || {
        let mut sink = Sink::new(options);
        match container::open(input, name, options)? {
            Content::Binary(input, binary) => {
                announce(&binary.reading());
                binary.read(input, &mut sink)?;
            }
            Content::Text(input, implied) => text::read(input, options, implied, &mut announce, &mut sink)?,
        }
        sink.finish()
    };
    fit().map_err(|fault| TraceError { name: name.into(), fault })
}
