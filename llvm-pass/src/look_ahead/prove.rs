//! Why nothing that a look-ahead adds can fault. A profile is no proof: these hold for all inputs.
//!
//! A value read ahead may be garbage, and garbage may flow on freely, because each load has an argument of its own,
//! and reads a harmless dummy where that fails at run time.
//!
//! - [`Proof::Reached`]: the loop [completes](Facts::completes), the look-ahead stops at its last iteration, and the
//!   operands are exactly those that the program will compute. So are the conditions under which it gets there.
//!   A value is exact only if it is read before the program reads it: afterwards the program may store another type
//!   there, which alias analysis does not count. So `place` puts a look-ahead that relies on such a value before its
//!   iteration's stores, for the last iteration looks at itself.
//! - [`Proof::SamePage`]: protection is by page, and the same load has read from this page with no release since.
//! - [`Proof::Between`]: all pages of a range are readable until a release. The program has accessed each of them, or
//!   the kernel has said that they are one readable mapping. One object is no proof, since an arena may be committed in parts.
//!
//! A release is a call that may free, unmap or synchronise, inline assembly, a volatile access, or an atomic
//! operation other than a relaxed update.
//!
//! A division gets a divisor that cannot trap, and a call is repeated only if it can do nothing but compute and needs no
//! more of the processor than its caller does. Floating-point arithmetic can trap or set a flag, and a `const` function
//! without a visible body can do anything on wrong arguments, so these two must be reached.

use super::expression::{Expression, Id, Node, Op, Proof};
use crate::facts::{self, Facts, base_of, has_tagged_memory};
use crate::ir::Opcode;

/// Gives each node its proof. An inner loop's test that has none is dropped.
pub fn prove(facts: &Facts, mut expression: Expression) -> Expression {
    // For each node, whether it has a proof and so have all that it needs.
    let mut is_safe = Vec::new();
    for id in 0..expression.nodes.len() {
        let (proof, is_exact) = Prover { facts, expression: &expression, is_safe: &is_safe }.judge(id);
        let node = &mut expression.nodes[id];
        (node.proof, node.is_exact) = (proof, is_exact);
        is_safe.push(proof != Proof::Missing && node.inputs().all(|input| is_safe[input]));
    }
    expression.inner_test = expression.inner_test.filter(|&(test, _)| is_safe[test]);
    expression
}

struct Prover<'a> {
    facts: &'a Facts<'a>,
    expression: &'a Expression,
    is_safe: &'a [bool],
}

impl Prover<'_> {
    /// A node's proof, and whether it is exact.
    fn judge(&self, id: Id) -> (Proof, bool) {
        let (facts, expression, node) = (self.facts, self.expression, &self.expression[id]);
        let (in_loop, is_sure) = (expression.in_loop, expression.is_sure);
        let of_exact = node.operands.iter().all(|&operand| expression[operand].is_exact);
        match node.op {
            Op::Fixed | Op::Counter(_) | Op::First => (Proof::Harmless, of_exact),
            Op::Present | Op::UsualStep(_) | Op::Recurrent(_) | Op::Inner(_) => (Proof::Harmless, false),
            Op::Join => {
                let has_one_way = || node.source.block().is_some_and(|it| facts.leaves_at_once(in_loop, it));
                (Proof::Harmless, of_exact && is_sure && has_one_way())
            }
            // A value is exact only under the conditions of its block, which the next iteration knows nothing of.
            Op::Carried => {
                let next = expression[node.operands[0]].source;
                let block = next.block().filter(|_| is_sure && facts.loops.computes(in_loop, next));
                let is_unconditional = |it| facts.conditions(in_loop, it).is_some_and(|it| it.is_empty());
                (Proof::Harmless, of_exact && block.is_none_or(is_unconditional))
            }
            Op::Compute => (self.operation(node, of_exact), of_exact && facts::repeats_exactly(node.source)),
            Op::Load | Op::Reload(_) => self.load(node, of_exact),
            // Only `children` can tell.
            Op::Link => (Proof::Missing, false),
        }
    }

    fn operation(&self, node: &Node, of_exact: bool) -> Proof {
        if facts::can_repeat(node.source) && !facts::may_raise(node.source) {
            return Proof::Harmless;
        }
        // Without a load it is not worth stopping the look-ahead at the last iteration.
        let is_reached = self.expression.is_sure
            && of_exact
            && node.motion.depth > 0
            && self.facts.always_runs(self.expression.in_loop, node.source);
        if is_reached { Proof::Reached } else { Proof::Missing }
    }

    fn load(&self, node: &Node, of_exact: bool) -> (Proof, bool) {
        let (expression, address) = (self.expression, node.operands[0]);
        let is_known = |&(test, _): &(Id, bool)| expression[test].is_exact && self.is_safe[test];
        let is_reached = of_exact && node.conditions.as_ref().is_some_and(|all| all.iter().all(is_known));
        let is_exact = is_reached && self.facts.keeps_its_value(expression.in_loop, node.source);
        let motion = expression[address].motion;
        let proof = match node.op {
            Op::Reload(step) if !is_exact || step != 0 => return (Proof::Remembered, false),
            _ if is_reached => Proof::Reached,
            _ if has_tagged_memory(node.source) => Proof::Missing,
            _ if !motion.irregular && !motion.inner => Proof::SamePage,
            _ if self.has_one_base(address) => Proof::Between,
            _ => Proof::Missing,
        };
        (proof, is_exact)
    }

    /// Whether an address is computed from a pointer that stays, and is not null.
    fn has_one_base(&self, address: Id) -> bool {
        let node = &self.expression[address];
        match node.op {
            Op::Compute if node.source.is(Opcode::LLVMGetElementPtr) => self.has_one_base(node.operands[0]),
            _ => !node.motion.moves() && base_of(node.source) != node.source.ty().zero(),
        }
    }
}
