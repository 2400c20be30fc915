//! Writes what one lane runs from one stage to the next.

use std::collections::HashMap;
use std::mem::offset_of;

use forerun_profile::plan::LINE;
use forerun_runtime::prefetch::scout::abi::Request;

use super::Emitter;
use super::calls::link_offset;
use crate::descriptor::{Pointer, field};
use crate::facts;
use crate::ir::{Block, Likely, Predicate, Value};
use crate::scout::flow;
use crate::scout::place::Stage;
use crate::scout::routine::{BlockId, Id, Op};

impl Emitter<'_> {
    /// Takes a lane from a stage's queue, and runs it on.
    pub(super) fn resume(&self, stage: &Stage, entry: Value, done: Block) {
        let builder = self.builder;
        stage.kept.iter().for_each(|&(id, offset)| self.restore(id, entry, offset));
        if let Some(offset) = stage.request {
            builder.set(self.request, builder.load_any(builder.pointer, entry, offset));
        }
        let block = self.routine.nodes[stage.node].block.expect("a stage starts in a block");
        let nodes = &self.routine.blocks[block].nodes;
        let next = nodes.iter().position(|&id| id == stage.node).map_or(0, |it| it + 1);
        if let Some(&result) = nodes.get(next).filter(|&&id| self.routine.nodes[id].op == Op::Result) {
            let is_unanswered = builder.is_zero(builder.read(Pointer::new(entry), field!(Request, done)));
            if stage.repeats {
                self.uncount(entry, is_unanswered);
            }
            self.require(builder.not(is_unanswered), done);
            self.restore(result, entry, offset_of!(Request, result));
            if stage.repeats {
                self.ask_again(stage, entry);
            }
        }
        self.run_lane((block, next), done);
    }

    /// Writes all that a lane may run from a block's node on. When it is queued or has ended, it jumps to `done`.
    pub(super) fn run_lane(&self, (start, skipped): (BlockId, usize), done: Block) {
        let builder = self.builder;
        let (mut written, mut open) = (HashMap::new(), vec![(start, skipped, builder.current_block())]);
        while let Some((number, skipped, place)) = open.pop() {
            builder.at_end(place);
            let block = &self.routine.blocks[number];
            if !block.nodes[skipped..].iter().all(|&id| self.step(id, done)) {
                builder.jump(done);
                continue;
            }
            let edges: Vec<_> =
                block.targets.iter().map(|it| it.map_or(done, |_| builder.new_block())).collect();
            let end = block.source.terminator();
            match block.test.map(|test| builder.freeze(self.get(test))) {
                None => builder.jump(edges[0]),
                Some(test) if end.condition().is_some() => {
                    builder.branch(test, Likely::Unknown, edges[0], edges[1])
                }
                Some(test) => builder.repeat_switch(end, test, &edges),
            };
            for (target, edge) in
                block.targets.iter().zip(edges).filter_map(|(target, edge)| Some(((*target)?, edge)))
            {
                builder.at_end(edge);
                let goes_on = self.cross(number, target);
                let first_time = || {
                    open.push((target, 0, builder.new_block()));
                    open[open.len() - 1].2
                };
                builder.jump(if goes_on { *written.entry(target).or_insert_with(first_time) } else { done });
            }
        }
    }

    /// Sets the joins for an edge, and says whether all have a value on it.
    fn cross(&self, from: BlockId, to: BlockId) -> bool {
        let routine = self.routine;
        // Only a cycle without a wait or a call burns fuel here. The others burn it when they leave their queue.
        let runs_on =
            |block: BlockId| !routine.blocks[block].nodes.iter().any(|&id| routine.nodes[id].op.gives_way());
        if to <= from && runs_on(from) && flow::reachable(routine, to, |block, _| runs_on(block))[from] {
            self.burn(self.builder.number(1));
        }
        let joins =
            routine.blocks[to].nodes.iter().filter(|&&id| matches!(routine.nodes[id].op, Op::Join(_)));
        let value = |&id: &Id| {
            Some((id, self.get(routine.incoming(id, from).filter(|&it| self.design.slice.is_live[it])?)))
        };
        let Some(values) = joins.map(value).collect::<Option<Vec<_>>>() else { return false };
        values.into_iter().for_each(|(id, value)| self.set(id, value));
        true
    }

    /// Writes a node, and says whether the lane runs on behind it.
    fn step(&self, id: Id, done: Block) -> bool {
        let (builder, node) = (self.builder, &self.routine.nodes[id]);
        match &node.op {
            Op::Compute | Op::Forwarded | Op::Stepped(_) | Op::Offset | Op::Load => {
                let operands = if node.op == Op::Load { &node.operands[..1] } else { &node.operands };
                self.set(id, self.compute(id, operands.iter().map(|&it| self.get(it)).collect(), done));
            }
            Op::Prefetch { lines, write } => {
                let address = self.get(node.operands[0]);
                lines.iter().for_each(|&line| {
                    builder.prefetch(builder.offset(address, builder.number(line as u64)), *write)
                });
            }
            Op::Link(index) => self.restore(id, builder.get(self.request), link_offset(*index)),
            Op::SetLink(index) => {
                let value = builder.freeze(self.get(node.operands[0]));
                builder.store_any(builder.get(self.request), link_offset(*index), value);
            }
            Op::Move => {
                // A lane that has walked its chain ends, since other lanes have taken the later slots.
                let request = Pointer::new(builder.get(self.request));
                self.require(builder.is_zero(builder.read(request, field!(Request, again))), done);
                let (address, value) = self.moved.expect("this is a move");
                builder.set(address, builder.freeze(self.get(node.operands[0])));
                builder.set(value, builder.freeze(self.get(node.operands[1])));
            }
            Op::Return => {
                let request = builder.get(self.request);
                builder.store_any(request, offset_of!(Request, result), self.get(node.operands[0]));
                builder.write(Pointer::new(request), field!(Request, done), builder.number(1));
            }
            Op::Wait | Op::Call => self.enqueue(id, done),
            Op::WaitIfApart => {
                let [one, other] = [0, 1].map(|it| builder.to_word(self.get(node.operands[it])));
                let apart = builder.freeze(builder.add(builder.sub(one, other), builder.number(LINE)));
                let [near, far] = [(); 2].map(|()| builder.new_block());
                let is_near = builder.compare(Predicate::LLVMIntULT, apart, builder.number(2 * LINE));
                builder.branch(is_near, Likely::Unknown, near, far);
                builder.at_end(far);
                self.enqueue(id, done);
                builder.jump(done);
                builder.at_end(near);
            }
            _ => {}
        }
        !node.op.gives_way()
    }

    /// A node's value. If it cannot be had safely, the lane jumps to `stop`.
    pub(super) fn compute(&self, id: Id, operands: Vec<Value>, stop: Block) -> Value {
        let node = &self.routine.nodes[id];
        match node.op {
            Op::Load => {
                let (builder, in_memory) = (self.builder, self.load(id, operands[0], stop));
                let is_cursor = node.operands.iter().any(|&it| self.routine.nodes[it].op == Op::Move);
                self.moved.filter(|_| is_cursor).map_or(in_memory, |(address, value)| {
                    let is_same = builder.compare(
                        Predicate::LLVMIntEQ,
                        builder.get(address),
                        builder.freeze(operands[0]),
                    );
                    builder.select(is_same, builder.get(value), in_memory)
                })
            }
            Op::Compute => {
                let value = facts::repeat(self.builder, node.source, operands);
                self.builder.keep_branchless(value);
                value
            }
            Op::Stepped(step) => self.builder.move_on(operands[0], self.builder.number(step)),
            Op::Offset => self.builder.move_on(operands[0], operands[1]),
            _ => operands[0],
        }
    }

    fn enqueue(&self, id: Id, stop: Block) {
        let (builder, (stage, end)) = (self.builder, self.stage_at(id));
        let entry = builder.get(end);
        if self.routine.nodes[id].op == Op::Call {
            self.write_request(stage, entry, stop);
        }
        stage.kept.iter().for_each(|&(kept, offset)| builder.store_any(entry, offset, self.get(kept)));
        stage
            .request
            .into_iter()
            .for_each(|offset| builder.store_any(entry, offset, builder.get(self.request)));
        builder.set(end, builder.field(entry, stage.stride as usize));
    }
}
