//! Counts and finds the accesses of a nest without running it.
//!
//! Trip counts are affine and never negative, so the size of an interval is a polynomial of its
//! index, short last tiles apart. A few samples then give the sum over any range.

use std::ops::Range;

use super::{Block, Indices, Loop, MAX_DEPTH, Term};

/// Where an access lies in a nest.
pub(crate) struct Place<'a> {
    pub indices: Indices,
    /// The enclosing loops, each with the position in its body.
    pub path: Vec<(&'a Loop, usize)>,
    pub block: &'a Block,
    pub access: usize,
}

/// The number of accesses of terms that lie inside `level` loops. Sizes saturate.
pub(crate) fn body_size(body: &[Term], level: usize, indices: &mut Indices) -> u64 {
    body.iter().map(|term| term.size_at(level, indices)).fold(0, u64::saturating_add)
}

impl Term {
    pub(crate) fn size_at(&self, level: usize, indices: &mut Indices) -> u64 {
        match self {
            Self::Block(block) => block.width() as u64,
            Self::Loop(inner) => inner.span_at(level, indices, 0..inner.count.at(indices)),
        }
    }

    /// The number of accesses of a whole nest.
    pub(crate) fn size(&self) -> u64 {
        self.size_at(0, &mut Indices::default())
    }

    /// Finds the access at `offset`, when the outermost loop has `trips` iterations.
    pub(crate) fn locate(&self, trips: i64, mut offset: u64) -> Place<'_> {
        let (mut indices, mut path, mut term) = (Indices::default(), Vec::new(), self);
        loop {
            let level = path.len();
            let inner = match term {
                Self::Block(block) => return Place { indices, path, block, access: offset as usize },
                Self::Loop(inner) => inner,
            };
            let count = if level == 0 { trips } else { inner.count.at(&indices) };
            let (index, before) = inner.whole_intervals_at(level, &mut indices, 0, count - 1, offset);
            indices[level] = index;
            offset -= before;
            let mut position = 0;
            while position + 1 < inner.body.len() {
                match offset.checked_sub(inner.body[position].size_at(level + 1, &mut indices)) {
                    Some(rest) => (offset, position) = (rest, position + 1),
                    None => break,
                }
            }
            path.push((inner, position));
            term = &inner.body[position];
        }
    }
}

impl Loop {
    /// The number of accesses in some iterations of an outermost loop.
    pub(crate) fn span(&self, iterations: Range<i64>) -> u64 {
        self.span_at(0, &mut Indices::default(), iterations)
    }

    /// Going from iteration boundary `from` towards `to`: the last boundary within `accesses`, and
    /// the accesses up to there.
    pub(crate) fn whole_intervals(&self, from: i64, to: i64, accesses: u64) -> (i64, u64) {
        self.whole_intervals_at(0, &mut Indices::default(), from, to, accesses)
    }

    fn whole_intervals_at(
        &self,
        level: usize,
        indices: &mut Indices,
        from: i64,
        to: i64,
        most: u64,
    ) -> (i64, u64) {
        let direction = (to - from).signum();
        let mut span = |n: u64| {
            let other = from + direction * n as i64;
            self.span_at(level, indices, from.min(other)..from.max(other))
        };
        // No interval is empty, so there are no more of them than accesses.
        let (mut low, mut high) = (0, from.abs_diff(to).min(most));
        if high > 0 && !self.sizes_vary(level) {
            low = high.min(most / span(1));
            high = low;
        }
        while low < high {
            let middle = low + (high - low).div_ceil(2).min(low + 1);
            if span(middle) <= most.min(u64::MAX - 1) { low = middle } else { high = middle - 1 }
        }
        (from + direction * low as i64, span(low))
    }

    fn span_at(&self, level: usize, indices: &mut Indices, iterations: Range<i64>) -> u64 {
        if iterations.is_empty() {
            return 0;
        }
        let Range { start, end } = iterations;
        let count = start.abs_diff(end);
        let mut interval = |index: i64| {
            indices[level] = index;
            body_size(&self.body, level + 1, indices)
        };
        if !self.sizes_vary(level) {
            return interval(start).saturating_mul(count);
        }
        let samples = self.size_degree() + 1;
        if count <= samples as u64 + 1 {
            return iterations.map(interval).fold(0, u64::saturating_add);
        }
        // The last interval may be a short tile.
        let last = interval(end - 1);
        let mut sizes = [0; MAX_DEPTH + 1];
        for (size, index) in sizes[..samples].iter_mut().zip(start..) {
            *size = i128::from(interval(index));
        }
        newton_sum(&mut sizes[..samples], count - 1).unwrap_or(u64::MAX).saturating_add(last)
    }

    /// A bound on the degree of the size of an interval.
    pub(super) fn size_degree(&self) -> usize {
        let of_loop = |inner: &Loop| usize::from(!inner.count.is_fixed() && inner.count.cap.is_none());
        self.inner_loops().map(|inner| of_loop(inner) + inner.size_degree()).max().unwrap_or(0)
    }

    /// The first or last address of one iteration of an outermost loop.
    pub(crate) fn edge(&self, iteration: i64, last: bool) -> u64 {
        let (mut indices, mut body) = (Indices::default(), &self.body);
        indices[0] = iteration;
        for level in 1.. {
            let runs = |term: &&Term| term.as_loop().is_none_or(|inner| inner.count.at(&indices) > 0);
            match if last { body.iter().rfind(runs) } else { body.iter().find(runs) } {
                Some(Term::Block(block)) => {
                    return block.at(&indices, if last { block.width() - 1 } else { 0 });
                }
                Some(Term::Loop(inner)) => {
                    indices[level] = if last { inner.count.at(&indices) - 1 } else { 0 };
                    body = &inner.body;
                }
                None => break,
            }
        }
        unreachable!("a valid nest has no empty interval")
    }
}

/// Sums the first `count` values of the polynomial that begins with `samples`.
fn newton_sum(samples: &mut [i128], count: u64) -> Option<u64> {
    if samples.contains(&i128::from(u64::MAX)) {
        return None;
    }
    for order in 1..samples.len() {
        for place in (order..samples.len()).rev() {
            samples[place] -= samples[place - 1];
        }
    }
    let orders = samples.iter().rposition(|&difference| difference != 0).map_or(0, |last| last + 1);
    let (mut sum, mut choose) = (0_i128, 1_i128);
    for (order, difference) in (0..).zip(&samples[..orders]) {
        choose = choose.checked_mul(i128::from(count) - order)? / (order + 1);
        sum = sum.checked_add(choose.checked_mul(*difference)?)?;
    }
    sum.try_into().ok()
}
