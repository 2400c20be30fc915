//! Makes the scouts and the companion that a plan asks of a function.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hasher;

use fnv::FnvHasher;
use forerun_profile::plan::{self, Decision, Generator};
use forerun_profile::program::FunctionId;
use forerun_runtime::prefetch::scout::abi;

use super::advance::Advance;
use super::emit::{self, Callee, Descriptor, Design};
use super::lift::{self, Fetch, library_function, signature};
use super::routine::{Id, Op, Span};
use super::trigger::{Start, Trigger};
use super::{place, prove, slice, waits};
use crate::descriptor::words;
use crate::facts::{Facts, around};
use crate::ir::{Function, Opcode, Remark, Value, Word, remark};
use crate::loops::Loops;
use crate::sites::landmark;
use crate::unit::Unit;

/// A routine's code grows with the square of its stages.
const MOST_STAGES: usize = 64;

/// One function in stage 2, before its blocks have changed.
pub struct Scouts<'a> {
    pub unit: &'a Unit<'a>,
    pub function: Function,
    pub facts: &'a Facts<'a>,
    pub planned: &'a plan::Function,
    /// What the plan's numbers stand for. None for what simplifying the loops has removed.
    pub accesses: &'a [Option<Value>],
    pub calls: &'a [Option<Value>],
    /// Tells plans apart.
    pub digest: u64,
}

/// Fetches once for a whole invocation of the access's loop.
fn at_row_start(loops: &Loops, fetch: &Fetch) -> Option<Fetch> {
    let a_loop = &loops.all[loops.of(fetch.access.block()?)?];
    let (before, address) =
        (a_loop.form?.0.terminator(), loops.analyses.expand_start(a_loop.header, fetch.address)?);
    Some(Fetch { before, until: before, address, ..fetch.clone() })
}

/// Fetches earlier in the iteration, and for each field that the access may choose. A search's link then arrives
/// together with the key that decides on it.
fn once_its_object_is_known(loops: &Loops, fetch: &Fetch) -> Option<Fetch> {
    let (address, least, most) = around(fetch.address);
    let (above, below) = (address.block()?, fetch.access.block()?);
    let (_, latch) = loops.all[loops.of(below)?].form?;
    (loops.of(above) == loops.of(below) && loops.analyses.dominates(below, latch)).then_some(())?;
    let before = if address.is(Opcode::LLVMPHI) { above.start() } else { address.next()? };
    let lines = fetch.lines.iter().flat_map(|line| [least, most].map(|offset| line.wrapping_add(offset)));
    Some(Fetch { before, address, lines: BTreeSet::from_iter(lines).into_iter().collect(), ..fetch.clone() })
}

impl Scouts<'_> {
    fn symbol(&self, id: &FunctionId, call_or_function: Value) -> String {
        let mut hasher = FnvHasher::default();
        hasher.write(format!("{} {id:?} {}", self.digest, signature(call_or_function)).as_bytes());
        format!("__forerun_companion_{:016x}", hasher.finish())
    }

    fn fetches(&self, scout: &plan::Scout) -> Vec<Fetch> {
        let loops = self.facts.loops;
        let fetch = |site: &plan::Site| {
            let Decision::Prefetch(prefetch @ plan::Prefetch { generator: Generator::Scout { row }, .. }) =
                &site.decision
            else {
                return None;
            };
            let access = (*self.accesses.get(site.access as usize)?)?;
            let (address, _) = access.ordinary_access()?;
            let (lines, write) = (prefetch.lines.clone(), prefetch.write);
            let fetch = Fetch { before: access, until: access, address, lines, write, access };
            Some(
                if *row { at_row_start(loops, &fetch) } else { once_its_object_is_known(loops, &fetch) }
                    .unwrap_or(fetch),
            )
        };
        self.planned
            .sites
            .iter()
            .filter(|site| scout.sites.contains(&site.access))
            .filter_map(fetch)
            .collect()
    }

    /// The calls that a scout follows.
    fn followed<'p>(&self, scout: &'p plan::Scout) -> Vec<(Value, &'p plan::Call)> {
        let found = scout.calls.iter().filter_map(|it| Some(((*self.calls.get(it.number as usize)?)?, it)));
        found.filter(|&(call, _)| library_function(call).is_none()).collect()
    }

    fn design(&self, scout: &plan::Scout, span: Span) -> Option<Design> {
        let (module, loops, followed) = (self.unit.module, self.facts.loops, self.followed(scout));
        let planned = |call: Value| followed.iter().find(|it| it.0 == call).map(|it| it.1);
        let mut lifted = lift::lift((module, self.function, loops), span, &self.fetches(scout), &|call| {
            planned(call).is_some()
        })?;
        let advance = Advance::find(&mut lifted, loops);
        let routine = &lifted.routine;
        let calls = followed.iter().filter(|it| it.1.fetches).filter_map(|(call, _)| lifted.calls.get(call));
        let returns = routine
            .steps()
            .filter(|(_, node)| scout.result && span == Span::Body && node.op == Op::Return)
            .map(|(id, _)| id);
        let roots: Vec<_> = lifted.prefetches.iter().flatten().chain(calls).copied().chain(returns).collect();
        let wanted =
            |call: Id| planned(routine.nodes[call].source).map_or(u64::MAX, |it| it.arguments.into());
        let mut slice = slice::slice(routine, &roots, &|call, index| wanted(call) >> index & 1 == 1);
        roots.iter().any(|&root| slice.is_live[root]).then_some(())?;

        let (steps, advanced) =
            advance.needed(routine, slice.live().filter(|&id| routine.nodes[id].op == Op::Carried));
        let proofs = prove::prove(self.facts, self.function, &slice, (&advance, &advanced));
        waits::reduce(&mut slice.routine, loops);
        let stages = place::place(module, &slice, |call| lift::may_iterate(loops, span, call.source));
        let stages = Some(stages).filter(|it| it.all.len() <= MOST_STAGES)?;
        let callee = |(id, node): (Id, &super::routine::Node)| {
            let name = match library_function(node.source) {
                Some(name) => format!("__forerun_companion_{name}"),
                None => self.symbol(&planned(node.source)?.callee, node.source),
            };
            let given = node.operands[1..].iter().enumerate().filter(|&(_, &it)| slice.is_live[it]);
            let arguments = given.fold(0, |mask, (index, _)| mask | 1 << index) & wanted(id);
            let is_library = library_function(node.source).is_some();
            Some((id, Callee { descriptor: Descriptor::import(module, &name), arguments, is_library }))
        };
        let callees = slice.routine.steps().filter(|(_, node)| node.op == Op::Call).map(callee);
        let callees = callees.collect::<Option<HashMap<_, _>>>()?;
        let design = Design { slice, advance, steps, advanced, proofs, stages, callees };
        self.explain(&design, &roots);
        Some(design)
    }

    /// Prints a routine for `-Rpass-analysis=forerun`.
    fn explain(&self, design: &Design, roots: &[Id]) {
        let Design { slice, proofs, advance, .. } = design;
        let routine = &slice.routine;
        let kind = if routine.span == Span::Body { "companion" } else { "scout" };
        let exactness = match proofs.is_exact {
            true if design.callees.values().any(|callee| !callee.is_library) => "exact if its companions are",
            true => "exact",
            false => "checked",
        };
        let mut text =
            format!("{kind} of {}: {exactness}, {} guesses\n", self.function.value().name(), slice.guesses);
        let _ = routine.print(&mut text, |id| if proofs.imminent.contains(&id) { " (imminent)" } else { "" });
        for &(carried, next) in &design.steps {
            let is_computed = |&id: &Id| !matches!(routine.nodes[id].op, Op::Fixed | Op::Carried);
            let computed = advance.sources(routine, [next]).into_iter().filter(is_computed);
            text += &format!("next carried{carried}:\n");
            computed.for_each(|id| text += &format!("  {}\n", routine.show(id)));
        }
        remark(landmark(routine.nodes[roots[0]].source), Remark::Analysis, text.trim_end());
    }

    /// Writes the function's companion, and gives the name and the words of its descriptor.
    pub fn companion(&self, scout: &plan::Scout) -> Option<(String, [Word; 4])> {
        let design = self.design(scout, Span::Body)?;
        let run = emit::companion(self.unit, self.function, &design);
        let bit =
            |id: Id| if let Op::Argument(index) = design.slice.routine.nodes[id].op { 1 << index } else { 0 };
        let is_quiet = self.function.is_definitive() && !self.function.instructions().any(Value::may_release);
        let flags = u64::from(is_quiet) * abi::QUIET + u64::from(design.proofs.is_exact) * abi::EXACT;
        let words = words!(abi::Companion {
            function: self.unit.module.own_address(self.function),
            run: run.value(),
            arguments: design.slice.live().map(bit).sum::<u64>(),
            flags: flags,
        });
        Some((self.symbol(&self.planned.id, self.function.value()), words))
    }

    /// Writes a loop's scout.
    pub fn scout(&self, scout: &plan::Scout, driver: &plan::Driver) -> Option<Trigger> {
        let (loops, in_loop) = (self.facts.loops, driver.in_loop as usize);
        let a_loop = loops.all.get(in_loop)?;
        let (span, start) = match a_loop.form {
            None => {
                loops.counter.filter(|_| a_loop.is_body).map(|it| (Span::Calls(it), Start::Counter(it)))?
            }
            Some((preheader, _)) => {
                let start = Start::Header {
                    header: a_loop.header,
                    way_in: preheader.terminator(),
                    is_alone: driver.lanes == 1,
                };
                (
                    if driver.lanes == 1 { Span::OneIteration(in_loop) } else { Span::Iterations(in_loop) },
                    start,
                )
            }
        };
        let design = self.design(scout, span)?;
        let descriptor = |(call, planned): (Value, &plan::Call)| {
            (call, Descriptor::import(self.unit.module, &self.symbol(&planned.callee, call)))
        };
        Some(Trigger {
            in_loop,
            start,
            asks: !design.proofs.is_exact,
            scout: emit::scout(self.unit, self.function, &design),
            inputs: design.inputs().into_iter().map(|id| design.slice.routine.nodes[id].source).collect(),
            calls: self.followed(scout).into_iter().map(descriptor).collect(),
        })
    }
}
