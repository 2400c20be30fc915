//! Algebra on nests: interpolating intervals, and taking them out again.

use super::block::binomial;
use super::{Block, Count, Loop, Term};

/// The most accesses that `--depth` turns into one periodic number.
const MAX_UNROLLED: i64 = 1 << 16;

/// Appends a term to a body, joining neighbouring blocks.
pub(crate) fn append(body: &mut Vec<Term>, term: Term) {
    match (body.last_mut(), &term) {
        (Some(Term::Block(last)), Term::Block(next)) => last.join(next),
        _ => body.push(term),
    }
}

/// The term, inside a new loop at `level`, that is `samples[t]` in iteration `t`.
///
/// There is none if the samples differ in outline, or if a trip count would not be affine.
pub(crate) fn interpolate(samples: &[&Term], level: usize) -> Option<Term> {
    match samples[0] {
        Term::Block(first) => {
            let mut result = Block::zero(first.width());
            for (index, sample) in samples.iter().enumerate() {
                let Term::Block(block) = sample else { return None };
                if block.width() != first.width() {
                    return None;
                }
                // Newton: the coefficient of C(t, k) is the k-th forward difference.
                for power in index..samples.len() {
                    let weight = binomial(power as i64, index);
                    let weight = if (power - index) % 2 == 0 { weight } else { weight.wrapping_neg() };
                    for (monomial, values) in block.coefficients() {
                        result.add(monomial.insert_level(level, power), values, weight);
                    }
                }
            }
            Some(Term::Block(result))
        }
        Term::Loop(first) => {
            let loops: Vec<&Loop> = samples.iter().map(|sample| sample.as_loop()).collect::<Option<_>>()?;
            let slope =
                loops.get(1).map_or(Some(0), |next| next.count.constant.checked_sub(first.count.constant))?;
            let follows = |pair: &[&Loop]| {
                let (before, after) = (&pair[0].count, &pair[1].count);
                pair[1].body.len() == first.body.len()
                    && (&before.slopes, before.cap) == (&after.slopes, after.cap)
                    && after.constant.checked_sub(before.constant) == Some(slope)
            };
            if !loops.windows(2).all(follows) {
                return None;
            }
            let mut count = first.count.clone();
            count.insert_level(level, slope);
            let column = |position| loops.iter().map(|sample| &sample.body[position]).collect::<Vec<_>>();
            let body = (0..first.body.len()).map(|position| interpolate(&column(position), level));
            Some(Term::Loop(Loop { count, body: body.collect::<Option<_>>()? }))
        }
    }
}

impl Term {
    /// Fixes the index at `level` and removes that level.
    pub(crate) fn bind(&self, level: usize, index: i64) -> Self {
        match self {
            Self::Block(block) => {
                let mut bound = Block::zero(block.width());
                for (monomial, values) in block.coefficients() {
                    bound.add(monomial.remove_level(level), values, binomial(index, monomial.power(level)));
                }
                Self::Block(bound)
            }
            Self::Loop(inner) => Self::Loop(Loop {
                count: inner.count.bind(level, index),
                body: inner.body.iter().map(|term| term.bind(level, index)).collect(),
            }),
        }
    }

    /// Replaces the outermost index `t` by `t + by`.
    pub(crate) fn shifted(&self, by: i64) -> Self {
        match self {
            Self::Block(block) => {
                let mut shifted = Block::zero(block.width());
                for (monomial, values) in block.coefficients() {
                    for power in 0..=monomial.power(0) {
                        shifted.add(monomial.with(0, power), values, binomial(by, monomial.power(0) - power));
                    }
                }
                Self::Block(shifted)
            }
            Self::Loop(inner) => {
                let mut count = inner.count.clone();
                count.constant = count.constant.wrapping_add(count.slope(0).wrapping_mul(by));
                Self::Loop(Loop { count, body: inner.body.iter().map(|term| term.shifted(by)).collect() })
            }
        }
    }

    /// Adds `amount` to every address.
    pub(crate) fn displace(&mut self, monomial: super::Monomial, amount: u64) {
        match self {
            Self::Block(block) => block.add(monomial, &[amount], 1),
            Self::Loop(inner) => inner.body.iter_mut().for_each(|term| term.displace(monomial, amount)),
        }
    }
}

impl Loop {
    /// The iterations `from..to` of an outermost loop, as a loop of their own.
    pub(crate) fn section(&self, from: i64, to: i64) -> Self {
        let body = if from == 0 {
            self.body.clone()
        } else {
            self.body.iter().map(|term| term.shifted(from)).collect()
        };
        let mut section = Self { count: Count::fixed(to - from), body };
        section.drop_idle_caps(to - from - 1);
        section
    }

    /// A section that ends before the short tile has full tiles only.
    fn drop_idle_caps(&mut self, last: i64) {
        for term in &mut self.body {
            let Term::Loop(inner) = term else { continue };
            if let (Some(cap), &[_]) = (inner.count.cap, &inner.count.slopes[..])
                && inner.count.bind(0, last).constant == cap
            {
                inner.count = Count::fixed(cap);
            }
            inner.drop_idle_caps(last);
        }
    }

    /// Turns the loops below `depth` levels into periodic numbers; this loop is at `level`.
    pub(crate) fn flattened(&self, level: usize, depth: usize) -> Option<Self> {
        let mut body = Vec::new();
        for term in &self.body {
            match term {
                Term::Block(_) => append(&mut body, term.clone()),
                Term::Loop(inner) if level + 1 < depth => {
                    body.push(Term::Loop(inner.flattened(level + 1, depth)?))
                }
                Term::Loop(inner) => {
                    let inner = inner.flattened(level + 1, depth)?;
                    let [once @ Term::Block(block)] = &inner.body[..] else { return None };
                    if !inner.count.is_fixed() || inner.count.constant > MAX_UNROLLED / block.width() as i64 {
                        return None;
                    }
                    (0..inner.count.constant)
                        .for_each(|index| append(&mut body, once.bind(level + 1, index)));
                }
            }
        }
        Some(Self { count: self.count.clone(), body })
    }
}
