//! Binds the numbers of a nest of any shape, as Andión, Rodríguez, Kandemir and Touriño reconstruct one: each address is
//! explained as the next iteration of some loop. Here the shape is known, so only numbers are corrected.
//!
//! It sees one address of each iteration, and keeps a cursor at the one that should come next. If that is wrong, it
//! takes the first of these explanations that there is:
//!
//! 1. It starts the next iteration of some loop, or a known phase. Then only trip counts were wrong.
//! 2. Some loop's next index is the first at which a term counts, as 1 is for `t` and 2 for `C(t, 2)`. Then that
//!    term's coefficient takes the error, which is Newton's interpolation.
//! 3. It starts an iteration of a loop that was joined midway, and becomes the origin. After a gap in the stream
//!    this comes before 2, which leaves the coefficients as they are.
//! 4. It starts a new phase. Phases are remembered in their order, and replayed.
//!
//! A wrong guess leads to another surprise, which corrects it.

use super::{DEGREE, DEPTH, NUMBERS, Shape, TERMS, slot};

/// Phases remembered: a power of two.
const PHASES: usize = 16;
/// The count of a loop whose end has not been seen.
const ENDLESS: u64 = 1 << 40;

/// A place in a nest, as the inlined step keeps it.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    /// The address, the stride of the innermost loop, and that stride's own differences.
    pub differences: [u64; DEGREE + 1],
    /// The innermost loop's iterations from this one on.
    pub left: u64,
    /// Where its phase's numbers start, and those of the phase before.
    pub phase: u64,
    /// See `phase`.
    pub previous: u64,
    /// `t`, `C(t, 2)` and `C(t, 3)` for the index of each other loop.
    pub indices: [[u64; DEGREE]; DEPTH],
}

impl Cursor {
    /// Moves on, unless its row has ended.
    fn advance_in_row(&mut self) -> bool {
        let goes_on = self.left as i64 > 1;
        if goes_on {
            self.left -= 1;
            for order in 0..DEGREE {
                self.differences[order] = self.differences[order].wrapping_add(self.differences[order + 1]);
            }
        }
        goes_on
    }
}

/// A nest's numbers, and the program's place in it.
#[repr(C)]
pub struct Binder {
    /// At the iteration that should come next.
    pub live: Cursor,
    /// Each phase's numbers.
    pub numbers: [u64; PHASES * NUMBERS],
    pub(super) shape: Shape,
    pub(super) is_lost: bool,
    /// Whether the coefficients are this run's, from before a gap.
    pub(super) is_bound: bool,
    /// The outermost loop whose present iteration was seen to start.
    anchored: usize,
    newest_phase: usize,
    /// By how much each loop's count was last wrong, and at which index of the loop around it.
    errors: [(u64, u64); DEPTH],
}

#[derive(Clone, Copy)]
struct Point {
    phase: usize,
    indices: [u64; DEPTH],
}

impl Point {
    fn origin(phase: usize) -> Self {
        Self { phase, indices: [0; DEPTH] }
    }

    /// The start of a loop's next iteration.
    fn next(mut self, level: usize) -> Self {
        for (at, index) in self.indices.iter_mut().enumerate().skip(level) {
            *index = if at == level { index.wrapping_add(1) } else { 0 };
        }
        self
    }

    fn at(self, level: usize) -> u64 {
        self.indices[level % DEPTH]
    }
}

/// `C(t, k)` modulo 2^64, for any sign of `t`.
fn binomial(t: u64, k: u64) -> u64 {
    const INVERSE_OF_3: u64 = 0xaaaa_aaaa_aaaa_aaab;
    let pairs = || ((i128::from(t as i64) * i128::from(t.wrapping_sub(1) as i64)) >> 1) as u64;
    match k {
        0 => 1,
        1 => t,
        2 => pairs(),
        _ => pairs().wrapping_mul(t.wrapping_sub(2)).wrapping_mul(INVERSE_OF_3),
    }
}

impl Binder {
    /// The length of `numbers`.
    pub const WORDS: usize = PHASES * NUMBERS;

    pub(super) fn empty() -> Self {
        let (live, errors) = Default::default();
        let (numbers, shape) = ([0; Self::WORDS], Shape::EMPTY);
        Self { live, numbers, shape, is_lost: true, is_bound: false, anchored: 0, newest_phase: 0, errors }
    }

    /// Goes back to the numbers of training, with no place in the nest.
    pub(super) fn start_afresh(&mut self) {
        for (place, &number) in self.numbers.iter_mut().zip(self.shape.numbers.iter().cycle()) {
            *place = number;
        }
        self.is_bound = false;
        self.lose_place();
    }

    /// Makes the next address a surprise, and gives the one that it expected.
    pub(super) fn lose_place(&mut self) -> Option<u64> {
        let expected = core::mem::take(&mut self.live.differences[0]);
        (!core::mem::replace(&mut self.is_lost, true)).then_some(expected)
    }

    /// Corrects the numbers and the cursor, so that they give this address.
    pub(super) fn bind(&mut self, address: u64) {
        let point = self.explain(address);
        self.live = self.cursor(point, point.phase as u64);
    }

    fn innermost(&self) -> usize {
        (self.shape.depth as usize).clamp(1, DEPTH) - 1
    }

    fn powers(&self) -> &[u64] {
        &self.shape.powers[..(self.shape.terms as usize).min(TERMS)]
    }

    fn get(&self, phase: usize, slot: usize) -> u64 {
        self.numbers[phase.wrapping_add(slot) % Self::WORDS]
    }

    /// Adds to a number, unless it is a constant.
    fn add(&mut self, phase: usize, slot: usize, amount: u64) {
        if self.shape.is_parameter(slot) {
            let number = &mut self.numbers[phase.wrapping_add(slot) % Self::WORDS];
            *number = number.wrapping_add(amount);
        }
    }

    fn set(&mut self, phase: usize, slot: usize, value: u64) {
        self.add(phase, slot, value.wrapping_sub(self.get(phase, slot)));
    }

    /// The address at a point, and its differences along the innermost loop.
    fn differences(&self, point: Point) -> [u64; DEGREE + 1] {
        let (innermost, mut sums) = (self.innermost(), [0_u64; DEGREE + 1]);
        for (term, &powers) in self.powers().iter().enumerate() {
            let (mut product, mut outer) =
                (self.get(point.phase, term), powers & ((1 << (2 * innermost)) - 1));
            while outer != 0 {
                let level = outer.trailing_zeros() as usize / 2;
                product = product.wrapping_mul(binomial(point.at(level), outer >> (2 * level) & 3));
                outer &= !(3 << (2 * level));
            }
            for (sum, k) in sums.iter_mut().zip((0..=powers >> (2 * innermost) & 3).rev()) {
                *sum = sum.wrapping_add(product.wrapping_mul(binomial(point.at(innermost), k)));
            }
        }
        sums
    }

    /// A loop's trip count as its formula gives it, which may be below one.
    fn count(&self, point: Point, level: usize) -> u64 {
        let term = |outer| self.get(point.phase, slot::slope(level, outer)).wrapping_mul(point.at(outer));
        (0..level).map(term).fold(self.get(point.phase, slot::count(level)), u64::wrapping_add)
    }

    fn goes_on(&self, point: Point, level: usize) -> bool {
        (point.at(level).wrapping_add(1) as i64) < self.count(point, level) as i64
    }

    /// Makes a loop's count come true at a point.
    fn correct_count(&mut self, point: Point, level: usize, count: u64) {
        self.add(point.phase, slot::count(level), count.wrapping_sub(self.count(point, level)));
    }

    /// Notes that a loop has ended at a point. The same error in two successive invocations lies in its slope.
    fn end_loop(&mut self, point: Point, level: usize) {
        let count = point.at(level).wrapping_add(1);
        let (error, outer) = (count.wrapping_sub(self.count(point, level)), level.saturating_sub(1));
        let last = core::mem::replace(&mut self.errors[level % DEPTH], (error, point.at(outer)));
        if level > 0 && last == (error, point.at(outer).wrapping_sub(1)) {
            self.add(point.phase, slot::slope(level, outer), error);
        }
        self.correct_count(point, level, count);
    }

    /// The access before the one that the live cursor expects.
    fn latest(&self) -> Point {
        let (innermost, cursor) = (self.innermost(), &self.live);
        let mut point = Point { phase: cursor.phase as usize, indices: cursor.indices.map(|it| it[0]) };
        point.indices[innermost] = self.count(point, innermost).wrapping_sub(cursor.left);
        let moved = (0..=innermost).rfind(|&level| point.at(level) > 0);
        match moved {
            Some(level) => point.indices[level] -= 1,
            None => point.phase = cursor.previous as usize,
        }
        for level in moved.map_or(0, |level| level + 1)..=innermost {
            point.indices[level] = (self.count(point, level) as i64).max(1) as u64 - 1;
        }
        point
    }

    fn has_parameter(&self, powers: u64) -> bool {
        self.powers().iter().position(|&it| it == powers).is_some_and(|term| self.shape.is_parameter(term))
    }

    /// Whether a loop's index at a point is the first at which one of its terms counts.
    fn starts_a_term(&self, point: Point, level: usize) -> bool {
        point.at(level) <= DEGREE as u64 && self.has_parameter(point.at(level) << (2 * level))
    }

    /// Moves the address at a point where a loop [starts a term](Self::starts_a_term). It keeps the addresses of
    /// that loop's earlier iterations, and of as many earlier iterations of the outer loops as the shape allows.
    fn interpolate(&mut self, point: Point, level: usize, error: u64) {
        let highest = (0..level).rev().fold(point.at(level) << (2 * level), |powers, outer| {
            let products = (1..=point.at(outer).min(DEGREE as u64)).map(|k| powers | k << (2 * outer));
            products.rev().find(|&it| self.has_parameter(it)).unwrap_or(powers)
        });
        // Adds `error` times the product of `C(t - start, k)`, which Vandermonde's identity spreads over the terms.
        for term in 0..self.powers().len() {
            let factor = |at: usize| {
                let [k, own] =
                    [highest, self.shape.powers[term % TERMS]].map(|powers| powers >> (2 * at) & 3);
                k.checked_sub(own).map_or(0, |rest| binomial(k.wrapping_sub(point.at(at)), rest))
            };
            self.add(point.phase, term, (0..DEPTH).map(factor).fold(error, u64::wrapping_mul));
        }
    }

    /// Corrects the numbers so that they give `address` next, and says at which point.
    fn explain(&mut self, address: u64) -> Point {
        let (latest, innermost) = (self.latest(), self.innermost());
        let known = (0..Self::WORDS).step_by(NUMBERS).find(|&phase| self.get(phase, slot::BASE) == address);
        if core::mem::take(&mut self.is_lost) {
            self.anchored = if known.is_some() { 0 } else { innermost };
            return Point::origin(known.unwrap_or_else(|| self.new_phase(latest.phase, address)));
        }
        let levels = || (self.anchored..=innermost).rev();
        let exact = levels().find(|&level| self.differences(latest.next(level))[0] == address);
        // A short loop could take any address for its second. So one that was due to end is taken to have ended.
        let fits = |&level: &usize| {
            known.is_none()
                && (self.anchored == 0 || !self.is_bound)
                && self.starts_a_term(latest.next(level), level)
        };
        let due = levels().find(|&level| self.goes_on(latest, level)).unwrap_or(self.anchored);
        let explained = exact.or_else(|| (self.anchored..=due).rfind(fits));
        for level in explained.map_or(self.anchored + usize::from(self.anchored > 0), |it| it + 1)..=innermost
        {
            self.end_loop(latest, level);
        }
        if let Some(level) = explained {
            if !self.goes_on(latest, level) {
                self.correct_count(latest, level, ENDLESS);
            }
            let point = latest.next(level);
            if exact.is_none() {
                self.interpolate(point, level, address.wrapping_sub(self.differences(point)[0]));
            }
            return point;
        }
        if known.is_none() && self.anchored > 0 {
            self.anchored -= 1;
            self.place_origin(latest.phase, address);
            return Point::origin(latest.phase);
        }
        self.anchored = 0;
        let phase = known.unwrap_or_else(|| self.new_phase(latest.phase, address));
        self.set(latest.phase, slot::NEXT, phase as u64);
        Point::origin(phase)
    }

    /// Takes the oldest phase's place, with the numbers of another.
    fn new_phase(&mut self, model: usize, address: u64) -> usize {
        self.newest_phase = (self.newest_phase + NUMBERS) % Self::WORDS;
        let phase = self.newest_phase;
        let model = model & (Self::WORDS - NUMBERS);
        self.numbers.copy_within(model..model + NUMBERS, phase.min(Self::WORDS - NUMBERS));
        self.set(phase, slot::NEXT, phase as u64);
        self.place_origin(phase, address);
        phase
    }

    /// The loops whose start was missed have no known end.
    fn place_origin(&mut self, phase: usize, address: u64) {
        self.set(phase, slot::BASE, address);
        let open = if self.anchored > 0 { self.anchored + 1 } else { 1 };
        (0..open).for_each(|level| self.set(phase, slot::count(level), ENDLESS));
    }

    fn cursor(&self, point: Point, previous: u64) -> Cursor {
        let innermost = self.innermost();
        Cursor {
            differences: self.differences(point),
            left: self.count(point, innermost).wrapping_sub(point.at(innermost)),
            phase: point.phase as u64,
            previous,
            indices: point.indices.map(|t| core::array::from_fn(|k| binomial(t, k as u64 + 1))),
        }
    }

    /// What the inlined step does to a cursor.
    pub(super) fn advance(&self, cursor: &mut Cursor) {
        if !cursor.advance_in_row() {
            *cursor = self.next_row(cursor);
        }
    }

    /// Likewise, to the binder's own.
    pub(super) fn advance_live(&mut self) {
        if !self.live.advance_in_row() {
            self.live = self.next_row(&self.live);
        }
    }

    fn next_row(&self, cursor: &Cursor) -> Cursor {
        let point = Point { phase: cursor.phase as usize, indices: cursor.indices.map(|it| it[0]) };
        match (0..self.innermost()).rfind(|&level| self.goes_on(point, level)) {
            Some(level) => self.cursor(point.next(level), cursor.previous),
            None => self.cursor(Point::origin(self.get(point.phase, slot::NEXT) as usize), cursor.phase),
        }
    }
}
