//! Post-dominators and control dependences of a routine (Ferrante, Ottenstein and Warren).

use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};

use super::routine::{BlockId, Routine};

pub struct Flow {
    pub is_reachable: Vec<bool>,
    /// For each block, the first that all ways from it pass. None if they meet only at the lane's end.
    pub meets_at: Vec<Option<BlockId>>,
    /// For each block, those whose branches decide whether it runs.
    pub decided_by: Vec<Vec<BlockId>>,
}

impl Flow {
    pub fn of(routine: &Routine) -> Self {
        let end = routine.blocks.len();
        let is_reachable = reachable(routine, 0, |_, _| true);
        let blocks = (0..end).filter(|&block| is_reachable[block]);
        let edges: Vec<_> = blocks
            .flat_map(|from| routine.blocks[from].targets.iter().map(move |to| (from, to.unwrap_or(end))))
            .collect();
        let reversed =
            edges.iter().map(|&(from, to)| (to as u32, from as u32)).chain([(end as u32, end as u32)]);
        let tree = dominators::simple_fast(&DiGraph::<(), ()>::from_edges(reversed), NodeIndex::new(end));
        let meets = |block| {
            tree.immediate_dominator(NodeIndex::new(block)).map(NodeIndex::index).filter(|&it| it != end)
        };
        let meets_at: Vec<_> = (0..end).map(meets).collect();
        let mut decided_by = vec![Vec::new(); end];
        for (from, to) in edges {
            let way = std::iter::successors((to != end).then_some(to), |&block| meets_at[block]);
            way.take_while(|&block| Some(block) != meets_at[from])
                .for_each(|block| decided_by[block].push(from));
        }
        Self { is_reachable, meets_at, decided_by }
    }
}

/// For each block, whether the edges that `allows` lead there from `start`.
pub fn reachable(routine: &Routine, start: BlockId, allows: impl Fn(BlockId, BlockId) -> bool) -> Vec<bool> {
    let (mut open, mut seen) = (vec![start], vec![false; routine.blocks.len()]);
    while let Some(block) = open.pop() {
        if !std::mem::replace(&mut seen[block], true) {
            open.extend(routine.successors(block).filter(|&next| allows(block, next)));
        }
    }
    seen
}
