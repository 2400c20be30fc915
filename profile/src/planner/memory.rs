//! Chooses the memory that gets huge pages: what hot sites read, if huge pages would add little to its size.

use std::collections::{BTreeMap, BTreeSet};

use forerun_runtime::allocation::ZEROED;
use forerun_runtime::record::format::Allocation as Seen;
use forerun_runtime::sys::pages::HUGE_PAGE;

use super::heat::Heat;
use super::{filling, walks};
use crate::plan::{Allocation, Memory};
use crate::program;
use crate::samples::Profile;

/// With fewer timed loads, memory is not known to be hot.
const FEWEST_LOADS: u64 = 8;
/// Huge pages may add this share to what is resident.
const MOST_GROWTH: f64 = 0.08;
/// What the translation buffers of a typical core cover in small pages.
const TRANSLATED_BYTES: f64 = (8 << 20) as f64;

/// All that one site allocated, through any wrappers.
#[derive(Default)]
struct Total {
    timed: u64,
    resident: u64,
    spanned: u64,
}

impl Total {
    fn is_dense(&self) -> bool {
        self.resident > 0 && self.spanned as f64 <= (1.0 + MOST_GROWTH) * self.resident as f64
    }
}

/// The sites that a large allocation came through, the allocator's first.
fn keys(seen: &Seen) -> impl Iterator<Item = u64> {
    [seen.key, seen.wrapper, seen.outer_wrapper].into_iter().filter(|&key| key != 0)
}

/// Chooses the memory that gets huge pages.
pub fn choose(profile: &Profile) -> Memory {
    let (large, heaps): (Vec<_>, Vec<_>) =
        profile.allocations.iter().map(|(_, seen)| seen).partition(|it| it.start != 0);
    let mut totals = BTreeMap::<u64, Total>::new();
    for (seen, key) in large.iter().flat_map(|seen| keys(seen).map(move |key| (seen, key))) {
        let total = totals.entry(key).or_default();
        total.timed += seen.timed;
        (total.resident, total.spanned) = (total.resident + seen.resident, total.spanned + seen.spanned);
    }
    let mut chosen = BTreeMap::<u64, Allocation>::new();
    for seen in large.iter().filter(|it| it.timed > 0) {
        // A wrapper's caller is more particular than the wrapper, which may also serve sparse memory on another input.
        let is_fit = |key: &u64| totals[key].timed >= FEWEST_LOADS && totals[key].is_dense();
        for key in keys(seen).filter(is_fit) {
            let serves_others =
                large.iter().any(|other| keys(other).any(|it| it == key) && !keys(other).eq(keys(seen)));
            if !serves_others
                || keys(seen).last() == Some(key)
                || large.iter().filter(|it| keys(it).any(|it| it == key)).all(|it| it.timed > 0)
            {
                let is_wrapper = key != seen.key;
                chosen.insert(
                    key,
                    Allocation { is_wrapper, large: true, heap: !is_wrapper, ..Allocation::default() },
                );
                break;
            }
        }
    }
    // A heap is collapsed only where it is found to be full, so it needs no evidence of density.
    let hot = || heaps.iter().filter(|it| it.timed > 0);
    if hot().map(|it| it.bytes).sum::<u64>() >= HUGE_PAGE / 2
        && hot().map(|it| it.timed).sum::<u64>() >= FEWEST_LOADS
    {
        hot().for_each(|seen| chosen.entry(seen.key).or_default().heap = true);
    }
    let mut polls = BTreeSet::new();
    for (key, allocation) in chosen.iter_mut().filter(|(_, it)| it.large) {
        let is_zeroed = |seen: &Seen| seen.key & ZEROED != 0 && keys(seen).any(|it| it == *key);
        let uses = filling::Uses::of(profile, is_zeroed);
        allocation.swept = uses.is_swept;
        polls.extend(uses.scattered.into_iter().filter(|_| !uses.is_swept));
    }
    // A file in which no loop ran, such as one that holds only `xmalloc`, has left no names in the profile.
    let named = |(key, allocation)| {
        let unnamed = || program::Allocation { key, ..program::Allocation::default() };
        Allocation { site: profile.allocation_sites.get(&key).cloned().unwrap_or_else(unnamed), ..allocation }
    };
    Memory { allocations: chosen.into_iter().map(named).collect(), polls: polls.into_iter().collect() }
}

/// Whether a site would outrun the translation buffers on an input that is `growth` times larger.
pub fn walks_pages(heat: &Heat, site: usize, growth: f64) -> bool {
    let sampled = &heat.sites[site];
    !sampled.fits_cache && sampled.irregular >= 0.5 && growth * sampled.footprint >= TRANSLATED_BYTES
}

/// See [`Evidence::density_percent`](crate::plan::Evidence::density_percent).
pub fn density(profile: &Profile, heat: &Heat, site: usize) -> Option<u32> {
    let owner = |run: u64, address: u64| {
        let holds = |(its_run, it): &(u64, Seen)| {
            *its_run == run && it.start != 0 && it.timed > 0 && address.wrapping_sub(it.start) < it.bytes
        };
        profile.allocations.iter().position(holds).map_or(-1, |it| it as i64)
    };
    let owners =
        heat.sites[site].walks.iter().filter_map(|walk| Some(owner(walk.run, *walk.addresses.first()?)));
    let (_, seen) = profile.allocations.get(usize::try_from(walks::mode(owners)?.0).ok()?)?;
    (100 * seen.resident).checked_div(seen.spanned).map(|percent| percent.min(100) as u32)
}
