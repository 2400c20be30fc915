//! Finds how a scout gets from one iteration to the next, without running the iteration.
//!
//! This part is serial, so it takes no call, inner loop or branch. Where paths join it guesses.

use std::collections::{BTreeSet, HashMap};

use super::lift::Lifted;
use super::routine::{Id, Op, Routine, Span};
use crate::loops::Loops;

#[derive(Default)]
pub struct Advance {
    /// Each carried node that can be followed, and its next value.
    pub steps: Vec<(Id, Id)>,
    /// The tests of the loop's exits, in order, each with the outcome on which the loop goes on.
    pub tests: Vec<(Id, bool)>,
    /// Whether those are all the exits.
    pub has_every_exit: bool,
    /// The operand that is taken at each join.
    pub guesses: HashMap<Id, Id>,
}

struct Search<'a> {
    routine: &'a Routine,
    lost: &'a BTreeSet<Id>,
    guesses: HashMap<Id, Id>,
    seen: HashMap<Id, bool>,
}

impl Search<'_> {
    /// A node without the constants that were added to it last, and their sum.
    fn without_steps(&self, id: Id) -> (Id, i64) {
        let node = &self.routine.nodes[id];
        let Some(step) = node.source.constant_step().filter(|_| node.op == Op::Compute) else {
            return (id, 0);
        };
        let (root, sum) = self.without_steps(node.operands[0]);
        (root, sum.wrapping_add(step))
    }

    /// `added` is the constant that the iteration adds to the node afterwards.
    fn can_compute(&mut self, id: Id, added: i64) -> bool {
        if let Some(&answer) = self.seen.get(&id) {
            return answer;
        }
        self.seen.insert(id, false);
        let (routine, node) = (self.routine, &self.routine.nodes[id]);
        let answer = node.block.is_none_or(|block| routine.blocks[block].inner_loop.is_none())
            && match node.op {
                Op::Fixed => true,
                Op::Carried => !self.lost.contains(&id),
                Op::Load => self.can_compute(node.operands[0], 0),
                Op::Compute | Op::Forwarded => {
                    let added = node.source.constant_step().map_or(0, |step| step.wrapping_add(added));
                    node.operands.iter().all(|&it| self.can_compute(it, added))
                }
                Op::Join(_) => {
                    // A counter usually moves, and a pointer that is reloaded on some path usually stays. A way
                    // that only undoes the loop's step, as `i--` does before `i++`, would give all lanes one iteration.
                    let undoes = |way: Id| {
                        let (root, sum) = self.without_steps(way);
                        routine.nodes[root].op == Op::Carried && sum.wrapping_add(added) == 0
                    };
                    let mut ways = node.operands.clone();
                    ways.sort_by_key(|&it| match routine.nodes[it].op {
                        Op::Compute if !undoes(it) => 0,
                        Op::Join(_) => 1,
                        Op::Carried => 2,
                        _ => 3,
                    });
                    // If an input of the phi cannot be computed, as with a stack's top, guess "unchanged" and never a step.
                    let known: Vec<_> =
                        ways.iter().copied().filter(|&it| self.can_compute(it, added)).collect();
                    let stays = |it: &Id| matches!(routine.nodes[*it].op, Op::Carried | Op::Join(_));
                    let way = known.iter().copied().find(|it| known.len() == ways.len() || stays(it));
                    way.map(|way| self.guesses.insert(id, way)).is_some()
                }
                _ => false,
            };
        self.seen.insert(id, answer);
        answer
    }
}

impl Advance {
    /// Also marks as unknown whatever rests on a carried value that cannot be followed.
    pub fn find(lifted: &mut Lifted, loops: &Loops) -> Self {
        let id = match lifted.routine.span {
            Span::Iterations(id) => id,
            Span::Calls(_) => return Self { steps: lifted.carried.clone(), ..Self::default() },
            Span::OneIteration(_) | Span::Body => return Self::default(),
        };
        let (routine, mut lost, mut carried) = (&lifted.routine, BTreeSet::new(), lifted.carried.clone());
        let mut advance = loop {
            let mut search = Search { routine, lost: &lost, guesses: HashMap::new(), seen: HashMap::new() };
            let (steps, failed): (Vec<_>, Vec<_>) = (carried.iter().copied())
                .partition(|&(carried, next)| !lost.contains(&carried) && search.can_compute(next, 0));
            if failed.len() == lost.len() {
                let exits = exits(routine, loops, id);
                let tests: Vec<_> =
                    exits.iter().flatten().copied().filter(|it| search.can_compute(it.0, 0)).collect();
                break Self {
                    steps,
                    has_every_exit: tests.len() == exits.len(),
                    tests,
                    guesses: search.guesses,
                };
            }
            // A variable in memory that cannot be followed, such as a queue's end, is taken to stay.
            let is_in_memory =
                |step: &(Id, Id)| failed.contains(step) && !routine.nodes[step.0].operands.is_empty();
            match carried.iter_mut().find(|step| is_in_memory(step)) {
                Some(step) => step.1 = step.0,
                None => lost.extend(failed.into_iter().map(|(carried, _)| carried)),
            }
        };
        // A test that waits for a miss would make the lanes wait for each other.
        for (test, outcome) in std::mem::take(&mut advance.tests) {
            let waits = advance.sources(routine, [test]).into_iter().any(|it| has_wait(routine, it));
            advance.has_every_exit &= !waits;
            advance.tests.extend((!waits).then_some((test, outcome)));
        }
        lifted.routine.find_known(|id| !lost.contains(&id));
        advance
    }

    /// The nodes that are computed, in one iteration, for these.
    pub fn sources(&self, routine: &Routine, starts: impl IntoIterator<Item = Id>) -> BTreeSet<Id> {
        let (mut open, mut found) = (Vec::from_iter(starts), BTreeSet::new());
        while let Some(id) = open.pop() {
            if found.insert(id) {
                open.extend(self.operands(routine, id));
            }
        }
        found
    }

    /// What a node is computed from here.
    pub fn operands(&self, routine: &Routine, id: Id) -> Vec<Id> {
        let node = &routine.nodes[id];
        match node.op {
            Op::Join(_) => Vec::from_iter(self.guesses.get(&id).copied()),
            Op::Load => node.operands[..1].to_vec(),
            _ => node.operands.clone(),
        }
    }

    /// The steps that are needed to follow some carried nodes and the loop's exits, and all nodes that those take.
    pub fn needed(
        &self,
        routine: &Routine,
        wanted: impl IntoIterator<Item = Id>,
    ) -> (Vec<(Id, Id)>, BTreeSet<Id>) {
        let mut nodes = self.sources(routine, wanted.into_iter().chain(self.tests.iter().map(|it| it.0)));
        loop {
            let steps: Vec<_> = self.steps.iter().copied().filter(|it| nodes.contains(&it.0)).collect();
            let before = nodes.len();
            nodes.extend(self.sources(routine, steps.iter().map(|it| it.1)));
            if nodes.len() == before {
                return (steps, nodes);
            }
        }
    }

    /// Whether a carried node differs between lanes.
    pub fn moves(&self, routine: &Routine, carried: Id) -> bool {
        self.steps.iter().filter(|it| it.0 == carried).any(|&(_, next)| {
            let sources = self.sources(routine, [next]);
            let any = |ops: &[Op]| sources.iter().any(|&it| ops.contains(&routine.nodes[it].op));
            any(&[Op::Carried]) && (any(&[Op::Compute, Op::Load]) || matches!(routine.span, Span::Calls(_)))
        })
    }
}

fn has_wait(routine: &Routine, id: Id) -> bool {
    routine.nodes[id].op == Op::Load && routine.nodes[id].operands.len() > 1
}

/// For each exit: its test and the outcome that stays, if every whole iteration passes that two-way branch.
fn exits(routine: &Routine, loops: &Loops, id: usize) -> Vec<Option<(Id, bool)>> {
    let latch = loops.all[id].form.map_or(loops.all[id].header, |(_, latch)| latch);
    let stays = |block: &super::routine::BasicBlock| -> Vec<_> {
        block.source.successors().into_iter().map(|next| loops.contains(id, next)).collect()
    };
    let leaving = routine.blocks.iter().filter(|block| stays(block).contains(&false));
    leaving
        .map(|block| {
            block.source.terminator().condition().filter(|_| block.inner_loop.is_none())?;
            loops.analyses.dominates(block.source, latch).then_some((block.test?, stays(block)[0]))
        })
        .collect()
}
