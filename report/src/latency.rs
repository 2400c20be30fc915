//! Shows a site's timed loads, as a histogram or in a sentence.

use std::ops::Range;

use askama::Template;
use forerun_profile::samples::Histogram;

use crate::words::counted;

/// Where each bar starts, in cycles. They double, because the cycle counter resolves nothing finer.
const FLOORS: [u64; 7] = [0, 64, 128, 256, 512, 1024, 2048];
/// Below this a load has come from one of the nearest caches.
const HIT_CYCLES: u64 = 64;
/// From here on a load has usually come from main memory.
const MEMORY_CYCLES: u64 = 256;
const BAR_PITCH: usize = 34;
const TALLEST_BAR: u64 = 136;

/// The shares of fast and of slow loads, if any was timed.
pub fn describe(histogram: &Histogram) -> Option<String> {
    let total = Some(histogram.total()).filter(|&total| total > 0)?;
    let share = |range: Range<u64>| {
        let counts = histogram.buckets().filter(|(cycles, _)| range.contains(cycles)).map(|(_, count)| count);
        percent(counts.sum(), total)
    };
    Some(format!(
        "of {}, {} took under {HIT_CYCLES} cycles (a near cache) and {} took {MEMORY_CYCLES} or more (memory)",
        counted(total, "timed load"),
        share(0..HIT_CYCLES),
        share(MEMORY_CYCLES..u64::MAX)
    ))
}

fn percent(count: u64, total: u64) -> String {
    match (100 * count + total / 2) / total {
        0 if count > 0 => "<1%".into(),
        percent => format!("{percent}%"),
    }
}

/// The histogram, ready to draw.
#[derive(Template)]
#[template(path = "latency.html")]
pub struct Latency {
    bars: Vec<Bar>,
    loads: String,
}

struct Bar {
    left: usize,
    height: u64,
    floor: u64,
    share: String,
    slow: bool,
}

impl Latency {
    /// `None` if no load was timed.
    pub fn new(histogram: &Histogram) -> Option<Self> {
        let mut counts = [0; FLOORS.len()];
        for (cycles, count) in histogram.buckets() {
            counts[FLOORS.partition_point(|&floor| floor <= cycles) - 1] += count;
        }
        let (total, most) = (histogram.total(), counts.into_iter().max().filter(|&most| most > 0)?);
        let bar = |(number, (count, floor)): (usize, (u64, u64))| Bar {
            left: 8 + number * BAR_PITCH,
            height: (count * TALLEST_BAR).div_ceil(most),
            floor,
            share: if count == 0 { String::new() } else { percent(count, total) },
            slow: floor >= MEMORY_CYCLES,
        };
        let bars = counts.into_iter().zip(FLOORS).enumerate().map(bar).collect();
        Some(Self { bars, loads: counted(total, "timed load") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_load_falls_in_its_bar() {
        let mut histogram = Histogram::default();
        assert!(Latency::new(&histogram).is_none());
        for (cycles, times) in [(63, 600), (64, 100), (800, 299), (u64::MAX, 1)] {
            histogram.add_times(cycles, times);
        }
        let shares: Vec<_> =
            Latency::new(&histogram).unwrap().bars.into_iter().map(|bar| bar.share).collect();
        assert_eq!(shares, ["60%", "10%", "", "", "30%", "", "<1%"]);
        assert_eq!(
            describe(&histogram).unwrap(),
            "of 1,000 timed loads, 60% took under 64 cycles (a near cache) and 30% took 256 or more (memory)"
        );
    }
}
