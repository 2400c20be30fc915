//! Computes an address for a later iteration, by repeating the computation that leads to it.
//!
//! The idea is Ainsworth and Jones's (Software Prefetching for Indirect Memory Accesses). The one invariant: nothing
//! that is repeated can fault, for any input. Each step has a file, and all work on an [`Expression`]:
//!
//! 1. `slice` finds the values that lead to the address. It knows nothing of safety.
//! 2. `prove` says why each of them may be computed early, or that it may not.
//! 3. `place` chooses where the new code goes, and which of the program's accesses vouch for its loads.
//! 4. `emit` writes it.
//!
//! `children` takes the first three steps for a search, which has no loop counter. What pays is the planner's business.

mod children;
mod emit;
mod expression;
mod place;
mod prove;
mod recurrence;
mod slice;

pub use children::Children;
pub use emit::{Bounds, Emitter, Strip, write_children};
pub use expression::Expression;
pub use place::{Length, Placed, behind_sites};

use crate::facts::Facts;
use crate::ir::Value;
use crate::loops::LoopId;

/// How far a look-ahead may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    /// To the loop's last iteration, if that is known.
    WithinInvocation,
    /// On past it, as if the loop went on.
    PastEnd,
}

/// Slices and proves the way to `address` in a later iteration of loop `id`, if the address moves there.
///
/// An address in an inner loop is that of the first iteration. Given that loop as `inner`, it is that
/// of each iteration, where this is safe.
pub fn find(
    facts: &Facts,
    address: Value,
    id: LoopId,
    reach: Reach,
    inner: Option<LoopId>,
) -> Option<Expression> {
    facts.loops.all[id].form?;
    let is_sure = reach == Reach::WithinInvocation && facts.completes(id);
    let attempt = |inner| Some(prove::prove(facts, slice::slice(facts, address, id, is_sure, inner)?));
    inner.and_then(|inner| attempt(Some(inner))).filter(Expression::is_safe).or_else(|| attempt(None))
}

/// Other ways to an expression's address, for a loop that puts new elements into the place that it reads next.
pub fn refills(facts: &Facts, ahead: &Expression) -> Vec<Expression> {
    slice::refills(facts, ahead).into_iter().map(|it| prove::prove(facts, it)).collect()
}

/// The ways to an address from the elements that loop `id` adds to the queue that it reads.
pub fn enqueues(facts: &Facts, address: Value, id: LoopId) -> Vec<Expression> {
    slice::enqueues(facts, address, id).into_iter().map(|it| prove::prove(facts, it)).collect()
}
