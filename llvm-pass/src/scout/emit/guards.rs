//! Writes a routine's loads, each behind the check that `prove` leaves it with.

use std::collections::{BTreeSet, HashMap};

use forerun_runtime::prefetch::scout::abi::Extent;

use super::Emitter;
use crate::descriptor::{Pointer, field};
use crate::facts::{around, base_of};
use crate::ir::{Block, Builder, Likely, Predicate, Value, Variable};
use crate::scout::routine::{Id, Routine};

/// The extent that some loads used last. They share it because they most likely read one object.
#[derive(Clone, Copy)]
struct Guard {
    start: Variable,
    /// How many addresses from `start` on the widest of them may read at.
    room: Variable,
    widest: u64,
}

/// Each load's guard. It is empty where the code alone shows that none is needed.
pub struct Guards(HashMap<Id, Guard>);

/// The pointer from which an address is reached, and the fields that are followed on the way.
fn origin(address: Value) -> (Value, Vec<i64>) {
    let (mut base, mut fields) = (base_of(around(address).0), Vec::new());
    while base.is_simple_load() && fields.len() < 4 {
        let (object, offset) = base.operand(0).without_constant_offsets();
        fields.push(offset);
        base = base_of(object);
    }
    (base, fields)
}

fn size_of_load(load: Value) -> u64 {
    load.ordinary_access().expect("only ordinary loads are lifted").1
}

impl Guards {
    pub fn new(builder: &Builder, routine: &Routine, nodes: &BTreeSet<Id>, trusts_all: Value) -> Self {
        let loads =
            nodes.iter().filter(|&&id| routine.nodes[id].reads() && trusts_all != builder.truth(true));
        let mut open: Vec<_> = loads.map(|&id| (id, routine.nodes[id].source)).collect();
        let mut guards = HashMap::new();
        while let Some(shared) = open.first().map(|(_, load)| origin(load.operand(0))) {
            let group: Vec<_> = open.extract_if(.., |(_, load)| origin(load.operand(0)) == shared).collect();
            let [start, room] = [(); 2].map(|()| builder.variable(builder.word));
            let widest = group.iter().fold(1, |widest, &(_, load)| size_of_load(load).max(widest));
            // A constant table, such as a hash function's, needs no question.
            let global = shared.0.size_of_constant().filter(|&bytes| shared.1.is_empty() && bytes >= widest);
            let (first, bytes) = global
                .map_or((builder.number(0), 0), |bytes| (builder.to_word(shared.0), bytes - widest + 1));
            builder.set(start, builder.select(trusts_all, builder.number(0), first));
            builder.set(room, builder.select(trusts_all, builder.number(u64::MAX), builder.number(bytes)));
            guards.extend(group.into_iter().map(|(id, _)| (id, Guard { start, room, widest })));
        }
        Self(guards)
    }
}

impl Emitter<'_> {
    /// Repeats a node's load at an address, or jumps to `stop` if that may be unreadable.
    pub(super) fn load(&self, id: Id, address: Value, stop: Block) -> Value {
        // Frozen first, so that the address tested is the address read.
        let (builder, load, address) =
            (self.builder, self.routine.nodes[id].source, self.builder.freeze(address));
        if let Some(guard) = self.guards.0.get(&id) {
            let distance = builder.sub(builder.to_word(address), builder.get(guard.start));
            builder.when(
                builder.compare(Predicate::LLVMIntUGE, distance, builder.get(guard.room)),
                Likely::Rarely,
                || {
                    let is_sure = builder
                        .and(self.trusts_start, builder.truth(self.design.proofs.imminent.contains(&id)));
                    let arguments = [
                        self.space.value(),
                        address,
                        builder.number(size_of_load(load)),
                        builder.resize(is_sure, builder.word, false),
                    ];
                    let extent =
                        self.unit.module.call_runtime(builder, "__forerun_readable", &arguments, true);
                    self.require(builder.not(builder.is_zero(extent)), stop);
                    let extent = Pointer::<Extent>::new(extent);
                    builder.set(guard.start, builder.read(extent, field!(Extent, start)));
                    let bytes = builder.read(extent, field!(Extent, bytes));
                    builder.set(guard.room, builder.sub(bytes, builder.number(guard.widest - 1)));
                },
            );
        }
        builder.opaque_load(load.ty(), address)
    }
}
