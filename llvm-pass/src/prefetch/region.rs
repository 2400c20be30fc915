//! Writes the prefetching version of a region: a loop, or a recursive function, that is switched as one.

use std::collections::{HashMap, HashSet};
use std::mem::offset_of;

use forerun_profile::plan::{Generator, Plan, Prefetch};
use forerun_profile::program::Location;
use forerun_runtime::prefetch::abi::{self, Slot};

use super::layout::{Layout, state_of};
use super::lower::Lowered;
use super::switch::{Orders, Switch};
use crate::identity::file_name;
use crate::ir::{Builder, Function, Likely, Value};
use crate::look_ahead::{Bounds, Emitter, Request, Strip};
use crate::loops::{LoopId, Loops};
use crate::pass::Unit;
use crate::sites::locate;
use crate::strips::{Choice, Outline, Strips};

/// The guards of a look-ahead would cut a block of more instructions where it holds many values.
const SHORT_BLOCK: usize = 16;

/// One site's prefetch.
pub struct Task<'a> {
    pub access: Value,
    pub prefetch: &'a Prefetch,
    /// Its share of training's stalls.
    pub stall_percent: u32,
    /// Where its slot and state lie in a thread's block.
    pub offset: u64,
    /// None if its generator is of another kind.
    pub look_aheads: Vec<Request>,
}

pub struct Region<'a> {
    pub id: LoopId,
    pub tasks: Vec<Task<'a>>,
    /// The file and line of its first site.
    pub place: String,
    pub is_recursion: bool,
    /// Whether counting its iterations in strips would slow it measurably.
    is_small: bool,
    /// Whether only the copy for whole entries stays in the function.
    pub strips_move_out: bool,
    outline: Option<Outline>,
    /// The instructions after which memory may be gone.
    releases: Vec<Value>,
    /// The branches that close the loops which get new code.
    touched_latches: Vec<Value>,
}

/// How a region's prefetching version is entered and left.
struct Frame {
    /// None if the region has no plain version and no state.
    orders: Option<Orders>,
    /// The instruction before which it starts.
    start: Value,
    /// None for a recursive function, whose calls share the state and so keep it in memory.
    strips: Option<Strips>,
    /// The plain version of a recursive function.
    twin: Option<Function>,
}

impl<'a> Region<'a> {
    pub fn new(id: LoopId, task: Task<'a>) -> Self {
        let Location { file, line, .. } = locate(task.access);
        let place = if line == 0 { "no line numbers".into() } else { format!("{}:{line}", file_name(&file)) };
        let (releases, touched_latches) = Default::default();
        Self {
            id,
            tasks: vec![task],
            place,
            is_recursion: false,
            is_small: false,
            strips_move_out: false,
            outline: None,
            releases,
            touched_latches,
        }
    }

    /// Notes what is needed of the analyses, once all tasks are known.
    pub fn survey(&mut self, loops: &Loops) {
        self.is_recursion = loops.all[self.id].is_recursion;
        self.is_small = loops.all[self.id].instructions().count() <= abi::SMALL_LOOP;
        // Elsewhere less is known of which pointers alias, and the vectoriser needs that for a loop that stores.
        let mut within =
            (0..loops.all.len()).filter(|&id| loops.encloses(self.id, id)).map(|id| &loops.all[id]);
        let needs_aliases =
            within.any(|it| it.is_innermost && it.is_counted && it.instructions().any(Value::may_write));
        self.strips_move_out = self.is_small && !needs_aliases;
        self.outline = Outline::new(loops, self.id);
        self.releases = loops.all[self.id].instructions().filter(|it| it.may_release()).collect();
        for task in &self.tasks {
            let watched = task.look_aheads.iter().flat_map(Request::watched).filter_map(Value::block);
            let own = task.access.block().filter(|_| task.look_aheads.is_empty());
            let blocks = watched.chain(task.look_aheads.iter().map(|request| request.header)).chain(own);
            let forms = blocks.filter_map(|block| loops.all[loops.of(block)?].form);
            self.touched_latches.extend(forms.map(|(_, latch)| latch.terminator()));
        }
    }

    fn frame(&self, switch: &Switch, function: Function) -> Frame {
        let builder = switch.builder;
        let switched =
            switch.plan.governor || self.tasks.iter().any(|task| state_of(task.prefetch.generator).is_some());
        match &self.outline {
            None if switched => {
                let (twin, orders, start) = switch.recursion(function, self);
                Frame { orders: Some(orders), start, strips: None, twin: Some(twin) }
            }
            None => Frame { orders: None, start: function.gather_locals(), strips: None, twin: None },
            Some(outline) if switched => {
                if switch.plan.governor && self.is_small {
                    switch.add_whole_copy(outline, self);
                }
                let mut given = None;
                let strips = outline.split(builder, || {
                    let orders = *given.insert(switch.orders(function, self));
                    let special = (switch.runs(orders, abi::PREFETCHING), Likely::Rarely);
                    Choice {
                        counter: builder.field(orders.slot, offset_of!(Slot, budget)),
                        budget: orders.budget,
                        special,
                    }
                });
                Frame { orders: given, start: strips.start, strips: Some(strips), twin: None }
            }
            Some(outline) => Frame { orders: None, start: outline.way_in, strips: None, twin: None },
        }
    }

    /// Writes code before an instruction. In a recursive function it runs only if the orders say so.
    fn insert(&self, switch: &Switch, frame: &Frame, place: Value, write: impl FnOnce()) {
        let builder = switch.builder;
        builder.insert_before(place, || match frame.orders.filter(|_| self.is_recursion) {
            Some(orders) => builder.when(switch.runs(orders, abi::PREFETCHING), Likely::NearlyAlways, write),
            None => write(),
        });
    }

    fn write(&self, switch: &Switch, frame: &Frame) {
        let builder = switch.builder;
        self.touched_latches.iter().for_each(|latch| latch.drop_loop_hints());
        builder.before(frame.start);
        let mut distances = HashMap::new();
        for task in self.tasks.iter().filter(|task| state_of(task.prefetch.generator).is_none()) {
            let planned = task.prefetch.distance;
            distances.entry(planned).or_insert_with(|| switch.distance(frame.orders, planned));
        }
        self.write_look_aheads(switch, frame, &distances);
        for task in self.tasks.iter().filter(|task| task.look_aheads.is_empty()) {
            let address = task.access.access().expect("a site is an access").0;
            let prefetch = |future| task.prefetch_lines(builder, future);
            if let Generator::Stride { bytes, bind: false } = task.prefetch.generator {
                self.insert(switch, frame, task.access, || {
                    let offset =
                        builder.mul(distances[&task.prefetch.distance], builder.number(bytes as u64));
                    prefetch(builder.offset(address, offset));
                });
            }
            let Some(((kind, _), orders)) = state_of(task.prefetch.generator).zip(frame.orders) else {
                continue;
            };
            let generator = Lowered::new(builder, kind);
            let from_slot = (task.offset + abi::SLOT_BYTES).wrapping_sub(self.tasks[0].offset);
            let load = || generator.load(builder.offset(orders.slot, builder.number(from_slot)));
            if let Some(strips) = &frame.strips {
                builder.before(frame.start);
                load();
                for &end in &strips.ends {
                    builder.before(end);
                    generator.store();
                }
                self.insert(switch, frame, task.access, || generator.step(switch.module, address, &prefetch));
            } else {
                self.insert(switch, frame, task.access, || {
                    load();
                    generator.step(switch.module, address, &prefetch);
                    generator.store();
                });
            }
        }
    }

    fn write_look_aheads(&self, switch: &Switch, frame: &Frame, distances: &HashMap<u32, Value>) {
        let builder = switch.builder;
        let mut tasks: Vec<_> = self
            .tasks
            .iter()
            .flat_map(|task| task.look_aheads.iter().map(move |request| (task, request)))
            .collect();
        if tasks.is_empty() {
            return;
        }
        let requests: Vec<_> = tasks.iter().map(|&(_, request)| request).collect();
        let strip = self.outline.as_ref().zip(frame.strips.as_ref().and_then(|strips| strips.counts));
        let strip =
            strip.map(|(outline, counts)| Strip { header: outline.header, start: frame.start, counts });
        let reaches: Vec<_> =
            tasks.iter().map(|&(task, it)| (it, distances[&task.prefetch.distance])).collect();
        let mut emitter =
            Emitter::new(switch.module, builder, &requests, Bounds::new(builder, &reaches, strip));
        builder.before(frame.start);
        emitter.forget(true);
        while let Some(&(_, first)) = tasks.first() {
            let of_loop: Vec<_> = tasks.extract_if(.., |(_, request)| request.goes_with(first)).collect();
            let place = emitter.move_to(&of_loop.iter().map(|&(_, request)| request).collect::<Vec<_>>());
            let early = of_loop.iter().any(|(_, request)| request.must_be_early());
            let place = behind_sites(place, of_loop.iter().map(|(task, _)| task.access).collect(), early);
            self.insert(switch, frame, place, || {
                for (task, request) in of_loop {
                    emitter.emit(request, distances[&task.prefetch.distance], |future| {
                        task.prefetch_lines(builder, future)
                    });
                }
            });
        }
        for &release in &self.releases {
            builder.before(release);
            emitter.forget(false);
        }
    }
}

/// Moves a place behind the sites that follow it in its block. After a mispredicted branch the program's own
/// loads are then issued first, and the look-ahead runs while they wait. An `early` one passes no store.
fn behind_sites(place: Value, sites: Vec<Value>, early: bool) -> Value {
    let rest: Vec<_> = std::iter::successors(Some(place), |it| it.next()).take(SHORT_BLOCK + 1).collect();
    let rest = rest
        .iter()
        .take_while(|it| rest.len() <= SHORT_BLOCK && !it.may_release() && !(early && it.may_write()));
    let last = rest.filter(|it| it.is_simple_load() && sites.contains(it)).last();
    last.and_then(|site| site.next()).unwrap_or(place)
}

impl Task<'_> {
    fn prefetch_lines(&self, builder: &Builder, address: Value) {
        for &line in &self.prefetch.lines {
            builder.prefetch(builder.offset(address, builder.number(line as u64)), self.prefetch.write);
        }
    }
}

/// Writes a function's regions, and gives the functions that this added.
pub fn write_all(
    unit: &Unit,
    function: Function,
    regions: &[Region],
    plan: &Plan,
    layout: &Layout,
) -> Vec<Function> {
    let (builder, mut added) = (Builder::new(function), Vec::new());
    let switch = Switch { module: unit.module, builder: &builder, plan, layout };
    // All are copied first, while their blocks are as they were surveyed.
    let frames: Vec<_> = regions.iter().map(|region| region.frame(&switch, function)).collect();
    regions.iter().zip(&frames).for_each(|(region, frame)| region.write(&switch, frame));
    builder.finish(unit.manager);
    drop_repeated_prefetches(function);

    // What stays is then compiled much as it was without us.
    let mut parts = Vec::new();
    for (region, frame) in regions.iter().zip(&frames) {
        let Some(Strips { entries: [all, special, plain], counts, .. }) = frame.strips else { continue };
        parts.push((special, c".prefetching"));
        if plan.governor && region.strips_move_out {
            // How LLVM lays out a branch depends on how far back its operands can be traced. A counted loop
            // can afford the call, because its short entries run whole.
            parts.extend(counts.map(|_| (plain, c".plain")));
            parts.push((all, c".governed"));
        }
    }
    parts.retain(|&(entry, _)| function.blocks().any(|block| block == entry));
    added.extend(parts.into_iter().filter_map(|(entry, suffix)| entry.extract(suffix)));

    for (region, frame) in regions.iter().zip(&frames) {
        let Some(twin) = frame.twin else { continue };
        added.push(twin);
        if plan.governor {
            let switch = Switch { module: unit.module, builder: &Builder::new(function), plan, layout };
            added.push(switch.gate_recursion(function, twin, region));
        }
    }
    added
}

/// Sites of different loops often turn out to compute one address, which only shows once common code is merged.
fn drop_repeated_prefetches(function: Function) {
    for block in function.blocks() {
        let mut fetched = HashSet::new();
        let ours = block
            .instructions()
            .filter(|call| call.calls("llvm.prefetch") && call.has_metadata("nosanitize"));
        for call in ours.collect::<Vec<_>>() {
            let (line, writes) =
                (call.operand(0).without_constant_offsets(), call.operand(1).as_integer() != Some(0));
            if fetched.contains(&(line, true)) || !fetched.insert((line, writes)) {
                call.erase();
            }
        }
    }
}
