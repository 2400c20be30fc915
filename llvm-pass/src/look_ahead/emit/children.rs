//! Writes the look-aheads of a search.

use std::collections::HashMap;

use crate::facts::{self, PAGE};
use crate::ir::{Builder, Likely, Predicate, Value};
use crate::look_ahead::children::Children;
use crate::look_ahead::expression::{Expression, Id, Op};

/// Writes those that have one place, at the end of an open block. Each hands its addresses to the function that
/// comes with it.
pub fn write_children(builder: &Builder, all: &[(&Children, impl Fn(Value))]) {
    let mut open: Vec<_> = all.iter().collect();
    while let Some(&&(first, _)) = open.first() {
        let together: Vec<_> = open
            .extract_if(.., |(it, _)| (it.node, it.extent, it.ty) == (first.node, first.extent, first.ty))
            .collect();
        let node = builder.freeze(first.node);
        let start = builder.to_word(builder.field(node, first.extent.0 as usize));
        let room = builder.number(PAGE - first.extent.0.abs_diff(first.extent.1));
        let fits = builder.compare(Predicate::LLVMIntULT, builder.and(start, builder.number(PAGE - 1)), room);
        builder.when(fits, Likely::NearlyAlways, || {
            let mut read = HashMap::new();
            for (children, prefetch) in together {
                for &offset in &children.links {
                    let load = || builder.opaque_load(first.ty, builder.field(node, offset as usize));
                    let link = *read.entry(offset).or_insert_with(load);
                    let object = value(builder, &children.expression, children.expression.address, link);
                    prefetch(builder.field(object, children.offset as usize));
                }
            }
        });
    }
}

fn value(builder: &Builder, expression: &Expression, id: Id, link: Value) -> Value {
    let node = &expression[id];
    let operands = node.operands.iter().map(|&operand| value(builder, expression, operand, link));
    match node.op {
        Op::Link => link,
        Op::Compute => facts::repeat(builder, node.source, operands.collect()),
        _ => node.source,
    }
}
