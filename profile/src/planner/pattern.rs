//! Picks the generator that fits a site's nest, and checks it against the samples.

use std::collections::{HashMap, HashSet};

use forerun_model::{Shape, Step, Trips};
use forerun_runtime::prefetch::Periodic;

use super::walks::{LINE, Walk, mode, share};
use crate::plan::Generator;

/// Where the source's own inner loop is longer than this, its ends waste under 5% of the prefetches.
const LONG_ROW: f64 = 768.0;
/// In shorter rows, the call at each row's end costs more than a miss in a few.
const SHORT_ROW: f64 = 6.0;
/// The accesses ahead at which an offset is judged.
const OFFSET_REACH: usize = 24;

/// The generator that predicts these walks, if one does.
pub fn recognise(walks: &[Walk]) -> Option<Generator> {
    let longest = walks.iter().max_by_key(|walk| walk.addresses.len())?;
    let shape = forerun_model::fit(&longest.addresses)
        .shape()
        .filter(|shape| !shape.learned && shape.coverage >= 0.5);
    let period = period(walks, longest, shape.as_ref());
    if let Some((period @ 2.., 0.97..)) = period {
        return Some(Generator::Periodic { period });
    }
    let rows = Rows::of(walks);
    if let Some(stride) = with_holes(walks).filter(|_| rows.length < LONG_ROW) {
        return Some(stride);
    }
    let offset = offset(walks, longest).filter(|_| has_few_strides(longest));
    let stride = offset.map(|(bytes, _)| Generator::Stride { bytes, bind: true });
    if rows.share >= 0.9 && rows.length >= LONG_ROW && rows.breaks_within_entries < 2 {
        // Phases of different strides are followed at once by the generator that reads its slope afresh.
        return if has_phases(walks) { Some(Generator::Periodic { period: 1 }) } else { stride };
    }
    let varies =
        |shape: &Shape| shape.levels.iter().any(|it| it.trips == Trips::Varying || it.step == Step::Varying);
    let in_rows = rows.share >= 0.8 && rows.length >= SHORT_ROW;
    let offset_share = offset.map_or(0.0, |(_, share)| share);
    if in_rows && (shape.as_ref().is_some_and(varies) || rows.length >= LONG_ROW || offset_share < 0.9) {
        Some(Generator::Rows)
    } else if let Some((period, _)) = period.filter(|&(_, share)| share >= 0.7 && share > offset_share) {
        Some(Generator::Periodic { period })
    } else {
        stride.filter(|_| offset_share >= 0.5)
    }
}

/// The stride of a walk that keeps to one grid, but skips an element here and there.
pub fn with_holes(walks: &[Walk]) -> Option<Generator> {
    let strides = || walks.iter().flat_map(Walk::strides);
    let (bytes, _) = mode(strides()).filter(|(bytes, _)| bytes.unsigned_abs() > LINE)?;
    let on_grid =
        share(strides().map(|stride| (1..=3).any(|steps| bytes.checked_mul(steps) == Some(stride))));
    let exact = share(strides().map(|stride| stride == bytes));
    // Where most breaks leave the grid, they are the ends of rows.
    (on_grid >= 0.97 && exact >= 0.6 && 4.0 * (1.0 - on_grid) <= 1.0 - exact)
        .then_some(Generator::Stride { bytes, bind: true })
}

/// The period, and the share of the addresses that continue their position's slope.
///
/// The model's period is tried first. A period with no slope at all is a repeated walk of something
/// small, which says nothing of a larger input, and is left to replay.
fn period(walks: &[Walk], longest: &Walk, shape: Option<&Shape>) -> Option<(u32, f64)> {
    let linear = |addresses: &[u64], at: usize, period: usize| {
        let slope = addresses[at].wrapping_sub(addresses[at - period]);
        slope != 0 && slope == addresses[at - period].wrapping_sub(addresses[at - 2 * period])
    };
    // Judged over several periods, so that each break counts as it will at a real distance.
    let score = |period: usize| {
        let span = period * (4 / period).max(1);
        let each = walks.iter().map(|walk| &walk.addresses).filter(|addresses| addresses.len() >= 3 * span);
        share(
            each.flat_map(|addresses| (2 * span..addresses.len()).map(move |at| linear(addresses, at, span))),
        )
    };
    let addresses = &longest.addresses;
    let plausible = |&period: &usize| {
        let room = addresses.len() - 2 * period;
        (0..24)
            .filter(|sample| !linear(addresses, 2 * period + sample * 7919 % room, period))
            .nth(6)
            .is_none()
    };
    let modelled =
        shape.and_then(|shape| shape.levels.last()).and_then(|level| match (&level.step, level.trips) {
            (Step::Periodic(gaps), _) => Some(gaps.len()),
            (_, Trips::Constant(trips)) => usize::try_from(trips).ok(),
            _ => None,
        });
    let longest_period = (addresses.len() / 3).min(Periodic::LONGEST as usize);
    let mut candidates: Vec<_> = (1..=longest_period).filter(plausible).take(24).collect();
    candidates.extend(modelled.filter(|period| (1..=longest_period).contains(period)));
    candidates.sort_unstable();
    // A longer period is slower to recover from a break, so it has to halve the failures.
    let better = |best: (usize, f64), next: (usize, f64)| {
        if 2.0 * (1.0 - next.1) < 1.0 - best.1 { next } else { best }
    };
    let best = candidates.into_iter().map(|period| (period, score(period))).reduce(better);
    best.map(|(period, share)| (period as u32, share))
}

/// How the addresses fall into runs of one stride.
struct Rows {
    /// The share of them in runs of three or more.
    share: f64,
    /// The mean length of those runs.
    length: f64,
    /// How many of those end while the loop goes on.
    breaks_within_entries: usize,
}

impl Rows {
    fn of(walks: &[Walk]) -> Self {
        let (mut all, mut in_rows, mut breaks, mut breaks_within_entries) = (0, 0, 0, 0);
        for walk in walks {
            let (strides, mut end) = (walk.strides().collect::<Vec<_>>(), 0);
            all += walk.addresses.len();
            for run in strides.chunk_by(|left, right| left == right) {
                end += run.len();
                if run.len() >= 2 && run[0] != 0 {
                    in_rows += run.len() + 1;
                    breaks += usize::from(end < strides.len());
                    breaks_within_entries +=
                        usize::from(end < strides.len() && !walk.entries.contains(&(end + 1)));
                }
            }
        }
        let share = (in_rows as f64 / all.max(1) as f64).min(1.0);
        Self { share, length: in_rows as f64 / breaks.max(1) as f64, breaks_within_entries }
    }
}

/// Whether strides recur more than addresses do. If not, an offset that fits does so by chance, as
/// nearly any will among the few addresses of a small structure.
fn has_few_strides(walk: &Walk) -> bool {
    2 * walk.strides().collect::<HashSet<_>>().len() <= walk.addresses.iter().collect::<HashSet<_>>().len()
}

/// Whether one run showed different strides in different bursts.
fn has_phases(walks: &[Walk]) -> bool {
    let mut first = HashMap::new();
    let mut strides = walks.iter().filter_map(|walk| Some((walk.run, mode(walk.strides())?.0)));
    strides.any(|(run, stride)| *first.entry(run).or_insert(stride) != stride)
}

/// Seeks the offset that most often leads from an address to the line of one that comes soon after.
/// Gives its bytes for each access, and that share.
fn offset(walks: &[Walk], longest: &Walk) -> Option<(i64, f64)> {
    let score = |addresses: &[u64], offset: i64| {
        let starts = (0..addresses.len().saturating_sub(4 * OFFSET_REACH)).step_by(5);
        share(starts.map(|at| {
            let line = addresses[at].wrapping_add_signed(offset) / LINE;
            addresses[at + 1..at + 4 * OFFSET_REACH].iter().any(|later| later / LINE == line)
        }))
    };
    let best = |walk: &Walk| {
        let addresses = &walk.addresses[..walk.addresses.len().min(2048)];
        let candidates = (OFFSET_REACH..OFFSET_REACH + 12).filter_map(|lag| {
            let differences =
                addresses.iter().zip(addresses.get(lag..)?).map(|(from, to)| to.wrapping_sub(*from) as i64);
            let (offset, _) = mode(differences).filter(|&(offset, _)| offset != 0)?;
            Some((offset / lag as i64, score(addresses, offset)))
        });
        candidates.reduce(|best, next| if next.1 > best.1 { next } else { best })
    };
    let shares: Vec<_> = walks.iter().filter_map(best).map(|(_, share)| share).collect();
    // An exact stride is kept as it is, so that its multiples land on the walk's own addresses.
    let exact =
        mode(longest.strides()).filter(|&(stride, count)| stride != 0 && 2 * count > longest.addresses.len());
    let bytes = exact.map(|(stride, _)| stride).or_else(|| Some(best(longest)?.0))?;
    Some((bytes, shares.iter().sum::<f64>() / shares.len().max(1) as f64))
}
