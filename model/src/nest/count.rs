//! Trip counts.

use serde::{Deserialize, Serialize};

use super::Indices;

/// A trip count: `min(cap, constant + slopes[0] * t1 + slopes[1] * t2 + ...)`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Count {
    /// The count when all outer indices are 0, before the cap.
    pub constant: i64,
    /// What each outer index adds, outermost first, without trailing zeros.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slopes: Vec<i64>,
    /// The size of a full tile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cap: Option<i64>,
}

impl Count {
    pub(crate) fn fixed(constant: i64) -> Self {
        Self { constant, slopes: Vec::new(), cap: None }
    }

    /// Whether no index changes it.
    pub fn is_fixed(&self) -> bool {
        self.slopes.is_empty()
    }

    pub(crate) fn slope(&self, level: usize) -> i64 {
        self.slopes.get(level).copied().unwrap_or(0)
    }

    /// Its value in a valid nest, where the true sum fits and wrapping terms cancel.
    pub(crate) fn at(&self, indices: &Indices) -> i64 {
        let products = self.slopes.iter().zip(indices).map(|(slope, index)| slope.wrapping_mul(*index));
        let sum = products.fold(self.constant, i64::wrapping_add);
        self.cap.map_or(sum, |cap| sum.min(cap))
    }

    /// Its value before the cap, in any nest.
    pub(super) fn uncapped(&self, indices: &Indices) -> Option<i64> {
        let mut pairs = self.slopes.iter().zip(indices);
        pairs.try_fold(self.constant, |sum, (slope, index)| sum.checked_add(slope.checked_mul(*index)?))
    }

    /// Makes room for a new loop at `level`.
    pub(crate) fn insert_level(&mut self, level: usize, slope: i64) {
        if slope != 0 || level < self.slopes.len() {
            self.slopes.resize(self.slopes.len().max(level), 0);
            self.slopes.insert(level, slope);
        }
    }

    /// Fixes the index at `level` and removes that level.
    pub(super) fn bind(&self, level: usize, index: i64) -> Self {
        let mut bound = self.clone();
        if level < bound.slopes.len() {
            bound.constant = bound.constant.wrapping_add(bound.slopes.remove(level).wrapping_mul(index));
        }
        while bound.slopes.last() == Some(&0) {
            bound.slopes.pop();
        }
        if bound.is_fixed() { Self::fixed(bound.at(&Indices::default())) } else { bound }
    }
}
