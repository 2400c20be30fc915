//! The tape: the phases that may still be folded into larger ones.

use std::ops::{Index, IndexMut, Range};

use crate::nest::{Block, Indices, Term};
use crate::{Kind, Phase};

/// The paper's rule of three: any two intervals can be interpolated, so two prove nothing.
pub(super) const MIN_INTERVALS: i64 = 3;

/// How far a change on the tape can open new folds to its neighbours.
const NEIGHBOURS: usize = 4;

/// A phase, with what the search asks about it most.
pub(super) struct Item {
    pub phase: Phase,
    pub first: u64,
    pub last: u64,
    pub outline: u64,
    pub cost: i64,
    /// A bit for each kind of search that found nothing here since a neighbour last changed.
    pub tried: u8,
    /// For literals: no period is hidden among them.
    pub searched: bool,
}

impl Item {
    pub fn new(phase: Phase) -> Self {
        let (first, last) = match &phase.nest {
            Term::Block(block) => (block.base()[0], block.base()[block.width() - 1]),
            Term::Loop(root) if phase.len == phase.nest.size() => {
                (root.edge(0, false), root.edge(phase.trips() - 1, true))
            }
            Term::Loop(_) => (phase.at(phase.start), phase.at(phase.end() - 1)),
        };
        Self {
            first,
            last,
            outline: phase.nest.outline(),
            cost: phase.cost(),
            tried: 0,
            searched: false,
            phase,
        }
    }

    pub fn is_literal(&self) -> bool {
        self.phase.kind == Kind::Literal
    }
}

/// A gap buffer, as folds move from left to right. No two literal items are neighbours.
#[derive(Default)]
pub(super) struct Tape {
    left: Vec<Item>,
    /// In reverse.
    right: Vec<Item>,
}

impl Index<usize> for Tape {
    type Output = Item;

    #[inline]
    fn index(&self, at: usize) -> &Item {
        self.left.get(at).unwrap_or_else(|| &self.right[self.len() - 1 - at])
    }
}

impl IndexMut<usize> for Tape {
    fn index_mut(&mut self, at: usize) -> &mut Item {
        let from_end = self.len() - 1 - at;
        self.left.get_mut(at).unwrap_or_else(|| &mut self.right[from_end])
    }
}

impl Tape {
    pub fn len(&self) -> usize {
        self.left.len() + self.right.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Item> {
        self.left.iter().chain(self.right.iter().rev())
    }

    /// The stream indices that it holds. It is not empty.
    pub fn range(&self) -> Range<u64> {
        self[0].phase.start..self[self.len() - 1].phase.end()
    }

    /// The item that holds a stream index.
    pub fn find(&self, index: u64) -> usize {
        let before = self.left.partition_point(|item| item.phase.end() <= index);
        before + self.right.len() - self.right.partition_point(|item| item.phase.end() > index)
    }

    pub fn push(&mut self, phase: Phase) {
        self.splice(self.len()..self.len(), [phase]);
    }

    /// Takes out some items.
    pub fn remove(&mut self, items: Range<usize>) -> Vec<Phase> {
        self.move_gap(items.end);
        self.left.drain(items.start..).map(|item| item.phase).collect()
    }

    /// Replaces some items.
    pub fn splice(&mut self, items: Range<usize>, phases: impl IntoIterator<Item = Phase>) {
        self.move_gap(items.end);
        self.left.truncate(items.start);
        phases.into_iter().for_each(|phase| self.append(phase));
        if self.left.last().is_some_and(Item::is_literal)
            && let Some(next) = self.right.pop_if(|next| next.is_literal())
        {
            self.append(next.phase);
        }
        for at in items.start.saturating_sub(NEIGHBOURS)..self.len().min(self.left.len() + NEIGHBOURS) {
            self[at].tried = 0;
        }
    }

    fn append(&mut self, mut phase: Phase) {
        if let Term::Block(next) = &phase.nest
            && let Some(Item { phase: Phase { start, nest: Term::Block(mut block), .. }, .. }) =
                self.left.pop_if(|last| last.is_literal())
        {
            block.join(next);
            phase = Phase::whole(start, Term::Block(block));
        }
        self.left.push(Item::new(phase));
    }

    fn move_gap(&mut self, to: usize) {
        if to < self.left.len() {
            self.right.extend(self.left.drain(to..).rev());
        } else {
            let stay = self.len() - to;
            self.left.extend(self.right.drain(stay..).rev());
        }
    }
}

/// Some stream indices of a phase, as whole nests of at least three intervals, and literals.
pub(super) fn cut(phase: &Phase, indices: Range<u64>) -> Vec<Phase> {
    let mut terms = Vec::new();
    let offset = |index| phase.skip + (index - phase.start);
    cut_term(&phase.nest, offset(indices.start)..offset(indices.end), &mut terms);
    let mut start = indices.start;
    let place = |term| {
        let piece = Phase::whole(start, term);
        start = piece.end();
        piece
    };
    terms.into_iter().map(place).collect()
}

fn cut_term(nest: &Term, accesses: Range<u64>, out: &mut Vec<Term>) {
    let root = match nest {
        _ if accesses.is_empty() => return,
        Term::Block(block) => {
            let values = block.base()[accesses.start as usize..accesses.end as usize].to_vec();
            return crate::nest::append(out, Term::Block(Block::literal(values)));
        }
        Term::Loop(root) => root,
    };
    let trips = root.count.constant;
    let (mut index, mut offset) = root.whole_intervals(0, trips, accesses.start);
    let (whole_end, whole_offset) = root.whole_intervals(0, trips, accesses.end);
    while offset < accesses.end {
        if offset >= accesses.start && whole_end - index >= MIN_INTERVALS {
            out.push(Term::Loop(root.section(index, whole_end)));
            (index, offset) = (whole_end, whole_offset);
            continue;
        }
        for term in root.body.iter().map(|term| term.bind(0, index)) {
            let size = term.size_at(0, &mut Indices::default());
            let within = |access: u64| access.saturating_sub(offset).min(size);
            cut_term(&term, within(accesses.start)..within(accesses.end), out);
            offset = offset.saturating_add(size);
        }
        index += 1;
    }
}
