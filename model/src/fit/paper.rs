//! A plain version of Fig. 2 of Clauss, Kenmei and Beyler: adjacent intervals of constant size.
//!
//! Autocorrelation only orders the periods, and is taken on first differences; the exact test
//! decides. The paper's cut-off of 0.1 would reject true periods.

use std::ops::Range;

use super::period::residue;
use super::tape::MIN_INTERVALS;
use super::{polish, tidy};
use crate::nest::{Block, Count, Loop, MAX_DEPTH, Term, interpolate};
use crate::stream::Parts;
use crate::{Phase, Stream};

/// The most addresses for [`fit_as_paper`], whose time is cubic at worst.
pub const PAPER_LIMIT: usize = 8192;

/// Fits a trace by the first paper's own algorithm, with nests of at most `depth` loops.
///
/// Gives `None` for more than [`PAPER_LIMIT`] addresses.
pub fn fit_as_paper(addresses: &[u64], depth: usize) -> Option<Stream> {
    if addresses.len() > PAPER_LIMIT {
        return None;
    }
    let series = Block::literal(addresses.to_vec());
    let (mut phases, depth) = (Vec::new(), depth.clamp(1, MAX_DEPTH));
    for slice in find_phases(&series, true) {
        let mut nest = interpolate_slice(&series, &slice, 0);
        tidy::tidy(&mut nest);
        let phase = Phase { len: slice.range.len() as u64, ..Phase::whole(slice.range.start as u64, nest) };
        polish::limit_depth(phase, depth, &mut phases);
    }
    Some(Stream::fitted(Parts { phases, ..Parts::default() }))
}

/// A phase of a series, or a slice without one.
struct Slice {
    range: Range<usize>,
    period: Option<usize>,
}

/// The largest phase, then those to its left and right.
fn find_phases(series: &Block, may_end_early: bool) -> Vec<Slice> {
    let (mut slices, mut open) =
        (Vec::new(), Vec::from_iter((series.width() > 0).then(|| 0..series.width())));
    while let Some(range) = open.pop() {
        let slice = largest_phase(series, range.clone(), may_end_early);
        open.extend(
            [range.start..slice.range.start, slice.range.end..range.end]
                .into_iter()
                .filter(|rest| !rest.is_empty()),
        );
        slices.push(slice);
    }
    slices.sort_by_key(|slice| slice.range.start);
    slices
}

fn largest_phase(series: &Block, range: Range<usize>, may_end_early: bool) -> Slice {
    let columns: Vec<&[u64]> =
        series.coefficients().map(|term| term.1).filter(|values| values.len() > 1).collect();
    let mut best: Option<(Range<usize>, usize)> = None;
    for period in by_autocorrelation(&series.base()[range.clone()]) {
        if best.as_ref().is_some_and(|(phase, shortest)| *phase == range && *shortest < period) {
            continue;
        }
        let is_linear = |at: usize| columns.iter().all(|values| residue(1, |n| values[at + n * period]) == 0);
        let mut start = range.start;
        while start + MIN_INTERVALS as usize * period <= range.end {
            let linear = (start..range.end - 2 * period).take_while(|&at| is_linear(at)).count();
            let found = linear + 2 * period;
            let len = if may_end_early && start + found == series.width() {
                found
            } else {
                found / period * period
            };
            let is_better = |(phase, other): &(Range<usize>, usize)| (len, *other) > (phase.len(), period);
            if linear >= period && best.as_ref().is_none_or(is_better) {
                best = Some((start..start + len, period));
            }
            start += linear + 1;
        }
    }
    best.map_or(Slice { range, period: None }, |(range, period)| Slice { range, period: Some(period) })
}

/// The periods that leave room for three intervals, the best correlated first.
fn by_autocorrelation(values: &[u64]) -> Vec<usize> {
    let mut steps: Vec<f64> =
        values.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]) as i64 as f64).collect();
    let mean = steps.iter().sum::<f64>() / steps.len().max(1) as f64;
    steps.iter_mut().for_each(|step| *step -= mean);
    let covariance = |period: usize| steps.iter().zip(&steps[period..]).map(|(a, b)| a * b).sum::<f64>();
    let mut ranked: Vec<_> =
        (1..=values.len() / MIN_INTERVALS as usize).map(|period| (covariance(period), period)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().map(|(_, period)| period).collect()
}

/// The loop, at `level`, of a phase. Its periodic coefficients are the series of the next level.
fn interpolate_slice(series: &Block, slice: &Slice, level: usize) -> Term {
    let Some(period) = slice.period else { return Term::Block(series.slice(slice.range.clone())) };
    let [first, second] = [0, period]
        .map(|offset| slice.range.start + offset)
        .map(|at| Term::Block(series.slice(at..at + period)));
    let Some(Term::Block(inner)) = interpolate(&[&first, &second], level) else {
        unreachable!("blocks of one width interpolate")
    };
    let body =
        find_phases(&inner, false).iter().map(|slice| interpolate_slice(&inner, slice, level + 1)).collect();
    Term::Loop(Loop { count: Count::fixed(slice.range.len().div_ceil(period) as i64), body })
}
