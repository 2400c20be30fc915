//! Runs the site's address computation for a batch of iterations, from the drivers that `routes` has found.

use super::{Candidate, Proposal};
use crate::plan::{Generator, Reason};
use crate::planner::heat::Heat;
use crate::planner::{Options, routes};

pub fn propose(heat: &Heat, site: usize, _: Options) -> Vec<Proposal> {
    let sampled = &heat.sites[site];
    if sampled.routes.is_empty() {
        let is_outside_loops = heat.samples.function.loops[heat.site(site).in_loop as usize].body;
        let obstacle = sampled
            .lacks_a_result
            .then_some(Reason::OpaqueCall)
            .or(is_outside_loops.then_some(Reason::NoDriver));
        return Vec::from_iter(obstacle.map(Err));
    }
    vec![Ok(Candidate {
        coverage: sampled.routes.iter().map(|route| route.coverage).sum(),
        shortfall: Reason::NoDriver,
        instructions: sampled.routes.iter().map(|route| route.instructions).sum(),
        ..free(heat, site)
    })]
}

/// The candidate of a site that a scout fetches for anyway, because it loads from there.
pub fn free(heat: &Heat, site: usize) -> Candidate {
    Candidate::at_each_access(heat, site, Generator::Scout { row: routes::is_row(heat, site) }, 0.0, 0.0)
}
