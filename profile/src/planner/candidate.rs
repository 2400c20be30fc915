//! What the planner's steps hand to each other.

use std::collections::BTreeMap;

use crate::plan::{Generator, LookAhead, Reason};
use crate::program::Scouting;

/// One way to prefetch for a site. Its costs are totals over the training runs.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub generator: Generator,
    /// The loop that its code runs in, unless it is a scout's.
    pub host: usize,
    /// The share of the site's stalls that it hides. `shortfall` is the reason to give if that is too little.
    pub coverage: f64,
    pub shortfall: Reason,
    /// The instructions that it runs, the cycles that it waits for its own data, and the bytes that it keeps.
    pub instructions: f64,
    pub waits: f64,
    pub bytes: f64,
    /// Whether it can run before a block of its loop's iterations, and leave the loop itself as it is.
    pub can_run_before: bool,
}

impl Candidate {
    pub fn look_ahead(&self) -> Option<LookAhead> {
        if let Generator::LookAhead(variant) = self.generator { Some(variant) } else { None }
    }

    pub fn is_scout(&self) -> bool {
        matches!(self.generator, Generator::Scout { .. })
    }
}

/// Each hot site's candidate, or why it has none.
pub type Choices = BTreeMap<usize, Result<Candidate, Reason>>;

/// For each site that shares another's prefetch: that site, and the bytes from its address to this one's.
pub type Leaders = BTreeMap<usize, (usize, i64)>;

/// A function's position in the profile.
pub type FunctionIndex = usize;

/// A loop that could run a scout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Driver {
    pub function: FunctionIndex,
    pub id: usize,
    /// Whether each batch is the one iteration that is about to start.
    pub alone: bool,
}

/// The chain of calls from one driver to a site.
#[derive(Clone, Debug)]
pub struct Route {
    pub driver: Driver,
    /// What each function on the way has to do for it: the site's first, and the driver's too.
    pub legs: Vec<Leg>,
    /// The share of the site's stalls that it hides, and the instructions that it adds to the scout in all.
    pub coverage: f64,
    pub instructions: f64,
}

/// Whether a scout that takes these legs has to ask the kernel what is readable.
pub fn checks_loads(driver: Driver, legs: &[Leg]) -> bool {
    !driver.alone && !legs.iter().all(|leg| leg.way.exact) && legs.iter().any(|leg| leg.way.loads)
}

/// One function's part in a route.
#[derive(Clone, Debug, Default)]
pub struct Leg {
    pub function: FunctionIndex,
    /// The slice of the function that leads to the site, or to the next call of the route.
    pub way: Scouting,
    pub calls: Vec<Followed>,
    /// Whether it has to compute the function's result.
    pub result: bool,
}

/// A [`plan::Call`](crate::plan::Call) whose function is not named yet.
#[derive(Clone, Copy, Debug)]
pub struct Followed {
    pub number: u32,
    pub callee: FunctionIndex,
    pub arguments: u32,
    pub fetches: bool,
}
