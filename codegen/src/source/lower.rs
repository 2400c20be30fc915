//! Turns a stream's nests inside out: into an odometer that gives one address at each step.

use forerun_model::nest::{Block, Count, Loop, Monomial, Term, binomial};
use forerun_model::{Kind, Phase, Stream};

use crate::routine::{Array, Contents, Expr, Op, Routine, Stmt, Var};

/// A stream with more phases than this has its plain rows in a table instead of in code.
const MOST_CODED_PHASES: usize = 16;

/// The routine that yields [`Stream::addresses`], one at each step.
///
/// Its parameters are `base`, to which all addresses are relative, and the trip count of each loop
/// when the outer indices are 0. A count below 1 acts as 1.
pub(super) fn routine(stream: &Stream) -> Routine {
    let mut routine = Routine::default();
    let formulas = stream.phases().iter().rev().filter(|phase| phase.kind() == Kind::Formula);
    let origin =
        formulas.max_by_key(|phase| phase.accesses()).map_or(stream.at(0), |phase| origin(phase.nest()));
    let base = routine.parameter("base", origin);
    let offset = routine.variable("offset", 0);
    let mut lowering = Lowering { routine, origin, offset, table: None, stream };
    let mut step = lowering.phases();
    step.extend(lowering.exceptions());
    step.push(Stmt::Yield(base + offset));
    Routine { step, ..lowering.routine }
}

fn origin(term: &Term) -> u64 {
    match term {
        Term::Block(block) => block.base()[0],
        Term::Loop(inner) => origin(&inner.body[0]),
    }
}

fn increment(variable: Var) -> Stmt {
    Stmt::Set(variable, variable + 1)
}

/// Counts `variable` up; at `limit` it returns to 0 and `carry` runs.
fn count_up(variable: Var, limit: Expr, carry: Vec<Stmt>) -> [Stmt; 2] {
    let wrap = [Stmt::Set(variable, 0.into())].into_iter().chain(carry).collect();
    [increment(variable), Stmt::If(Op::Less.of(variable, limit), Vec::new(), wrap)]
}

/// Runs the case that `selector` numbers, counting from `first`.
fn select(selector: Var, first: usize, mut cases: Vec<Vec<Stmt>>) -> Vec<Stmt> {
    if cases.len() <= 1 {
        return cases.pop().unwrap_or_default();
    }
    let later = cases.split_off(cases.len() / 2);
    let middle = first + cases.len();
    vec![Stmt::If(
        Op::Below.of(selector, middle as u64),
        select(selector, first, cases),
        select(selector, middle, later),
    )]
}

/// `sum + factor * value`, written as a person would.
fn add_multiple(sum: Option<Expr>, factor: u64, value: Expr) -> Expr {
    let times = |factor: u64| if factor == 1 { value } else { Expr::from(factor) * value };
    match sum {
        None if (factor as i64) < 0 => Expr::from(0) - times(factor.wrapping_neg()),
        Some(sum) if (factor as i64) < 0 => sum - times(factor.wrapping_neg()),
        None => times(factor),
        Some(sum) => sum + times(factor),
    }
}

struct Lowering<'a> {
    routine: Routine,
    stream: &'a Stream,
    origin: u64,
    /// The address being computed, less the base.
    offset: Var,
    table: Option<Array>,
}

impl Lowering<'_> {
    fn relative(&self, addresses: impl Iterator<Item = u64>) -> Contents {
        Contents::Table(addresses.map(|address| address.wrapping_sub(self.origin)).collect())
    }

    fn phases(&mut self) -> Vec<Stmt> {
        let Some((last, earlier)) = self.stream.phases().split_last() else { return Vec::new() };
        if earlier.is_empty() {
            return self.phase(last, String::new(), None);
        }
        let current = self.routine.variable("phase", 0);
        let (rows, coded): (Vec<_>, Vec<_>) = earlier
            .iter()
            .enumerate()
            .partition(|(_, phase)| earlier.len() >= MOST_CODED_PHASES && as_row(phase).is_some());
        let mut cases = Vec::new();
        for &(number, phase) in &coded {
            cases.push(self.phase(phase, format!("p{}_", number + 1), Some(current)));
        }
        cases.push(self.phase(last, format!("p{}_", earlier.len() + 1), None));
        if rows.is_empty() {
            return select(current, 0, cases);
        }
        let mut case_of = vec![cases.len() as u64; earlier.len()];
        (0..).zip(&coded).for_each(|(case, &(number, _))| case_of[number] = case);
        case_of.push(coded.len() as u64);
        cases.push(self.rows(rows.iter().map(|row| row.1), current));
        let (case, case_of) =
            (self.routine.variable("kind", 0), self.routine.array("kinds", Contents::Table(case_of)));
        [Stmt::Set(case, case_of.at(current))].into_iter().chain(select(case, 0, cases)).collect()
    }

    /// Runs and literals from a table, in which each row is a first address, a stride and a count.
    fn rows<'a>(&mut self, phases: impl Iterator<Item = &'a Phase>, current: Var) -> Vec<Stmt> {
        let (mut firsts, mut strides, mut counts, mut ends) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for ((block, stride), accesses) in phases.filter_map(|phase| Some((as_row(phase)?, phase.accesses())))
        {
            firsts.extend_from_slice(block.base());
            strides.resize(firsts.len(), stride);
            counts.resize(firsts.len(), accesses / block.width() as u64);
            ends.resize(firsts.len() - 1, 0);
            ends.push(1);
        }
        let firsts = self.relative(firsts.into_iter());
        let firsts = self.routine.array("firsts", firsts);
        let [strides, counts, ends] = [("strides", strides), ("counts", counts), ("ends", ends)]
            .map(|(name, words)| self.routine.array(name, Contents::Table(words)));
        let [row, column] = ["row", "column"].map(|name| self.routine.variable(name, 0));
        let next_row = vec![Stmt::Set(current, current + ends.at(row)), increment(row)];
        let address = Stmt::Set(self.offset, firsts.at(row) + strides.at(row) * column);
        [address].into_iter().chain(count_up(column, counts.at(row), next_row)).collect()
    }

    /// One step of a phase, which moves `current` on when it ends. The last phase has none.
    fn phase(&mut self, phase: &Phase, prefix: String, current: Option<Var>) -> Vec<Stmt> {
        let is_learned = phase.kind() == Kind::Learned;
        let (path, access) = phase.entry();
        let (mut at_end, mut after) = (Vec::from_iter(current.map(increment)), Vec::new());
        if current.is_some() && phase.unused() > 0 {
            let done = self.routine.variable(format!("{prefix}done"), 0);
            after.extend(count_up(done, phase.accesses().into(), std::mem::take(&mut at_end)));
        }
        let mut nest = Nest {
            found: may_idle(phase.nest()).then(|| self.routine.variable(format!("{prefix}found"), 0)),
            routine: &mut self.routine,
            prefix,
            origin: if is_learned { 0 } else { self.origin },
            offset: self.offset,
            outermost_trips: current.is_none().then(|| phase.horizon()),
            indices: Vec::new(),
            loops: 0,
            blocks: 0,
        };
        let mut step = nest.term(phase.nest(), Some((&path, access)), false, at_end);
        if let Some(found) = nest.found {
            step = vec![Stmt::Set(found, 0.into()), Stmt::While(Op::Equal.of(found, 0), step)];
        }
        if is_learned {
            let entries = self.relative(self.stream.table().iter().copied());
            let table = *self.table.get_or_insert_with(|| self.routine.array("learned", entries));
            let is_known = Op::Below.of(self.offset, self.stream.table().len() as u64);
            step.push(Stmt::Set(self.offset, table.at(is_known * self.offset)));
        }
        step.extend(after);
        step
    }

    fn exceptions(&mut self) -> Vec<Stmt> {
        if self.stream.exceptions().len() == 0 {
            return Vec::new();
        }
        let places = self.stream.exceptions().map(|exception| exception.0).chain([u64::MAX]).collect();
        let addresses = self.relative(self.stream.exceptions().map(|exception| exception.1));
        let (places, addresses) = (
            self.routine.array("exception_indices", Contents::Table(places)),
            self.routine.array("exceptions", addresses),
        );
        let [index, next] = ["index", "exception"].map(|name| self.routine.variable(name, 0));
        let replace = vec![Stmt::Set(self.offset, addresses.at(next)), increment(next)];
        vec![Stmt::If(Op::Equal.of(index, places.at(next)), replace, Vec::new()), increment(index)]
    }
}

/// The first addresses and the stride of a phase that is literals or one whole run.
fn as_row(phase: &Phase) -> Option<(&Block, u64)> {
    match phase.nest() {
        _ if phase.kind() == Kind::Learned || phase.skip() + phase.unused() > 0 => None,
        Term::Block(block) => Some((block, 0)),
        Term::Loop(root) => {
            let [Term::Block(block)] = &root.body[..] else { return None };
            match block.coefficients().skip(1).collect::<Vec<_>>()[..] {
                _ if block.width() > 1 => None,
                [] => Some((block, 0)),
                [(monomial, &[stride])] if monomial.power(0) == 1 => Some((block, stride)),
                _ => None,
            }
        }
    }
}

/// Whether a loop, one of several terms of `body`, may have no iteration.
fn may_be_empty(term: &Term, body: &[Term]) -> bool {
    body.len() > 1
        && matches!(term, Term::Loop(inner) if !inner.count.is_fixed() || inner.count.constant == 0)
}

fn may_idle(term: &Term) -> bool {
    matches!(term, Term::Loop(inner) if inner.body.iter().any(|term| may_be_empty(term, &inner.body) || may_idle(term)))
}

/// Where the first access lies in a term, if it does: see [`Phase::entry`].
type Entry<'a> = Option<(&'a [(i64, usize)], usize)>;

struct Nest<'a> {
    routine: &'a mut Routine,
    prefix: String,
    origin: u64,
    offset: Var,
    /// Set once an address is found, where a step may have to pass empty loops first.
    found: Option<Var>,
    outermost_trips: Option<i64>,
    /// For each enclosing loop: its index `t`, then `C(t, 2)` and `C(t, 3)` where needed.
    indices: Vec<Vec<Var>>,
    loops: usize,
    blocks: usize,
}

impl Nest<'_> {
    /// One step of a term. After its last access it is reset, and `at_end` runs.
    fn term(&mut self, term: &Term, entry: Entry, may_be_empty: bool, at_end: Vec<Stmt>) -> Vec<Stmt> {
        match term {
            Term::Block(block) => self.block(block, entry.map_or(0, |entry| entry.1), at_end),
            Term::Loop(inner) => self.for_loop(inner, entry, may_be_empty, at_end),
        }
    }

    fn block(&mut self, block: &Block, first: usize, at_end: Vec<Stmt>) -> Vec<Stmt> {
        self.blocks += 1;
        let name = format!("{}k{}", self.prefix, self.blocks);
        let access = (block.width() > 1).then(|| self.routine.variable(&name, first as u64));
        let mut sum = None;
        for (number, (monomial, values)) in block.coefficients().enumerate() {
            let origin = if monomial == Monomial::ONE { self.origin } else { 0 };
            let values: Vec<u64> = values.iter().map(|value| value.wrapping_sub(origin)).collect();
            let factors = monomial.factors().map(|(level, power)| Expr::from(self.indices[level][power - 1]));
            let product = factors.reduce(|left, right| left * right);
            sum = match (&values[..], product, access) {
                ([0], ..) => sum,
                (&[value], None, _) => Some(value.into()),
                (&[value], Some(product), _) => Some(add_multiple(sum, value, product)),
                (_, product, access) => {
                    let table = self.routine.array(format!("{name}_{number}"), Contents::Table(values));
                    let value = table.at(access.expect("only a wide block has periodic numbers"));
                    Some(add_multiple(sum, 1, product.into_iter().fold(value, |left, right| left * right)))
                }
            };
        }
        let mut step = vec![Stmt::Set(self.offset, sum.unwrap_or(0.into()))];
        step.extend(self.found.map(|found| Stmt::Set(found, 1.into())));
        match access {
            Some(access) => step.extend(count_up(access, (block.width() as u64).into(), at_end)),
            None => step.extend(at_end),
        }
        step
    }

    fn for_loop(&mut self, inner: &Loop, entry: Entry, may_be_empty: bool, at_end: Vec<Stmt>) -> Vec<Stmt> {
        self.loops += 1;
        let (level, name) = (self.indices.len(), |stem: &str| format!("{}{stem}{}", self.prefix, self.loops));
        let names = ["t", "pairs", "triples", "part", "n"].map(name);
        let (first, first_part) = entry.map_or((0, 0), |entry| entry.0[0]);
        let constant = self.outermost_trips.filter(|_| level == 0).unwrap_or(inner.count.constant) as u64;
        // Were these counts parameters, a whole body could become empty and a step never end.
        let constant =
            if may_be_empty { constant.into() } else { self.routine.parameter(&names[4], constant).into() };
        let count = self.count(&inner.count, constant);
        let powers = 1..=inner.degree(level).max(1);
        let index: Vec<Var> =
            powers.map(|power| self.routine.variable(&names[power - 1], binomial(first, power))).collect();

        let skipped = may_be_empty.then(|| at_end.clone());
        let mut next: Vec<Stmt> =
            index.windows(2).rev().map(|pair| Stmt::Set(pair[1], pair[1] + pair[0])).collect();
        let carry = index[1..].iter().map(|&power| Stmt::Set(power, 0.into())).chain(at_end).collect();
        next.extend(count_up(index[0], count.clone(), carry));

        self.indices.push(index);
        let entry =
            |part: usize| entry.filter(|_| part == first_part).map(|(path, access)| (&path[1..], access));
        let step = if let [only] = &inner.body[..] {
            self.term(only, entry(0), false, next)
        } else {
            let part = self.routine.variable(&names[3], first_part as u64);
            let lower = |(number, term)| {
                self.term(term, entry(number), self::may_be_empty(term, &inner.body), vec![increment(part)])
            };
            let mut step = select(part, 0, inner.body.iter().enumerate().map(lower).collect());
            next.insert(0, Stmt::Set(part, 0.into()));
            step.push(Stmt::If(Op::Equal.of(part, inner.body.len() as u64), next, Vec::new()));
            step
        };
        self.indices.pop();
        match skipped {
            Some(skipped) => vec![Stmt::If(Op::Less.of(0, count), step, skipped)],
            None => step,
        }
    }

    fn count(&self, count: &Count, constant: Expr) -> Expr {
        let slopes = count.slopes.iter().zip(&self.indices).filter(|(slope, _)| **slope != 0);
        let sum = slopes
            .fold(constant, |sum, (&slope, index)| add_multiple(Some(sum), slope as u64, index[0].into()));
        match count.cap.map(|cap| cap as u64) {
            Some(cap) => sum.clone() - Op::Less.of(cap, sum.clone()) * (sum - cap),
            None => sum,
        }
    }
}
