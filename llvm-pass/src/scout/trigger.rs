//! The code in a loop that runs its scout, once in so many iterations.

use forerun_runtime::prefetch::scout::abi::{MAX_LANES, QUIET};

use super::emit::Descriptor;
use crate::ir::{Block, Builder, Function, Likely, Value};
use crate::loops::LoopId;

/// A scout that has been written, and what its loop needs to run it.
pub struct Trigger {
    pub in_loop: LoopId,
    pub header: Block,
    /// The preheader's branch.
    pub(super) way_in: Value,
    pub(super) scout: Function,
    pub(super) inputs: Vec<Value>,
    /// Whether each batch is the one iteration that is about to start.
    pub(super) is_alone: bool,
    /// The calls whose companions say whether they release memory.
    pub(super) calls: Vec<(Value, Descriptor)>,
}

impl Trigger {
    /// Writes it into the prefetching version of a region.
    ///
    /// `block` is the thread's. `gaps` are the places before which the program may have run on unseen, and `releases`
    /// the region's instructions that may free memory. `insert` writes code before an instruction.
    pub fn write(
        &self,
        builder: &Builder,
        (block, lanes): (Value, Value),
        (gaps, releases): (&[Value], &[Value]),
        insert: impl Fn(Value, &dyn Fn()),
    ) {
        let [left, released] = [(); 2].map(|()| builder.variable(builder.word));
        let (zero, one) = (builder.number(0), builder.number(1));
        for &gap in gaps {
            builder.before(gap);
            builder.set(left, zero);
            builder.set(released, one);
        }
        builder.before(self.way_in);
        builder.set(left, zero);
        insert(self.header.start(), &|| {
            builder.when(
                builder.is_zero(builder.get(left)),
                if self.is_alone { Likely::Unknown } else { Likely::Rarely },
                || {
                    let lanes =
                        if self.is_alone { one } else { builder.min(lanes, builder.number(MAX_LANES)) };
                    let inputs = self.inputs.iter().map(|&input| builder.freeze(input));
                    builder.call(
                        self.scout,
                        &Vec::from_iter([block, builder.get(released), lanes].into_iter().chain(inputs)),
                    );
                    builder.set(left, lanes);
                    builder.set(released, zero);
                },
            );
            builder.set(left, builder.sub(builder.conceal(builder.get(left)), one));
        });
        for &release in releases {
            builder.before(release);
            let descriptor = self.calls.iter().find(|(call, _)| *call == release).zip(release.called());
            let is_quiet = descriptor
                .map_or(builder.truth(false), |((_, it), function)| it.promises(builder, function, QUIET));
            builder.set(released, builder.select(is_quiet, builder.get(released), one));
        }
    }
}
