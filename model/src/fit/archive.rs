//! Phases that have left the tape, and how a bounded fitter forgets some of them.

use crate::nest::{Block, Term};
use crate::{Kind, Phase};

/// A loop this short among literals is more likely an accident than a loop.
const ACCIDENT: u64 = 5;

/// About what a phase takes in memory beside its numbers, in words.
const PHASE_WORDS: usize = 32;

#[derive(Default)]
pub(super) struct Archive {
    pub phases: Vec<Phase>,
    words: usize,
}

fn words(phase: &Phase) -> usize {
    PHASE_WORDS * phase.nest.depth().max(1) + phase.cost() as usize
}

impl Archive {
    /// Adds a phase. Beside literals, a loop that saves nothing becomes literals too.
    pub fn push(&mut self, mut phase: Phase) {
        let is_listed = |phase: &Phase| phase.kind == Kind::Literal;
        let is_weak =
            |phase: &Phase| phase.kind == Kind::Formula && phase.len <= ACCIDENT.max(phase.cost() as u64);
        let joins = |last: &Phase, next: &Phase| {
            is_listed(last) && (is_listed(next) || is_weak(next)) || is_weak(last) && is_listed(next)
        };
        while let Some(last) = self.phases.pop_if(|last| joins(last, &phase)) {
            self.words -= words(&last);
            let start = last.start;
            let mut values = match last.nest {
                Term::Block(block) => block.into_base(),
                Term::Loop(_) => last.values().collect(),
            };
            match &phase.nest {
                Term::Block(block) => values.extend_from_slice(block.base()),
                Term::Loop(_) => values.extend(phase.values()),
            }
            phase = Phase::whole(start, Term::Block(Block::literal(values)));
        }
        if phase.kind == Kind::Forgotten
            && let Some(last) = self.phases.pop_if(|last| last.kind == Kind::Forgotten)
        {
            self.words -= words(&last);
            phase = forgotten(last.start, last.len + phase.len);
        }
        self.words += words(&phase);
        self.phases.push(phase);
    }

    /// If it holds more than `budget` words, keeps only the phases that say most in half of them.
    pub fn shrink_to(&mut self, budget: usize) {
        if self.words <= budget {
            return;
        }
        let Self { mut phases, .. } = std::mem::take(self);
        let mut ranked: Vec<&mut Phase> =
            phases.iter_mut().filter(|phase| phase.kind != Kind::Forgotten).collect();
        ranked.sort_by_key(|phase| std::cmp::Reverse(phase.len / words(phase) as u64));
        let mut kept = 0;
        for phase in ranked {
            kept += words(phase) + PHASE_WORDS;
            if kept > budget / 2 || phase.kind == Kind::Literal {
                *phase = forgotten(phase.start, phase.len);
            }
        }
        phases.into_iter().for_each(|phase| self.push(phase));
    }
}

fn forgotten(start: u64, len: u64) -> Phase {
    Phase { kind: Kind::Forgotten, ..Phase::whole(start, Term::run(0, 0, len)) }
}
