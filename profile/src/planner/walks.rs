//! One site's sampled addresses, and the plainest things that they show.

use std::collections::HashMap;

use crate::samples::Burst;

/// The bytes in a cache line of every processor that we know of.
pub const LINE: u64 = 64;
/// Below this share of leaps, a walk mostly creeps.
pub const SOME_LEAPS: f64 = 0.3;
/// The hardware follows an address that is within a line of one of the last few.
const STREAMS_FOLLOWED: usize = 4;

/// One site's addresses in one burst.
pub struct Walk {
    pub run: u64,
    pub addresses: Vec<u64>,
    /// The positions in `addresses` that come first in an entry of the loop.
    pub entries: Vec<usize>,
}

/// Sorts a burst's accesses by site.
pub fn split(burst: &Burst) -> HashMap<u32, Walk> {
    let mut walks = HashMap::<u32, (Walk, usize)>::new();
    for (position, access) in burst.accesses.iter().enumerate() {
        let entered = burst.entries.partition_point(|&entry| entry as usize <= position);
        let blank = || (Walk { run: burst.run, addresses: Vec::new(), entries: Vec::new() }, 0);
        let (walk, last_entered) = walks.entry(access.site).or_insert_with(blank);
        if std::mem::replace(last_entered, entered) != entered {
            walk.entries.push(walk.addresses.len());
        }
        walk.addresses.push(access.address);
    }
    walks.into_iter().map(|(site, (walk, _))| (site, walk)).collect()
}

/// The share of the tests that held; zero if there were none.
pub fn share(tests: impl IntoIterator<Item = bool>) -> f64 {
    let (held, all) =
        tests.into_iter().fold((0_u64, 0_u64), |(held, all), test| (held + u64::from(test), all + 1));
    held as f64 / all.max(1) as f64
}

/// The most frequent value and its count. Of equally frequent ones, the least.
pub fn mode(values: impl IntoIterator<Item = i64>) -> Option<(i64, usize)> {
    let mut counts = HashMap::<i64, usize>::new();
    values.into_iter().for_each(|value| *counts.entry(value).or_default() += 1);
    counts.into_iter().max_by_key(|&(value, count)| (count, std::cmp::Reverse(value)))
}

impl Walk {
    /// Whether the address at a position leaves the streams that the hardware follows.
    pub fn leaps_at(&self, position: usize) -> bool {
        let recent = &self.addresses[position.saturating_sub(STREAMS_FOLLOWED)..position];
        position > 0 && recent.iter().all(|earlier| earlier.abs_diff(self.addresses[position]) > LINE)
    }

    /// The differences between successive addresses.
    pub fn strides(&self) -> impl Iterator<Item = i64> {
        self.addresses.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]) as i64)
    }
}

/// The share of the accesses that the hardware does not follow.
pub fn leaping(walks: &[Walk]) -> f64 {
    share(walks.iter().flat_map(|walk| (1..walk.addresses.len()).map(|position| walk.leaps_at(position))))
}

/// The same share among the first accesses of the loop's entries, if enough were seen.
pub fn leaping_at_entries(walks: &[Walk]) -> Option<f64> {
    let entries =
        || walks.iter().flat_map(|walk| walk.entries.iter().map(|&position| walk.leaps_at(position)));
    (entries().count() >= 4).then(|| share(entries()))
}

/// The share of the loop's entries that start near or soon after the place where one of the last few stopped.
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

/// The share of the steps that go forward by less than a page.
pub fn advancing(walks: &[Walk]) -> f64 {
    share(walks.iter().flat_map(Walk::strides).map(|stride| (0..4096).contains(&stride)))
}

/// The most bytes that one run's addresses spanned.
pub fn span(walks: &[Walk]) -> u64 {
    let mut bounds = HashMap::<u64, (u64, u64)>::new();
    for (run, &address) in
        walks.iter().flat_map(|walk| walk.addresses.iter().map(|address| (walk.run, address)))
    {
        let (low, high) = bounds.entry(run).or_insert((address, address));
        (*low, *high) = (address.min(*low), address.max(*high));
    }
    bounds.into_values().map(|(low, high)| high - low).max().unwrap_or(0)
}

/// The share of the accesses that followed the same address as when they last came, within a burst.
pub fn repeating(walks: &[Walk]) -> f64 {
    share(walks.iter().flat_map(|walk| {
        let mut successors = HashMap::new();
        let moves = walk.addresses.windows(2).filter(|pair| pair[0] != pair[1]);
        moves.map(move |pair| successors.insert(pair[0], pair[1]) == Some(pair[1]))
    }))
}
