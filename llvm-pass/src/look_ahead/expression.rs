//! The representation that look-aheads are made in: the values that lead to an address, each after its operands.

use std::fmt;

use super::recurrence::Recurrence;
use crate::ir::Value;
use crate::loops::LoopId;

/// A position in [`Expression::nodes`].
pub type Id = usize;
/// A branch's test, and the outcome that is wanted.
pub type Condition = (Id, bool);

/// The way to one address.
#[derive(Debug)]
pub struct Expression {
    /// The loop whose later iteration it computes.
    pub in_loop: LoopId,
    /// Whether the program is sure to run that iteration, provided that the look-ahead stops at the loop's last.
    pub is_sure: bool,
    pub start: Start,
    /// Not all of them are [needed](Self::needed).
    pub nodes: Vec<Node>,
    pub address: Id,
    /// The inner loop's test, and the outcome with which it goes on.
    pub inner_test: Option<Condition>,
}

/// Where an expression gets the element that a later iteration will work on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// From where the loop itself does.
    Ahead,
    /// From this load, whose values the loop moves into the place that it reads next, as a partition does.
    Refill(Value),
    /// From the store that adds it to a queue, which `dequeue` reads.
    Enqueue { store: Value, dequeue: Value },
}

/// A value of the loop, and how to compute it for a later iteration.
#[derive(Debug)]
pub struct Node {
    pub source: Value,
    pub op: Op,
    pub operands: Vec<Id>,
    /// For a load in a loop that is sure to go on: branch outcomes under which the program gets to it.
    pub conditions: Option<Vec<Condition>>,
    pub motion: Motion,
    /// Whether it is proved to be the very value that the program will compute.
    pub is_exact: bool,
    pub proof: Proof,
}

#[derive(Debug)]
pub enum Op {
    /// It is computed before the loop.
    Fixed,
    /// It is the value of the present iteration.
    Present,
    /// It is a phi that advances by a step, which is computed in the preheader if none is given.
    Counter(Option<i64>),
    /// It is a phi that is taken to advance by this step.
    UsualStep(i64),
    /// It is a phi that holds the operand of the iteration before.
    Carried,
    /// It is a phi of a recurrence, of which a copy runs ahead.
    Recurrent(Recurrence),
    /// It is an inner loop's counter, which starts at the operand and has this step.
    Inner(i64),
    /// It is an inner loop's phi in its first iteration, where it is the operand.
    First,
    /// It is a phi behind a branch or an inner loop, and is taken to be the operand.
    Join,
    /// It is its source's operation, on the operands.
    Compute,
    /// It is loaded from the operand, which moves.
    Load,
    /// It is loaded from the operand, which stays. Each iteration adds this step to what lies there.
    Reload(i64),
    /// It is each of the links that a search may take next.
    Link,
}

/// How a value changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Motion {
    /// It changes from one iteration of the loop to the next.
    pub varies: bool,
    /// It changes from one iteration of the inner loop to the next.
    pub inner: bool,
    /// It may change by much, so that it leaves its page.
    pub irregular: bool,
    /// It rests on a counter that skips by amounts which are not known, and are taken to be one.
    pub skips: bool,
    /// The longest chain of loads whose addresses vary.
    pub depth: u32,
}

/// Why a node may be computed early. [`prove`](super::prove) has the arguments in full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// It cannot fault, whatever its operands are.
    Harmless,
    /// The program itself will do this very load or operation.
    Reached,
    /// The address shares a page with one that the program has read, or is sure to.
    SamePage,
    /// The address lies between two that the program has accessed, and no hole does.
    Between,
    /// The load is not repeated: what the program last read there stands in for it.
    Remembered,
    /// There is no argument, and the look-ahead must not be emitted.
    Missing,
}

impl Motion {
    pub fn with(self, other: Self) -> Self {
        Self {
            varies: self.varies || other.varies,
            inner: self.inner || other.inner,
            irregular: self.irregular || other.irregular,
            skips: self.skips || other.skips,
            depth: self.depth.max(other.depth),
        }
    }

    pub fn moves(self) -> bool {
        self.varies || self.inner
    }
}

impl Node {
    /// A node of which nothing is proved yet.
    pub fn new(source: Value, op: Op, operands: Vec<Id>, motion: Motion) -> Self {
        Self { source, op, operands, conditions: None, motion, is_exact: false, proof: Proof::Missing }
    }

    /// Whether the look-ahead reads the program's memory for it.
    pub fn reads(&self) -> bool {
        matches!(self.op, Op::Load | Op::Reload(_)) && self.proof != Proof::Remembered
    }

    /// The conditions that are tested before it is loaded.
    pub fn tests(&self) -> &[Condition] {
        self.conditions.as_deref().filter(|_| self.proof == Proof::Reached).unwrap_or_default()
    }

    /// The nodes that have to be computed for it.
    pub fn inputs(&self) -> impl Iterator<Item = Id> {
        let operands = self.operands.iter().copied().filter(|_| self.proof != Proof::Remembered);
        self.tests().iter().map(|&(test, _)| test).chain(operands)
    }
}

impl std::ops::Index<Id> for Expression {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

impl Expression {
    /// The nodes that the look-ahead computes, each once, from the address back.
    pub fn needed_ids(&self) -> Vec<Id> {
        let mut open: Vec<_> = self.inner_test.iter().map(|&(test, _)| test).chain([self.address]).collect();
        let (mut seen, mut found) = (vec![false; self.nodes.len()], Vec::new());
        while let Some(id) = open.pop() {
            if !std::mem::replace(&mut seen[id], true) {
                open.extend(self[id].inputs());
                found.push(id);
            }
        }
        found
    }

    pub fn needed(&self) -> impl Iterator<Item = &Node> + Clone {
        self.needed_ids().into_iter().map(|id| &self[id])
    }

    /// How its address changes.
    pub fn motion(&self) -> Motion {
        self[self.address].motion
    }

    pub fn is_safe(&self) -> bool {
        self.needed().all(|node| node.proof != Proof::Missing)
    }

    /// Whether it must stop at the loop's last iteration.
    pub fn is_clamped(&self) -> bool {
        self.needed().any(|node| node.proof == Proof::Reached)
    }

    /// Whether it rests on nothing that the loop's own accesses have shown, so that it may run outside the loop.
    pub fn is_unguarded(&self) -> bool {
        let is_free = |node: &Node| match node.op {
            Op::Recurrent(_) => false,
            _ => matches!(node.proof, Proof::Harmless | Proof::Reached),
        };
        self.start == Start::Ahead && self.needed().all(is_free)
    }

    /// About how many instructions it takes, with its guards and with noting what they rest on.
    pub fn instructions(&self) -> u32 {
        let of = |node: &Node| match (&node.op, node.proof) {
            (Op::Fixed | Op::Present | Op::First | Op::Join | Op::Link, _) => 0,
            (Op::Compute, _) => u32::from(node.motion.moves()),
            (Op::Recurrent(recurrence), _) => recurrence.instructions(),
            (_, Proof::Reached) => 1 + 2 * node.tests().len() as u32,
            (_, Proof::SamePage) => 4,
            (_, Proof::Between | Proof::Missing) => 7,
            (_, Proof::Harmless | Proof::Remembered) => 1,
        };
        self.needed().map(of).sum()
    }

    fn name(&self, id: Id) -> String {
        match (&self[id].op, self[id].source.as_integer()) {
            (Op::Fixed | Op::Present, Some(number)) => number.to_string(),
            (Op::Fixed, _) => "fixed".into(),
            _ => format!("%{id}"),
        }
    }

    fn condition(&self, (test, outcome): Condition) -> String {
        format!("{}{}", if outcome { "" } else { "not " }, self.name(test))
    }

    /// A node as a line of text, without its name.
    fn show(&self, node: &Node) -> String {
        let operation = match &node.op {
            Op::Counter(Some(step)) => format!("counter {step:+}"),
            Op::Counter(None) => "counter".into(),
            Op::UsualStep(step) => format!("usually {step:+}"),
            Op::Recurrent(_) => "recurrence".into(),
            Op::Inner(step) => format!("inner {step:+}"),
            Op::Reload(step) => format!("reload {step:+}"),
            Op::Compute => node.source.operation(),
            other => format!("{other:?}").to_lowercase(),
        };
        let operands = node.inputs().skip(node.tests().len()).map(|id| format!(" {}", self.name(id)));
        let tests = node.tests().iter().map(|&test| format!(" if {}", self.condition(test)));
        let proof = match node.proof {
            Proof::Harmless => "",
            Proof::Reached => " (reached)",
            Proof::SamePage => " (same page)",
            Proof::Between => " (between)",
            Proof::Remembered => " (remembered)",
            Proof::Missing => " (could fault)",
        };
        format!("{operation}{}{}{proof}", Vec::from_iter(operands).join(","), String::from_iter(tests))
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = match self.start {
            Start::Ahead => "",
            Start::Refill(_) => " from a refill",
            Start::Enqueue { .. } => " on entry to its queue",
        };
        writeln!(f, "look-ahead{start}:")?;
        let mut ids = self.needed_ids();
        ids.sort_unstable();
        for id in ids.into_iter().filter(|&id| self.name(id).starts_with('%')) {
            writeln!(f, "  %{id} = {}", self.show(&self[id]))?;
        }
        write!(f, "  prefetch {}", self.name(self.address))?;
        self.inner_test.iter().try_for_each(|&test| write!(f, " while {}", self.condition(test)))
    }
}
