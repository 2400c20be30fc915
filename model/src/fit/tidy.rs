//! The last step of the recursion on coefficients: loops of two iterations.
//!
//! The search needs three intervals, so it leaves such a loop unrolled. Inside an outer loop its two
//! halves have been seen many times over, and can be rolled up safely.

use crate::nest::{Count, Loop, MAX_DEPTH, Monomial, Term, interpolate};

/// Whether the index at `level` only adds a constant step to all addresses of each block.
pub(super) fn is_affine_in(outer: &Loop, level: usize) -> bool {
    let is_plain = |(monomial, values): (Monomial, &[u64])| {
        monomial.power(level) == 0 || monomial == Monomial::ONE.with(level, 1) && values.len() == 1
    };
    outer.body.iter().all(|term| match term {
        Term::Block(block) => block.coefficients().all(is_plain),
        Term::Loop(inner) => is_affine_in(inner, level),
    })
}

/// Rolls up the bodies in a nest.
pub(super) fn tidy(nest: &mut Term) {
    let before = nest.clone();
    if let Term::Loop(root) = nest {
        roll(root, 0);
    }
    if nest.check().is_err() {
        *nest = before;
    }
}

fn roll(outer: &mut Loop, level: usize) {
    if level + outer.depth() < MAX_DEPTH
        && let Some(pair) = halves(&outer.body, level + 1)
    {
        outer.body = vec![Term::Loop(pair)];
    }
    for term in &mut outer.body {
        if let Term::Loop(inner) = term {
            roll(inner, level + 1);
        }
    }
}

/// The loop, at `level`, whose two iterations are the halves of `body`.
fn halves(body: &[Term], level: usize) -> Option<Loop> {
    let rolled = match body {
        [Term::Block(block)] if block.width() % 2 == 0 => {
            let half = block.width() / 2;
            let [first, second] =
                [0..half, half..2 * half].map(|accesses| Term::Block(block.slice(accesses)));
            vec![interpolate(&[&first, &second], level)?]
        }
        _ if body.len().is_multiple_of(2) => {
            let (first, second) = body.split_at(body.len() / 2);
            first.iter().zip(second).map(|(a, b)| interpolate(&[a, b], level)).collect::<Option<_>>()?
        }
        _ => return None,
    };
    let pair = Loop { count: Count::fixed(2), body: rolled };
    // Any two accesses make a loop, as in the paper's first example, but two arrays should not.
    let is_one_array = matches!(body, [Term::Block(block)] if block.width() == 2 && crate::words::is_small(block.base()[1].wrapping_sub(block.base()[0])));
    (is_one_array || is_affine_in(&pair, level)).then_some(pair)
}
