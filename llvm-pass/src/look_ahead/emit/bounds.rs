//! Keeps look-aheads from passing the end of their loop, at as little cost to each iteration as can be.

use std::collections::HashMap;

use super::guards;
use crate::ir::{Block, Builder, Predicate, Value, Variable};
use crate::look_ahead::expression::Op;
use crate::look_ahead::place::Placed;
use crate::strips::Counts;

/// A region that runs in counted strips.
#[derive(Clone, Copy)]
pub struct Strip {
    pub header: Block,
    /// The instruction before which each strip starts.
    pub start: Value,
    pub counts: Counts,
}

#[derive(Default)]
pub struct Bounds {
    /// For each clamped loop, how many iterations are sure to follow the current one.
    pub left: HashMap<Block, Value>,
    /// For a header that has got code, the instruction after which all that is known.
    pub counted_at: HashMap<Block, Value>,
    /// For each load whose walk is sure, how many steps ahead of any iteration it may be repeated.
    pub steps: HashMap<Value, Value>,
    /// For each phi of a recurrence and each distance, its value so far ahead.
    pub copies: HashMap<(Value, Value), Value>,
    /// What has to be zeroed for those to start again from the program's own values.
    pub leads: Vec<Variable>,
}

impl Bounds {
    /// Writes the bounds of look-aheads, each of which comes with its distance.
    pub fn new(builder: &Builder, look_aheads: &[(&Placed, Value)], strip: Option<Strip>) -> Self {
        let mut bounds = Self::default();
        if let Some(strip) = strip {
            let own =
                look_aheads.iter().filter(|(it, _)| it.header == strip.header && it.backedges.is_some());
            if own.clone().any(|(placed, _)| placed.is_long) {
                builder.before(strip.start);
                let farthest =
                    own.fold(builder.number(0), |most, &(_, distance)| builder.max(most, distance));
                bounds.left.insert(strip.header, stop_short(builder, strip.counts, farthest));
            }
        }
        for &(placed, _) in look_aheads {
            let strip = strip.filter(|strip| strip.header == placed.header);
            let entry = strip.map_or(placed.way_in, |strip| strip.start);
            if let Some(backedges) = placed.backedges.filter(|_| !bounds.left.contains_key(&placed.header)) {
                let left = builder.variable(builder.word);
                builder.before(entry);
                let all = || builder.resize(backedges, builder.word, false);
                builder.set(left, strip.map_or_else(all, |strip| builder.get(strip.counts.remaining)));
                builder.before(placed.header.start());
                let now = builder.get(left);
                let next = builder.sub(now, builder.number(1));
                builder.set(left, next);
                bounds.left.insert(placed.header, now);
                bounds.counted_at.insert(placed.header, next);
            }
            if let (Some(load), Some(step), Some(walk)) =
                (placed.follows, placed.follows_step, placed.sure_walk)
            {
                builder.before(entry);
                bounds.steps.entry(load).or_insert_with(|| {
                    let steps = guards::steps_past_the_end(builder, load, walk, step);
                    strip.map_or(steps, |strip| builder.add(steps, after_the_strip(builder, strip.counts)))
                });
            }
        }
        look_aheads.iter().for_each(|&(placed, distance)| bounds.copy_recurrences(builder, placed, distance));
        bounds
    }

    fn copy_recurrences(&mut self, builder: &Builder, placed: &Placed, distance: Value) {
        for node in placed.expression.needed() {
            let Op::Recurrent(recurrence) = &node.op else { continue };
            if !self.copies.contains_key(&(node.source, distance)) {
                builder.before(placed.header.start());
                self.counted_at.entry(placed.header).or_insert_with(|| builder.freeze(node.source));
                let (values, lead) = recurrence.write(builder, placed.header, distance);
                self.copies.extend(values.into_iter().map(|(phi, value)| ((phi, distance), value)));
                builder.before(placed.way_in);
                builder.set(lead, builder.number(0));
                self.leads.push(lead);
            }
        }
    }
}

fn after_the_strip(builder: &Builder, counts: Counts) -> Value {
    builder.sub(builder.get(counts.remaining), builder.get(counts.taken))
}

/// Ends a strip `distance` iterations before its loop if it can, and gives how many then follow it. That bounds
/// the whole strip. The last strip looks nowhere, but its data has been fetched by then.
fn stop_short(builder: &Builder, counts: Counts, distance: Value) -> Value {
    let (remaining, taken) = (builder.get(counts.remaining), builder.get(counts.taken));
    let possible = builder.compare(Predicate::LLVMIntUGE, remaining, distance);
    builder.set(
        counts.taken,
        builder.select(possible, builder.min(taken, builder.sub(remaining, distance)), taken),
    );
    after_the_strip(builder, counts)
}
