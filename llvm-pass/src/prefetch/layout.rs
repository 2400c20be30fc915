//! Where each site's state lies in a thread's block. It follows from the plan alone, so every
//! translation unit that is built with one plan agrees on it.

use std::collections::HashMap;
use std::hash::Hasher;

use fnv::FnvHasher;
use forerun_codegen::live::LiveGenerator;
use forerun_model::parametric::Number::Constant;
use forerun_profile::plan::{Decision, Generator, Plan};
use forerun_runtime::prefetch::{abi, state_bytes};

use crate::scout::Trigger;

pub struct Layout {
    /// By the positions of the function and of the site in the plan: a slot, then the generator's state.
    offsets: HashMap<(usize, usize), u64>,
    /// Likewise, by the position of a scout that has a driver: a slot, then its trigger's state.
    scouts: HashMap<(usize, usize), u64>,
    /// By the position of a function: the slot of its entry gate.
    entry_gates: HashMap<usize, u64>,
    pub bytes: u64,
    /// Differs between plans and versions, so that objects built with different ones can be linked together.
    pub digest: u64,
}

/// The stride of a nest that is all constants, which needs no state.
pub fn fixed_stride(generator: &Generator) -> Option<i64> {
    let Generator::Nest(nest) = generator else { return None };
    if let (Some(&[Constant(bytes)]), Constant(1)) = (nest.steps(), nest.period) { Some(bytes) } else { None }
}

/// The step of a generator that needs state.
pub fn live(generator: &Generator) -> Option<LiveGenerator> {
    match generator {
        Generator::Nest(nest) if fixed_stride(generator).is_none() => Some(LiveGenerator::of_nest(nest)),
        Generator::Replay => Some(LiveGenerator::of_replay()),
        _ => None,
    }
}

impl Layout {
    pub fn new(plan: &Plan) -> Self {
        let (mut offsets, mut bytes, mut hasher) = (HashMap::new(), abi::BLOCK_HEADER, FnvHasher::default());
        hasher.write(format!("{} {} {}", abi::VERSION, plan.governor, plan.fixed_distance).as_bytes());
        let (mut scouts, mut entry_gates) = (HashMap::new(), HashMap::new());
        for (index, function) in plan.functions.iter().enumerate() {
            for (number, site) in function.sites.iter().enumerate() {
                let Decision::Prefetch(prefetch) = &site.decision else { continue };
                offsets.insert((index, number), bytes);
                bytes += abi::SLOT_BYTES + live(&prefetch.generator).map_or(0, |it| state_bytes(it.kind));
                hasher.write(format!("{:?} {} {prefetch:?}", function.id, site.access).as_bytes());
            }
            for (number, scout) in function.scouts.iter().enumerate() {
                scouts.insert((index, number), bytes);
                bytes += scout.driver.as_ref().map_or(0, |_| abi::SLOT_BYTES + Trigger::STATE_BYTES);
                hasher.write(format!("{:?} {scout:?}", function.id).as_bytes());
            }
            if function.entry_gate && plan.governor {
                entry_gates.insert(index, bytes);
                bytes += abi::SLOT_BYTES;
                hasher.write(format!("{:?}", function.id).as_bytes());
            }
        }
        Self { offsets, scouts, entry_gates, bytes, digest: hasher.finish() }
    }

    /// The offset of a function's entry gate, if the plan gives it one.
    pub fn offset_of_entry_gate(&self, function: usize) -> Option<u64> {
        self.entry_gates.get(&function).copied()
    }

    /// The offset of a driver's slot.
    pub fn offset_of_scout(&self, function: usize, scout: usize) -> u64 {
        self.scouts[&(function, scout)]
    }

    /// The offset of a prefetched site's slot.
    pub fn offset(&self, function: usize, site: usize) -> u64 {
        self.offsets[&(function, site)]
    }
}
