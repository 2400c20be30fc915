//! The ways to know a site's future addresses. Each proposes what it could do, and leaves the choice to `cost`.
//!
//! A new strategy is a file with a `propose` function, and a line in [`STRATEGIES`].

mod children;
mod look_ahead;
mod nest;
mod replay;
mod scout;

use super::Options;
use super::candidate::Candidate;
use super::heat::Heat;
use crate::plan::{Generator, Reason};

/// A candidate, or the obstacle to one that the user may be able to remove.
pub type Proposal = Result<Candidate, Reason>;

type Strategy = fn(&Heat, usize, Options) -> Vec<Proposal>;

/// If a site stalls and no candidate wins, the first obstacle in this order is the reason that the user is given.
const STRATEGIES: &[Strategy] =
    &[look_ahead::propose, nest::propose, replay::propose, scout::propose, children::propose];

/// A generator that takes a step of so many instructions at each access of a site.
fn at_each_access(
    heat: &Heat,
    site: usize,
    generator: Generator,
    coverage: f64,
    instructions: f64,
) -> Candidate {
    Candidate {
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

/// What all strategies propose for a site.
pub fn propose(heat: &Heat, site: usize, options: Options) -> Vec<Proposal> {
    STRATEGIES.iter().flat_map(|propose| propose(heat, site, options)).collect()
}
