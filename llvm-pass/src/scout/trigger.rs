//! The code in a loop that runs its scout, whenever the program has caught up with the last batch.

use forerun_runtime::prefetch::scout::abi::{ITERATIONS_PER_QUESTION, LastBatch, QUIET};

use super::emit::Descriptor;
use crate::counter::Counter;
use crate::descriptor::{Pointer, field};
use crate::ir::{Block, Builder, Function, Likely, Module, Predicate, Value};
use crate::loops::LoopId;

/// A scout that has been written, and what its loop needs to run it.
pub struct Trigger {
    pub in_loop: LoopId,
    pub(super) start: Start,
    pub(super) scout: Function,
    pub(super) inputs: Vec<Value>,
    /// Whether it may have to ask the kernel what is readable.
    pub(super) asks: bool,
    /// The calls whose companions say whether they release memory.
    pub(super) calls: Vec<(Value, Descriptor)>,
}

/// Where a batch starts.
#[derive(Clone, Copy)]
pub enum Start {
    /// At a loop's header, which the preheader's branch leads to. If it is alone, in every iteration.
    Header { header: Block, way_in: Value, is_alone: bool },
    /// Behind the load of a counter. Other functions may move that too, so its value tells when a batch is due.
    Counter(Counter),
}

impl Trigger {
    /// What it keeps in a thread's block: a counter's value at the last batch, and how far that batch went.
    pub const STATE_BYTES: u64 = 64;

    /// Writes it into the prefetching version of a region.
    ///
    /// `gaps` are the places before which code outside this version may have run, and `releases` the region's
    /// instructions that may free memory. `insert` writes code before an instruction.
    pub fn write(
        &self,
        (module, builder): (&Module, &Builder),
        (block, state, lanes): (Value, Pointer<LastBatch>, Value),
        (gaps, releases): (&[Value], &[Value]),
        insert: impl Fn(Value, &dyn Fn()),
    ) {
        let (zero, one) = (builder.number(0), builder.number(1));
        let run = |released, lanes| {
            let inputs = self.inputs.iter().map(|&input| builder.freeze(input));
            builder.call(self.scout, &Vec::from_iter([block, released, lanes].into_iter().chain(inputs)))
        };
        let (header, way_in, is_alone) = match self.start {
            Start::Header { header, way_in, is_alone } => (header, way_in, is_alone),
            Start::Counter(Counter { load, step }) => {
                return insert(load.next().expect("a block ends in a terminator"), &|| {
                    let now = if load.ty().is_pointer() {
                        builder.to_word(load)
                    } else {
                        builder.resize(load, builder.word, false)
                    };
                    let moved =
                        builder.sub(builder.freeze(now), builder.read(state, field!(LastBatch, position)));
                    builder.when(
                        builder.compare(
                            Predicate::LLVMIntUGE,
                            moved,
                            builder.read(state, field!(LastBatch, length)),
                        ),
                        Likely::Rarely,
                        || {
                            builder.write(state, field!(LastBatch, position), now);
                            builder.write(
                                state,
                                field!(LastBatch, length),
                                builder.mul(run(one, lanes), builder.number(step)),
                            );
                        },
                    );
                });
            }
        };
        let [left, released, owed] = [(); 3].map(|()| builder.variable(builder.word));
        let price = builder.number(if self.asks && !is_alone { ITERATIONS_PER_QUESTION } else { 0 });
        for &gap in gaps {
            builder.before(gap);
            builder.set(left, zero);
            builder.set(released, one);
            builder.set(owed, price);
        }
        builder.before(way_in);
        builder.set(left, zero);
        insert(header.start(), &|| {
            let (lanes, likely) = if is_alone { (one, Likely::Unknown) } else { (lanes, Likely::Rarely) };
            builder.when(builder.is_zero(builder.get(left)), likely, || {
                let must_ask = builder.not(builder.is_zero(builder.get(released)));
                let wait = || builder.set(left, one);
                builder.either(builder.and(must_ask, builder.is_positive(builder.get(owed))), wait, || {
                    builder.set(left, run(builder.get(released), lanes));
                    builder.set(owed, builder.select(must_ask, price, builder.get(owed)));
                    builder.set(released, zero);
                });
                builder.set(owed, builder.sub(builder.get(owed), builder.get(left)));
            });
            builder.set(left, builder.sub(builder.conceal(builder.get(left)), one));
        });
        for &release in releases {
            builder.before(release);
            let descriptor = self.calls.iter().find(|(call, _)| *call == release).zip(release.called());
            let is_quiet = match descriptor {
                Some(((_, it), function)) => it.promises(builder, function, QUIET),
                None if self.asks => stays_in_heap(module, builder, release).unwrap_or(builder.truth(false)),
                None => builder.truth(false),
            };
            builder.set(released, builder.select(is_quiet, builder.get(released), one));
        }
    }
}

/// Asks the runtime about a call of the C library's allocator. Most of those leave every mapping as it is.
fn stays_in_heap(module: &Module, builder: &Builder, call: Value) -> Option<Value> {
    let function = call.callee().filter(|it| !it.is_emitted())?.value();
    let block = match &*function.name() {
        "malloc" | "calloc" => builder.pointer.zero(),
        "realloc" | "free" => *call.call_arguments().first().filter(|it| it.ty().is_pointer())?,
        _ => return None,
    };
    let answer = module.call_runtime(builder, "__forerun_stays_in_heap", &[function, block], true);
    Some(builder.not(builder.is_zero(answer)))
}
