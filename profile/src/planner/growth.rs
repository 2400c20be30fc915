//! Projects each site's stalls onto a real input, which is larger than training's.
//!
//! All data is taken to grow by one factor, except what the code itself keeps small. A site then misses as often
//! as its footprint suggests, unless training shows that it has more locality than that.

use super::heat::{FAINT, Heat, MEMORY_CYCLES};
use super::walks;

/// A real input has at least this many times training's data, and its largest structure at least so many bytes.
pub const LEAST_GROWTH: f64 = 4.0;
const LARGE_DATA: f64 = (64 << 20) as f64;
/// The real size is unknown, so stalls are averaged over that least input and one this many times larger.
const FURTHER: f64 = 8.0;
/// The sizes of a typical second and last cache level.
pub const SECOND_LEVEL: f64 = (1 << 19) as f64;
const LAST_LEVEL: f64 = (16 << 20) as f64;

/// The mean stall of a load at a random place in so many bytes.
fn stall_within(bytes: f64) -> f64 {
    let beyond = (bytes - SECOND_LEVEL).max(0.0);
    MEMORY_CYCLES * beyond / (beyond + LAST_LEVEL)
}

/// Sets each site's `hideable` and each loop's `grown` and `span`, and gives the factor.
pub fn project(heats: &mut [Heat]) -> f64 {
    let largest =
        heats.iter().flat_map(|heat| &heat.sites).fold(1.0, |most: f64, site| most.max(site.footprint));
    let factor = (LARGE_DATA / largest).max(LEAST_GROWTH);
    for heat in heats {
        for site in 0..heat.sites.len() {
            let (described, sampled) = (heat.site(site), &heat.sites[site]);
            let limit = described.footprint.map_or(f64::MAX, |bytes| bytes as f64);
            let at = |factor: f64| stall_within((factor * sampled.footprint).min(limit));
            let fits_cache = at(FURTHER * factor) < FAINT;
            let (now, later) = (at(1.0), (at(factor) + at(FURTHER * factor)) / 2.0);
            // Timing a load leaves the hardware time to follow a regular site, which it has not at full speed.
            let timing_is_valid =
                heat.samples.sites[site].latency.total() > 0 && !walks::is_regular(&sampled.walks);
            let trained =
                if timing_is_valid { sampled.penalty } else { sampled.penalty.max(sampled.irregular * now) };
            // A site that stalled a tenth as long as random accesses to its footprint would is taken to keep doing so.
            let locality = ((trained + FAINT) / (sampled.irregular * now + FAINT)).min(1.0);
            let added = sampled.irregular * (1.0 - sampled.second) * (later - now).max(0.0) * locality;
            // Only what the hardware does not follow is left for a prefetch to hide.
            let stall = (trained + added).min(sampled.irregular * trained.max(2.0 * MEMORY_CYCLES));
            let hideable = sampled.accesses * stall * heat.loop_of(site).exposure;
            heat.sites[site].hideable_now = hideable * (trained / stall.max(1.0)).min(1.0);
            let sampled = &heat.sites[site];
            let grown = (hideable - sampled.stalled).max(0.0);
            (heat.sites[site].hideable, heat.sites[site].fits_cache) = (hideable, fits_cache);
            heat.loops[described.in_loop as usize].grown += grown;
            heat.outward(site).for_each(|id| heat.loops[id].span += grown);
        }
    }
    factor
}
