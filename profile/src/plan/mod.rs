//! The plan: what stage 2 does at each hot site, and why. It is JSON, fit to commit beside the source.
//!
//! A plan holds hints only. The pass proves again whatever safety needs, so a wrong or stale plan
//! costs speed and nothing else.

mod file;
mod memory;
mod migrate;
mod reason;
mod scout;

use std::fmt;

use forerun_model::parametric::Parametric;
use serde::{Deserialize, Serialize};

pub use file::{Error, VERSION};
pub use memory::{Allocation, Memory, Poll};
pub use reason::Reason;
pub use scout::{Call, Driver, MAX_LANES, Scout};

use crate::program::{FunctionId, Location};

/// The farthest that a site looks ahead, in accesses. Beyond it, lines leave the cache unused.
pub const MAX_DISTANCE: u32 = forerun_runtime::prefetch::abi::MAX_DISTANCE as u32;
/// The bytes in a cache line of every processor that we know of.
pub const LINE: u64 = 64;
/// The most cache lines that one site prefetches for each access.
pub const MAX_LINES: usize = 16;
/// The most iterations of an inner loop that a look-ahead in its outer loop repeats.
pub const MAX_INNER_TRIPS: u32 = 64;

/// The decisions for one program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Whether the program times each loop and keeps the faster version.
    pub governor: bool,
    /// Whether the distances were forced, so that the governor leaves them alone.
    pub fixed_distance: bool,
    /// The functions with hot sites.
    pub functions: Vec<Function>,
    /// The memory that gets huge pages, if they were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    /// The share of training's time that went to stalls which huge pages would shorten, in thousandths.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub page_walk_permille: u32,
}

/// The decisions for one function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// Its identity.
    #[serde(flatten)]
    pub id: FunctionId,
    /// The last component of the source file that it was compiled from.
    pub source: String,
    /// The LLVM version and flags of stage 1.
    pub build: String,
    /// Its hot sites. A function without any is listed to tell it from a hot one of the same name.
    pub sites: Vec<Site>,
    /// The scouts of its loops, and its companion.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scouts: Vec<Scout>,
    /// Whether it is called so seldom that a gate at its entry may choose an untouched copy of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub entry_gate: bool,
}

/// One hot site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// Its first access, counted among the function's loads and stores.
    pub access: u32,
    /// Where it stood in stage 1.
    pub location: Location,
    /// What training showed.
    #[serde(default)]
    pub evidence: Evidence,
    /// What stage 2 does.
    #[serde(flatten)]
    pub decision: Decision,
}

/// What training showed of a site. It is mostly for people: stage 2 reads only `trips`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// If it was inlined, the call that tells most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub called_from: Option<Location>,
    /// How often it ran, estimated.
    pub accesses: u64,
    /// The mean cycles of a timed load of its address.
    pub latency: u64,
    /// Its share of all sites' estimated stall time, in percent.
    pub stall_percent: u32,
    /// The share of the training runs' time that it stalled, in thousandths.
    #[serde(skip_serializing_if = "is_zero")]
    pub stall_permille: u32,
    /// The pages of 4 KB that it roamed over.
    #[serde(skip_serializing_if = "is_zero")]
    pub pages: u32,
    /// If it mostly read one large allocation: how much of that was resident, in percent of what huge pages would be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub density_percent: Option<u32>,
    /// The median trip count of its loop, over iterations and not over invocations.
    pub trips: u64,
    /// Whether it is in no loop of its function, so that `trips` counts calls.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub outside_loops: bool,
    /// Its nest in the paper's notation, a line each; empty if it has none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nest: Vec<String>,
    /// The share of its sampled addresses that the nest gives, in percent.
    pub coverage_percent: u32,
    /// Without a nest: the share of its sampled addresses that came again in the same order, in percent.
    #[serde(skip_serializing_if = "is_zero")]
    pub repeat_percent: u32,
    /// The numbers of its nest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub numbers: Vec<Number>,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

/// One number of a nest, such as a stride or a row length, compared between training runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Number {
    /// What it is, such as `step of t2`.
    pub name: String,
    /// The different values seen.
    pub values: Vec<i64>,
    /// Whether it depends on the input.
    pub role: Role,
}

/// Whether a number depends on the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Several runs agreed on it.
    Constant,
    /// Runs disagreed.
    Parameter,
    /// There was only one run to compare.
    Untested,
}

/// What stage 2 does at a site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    /// Prefetch for it.
    Prefetch(Prefetch),
    /// Its lines are among those that the site with this first access prefetches.
    SharedWith(u32),
    /// Leave it alone.
    Refused(Reason),
}

/// How to prefetch for a site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prefetch {
    /// Where the future address comes from.
    pub generator: Generator,
    /// How many accesses ahead; for a look-ahead, how many iterations of its loop.
    pub distance: u32,
    /// The lines to fetch, as byte offsets from the future address.
    pub lines: Vec<i64>,
    /// Whether the lines will be written.
    #[serde(default)]
    pub write: bool,
    /// The loop that the governor switches, as a number of loops out from the site's own.
    #[serde(default)]
    pub governed_loop: u32,
    /// What the cost model expects of it.
    #[serde(default, skip_serializing_if = "Gain::is_unknown")]
    pub gain: Gain,
}

/// The time that a prefetch is expected to save on an input that outgrows the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gain {
    /// In thousandths of the whole run.
    pub run_permille: u32,
    /// In percent of the loop that the governor switches, which starts from this belief.
    pub loop_percent: u32,
}

impl Gain {
    fn is_unknown(&self) -> bool {
        *self == Self::default()
    }
}

/// Where a look-ahead runs, and what it fetches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "variant", rename_all = "kebab-case")]
pub enum LookAhead {
    /// In the site's own loop, as far as its end.
    OwnLoop,
    /// In the site's own loop and past its end, because the next invocation carries on where this one stops.
    AcrossInvocations,
    /// In an outer loop, the site's first address.
    RowStart {
        /// How many loops out from the site's own.
        outer: u32,
    },
    /// In the loop around the site's own, each address of a coming invocation. Of a list, it fetches the start.
    #[serde(alias = "list")]
    Row {
        /// The most iterations of that invocation.
        inner_trips: u32,
    },
}

impl LookAhead {
    /// The loop that it runs in, as a number of loops out from the site's own.
    pub fn outer(self) -> u32 {
        match self {
            Self::OwnLoop | Self::AcrossInvocations => 0,
            Self::RowStart { outer } => outer,
            Self::Row { .. } => 1,
        }
    }

    /// The most iterations of the site's own loop that it fetches for at a time.
    pub fn inner_trips(self) -> u32 {
        match self {
            Self::Row { inner_trips } => inner_trips.max(1),
            _ => 1,
        }
    }
}

/// Where a site's future address comes from. The numbers are training's; the run binds its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Generator {
    /// The address computation itself, repeated for a later iteration.
    LookAhead(LookAhead),
    /// A periodic-linear nest.
    Nest(Parametric),
    /// The addresses learned on an earlier walk.
    Replay,
    /// The address computation, repeated for each link that a search may take next.
    Children,
    /// The [`Scout`]s that list the site.
    Scout {
        /// Whether its lines count from its loop's first address, and are fetched once for each invocation.
        #[serde(default)]
        row: bool,
    },
}

impl Site {
    /// Whether a prefetch covers it: its own, or another site's.
    pub fn is_prefetched(&self) -> bool {
        !matches!(self.decision, Decision::Refused(_))
    }
}

impl Plan {
    /// The speed-up that the cost model expects on an input that outgrows the cache.
    pub fn expected_speedup(&self) -> f64 {
        let saved: f64 = self.prefetches().map(|(.., prefetch)| f64::from(prefetch.gain.run_permille)).sum();
        1000.0 / (1000.0 - saved).max(10.0)
    }

    /// The share of the hot sites' stall time that is at prefetched ones, in percent.
    pub fn covered_percent(&self) -> u64 {
        let sites = self.functions.iter().flat_map(|function| &function.sites);
        let prefetched = sites.filter(|site| site.is_prefetched());
        prefetched.map(|site| u64::from(site.evidence.stall_percent)).sum::<u64>().min(100)
    }

    /// Whether the program is likely to gain from huge pages.
    pub fn huge_pages_would_pay(&self) -> bool {
        self.page_walk_permille >= 50
    }

    /// Every site that gets a prefetch, in the plan's order.
    pub fn prefetches(&self) -> impl Iterator<Item = (&Function, &Site, &Prefetch)> {
        self.functions.iter().flat_map(|function| {
            function.sites.iter().filter_map(move |site| match &site.decision {
                Decision::Prefetch(prefetch) => Some((function, site, prefetch)),
                _ => None,
            })
        })
    }
}

impl fmt::Display for Prefetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (lines, distance) = (self.lines.len(), self.distance);
        let plural = if lines == 1 { "" } else { "s" };
        let intent = if self.write { " for writing" } else { "" };
        write!(f, "prefetched {lines} line{plural}{intent}, {distance} ")?;
        match &self.generator {
            Generator::LookAhead(variant) if variant.outer() == 0 => {
                write!(f, "iterations ahead, by computing its address early")
            }
            Generator::LookAhead(_) => {
                write!(f, "iterations of an outer loop ahead, by computing its address early")
            }
            Generator::Nest(nest) => write!(f, "accesses ahead, by {nest}"),
            Generator::Scout { .. } if distance == 1 => {
                write!(f, "iteration ahead, by a scout that makes its calls first")
            }
            Generator::Scout { .. } => write!(f, "iterations at a time, by a scout that runs them first"),
            Generator::Children => write!(f, "step ahead, for each way that the search may take"),
            Generator::Replay => write!(f, "accesses ahead, by replaying an earlier walk"),
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prefetch(prefetch) => prefetch.fmt(f),
            Self::SharedWith(_) => {
                write!(f, "prefetched together with a neighbouring access to the same object")
            }
            Self::Refused(reason) => write!(f, "not prefetched: {reason}"),
        }
    }
}
