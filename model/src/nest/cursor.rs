//! Runs a nest forwards or backwards, many addresses at a time.
//!
//! Long rows come out as runs, in constant time. Short rows would spend their time on formulas, so
//! a loop whose intervals are small and of one size is continued by the recurrence that its degree
//! implies, such as `T[i] = 2T[i-p] - T[i-2p]`.

use std::ops::Range;

use super::{Indices, Loop, MAX_DEPTH, Term, body_size};

/// Rows of this length pay for evaluating their formula.
const LONG_ROW: i64 = 32;

/// The largest interval continued by recurrence: three of them fit the second-level cache.
const MAX_PERIOD: u64 = 4096;

/// Batches double from the first size to the second, as most guesses fail at once.
const BATCH: Range<usize> = 8..1024;

/// Some consecutive addresses; never none.
#[derive(Clone, Copy)]
pub(crate) enum Chunk<'a> {
    Run { first: u64, stride: u64, count: u64 },
    List(&'a [u64]),
}

impl Chunk<'_> {
    pub fn len(self) -> u64 {
        match self {
            Self::Run { count, .. } => count,
            Self::List(list) => list.len() as u64,
        }
    }

    pub fn first(self) -> u64 {
        match self {
            Self::Run { first, .. } => first,
            Self::List(list) => list[0],
        }
    }

    /// What is left after `n` addresses.
    pub fn after(self, n: u64) -> Option<Self> {
        (n < self.len()).then(|| match self {
            Self::Run { first, stride, count } => {
                Self::Run { first: first.wrapping_add(stride.wrapping_mul(n)), stride, count: count - n }
            }
            Self::List(list) => Self::List(&list[n as usize..]),
        })
    }

    /// For how many addresses two chunks agree.
    pub fn agreement(self, other: Chunk) -> u64 {
        let most = self.len().min(other.len());
        match (self, other) {
            _ if self.first() != other.first() => 0,
            (Self::Run { stride, .. }, Chunk::Run { stride: other, .. }) if stride == other => most,
            (Self::Run { .. }, Chunk::Run { .. }) => 1,
            (Self::Run { first, stride, .. }, Chunk::List(list))
            | (Self::List(list), Chunk::Run { first, stride, .. }) => {
                run_length(&list[..most as usize], first, stride) as u64
            }
            (Self::List(left), Chunk::List(right)) => {
                let (left, right) = (&left[..most as usize], &right[..most as usize]);
                if left == right {
                    most
                } else {
                    left.iter().zip(right).take_while(|(a, b)| a == b).count() as u64
                }
            }
        }
    }
}

/// How many addresses at the start of `list` follow the run.
fn run_length(list: &[u64], mut expected: u64, stride: u64) -> usize {
    const LANES: usize = 8;
    let mut done = 0;
    // Without a branch for each address, so that it vectorises.
    for group in list.chunks_exact(LANES) {
        let (mut wrong, mut next) = (0, expected);
        for address in group {
            wrong |= address ^ next;
            next = next.wrapping_add(stride);
        }
        if wrong != 0 {
            break;
        }
        (expected, done) = (next, done + LANES);
    }
    while list.get(done) == Some(&expected) {
        (expected, done) = (expected.wrapping_add(stride), done + 1);
    }
    done
}

#[derive(Clone, Copy, Default)]
struct Frame {
    /// Iterations still to finish, the current one included.
    left: u64,
    /// Terms of the body already run in this iteration.
    done: usize,
    /// This loop has no short cut.
    plain: bool,
}

#[derive(Clone, Copy, Default)]
struct Recurrence {
    period: usize,
    degree: usize,
    left: u64,
}

/// A position in a nest. It does not borrow the nest, so that a fitter can hold both.
#[derive(Default)]
pub(crate) struct Cursor {
    backwards: bool,
    indices: Indices,
    frames: [Frame; MAX_DEPTH],
    depth: usize,
    /// Accesses of the current block already given.
    access: usize,
    run: Option<Chunk<'static>>,
    recurrence: Recurrence,
    buffer: Vec<u64>,
    taken: usize,
    batch: usize,
}

impl Cursor {
    /// A cursor that goes from one iteration boundary of the outermost loop to another.
    pub fn between(from: i64, to: i64) -> Self {
        let mut cursor = Self { backwards: to < from, depth: 1, ..Self::default() };
        cursor.indices[0] = from - i64::from(to < from);
        cursor.frames[0].left = from.abs_diff(to);
        cursor
    }

    /// A cursor whose first access is the one at `offset`, the outermost loop having `trips` trips.
    pub fn at(nest: &Term, trips: i64, offset: u64, backwards: bool) -> Self {
        if offset == 0 && !backwards && nest.as_loop().is_some() {
            return Self::between(0, trips);
        }
        let place = nest.locate(trips, offset);
        let passed = |position, all: usize| if backwards { all - 1 - position } else { position };
        let mut cursor =
            Self { backwards, indices: place.indices, depth: place.path.len(), ..Self::default() };
        cursor.access = passed(place.access, place.block.width());
        for (level, &(inner, position)) in place.path.iter().enumerate() {
            let count = if level == 0 { trips } else { inner.count.at(&place.indices) };
            let left = if backwards { place.indices[level] + 1 } else { count - place.indices[level] };
            cursor.frames[level] =
                Frame { left: left as u64, done: passed(position, inner.body.len()), plain: false };
        }
        cursor
    }

    /// The next addresses, or `None` at the end.
    #[inline]
    pub fn peek(&mut self, nest: &Term) -> Option<Chunk<'_>> {
        if self.run.is_none() && self.taken == self.buffer.len() {
            self.refill(nest);
        }
        self.run.or_else(|| (self.taken < self.buffer.len()).then(|| Chunk::List(&self.buffer[self.taken..])))
    }

    /// Moves past `n` of the addresses that [`Self::peek`] gave.
    #[inline]
    pub fn advance(&mut self, n: u64) {
        match self.run {
            Some(run) => self.run = run.after(n),
            None => self.taken += n as usize,
        }
    }

    pub fn next(&mut self, nest: &Term) -> Option<u64> {
        let address = self.peek(nest)?.first();
        self.advance(1);
        Some(address)
    }

    fn refill(&mut self, nest: &Term) {
        self.batch = (2 * self.batch).clamp(BATCH.start, BATCH.end);
        let Recurrence { period, degree, left } = self.recurrence;
        if left > 0 {
            self.taken = period * (degree + 1);
            self.buffer.drain(..self.buffer.len() - self.taken);
            let intervals = left.min(self.batch.div_ceil(period) as u64);
            self.recurrence.left -= intervals;
            return recur(&mut self.buffer, period, degree, intervals as usize);
        }
        self.buffer.clear();
        self.taken = 0;
        match nest {
            Term::Block(block) => _ = self.take_accesses(block),
            Term::Loop(root) => while self.run.is_none() && self.buffer.is_empty() && self.step(root) {},
        }
    }

    fn current<'a>(&self, inner: &'a Loop, level: usize) -> &'a Term {
        let done = self.frames[level].done;
        &inner.body[if self.backwards { inner.body.len() - 1 - done } else { done }]
    }

    /// Enters, leaves or runs one term; false at the end of the nest.
    fn step(&mut self, root: &Loop) -> bool {
        let level = self.depth - 1;
        let inner =
            (0..level).fold(root, |outer, at| self.current(outer, at).as_loop().expect("frames are loops"));
        let frame = &mut self.frames[level];
        if frame.done == inner.body.len() {
            (frame.done, frame.left) = (0, frame.left - 1);
            self.indices[level] += if self.backwards { -1 } else { 1 };
        }
        if frame.left == 0 {
            if level > 0 {
                self.depth -= 1;
                self.frames[level - 1].done += 1;
            }
            return level > 0;
        }
        if frame.done == 0 && self.access == 0 && !frame.plain {
            frame.plain = true;
            if self.take_loop(inner, level) {
                self.frames[level].left = 0;
                return true;
            }
        }
        match self.current(inner, level) {
            Term::Block(block) => {
                if self.take_accesses(block) {
                    self.access = 0;
                    self.frames[level].done += 1;
                }
            }
            Term::Loop(next) => {
                let count = next.count.at(&self.indices);
                self.indices[level + 1] = if self.backwards { count - 1 } else { 0 };
                self.frames[level + 1] = Frame { left: count as u64, done: 0, plain: false };
                self.depth += 1;
            }
        }
        true
    }

    /// Takes a batch from a block; true if that finishes the block.
    fn take_accesses(&mut self, block: &super::Block) -> bool {
        let (from, to) = (self.access, block.width().min(self.access + self.batch));
        if self.backwards {
            block.expand(&self.indices, block.width() - to..block.width() - from, &mut self.buffer);
            self.buffer.reverse();
        } else {
            block.expand(&self.indices, from..to, &mut self.buffer);
        }
        self.access = to;
        to == block.width()
    }

    /// Takes all that is left of a loop at once, if there is a short cut.
    fn take_loop(&mut self, inner: &Loop, level: usize) -> bool {
        let (left, direction) = (self.frames[level].left, if self.backwards { -1 } else { 1 });
        if let Some(block) = inner.as_run(level) {
            let first = block.at(&self.indices, 0);
            self.indices[level] += direction;
            let stride = block.at(&self.indices, 0).wrapping_sub(first);
            self.run = Some(Chunk::Run { first, stride, count: left });
            return true;
        }
        let degree = inner.degree(level);
        if left <= degree as u64 + 1 || inner.sizes_vary(level) || has_long_rows(inner, level, &self.indices)
        {
            return false;
        }
        let period = body_size(&inner.body, level + 1, &mut self.indices);
        if period > MAX_PERIOD {
            return false;
        }
        for _ in 0..=degree {
            let start = self.buffer.len();
            expand(&inner.body, level + 1, &mut self.indices, &mut self.buffer);
            if self.backwards {
                self.buffer[start..].reverse();
            }
            self.indices[level] += direction;
        }
        self.recurrence = Recurrence { period: period as usize, degree, left: left - degree as u64 - 1 };
        true
    }
}

fn has_long_rows(outer: &Loop, level: usize, indices: &Indices) -> bool {
    match &outer.body[..] {
        [Term::Loop(inner)] if inner.as_run(level + 1).is_some() => {
            inner.count.is_fixed() && inner.count.at(indices) >= LONG_ROW
        }
        [Term::Loop(inner)] => has_long_rows(inner, level + 1, indices),
        _ => false,
    }
}

/// Appends all addresses of a small body.
fn expand(body: &[Term], level: usize, indices: &mut Indices, out: &mut Vec<u64>) {
    for term in body {
        match term {
            Term::Block(block) => block.expand(indices, 0..block.width(), out),
            Term::Loop(inner) => {
                let (count, degree, start) =
                    (inner.count.at(indices) as usize, inner.degree(level), out.len());
                let evaluated = if inner.sizes_vary(level) { count } else { count.min(degree + 1) };
                for index in 0..evaluated {
                    indices[level] = index as i64;
                    expand(&inner.body, level + 1, indices, out);
                }
                if evaluated < count {
                    recur(out, (out.len() - start) / evaluated, degree, count - evaluated);
                }
            }
        }
    }
}

/// Appends intervals that continue the last `degree + 1` of them.
fn recur(out: &mut Vec<u64>, period: usize, degree: usize, intervals: usize) {
    fn with<const N: usize>(out: &mut [u64], start: usize, period: usize, weights: [i64; N]) {
        for at in start..out.len() {
            let terms = (0..N).map(|back| out[at - (back + 1) * period].wrapping_mul(weights[back] as u64));
            out[at] = terms.fold(0, u64::wrapping_add);
        }
    }
    let start = out.len();
    out.resize(start + period * intervals, 0);
    match degree {
        0 => with(out, start, period, [1]),
        1 => with(out, start, period, [2, -1]),
        2 => with(out, start, period, [3, -3, 1]),
        _ => with(out, start, period, [4, -6, 4, -1]),
    }
}
