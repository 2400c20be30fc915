//! The ways to know a site's future addresses. Each proposes what it could do, and leaves the choice to `cost`.
//!
//! A new strategy is a file with a `propose` function, and a line in [`STRATEGIES`].

mod children;
mod look_ahead;
mod nest;
mod replay;
pub mod scout;

use super::Options;
use super::heat::Heat;
use crate::plan::{Generator, LookAhead, Reason};

/// A candidate, or the obstacle to one that the user may be able to remove.
pub type Proposal = Result<Candidate, Reason>;

type Strategy = fn(&Heat, usize, Options) -> Vec<Proposal>;

const STRATEGIES: [Strategy; 5] =
    [look_ahead::propose, nest::propose, replay::propose, scout::propose, children::propose];

/// One way to prefetch for a site. Its costs are totals over the training runs.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub generator: Generator,
    /// The loop that its code runs in.
    pub host: usize,
    /// The share of the site's stalls that it hides, and why that is not more.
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

    /// Whether its code runs in the loops that drive it, and not in its `host`.
    pub fn is_scout(&self) -> bool {
        matches!(self.generator, Generator::Scout { .. })
    }

    /// A generator that takes a step of so many instructions at each access of a site.
    fn at_each_access(
        heat: &Heat,
        site: usize,
        generator: Generator,
        coverage: f64,
        instructions: f64,
    ) -> Self {
        Self {
            generator,
            host: heat.site(site).in_loop as usize,
            coverage,
            shortfall: Reason::Unpredictable,
            instructions: instructions * heat.sites[site].accesses,
            waits: 0.0,
            bytes: 0.0,
            can_run_before: false,
        }
    }
}

/// What all strategies propose for a site.
pub fn propose(heat: &Heat, site: usize, options: Options) -> Vec<Proposal> {
    STRATEGIES.iter().flat_map(|propose| propose(heat, site, options)).collect()
}
