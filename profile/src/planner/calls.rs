//! Which function each call runs, and how often code ran.
//!
//! Calls are known from the code alone. Where a pointer leads, and how much of a function's work a caller accounts
//! for, follow from counts.

use std::collections::{BTreeMap, HashMap};

use super::candidate::FunctionIndex;
use super::heat::Heat;
use crate::program::Call;

#[derive(Default)]
pub struct Calls<'a> {
    /// By the caller, and the call's number there.
    pub callees: HashMap<(FunctionIndex, u32), FunctionIndex>,
    /// For each function, the calls of it that each caller makes.
    pub callers: HashMap<FunctionIndex, BTreeMap<FunctionIndex, Vec<&'a Call>>>,
}

/// How often the code directly in a loop ran, or that outside all loops.
pub fn runs(heat: &Heat, in_loop: Option<u32>) -> f64 {
    let loops = heat.samples.function.loops.iter().zip(&heat.samples.loops);
    let calls = loops
        .filter(|(it, _)| it.parent.is_none())
        .map(|(it, counted)| counted.entries.max(if it.is_over_calls() { counted.iterations } else { 0 }));
    in_loop.map_or_else(|| calls.max().unwrap_or(0), |id| heat.samples.loops[id as usize].iterations) as f64
}

impl<'a> Calls<'a> {
    pub fn new(heats: &'a [Heat<'a>]) -> Self {
        let (mut named, mut pointed_to) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (index, heat) in heats.iter().enumerate() {
            let function = &heat.samples.function;
            named.entry((&function.id.name, &function.signature)).or_default().push(index);
            if function.address_taken && runs(heat, None) > 0.0 {
                pointed_to.entry(&function.signature).or_default().push(index);
            }
        }
        let mut calls = Self::default();
        for (caller, heat) in heats.iter().enumerate() {
            for call in &heat.samples.function.calls {
                let candidates = match &call.callee {
                    Some(name) => named.get(&(name, &call.signature)),
                    None => pointed_to.get(&call.signature),
                };
                let rated = candidates
                    .into_iter()
                    .flatten()
                    .filter_map(|&it| Some((it, likelihood(heat, call, &heats[it])?)));
                if let Some((callee, _)) = rated.max_by(|one, other| one.1.total_cmp(&other.1)) {
                    calls.callees.insert((caller, call.number), callee);
                    calls.callers.entry(callee).or_default().entry(caller).or_default().push(call);
                }
            }
        }
        calls
    }
}

/// Ranks the functions that a call may run.
fn likelihood(caller: &Heat, call: &Call, callee: &Heat) -> Option<f64> {
    let (own, its, unit) = (runs(caller, call.in_loop), runs(callee, None), &callee.samples.function.id.unit);
    match call.callee {
        Some(_) if !unit.is_empty() => (*unit == caller.samples.function.source).then_some(f64::MAX),
        // Of the functions that a pointer may lead to, the one that ran about as often as the call.
        None if own > 0.0 => Some(own.min(its) / own.max(its)),
        _ => Some(its),
    }
}
