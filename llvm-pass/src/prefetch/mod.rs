//! Stage 2: turns a plan's decisions into generators and prefetches.
//!
//! The one invariant: the plan is advice. Whatever it says, the program computes what it did before.

mod entry_gate;
mod layout;
mod lower;
mod region;
mod switch;

use std::collections::HashSet;

use forerun_profile::plan::{self, Decision, Generator, LookAhead, Plan, Reason};

use crate::facts::Facts;
use crate::identity;
use crate::ir::{Function, Remark, Value, Word, remark};
use crate::look_ahead::{self, Children, Expression, Length, Placed, Reach};
use crate::loops::{self, LoopId, Loops};
use crate::scout::Scouts;
use crate::sites::landmark;
use crate::unit::Unit;
use layout::Layout;
use region::{Region, ScoutTask, Task};

/// In a loop of fewer iterations, the last address of each invocation tells enough of an array's bounds.
const SHORT_ROW: u64 = 24;
/// From so many, a last strip without prefetches costs less than a test in every iteration.
const LONG_LOOP: u64 = 512;

/// What has to wait until all functions have been changed.
#[derive(Default)]
struct Pending {
    /// Each recursive function, and its original.
    originals: Vec<(Function, Function)>,
    /// The companions' descriptors, by name. Exporting one replaces the declaration that callers hold.
    exports: Vec<(String, [Word; 4])>,
}

/// Applies a plan to a module, and gives the functions that it changed.
pub fn run(unit: &Unit, plan: &Plan, strict: bool) -> Result<Vec<Function>, String> {
    let layout = Layout::new(plan);
    let names: HashSet<_> = plan.functions.iter().map(|planned| planned.id.name.as_str()).collect();
    let (mut changed, mut pending) = (Vec::new(), Pending::default());
    for &function in unit.functions.iter().filter(|function| names.contains(&*function.value().name())) {
        let id = identity::identify(function, &unit.source);
        if let Some(index) = plan.functions.iter().position(|planned| planned.id == id) {
            changed.extend(apply(unit, plan, &layout, function, index, &mut pending));
            continue;
        }
        // Other programs of the same project have functions of the same name, `main` above all.
        let source = identity::file_name(&unit.source);
        let drivers = plan.drivers().map(|(planned, ..)| planned);
        let mut hot = plan.prefetches().map(|(planned, ..)| planned).chain(drivers);
        if let Some(planned) = hot.find(|planned| planned.id.name == id.name && planned.source == source) {
            let message = mismatch(planned, &identity::build(function, unit.level), &unit.source);
            if strict {
                return Err(message);
            }
            eprintln!("forerun: {message}");
        }
    }
    join_originals(unit, &pending.originals);
    // SAFETY: all scouts are written by now, and only they use imports.
    pending.exports.into_iter().for_each(|(name, words)| unsafe { unit.module.export(&name, &words) });
    Ok(changed)
}

/// Lets the originals of functions that call each other do so directly, and not through a gate each time.
fn join_originals(unit: &Unit, originals: &[(Function, Function)]) {
    for &(callee, its_original) in originals.iter().filter(|(it, _)| it.is_definitive() && !it.has_comdat()) {
        let cycle = originals
            .iter()
            .filter(|(caller, _)| unit.recursions.get(caller) == unit.recursions.get(&callee));
        cycle.for_each(|(_, original)| original.redirect_calls(callee, its_original));
    }
}

fn mismatch(planned: &plan::Function, build: &str, source: &str) -> String {
    let name = crate::options::qualified_name(&planned.id.name).unwrap_or_else(|| planned.id.name.clone());
    if planned.build == build {
        format!(
            "{source}: function {name} has changed since the plan was made, and gets no prefetches\n  \
             hint: train and run `forerun plan` again, with the same flags in both stages"
        )
    } else {
        format!(
            "{source}: function {name} was trained with {} but is compiled with {build}, and gets no prefetches\n  \
             hint: use the same clang, optimisation level and sanitizers in both stages",
            planned.build
        )
    }
}

/// Applies the plan's function `index`, and gives the functions that changed.
fn apply(
    unit: &Unit,
    plan: &Plan,
    layout: &Layout,
    function: Function,
    index: usize,
    pending: &mut Pending,
) -> Vec<Function> {
    let (planned, accesses, calls) =
        (&plan.functions[index], loops::accesses(function), loops::calls(function));
    let mut wanted = Vec::new();
    for (number, site) in planned.sites.iter().enumerate() {
        let Some(&access) = accesses.get(site.access as usize) else { continue };
        match &site.decision {
            Decision::Prefetch(prefetch) if !matches!(prefetch.generator, Generator::Scout { .. }) => {
                wanted.push((access, prefetch, layout.offset(index, number), site))
            }
            refusal @ Decision::Refused(_) => remark(landmark(access), Remark::Missed, &refusal.to_string()),
            other => remark(landmark(access), Remark::Done, &other.to_string()),
        }
    }
    if wanted.is_empty() && planned.scouts.is_empty() {
        return Vec::new();
    }

    // The copy is made before the analyses put the loops into their canonical form.
    let entry_gate = layout.offset_of_entry_gate(index).filter(|_| can_gate_entry(function));
    let entry_gate = entry_gate.map(|offset| (offset, function.duplicate(c".untouched")));
    let loops = Loops::new(function, &unit.recursions, unit.manager);
    let (facts, surviving) = (Facts::new(&loops), HashSet::<_>::from_iter(function.instructions()));
    wanted.retain(|(access, ..)| surviving.contains(access));
    let [accesses, calls] =
        [accesses, calls].map(|all| Vec::from_iter(all.iter().map(|it| surviving.get(it).copied())));
    let scouts = Scouts {
        unit,
        function,
        facts: &facts,
        planned,
        accesses: &accesses,
        calls: &calls,
        digest: layout.digest,
    };
    let companion = planned.scouts.iter().find(|scout| scout.driver.is_none());
    pending.exports.extend(companion.and_then(|companion| scouts.companion(companion)));
    let driven = planned.scouts.iter().enumerate().filter_map(|(number, scout)| {
        let driver = scout.driver.as_ref().filter(|it| (it.in_loop as usize) < loops.all.len())?;
        let id = switched_loop(&loops, driver.in_loop as LoopId, driver.governed_loop).ok()?;
        Some((id, scout, driver, layout.offset_of_scout(index, number)))
    });
    let driven: Vec<_> = driven.collect();

    let governed: Vec<_> =
        wanted.iter().map(|&(access, prefetch, ..)| governed_loop(&loops, access, prefetch)).collect();
    // Regions do not nest: the outermost takes over the work of those within it.
    let is_governed = |id: &LoopId| governed.contains(&Ok(*id)) || driven.iter().any(|it| it.0 == *id);
    let outermost = |id: LoopId| loops.outward(id).filter(is_governed).last().unwrap_or(id);
    // Two copies could round differently, and the result would then depend on the governor's timings.
    let is_relaxed = |id: LoopId| loops.all[id].instructions().any(Value::is_relaxed_arithmetic);
    let mut regions: Vec<Region> = Vec::new();
    for (&(access, prefetch, offset, site), own_choice) in wanted.iter().zip(&governed) {
        let task = own_choice.map(outermost).and_then(|id| {
            let look_aheads = look_aheads(&facts, access, prefetch, site.evidence.trips, id)?;
            let task =
                Task { access, prefetch, offset, look_aheads, children: children(&facts, access, prefetch)? };
            if plan.governor && is_relaxed(id) && !task.can_run_before(&loops.all[id]) {
                return Err(Reason::RelaxedArithmetic);
            }
            Ok((id, task))
        });
        match task {
            Ok((id, task)) => {
                remark(landmark(access), Remark::Done, &prefetch.to_string());
                Region::of(&mut regions, id, access, &site.location).tasks.push(task);
            }
            Err(reason) => remark(landmark(access), Remark::Missed, &Decision::Refused(reason).to_string()),
        }
    }
    for &(own_choice, scout, driver, offset) in driven.iter().filter(|it| !is_relaxed(outermost(it.0))) {
        let Some(trigger) = scouts.scout(scout, driver) else { continue };
        let start = loops.all[trigger.in_loop].header.start();
        let region = Region::of(&mut regions, outermost(own_choice), start, &driver.location);
        for (number, site) in planned.sites.iter().enumerate().filter(|it| scout.sites.contains(&it.1.access))
        {
            let access = accesses.get(site.access as usize).copied().flatten();
            let (Decision::Prefetch(prefetch), Some(access)) = (&site.decision, access) else { continue };
            let Generator::Scout { .. } = prefetch.generator else { continue };
            let (offset, look_aheads) =
                (layout.offset(index, number), on_entry(&facts, access, trigger.in_loop));
            if !look_aheads.is_empty() {
                region.tasks.push(Task { access, prefetch, offset, look_aheads, children: None });
            }
        }
        region.scouts.push(ScoutTask { trigger, driver, offset });
    }
    regions.iter_mut().for_each(|region| region.survey(&loops, plan));
    drop(facts);
    drop(loops);

    region::write_all(unit, function, &regions, (plan, layout), entry_gate, &mut pending.originals)
        .into_iter()
        .chain([function])
        .collect()
}

/// Whether a function's calls can go to either of two copies, without a new frame and with the same results.
fn can_gate_entry(function: Function) -> bool {
    loops::can_delegate(function)
        && function.can_be_jumped_to()
        && !function.instructions().any(Value::is_relaxed_arithmetic)
}

/// The loop that a site wants switched.
fn governed_loop(loops: &Loops, access: Value, prefetch: &plan::Prefetch) -> Result<LoopId, Reason> {
    let block = access.block().filter(|_| access.ordinary_access().is_some());
    let own = block.and_then(|block| loops.of(block)).ok_or(Reason::PlanMismatch)?;
    let outer = if let Generator::LookAhead(variant) = prefetch.generator { variant.outer() } else { 0 };
    switched_loop(loops, own, prefetch.governed_loop.max(outer))
}

/// The loop so many out from another, if it can be switched. It is the whole function if that loop recurses.
fn switched_loop(loops: &Loops, own: LoopId, out: u32) -> Result<LoopId, Reason> {
    let id = loops.outward(own).take(out as usize + 1).last().unwrap_or(own);
    let a_loop = &loops.all[id];
    if a_loop.is_body || a_loop.recurses {
        let whole = loops.outward(id).last().unwrap_or(id);
        loops::can_delegate(a_loop.header.function()).then_some(whole).ok_or(Reason::Unclonable)
    } else {
        a_loop.form.map(|_| id).ok_or(Reason::Unclonable)
    }
}

/// The way to a site's next nodes, if it asks for that.
fn children(facts: &Facts, access: Value, prefetch: &plan::Prefetch) -> Result<Option<Children>, Reason> {
    let find = || Children::find(facts, access.access()?.0, facts.loops.of(access.block()?)?);
    let found = (prefetch.generator == Generator::Children)
        .then(|| find().ok_or(Reason::PlanMismatch))
        .transpose()?;
    found.iter().for_each(|children| explain(access, &children.expression));
    Ok(found)
}

/// The look-aheads that fetch for a site of loop `id` when an element joins the queue that the loop works through.
/// Other look-aheads and scouts see only the elements that were there when they ran.
fn on_entry(facts: &Facts, access: Value, id: LoopId) -> Vec<Placed> {
    let is_own = access.block().and_then(|it| facts.loops.of(it)) == Some(id);
    let address = access.ordinary_access().filter(|_| is_own);
    let all = address.into_iter().flat_map(|(address, _)| look_ahead::enqueues(facts, address, id));
    all.inspect(|it| explain(access, it))
        .filter_map(|it| Placed::new(facts, it, Length::Middling, 1))
        .collect()
}

/// Prints a look-ahead for `-Rpass-analysis=forerun`.
fn explain(access: Value, expression: &Expression) {
    remark(landmark(access), Remark::Analysis, &expression.to_string());
}

/// The look-aheads that a site asks for, once they are proved safe. `trips` are those of its own loop.
fn look_aheads(
    facts: &Facts,
    access: Value,
    prefetch: &plan::Prefetch,
    trips: u64,
    region: LoopId,
) -> Result<Vec<Placed>, Reason> {
    let Generator::LookAhead(variant) = prefetch.generator else { return Ok(Vec::new()) };
    let (loops, outer, inner_trips) = (facts.loops, variant.outer(), variant.inner_trips());
    let find = || {
        let own = loops.of(access.block()?)?;
        let id = loops.outward(own).nth(outer as usize)?;
        let reach =
            if variant == LookAhead::AcrossInvocations { Reach::PastEnd } else { Reach::WithinInvocation };
        let inner = (inner_trips > 1).then_some(own);
        look_ahead::find(facts, access.access()?.0, id, reach, inner)
    };
    let ahead = find().ok_or(Reason::PlanMismatch)?;
    let on_entry = on_entry(facts, access, ahead.in_loop);
    let refills = if outer == 0 { look_ahead::refills(facts, &ahead) } else { Vec::new() };
    let length = match trips {
        _ if outer > 0 => Length::Middling,
        ..SHORT_ROW if !loops.all[region].is_body => Length::ShortIn(region),
        LONG_LOOP.. => Length::Long,
        _ => Length::Middling,
    };
    let place = |expression| {
        explain(access, &expression);
        Placed::new(facts, expression, length, inner_trips)
    };
    let mut first = place(ahead).ok_or(Reason::CouldFault)?;
    if !refills.is_empty() {
        first.wait_for_the_counter(loops);
    }
    Ok([first].into_iter().chain(refills.into_iter().filter_map(place)).chain(on_entry).collect())
}
