//! Nests worth trying, given what lies on the tape.

use super::tape::Tape;
use super::verify::Fold;
use crate::nest::{Count, Indices, Loop, MAX_DEPTH, Monomial, Term, append, interpolate};

/// The most rows tried for a loop that leaves no mark in the addresses.
const MAX_HIDDEN_TRIPS: i64 = 1 << 14;

/// The loop whose first `samples` intervals are the groups of `group` items from `at` on.
pub(super) fn through(tape: &Tape, at: usize, group: usize, samples: usize) -> Option<Loop> {
    let mut body = Vec::with_capacity(group);
    for position in at..at + group {
        let column: Vec<_> = (0..samples).map(|sample| &tape[position + sample * group].phase).collect();
        if column.iter().any(|phase| phase.nest.depth() >= MAX_DEPTH || phase.len != phase.nest.size()) {
            return None;
        }
        body.push(interpolate(&column.iter().map(|phase| &phase.nest).collect::<Vec<_>>(), 0)?);
    }
    let root = Loop { count: Count::fixed(samples as i64), body };

    (root.check_form().is_ok() && root.is_sound(0) && root.is_sound(samples as i64 - 1)).then_some(root)
}

/// The loop whose first interval is one group, and whose next is that group moved to wherever the
/// following address lies. This is the stride-guided step of Andión and others.
pub(super) fn by_next_address(tape: &Tape, at: usize, group: usize) -> Option<Loop> {
    let mut root = through(tape, at, group, 1)?;
    let step = tape[at + group].first.wrapping_sub(tape[at].first);
    root.body.iter_mut().for_each(|term| term.displace(Monomial::ONE.with(0, 1), step));
    Some(root)
}

/// The same loop with its body begun up to `spare` addresses earlier, and how many those are.
/// A search that starts in the middle of a body finds it rotated.
pub(super) fn rotated(root: &Loop, spare: u64) -> Option<(Loop, u64)> {
    if spare == 0 || root.is_tiled(0) {
        return None;
    }
    let mut indices = Indices::default();
    indices[0] = -1;
    let (mut rest, mut moved, mut taken) = (root.body.clone(), Vec::new(), 0);
    while let Some(term) = rest.pop() {
        let size = term.size_at(1, &mut indices);
        if size <= spare - taken {
            taken += size;
            moved.push(term);
            continue;
        }
        match term {
            Term::Block(block) if taken < spare => {
                let stay = block.width() - (spare - taken) as usize;
                rest.push(Term::Block(block.slice(0..stay)));
                moved.push(Term::Block(block.slice(stay..block.width())));
                taken = spare;
            }
            _ => rest.push(term),
        }
        break;
    }
    let mut body = Vec::new();
    moved.iter().rev().map(|term| term.shifted(-1)).chain(rest).for_each(|term| append(&mut body, term));
    let turned = Loop { count: Count::fixed(1), body };
    (taken > 0 && turned.is_sound(0)).then_some((turned, taken))
}

/// The loop of `fold` with one more iteration, in which one inner loop ends where the match did.
pub(super) fn with_short_tile(fold: &Fold) -> Option<Loop> {
    let (root, spare) = (fold.phase.nest.as_loop()?, fold.spare.1);
    let trips = root.count.constant;
    if spare == 0 || root.depth() < 3 || root.is_tiled(0) || root.span(trips..trips + 1) <= spare {
        return None;
    }
    let place = fold.phase.nest.locate(trips + 1, root.span(0..trips) + spare);
    // The match must stop between two iterations of one loop, the first time that loop runs. If
    // that is the outer loop's own child, the interval is merely cut short.
    let mut begun = (1..place.path.len()).filter(|&level| place.indices[level] > 0);
    let (Some(level @ 2..), None) = (begun.next(), begun.next()) else { return None };
    let count = &place.path[level].0.count;
    if place.access > 0 || place.path.iter().any(|&(_, position)| position > 0) || !count.is_fixed() {
        return None;
    }
    let full = count.constant;
    let constant = full.checked_mul(trips)?.checked_add(place.indices[level])?;
    let mut tiled = Loop { count: Count::fixed(trips + 1), body: root.body.clone() };
    let mut inner = &mut tiled;
    for _ in 0..level {
        let Term::Loop(next) = &mut inner.body[0] else { return None };
        inner = next;
    }
    inner.count = Count { constant, slopes: vec![-full], cap: Some(full) };
    (tiled.check_form().is_ok() && tiled.is_sound(0) && tiled.is_sound(trips)).then_some(tiled)
}

/// Loops through three items that repeat one body a number of times that is quadratic in their
/// position. Two nested loops with zero steps and varying bounds look like that.
pub(super) fn with_hidden_loop(tape: &Tape, at: usize) -> Vec<Loop> {
    let repeat = |n: usize| {
        tape[at + n].phase.nest.as_loop().filter(|root| root.repeats(0) && root.depth() + 2 <= MAX_DEPTH)
    };
    let [Some(first), Some(second), Some(third)] = [0, 1, 2].map(repeat) else { return Vec::new() };
    let samples = [first, second, third];
    let totals = samples.map(|root| root.count.constant);
    if totals[1] - totals[0] == totals[2] - totals[1] || totals[0] > MAX_HIDDEN_TRIPS.pow(2) {
        return Vec::new();
    }
    // In iteration t the outer of the two loops has `rows + growth * t` rows, of which row r has
    // `length + stretch * t + slope * r` iterations.
    let mut guesses = Vec::new();
    for (growth, stretch, slope) in [1, -1]
        .into_iter()
        .flat_map(|g| [0, 1, -1].into_iter().flat_map(move |s| [0, 1, -1].map(|e| (g, s, e))))
    {
        if i128::from(totals[0]) - 2 * i128::from(totals[1]) + i128::from(totals[2])
            != i128::from(2 * growth * stretch + slope)
        {
            continue;
        }
        let length = |rows: i64| (totals[0] - slope * rows * (rows - 1) / 2) / rows;
        let total = |rows: i64, t: i64| {
            let now = rows + growth * t;
            now * (length(rows) + stretch * t) + slope * now * (now - 1) / 2
        };
        let fits = |&rows: &i64| length(rows) > 0 && (0..3).all(|t| total(rows, t) == totals[t as usize]);
        guesses.extend((1..=totals[0].min(MAX_HIDDEN_TRIPS)).find(fits).and_then(|rows| {
            let nests = (0..).zip(samples).map(|(t, root)| {
                let mut count = Count::fixed(length(rows) + stretch * t);
                count.insert_level(0, slope);
                let body = root.body.iter().map(|term| interpolate(&[term], 0)).collect::<Option<_>>()?;
                Some(Term::Loop(Loop {
                    count: Count::fixed(rows + growth * t),
                    body: vec![Term::Loop(Loop { count, body })],
                }))
            });
            let nests = nests.collect::<Option<Vec<_>>>()?;
            let root = Term::Loop(Loop {
                count: Count::fixed(3),
                body: vec![interpolate(&[&nests[0], &nests[1], &nests[2]], 0)?],
            });
            root.check().ok().and(root.as_loop().cloned())
        }));
    }
    guesses
}
