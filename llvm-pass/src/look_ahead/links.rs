//! Finds how to walk the lists that an outer loop is about to visit, many at once.
//!
//! Each iteration starts a cursor on a coming list, and moves the earlier cursors on. So a list's
//! misses, which the program would take one after another, overlap those of its neighbours.

use std::rc::Rc;

use super::slice::{Condition, How, Node, Reach, Slice, Slicer, Traits, is_scalar};
use crate::facts::Facts;
use crate::ir::Value;
use crate::loops::LoopId;

/// Sites share their cursors if they have the same phi, and all or none of them walk exactly.
pub type Key = (Value, bool);

/// The way along one inner loop's list.
#[derive(Debug)]
pub struct Links {
    /// The inner loop's phi that names the current element.
    pub phi: Value,
    /// Its first value, in a later iteration of the outer loop, and its next value.
    pub start: Rc<Node>,
    pub next: Rc<Node>,
    /// The conditions under which the program gets to each of these two, if the walk is exactly the program's.
    /// A cursor is zero once they fail, which is what [`Proof::Reached`](super::safety::Proof::Reached) needs.
    pub tests: Option<[Vec<Condition>; 2]>,
}

impl Links {
    pub fn nodes(&self) -> impl Iterator<Item = &Rc<Node>> {
        self.tests.iter().flatten().flatten().map(|(test, _)| test).chain([&self.start, &self.next])
    }

    pub fn key(&self) -> Key {
        (self.phi, self.tests.is_some())
    }
}

/// The way to `address` at each element of the list that loop `inner` walks, if that is safe.
pub fn along_links(facts: &Facts, address: Value, inner: LoopId, reach: Reach) -> Option<Slice> {
    let (a_loop, outer) = (&facts.loops.all[inner], facts.loops.all[inner].parent?);
    let (preheader, latch) = facts.loops.all[outer].form.and(a_loop.form)?;
    let certain = reach == Reach::WithinEntry && facts.completes(outer);
    let attempt = |phi: Value, exact: bool| {
        let mut ahead = Slicer::new(facts, outer, certain);
        let start = ahead.node(phi.incoming_from(preheader)?).filter(|node| node.is_within_reach())?;

        let traits = Traits { inner: true, leaps: true, guessed: !exact, ..Traits::default() };
        let mut along = Slicer::new(facts, outer, exact);
        along.known.insert(phi, Some(Rc::new(Node { source: phi, how: How::Cursor, traits })));
        along.list = Some((inner, Rc::new(Node { source: preheader.terminator(), how: How::Alive, traits })));
        let mut of_element = |value: Value| {
            along.node(value).filter(|it| it.traits.inner && !it.traits.varies && it.traits.depth <= 1)
        };
        let next = of_element(phi.incoming_from(latch)?).filter(|node| node.traits.depth == 1)?;
        let address = of_element(address)?;

        let tests = if exact {
            let mut goes_on = along.conditions(latch)?;
            if latch.successors().len() > 1 {
                let test = along.node(latch.terminator().condition()?)?;
                goes_on.push((test, latch.successors()[0] == a_loop.header));
            }
            Some([ahead.conditions(a_loop.header)?, goes_on])
        } else {
            None
        };
        let links = Links { phi, start, next, tests };
        let holds = links.nodes().all(|it| !(it.traits.unproved || exact && it.traits.guessed));
        holds.then(|| Slice::new(address, None, Some(links))).filter(Slice::is_safe)
    };
    let mut phis = a_loop.header.phis().into_iter().filter(|&phi| is_scalar(phi));
    phis.find_map(|phi| certain.then(|| attempt(phi, true)).flatten().or_else(|| attempt(phi, false)))
}
