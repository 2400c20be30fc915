//! A speed-up and its confidence interval, from paired runs.
//!
//! A machine's speed drifts, and a pair's two runs share the drift, so each pair gives one ratio. The
//! estimate is their geometric mean, and the interval is Student's on their logarithms.

use std::fmt;

/// Student's t for a two-sided 95% interval, with 1 to 10 degrees of freedom.
const T_95: [f64; 10] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];

/// How many times faster the second of two builds is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Speedup {
    /// The best guess.
    pub estimate: f64,
    /// The lower end of the 95% interval.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
    /// How many pairs ran.
    pub pairs: usize,
}

impl Speedup {
    /// From two or more ratios of the first build's time to the second's.
    pub fn from_ratios(ratios: &[f64]) -> Self {
        let (pairs, count) = (ratios.len(), ratios.len() as f64);
        let mean = ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / count;
        let variance = ratios.iter().map(|ratio| (ratio.ln() - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let margin = student(pairs - 1) * (variance / count).sqrt();
        Self { estimate: mean.exp(), low: (mean - margin).exp(), high: (mean + margin).exp(), pairs }
    }
}

fn student(freedom: usize) -> f64 {
    // Past the table, the first terms of the Cornish-Fisher expansion are right to three digits.
    let inverse = 1.0 / freedom as f64;
    T_95.get(freedom - 1).copied().unwrap_or(1.96 + 2.372 * inverse + 2.823 * inverse * inverse)
}

impl fmt::Display for Speedup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { estimate, low, high, pairs } = self;
        write!(f, "{estimate:.2}x (95% confidence interval {low:.2}x to {high:.2}x, {pairs} pairs of runs)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_students_interval_around_the_geometric_mean() {
        let Speedup { estimate, low, high, .. } = Speedup::from_ratios(&[1.0, 2.0, 4.0]);
        let factor = 2f64.powf(4.303 / 3f64.sqrt());
        for (found, expected) in [(estimate, 2.0), (low, 2.0 / factor), (high, 2.0 * factor)] {
            assert!((found - expected).abs() < 1e-9, "{found} {expected}");
        }
    }

    #[test]
    fn the_expansion_meets_the_published_table() {
        for (freedom, expected) in [(11, 2.201), (20, 2.086), (60, 2.000)] {
            assert!((student(freedom) - expected).abs() < 0.005, "{freedom}");
        }
    }
}
