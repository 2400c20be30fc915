//! How a caller says what a trace is, and how it is told what the trace was taken for.

use std::fmt;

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
    /// The text log of DynamoRIO's memtrace_x86.
    MemtraceX86,
    /// The output of drmemtrace's `view` tool.
    DrmemtraceView,
    /// The output of `perf script -F ip,addr`, which has the address first.
    Perf,
    /// A packet trace of gem5, as its `decode_packet_trace.py` prints it.
    Gem5,
    /// DRAMsim3's address, operation and cycle.
    Dramsim3,
    /// Ramulator's count of instructions, address and optional write-back.
    RamulatorCpu,
    /// Dinero's `din`, traditional or extended.
    Dinero,
    /// ChampSim's binary records of 64 bytes.
    Champsim,
    /// ChampSim's binary records of 96 bytes, as in its CloudSuite traces.
    Cloudsuite,
}

impl Format {
    /// The names that messages and `forerun model --format` use. A format's first name is its usual one.
    pub const NAMES: &[(&str, Self)] = &[
        ("list", Self::List),
        ("numbered", Self::Numbered),
        ("pairs", Self::Pairs),
        ("csv", Self::Csv),
        ("tsv", Self::Csv),
        ("pinatrace", Self::Pinatrace),
        ("lackey", Self::Lackey),
        ("memtrace", Self::Memtrace),
        ("memtrace-x86", Self::MemtraceX86),
        ("drmemtrace-view", Self::DrmemtraceView),
        ("perf", Self::Perf),
        ("gem5", Self::Gem5),
        ("dramsim3", Self::Dramsim3),
        ("ramulator-cpu", Self::RamulatorCpu),
        ("dinero", Self::Dinero),
        ("champsim", Self::Champsim),
        ("cloudsuite", Self::Cloudsuite),
        ("u64", Self::U64),
    ];
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(Self::NAMES.iter().find(|(_, format)| format == self).map_or("", |(name, _)| name))
    }
}

/// The base of numbers that are written without `0x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Radix {
    /// Base 10.
    Decimal,
    /// Base 16.
    Hex,
}

/// What a trace was taken for. It prints as the format's name and the fields that are used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    pub(super) format: Format,
    pub(super) fields: String,
}

impl Reading {
    /// The format. A table whose [`Columns`] were given counts as [`Format::Csv`].
    pub fn format(&self) -> Format {
        self.format
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.format, self.fields)
    }
}
