//! One site's sampled addresses, and the plainest things that they show.

use forerun_model::{Fitter, Stream};
use rustc_hash::FxHashMap;

use crate::plan::LINE;
use crate::samples::Burst;

/// The hardware follows an address that is within a line of one of the last few.
const STREAMS_FOLLOWED: usize = 4;
/// The accesses within which a line counts as just touched: about one iteration's.
const JUST_BEFORE: usize = 8;
/// A wider gap between a site's addresses lies between two structures, and is no part of either.
const WIDEST_GAP: u64 = 64 << 20;

/// One site's addresses in one burst.
pub struct Walk {
    pub run: u64,
    pub addresses: Vec<u64>,
    /// The positions in `addresses` that come first in an invocation of the loop.
    pub entries: Vec<usize>,
    /// How many of the addresses lie in a line that another site has just touched.
    pub second: usize,
}

/// Sorts a burst's accesses by site.
pub fn split(burst: &Burst) -> FxHashMap<u32, Walk> {
    let mut walks = FxHashMap::<u32, (Walk, usize)>::default();
    for (position, access) in burst.accesses.iter().enumerate() {
        let entered = burst.entries.partition_point(|&entry| entry as usize <= position);
        let blank = || (Walk { run: burst.run, addresses: Vec::new(), entries: Vec::new(), second: 0 }, 0);
        let (walk, last_entered) = walks.entry(access.site).or_insert_with(blank);
        if std::mem::replace(last_entered, entered) != entered {
            walk.entries.push(walk.addresses.len());
        }
        let recent = &burst.accesses[position.saturating_sub(JUST_BEFORE)..position];
        walk.second += usize::from(
            recent.iter().any(|it| it.site != access.site && it.address / LINE == access.address / LINE),
        );
        walk.addresses.push(access.address);
    }
    walks.into_iter().map(|(site, (walk, _))| (site, walk)).collect()
}

/// The nests of some sampled addresses.
pub fn fit(addresses: &[u64]) -> Stream {
    let mut fitter = Fitter::new().for_a_sample();
    fitter.push_slice(addresses);
    fitter.finish()
}

/// The share of the tests that held; zero if there were none.
pub fn share(tests: impl IntoIterator<Item = bool>) -> f64 {
    let (held, all) =
        tests.into_iter().fold((0_u64, 0_u64), |(held, all), test| (held + u64::from(test), all + 1));
    held as f64 / all.max(1) as f64
}

/// The most frequent value and its count. Of equally frequent ones, the least.
pub fn mode(values: impl IntoIterator<Item = i64>) -> Option<(i64, usize)> {
    let mut counts = FxHashMap::<i64, usize>::default();
    values.into_iter().for_each(|value| *counts.entry(value).or_default() += 1);
    counts.into_iter().max_by_key(|&(value, count)| (count, std::cmp::Reverse(value)))
}

/// Whether the address at a position leaves the streams that the hardware follows.
pub fn is_irregular_at(addresses: &[u64], position: usize) -> bool {
    let recent = &addresses[position.saturating_sub(STREAMS_FOLLOWED)..position];
    position > 0 && recent.iter().all(|earlier| earlier.abs_diff(addresses[position]) > LINE)
}

impl Walk {
    /// The differences between successive addresses.
    pub fn strides(&self) -> impl Iterator<Item = i64> {
        self.addresses.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]) as i64)
    }
}

/// The share of the accesses that the hardware does not follow.
pub fn irregular(walks: &[Walk]) -> f64 {
    share(walks.iter().flat_map(|walk| {
        (1..walk.addresses.len()).map(|position| is_irregular_at(&walk.addresses, position))
    }))
}

/// The share of those that come first in an invocation of the loop.
pub fn irregular_at_starts(walks: &[Walk]) -> f64 {
    share(walks.iter().flat_map(|walk| {
        let irregular =
            (1..walk.addresses.len()).filter(|&position| is_irregular_at(&walk.addresses, position));
        irregular.map(|position| walk.entries.binary_search(&position).is_ok())
    }))
}

/// The share of the loop's invocations that start near or soon after the place where one of the last few stopped.
pub fn resuming(walks: &[Walk]) -> f64 {
    share(walks.iter().flat_map(|walk| {
        let direction = mode(walk.strides()).map_or(1, |(stride, _)| if stride < 0 { -1 } else { 1 });
        let ends = |entry: usize| {
            walk.entries[entry.saturating_sub(STREAMS_FOLLOWED)..=entry].iter().filter(|&&at| at > 0)
        };
        (1..walk.entries.len()).map(move |entry| {
            let start = walk.addresses[walk.entries[entry]];
            let onward =
                |at: usize| (start.wrapping_sub(walk.addresses[at - 1]) as i64).wrapping_mul(direction);
            ends(entry).any(|&at| (-2 * LINE as i64..=4 * LINE as i64).contains(&onward(at)))
        })
    }))
}

/// Whether most steps equal one of the last few, or go forward within a page.
pub fn is_regular(walks: &[Walk]) -> bool {
    let steps = walks.iter().flat_map(|walk| {
        let strides: Vec<_> = walk.strides().collect();
        (0..strides.len()).map(move |at| {
            let recent = &strides[at.saturating_sub(2 * STREAMS_FOLLOWED)..at];
            (1..4096).contains(&strides[at]) || (strides[at] != 0 && recent.contains(&strides[at]))
        })
    });
    share(steps) >= 0.5
}

/// The most bytes that one run's addresses roamed over.
pub fn footprint(walks: &[Walk]) -> u64 {
    let mut runs = FxHashMap::<u64, Vec<u64>>::default();
    walks.iter().for_each(|walk| runs.entry(walk.run).or_default().extend(&walk.addresses));
    let bytes = |mut addresses: Vec<u64>| {
        addresses.sort_unstable();
        addresses.windows(2).map(|pair| pair[1] - pair[0]).filter(|&gap| gap <= WIDEST_GAP).sum()
    };
    runs.into_values().map(bytes).max().unwrap_or(0)
}

/// Within bursts: the share of the steps from an address that had come before, and the share of those that
/// led where they did the last time.
pub fn repeats(walks: &[Walk]) -> (f64, f64) {
    let steps = walks.iter().flat_map(|walk| {
        let mut successors = FxHashMap::default();
        let moves = walk.addresses.windows(2).filter(|pair| pair[0] != pair[1]);
        moves.map(move |pair| successors.insert(pair[0], pair[1]).map(|earlier| earlier == pair[1]))
    });
    let steps: Vec<_> = steps.collect();
    (share(steps.iter().map(Option::is_some)), share(steps.into_iter().flatten()))
}
