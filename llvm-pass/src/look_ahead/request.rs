//! Gathers what a look-ahead needs of the analyses, which will not last until it is written.

use std::collections::HashMap;
use std::rc::Rc;

use super::safety::{self, Proof, Span};
use super::slice::{How, Node, Slice};
use crate::facts::{self, Facts, base_of};
use crate::ir::{Block, Opcode, Step, Value};
use crate::loops::{LoopId, Loops};

/// One look-ahead.
pub struct Request {
    pub(super) slice: Slice,
    /// The header of the loop that it looks ahead in.
    pub header: Block,
    /// The preheader's branch.
    pub(super) way_in: Value,
    /// How often the back edge will be taken, if the slice is clamped.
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

impl Request {
    /// Prepares a slice of loop `id`, if it is safe.
    pub fn new(facts: &Facts, slice: Slice, id: LoopId, length: Length, inner_trips: u32) -> Option<Self> {
        let (loops, around) = (facts.loops, if let Length::ShortIn(around) = length { around } else { id });
        let (header, (preheader, _)) =
            (loops.all[id].header, loops.all[id].form.filter(|_| slice.is_safe())?);
        let backedges = if slice.clamped { Some(loops.analyses.expand(header, None)?) } else { None };
        let (mut steps, mut ranged, mut follows) = (HashMap::new(), Vec::new(), slice.refill);
        for node in slice.nodes() {
            let load = node.source;
            let stores = match node.how {
                How::Stepped(None) => {
                    steps.insert(load, loops.analyses.expand(header, Some(load))?);
                    continue;
                }
                How::Loaded(_, Proof::Between) => Vec::new(),
                How::Loaded(_, Proof::SamePage) => {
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
                shares: row(loops, node, inner_trips).or_else(|| neighbours(&slice, node)),
            });
        }
        let follows_step = follows.and_then(|load| match loops.analyses.step(load.operand(0), header)? {
            Step::Constant(step) if safety::can_step_in_page(step) => Some(step),
            _ => None,
        });
        let sure = |&load: &Value| follows_step.is_some() && facts.always_runs(id, load);
        let sure_walk = follows.filter(sure).and_then(|load| {
            loops.analyses.expand_start(header, load.operand(0)).zip(loops.analyses.expand(header, None))
        });
        let is_long = length == Length::Long;
        let way_in = preheader.terminator();
        Some(Self {
            slice,
            header,
            way_in,
            backedges,
            steps,
            ranged,
            follows,
            is_late: follows.is_some_and(|load| facts.may_follow_a_store(id, load)),
            follows_step,
            sure_walk,
            waits_for: None,
            is_long,
            inner_trips,
        })
    }

    /// Has it run only in the iterations that advance its counter, if there is one such place in loop `id`.
    pub fn wait_for_the_counter(&mut self, loops: &Loops, id: LoopId) {
        let nodes = self.slice.nodes();
        let counters = nodes.iter().filter(|node| matches!(node.how, How::Stepped(_)) && node.traits.guessed);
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

    /// See [`Slice::is_unguarded`].
    pub fn is_unguarded(&self) -> bool {
        self.slice.is_unguarded() && self.slice.refill.is_none()
    }

    /// What the guard of one of its loads also serves.
    pub(super) fn sharing(&self, load: Value) -> Option<(Sharing, Span)> {
        self.ranged.iter().find(|ranged| ranged.load == load)?.shares
    }

    /// The program's accesses that the look-ahead watches.
    pub fn watched(&self) -> impl Iterator<Item = Value> {
        let watches =
            |node: &&Rc<Node>| matches!(node.how, How::Remembered(_) | How::Loaded(_, Proof::SamePage));
        let loads = self.slice.nodes().into_iter().filter(watches).map(|node| node.source);
        let witnesses = self.ranged.iter().flat_map(|ranged| &ranged.witnesses);
        loads.chain(witnesses.map(|witness| witness.access)).chain(self.follows).chain(self.waits_for)
    }

    /// Whether it must come before its iteration's stores, because one [`Proof::Reached`] may rely on another's value.
    pub fn must_be_early(&self) -> bool {
        let needs_exactness = |node: &&Rc<Node>| match node.how {
            How::Loaded(_, Proof::Reached(_)) => true,
            How::Computed(_) => !facts::can_repeat(node.source) || facts::may_raise(node.source),
            _ => false,
        };
        self.slice.nodes().into_iter().filter(needs_exactness).count() > 1
    }

    /// Whether two look-aheads go to one place, where they share what both compute.
    pub fn goes_with(&self, other: &Self) -> bool {
        self.header == other.header
            && self.slice.refill == other.slice.refill
            && self.waits_for == other.waits_for
    }
}

/// Whether two accesses are to elements of one size, from one base or from reloads of it.
pub(super) fn in_one_array(left: Value, right: Value) -> bool {
    let (Some((left, size)), Some((right, same))) = (left.ordinary_access(), right.ordinary_access()) else {
        return false;
    };
    let (left, right) = (base_of(left), base_of(right));
    let reloaded =
        left.is(Opcode::LLVMLoad) && right.is(Opcode::LLVMLoad) && left.operand(0) == right.operand(0);
    size == same && (left == right || reloaded)
}

/// Whether an instruction stores to another place of the array that a load reads.
fn stores_beside(store: Value, load: Value) -> bool {
    store.is(Opcode::LLVMStore)
        && in_one_array(store, load)
        && store.operand(1) != load.operand(0)
        && !base_of(load.operand(0)).is(Opcode::LLVMPHI)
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

fn row(loops: &Loops, node: &Node, inner_trips: u32) -> Option<(Sharing, Span)> {
    let How::Loaded(address, _) = &node.how else { return None };
    let header = loops.all[loops.of(node.source.block()?)?].header;
    match (address.traits.inner && inner_trips > 1).then(|| loops.analyses.step(address.source, header))?? {
        Step::Constant(step) => {
            Some((Sharing::Row(step), Span::of([step.checked_mul(i64::from(inner_trips - 1))?])?))
        }
        _ => None,
    }
}

/// Such as a row's start and its end, which is the next row's start.
fn neighbours(slice: &Slice, node: &Node) -> Option<(Sharing, Span)> {
    let place = |node: &Node| match &node.how {
        How::Loaded(address, Proof::Between) if !address.traits.inner => {
            Some(address.source.without_constant_offsets())
        }
        _ => None,
    };
    let ((root, own), (_, size)) = place(node).zip(node.source.ordinary_access())?;
    let in_array = slice.nodes().into_iter().filter(|other| in_one_array(other.source, node.source));
    let beside = in_array.filter_map(|other| place(other)).filter(|&(other, _)| other == root);
    let offsets: Vec<_> = beside.map(|(_, offset)| offset.wrapping_sub(own)).collect();
    (offsets.len() > 1).then_some(Sharing::Neighbours { root, size, offset: own }).zip(Span::of(offsets))
}
