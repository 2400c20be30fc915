//! Fetches for every node that a search may go to next, while it still compares at the present one.

use super::{Proposal, at_each_access};
use crate::plan::{Generator, Reason};
use crate::planner::Options;
use crate::planner::candidate::Candidate;
use crate::planner::heat::Heat;

/// The next node's miss overlaps only with what the present node still waits for: its key, and the comparison.
const OVERLAP: f64 = 0.25;

pub fn propose(heat: &Heat, site: usize, _: Options) -> Vec<Proposal> {
    // The first node of each search gets nothing.
    let coverage = OVERLAP * heat.loop_of(site).over_iterations(|trips| 1.0 - trips.recip());
    let candidate = |instructions: u32| Candidate {
        shortfall: Reason::ShortLoop,
        ..at_each_access(heat, site, Generator::Children, coverage, instructions.into())
    };
    Vec::from_iter(heat.site(site).children.map(candidate).map(Ok))
}
