//! A nest whose numbers are left to the run: the form in which a plan carries a model.
//!
//! It is a perfect nest without a base address. Only its shape has to hold for another input.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::nest::{Indices, Monomial, Term, binomial};
use crate::{Kind, Stream};

/// A number of a nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Number {
    /// The same for every input.
    Constant(i64),
    /// Bound by each run, which starts from this value.
    Parameter(i64),
}

impl Number {
    /// What it was in training.
    pub fn value(self) -> i64 {
        let (Self::Constant(value) | Self::Parameter(value)) = self;
        value
    }

    /// Whether it is the same for every input.
    pub fn is_constant(self) -> bool {
        matches!(self, Self::Constant(_))
    }
}

/// A loop, whose trip count is `count + slopes[0] * t1 + slopes[1] * t2 + ...`, or one if that is less.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Bound {
    pub count: Number,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slopes: Vec<Number>,
}

/// A term of the address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addend {
    /// The product of indices.
    pub powers: Monomial,
    /// Its coefficient: one value, or a periodic number.
    pub values: Vec<Number>,
}

/// A perfect nest with parameters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parametric {
    /// The loops, outermost first.
    pub loops: Vec<Bound>,
    /// The terms that are added to the base address.
    pub terms: Vec<Addend>,
    /// The accesses in one iteration of the innermost loop.
    pub period: Number,
    /// How many times the nest starts over with other numbers.
    pub phases: Number,
}

fn linear(level: usize) -> Monomial {
    Monomial::ONE.with(level, 1)
}

impl Parametric {
    /// One endless loop, in which each position of a period has its step, or all have the same.
    pub fn cycle(period: Number, steps: Vec<Number>) -> Self {
        let (loops, terms) = (vec![Bound::endless()], vec![Addend { powers: linear(0), values: steps }]);
        Self { loops, terms, period, phases: Number::Constant(1) }
    }

    /// The steps, if this is a [cycle](Self::cycle). A later address then lies at a fixed offset from the live one.
    pub fn steps(&self) -> Option<&[Number]> {
        match (&self.loops[..], &self.terms[..], self.phases) {
            ([_], [only], Number::Constant(..=1)) if only.powers == linear(0) => Some(&only.values),
            _ => None,
        }
    }

    /// The cycle of loop `level` and all within it, if each of its iterations repeats the last at a fixed offset.
    pub fn as_cycle(&self, level: usize) -> Option<Self> {
        let inner = &self.loops[level + 1..];
        inner.iter().all(|it| it.slopes.iter().all(|slope| slope.value() == 0)).then_some(())?;
        let period =
            inner.iter().try_fold(self.period.value(), |all, it| all.checked_mul(it.count.value()))?;
        let involved: Vec<_> = self.terms.iter().filter(|term| term.powers.power(level) > 0).collect();
        let steps = match involved[..] {
            [only] if only.powers == linear(level) && (inner.is_empty() || only.values.len() == 1) => {
                only.values.clone()
            }
            _ => self.interleaved_steps(level, &involved)?,
        };
        Some(Self::cycle(Number::Parameter(period), steps))
    }

    /// A few interleaved arrays fit a short inner loop too, since a polynomial passes through any few points.
    /// Gives each one's step, if the terms that involve loop `level` are such.
    fn interleaved_steps(&self, level: usize, involved: &[&Addend]) -> Option<Vec<Number>> {
        let [inner] = &self.loops[level + 1..] else { return None };
        let power = |term: &Addend| term.powers.power(level + 1);
        let is_step = |term: &&Addend| {
            term.values.len() == 1 && term.powers == linear(level).with(level + 1, power(term))
        };
        let highest = involved.iter().map(|term| power(term)).max()?;
        let step = |position: i64| {
            let part =
                |term: &&Addend| term.values[0].value().wrapping_mul(binomial(position, power(term)) as i64);
            Number::Parameter(involved.iter().map(part).fold(0, i64::wrapping_add))
        };
        let fits = self.period.value() == 1 && inner.count.value() == highest as i64 + 1;
        (fits && involved.iter().all(is_step)).then(|| (0..inner.count.value()).map(step).collect())
    }

    /// The same nest inside one more loop, which the run may turn out to have.
    pub fn in_a_loop(&self) -> Self {
        let shifted = |bound: &Bound| {
            let outermost = (!bound.slopes.is_empty()).then_some(Number::Constant(0));
            Bound { slopes: outermost.into_iter().chain(bound.slopes.iter().copied()).collect(), ..*bound }
        };
        let outer = Addend { powers: linear(0), values: vec![Number::Parameter(0)] };
        let terms =
            self.terms.iter().map(|term| Addend { powers: term.powers.insert_level(0, 0), ..term.clone() });
        Self {
            loops: [Bound::endless()].into_iter().chain(self.loops.iter().map(shifted)).collect(),
            terms: [outer].into_iter().chain(terms).collect(),
            ..*self
        }
    }

    /// Every number.
    pub fn numbers_mut(&mut self) -> impl Iterator<Item = &mut Number> {
        let bounds = self.loops.iter_mut().flat_map(|it| it.slopes.iter_mut().chain([&mut it.count]));
        bounds
            .chain(self.terms.iter_mut().flat_map(|it| &mut it.values))
            .chain([&mut self.period, &mut self.phases])
    }

    /// Adds the terms that any other choice of origin would need: each loop's step, and each term's factors.
    fn close(&mut self) {
        let mut terms: BTreeMap<_, _> = self.terms.drain(..).map(|term| (term.powers, term.values)).collect();
        let mut open: Vec<_> = terms.keys().copied().chain((0..self.loops.len()).map(linear)).collect();
        while let Some(powers) = open.pop() {
            terms.entry(powers).or_insert_with(|| vec![Number::Parameter(0)]);
            let lower = powers.factors().map(|(level, power)| powers.with(level, power - 1));
            open.extend(lower.filter(|lower| !terms.contains_key(lower)));
        }
        terms.remove(&Monomial::ONE);
        self.terms = terms.into_iter().map(|(powers, values)| Addend { powers, values }).collect();
    }
}

impl Bound {
    /// The count of a loop whose end has not been seen.
    pub const ENDLESS: i64 = 1 << 40;

    fn endless() -> Self {
        Self { count: Number::Parameter(Self::ENDLESS), slopes: Vec::new() }
    }
}

impl Stream {
    /// The dominant nest, if a formula gives it, along the busiest statement of each loop. All its numbers are
    /// parameters, but for the slopes of its bounds, which are part of its shape.
    #[doc(hidden)]
    pub fn parametric(&self) -> Option<Parametric> {
        let mut term = &self.dominant().filter(|phase| phase.kind == Kind::Formula)?.nest;
        let (mut loops, mut indices) = (Vec::new(), Indices::default());
        let block = loop {
            match term {
                Term::Block(block) => break block,
                Term::Loop(inner) => {
                    indices[loops.len()] = inner.count.at(&indices) / 2;
                    let (count, slopes) = match inner.count.cap {
                        Some(tile) => (tile, &[][..]),
                        None => (inner.count.constant, &inner.count.slopes[..]),
                    };
                    let slopes = slopes.iter().copied().map(Number::Constant).collect();
                    loops.push(Bound { count: Number::Parameter(count), slopes });
                    term =
                        inner.body.iter().rev().max_by_key(|term| term.size_at(loops.len(), &mut indices))?;
                }
            }
        };
        // The outermost loop went only as far as the sample did.
        *loops.first_mut()? = Bound::endless();
        let terms = block.coefficients().map(|(powers, values)| Addend {
            powers,
            values: values.iter().map(|&value| Number::Parameter(value as i64)).collect(),
        });
        let period = Number::Parameter(block.width() as i64);
        let mut nest = Parametric { loops, terms: terms.collect(), period, phases: Number::Constant(1) };
        nest.close();
        Some(nest)
    }
}

/// In a few words, with training's numbers.
impl fmt::Display for Parametric {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.steps(), self.period.value(), self.loops.len()) {
            (Some([step]), ..=1, _) => write!(out, "its stride ({} bytes in training)", step.value()),
            (Some(_), period, _) => write!(out, "a periodic-linear generator (period {period} in training)"),
            (None, _, 1) => write!(out, "a generator that follows its phases"),
            (None, _, loops) => write!(out, "a generator that follows its nest of {loops} loops"),
        }
    }
}
