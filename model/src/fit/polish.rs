//! What is done to the phases once the trace is complete.

use std::collections::BTreeMap;

use super::{affine, tape};
use crate::nest::{Count, Loop, Term};
use crate::{Kind, Phase};

/// The stride-guided search looks at this many addresses; the rest only confirm what it finds.
pub(super) const SEARCH_PREFIX: usize = 1 << 16;

/// A small nest that folding missed leaves a description of at most this many words.
const SEARCH_COST: i64 = 2000;

/// Nor does it leave more literals in a row than this.
const SEARCH_LITERALS: u64 = 64;

/// In a stream longer than this, folding is taken to have missed only so many levels.
const SMALL_STREAM: u64 = 2048;
const MISSED_LEVELS: usize = 2;

/// One perfect affine nest for the whole stream, if that is a shorter description.
pub(super) fn as_one_nest(phases: &[Phase], exceptions: &BTreeMap<u64, u64>, prefix: usize) -> Option<Phase> {
    let len = phases.last()?.end();
    let cost = phases.iter().map(Phase::cost).sum::<i64>() + 2 * exceptions.len() as i64;
    let depth = search_depth(phases, prefix).filter(|_| cost <= SEARCH_COST)?;
    if phases.len() == 1 && is_perfect(&phases[0].nest) && exceptions.is_empty() {
        return None;
    }
    let addresses = || {
        (0..)
            .zip(phases.iter().flat_map(Phase::values))
            .map(|(index, value)| *exceptions.get(&index).unwrap_or(&value))
    };
    // Each loop takes at least two words.
    affine::search(&addresses().take(prefix).collect::<Vec<_>>(), depth.min(cost as usize / 2 - 1), |nest| {
        nest.check().ok()?;
        let Term::Loop(mut root) = nest else { return None };
        let horizon = root.horizon();
        let (whole, size) = root.whole_intervals(0, horizon, len);
        root.count = Count::fixed(if size < len { horizon.min(whole + 1) } else { whole });
        let is_gentle =
            !root.any_count(&|count| count.slopes.iter().any(|slope| slope.abs() > affine::MAX_SLOPE));
        let phase = Phase::whole(0, Term::Loop(root));
        let is_convincing =
            phase.len == len && is_gentle || phase.len >= len && phase.trips() >= tape::MIN_INTERVALS;
        let is_shorter = phase.cost() <= cost && (phase.cost() as u64) < len;
        let phase = Phase { len, ..phase };
        (is_convincing && is_shorter && addresses().eq(phase.values())).then_some(phase)
    })
}

/// How deep a missed nest could be; none if the phases do not look like the pieces of one.
fn search_depth(phases: &[Phase], prefix: usize) -> Option<usize> {
    let (first, len) = (phases.first()?, phases.last()?.end());
    let is_irregular = |phase: &Phase| {
        phase.kind == Kind::Forgotten || phase.kind == Kind::Literal && phase.len > SEARCH_LITERALS
    };
    let is_explained = is_perfect(&first.nest) && first.len >= prefix as u64;
    if is_explained || phases.iter().any(is_irregular) {
        return None;
    }
    if len <= SMALL_STREAM {
        return Some(usize::MAX);
    }
    // A long stream that starts inside an interval was cut from a nest, and the search starts at the start.
    let deepest = phases.iter().map(|phase| phase.nest.depth()).max()?;
    (first.skip == 0).then_some(deepest + MISSED_LEVELS)
}

fn is_perfect(term: &Term) -> bool {
    match term {
        Term::Block(block) => !(2..=SEARCH_LITERALS as usize).contains(&block.width()),
        Term::Loop(Loop { body, .. }) => body.len() == 1 && is_perfect(&body[0]),
    }
}

/// Appends a phase as phases of at most `depth` loops.
pub(super) fn limit_depth(phase: Phase, depth: usize, out: &mut Vec<Phase>) {
    let Some(root) = phase.nest.as_loop().filter(|root| root.depth() > depth) else { return out.push(phase) };
    if let Some(flat) = root.flattened(0, depth) {
        return out.push(Phase { nest: Term::Loop(flat), ..phase });
    }
    // Sizes that vary fit no periodic number: each interval becomes phases of its own.
    let (mut index, mut iteration) = (phase.start, root.whole_intervals(0, phase.trips(), phase.skip).0);
    while index < phase.end() {
        iteration += 1;
        let end = phase.end().min(phase.start.saturating_add(root.span(0..iteration) - phase.skip));
        for mut piece in tape::cut(&phase, index..end) {
            if phase.kind == Kind::Learned {
                piece.kind = Kind::Learned;
            }
            limit_depth(piece, depth, out);
        }
        index = end;
    }
}
