//! A plain summary of a stream's dominant nest, free of base addresses.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::nest::{Block, Indices, Loop, Monomial, Term};
use crate::{Kind, Phase, Stream};

/// A shorter phase may be a few rows that line up by chance. In a sparse matrix those reach an eighth of a burst.
const TELLING_SHARE: f64 = 0.25;

/// A summary of a stream's [dominant nest](Stream::dominant_nest).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shape {
    /// The share of the stream, from 0 to 1, that this nest gives.
    pub coverage: f64,
    /// The share that all nests with the same innermost step give: rows of any start and length.
    pub step_coverage: f64,
    /// The nest replays learned addresses, and its steps count table entries instead of bytes.
    pub learned: bool,
    /// Every body is a single statement. If not, the levels follow the busiest statement of each.
    pub perfect: bool,
    /// The loops, outermost first. The outermost trip count is only what the trace showed.
    pub levels: Vec<Level>,
}

impl Shape {
    /// Whether other nests with the same innermost step give more addresses than this one, as the
    /// rows of a sparse matrix do.
    pub fn is_one_of_many(&self) -> bool {
        self.coverage < self.step_coverage / 2.0
    }
}

/// One loop of a [`Shape`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Level {
    /// How often it runs.
    pub trips: Trips,
    /// What one iteration adds to the address.
    pub step: Step,
}

/// A trip count, in outline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trips {
    /// Always this many.
    Constant(u64),
    /// Affine in outer indices.
    Varying,
    /// This many, but fewer in the last tile.
    Tiled(u64),
}

/// The step of a loop, in outline.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// Always this many bytes.
    Constant(i64),
    /// It depends on indices: a product or a polynomial.
    Varying,
    /// These gaps, round and round. Only an innermost loop has them, and its trips count accesses.
    Periodic(Vec<i64>),
}

impl Stream {
    /// The longest phase or, if that is short, the longest of the commonest form. The first of several.
    pub(crate) fn dominant(&self) -> Option<&Phase> {
        let longest = self.modelled_phases().rev().max_by_key(|phase| phase.len)?;
        if self.share(longest.len) >= TELLING_SHARE {
            return Some(longest);
        }
        let mut forms = HashMap::<_, (u64, &Phase)>::new();
        for phase in self.modelled_phases() {
            let steps: Vec<_> = outline(phase).0.into_iter().map(|level| level.step).collect();
            let (total, longest) =
                forms.entry((phase.kind, phase.nest.outline(), steps)).or_insert((0, phase));
            *total += phase.len;
            if phase.len > longest.len {
                *longest = phase;
            }
        }
        let commonest = forms.into_values().max_by_key(|&(total, phase)| (total, Reverse(phase.start)));
        commonest.map(|(_, phase)| phase)
    }

    /// A summary of the dominant nest, or `None` if there is no loop.
    pub fn shape(&self) -> Option<Shape> {
        let dominant = self.dominant()?;
        let (levels, perfect) = outline(dominant);
        let innermost = &levels.last()?.step;
        let is_alike = |phase: &&Phase| {
            phase.kind == dominant.kind
                && outline(phase).0.last().is_some_and(|level| level.step == *innermost)
        };
        let alike = self.modelled_phases().filter(is_alike).map(|phase| self.explained(phase)).sum();
        Some(Shape {
            coverage: self.share(self.explained(dominant)),
            step_coverage: self.share(alike),
            learned: dominant.kind == Kind::Learned,
            perfect,
            levels,
        })
    }
}

fn outline(phase: &Phase) -> (Vec<Level>, bool) {
    let (mut loops, mut indices, mut term) = (Vec::<&Loop>::new(), Indices::default(), &phase.nest);
    let block = loop {
        match term {
            Term::Block(block) => break block,
            Term::Loop(inner) => {
                indices[loops.len()] = inner.count.at(&indices) / 2;
                loops.push(inner);
                let busiest =
                    inner.body.iter().rev().max_by_key(|term| term.size_at(loops.len(), &mut indices));
                term = busiest.expect("a valid loop has a body");
            }
        }
    };
    let level = |(level, inner): (usize, &&Loop)| {
        let trips = match inner.count.cap {
            Some(cap) => Trips::Tiled(cap as u64),
            None if inner.count.is_fixed() => Trips::Constant(inner.count.constant as u64),
            None => Trips::Varying,
        };
        match (step(block, level), trips) {
            (Step::Constant(step), _)
                if level + 1 == loops.len() && block.width() > 1 && inner.body.len() == 1 =>
            {
                let accesses = |trips: u64| trips.saturating_mul(block.width() as u64);
                let trips = match trips {
                    Trips::Constant(trips) => Trips::Constant(accesses(trips)),
                    Trips::Tiled(trips) => Trips::Tiled(accesses(trips)),
                    Trips::Varying => Trips::Varying,
                };
                Level { trips, step: gaps(block, step) }
            }
            (step, _) => Level { trips, step },
        }
    };
    (loops.iter().enumerate().map(level).collect(), loops.iter().all(|inner| inner.body.len() == 1))
}

fn step(block: &Block, level: usize) -> Step {
    let terms: Vec<_> = block.coefficients().filter(|(monomial, _)| monomial.power(level) > 0).collect();
    match terms[..] {
        [] => Step::Constant(0),
        [(monomial, &[step])] if monomial == Monomial::ONE.with(level, 1) => Step::Constant(step as i64),
        _ => Step::Varying,
    }
}

fn gaps(block: &Block, step: i64) -> Step {
    if block.coefficients().skip(1).any(|(_, values)| values.len() > 1) {
        return Step::Varying;
    }
    let base = block.base();
    let next = base[1..].iter().copied().chain([base[0].wrapping_add_signed(step)]);
    Step::Periodic(next.zip(base).map(|(next, address)| next.wrapping_sub(*address) as i64).collect())
}
