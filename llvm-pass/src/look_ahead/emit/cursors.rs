//! Writes the cursors that walk coming lists: a queue of them, through which each moves as it ages.

use std::collections::HashMap;

use forerun_profile::plan::{LINK_PATIENCE, MOST_LINKS};

use super::{At, Emitter};
use crate::ir::{Builder, Predicate, Value, Variable};
use crate::look_ahead::links::{Key, Links};
use crate::look_ahead::request::Request;
use crate::look_ahead::slice::Node;

const PATIENCE: usize = LINK_PATIENCE as usize;

#[derive(Default)]
pub struct Cursors {
    /// Those of each list, from the youngest on.
    all: Vec<(Key, Vec<Variable>)>,
    /// The elements that they have left at the current place, and those that they have come to.
    pub moved: HashMap<Key, [Vec<Value>; 2]>,
}

impl Cursors {
    pub fn new(builder: &Builder, requests: &[&Request]) -> Self {
        let mut cursors = Self::default();
        for (request, links) in requests.iter().filter_map(|it| Some((it, it.slice.links.as_ref()?))) {
            if cursors.all.iter().all(|&(key, _)| key != links.key()) {
                let (count, ty) = (request.inner_trips.min(MOST_LINKS) * LINK_PATIENCE, links.phi.ty());
                let queue: Vec<_> = (0..count).map(|_| builder.variable(ty)).collect();
                // Between two entries of the loop, the program may change its lists.
                builder.before(request.way_in);
                queue.iter().for_each(|&cursor| builder.set(cursor, ty.zero()));
                cursors.all.push((links.key(), queue));
            }
        }
        cursors
    }

    pub fn blank(&self, builder: &Builder) {
        for ((phi, _), queue) in &self.all {
            queue.iter().for_each(|&cursor| builder.set(cursor, phi.ty().zero()));
        }
    }
}

impl Emitter<'_> {
    /// Hands `prefetch` the address at each cursor, once these have moved.
    pub(super) fn walk(&mut self, links: &Links, at: At, prefetch: impl Fn(Value)) {
        if !self.cursors.moved.contains_key(&links.key()) {
            let moved = self.move_cursors(links, at);
            self.cursors.moved.insert(links.key(), moved);
        }
        let address = &at.request.slice.address;
        // An address that needs a load comes from the elements that have arrived.
        let [arrived, new] = self.cursors.moved[&links.key()].clone();
        for cursor in if address.traits.depth == 0 { new } else { arrived } {
            let future = self.at_cursor(cursor, at, |emitter, at| emitter.value(address, at));
            let alive = links.tests.as_ref().map(|_| self.builder.not(self.builder.is_zero(cursor)));
            prefetch(alive.map_or(future, |alive| self.witnesses.or_dummy(alive, future)));
        }
    }

    fn move_cursors(&mut self, links: &Links, at: At) -> [Vec<Value>; 2] {
        let cursors = self.cursors.all.iter().find(|(key, _)| *key == links.key());
        let (builder, cursors) = (self.builder, cursors.expect("every list has cursors").1.clone());
        let reach = |emitter: &mut Self, node: &Node, test: usize, at: At| {
            let value = builder.freeze(emitter.value(node, at));
            let gets_there = links.tests.as_ref().map(|tests| emitter.all(&tests[test], at));
            gets_there.map_or(value, |gets_there| builder.select(gets_there, value, value.ty().zero()))
        };
        let old: Vec<_> = cursors.iter().map(|&cursor| builder.get(cursor)).collect();
        let in_time = |age: usize| {
            // The look-ahead went no less far when this cursor started.
            let early = builder.compare(Predicate::LLVMIntUGT, at.ahead, builder.number(age as u64));
            let cursor = old[age - 1];
            if links.tests.is_some() { builder.select(early, cursor, cursor.ty().zero()) } else { cursor }
        };
        let arrived: Vec<_> = (PATIENCE..=old.len()).step_by(PATIENCE).map(in_time).collect();
        let mut new = vec![reach(self, &links.start, 0, at)];
        for &cursor in &arrived[..arrived.len() - 1] {
            new.push(self.at_cursor(cursor, at, |emitter, at| reach(emitter, &links.next, 1, at)));
        }
        for (index, &cursor) in cursors.iter().enumerate() {
            builder.set(cursor, if index % PATIENCE == 0 { new[index / PATIENCE] } else { old[index - 1] });
        }
        [arrived, new]
    }

    /// Computes something for one cursor. It shares nothing, because each load is guarded by that cursor.
    fn at_cursor(&mut self, cursor: Value, at: At, write: impl FnOnce(&mut Self, At) -> Value) -> Value {
        let shared = std::mem::take(&mut self.computed);
        self.computed_inside.clear();
        let value = write(self, At { inner: cursor, ..at });
        self.computed = shared;
        value
    }
}
