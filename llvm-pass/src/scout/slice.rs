//! Keeps the nodes and branches that some roots depend on, as aggressive dead-code elimination does.
//!
//! A branch that matters but cannot be computed is guessed. A way on which a needed value is unknown ends the lane.

use std::cmp::Reverse;

use super::flow::{self, Flow};
use super::routine::{BlockId, Id, Op, Routine};

pub struct Slice {
    /// Its blocks hold only what is needed. One that no lane reaches has no targets.
    pub routine: Routine,
    pub is_live: Vec<bool>,
    /// How many branches it guesses, and how many ways it gives up.
    pub guesses: u32,
    /// Whether it follows only the first trip of some inner loop.
    pub cuts_a_loop: bool,
}

struct Marks {
    nodes: Vec<bool>,
    branches: Vec<bool>,
}

/// Slices a routine. `passes` says whether a call's argument, by its number, is wanted.
pub fn slice(whole: &Routine, roots: &[Id], passes: &dyn Fn(Id, usize) -> bool) -> Slice {
    let mut slice = Slice { routine: whole.clone(), is_live: Vec::new(), guesses: 0, cuts_a_loop: false };
    loop {
        let flow = Flow::of(&slice.routine);
        let marks = mark(&slice.routine, &flow, roots, passes);
        let is_unknown =
            |block: BlockId| whole.blocks[block].test.is_some_and(|test| !whole.nodes[test].is_known);
        let is_open = |&block: &BlockId| marks.branches[block] && slice.routine.blocks[block].test.is_some();
        let open = (0..whole.blocks.len()).filter(is_open).find(|&block| is_unknown(block));
        if slice.give_up_unknown_ways(&flow, &marks) {
            continue;
        }
        match open {
            Some(block) => slice.guess(block, roots),
            None => return slice.sweep(&flow, marks),
        }
    }
}

fn mark(routine: &Routine, flow: &Flow, roots: &[Id], passes: &dyn Fn(Id, usize) -> bool) -> Marks {
    let (count, nodes) = (routine.blocks.len(), &routine.nodes);
    let mut marks = Marks { nodes: vec![false; nodes.len()], branches: vec![false; count] };
    let (mut open, mut open_blocks, mut runs) = (roots.to_vec(), Vec::new(), vec![false; count]);
    while !(open.is_empty() && open_blocks.is_empty()) {
        while let Some(id) = open.pop() {
            let node = &nodes[id];
            let can_run = node.is_known && node.block.is_none_or(|block| flow.is_reachable[block]);
            if !can_run || std::mem::replace(&mut marks.nodes[id], true) {
                continue;
            }
            open_blocks.extend(node.block);
            for (index, &operand) in node.operands.iter().enumerate() {
                match &node.op {
                    Op::Join(from) if !has_edge(routine, flow, from[index], node.block) => {}
                    Op::Join(from) => {
                        open_blocks.push(from[index]);
                        open.push(operand);
                    }
                    Op::Call if index > 0 && !passes(id, index - 1) => {}
                    _ => open.push(operand),
                }
            }
        }
        while let Some(block) = open_blocks.pop() {
            if !std::mem::replace(&mut runs[block], true) {
                for &branch in &flow.decided_by[block] {
                    marks.branches[branch] = true;
                    open_blocks.push(branch);
                    open.extend(routine.blocks[branch].test);
                }
            }
        }
    }
    marks
}

fn has_edge(routine: &Routine, flow: &Flow, from: BlockId, to: Option<BlockId>) -> bool {
    flow.is_reachable[from] && routine.blocks[from].targets.contains(&to)
}

impl Slice {
    fn cut(&mut self, from: BlockId, to: BlockId) {
        self.routine.blocks[from].targets.iter_mut().filter(|it| **it == Some(to)).for_each(|it| *it = None);
        self.cuts_a_loop |= to <= from;
        self.guesses += 1;
    }

    fn give_up_unknown_ways(&mut self, flow: &Flow, marks: &Marks) -> bool {
        let mut unknown = Vec::new();
        for (_, node) in self.routine.steps().filter(|&(id, _)| marks.nodes[id]) {
            let (Op::Join(from), Some(to)) = (&node.op, node.block) else { continue };
            let ways = from.iter().zip(&node.operands).filter(|&(_, &it)| !self.routine.nodes[it].is_known);
            unknown.extend(
                ways.map(|(&from, _)| (from, to)).filter(|it| has_edge(&self.routine, flow, it.0, Some(to))),
            );
        }
        unknown.sort_unstable();
        unknown.dedup();
        unknown.iter().for_each(|&(from, to)| self.cut(from, to));
        !unknown.is_empty()
    }

    /// Takes the way to the most roots, and of equal ways the one that skips most.
    fn guess(&mut self, block: BlockId, roots: &[Id]) {
        let routine = &self.routine;
        let merit = |&next: &BlockId| {
            let ahead = flow::reachable(routine, next, |from, to| to > from);
            let found =
                roots.iter().filter_map(|&root| routine.nodes[root].block).filter(|&it| ahead[it]).count();
            (found, Reverse(ahead.iter().filter(|&&it| it).count()))
        };
        let best = routine.successors(block).filter(|&next| next > block).max_by_key(merit);
        let inner_loop = routine.blocks[block].inner_loop;
        let stays =
            |target: &Option<BlockId>| target.is_some_and(|it| routine.blocks[it].inner_loop == inner_loop);
        let mut targets = routine.blocks[block].targets.iter();
        let ignores_an_exit = inner_loop.is_some() && stays(&best) && !targets.clone().all(stays);
        self.cuts_a_loop |= targets.any(|it| it.is_some_and(|next| next <= block));
        (self.routine.blocks[block].test, self.routine.blocks[block].targets) = (None, vec![best]);
        self.guesses += 1;
        // Without its exit the loop might never end.
        for from in (block..self.routine.blocks.len()).filter(|_| ignores_an_exit) {
            let is_header = |&to: &BlockId| to <= block && self.routine.blocks[to].inner_loop == inner_loop;
            if let Some(header) = { self.routine.successors(from).find(is_header) } {
                self.cut(from, header);
            }
        }
    }

    fn sweep(mut self, flow: &Flow, marks: Marks) -> Self {
        for (number, block) in self.routine.blocks.iter_mut().enumerate() {
            block.nodes.retain(|&id| marks.nodes[id]);
            if !marks.branches[number] {
                (block.test, block.targets) = (None, vec![flow.meets_at[number]]);
            }
        }
        for (is_reached, block) in
            flow::reachable(&self.routine, 0, |_, _| true).into_iter().zip(&mut self.routine.blocks)
        {
            if !is_reached {
                (block.nodes, block.test, block.targets) = Default::default();
            }
        }
        Self { is_live: marks.nodes, ..self }
    }

    /// The live nodes, with those that a lane starts with.
    pub fn live(&self) -> impl Iterator<Item = Id> + Clone {
        (0..self.is_live.len()).filter(|&id| self.is_live[id])
    }
}
