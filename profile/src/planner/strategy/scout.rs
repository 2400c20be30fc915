//! Runs the site's address computation for a batch of iterations, if `membership` has given it routes.

use super::{Proposal, at_each_access};
use crate::plan::Generator;
use crate::planner::candidate::Candidate;
use crate::planner::heat::Heat;
use crate::planner::{Options, routes};

pub fn propose(heat: &Heat, site: usize, _: Options) -> Vec<Proposal> {
    let sampled = &heat.sites[site];
    if sampled.routes.is_empty() {
        return Vec::from_iter(sampled.obstacle.map(Err));
    }
    let (generator, coverage) = (
        Generator::Scout { row: routes::is_row(heat, site) },
        sampled.routes.iter().map(|it| it.coverage).sum(),
    );
    let instructions = sampled.routes.iter().map(|route| route.instructions).sum();
    vec![Ok(Candidate { instructions, ..at_each_access(heat, site, generator, coverage, 0.0) })]
}
