//! Loop nests: what a phase of a stream is made of.
//!
//! Loops are numbered by level, the outermost being 0, and every index starts at 0. Trip counts
//! are affine in the outer indices. Addresses are polynomials of the indices in the binomial basis
//! (`t`, `t(t-1)/2`, ...), which keeps every coefficient an integer, so that all of it can wrap at
//! 2^64. A coefficient may be a periodic number.

mod block;
mod count;
pub(crate) mod cursor;
mod measure;
mod rewrite;
mod validity;

use serde::{Deserialize, Serialize};

pub use block::{Block, Monomial, binomial};
pub use count::Count;
pub(crate) use measure::body_size;
pub(crate) use rewrite::{append, interpolate};

/// The most loops in a nest.
// A `Monomial` has two bits for each level.
pub const MAX_DEPTH: usize = 16;

/// The highest power of one index. Cubes give packed tetrahedra.
pub(crate) const MAX_DEGREE: usize = 3;

/// The most trips of a loop, and the most addresses of a stream. Two such numbers add up safely.
pub(crate) const MAX_LENGTH: u64 = (1 << 62) - 1;

/// The value of the index at each level.
pub(crate) type Indices = [i64; MAX_DEPTH];

/// One statement of a nest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Term {
    /// Accesses in a row.
    Block(Block),
    /// A loop.
    Loop(Loop),
}

/// A counted loop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Loop {
    /// How often the body runs.
    pub count: Count,
    /// What one iteration, the paper's interval, does.
    pub body: Vec<Term>,
}

impl Term {
    /// `count` addresses, `stride` apart.
    pub(crate) fn run(first: u64, stride: u64, count: u64) -> Self {
        let mut block = Block::literal(vec![first]);
        block.add(Monomial::ONE.with(0, 1), &[stride], 1);
        Self::Loop(Loop { count: Count::fixed(count as i64), body: vec![Self::Block(block)] })
    }

    pub(crate) fn as_loop(&self) -> Option<&Loop> {
        match self {
            Self::Block(_) => None,
            Self::Loop(inner) => Some(inner),
        }
    }

    /// How many loops deep it is.
    pub fn depth(&self) -> usize {
        self.as_loop().map_or(0, Loop::depth)
    }

    /// The length of its description, in words. The fitter looks for the shortest.
    pub(crate) fn cost(&self) -> i64 {
        match self {
            Self::Block(block) => block.coefficients().map(|(_, values)| values.len() as i64).sum(),
            Self::Loop(inner) => inner.cost(),
        }
    }

    /// A hash that terms share when they differ in numbers only.
    pub(crate) fn outline(&self) -> u64 {
        let mix = |hash: u64, part: u64| (hash.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        match self {
            Self::Block(block) => block.width() as u64,
            Self::Loop(inner) => inner.body.iter().map(Self::outline).fold(!0, mix),
        }
    }
}

impl Loop {
    pub(crate) fn depth(&self) -> usize {
        1 + self.body.iter().map(Term::depth).max().unwrap_or(0)
    }

    pub(crate) fn cost(&self) -> i64 {
        let slopes = self.count.slopes.iter().filter(|&&slope| slope != 0).count();
        2 + slopes as i64 + self.body.iter().map(Term::cost).sum::<i64>()
    }

    pub(crate) fn inner_loops(&self) -> impl Iterator<Item = &Loop> {
        self.body.iter().filter_map(Term::as_loop)
    }

    /// Whether some trip count inside this loop passes the test.
    pub(crate) fn any_count(&self, test: &impl Fn(&Count) -> bool) -> bool {
        self.inner_loops().any(|inner| test(&inner.count) || inner.any_count(test))
    }

    /// Whether the size of an interval depends on the index at `level`.
    pub(crate) fn sizes_vary(&self, level: usize) -> bool {
        self.any_count(&|count| count.slope(level) != 0)
    }

    /// Whether the loop at `level` runs over tiles, of which the last is short.
    pub(crate) fn is_tiled(&self, level: usize) -> bool {
        self.any_count(&|count| count.cap.is_some() && count.slope(level) != 0)
    }

    /// The highest power of the index at `level` in any address.
    pub fn degree(&self, level: usize) -> usize {
        let of_term = |term: &Term| match term {
            Term::Block(block) => block.degree(level),
            Term::Loop(inner) => inner.degree(level),
        };
        self.body.iter().map(of_term).max().unwrap_or(0)
    }

    /// Whether all iterations of this loop, at `level`, give the same addresses.
    pub(crate) fn repeats(&self, level: usize) -> bool {
        self.degree(level) == 0 && !self.sizes_vary(level)
    }

    /// The one access of a loop, at `level`, that walks at a constant stride.
    pub(crate) fn as_run(&self, level: usize) -> Option<&Block> {
        match &self.body[..] {
            [Term::Block(block)] if block.width() == 1 && block.degree(level) <= 1 => Some(block),
            _ => None,
        }
    }
}
