//! What the runs of a stage-1 program showed, merged: the planner's and the report's input.

use std::collections::BTreeMap;

use forerun_runtime::record::abi::Record;
use forerun_runtime::record::codec::Codec;
use forerun_runtime::record::format;
use serde::{Deserialize, Serialize};

use crate::call_graph::CallGraph;
use crate::program::{self, Function, FunctionId};

/// No real count reaches this, and below it sums and percentages cannot overflow.
pub const MAX_COUNT: u64 = 1 << 48;

/// Any number of runs. Its size is bounded, and the order of the runs leaves no trace in it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// Every function with sites, whether or not it ran.
    pub functions: BTreeMap<FunctionId, FunctionSamples>,
    /// How many processes were merged.
    pub runs: u64,
    /// The core's cycles that their threads ran for, without the recorder's own. Zero in a profile of an earlier release.
    pub cycles: u64,
    /// Records lost to a full file or ring.
    pub dropped: u64,
    /// Empty unless the build had `-fforerun-callgraph`.
    pub calls: CallGraph,
    /// Every site that may allocate, by its key.
    pub allocation_sites: BTreeMap<u64, program::Allocation>,
    /// A bounded choice of what they allocated, each with its run.
    pub allocations: Vec<(u64, format::Allocation)>,
}

/// One function's samples. The lists run parallel to those of `function`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FunctionSamples {
    /// The description from stage 1.
    pub function: Function,
    /// The compiler's working folder, against which the sites' relative paths resolve.
    pub folder: String,
    /// Samples for each loop.
    pub loops: Vec<LoopSamples>,
    /// Samples for each site.
    pub sites: Vec<SiteSamples>,
}

/// One loop's samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoopSamples {
    /// Iterations, over all threads and runs.
    pub iterations: u64,
    /// Invocations during those iterations.
    pub entries: u64,
    /// Whether it ran in a thread other than its process's first.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub threaded: bool,
    /// Cycles for each iteration, from strips that ran without sends.
    #[serde(rename = "pace")]
    pub cycles_per_iteration: Histogram,
    /// A bounded choice of its bursts, from as many runs as possible.
    pub bursts: Vec<Burst>,
    /// A bounded choice of its series.
    #[serde(rename = "outlines")]
    pub series: Vec<InvocationSeries>,
}

/// Every access of a loop's own sites, over consecutive iterations of one thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Burst {
    /// Tells processes apart.
    pub run: u64,
    /// How many iterations its thread had run before it.
    pub start: u64,
    /// How many iterations it covers.
    pub iterations: u64,
    /// The accesses, in program order.
    #[serde(skip_serializing, deserialize_with = "from_hex")]
    pub accesses: Vec<Access>,
    /// The positions in `accesses` at which the loop was entered anew.
    pub entries: Vec<u32>,
}

/// One access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Access {
    /// The site, numbered within its function.
    pub site: u32,
    /// The address.
    pub address: u64,
}

/// Successive invocations of a loop that is too long for a burst to span several.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct InvocationSeries {
    /// Tells processes apart.
    pub run: u64,
    /// How many iterations its thread had run before it.
    pub start: u64,
    /// The invocations, in order.
    pub entries: Vec<Invocation>,
}

/// One run of a loop, from its preheader to an exit.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Invocation {
    /// How many iterations ran.
    pub trips: u64,
    /// The accesses of the first two.
    #[serde(skip_serializing, deserialize_with = "from_hex")]
    pub first: Vec<Access>,
}

/// One site's samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteSamples {
    /// Cycles that a load of its address took, less the cost of timing.
    pub latency: Histogram,
    /// Whether its addresses come again in the same order.
    pub repeats: Repeats,
    /// Its longest whole streams, longest first. Only `forerun record --full` gives any.
    pub whole: Vec<WholeStream>,
}

/// What the model of all of a site's accesses in one thread showed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WholeStream {
    /// Tells processes apart.
    pub run: u64,
    /// The stream's name in the run's model file.
    pub id: String,
    /// How many accesses there were.
    pub accesses: u64,
    /// The share of them that nests give.
    pub coverage: f64,
    /// The dominant nest, as `forerun model` prints it.
    pub nest: Option<String>,
    /// Its shape.
    pub shape: Option<forerun_model::Shape>,
}

/// What the marked addresses of a chased site showed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repeats {
    /// Marks looked at. One taken at a lower rate counts for more, so each stands for 256 accesses.
    pub marks: u64,
    /// Marks that followed the same mark as at their previous visit.
    pub in_order: u64,
    /// Accesses between two visits of an address, estimated.
    pub distance: Histogram,
}

/// Counts of values, in buckets about a fifth wide.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Histogram {
    counts: BTreeMap<u64, u64>,
}

impl Histogram {
    /// Counts one value.
    pub fn add(&mut self, value: u64) {
        self.add_times(value, 1);
    }

    /// Counts a value several times.
    pub fn add_times(&mut self, value: u64, times: u64) {
        let dropped_bits = (u64::BITS - value.leading_zeros()).saturating_sub(3);
        let count = self.counts.entry(value >> dropped_bits << dropped_bits).or_default();
        *count = count.saturating_add(times).min(MAX_COUNT);
    }

    /// Adds another histogram's counts.
    pub fn merge(&mut self, other: &Self) {
        for (bucket, count) in other.buckets() {
            self.add_times(bucket, count);
        }
    }

    /// Each bucket's lowest value and count, in rising order.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> + '_ {
        self.counts.iter().map(|(&bucket, &count)| (bucket, count))
    }

    /// How many values were counted.
    pub fn total(&self) -> u64 {
        self.counts.values().sum()
    }

    /// The bucket below which `percent` of the values lie.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let rank = self.total().saturating_sub(1) * percent / 100;
        let mut seen = 0;
        self.buckets().find_map(|(bucket, count)| {
            seen += count;
            (seen > rank).then_some(bucket)
        })
    }
}

impl From<Record> for Access {
    fn from(record: Record) -> Self {
        Self { site: record.subject(), address: record.value }
    }
}

/// A summary of version 1 has its accesses in the JSON: packed like records, in hex.
fn from_hex<'a, D: serde::Deserializer<'a>>(input: D) -> Result<Vec<Access>, D::Error> {
    let unpack = |hex: String| {
        let digit = |letter: u8| char::from(letter).to_digit(16);
        let pairs = hex.as_bytes().as_chunks().0.iter();
        let bytes: Vec<_> =
            pairs.map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect::<Option<_>>()?;
        let (mut codec, mut rest, mut accesses) = (Codec::default(), &bytes[..], Vec::new());
        while !rest.is_empty() {
            accesses.push(codec.decode(&mut rest)?.into());
        }
        Some(accesses)
    };
    unpack(String::deserialize(input)?).ok_or_else(|| serde::de::Error::custom("its accesses are garbled"))
}
