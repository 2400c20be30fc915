//! Chooses where a look-ahead goes, and which of the program's accesses vouch for its loads.
//!
//! It also notes what `emit` needs of the analyses, which will not last until then. One guard serves all the loads of a
//! short row, or at small fixed offsets from one address.

use std::collections::HashMap;

use super::expression::{Expression, Node, Op, Proof, Start};
use crate::facts::{Facts, PAGE, in_one_array, stores_beside};
use crate::ir::{Block, Opcode, Step, Value};
use crate::loops::{LoopId, Loops};

/// The most bytes from the lowest of some loads to the highest, if one guard serves them all.
pub const WIDEST_SPAN: u64 = 256;
/// The guards of a look-ahead would cut a block of more instructions where it holds many values.
const SHORT_BLOCK: usize = 16;

/// One look-ahead, ready to be written.
pub struct Placed {
    pub(super) expression: Expression,
    /// The header of the loop that it looks ahead in.
    pub header: Block,
    /// The preheader's branch.
    pub(super) way_in: Value,
    /// How often the back edge will be taken, if it must stop at the last iteration.
    pub(super) backedges: Option<Value>,
    /// The steps that are computed in the preheader, by phi.
    pub(super) steps: HashMap<Value, Value>,
    pub(super) ranged: Vec<Ranged>,
    /// A load that the look-ahead should follow, so that its page is known.
    pub(super) follows: Option<Value>,
    /// Whether its iteration may have stored by then.
    pub(super) is_late: bool,
    /// That load's step, if it is a constant.
    pub(super) follows_step: Option<i64>,
    /// Its first address and the loop's back edges, if the program is sure to take it through them all.
    pub(super) sure_walk: Option<(Value, Value)>,
    /// The instruction that it comes behind instead of that load, in fewer iterations.
    pub(super) waits_for: Option<Value>,
    /// Whether its loop is so long that it may end in a strip without prefetches.
    pub(super) is_long: bool,
    pub(super) inner_trips: u32,
}

/// How long training found a look-ahead's loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Length {
    /// Short, within this loop of its region.
    ShortIn(LoopId),
    Middling,
    Long,
}

/// The loads that one guard serves: the bytes from an address down to the lowest of them, and up to the highest.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub below: u64,
    above: u64,
}

impl Span {
    /// The span of an address and these offsets from it, unless that is too wide.
    fn of(offsets: impl IntoIterator<Item = i64>) -> Option<Self> {
        let (low, high) = offsets.into_iter().fold((0, 0), |(low, high), it| (it.min(low), it.max(high)));
        (high.abs_diff(low) <= WIDEST_SPAN)
            .then(|| Self { below: low.unsigned_abs(), above: high.unsigned_abs() })
    }

    pub fn width(self) -> u64 {
        self.below + self.above
    }
}

/// A load that is guarded by a range.
pub(super) struct Ranged {
    pub load: Value,
    /// The accesses that give the range.
    pub witnesses: Vec<Witness>,
    /// Whether it runs in every iteration, so that its index is seldom one that the program avoids.
    pub unconditional: bool,
    /// What else its guard serves, and how far that reaches from its address.
    pub shares: Option<(Sharing, Span)>,
}

#[derive(Clone, Copy)]
pub(super) enum Sharing {
    /// Its other iterations in the inner loop, this many bytes apart.
    Row(i64),
    /// The loads of its `size` at fixed offsets from `root`.
    Neighbours { root: Value, size: u64, offset: i64 },
}

#[derive(Clone, Copy)]
pub(super) struct Witness {
    pub access: Value,
    /// The exit of its inner loop, if it is enough to note the last address there.
    pub exit: Option<Block>,
}

impl Placed {
    /// Places an expression, if it is safe.
    pub fn new(facts: &Facts, expression: Expression, length: Length, inner_trips: u32) -> Option<Self> {
        let (loops, id) = (facts.loops, expression.in_loop);
        let around = if let Length::ShortIn(around) = length { around } else { id };
        let (header, (preheader, _)) =
            (loops.all[id].header, loops.all[id].form.filter(|_| expression.is_safe())?);
        let backedges =
            if expression.is_clamped() { Some(loops.analyses.expand(header, None)?) } else { None };
        let (mut follows, waits_for) = match expression.start {
            Start::Ahead => (None, None),
            Start::Refill(load) => (Some(load), None),
            Start::Enqueue { store, .. } => (None, Some(store)),
        };
        let (mut steps, mut ranged) = (HashMap::new(), Vec::new());
        for node in expression.needed() {
            let load = node.source;
            let stores = match (&node.op, node.proof) {
                (Op::Counter(None), _) => {
                    steps.insert(load, loops.analyses.expand(header, Some(load))?);
                    continue;
                }
                (_, Proof::Between) => Vec::new(),
                (_, Proof::SamePage) => {
                    if loops.of(load.block()?) == Some(id) && is_unconditional(loops, load) {
                        follows = follows.or(Some(load));
                    }
                    // A queue is written ahead of where it is read, which vouches for the next page too.
                    let stores: Vec<_> =
                        loops.all[id].instructions().filter(|&it| stores_beside(it, load)).collect();
                    if stores.is_empty() {
                        continue;
                    }
                    stores
                }
                _ => continue,
            };
            let witness = |access| Witness { access, exit: last_exit(loops, around, access) };
            ranged.push(Ranged {
                load,
                witnesses: [load].into_iter().chain(stores).map(witness).collect(),
                unconditional: is_unconditional(loops, load),
                shares: row(loops, &expression, node, inner_trips).or_else(|| neighbours(&expression, node)),
            });
        }
        let follows_step = follows.and_then(|load| match loops.analyses.step(load.operand(0), header)? {
            Step::Constant(step) if can_step_in_page(step) => Some(step),
            _ => None,
        });
        let sure = |&load: &Value| follows_step.is_some() && facts.always_runs(id, load);
        let sure_walk = follows.filter(sure).and_then(|load| {
            loops.analyses.expand_start(header, load.operand(0)).zip(loops.analyses.expand(header, None))
        });
        let is_long = length == Length::Long;
        let way_in = preheader.terminator();
        Some(Self {
            expression,
            header,
            way_in,
            backedges,
            steps,
            ranged,
            follows,
            is_late: follows.is_some_and(|load| facts.may_follow_a_store(id, load)),
            follows_step,
            sure_walk,
            waits_for,
            is_long,
            inner_trips,
        })
    }

    /// Has it run only in the iterations that advance its counter, if there is one such place.
    pub fn wait_for_the_counter(&mut self, loops: &Loops) {
        let id = self.expression.in_loop;
        let counters = self.expression.needed().filter(|node| matches!(node.op, Op::UsualStep(_)));
        let advances = |user: &Value| {
            let moves = user.is(Opcode::LLVMAdd) || user.is(Opcode::LLVMGetElementPtr);
            moves && user.operand(1).is_constant() && user.users().iter().any(|it| it.is(Opcode::LLVMPHI))
        };
        let increments: Vec<_> = counters.flat_map(|node| node.source.users()).filter(advances).collect();
        let (&[increment], Some(load)) = (&increments[..], self.follows) else { return };
        // The load must have run there, with no release since.
        let behind_load = load.block().zip(increment.block()).is_some_and(|(above, below)| {
            above != below && loops.of(below) == Some(id) && loops.analyses.dominates(above, below)
        });
        if behind_load && !loops.all[id].instructions().any(Value::may_release) {
            (self.waits_for, self.is_late) = (Some(increment), true);
        }
    }

    /// See [`Expression::is_unguarded`].
    pub fn is_unguarded(&self) -> bool {
        self.expression.is_unguarded()
    }

    /// What the guard of one of its loads also serves.
    pub(super) fn sharing(&self, load: Value) -> Option<(Sharing, Span)> {
        self.ranged.iter().find(|ranged| ranged.load == load)?.shares
    }

    /// The program's accesses that the look-ahead watches.
    pub fn watched(&self) -> impl Iterator<Item = Value> {
        let watches = |node: &&Node| matches!(node.proof, Proof::Remembered | Proof::SamePage);
        let loads = self.expression.needed().filter(watches).map(|node| node.source).chain(self.dequeue());
        let witnesses = self.ranged.iter().flat_map(|ranged| &ranged.witnesses);
        loads.chain(witnesses.map(|witness| witness.access)).chain(self.follows).chain(self.waits_for)
    }

    /// The load from its queue, if it runs on entry to one.
    pub(super) fn dequeue(&self) -> Option<Value> {
        if let Start::Enqueue { dequeue, .. } = self.expression.start { Some(dequeue) } else { None }
    }

    /// Whether it must come before its iteration's stores, because one [`Proof::Reached`] may rely on another's value.
    pub fn must_be_early(&self) -> bool {
        self.expression.needed().filter(|node| node.proof == Proof::Reached).count() > 1
    }

    /// Whether two look-aheads go to one place, where they share what both compute.
    pub fn goes_with(&self, other: &Self) -> bool {
        self.header == other.header
            && self.expression.start == other.expression.start
            && self.waits_for == other.waits_for
    }
}

/// The look-ahead whose load the others that go with it follow too.
pub fn leader<'a>(mut together: impl Iterator<Item = &'a Placed> + Clone) -> Option<&'a Placed> {
    let early = together.clone().any(Placed::must_be_early);
    together.find(|it| it.waits_for.or(it.follows).is_some() && !(early && it.is_late))
}

/// Moves a place behind the sites that follow it in its block. After a mispredicted branch the program's own
/// loads are then issued first, and the look-ahead runs while they wait. An `early` one passes no store.
pub fn behind_sites(place: Value, sites: Vec<Value>, early: bool) -> Value {
    let rest: Vec<_> = std::iter::successors(Some(place), |it| it.next()).take(SHORT_BLOCK + 1).collect();
    let rest = rest
        .iter()
        .take_while(|it| rest.len() <= SHORT_BLOCK && !it.may_release() && !(early && it.may_write()));
    let last = rest.filter(|it| it.is_simple_load() && sites.contains(it)).last();
    last.and_then(|site| site.next()).unwrap_or(place)
}

/// Whether a load that moves by this step can be repeated within its page.
pub fn can_step_in_page(step: i64) -> bool {
    (1..=PAGE).contains(&step.unsigned_abs())
}

/// Whether an access runs in every whole iteration of its own loop.
fn is_unconditional(loops: &Loops, access: Value) -> bool {
    let latch = |block| Some(loops.all[loops.of(block)?].form?.1);
    access
        .block()
        .is_some_and(|block| latch(block).is_some_and(|latch| loops.analyses.dominates(block, latch)))
}

/// The one exit of the inner loop around an access, if the access comes before it and its memory is still there.
fn last_exit(loops: &Loops, id: LoopId, access: Value) -> Option<Block> {
    let block = access.block()?;
    let inner = loops.of(block).filter(|&inner| inner != id)?;
    let [exit] = loops.exits(inner)[..] else { return None };
    let quiet = loops.all[inner].instructions().all(|it| !it.may_release() && !it.is(Opcode::LLVMInvoke));
    (quiet && loops.contains(id, exit) && loops.analyses.dominates(block, exit)).then_some(exit)
}

fn row(loops: &Loops, expression: &Expression, node: &Node, inner_trips: u32) -> Option<(Sharing, Span)> {
    let address = &expression[node.operands[0]];
    let header = loops.all[loops.of(node.source.block()?)?].header;
    match (address.motion.inner && inner_trips > 1).then(|| loops.analyses.step(address.source, header))?? {
        Step::Constant(step) => {
            Some((Sharing::Row(step), Span::of([step.checked_mul(i64::from(inner_trips - 1))?])?))
        }
        _ => None,
    }
}

/// Such as a row's start and its end, which is the next row's start.
fn neighbours(expression: &Expression, node: &Node) -> Option<(Sharing, Span)> {
    let place = |node: &Node| {
        let address = (node.proof == Proof::Between).then(|| &expression[node.operands[0]]);
        address.filter(|it| !it.motion.inner).map(|it| it.source.without_constant_offsets())
    };
    let ((root, own), (_, size)) = place(node).zip(node.source.ordinary_access())?;
    let in_array = expression.needed().filter(|other| in_one_array(other.source, node.source));
    let beside = in_array.filter_map(place).filter(|&(other, _)| other == root);
    let offsets: Vec<_> = beside.map(|(_, offset)| offset.wrapping_sub(own)).collect();
    (offsets.len() > 1).then_some(Sharing::Neighbours { root, size, offset: own }).zip(Span::of(offsets))
}
