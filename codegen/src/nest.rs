//! The one lowering of a plan's nest to a generator, for stage 2 and for `forerun emit`.
//!
//! The two differ only in where variables and parameters live, which a [`Home`] decides.

use std::mem::offset_of;

use forerun_model::nest::Monomial;
use forerun_model::parametric::{Number, Parametric};
use forerun_runtime::prefetch::nest::{Cursor, DEGREE, DEPTH, Shape, TERMS, Window, slot};

use crate::routine::{Array, Expr, Op, Stmt, Var};

/// Where a generator keeps its words.
pub trait Home {
    /// A variable, which the runtime knows by its offset in a [`Cursor`].
    fn variable(&mut self, name: String, offset: usize) -> Var;

    /// A parameter, which the runtime knows by its [`slot`].
    fn parameter(&mut self, name: String, slot: usize, trained: i64) -> Expr;

    /// What happens when the outermost loop ends.
    fn next_phase(&mut self) -> Vec<Stmt>;
}

/// Why a nest cannot be lowered, if it cannot.
pub fn check(nest: &Parametric) -> Result<(), String> {
    let (depth, period) = (nest.loops.len(), nest.period.value());
    let is_sound =
        |powers: Monomial| powers != Monomial::ONE && powers.factors().all(|(level, _)| level < depth);
    if !(1..=DEPTH).contains(&depth) {
        Err(format!("a nest whose number of loops is outside 1 to {DEPTH}"))
    } else if nest.terms.len() >= TERMS {
        Err(format!("a nest of {TERMS} terms or more"))
    } else if nest.loops.iter().enumerate().any(|(level, it)| it.slopes.len() > level) {
        Err("a bound that depends on a loop which is not around it".into())
    } else if !nest.terms.iter().all(|term| is_sound(term.powers) && !term.values.is_empty()) {
        Err("a term without a value, without an index, or with the index of no loop".into())
    } else if !(1..=Window::LONGEST as i64).contains(&period) {
        Err(format!("a period outside 1 to {}", Window::LONGEST))
    } else if nest.terms.iter().any(|term| ![1, period].contains(&(term.values.len() as i64))) {
        Err("a periodic number whose length is not the period".into())
    } else if nest.steps().is_none() && nest.terms.iter().any(|term| term.values.len() > 1) {
        Err("a periodic coefficient in a nest that is not one linear loop".into())
    } else {
        Ok(())
    }
}

/// A [checked](check) nest, as its binder wants it.
pub fn shape(nest: &Parametric) -> Shape {
    let (depth, terms) = (nest.loops.len() as u64, 1 + nest.terms.len() as u64);
    let is_uneven = nest.steps().is_some_and(|steps| steps.len() > 1).into();
    let mut shape = Shape { depth, terms, is_uneven, ..Shape::EMPTY };
    let mut put = |slot: usize, number: Number| {
        shape.numbers[slot] = number.value() as u64;
        shape.constants |= u64::from(number.is_constant()) << slot;
    };
    put(slot::PERIOD, nest.period);
    (1..).zip(&nest.terms).for_each(|(slot, term)| put(slot, term.values[0]));
    for (level, bound) in nest.loops.iter().enumerate() {
        put(slot::count(level), bound.count);
        for outer in 0..level {
            put(slot::slope(level, outer), bound.slopes.get(outer).copied().unwrap_or(Number::Constant(0)));
        }
    }
    for (powers, term) in shape.powers[1..].iter_mut().zip(&nest.terms) {
        *powers = term.powers.factors().map(|(level, power)| (power as u64) << (2 * level)).sum();
    }
    shape
}

/// The step of a cycle in which each position of the period has a step of its own, and the address that it gives.
/// `latest` holds each position's latest address, and `following` the position after it.
pub fn uneven_cycle(
    [live, place, step, periods]: [Var; 4],
    [latest, following]: [Array; 2],
) -> (Vec<Stmt>, Expr) {
    let statements = vec![
        Stmt::Set(step, live - latest.at(place)),
        Stmt::SetElement(latest, place.into(), live.into()),
        Stmt::Set(place, following.at(place)),
    ];
    (statements, live + step * periods)
}

/// The step of a nest whose iterations have `period` accesses, and the address that it gives. At the first of them,
/// `advance` moves the cursors and sets the offset by which all are prefetched.
pub fn periodic([live, left, offset]: [Var; 3], period: Expr, advance: Vec<Stmt>) -> (Vec<Stmt>, Expr) {
    let first = [advance, vec![Stmt::Set(left, period - 1)]].concat();
    (vec![Stmt::If(left.into(), vec![Stmt::Set(left, left - 1)], first)], live + offset)
}

/// A cursor in a nest.
pub struct Odometer {
    /// The address that it is at.
    pub address: Var,
    /// Sets the address from the indices.
    pub enter_row: Vec<Stmt>,
    /// Moves it on by one iteration. Within a row that takes an addition and a countdown.
    pub advance: Vec<Stmt>,
}

impl Odometer {
    /// Lowers a [checked](check) nest.
    pub fn new(nest: &Parametric, home: &mut impl Home) -> Self {
        let innermost = nest.loops.len() - 1;
        let degree =
            |level: usize| nest.terms.iter().map(|term| term.powers.power(level)).fold(1, usize::max);
        let word = size_of::<u64>();
        let difference = |order: usize| {
            let name = ["address", "stride", "curve", "twist"][order].into();
            home.variable(name, offset_of!(Cursor, differences) + order * word)
        };
        let differences: Vec<_> = (0..=degree(innermost)).map(difference).collect();
        let left = home.variable("left".into(), offset_of!(Cursor, left));
        let mut index = |level: usize, k: usize| {
            let name = format!("{}{}", ["t", "pairs", "triples"][k], level + 1);
            home.variable(name, offset_of!(Cursor, indices) + (level * DEGREE + k) * word)
        };
        let indices: Vec<Vec<_>> =
            (0..innermost).map(|level| (0..degree(level)).map(|k| index(level, k)).collect()).collect();

        let base = home.parameter("base".into(), slot::BASE, 0);
        let mut number = |name: String, slot: usize, number: Number| match number {
            Number::Constant(0) => None,
            Number::Constant(value) => Some(Expr::from(value as u64)),
            Number::Parameter(trained) => Some(home.parameter(name, slot, trained)),
        };
        let mut sums = vec![Vec::new(); differences.len()];
        sums[0].push(base);
        for (slot, term) in (1..).zip(&nest.terms) {
            let Some(coefficient) = number(term_name(term.powers), slot, term.values[0]) else { continue };
            let outer = term.powers.factors().filter(|&(level, _)| level < innermost);
            let product = outer.fold(coefficient, |product, (level, k)| product * indices[level][k - 1]);
            sums[term.powers.power(innermost)].push(product);
        }
        let mut counts = Vec::new();
        for (level, bound) in nest.loops.iter().enumerate() {
            let mut terms =
                Vec::from_iter(number(format!("n{}", level + 1), slot::count(level), bound.count));
            for (outer, &slope) in bound.slopes.iter().enumerate() {
                let slope =
                    number(format!("n{}_per_t{}", level + 1, outer + 1), slot::slope(level, outer), slope);
                terms.extend(slope.map(|slope| slope * indices[outer][0]));
            }
            counts.push(sum(terms));
        }

        let mut enter_row: Vec<_> =
            differences.iter().zip(sums).map(|(&it, terms)| Stmt::Set(it, sum(terms))).collect();
        enter_row.push(Stmt::Set(left, counts[innermost].clone()));
        let carry = indices.iter().zip(counts).fold(home.next_phase(), |outer, (index, count)| {
            let mut step: Vec<_> =
                index.windows(2).rev().map(|pair| Stmt::Set(pair[1], pair[1] + pair[0])).collect();
            let wrap = index.iter().map(|&power| Stmt::Set(power, 0.into())).chain(outer).collect();
            step.extend([
                Stmt::Set(index[0], index[0] + 1),
                Stmt::If(Op::Less.of(index[0], count), Vec::new(), wrap),
            ]);
            step
        });
        let mut advance: Vec<_> =
            differences.windows(2).map(|pair| Stmt::Set(pair[0], pair[0] + pair[1])).collect();
        advance.push(Stmt::Set(left, left - 1));
        advance.push(Stmt::If(Op::Less.of(left, 1), [carry, enter_row.clone()].concat(), Vec::new()));
        Self { address: differences[0], enter_row, advance }
    }
}

fn sum(terms: Vec<Expr>) -> Expr {
    terms.into_iter().reduce(|sum, term| sum + term).unwrap_or(0.into())
}

/// Such as `per_t1_pairs2`, for the coefficient of `t1 * C(t2, 2)`.
fn term_name(powers: Monomial) -> String {
    let factor = |(level, k): (usize, usize)| format!("_{}{}", ["t", "pairs", "triples"][k - 1], level + 1);
    format!("per{}", powers.factors().map(factor).collect::<String>())
}
