//! Tells memory that the program writes in order from a table that fills at scattered places.
//!
//! The first is as dense for every input. How dense the second gets depends on the input, so only the run can tell.

use std::collections::{BTreeMap, BTreeSet};

use forerun_runtime::record::format::Allocation;

use super::walks::{self, Walk};
use crate::plan::Poll;
use crate::samples::Profile;

/// A sweep skips no page of the smallest size.
const PAGE: u64 = 4096;
/// The share of its loop's iterations in which a sweep must make such a step.
const SWEEPING: f64 = 0.9;

/// How the sampled sites used some allocations.
#[derive(Default)]
pub struct Uses {
    /// Whether some loop wrote one in order.
    pub is_swept: bool,
    /// The sites that jumped about in one.
    pub scattered: BTreeSet<Poll>,
}

impl Uses {
    pub fn of(profile: &Profile, is_wanted: impl Fn(&Allocation) -> bool) -> Self {
        let (mut wanted, mut others) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (run, it) in profile.allocations.iter().filter(|(_, it)| it.start != 0) {
            let runs = if is_wanted(it) { &mut wanted } else { &mut others };
            runs.entry(*run).or_default().push(it.start..it.start.saturating_add(it.bytes));
        }
        let mut uses = Self::default();
        for samples in profile.functions.values() {
            for burst in samples.loops.iter().flat_map(|a_loop| &a_loop.bursts) {
                let Some(ranges) = wanted.get(&burst.run) else { continue };
                for (site, mut walk) in walks::split(burst) {
                    let site = &samples.function.sites[site as usize];
                    walk.addresses.retain(|address| ranges.iter().any(|it| it.contains(address)));
                    // The same addresses may have been another allocation's at that time.
                    let mut reused = others.get(&burst.run).into_iter().flatten();
                    let is_doubtful =
                        reused.any(|it| walk.addresses.first().is_some_and(|at| it.contains(at)));
                    uses.is_swept |= site.writes && !is_doubtful && sweeps(&walk, burst.iterations);
                    if walks::share(walk.strides().map(|step| step.unsigned_abs() > PAGE)) >= 0.5 {
                        uses.scattered
                            .insert(Poll { function: samples.function.id.clone(), access: site.access });
                    }
                }
            }
        }
        uses
    }
}

fn sweeps(walk: &Walk, iterations: u64) -> bool {
    let steps =
        |sign: i64| walk.strides().filter(|it| it.signum() == sign && it.unsigned_abs() <= PAGE).count();
    steps(1).max(steps(-1)) as f64 >= SWEEPING * iterations.max(1) as f64
}
