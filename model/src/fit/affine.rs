//! The stride-guided search of Andión and others, for the nests that folding cannot see.
//!
//! Folding needs three like intervals at every level, which a small triangle or a loop of two
//! iterations does not have. This search runs a perfect affine nest whose numbers are still unknown.
//! The first use of an index fixes its step from the address found there; the first end of a loop
//! fixes its bound. Where a loop could end or go on, both are tried, shallow nests first.

use crate::Phase;
use crate::nest::{Block, Count, Loop, Monomial, Term};

const MAX_LEVELS: usize = 6;

/// The most that one index adds to a trip count, unless a row is seen to end elsewhere.
pub(super) const MAX_SLOPE: i64 = 2;

/// The search is exponential at worst: each try may visit this many rows, and some for each address.
/// The try with more short loops, which rarely ends by itself, gets that many times fewer.
const ROW_BUDGET: usize = 40_000;
const ROWS_PER_ADDRESS: usize = 6;

/// A loop that could go on is tried as ending only up to this trip count: first one, then the other.
const SHORT_LOOPS: [usize; 2] = [1, 8];

/// What checking a solution costs, in rows.
const CHECK_ROWS: usize = 500;

/// A point of the solution space. Levels count from the innermost, as loops are added outside.
#[derive(Clone, Copy, Default)]
struct Node {
    /// The addresses explained so far.
    done: usize,
    depth: usize,
    /// The loop that decides next whether it goes on; at 0, a row begins.
    level: usize,
    indices: [i64; MAX_LEVELS],
    steps: [Option<u64>; MAX_LEVELS],
    constants: [i64; MAX_LEVELS],
    slopes: [[Option<i32>; MAX_LEVELS]; MAX_LEVELS],
}

impl Node {
    /// The known part of a trip count, and the level whose slope is missing. That index is 1.
    fn count(&self, level: usize) -> (i64, Option<usize>) {
        let (mut known, mut missing) = (self.constants[level], None);
        for outer in (level + 1..self.depth).filter(|&outer| self.indices[outer] != 0) {
            match self.slopes[level][outer] {
                Some(slope) => known += i64::from(slope) * self.indices[outer],
                None => missing = Some(outer),
            }
        }
        (known, missing)
    }

    fn with_slope(mut self, level: usize, outer: usize, slope: i64) -> Self {
        self.slopes[level][outer] = Some(slope as i32);
        self
    }

    fn end_loop(mut self) -> Self {
        self.indices[self.level] = 0;
        self.level += 1;
        self
    }

    fn next_iteration(&mut self) {
        self.indices[self.level] += 1;
        self.level = 0;
    }

    fn nest(&self, base: u64) -> Term {
        let mut block = Block::literal(vec![base]);
        for level in 0..self.depth {
            block.add(Monomial::ONE.with(self.depth - 1 - level, 1), &[self.steps[level].unwrap_or(0)], 1);
        }
        (0..self.depth).fold(Term::Block(block), |body, level| {
            let mut count = Count::fixed(if level + 1 == self.depth {
                self.indices[level] + 1
            } else {
                self.constants[level]
            });
            for outer in level + 1..self.depth {
                count.insert_level(0, self.slopes[level][outer].unwrap_or(0).into());
            }
            Term::Loop(Loop { count, body: vec![body] })
        })
    }
}

struct Search<'a> {
    values: &'a [u64],
    /// How many addresses from each place on have one stride.
    runs: Vec<u32>,
    untried: Vec<Node>,
    budget: usize,
}

/// The shallowest perfect affine nest that begins with `values` and that `accept` turns into a phase.
pub(super) fn search(
    values: &[u64],
    max_depth: usize,
    accept: impl Fn(Term) -> Option<Phase>,
) -> Option<Phase> {
    let mut runs = vec![1; values.len()];
    for at in (0..values.len().checked_sub(1)?).rev() {
        let is_straight = values.get(at + 2).is_some_and(|third| {
            third.wrapping_sub(values[at + 1]) == values[at + 1].wrapping_sub(values[at])
        });
        runs[at] = if is_straight { runs[at + 1] + 1 } else { 2 };
    }
    let first_run = runs[0] as usize;
    let mut search = Search { values, runs, untried: Vec::new(), budget: 0 };
    for (depth, short) in
        (2..=MAX_LEVELS.min(max_depth)).flat_map(|depth| SHORT_LOOPS.map(|short| (depth, short)))
    {
        search.untried.clear();
        search.budget = (ROW_BUDGET + ROWS_PER_ADDRESS * values.len()) / short;
        for row in (1..=first_run).filter(|row| *row <= short || row + short > first_run) {
            let mut node = Node { depth: 2, ..Node::default() };
            node.constants[0] = row as i64;
            search.untried.push(node);
        }
        while let Some(node) = search.untried.pop()
            && search.budget > 0
        {
            let found = search.follow(node, depth, short as i64).filter(|node| node.depth == depth);
            search.budget = search.budget.saturating_sub(if found.is_some() { CHECK_ROWS } else { 1 });
            if let Some(phase) = found.and_then(|node| accept(node.nest(values[0]))) {
                return Some(phase);
            }
        }
    }
    None
}

impl Search<'_> {
    /// Runs a nest to the end of the addresses, noting each choice not taken.
    fn follow(&mut self, mut node: Node, max_depth: usize, short: i64) -> Option<Node> {
        while node.done < self.values.len() {
            let level = node.level;
            let trips = node.indices[level] + 1;
            match node.count(level) {
                _ if level + 1 == node.depth => {
                    if node.depth < max_depth {
                        let mut wrapped = node.end_loop();
                        (wrapped.constants[level], wrapped.depth) = (trips, node.depth + 1);
                        let is_last_such = |last: &mut Node| {
                            last.level == wrapped.level
                                && last.depth == wrapped.depth
                                && last.constants[level] == trips - 1
                        };
                        self.untried.pop_if(|last| trips > short + 1 && is_last_such(last));
                        self.untried.push(wrapped);
                    }
                    node.next_iteration();
                }
                (known, Some(outer)) if level == 0 => {
                    self.row_start(&mut node)?;
                    let whole_run =
                        Some(i64::from(self.runs[node.done]) - known).filter(|slope| slope.abs() > MAX_SLOPE);
                    let slopes =
                        whole_run.into_iter().chain((1..=MAX_SLOPE).rev().flat_map(|slope| [-slope, slope]));
                    self.untried.extend(
                        slopes
                            .filter(|slope| known + slope > 0)
                            .map(|slope| node.with_slope(0, outer, slope)),
                    );
                    node = node.with_slope(0, outer, 0);
                }
                (known, Some(outer)) => {
                    if (trips - known).abs() <= MAX_SLOPE {
                        self.untried.push(node.with_slope(level, outer, trips - known).end_loop());
                    }
                    if trips >= known + MAX_SLOPE {
                        return None;
                    }
                    node.next_iteration();
                }
                (count, None) if count < trips => return None,
                (count, None) if level == 0 => self.row(&mut node, count as usize)?,
                (count, None) if count == trips => node = node.end_loop(),
                _ => node.next_iteration(),
            }
        }
        Some(node)
    }

    /// Checks the first address of a row, or learns a step from it.
    fn row_start(&self, node: &mut Node) -> Option<()> {
        let (mut rest, mut missing) = (self.values[node.done].wrapping_sub(self.values[0]), None);
        for level in (1..node.depth).filter(|&level| node.indices[level] != 0) {
            match node.steps[level] {
                Some(step) => rest = rest.wrapping_sub(step.wrapping_mul(node.indices[level] as u64)),
                None => missing = Some(level),
            }
        }
        match missing {
            Some(level) => node.steps[level] = Some(rest),
            None if rest != 0 => return None,
            None => {}
        }
        Some(())
    }

    fn row(&mut self, node: &mut Node, count: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(1)?;
        self.row_start(node)?;
        let (at, count) = (node.done, count.min(self.values.len() - node.done));
        if count > 1 {
            let stride = self.values[at + 1].wrapping_sub(self.values[at]);
            if (self.runs[at] as usize) < count || *node.steps[0].get_or_insert(stride) != stride {
                return None;
            }
        }
        (node.done, node.level) = (at + count, 1);
        Some(())
    }
}
