//! A function's loops, as both stages see them. The body of a function that is recursive, or that moves a
//! [`Counter`] on, is its outermost loop.

use std::collections::{HashMap, HashSet};

use crate::counter::Counter;
use crate::ir::{Analyses, Block, Function, Manager, Opcode, Value};

/// A loop's position in [`Loops::all`].
pub type LoopId = usize;

pub struct Loop {
    /// For a body, the function's entry.
    pub header: Block,
    pub parent: Option<LoopId>,
    /// With those of inner loops, in the function's order.
    pub blocks: Vec<Block>,
    /// The preheader and the latch, if it is a real loop that may be copied.
    pub form: Option<(Block, Block)>,
    pub is_body: bool,
    pub is_innermost: bool,
    /// Whether it makes a call that may come back to this function.
    pub recurses: bool,
    /// Whether it is left only at its latch, after a number of trips that is known when it starts.
    pub is_counted: bool,
}

/// The loops of a function whose blocks have not changed since.
pub struct Loops {
    pub analyses: Analyses,
    /// Each after its parent.
    pub all: Vec<Loop>,
    /// The first counter that leads to a look-up and moves once in a call, unless the function is recursive.
    pub counter: Option<Counter>,
    /// If there is one, all that move once in a call.
    pub counters: Vec<Counter>,
    /// The first that leads to any load, however often it moves. With one, the function is an iterator.
    pub cursor: Option<Counter>,
    innermost: HashMap<Block, LoopId>,
}

/// The loads and stores of a function, in the order that plans count them in.
pub fn accesses(function: Function) -> Vec<Value> {
    function.instructions().filter(|instruction| instruction.access().is_some()).collect()
}

/// The calls that may run a function of the program or of a library, in the order that plans count them in.
pub fn calls(function: Function) -> Vec<Value> {
    let counts = |call: &Value| {
        call.is_call() && !call.calls("llvm.") && !call.calls("__forerun_") && call.assembly().is_none()
    };
    function.instructions().filter(counts).collect()
}

impl Loop {
    pub fn instructions(&self) -> impl Iterator<Item = Value> {
        self.blocks.iter().flat_map(|block| block.instructions())
    }
}

impl Loops {
    /// Finds the loops, and brings them into simplified and closed form.
    pub fn new(function: Function, recursions: &HashMap<Function, u32>, manager: Manager) -> Self {
        let analyses = Analyses::new(function, manager);
        let cycle = recursions.get(&function);
        let mut counters = if cycle.is_none() { Counter::all(function) } else { Vec::new() };
        let moves_in_a_loop = |counter: Counter| {
            let within = function.blocks().filter(|&block| analyses.loop_of(block).is_some());
            within.flat_map(Block::instructions).any(|it| counter.is_moved_by(it))
        };
        let cursor = counters.iter().copied().find(|it| it.leads_to_loads(1));
        let counter = counters.iter().copied().find(|&it| it.leads_to_loads(2) && !moves_in_a_loop(it));
        counters.retain(|&it| counter.is_some() && !moves_in_a_loop(it));
        let mut loops =
            Self { analyses, all: Vec::new(), counters, counter, cursor, innermost: HashMap::new() };
        let outermost =
            (cycle.is_some() || counter.is_some()).then(|| loops.add(function.entry(), None, true));
        let mut ids = HashMap::new();
        for block in function.blocks() {
            let headers: Vec<_> =
                std::iter::successors(loops.analyses.loop_of(block), |&inner| loops.analyses.parent(inner))
                    .collect();
            let mut within = outermost;
            for header in headers.into_iter().rev() {
                within = Some(*ids.entry(header).or_insert_with(|| loops.add(header, within, false)));
            }
            let Some(within) = within else { continue };
            loops.innermost.insert(block, within);
            let same_cycle =
                |call: Value| call.callee().is_some_and(|callee| recursions.get(&callee) == cycle);
            let recurses = cycle.is_some() && block.instructions().any(same_cycle);
            for id in loops.outward(within).collect::<Vec<_>>() {
                loops.all[id].blocks.push(block);
                loops.all[id].recurses |= recurses;
            }
        }
        for id in 0..loops.all.len() {
            loops.find_form(id);
        }
        loops
    }

    fn add(&mut self, header: Block, parent: Option<LoopId>, is_body: bool) -> LoopId {
        if let Some(parent) = parent {
            self.all[parent].is_innermost = false;
        }
        let (blocks, form) = (Vec::new(), None);
        self.all.push(Loop {
            header,
            parent,
            blocks,
            form,
            is_body,
            is_innermost: true,
            recurses: false,
            is_counted: false,
        });
        self.all.len() - 1
    }

    fn find_form(&mut self, id: LoopId) {
        let a_loop = &self.all[id];
        if a_loop.is_body || !a_loop.blocks.iter().all(|&block| can_copy(block)) {
            return;
        }
        let Some((preheader, latch)) = self.analyses.simple_form(a_loop.header) else { return };
        if latch.successors().into_iter().filter(|&next| next == a_loop.header).count() != 1 {
            return;
        }
        let leaves = |block: &&Block| block.successors().into_iter().any(|next| !self.contains(id, next));
        let is_counted = a_loop.blocks.iter().filter(leaves).eq([&latch])
            && latch.terminator().condition().is_some()
            && self.analyses.can_expand(a_loop.header, None);
        (self.all[id].form, self.all[id].is_counted) = (Some((preheader, latch)), is_counted);
    }

    /// The innermost loop around a block.
    pub fn of(&self, block: Block) -> Option<LoopId> {
        self.innermost.get(&block).copied()
    }

    /// A loop and the loops around it.
    pub fn outward(&self, id: LoopId) -> impl Iterator<Item = LoopId> {
        std::iter::successors(Some(id), |&id| self.all[id].parent)
    }

    pub fn encloses(&self, outer: LoopId, inner: LoopId) -> bool {
        self.outward(inner).any(|id| id == outer)
    }

    pub fn contains(&self, id: LoopId, block: Block) -> bool {
        self.of(block).is_some_and(|inner| self.encloses(id, inner))
    }

    /// Whether a value is computed inside a loop.
    pub fn computes(&self, id: LoopId, value: Value) -> bool {
        value.block().is_some_and(|block| self.contains(id, block))
    }

    /// The blocks outside a loop that it leads to, in a fixed order.
    pub fn exits(&self, id: LoopId) -> Vec<Block> {
        let mut seen = HashSet::new();
        let successors = self.all[id].blocks.iter().flat_map(|block| block.successors());
        successors.filter(|&next| !self.contains(id, next) && seen.insert(next)).collect()
    }
}

fn can_copy(block: Block) -> bool {
    !block.has_its_address_taken()
        && !matches!(block.terminator().opcode(), Some(Opcode::LLVMCallBr | Opcode::LLVMIndirectBr))
        && !block.instructions().filter_map(Value::assembly).any(|text| defines_a_name(&text))
}

/// Whether inline assembly may define a symbol, which a copy would define again.
fn defines_a_name(assembly: &str) -> bool {
    assembly.split(['\n', ';']).map(str::trim_start).any(|statement| {
        let end = statement.find(|c: char| !(c.is_alphanumeric() || "_.$".contains(c)));
        let (word, rest) = statement.split_at(end.unwrap_or(statement.len()));
        let is_label = rest.trim_start().starts_with(':') && !word.bytes().all(|byte| byte.is_ascii_digit());
        is_label || [".macro", ".equiv", ".comm", ".lcomm"].contains(&word)
    })
}

/// Whether a recursive function can hand its arguments to a copy of itself.
pub fn can_delegate(function: Function) -> bool {
    let minds_its_frame = |call: Value| {
        call.is_must_tail()
            || ["llvm.returnaddress", "llvm.frameaddress"].into_iter().any(|name| call.calls(name))
    };
    !function.is_variadic()
        && function.blocks().all(can_copy)
        && !function.instructions().any(minds_its_frame)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_named_labels_forbid_a_copy() {
        for named in ["probe: nop", "nop\n\t.Lhere :", "nop; again:", ".macro twice"] {
            assert!(super::defines_a_name(named), "{named}");
        }
        for unnamed in ["", "1: jnz 1b", "mov %fs:0, $0", ".L${:uid}: nop", "add $0, $0, :lo12:x"] {
            assert!(!super::defines_a_name(unnamed), "{unnamed}");
        }
    }
}
