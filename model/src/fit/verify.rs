//! Tries a guessed nest against the tape, address by address, in both directions.
//!
//! Comparing addresses instead of terms is what folds in the rows that look different from their
//! neighbours: those of one or two accesses, those that ran into the next row, those with outliers.

use std::ops::Range;

use super::tape::{Tape, cut};
use crate::nest::cursor::Cursor;
use crate::nest::{Loop, MAX_LENGTH, Term};
use crate::{Kind, Phase};

/// An exception takes two words: index and address.
const EXCEPTION_COST: i64 = 2;

/// An outlier adds this to a debt that each good address lowers by one, so a nest survives up to
/// one outlier in five.
const OUTLIER_DEBT: u64 = 4;

/// The debt at which a nest is given up: six outliers in a row.
const MAX_DEBT: u64 = 5 * OUTLIER_DEBT;

/// So many good addresses after an outlier show that the nest goes on.
const RECOVERY: u64 = 2;

/// A nest this long may claim an outlier at the very end of the trace, where nothing confirms it.
const TRUSTED_LENGTH: u64 = 16;

/// How strictly a nest must match. Each mode is used when the one before finds nothing more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// Whole intervals, every address right.
    Exact,
    /// Whole intervals, with outliers.
    Tolerant,
    /// With outliers, and the first and last interval may be partial.
    Final,
}

/// A nest to try. Its first iterations, which may be none, are known to give the stream indices `known`.
pub(super) struct Guess<'a> {
    pub nest: &'a Term,
    pub known: Range<u64>,
}

/// How far a nest matches in one direction.
#[derive(Default)]
pub(super) struct Reach {
    pub len: u64,
    /// Distance and true address.
    outliers: Vec<(u64, u64)>,
}

/// Compares what `cursor` gives with the tape, from the boundary before stream index `from`.
pub(super) fn reach(
    tape: &Tape,
    nest: &Term,
    mut cursor: Cursor,
    from: u64,
    backwards: bool,
    mode: Mode,
) -> Reach {
    let available = if backwards { from - tape.range().start } else { tape.range().end - from };
    let (mut reach, mut done, mut debt, mut streak, mut saved) = (Reach::default(), 0, 0_u64, RECOVERY, 0);
    'items: while done < available {
        let index = if backwards { from - done - 1 } else { from + done };
        let item = &tape[tape.find(index)];
        let item_end = done + if backwards { index + 1 - item.phase.start } else { item.phase.end() - index };
        let mut actual = item.phase.cursor(index, backwards);
        saved += item.cost;
        while done < item_end {
            let (Some(expected), Some(found)) = (cursor.peek(nest), actual.peek(&item.phase.nest)) else {
                break 'items;
            };
            let mut step = expected.agreement(found).min(item_end - done);
            if step > 0 {
                (debt, streak) = (debt.saturating_sub(step), streak + step);
            } else {
                (debt, streak, step) = (debt + OUTLIER_DEBT, 0, 1);
                saved -= EXCEPTION_COST;
                // Outliers that cost more than the terms they replace are a pattern of their own.
                if mode == Mode::Exact || debt > MAX_DEBT || saved < -(MAX_DEBT as i64) {
                    break 'items;
                }
                reach.outliers.push((done, found.first()));
            }
            cursor.advance(step);
            actual.advance(step);
            done += step;
            if streak >= RECOVERY {
                reach.len = done;
            }
        }
    }
    if mode == Mode::Final
        && done == available
        && debt <= 2 * OUTLIER_DEBT
        && done + nest.size() >= TRUSTED_LENGTH
    {
        reach.len = done;
    }
    reach
}

/// A guess that held, and what putting it on the tape would do.
pub(super) struct Fold {
    pub phase: Phase,
    /// The words saved.
    pub gain: i64,
    pub outliers: Vec<(u64, u64)>,
    /// Addresses that matched before and after the phase, short of a whole interval.
    pub spare: (u64, u64),
}

/// One end of a fold.
struct End {
    /// The iteration boundary that encloses it.
    boundary: i64,
    len: u64,
    gain: i64,
}

struct Side<'a> {
    tape: &'a Tape,
    root: &'a Loop,
    /// The stream index and the iteration boundary where the known part ends.
    from: (u64, i64),
    limit: i64,
    backwards: bool,
    reach: Reach,
}

impl Side<'_> {
    fn index(&self, len: u64) -> u64 {
        if self.backwards { self.from.0 - len } else { self.from.0 + len }
    }

    /// The item that an end after `len` addresses would cut in two, and how much of it is taken.
    fn severed(&self, len: u64) -> Option<(&Phase, u64)> {
        let index = self.index(len);
        let phase = &self.tape.range().contains(&index).then(|| &self.tape[self.tape.find(index)])?.phase;
        (phase.start < index)
            .then(|| (phase, if self.backwards { phase.end() - index } else { index - phase.start }))
    }

    fn end(&self, most: u64, mode: Mode) -> End {
        let (mut boundary, mut len) = self.root.whole_intervals(self.from.1, self.limit, most);
        if mode == Mode::Final && len < most {
            (boundary, len) = (boundary + if self.backwards { -1 } else { 1 }, most);
        }
        let index = self.index(len);
        let taken = self.from.0.min(index)..self.from.0.max(index);
        // An item counts for the side that holds its outer end; the known part counts the others.
        let mut gain = 0;
        if !taken.is_empty() {
            let items =
                (self.tape.find(taken.start)..=self.tape.find(taken.end - 1)).map(|at| &self.tape[at]);
            let is_outer = |phase: &Phase| {
                if self.backwards { phase.end() <= taken.end } else { phase.start >= taken.start }
            };
            gain = items.filter(|item| is_outer(&item.phase)).map(|item| item.cost).sum();
        }
        gain -= EXCEPTION_COST * self.reach.outliers.partition_point(|outlier| outlier.0 < len) as i64;
        gain -= match self.severed(len) {
            None => 0,
            Some((phase, taken)) if phase.kind == Kind::Literal => phase.cost() - taken as i64,
            Some((phase, _)) => {
                let rest = if self.backwards { phase.start..index } else { index..phase.end() };
                remainder(phase, rest, mode).iter().map(Phase::cost).sum()
            }
        };
        End { boundary, len, gain }
    }

    /// As far as it matches, unless cutting another nest there costs more than it saves.
    fn best_end(&self, mode: Mode) -> End {
        let far = self.end(self.reach.len, mode);
        match self.severed(far.len) {
            Some((phase, taken)) if phase.kind != Kind::Literal && taken <= far.len => {
                let near = self.end(far.len - taken, mode);
                if near.gain > far.gain || mode == Mode::Final && near.gain == far.gain { near } else { far }
            }
            _ => far,
        }
    }

    fn outliers(&self, len: u64) -> impl Iterator<Item = (u64, u64)> {
        let within = self.reach.outliers.iter().take_while(move |outlier| outlier.0 < len);
        within.map(|&(distance, address)| (self.index(distance + u64::from(self.backwards)), address))
    }
}

/// What stays on the tape of a phase that lost all but `indices`.
pub(super) fn remainder(phase: &Phase, indices: Range<u64>, mode: Mode) -> Vec<Phase> {
    match &phase.nest {
        Term::Loop(root) if mode == Mode::Final && !indices.is_empty() => {
            let offset = |index| phase.skip + (index - phase.start);
            let (from, before) = root.whole_intervals(0, phase.trips(), offset(indices.start));
            let (last, _) = root.whole_intervals(0, phase.trips(), offset(indices.end) - 1);
            if last - from < 2 {
                return cut(phase, indices);
            }
            let (nest, skip) = (Term::Loop(root.section(from, last + 1)), offset(indices.start) - before);
            vec![Phase {
                kind: phase.kind,
                start: indices.start,
                skip,
                len: indices.end - indices.start,
                nest,
            }]
        }
        _ => cut(phase, indices),
    }
}

/// Extends a guess as far as the tape agrees with it.
pub(super) fn verify(tape: &Tape, guess: &Guess, mode: Mode) -> Option<Fold> {
    let root = guess.nest.as_loop()?;
    let (trips, _) = root.whole_intervals(0, root.count.constant, guess.known.end - guess.known.start);
    let side = |backwards: bool| {
        let from = if backwards { (guess.known.start, 0) } else { (guess.known.end, trips) };
        let room = |addresses: u64| addresses.min(MAX_LENGTH) as i64;
        let limit = match backwards {
            true => root.last_sound(0, -room(from.0 - tape.range().start)),
            false if root.is_tiled(0) => root.count.constant,
            false => {
                root.last_sound(
                    root.count.constant - 1,
                    root.count.constant - 1 + room(tape.range().end - from.0),
                ) + 1
            }
        };
        let reach = reach(tape, guess.nest, Cursor::between(from.1, limit), from.0, backwards, mode);
        Side { tape, root, from, limit, backwards, reach }
    };
    let (before, after) = (side(true), side(false));
    let (head, tail) = (before.best_end(mode), after.best_end(mode));
    let indices = before.index(head.len)..after.index(tail.len);
    let outliers: Vec<_> = before.outliers(head.len).chain(after.outliers(tail.len)).collect();
    if indices.is_empty() || outliers.len() as u64 * (OUTLIER_DEBT + 1) > indices.end - indices.start {
        return None;
    }
    let nest = Term::Loop(root.section(head.boundary, tail.boundary));
    let known = tape.find(guess.known.start)..tape.len();
    let known = known.map(|at| &tape[at]).take_while(|item| item.phase.start < guess.known.end);
    let gain = known.map(|item| item.cost).sum::<i64>() + head.gain + tail.gain - nest.cost();
    let skip = root.span(head.boundary..0) - head.len;
    Some(Fold {
        phase: Phase {
            kind: Kind::Formula,
            start: indices.start,
            skip,
            len: indices.end - indices.start,
            nest,
        },
        gain,
        outliers,
        spare: (before.reach.len - head.len, after.reach.len - tail.len),
    })
}
