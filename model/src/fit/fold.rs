//! Folds the tape from the inside out, until no loop shortens its description.
//!
//! The order of the search is the paper's order of preference: adjacent intervals before
//! interleaved ones, short periods before long ones, and straight lines before curves.

use std::collections::BTreeMap;

use super::guess;
use super::period::{self, residue};
use super::tape::{MIN_INTERVALS, Tape};
use super::verify::{Fold, Guess, Mode, remainder, verify};
use crate::Phase;
use crate::nest::{Loop, MAX_DEGREE, Term};

/// The most statements in a loop's body.
const MAX_GROUP: usize = 2048;

/// Groups up to this size are tried at every place and with every degree; longer ones are tried
/// once in their own length, which finds them rotated.
const SMALL_GROUP: usize = 8;

/// On a tape this short every guess is tried, without first looking at the next address.
const SHORT_TAPE: usize = 48;

/// Splitting literals may lengthen the tape, and a fold may undo that. So many rounds without a new low are such a cycle.
const IDLE_ROUNDS: u32 = 16;

/// The tape, and what folding it needs.
pub(super) struct Folder {
    pub tape: Tape,
    /// The true addresses where the tape has others.
    pub exceptions: BTreeMap<u64, u64>,
}

impl Folder {
    /// Folds until nothing changes, or the changes go round in a cycle; tells whether anything did.
    pub fn fold(&mut self, mode: Mode) -> bool {
        let (mut changed, mut least, mut idle) = (false, i64::MAX, 0);
        while idle < IDLE_ROUNDS {
            if mode != Mode::Final {
                changed |= self.split_literals();
            }
            let mut groups = 1..=MAX_GROUP.min(self.tape.len().div_ceil(2));
            let firsts: Vec<u64> = self.tape.iter().map(|item| item.first).collect();
            if !groups.any(|group| may_fold(&firsts, group) && self.pass(group, mode)) {
                return changed;
            }
            let cost = self.tape.iter().map(|item| item.cost).sum();
            (changed, idle, least) = (true, if cost < least { 0 } else { idle + 1 }, least.min(cost));
        }
        changed
    }

    fn split_literals(&mut self) -> bool {
        let (mut at, mut changed) = (0, false);
        while at < self.tape.len() {
            let item = &mut self.tape[at];
            if let Term::Block(block) = &item.phase.nest
                && !std::mem::replace(&mut item.searched, true)
                && let Some(terms) = period::split(block.base())
            {
                let mut start = item.phase.start;
                let place = |term| {
                    let phase = Phase::whole(start, term);
                    start = phase.end();
                    phase
                };
                self.tape.splice(at..at + 1, terms.into_iter().map(place));
                changed = true;
            } else {
                at += 1;
            }
        }
        changed
    }

    /// One sweep for loops whose body is `group` items.
    fn pass(&mut self, group: usize, mode: Mode) -> bool {
        let (mut at, mut changed) = (0, false);
        while at + group <= self.tape.len() {
            let fold = if group == 1 { self.single(at, mode) } else { self.new_loop(at, group, mode) };
            at = match fold.and_then(|fold| self.apply(fold, mode)) {
                Some(place) => {
                    changed = true;
                    place + 1
                }
                None => at + if group <= SMALL_GROUP { 1 } else { group },
            };
        }
        changed
    }

    /// Lengthens the loop at `at`, or puts a new one around it.
    fn single(&mut self, at: usize, mode: Mode) -> Option<Fold> {
        let item = &mut self.tape[at];
        let bit = 1 << mode as u8;
        if item.is_literal() || std::mem::replace(&mut item.tried, bit) == bit {
            return None;
        }
        match (self.longer(at, mode), mode) {
            (Some(longer), Mode::Final) => better(Some(longer), self.new_loop(at, 1, mode)),
            (longer, _) => longer.or_else(|| self.new_loop(at, 1, mode)),
        }
    }

    fn longer(&self, at: usize, mode: Mode) -> Option<Fold> {
        let (tape, phase) = (&self.tape, &self.tape[at].phase);
        let root = phase.nest.as_loop().filter(|_| phase.len == phase.nest.size())?;
        let goes_on =
            |iteration, last, address| root.is_sound(iteration) && root.edge(iteration, last) == address;
        // An outlier is a literal, or has run into its neighbour, which is rare enough to ignore.
        let may_be_outlier =
            |at: usize| mode != Mode::Exact && (tape[at].is_literal() || tape.len() <= SHORT_TAPE);
        let backwards = at > 0 && (may_be_outlier(at - 1) || goes_on(-1, true, tape[at - 1].last));
        let forwards = at + 1 < tape.len()
            && (may_be_outlier(at + 1) || goes_on(phase.trips(), false, tape[at + 1].first));
        if !backwards && !forwards {
            return None;
        }
        let fold = verify(tape, &Guess { nest: &phase.nest, known: phase.range() }, mode)?;
        Some(self.or_tiled(fold, mode)).filter(|fold| fold.gain > 0 && fold.phase.len > phase.len)
    }

    fn new_loop(&self, at: usize, group: usize, mode: Mode) -> Option<Fold> {
        let tape = &self.tape;
        let is_alike = |sample: usize| {
            let other = at + sample * group;
            other + group <= tape.len() && (0..group).all(|n| tape[at + n].outline == tape[other + n].outline)
        };
        let is_cheap = group <= SMALL_GROUP
            && (tape.len() <= SHORT_TAPE || group == 1 && tape[at].phase.nest.depth() > 1);
        let mut best = None;
        if mode != Mode::Final && !is_alike(1) {
            return None;
        }
        for degree in 1..=if group <= SMALL_GROUP { MAX_DEGREE } else { 1 } {
            let next = at + (degree + 1) * group;
            let is_promising = next < tape.len() && residue(degree, |n| tape[at + n * group].first) == 0;
            if best.is_none() && (is_promising || is_cheap) && (1..=degree).all(is_alike) {
                best = guess::through(tape, at, group, degree + 1)
                    .and_then(|root| self.attempt(root, at..next, mode));
            }
        }
        if best.is_none()
            && group == 1
            && mode == Mode::Exact
            && (1..=2).all(is_alike)
            && residue(1, |n| tape[at + n].first) == 0
        {
            let folds = guess::with_hidden_loop(tape, at)
                .into_iter()
                .map(|root| self.attempt(root, at..at + 3, mode));
            best = folds.fold(None, better).filter(|fold| fold.phase.trips() > MIN_INTERVALS);
        }
        if mode == Mode::Final && is_cheap && at + group < tape.len() {
            let moved = guess::by_next_address(tape, at, group);
            best = better(best, moved.and_then(|root| self.attempt(root, at..at + group, mode)));
        }
        best
    }

    /// Tries a new loop that is known to give some items.
    fn attempt(&self, root: Loop, items: std::ops::Range<usize>, mode: Mode) -> Option<Fold> {
        let known = self.tape[items.start].phase.start..self.tape[items.end - 1].phase.end();
        let fold = verify(&self.tape, &Guess { nest: &Term::Loop(root), known }, mode)?;
        let turned = guess::rotated(fold.phase.nest.as_loop()?, fold.spare.0).filter(|_| mode != Mode::Final);
        let turned = turned.and_then(|(root, earlier)| self.afresh(root, fold.phase.start - earlier, mode));
        let fold = self.or_tiled(better(Some(fold), turned)?, mode);
        (fold.gain > 0 && self.is_convincing(&fold.phase, mode)).then_some(fold)
    }

    fn or_tiled(&self, fold: Fold, mode: Mode) -> Fold {
        let root = guess::with_short_tile(&fold).filter(|_| mode != Mode::Final);
        // Outliers are only found by comparing, so a fold that has some is compared again.
        let known =
            if fold.outliers.is_empty() { fold.phase.range() } else { fold.phase.start..fold.phase.start };
        match root.and_then(|root| verify(&self.tape, &Guess { nest: &Term::Loop(root), known }, mode)) {
            Some(tiled) if tiled.phase.len > fold.phase.len && tiled.gain >= fold.gain => tiled,
            _ => fold,
        }
    }

    /// Tries a loop of which nothing is known but where it would start.
    fn afresh(&self, root: Loop, start: u64, mode: Mode) -> Option<Fold> {
        verify(&self.tape, &Guess { nest: &Term::Loop(root), known: start..start }, mode)
    }

    /// The rule of three intervals, and its exceptions once the trace is complete.
    fn is_convincing(&self, phase: &Phase, mode: Mode) -> bool {
        let Term::Loop(root) = &phase.nest else { return false };
        if phase.trips() >= MIN_INTERVALS.max(root.degree(0) as i64 + 2) {
            // A few addresses on each side of one whole interval are no evidence.
            return phase.trips() > MIN_INTERVALS || phase.len - phase.len / 8 > root.span(1..2);
        }
        // Two intervals that are themselves loops do prove something, if the second is the first moved.
        let is_all = phase.range() == self.tape.range();
        let is_whole = phase.len == phase.nest.size();
        let is_deep = root.depth() > 2;
        mode == Mode::Final
            && phase.trips() == 2
            && super::tidy::is_affine_in(root, 0)
            && if root.sizes_vary(0) {
                is_all && is_deep && is_whole
            } else {
                is_whole && (is_all || is_deep) || is_all && is_deep && phase.skip == 0
            }
    }

    /// Puts a fold on the tape if that makes the tape shorter, and tells where. A fold's gain is an estimate, by which
    /// two nests could take the same addresses from each other for ever.
    fn apply(&mut self, fold: Fold, mode: Mode) -> Option<usize> {
        let indices = fold.phase.range();
        let (first, last) = (self.tape.find(indices.start), self.tape.find(indices.end - 1));
        let (head, tail) = (&self.tape[first].phase, &self.tape[last].phase);
        let mut phases = remainder(head, head.start..indices.start, mode);
        phases.push(fold.phase);
        phases.extend(remainder(tail, indices.end..tail.end(), mode));
        let before: i64 = (first..=last).map(|at| self.tape[at].cost).sum();
        if phases.iter().map(Phase::cost).sum::<i64>() >= before {
            return None;
        }
        self.tape.splice(first..last + 1, phases);
        for (index, address) in fold.outliers {
            // Where there is an exception already, the tape never had the true address.
            self.exceptions.entry(index).or_insert(address);
        }
        Some(self.tape.find(indices.start))
    }
}

/// A quick test, on the first address of each item, of whether a sweep could find anything.
fn may_fold(firsts: &[u64], group: usize) -> bool {
    let is_straight = |degree: usize, step: usize| {
        let mut places = (0..firsts.len().saturating_sub((degree + 1) * group)).step_by(step);
        places.any(|at| residue(degree, |n| firsts[at + n * group]) == 0)
    };
    match group {
        1 => true,
        ..=SMALL_GROUP => {
            firsts.len() <= SHORT_TAPE || is_straight(1, 1) || is_straight(2, 1) || is_straight(3, 1)
        }
        _ => is_straight(1, group),
    }
}

/// The fold that saves more; the first, if they save the same.
fn better(first: Option<Fold>, second: Option<Fold>) -> Option<Fold> {
    [second, first].into_iter().flatten().max_by_key(|fold| fold.gain)
}
