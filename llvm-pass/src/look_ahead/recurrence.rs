//! Runs a second copy of a recurrence ahead of the program's, such as a random number generator's state.

use std::collections::HashMap;

use crate::facts;
use crate::ir::{Block, Builder, Likely, Opcode, Predicate, Value, Variable};
use crate::loops::{LoopId, Loops};

/// A longer step costs more than the miss that it hides.
const MOST_OPERATIONS: usize = 48;

/// Phis of one header whose next values follow from them alone, by operations that cannot trap.
#[derive(Debug, Default)]
pub struct Recurrence {
    /// Each phi, and its next value.
    phis: Vec<(Value, Value)>,
    /// Each after its operands.
    operations: Vec<Value>,
}

impl Recurrence {
    /// The recurrence of a phi that depends on itself.
    pub fn find(loops: &Loops, id: LoopId, phi: Value) -> Option<Self> {
        let (mut recurrence, mut next, mut is_cyclic) = (Self::default(), 0, false);
        recurrence.add(loops, id, phi)?;
        while let Some(&(_, value)) = recurrence.phis.get(next) {
            recurrence.add(loops, id, value)?;
            is_cyclic |= value == phi;
            next += 1;
        }
        is_cyclic |= recurrence.operations.iter().any(|it| it.operands().contains(&phi));
        is_cyclic.then_some(recurrence)
    }

    fn add(&mut self, loops: &Loops, id: LoopId, value: Value) -> Option<()> {
        let a_loop = &loops.all[id];
        if !loops.computes(id, value)
            || self.operations.contains(&value)
            || self.phis.iter().any(|it| it.0 == value)
        {
            return Some(());
        }
        if value.is(Opcode::LLVMPHI) && value.block() == Some(a_loop.header) {
            self.phis.push((value, value.incoming_from(a_loop.form?.1)?));
            return Some(());
        }
        (facts::can_repeat(value) && !facts::may_raise(value) && self.operations.len() < MOST_OPERATIONS)
            .then_some(())?;
        value.operands().into_iter().try_for_each(|operand| self.add(loops, id, operand))?;
        self.operations.push(value);
        Some(())
    }

    pub fn instructions(&self) -> u32 {
        self.operations.len() as u32
    }

    /// Writes a copy that is `distance` steps ahead, at the start of the loop's header. Gives each phi's value there,
    /// and a variable that has to be zeroed wherever the copy may have fallen out of step.
    pub fn write(
        &self,
        builder: &Builder,
        header: Block,
        distance: Value,
    ) -> (Vec<(Value, Value)>, Variable) {
        let (lead, one) = (builder.variable(builder.word), builder.number(1));
        let copies: Vec<_> = self.phis.iter().map(|(phi, _)| builder.variable(phi.ty())).collect();
        let values = builder.insert_before(header.start(), || {
            builder.when(builder.is_zero(builder.get(lead)), Likely::Rarely, || {
                self.phis.iter().zip(&copies).for_each(|(&(phi, _), &copy)| builder.set(copy, phi));
                let [again, after] = [(); 2].map(|()| builder.new_block());
                builder.jump(again);
                builder.at_end(again);
                self.step(builder, &copies);
                builder.set(lead, builder.add(builder.get(lead), one));
                let is_behind = builder.compare(Predicate::LLVMIntULT, builder.get(lead), distance);
                builder.branch(is_behind, Likely::Unknown, again, after).keep_rolled();
                builder.at_end(after);
            });
            let values =
                self.phis.iter().zip(&copies).map(|(&(phi, _), &copy)| (phi, builder.get(copy))).collect();
            self.step(builder, &copies);
            values
        });
        (values, lead)
    }

    fn step(&self, builder: &Builder, copies: &[Variable]) {
        let mut values: HashMap<_, _> =
            self.phis.iter().zip(copies).map(|(&(phi, _), &it)| (phi, builder.get(it))).collect();
        for &operation in &self.operations {
            let operands =
                operation.operands().into_iter().map(|it| values.get(&it).copied().unwrap_or(it)).collect();
            values.insert(operation, facts::repeat(builder, operation, operands));
        }
        self.phis
            .iter()
            .zip(copies)
            .for_each(|(&(_, next), &copy)| builder.set(copy, values.get(&next).copied().unwrap_or(next)));
    }
}
