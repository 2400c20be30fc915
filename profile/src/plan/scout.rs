//! The part of a plan that says which loops get scouts, and which functions get companions for them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Decision, Function, Generator, Plan};
use crate::program::{FunctionId, Location};

/// The most iterations that a scout runs at a time.
pub const MAX_LANES: u32 = forerun_runtime::prefetch::scout::abi::MAX_LANES as u32;

/// A copy of some of a function's address computations, which runs for many iterations before the program does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scout {
    /// The loop that runs it. None for the function's companion, which the scouts of its callers run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<Driver>,
    /// The sites that it fetches for, by their first accesses.
    pub sites: Vec<u32>,
    /// The calls that it follows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// Whether a companion computes what the function returns.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub result: bool,
}

/// A loop that runs a scout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Driver {
    /// Its number among the function's loops.
    pub in_loop: u32,
    /// Where it stood in stage 1.
    pub location: Location,
    /// The iterations of a batch, up to [`MAX_LANES`]. With one, the scout makes that iteration's calls ahead of it.
    pub lanes: u32,
    /// The loop that the governor switches, as a number of loops out from this one.
    pub governed_loop: u32,
    /// The share of that loop's time that the scout is expected to save.
    pub loop_percent: u32,
    /// For the report: whether the iterations are successive calls of the function, and no loop of the source.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub over_calls: bool,
    /// For the report: whether the scout has to check its loads, and so stops once there is a second thread.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_one_thread: bool,
}

/// A call that a scout follows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    /// Its place among the function's calls.
    pub number: u32,
    /// The function whose companion runs. A call through a pointer is followed only when it leads there.
    pub callee: FunctionId,
    /// A bit for each argument that is passed.
    pub arguments: u32,
    /// Whether it is made for what the companion fetches, and not only for its result.
    pub fetches: bool,
}

impl Function {
    fn is_scouted(&self, access: u32) -> bool {
        let decision = self.sites.iter().find(|site| site.access == access).map(|site| &site.decision);
        matches!(decision, Some(Decision::Prefetch(it)) if matches!(it.generator, Generator::Scout { .. }))
    }

    fn companion(&self) -> Option<&Scout> {
        self.scouts.iter().find(|scout| scout.driver.is_none())
    }
}

impl Plan {
    /// Every loop that runs a scout.
    pub fn drivers(&self) -> impl Iterator<Item = (&Function, &Scout, &Driver)> {
        let all =
            self.functions.iter().flat_map(|function| function.scouts.iter().map(move |it| (function, it)));
        all.filter_map(|(function, scout)| Some((function, scout, scout.driver.as_ref()?)))
    }

    /// A scout, and the companions that it runs at any depth.
    pub fn reached_by<'a>(
        &'a self,
        function: &'a Function,
        scout: &'a Scout,
    ) -> Vec<(&'a Function, &'a Scout)> {
        let (mut reached, mut seen, mut next) = (vec![(function, scout)], BTreeSet::new(), 0);
        while let Some(&(_, scout)) = reached.get(next) {
            let callees = scout.calls.iter().filter(|call| seen.insert(&call.callee));
            let found = callees.filter_map(|call| self.functions.iter().find(|it| it.id == call.callee));
            reached.extend(found.filter_map(|callee| Some((callee, callee.companion()?))));
            next += 1;
        }
        reached
    }

    /// Removes the scouts that no longer fetch for any site, and the companions that no scout runs.
    pub fn drop_idle_scouts(&mut self) {
        let mut needed = Vec::new();
        for (function, scout, _) in self.drivers() {
            let reached = self.reached_by(function, scout);
            if reached.iter().any(|(function, scout)| scout.sites.iter().any(|&it| function.is_scouted(it))) {
                needed.extend(
                    reached.into_iter().map(|(function, scout)| (function.id.clone(), scout.driver.clone())),
                );
            }
        }
        for Function { id, scouts, .. } in &mut self.functions {
            scouts.retain(|scout| {
                needed.iter().any(|(function, driver)| function == id && *driver == scout.driver)
            });
        }
    }
}
