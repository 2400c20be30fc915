//! The cost model. Everything is in cycles, summed over the training runs and projected onto a larger input.

use super::candidate::{Candidate, Choices, Leaders};
use super::growth::{self, LEAST_GROWTH};
use super::heat::{FAINT, Heat, INSTRUCTIONS_PER_CYCLE, MARGIN};
use super::{Options, strategy};
use crate::plan::Reason;
use crate::samples::Profile;

/// With fewer sampled accesses, chance would decide.
const FEWEST_SAMPLES: usize = 128;
/// The cycles that a byte of the runtime's memory costs, in page faults and in the cache.
const BYTE_CYCLES: f64 = 0.5;
/// The price of code: making versions of all of a program's loops would be charged this share of its run time.
const CODE_PRICE: f64 = 0.25;
/// A smaller program's loops count as so many instructions, since they all fit the instruction cache anyway.
const SMALL_PROGRAM: f64 = 8000.0;
/// The instructions that ask for a version, and count a strip.
const SWITCH_INSTRUCTIONS: f64 = 60.0;
/// The share of a program's time that its gates may take, at one instruction a cycle, whether or not they ever open.
/// A share of its instructions would refuse the short loops that wait longest for memory.
pub const GATE_SHARE: f64 = 0.004;

/// What depends on the whole program.
pub struct Prices {
    /// The time of the training runs, and what it would be with the stalls of a larger input.
    pub trained_cycles: f64,
    pub projected_cycles: f64,
    /// The cycles that one more instruction in the executable has to save.
    pub code: f64,
    /// The instructions that all gates together may run.
    pub gates: f64,
}

impl Prices {
    pub fn new(profile: &Profile, heats: &[Heat], growth: f64) -> Self {
        let loops = || heats.iter().flat_map(|heat| &heat.loops);
        // A profile of an earlier release has no clock, and then time outside loops is unknown.
        let trained_cycles = loops().map(|it| it.cycles).sum::<f64>().max(profile.cycles as f64);
        let projected_cycles = trained_cycles + loops().map(|it| it.grown).sum::<f64>();
        let described =
            profile.functions.values().flat_map(|samples| &samples.function.loops).filter(|it| !it.body);
        let instructions: f64 = described.map(|a_loop| region_size(a_loop.instructions.into())).sum();
        Self {
            trained_cycles,
            projected_cycles,
            code: CODE_PRICE * projected_cycles / instructions.max(SMALL_PROGRAM),
            // A very small input understates trip counts, and so overstates gates.
            gates: GATE_SHARE * trained_cycles * growth / LEAST_GROWTH,
        }
    }
}

/// The instructions that a region adds to the executable: two copies of its loop, and the switch between them.
pub fn region_size(instructions: f64) -> f64 {
    2.0 * instructions + SWITCH_INSTRUCTIONS
}

fn cycles(candidate: &Candidate) -> f64 {
    candidate.instructions / INSTRUCTIONS_PER_CYCLE + candidate.waits + BYTE_CYCLES * candidate.bytes
}

/// What a candidate saves of a stall, with the margin taken off.
pub fn net(candidate: &Candidate, stall: f64) -> f64 {
    candidate.coverage * stall - MARGIN * cycles(candidate)
}

/// What a chosen site's prefetch saves, for it and for the sites that share it, with its cost counted `margin` times.
pub fn saved(heat: &Heat, site: usize, choices: &Choices, leaders: &Leaders, margin: f64) -> f64 {
    let Some(Ok(candidate)) = choices.get(&site) else { return 0.0 };
    let sharing = leaders.iter().filter(|(_, led)| led.0 == site).map(|(&member, _)| member);
    let stall: f64 = sharing.chain([site]).map(|member| heat.sites[member].hideable).sum();
    candidate.coverage * stall - margin * cycles(candidate)
}

/// What is at stake at a site that a look-ahead loads from. If it misses there, the look-ahead itself stalls, and
/// the `stall` that it was to hide remains.
pub fn of_feeder(heat: &Heat, site: usize, stall: f64) -> f64 {
    let sampled = &heat.sites[site];
    sampled.hideable.max(if sampled.fits_cache { 0.0 } else { sampled.irregular * stall })
}

/// Refuses a site that no strategy need look at.
pub fn screen(heat: &Heat, site: usize, stall: f64) -> Result<(), Reason> {
    let sampled = &heat.sites[site];
    if heat.outward(site).take(2).any(|id| heat.samples.function.loops[id].hand_prefetched) {
        return Err(Reason::HandPrefetched);
    }
    if sampled.walks.iter().map(|walk| walk.addresses.len()).sum::<usize>() < FEWEST_SAMPLES {
        return Err(if heat.is_rare(site) { Reason::Rare } else { Reason::TooFewSamples });
    }
    // No prefetch takes less than an instruction to compute and one to issue.
    if stall < MARGIN * 2.0 / INSTRUCTIONS_PER_CYCLE * sampled.accesses {
        return Err(why_it_hardly_stalls(heat, site));
    }
    Ok(())
}

/// A site's best candidate for hiding a `stall`, if it clears the margin.
pub fn choose(heat: &Heat, site: usize, stall: f64, options: Options) -> Result<Candidate, Reason> {
    let (sampled, loops) = (&heat.sites[site], &heat.samples.function.loops);
    screen(heat, site, stall)?;
    let proposals = strategy::propose(heat, site, options).into_iter().filter_map(|proposal| {
        let Ok(candidate) = &proposal else { return Some(proposal) };
        let host = &loops[candidate.host];
        match candidate {
            it if it.is_scout() => Some(proposal),
            _ if host.body => None,
            it if options.governor && host.relaxed_arithmetic && !it.can_run_before => {
                Some(Err(Reason::RelaxedArithmetic))
            }
            _ => Some(proposal),
        }
    });
    let proposals: Vec<_> = proposals.collect();
    // A scout has been weighed against the others already, with all its sites.
    if let Some(scout) = proposals.iter().flatten().find(|it| it.is_scout()) {
        return Ok(scout.clone());
    }
    if loops[heat.site(site).in_loop as usize].unclonable && !loops[heat.site(site).in_loop as usize].body {
        return Err(Reason::Unclonable);
    }
    let net = |candidate: &&Candidate| net(candidate, stall);
    let best = proposals.iter().flatten().max_by(|left, right| net(left).total_cmp(&net(right)));
    if let Some(best) = best.filter(|best| net(best) > 0.0) {
        return Ok(best.clone());
    }
    if stall < FAINT * sampled.accesses {
        return Err(why_it_hardly_stalls(heat, site));
    }
    Err(proposals.iter().find_map(|proposal| proposal.as_ref().err().copied()).unwrap_or(match best {
        None => Reason::Unpredictable,
        Some(_) if heat.is_rare(site) => Reason::Rare,
        Some(best) if best.coverage < 0.5 => best.shortfall,
        Some(_) => Reason::CostsMore,
    }))
}

fn why_it_hardly_stalls(heat: &Heat, site: usize) -> Reason {
    let sampled = &heat.sites[site];
    match (sampled.fits_cache, sampled.irregular) {
        (true, _) => Reason::FitsCache,
        (_, ..0.5) => Reason::HardwareCovers,
        _ if sampled.footprint < growth::SECOND_LEVEL => Reason::FitsCache,
        _ => Reason::AlreadyFetched,
    }
}
