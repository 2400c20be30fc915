//! Finds periodic-linear stretches among literal addresses.
//!
//! The test is exact: `T[i+2p] - 2T[i+p] + T[i] == 0`. Three intervals of period `p` pass it at `p`
//! successive places, so probing every `p`-th place finds them all, and all periods up to `P`
//! together cost `ln P` probes for each address.

use crate::nest::{Block, Count, Loop, MAX_DEGREE, Term, interpolate};

/// Longer periods are left to the hybrid model.
const MAX_PERIOD: usize = 1 << 16;

/// Polynomials are looked for up to this period only.
const MAX_CURVED_PERIOD: usize = 8;

#[derive(Clone, Copy)]
struct Stretch {
    start: usize,
    end: usize,
    period: usize,
    degree: usize,
}

impl Stretch {
    /// One interval more than any polynomial of its degree would fit; two for a curve.
    fn shortest(&self) -> usize {
        self.period * (self.degree + if self.degree > 1 { 3 } else { 2 })
    }
}

/// The forward difference of order `degree + 1` of `value(0)`, `value(1)`, ...
#[inline(always)]
pub(super) fn residue(degree: usize, value: impl Fn(usize) -> u64) -> u64 {
    const WEIGHTS: [&[i64]; MAX_DEGREE] = [&[1, -2, 1], &[1, -3, 3, -1], &[1, -4, 6, -4, 1]];
    let products =
        WEIGHTS[degree - 1].iter().enumerate().map(|(at, &weight)| value(at).wrapping_mul(weight as u64));
    products.fold(0, u64::wrapping_add)
}

struct Search<'a> {
    values: &'a [u64],
    found: Vec<Stretch>,
    /// For each place, the furthest end of a stretch that holds it. Empty until one is found.
    reach: Vec<u32>,
}

impl Search<'_> {
    fn scan<const DEGREE: usize>(&mut self, period: usize) {
        let values = self.values;
        let window = (DEGREE + 1) * period;
        let holds = |at: usize| residue(DEGREE, |n| values[at + n * period]) == 0;
        let mut at = 0;
        while at + window < values.len() {
            if !holds(at) {
                at += period;
                continue;
            }
            let known = self.reach.get(at).map_or(0, |&end| end as usize);
            if at + window < known {
                // A multiple of a period that is already known.
                at = (known - window).max(at + period);
                continue;
            }
            let start = (0..at).rev().take_while(|&at| holds(at)).last().unwrap_or(at);
            let last = (at..values.len() - window).take_while(|&at| holds(at)).last().unwrap_or(at);
            let stretch = Stretch { start, end: last + window + 1, period, degree: DEGREE };
            if stretch.end - start >= stretch.shortest() {
                self.reach.resize(values.len(), 0);
                self.reach[start..stretch.end]
                    .iter_mut()
                    .for_each(|end| *end = (*end).max(stretch.end as u32));
                self.found.push(stretch);
            }
            at = last + period;
        }
    }
}

/// Splits literals into loops and shorter literals, if they hold a loop.
pub(super) fn split(values: &[u64]) -> Option<Vec<Term>> {
    let mut search = Search { values, found: Vec::new(), reach: Vec::new() };
    for period in 1..=MAX_PERIOD.min(values.len() / 3) {
        search.scan::<1>(period);
        if period <= MAX_CURVED_PERIOD {
            search.scan::<2>(period);
            search.scan::<3>(period);
        }
    }
    let mut found = search.found;
    found.sort_by_key(|stretch| (stretch.start, std::cmp::Reverse(stretch.end)));
    let (mut terms, mut done) = (Vec::new(), 0);
    for (number, stretch) in found.iter().enumerate() {
        // Inner loops go first; the loop around them is found on the tape.
        let is_outer =
            found.get(number + 1).is_some_and(|next| next.end <= stretch.end && next.period < stretch.period);
        let start = stretch.start.max(done);
        if is_outer || stretch.end < start + stretch.shortest() {
            continue;
        }
        if start > done {
            terms.push(literal(&values[done..start]));
        }
        let trips = (stretch.end - start) / stretch.period;
        done = start + trips * stretch.period;
        terms.push(periodic(&values[start..done], stretch.period, stretch.degree));
    }
    if done == 0 {
        return None;
    }
    terms.extend((done < values.len()).then(|| literal(&values[done..])));
    Some(terms)
}

fn literal(values: &[u64]) -> Term {
    Term::Block(Block::literal(values.to_vec()))
}

/// The loop through whole intervals of `values`, which are known to fit.
fn periodic(values: &[u64], period: usize, degree: usize) -> Term {
    let samples: Vec<Term> = values.chunks(period).take(degree + 1).map(literal).collect();
    let body = interpolate(&samples.iter().collect::<Vec<_>>(), 0).expect("blocks of one width interpolate");
    Term::Loop(Loop { count: Count::fixed((values.len() / period) as i64), body: vec![body] })
}
