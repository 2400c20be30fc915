//! Discovers the learn-then-predict model.
//!
//! Addresses that no formula gives go into a table, and each access is replaced by its position in
//! the table. If they repeat on a regular schedule, the positions are an ordinary nest.

use std::collections::HashMap;

use super::Fitter;
use crate::hash::{ByAddress, mix};
use crate::nest::Term;
use crate::stream::Parts;
use crate::words::Word;
use crate::{Kind, Phase};

/// A shorter repeated list reads better as a periodic number.
const MIN_WALK: usize = 8;

/// A nest that gives this many addresses for each word is not part of an irregular walk.
const GOOD_RATIO: u64 = 16;

/// Repeats this long are taken from the tape without expanding them.
const LONG_REPEAT: u64 = 1 << 14;

/// The most addresses to expand and to hash: 64 MB of them.
const MAX_EXPANDED: u64 = 1 << 23;

/// Above this many addresses, a sample is searched for repeats before all of them are.
const SAMPLED_FROM: u64 = 1 << 10;

type Positions = HashMap<u64, usize, ByAddress>;

/// Replaces each irregular region by a hybrid model, where that is shorter.
pub(super) fn discover(phases: Vec<Phase>, most_expanded: u64, searches: bool) -> Parts {
    let mut parts = Parts::default();
    let mut phases = phases.into_iter().peekable();
    while let Some(phase) = phases.next() {
        let mut region = vec![phase];
        if is_irregular(&region[0]) {
            region.extend(std::iter::from_fn(|| phases.next_if(is_irregular)));
            if let Some(mut learned) =
                best_model(&region, parts.table.len(), most_expanded.min(MAX_EXPANDED), searches)
            {
                parts.table.append(&mut learned.table);
                parts
                    .exceptions
                    .extend(learned.exceptions.iter().map(|&(index, word)| (index + region[0].start, word)));
                for phase in &mut learned.phases {
                    (phase.kind, phase.start) = (Kind::Learned, phase.start + region[0].start);
                }
                region = learned.phases;
            }
        }
        parts.phases.append(&mut region);
    }
    parts
}

/// The length of the irregular walk that a phase repeats.
fn walk_length(phase: &Phase) -> Option<u64> {
    let root = phase.nest.as_loop().filter(|root| root.repeats(0))?;
    let length = root.span(0..1);
    (length >= MIN_WALK as u64 && literal_accesses(&phase.nest) as u64 * 2 > length).then_some(length)
}

fn literal_accesses(term: &Term) -> usize {
    match term {
        Term::Block(block) => block.width(),
        Term::Loop(inner) => inner.body.iter().map(literal_accesses).sum(),
    }
}

fn is_irregular(phase: &Phase) -> bool {
    phase.kind != Kind::Forgotten
        && (phase.len / GOOD_RATIO < phase.cost() as u64 || walk_length(phase).is_some())
}

fn best_model(region: &[Phase], table_start: usize, most_expanded: u64, searches: bool) -> Option<Parts> {
    let cost = |phases: &[Phase]| phases.iter().map(Phase::cost).sum::<i64>();
    let schedule = |parts: &Parts| cost(&parts.phases) + 2 * parts.exceptions.len() as i64;
    let has_walk = region.iter().any(|phase| walk_length(phase).is_some());
    let len: u64 = region.iter().map(|phase| phase.len).sum();
    if !has_walk
        && (region.len() == 1 && region[0].kind == Kind::Formula
            || len > most_expanded
            || !has_repeats(region, len))
    {
        return None;
    }
    // The inner loop of a single repeated walk may cost a little more than its periodic number.
    let allowance = if has_walk { MIN_WALK as i64 } else { -(MIN_WALK as i64) };
    let positions = || Fitter { searches, ..Fitter::new() };
    let learner = || Learner { table: Vec::new(), start: table_start as u64, positions: positions() };
    let by_walks = learner().by_walks(region, most_expanded);
    let is_settled =
        by_walks.as_ref().is_some_and(|parts| parts.phases.len() == 1 && parts.table.len() as u64 * 2 <= len);
    let by_address = (!is_settled && len <= most_expanded).then(|| learner().by_address(region));
    let is_shorter = |parts: &Parts| {
        let is_replayed = parts.table.len() as u64 * 4 <= len * 3 && parts.table.len() >= MIN_WALK;
        is_replayed
            && schedule(parts) * 2 <= cost(region) + allowance
            && schedule(parts) + parts.table.len() as i64 <= cost(region) + allowance
    };
    [by_walks, by_address].into_iter().flatten().filter(is_shorter).min_by_key(|parts| schedule(parts))
}

/// Whether a quarter of the addresses came before. Sampling by hash sees every visit to an address.
fn has_repeats(region: &[Phase], len: u64) -> bool {
    let mask = (len / SAMPLED_FROM).next_power_of_two().min(64) - 1;
    let mut sample: Vec<u64> =
        region.iter().flat_map(Phase::values).filter(|&value| mix(value) & mask == 0).collect();
    let all = sample.len();
    sample.sort_unstable();
    sample.dedup();
    // Few distinct addresses may all miss the sample, and then they do repeat.
    all == 0 || sample.len() * 5 <= all * 4
}

struct Learner {
    table: Vec<u64>,
    /// Where `table` will lie in the stream's table.
    start: u64,
    positions: Fitter,
}

impl Learner {
    /// Each address has one entry: for walks that grow, shrink at an end, turn round or alternate.
    fn by_address(mut self, region: &[Phase]) -> Parts {
        let mut known = Positions::default();
        for address in region.iter().flat_map(Phase::values) {
            let position = *known.entry(address).or_insert_with(|| {
                self.table.push(address);
                self.table.len() - 1
            });
            self.positions.push_slice(&[self.start + position as u64]);
        }
        self.finish()
    }

    /// Each walk that repeats at once is learned anew, as in the paper's Fig. 3.
    fn by_walks(mut self, region: &[Phase], most_expanded: u64) -> Option<Parts> {
        let mut pending = Vec::new();
        for phase in region {
            match walk_length(phase) {
                Some(length) if phase.len >= LONG_REPEAT => {
                    self.find_walks(&std::mem::take(&mut pending), false);
                    self.learn(&phase.values().take(length as usize).collect::<Vec<_>>(), phase.len);
                }
                _ if pending.len() as u64 + phase.len > most_expanded => return None,
                _ => pending.extend(phase.values()),
            }
        }
        self.find_walks(&pending, true);
        Some(self.finish())
    }

    /// Enters a walk in the table, and goes round it for `len` accesses.
    fn learn(&mut self, walk: &[u64], len: u64) {
        let first = self.start + self.table.len() as u64;
        self.table.extend_from_slice(walk);
        for done in (0..len).step_by(walk.len().max(1)) {
            self.positions.push_run(first, 1, (len - done).min(walk.len() as u64));
        }
    }

    fn find_walks(&mut self, values: &[u64], is_last: bool) {
        let mut seen = Positions::default();
        let (mut done, mut at, mut refuted) = (0, 0, 0);
        while at < values.len() {
            let earlier =
                seen.insert(values[at], at).filter(|&earlier| (done..at).contains(&earlier) && at >= refuted);
            if let Some(earlier) = earlier {
                let period = at - earlier;
                let matches = |at: &usize| values[*at] == values[at - period];
                let start = (done + period..at).rev().take_while(matches).last().unwrap_or(at) - period;
                let end = (at..values.len()).take_while(matches).last().unwrap_or(at) + 1;
                let repeats = (end - start) / period;
                if repeats > 1 && period > 1 {
                    let end = if is_last && end == values.len() && period > 2 {
                        end
                    } else {
                        start + repeats * period
                    };
                    self.learn(&values[done..start], (start - done) as u64);
                    self.learn(&values[start..start + period], (end - start) as u64);
                    (done, at, refuted) = (end, end, 0);
                    continue;
                }
                refuted = end;
            }
            at += 1;
        }
        self.learn(&values[done..], (values.len() - done) as u64);
    }

    fn finish(mut self) -> Parts {
        let phases = self.positions.last_folds();
        let address = |position: u64| Word(self.table[(position - self.start) as usize]);
        let exceptions =
            self.positions.folder.exceptions.iter().map(|(&index, &at)| (index, address(at))).collect();
        Parts { phases, exceptions, table: self.table, ..Parts::default() }
    }
}
