//! Learns one walk, and replays it when the walk comes again.

use super::{Proposal, at_each_access};
use crate::plan::Generator;
use crate::planner::Options;
use crate::planner::candidate::Candidate;
use crate::planner::heat::{Heat, MEMORY_CYCLES};

/// The instructions that compare an address with the log and prefetch from it.
const STEP_INSTRUCTIONS: f64 = 8.0;
/// A word of the log, and its part of the index.
const ENTRY_BYTES: f64 = 10.0;
/// A discount: on another input a walk may repeat less often, and its first pass is never prefetched.
const CARRIES_OVER: f64 = 0.75;

pub fn propose(heat: &Heat, site: usize, _: Options) -> Vec<Proposal> {
    let (revisited, in_order) = heat.repeats(site);
    // A prefetch is right only if the order holds both where it is issued and where it is used.
    let coverage = CARRIES_OVER * (revisited * in_order).powi(2);
    let (accesses, strays) = (heat.sites[site].accesses, 1.0 - in_order);
    let candidate = Candidate {
        // An address out of order is looked up in the index, which is as scattered as the walk and a part of its size.
        waits: strays * accesses * MEMORY_CYCLES / 4.0,
        bytes: (1.0 - revisited * in_order) * accesses * ENTRY_BYTES,
        ..at_each_access(heat, site, Generator::Replay, coverage, STEP_INSTRUCTIONS)
    };
    Vec::from_iter((coverage > 0.0).then_some(Ok(candidate)))
}
