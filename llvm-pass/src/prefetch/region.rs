//! Writes the prefetching version of a region: a loop, or a recursive function, that is switched as one.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ffi::CStr;

use forerun_codegen::nest;
use forerun_profile::plan::{Driver, Generator, Plan, Prefetch};
use forerun_profile::program::Location;
use forerun_runtime::prefetch::abi;
use forerun_runtime::prefetch::nest::Shape;

use super::layout::{Layout, fixed_stride, live};
use super::lower::Lowered;
use super::switch::{Orders, Switch, Switched};
use crate::descriptor::{Pointer, words};
use crate::identity::file_name;
use crate::ir::{Block, Builder, Function, Likely, Predicate, Value, Word};
use crate::look_ahead::{Bounds, Children, Emitter, Placed, Strip, behind_sites, write_children};
use crate::loops::{Loop, LoopId, Loops};
use crate::scout::Trigger;
use crate::sites::locate;
use crate::strips::{Choice, LoopSkeleton, Position, Strips};
use crate::unit::Unit;

/// The iterations whose lines are fetched together before a loop that must exist only once. They fit the second
/// cache level, and restarting a vectorised loop so seldom costs about 1%.
const BLOCK: u64 = 1024;

/// One site's prefetch.
pub struct Task<'a> {
    pub access: Value,
    pub prefetch: &'a Prefetch,
    /// Where its slot and state lie in a thread's block.
    pub offset: u64,
    /// None if its generator is of another kind.
    pub look_aheads: Vec<Placed>,
    pub children: Option<Children>,
}

/// One loop's scout.
pub struct ScoutTask<'a> {
    pub trigger: Trigger,
    pub driver: &'a Driver,
    /// Where its slot lies in a thread's block.
    pub offset: u64,
}

#[derive(Default)]
pub struct Region<'a> {
    pub id: LoopId,
    pub tasks: Vec<Task<'a>>,
    pub scouts: Vec<ScoutTask<'a>>,
    /// Where its first site or driver stands.
    location: Location,
    /// Its `abi::Region`, once that has been written.
    description: OnceCell<Value>,
    pub is_body: bool,
    /// Whether its arithmetic must exist only once, so that it prefetches a block at a time, from outside.
    pub in_blocks: bool,
    /// Whether it makes a call, which could lead back to it.
    pub calls: bool,
    /// Whether its plain version needs its function's `noalias` arguments to be vectorised.
    needs_aliases: bool,
    pub skeleton: Option<LoopSkeleton>,
    /// The instructions after which memory may be gone.
    releases: Vec<Value>,
    /// The branches that close the loops which get new code.
    touched_latches: Vec<Value>,
}

/// How a region's prefetching version is entered and left.
#[derive(Default)]
struct Frame {
    /// None if the region has no plain version and no state.
    orders: Option<Orders>,
    /// The instruction before which it starts. None if it has been written already.
    start: Option<Value>,
    /// None for a recursive function, whose calls share the state and so keep it in memory.
    strips: Option<Strips>,
    /// The original of a recursive function.
    original: Option<Function>,
    /// The blocks from which code moves into functions of its own, in this order, with their names' suffixes.
    parts: Vec<(Block, &'static CStr)>,
}

impl<'a> Region<'a> {
    /// The region of a loop among these, which is added if there is none. It is named for where `landmark` stands or,
    /// in a build without line numbers, where the plan says that it stood in training.
    pub fn of<'r>(
        regions: &'r mut Vec<Self>,
        id: LoopId,
        landmark: Value,
        trained: &Location,
    ) -> &'r mut Self {
        let index = regions.iter().position(|region| region.id == id).unwrap_or_else(|| {
            let location = Some(locate(landmark)).filter(|it| it.line > 0).unwrap_or_else(|| trained.clone());
            regions.push(Self { id, location, ..Self::default() });
            regions.len() - 1
        });
        &mut regions[index]
    }

    pub fn place(&self) -> String {
        let Location { file, line, .. } = &self.location;
        if *line == 0 { "no line numbers".into() } else { format!("{}:{line}", file_name(file)) }
    }

    /// Where its slot lies in a thread's block.
    pub fn offset(&self) -> u64 {
        self.tasks.first().map_or_else(|| self.scouts[0].offset, |task| task.offset)
    }

    /// The distance that the run-time report names.
    pub fn distance(&self) -> u32 {
        self.scouts.first().map_or_else(|| self.tasks[0].prefetch.distance, |scout| scout.driver.lanes)
    }

    pub fn expected_percent(&self) -> u64 {
        let of_scouts = self.scouts.iter().map(|scout| scout.driver.loop_percent);
        self.tasks.iter().map(|task| task.prefetch.gain.loop_percent).chain(of_scouts).map(u64::from).sum()
    }

    fn switched(&self, switch: &Switch, function: Function) -> Switched {
        let description = Pointer::new(*self.description.get_or_init(|| self.describe(switch, function)));
        Switched { description, offset: self.offset(), calls: self.calls }
    }

    /// Describes it to the runtime.
    fn describe(&self, &Switch { module, plan, layout, .. }: &Switch, function: Function) -> Value {
        let stateful = self.tasks.iter().filter_map(|task| {
            let generator = &task.prefetch.generator;
            let shape = if let Generator::Nest(it) = generator { nest::shape(it) } else { Shape::EMPTY };
            Some(words!(abi::Site {
                kind: live(generator)?.kind as u64,
                offset: task.offset + abi::SLOT_BYTES,
                distance: u64::from(task.prefetch.distance),
                shape: module.structure(&Vec::from_iter(shape.words().map(Word::Number)), true),
            }))
        });
        let sites: Vec<_> = stateful.collect();
        let flag = |on: bool, flag: u64| if on { flag } else { 0 };
        let flags = (abi::VERSION << abi::VERSION_SHIFT)
            | flag(plan.governor, abi::GOVERNED)
            | flag(!plan.fixed_distance && !self.in_blocks, abi::TUNABLE)
            | flag(self.is_body, abi::RECURSION)
            | flag(self.skeleton.as_ref().is_some_and(|it| it.is_counted()), abi::COUNTED);
        let name = function.value().name();
        let name = format!("{} ({})", crate::options::qualified_name(&name).unwrap_or(name), self.place());
        let region = words!(abi::Region {
            layout: layout.digest,
            block_bytes: layout.bytes,
            offset: self.offset(),
            flags: flags,
            distance: u64::from(self.distance()),
            expected_percent: self.expected_percent(),
            name: module.string(name.as_bytes()),
            sites: module.structure(sites.as_flattened(), true),
            site_count: sites.len() as u64,
        });
        module.structure(&region, true)
    }

    /// Notes what is needed of the analyses, once all tasks are known.
    pub fn survey(&mut self, loops: &Loops, plan: &Plan) {
        let a_loop = &loops.all[self.id];
        self.is_body = a_loop.is_body;
        self.in_blocks = plan.governor && a_loop.instructions().any(Value::is_relaxed_arithmetic);
        self.calls =
            a_loop.is_body || a_loop.instructions().any(|it| it.may_run_a_function() && !it.calls("llvm."));
        let mut within =
            (0..loops.all.len()).filter(|&id| loops.encloses(self.id, id)).map(|id| &loops.all[id]);
        self.needs_aliases = a_loop.header.function().has_parameter_with("noalias")
            && within.any(|it| it.is_innermost && it.is_counted && it.instructions().any(Value::may_write));
        self.skeleton = LoopSkeleton::new(loops, self.id);
        self.releases = loops.all[self.id].instructions().filter(|it| it.may_release()).collect();
        for task in &self.tasks {
            let watched = task.look_aheads.iter().flat_map(Placed::watched).filter_map(Value::block);
            let own = task.access.block().filter(|_| task.look_aheads.is_empty());
            let blocks = watched.chain(task.look_aheads.iter().map(|placed| placed.header)).chain(own);
            let forms = blocks.filter_map(|block| loops.all[loops.of(block)?].form);
            self.touched_latches.extend(forms.map(|(_, latch)| latch.terminator()));
        }
        let drivers = self.scouts.iter().filter_map(|scout| loops.all[scout.trigger.in_loop].form);
        self.touched_latches.extend(drivers.map(|(_, latch)| latch.terminator()));
    }

    fn frame(&self, switch: &Switch, function: Function) -> Frame {
        let builder = switch.builder;
        let switched = switch.plan.governor
            || !self.scouts.is_empty()
            || self.tasks.iter().any(|task| live(&task.prefetch.generator).is_some());
        match &self.skeleton {
            None if switched => {
                let (original, orders, start) = switch.recursion(function, self.switched(switch, function));
                Frame {
                    orders: Some(orders),
                    start: Some(start),
                    original: Some(original),
                    ..Frame::default()
                }
            }
            None => Frame { start: Some(function.gather_locals()), ..Frame::default() },
            Some(skeleton) if self.in_blocks => self.write_blocks(switch, function, skeleton),
            Some(skeleton) if switched => {
                let gate = |trips, original, strips| {
                    switch.gate(self.switched(switch, function), trips, original, strips)
                };
                let behind_gate = switch.plan.governor.then(|| skeleton.keep_original(builder, gate));
                let mut given = None;
                let strips = skeleton.split(builder, |_| {
                    let orders = *given.insert(switch.orders(self.switched(switch, function)));
                    let special = (switch.runs(orders, abi::PREFETCHING), Likely::Unknown);
                    Choice { counter: Some(switch.budget(orders)), budget: orders.budget, special }
                });
                let [special, plain] = strips.entries;
                let parts = match behind_gate.filter(|_| !self.needs_aliases) {
                    Some(all) => vec![(plain, c".plain"), (all, c".prefetching")],
                    None => vec![(special, c".prefetching")],
                };
                Frame {
                    orders: given,
                    start: Some(strips.start),
                    strips: Some(strips),
                    original: None,
                    parts,
                }
            }
            Some(skeleton) => Frame { start: Some(skeleton.way_in), ..Frame::default() },
        }
    }

    /// Runs one copy of a counted loop in blocks of fixed length, and prefetches for each before it if the orders say
    /// so. Invocations shorter than a block run the original. So which code computes what depends only on the input.
    fn write_blocks(&self, switch: &Switch, function: Function, skeleton: &LoopSkeleton) -> Frame {
        let (builder, block) = (switch.builder, switch.builder.number(BLOCK));
        let all = skeleton.keep_original(builder, |trips, original, strips| {
            let is_short = builder.compare(Predicate::LLVMIntULT, trips.expect("it is counted"), block);
            builder.branch(is_short, Likely::Unknown, original, strips);
            strips
        });
        // A site that feeds another is the farther ahead, and comes first.
        let mut tasks: Vec<_> = self.tasks.iter().collect();
        tasks.sort_by_key(|task| std::cmp::Reverse(task.prefetch.distance));
        skeleton.split(builder, |Position { phis, remaining }| {
            let orders = switch.orders(self.switched(switch, function));
            let last = builder.min(remaining.expect("it is counted"), builder.number(BLOCK - 1));
            builder.store_word(switch.budget(orders), 0, builder.add(orders.budget, builder.not(last)));
            builder.when(switch.runs(orders, abi::PREFETCHING), Likely::Unknown, || {
                for task in tasks {
                    let prefetch = |future| task.prefetch_lines(builder, future);
                    Emitter::emit_block(
                        switch.module,
                        builder,
                        &task.look_aheads[0],
                        (&phis, last),
                        prefetch,
                    );
                }
            });
            Choice { counter: None, budget: block, special: (builder.truth(false), Likely::Unknown) }
        });
        Frame {
            parts: Vec::from_iter((!self.needs_aliases).then_some((all, c".prefetching"))),
            ..Frame::default()
        }
    }

    /// Writes code before an instruction. In a recursive function it runs only if the orders say so.
    fn insert(&self, switch: &Switch, frame: &Frame, place: Value, write: impl FnOnce()) {
        let builder = switch.builder;
        builder.insert_before(place, || match frame.orders.filter(|_| self.is_body) {
            Some(orders) => builder.when(switch.runs(orders, abi::PREFETCHING), Likely::NearlyAlways, write),
            None => write(),
        });
    }

    fn write(&self, switch: &Switch, frame: &Frame) {
        let (builder, Some(start)) = (switch.builder, frame.start) else { return };
        self.touched_latches.iter().for_each(|latch| latch.drop_loop_hints());
        builder.before(start);
        let mut distances = HashMap::new();
        for task in self.tasks.iter().filter(|task| live(&task.prefetch.generator).is_none()) {
            let planned = task.prefetch.distance;
            distances.entry(planned).or_insert_with(|| switch.distance(frame.orders, planned));
        }
        self.write_look_aheads(switch, frame, start, &distances);
        self.write_scouts(switch, frame, start);
        self.write_children(switch, frame);
        for task in self.tasks.iter().filter(|task| task.look_aheads.is_empty()) {
            let address = task.access.access().expect("a site is an access").0;
            let prefetch = |future| task.prefetch_lines(builder, future);
            if let Some(bytes) = fixed_stride(&task.prefetch.generator) {
                self.insert(switch, frame, task.access, || {
                    let offset =
                        builder.mul(distances[&task.prefetch.distance], builder.number(bytes as u64));
                    prefetch(builder.offset(address, offset));
                });
            }
            let Some((generator, orders)) = live(&task.prefetch.generator).zip(frame.orders) else {
                continue;
            };
            let generator = Lowered::new(builder, generator);
            let from_slot = (task.offset + abi::SLOT_BYTES).wrapping_sub(self.offset());
            let load = || generator.load(builder.offset(orders.slot.value(), builder.number(from_slot)));
            if let Some(strips) = &frame.strips {
                builder.before(start);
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

    fn write_children(&self, switch: &Switch, frame: &Frame) {
        let with_prefetch = self.tasks.iter().filter_map(|task| {
            Some((task.children.as_ref()?, move |future| task.prefetch_lines(switch.builder, future)))
        });
        let mut open: Vec<_> = with_prefetch.collect();
        while let Some(place) = open.first().map(|(children, _)| children.place) {
            let together: Vec<_> = open.extract_if(.., |(children, _)| children.place == place).collect();
            self.insert(switch, frame, place, || write_children(switch.builder, &together));
        }
    }

    fn write_scouts(&self, switch: &Switch, frame: &Frame, start: Value) {
        let (builder, Some(orders)) = (switch.builder, frame.orders) else { return };
        let entry = self.skeleton.as_ref().map_or(start, |skeleton| skeleton.way_in);
        let gaps: Vec<_> =
            frame.strips.iter().map(|strips| strips.entries[1].start()).chain([entry]).collect();
        for scout in &self.scouts {
            builder.before(start);
            let block = builder.field(orders.slot.value(), self.offset().wrapping_neg() as usize);
            let lanes = switch.distance(frame.orders, scout.driver.lanes);
            let insert = |place, write: &dyn Fn()| self.insert(switch, frame, place, write);
            let state = Pointer::new(builder.field(block, (scout.offset + abi::SLOT_BYTES) as usize));
            scout.trigger.write(
                (switch.module, builder),
                (block, state, lanes),
                (&gaps, &self.releases),
                insert,
            );
        }
    }

    fn write_look_aheads(
        &self,
        switch: &Switch,
        frame: &Frame,
        start: Value,
        distances: &HashMap<u32, Value>,
    ) {
        let builder = switch.builder;
        let mut tasks: Vec<_> = self
            .tasks
            .iter()
            .flat_map(|task| task.look_aheads.iter().map(move |placed| (task, placed)))
            .collect();
        if tasks.is_empty() {
            return;
        }
        let look_aheads: Vec<_> = tasks.iter().map(|&(_, placed)| placed).collect();
        let strip = self.skeleton.as_ref().zip(frame.strips.as_ref().and_then(|strips| strips.counts));
        let strip = strip.map(|(skeleton, counts)| Strip { header: skeleton.header, start, counts });
        let reaches: Vec<_> =
            tasks.iter().map(|&(task, it)| (it, distances[&task.prefetch.distance])).collect();
        let mut emitter =
            Emitter::new(switch.module, builder, &look_aheads, Bounds::new(builder, &reaches, strip));
        builder.before(start);
        emitter.start_strip();
        // Witnesses last from strip to strip, or a trial would time mostly their gathering.
        builder.before(self.skeleton.as_ref().map_or(start, |skeleton| skeleton.way_in));
        emitter.forget();
        while let Some(&(_, first)) = tasks.first() {
            let of_loop: Vec<_> = tasks.extract_if(.., |(_, placed)| placed.goes_with(first)).collect();
            let place = emitter.move_to(&of_loop.iter().map(|&(_, placed)| placed).collect::<Vec<_>>());
            let early = of_loop.iter().any(|(_, placed)| placed.must_be_early());
            let place = behind_sites(place, of_loop.iter().map(|(task, _)| task.access).collect(), early);
            self.insert(switch, frame, place, || {
                for (task, placed) in of_loop {
                    emitter.emit(placed, distances[&task.prefetch.distance], |future| {
                        task.prefetch_lines(builder, future)
                    });
                }
            });
        }
        let plain =
            frame.strips.as_ref().filter(|_| !self.releases.is_empty()).map(|it| it.entries[1].start());
        for release in self.releases.iter().copied().chain(plain) {
            builder.before(release);
            emitter.forget();
        }
    }
}

impl Task<'_> {
    /// Whether it can fetch for a block of a loop's iterations before that block runs.
    pub fn can_run_before(&self, a_loop: &Loop) -> bool {
        let is_free = |placed: &Placed| placed.header == a_loop.header && placed.is_unguarded();
        a_loop.is_counted && self.look_aheads.first().is_some_and(is_free)
    }

    fn prefetch_lines(&self, builder: &Builder, address: Value) {
        for &line in &self.prefetch.lines {
            builder.prefetch(builder.offset(address, builder.number(line as u64)), self.prefetch.write);
        }
    }
}

/// Writes a function's regions, and gives the functions that this added. Notes a recursive function's original.
/// An `entry_gate` is its slot's offset, and the untouched copy that it leads to.
pub fn write_all(
    unit: &Unit,
    function: Function,
    regions: &[Region],
    (plan, layout): (&Plan, &Layout),
    entry_gate: Option<(u64, Function)>,
    originals: &mut Vec<(Function, Function)>,
) -> Vec<Function> {
    if !regions.is_empty() {
        function.keep_tail_calls();
    }
    let (builder, mut added) = (Builder::new(function), Vec::new());
    let switch = Switch { module: unit.module, builder: &builder, plan, layout };
    // All are copied first, while their blocks are as they were surveyed.
    let frames: Vec<_> = regions.iter().map(|region| region.frame(&switch, function)).collect();
    regions.iter().zip(&frames).for_each(|(region, frame)| region.write(&switch, frame));
    // SAFETY: of the old handles only blocks are used below, and only those that are still found in the function.
    unsafe { builder.finish(unit.manager) };
    drop_repeated_prefetches(function);

    // What stays is then compiled much as it was without us.
    let mut parts: Vec<_> = frames.iter().flat_map(|frame| frame.parts.clone()).collect();
    parts.retain(|&(entry, _)| function.blocks().any(|block| block == entry));
    // SAFETY: as above, no instruction of the function is used again.
    added.extend(parts.into_iter().filter_map(|(entry, suffix)| unsafe { entry.extract(suffix) }));

    for (region, frame) in regions.iter().zip(&frames) {
        let Some(original) = frame.original else { continue };
        added.push(original);
        originals.push((function, original));
        if plan.governor {
            added.extend(switch.gate_recursion(unit, function, original, region.switched(&switch, function)));
        }
    }
    if let Some((offset, untouched)) = entry_gate {
        added.push(untouched);
        if !regions.is_empty() && regions.iter().all(|region| !region.is_body) {
            let switched = regions.iter().map(|region| region.switched(&switch, function)).collect();
            added.extend(switch.gate_entry(unit, function, untouched, (offset, switched)));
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
                // SAFETY: each call is visited once, and nothing else keeps it.
                unsafe { call.erase() };
            }
        }
    }
}
