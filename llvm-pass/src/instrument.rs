//! Stage 1: has each loop count its iterations and, when the recorder says so, send its addresses.
//!
//! This is bursty tracing (Hirzel and Chilimbi). An innermost loop gets a recording version, so that
//! between bursts it runs as it always did. `forerun_runtime::record::abi` is the contract.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use forerun_profile::program::{self, Motion};
use forerun_runtime::record::abi::{self, Slot, Thread};
use forerun_runtime::record::event::Kind;

use crate::allocations::Allocations;
use crate::descriptor::{Field, Pointer, field};
use crate::ir::{Block, Builder, Function, Likely, Module, Predicate, Value, Word};
use crate::loops::{self, LoopId, Loops};
use crate::scout::{self, Describer};
use crate::sites::{self, Site};
use crate::strips::{Choice, LoopSkeleton};
use crate::unit::Unit;
use crate::{callgraph, identity, send};

/// Each marked site costs a multiplication in every iteration, and few loops chase more pointers than this.
const MARKED_SITES: usize = 4;
/// A counted inner loop of at most so many instructions gets a third copy, for invocations that need no strips.
/// Cutting an invocation into strips takes about a dozen, which a larger loop hides.
const SMALL_LOOP: usize = 64;

/// Instruments a module, and gives the functions that it changed.
pub fn run(unit: &Unit, folder: &Path) -> Vec<Function> {
    let calls = callgraph::Marked::find(unit.module);
    let allocations = Allocations::find(unit);
    let mut changed = instrument_loops(unit, folder, allocations.describe());
    changed.extend(allocations.hook(unit, None));
    changed.extend(calls.map(|calls| calls.expand(unit, folder)).unwrap_or_default());
    changed
}

fn instrument_loops(unit: &Unit, folder: &Path, allocations: Vec<program::Allocation>) -> Vec<Function> {
    let module = unit.module;
    let working_folder = std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned();
    let mut description = program::Module {
        source: unit.source.clone(),
        folder: working_folder,
        functions: Vec::new(),
        allocations,
    };
    let registration =
        Pointer::new(module.structure(&[Word::Number(0); size_of::<abi::Module>() / 8], false));
    let (mut changed, mut first_loop, mut first_site) = (Vec::new(), 0, 0);
    for &function in &unit.functions {
        let (id, build) = (identity::identify(function, &unit.source), identity::build(function, unit.level));
        let (accesses, calls) = (loops::accesses(function), loops::calls(function));
        let loops = Loops::new(function, &unit.recursions, unit.manager);
        let mut sites = sites::find(function, &loops, &accesses);
        let source = identity::file_name(&unit.source);
        let mut described = program::Function {
            id,
            build,
            source,
            loops: sites::describe_loops(&loops),
            ..Default::default()
        };
        describe_scouting((module, function, &loops), &mut sites, calls, &mut described);
        let is_dull = sites.is_empty() && described.calls.is_empty() && described.result.is_none();
        if is_dull || first_loop + loops.all.len() >= abi::MODULE_LOOPS {
            continue;
        }
        let mut shapes = shapes(&loops, &described);
        // A function that is called through a pointer may have nothing else to show that it ran.
        let is_helper = shapes.is_empty() && described.result.is_some() && described.address_taken;
        if is_helper || sites.iter().any(|site| site.description.in_loop as LoopId == loops.all.len()) {
            shapes.push((
                loops.all.len(),
                Shape::Tested { header: function.entry(), way_in: None, is_body: true },
            ));
        }
        let body = (!shapes.is_empty()).then_some(loops.all.len());
        described.loops.extend(body.map(|_| sites::describe_body(function, &loops)));
        drop(loops);
        if let Some(body) = body {
            function.keep_tail_calls();
            let builder = Builder::new(function);
            let recorder = Recorder::new(module, &builder, function, registration, first_loop, first_site);
            builder.before(recorder.body);
            recorder.count_entry(body);
            recorder.instrument(&shapes, &sites);
            // SAFETY: the sites and shapes of this function are not used again, only counted.
            unsafe { builder.finish(unit.manager) };
            changed.push(function);
        }
        (first_loop, first_site) = (first_loop + described.loops.len(), first_site + sites.len());
        description.functions.push(described);
    }
    let json = serde_json::to_vec(&description).expect("a description has only string keys");
    let described = send::describe(module, "__forerun_register", first_loop, first_site, &json, folder);
    // SAFETY: the recorders that held the placeholder are gone.
    unsafe { registration.value().replace_global(described.value()) };
    changed
}

/// Adds the sites to a description, with all that scouts could do in the function.
fn describe_scouting(
    place @ (_, function, _): (&Module, Function, &Loops),
    sites: &mut [Site],
    mut calls: Vec<Value>,
    described: &mut program::Function,
) {
    // Simplifying the loops removes unreachable code.
    let surviving: HashSet<_> = loops::calls(function).into_iter().collect();
    calls.truncate(calls.iter().take_while(|call| surviving.contains(call)).count());
    let mut describer = Describer::new(place, sites, calls);
    for (number, site) in sites.iter_mut().enumerate() {
        let description = &mut site.description;
        // In a site's own loop, a look-ahead does all that a scout would, and for less.
        let is_computed =
            |id: LoopId| id == description.in_loop as LoopId && description.motion != Motion::Chased;
        description.scouting = describer.site(number, is_computed);
    }
    described.sites = sites.iter().map(|site| site.description.clone()).collect();
    described.result = describer.result();
    let ways = described.sites.iter().flat_map(|site| &site.scouting).chain(&described.result);
    described.calls =
        describer.calls(&Vec::from_iter(ways.flat_map(|way| way.needs.iter().chain(&way.uses)).copied()));
    described.signature = scout::signature(function.value());
    described.address_taken =
        function.value().users().into_iter().any(|user| user.callee() != Some(function));
}

/// How a loop is instrumented.
enum Shape {
    /// It gets a recording version, and perhaps keeps its original for invocations that fit the budget.
    Versioned { skeleton: LoopSkeleton, keeps_original: bool },
    /// Its header counts, and each site asks whether to send. The preheader's branch enters it.
    Tested { header: Block, way_in: Option<Value>, is_body: bool },
}

/// The loops that hold, at any depth, a site or a call that a scout could make.
fn shapes(loops: &Loops, described: &program::Function) -> Vec<(LoopId, Shape)> {
    let mut wanted = vec![false; loops.all.len()];
    let is_driven = |call: &&program::Call| call.ways.iter().any(|way| way.scouting.in_loop.is_some());
    let of_calls = described.calls.iter().filter(is_driven).filter_map(|call| call.in_loop);
    let holders = described.sites.iter().map(|site| site.in_loop).chain(of_calls).map(|id| id as LoopId);
    holders
        .filter(|&id| id < loops.all.len())
        .flat_map(|id| loops.outward(id))
        .for_each(|id| wanted[id] = true);
    let shape = |id: LoopId| {
        let a_loop = &loops.all[id];
        if a_loop.is_innermost
            && !a_loop.recurses
            && let Some(skeleton) = LoopSkeleton::new(loops, id)
        {
            // The original is counted in advance, so no call may end it early.
            let keeps_original = a_loop.is_counted
                && a_loop.parent.is_some()
                && a_loop.instructions().count() <= SMALL_LOOP
                && !a_loop.instructions().any(Value::may_run_a_function);
            return Shape::Versioned { skeleton, keeps_original };
        }
        let way_in = a_loop.form.map(|(preheader, _)| preheader.terminator());
        Shape::Tested { header: a_loop.header, way_in, is_body: a_loop.is_body }
    };
    (0..loops.all.len()).filter(|&id| wanted[id]).map(|id| (id, shape(id))).collect()
}

/// The sites, among a loop's own, whose addresses are marked.
fn marked<'a>(sites: &[(usize, &'a Site)]) -> impl Iterator<Item = (usize, &'a Site)> {
    let roams =
        |site: &Site| site.description.motion == Motion::Chased && site.description.footprint.is_none();
    sites.iter().copied().filter(move |(_, site)| roams(site)).take(MARKED_SITES)
}

/// Writes one function's calls to the recorder.
struct Recorder<'a> {
    module: &'a Module,
    builder: &'a Builder,
    registration: Pointer<abi::Module>,
    /// The numbers, in the module, of the function's first loop and first site.
    first_loop: usize,
    first_site: usize,
    thread: Pointer<Thread>,
    /// The module's first slot.
    slots: Pointer<Slot>,
    /// Where the function's own code starts.
    body: Value,
}

impl<'a> Recorder<'a> {
    fn new(
        module: &'a Module,
        builder: &'a Builder,
        function: Function,
        registration: Pointer<abi::Module>,
        first_loop: usize,
        first_site: usize,
    ) -> Self {
        let body = function.gather_locals();
        let (thread, slots) = builder.insert_before(body, || {
            let thread = send::thread(module, builder);
            let first = builder.read(registration, field!(abi::Module, first_loop));
            let slots = builder
                .element(Pointer::<Slot>::new(builder.field(thread.value(), abi::SLOTS_OFFSET)), first);
            // Or else both terms of the sum would each hold a register through every loop.
            (thread, Pointer::new(builder.to_pointer(builder.conceal(builder.to_word(slots.value())))))
        });
        Self { module, builder, registration, first_loop, first_site, thread, slots, body }
    }

    fn instrument(&self, shapes: &[(LoopId, Shape)], sites: &[Site]) {
        let builder = self.builder;
        let mut own: HashMap<LoopId, Vec<(usize, &Site)>> = HashMap::new();
        for (number, site) in sites.iter().enumerate() {
            own.entry(site.description.in_loop as LoopId).or_default().push((number, site));
        }
        let own = |id: &LoopId| own.get(id).map_or(&[][..], Vec::as_slice);
        let entries: Vec<_> = shapes
            .iter()
            .filter_map(|(id, shape)| match shape {
                Shape::Versioned { skeleton, .. } => Some((*id, skeleton.way_in)),
                Shape::Tested { way_in, .. } => Some((*id, (*way_in)?)),
            })
            .collect();
        for &(id, way_in) in &entries {
            builder.before(way_in);
            self.count_entry(id);
        }
        // Versions come first, while their blocks are as they were found.
        let mut copies = HashMap::new();
        for (id, shape) in shapes {
            if let Shape::Versioned { skeleton, keeps_original } = shape {
                // A mark goes into the plain version too, which then cannot do what a pragma asks.
                if marked(own(id)).next().is_some() {
                    skeleton.drop_hints();
                } else if *keeps_original {
                    skeleton.keep_original(builder, |trips, original, strips| {
                        self.gate(*id, trips, original, strips)
                    });
                }
                copies.extend(skeleton.split(builder, |_| self.choose(*id, own(id).len())).copies);
            }
        }
        for (id, way_in) in entries {
            builder.insert_before(way_in, || {
                builder.when(self.is_set(id, field!(Slot, watch)), Likely::Rarely, || {
                    self.tell("__forerun_enter", id, &[]);
                });
            });
        }
        for (id, shape) in shapes {
            let tested = if let Shape::Tested { header, is_body, .. } = *shape {
                builder.insert_before(if is_body { self.body } else { header.start() }, || {
                    let choice = self.choose(*id, own(id).len());
                    builder.write(
                        self.slot(*id),
                        field!(Slot, budget),
                        builder.sub(choice.budget, builder.number(1)),
                    );
                });
                true
            } else {
                false
            };
            for &(number, site) in own(id) {
                builder.insert_before(site.first, || match tested {
                    true => builder.when(self.is_recording(*id), Likely::Rarely, || {
                        self.send_by_call(number, site.first)
                    }),
                    false => self.send(number, site.first),
                });
            }
            for (number, site) in marked(own(id)) {
                for &access in [Some(&site.first), copies.get(&site.first)].into_iter().flatten() {
                    builder.insert_before(access, || self.mark(*id, number, access));
                }
            }
        }
    }

    fn slot(&self, id: LoopId) -> Pointer<Slot> {
        self.builder.element(self.slots, self.builder.number((self.first_loop + id) as u64))
    }

    /// Calls the recorder about a loop.
    fn tell(&self, name: &str, id: LoopId, more: &[Value]) {
        let about = [
            self.thread.value(),
            self.registration.value(),
            self.builder.number((self.first_loop + id) as u64),
        ];
        self.module.call_runtime(self.builder, name, &[&about, more].concat(), false);
    }

    fn count_entry(&self, id: LoopId) {
        let (builder, slot) = (self.builder, self.slot(id));
        let entries = builder.read(slot, field!(Slot, entries));
        builder.write(slot, field!(Slot, entries), builder.add(entries, builder.number(1)));
    }

    fn is_set(&self, id: LoopId, field: Field<Slot>) -> Value {
        self.builder.not(self.builder.is_zero(self.builder.read(self.slot(id), field)))
    }

    fn is_recording(&self, id: LoopId) -> Value {
        self.is_set(id, field!(Slot, recording))
    }

    /// Pays for an invocation in advance and runs the original, unless the recorder wants to hear of it.
    fn gate(&self, id: LoopId, trips: Option<Value>, original: Block, strips: Block) {
        let (builder, slot) = (self.builder, self.slot(id));
        let is_wanted = builder.or(self.is_recording(id), self.is_set(id, field!(Slot, watch)));
        let (unwanted, covered) = (builder.new_block(), builder.new_block());
        builder.branch(is_wanted, Likely::Rarely, strips, unwanted);
        builder.at_end(unwanted);
        let (budget, trips) = (builder.read(slot, field!(Slot, budget)), trips.expect("it is counted"));
        builder.branch(
            builder.compare(Predicate::LLVMIntSGE, budget, trips),
            Likely::NearlyAlways,
            covered,
            strips,
        );
        builder.at_end(covered);
        builder.write(slot, field!(Slot, budget), builder.sub(budget, trips));
        builder.jump(original);
    }

    fn choose(&self, id: LoopId, sites: usize) -> Choice {
        let builder = self.builder;
        let counter = builder.address_of(self.slot(id), field!(Slot, budget));
        let budget = builder.variable(builder.word);
        builder.set(budget, builder.load_word(counter, 0));
        builder.when(builder.not(builder.is_positive(builder.get(budget))), Likely::Rarely, || {
            self.tell("__forerun_tick", id, &[builder.number(sites as u64)]);
            builder.set(budget, builder.at_least_one(builder.load_word(counter, 0)));
        });
        Choice {
            counter: Some(counter),
            budget: builder.get(budget),
            special: (self.is_recording(id), Likely::Rarely),
        }
    }

    fn address(&self, access: Value) -> Value {
        self.builder.to_word(access.access().expect("a site is an access").0)
    }

    fn send(&self, site: usize, access: Value) {
        let tag = self.builder.number(Kind::Access.tag() + (self.first_site + site) as u64);
        send::record(self.module, self.builder, self.thread, self.registration, tag, self.address(access));
    }

    /// The same with less code, for a site that seldom sends.
    fn send_by_call(&self, site: usize, access: Value) {
        send::access_by_call(
            self.module,
            self.builder,
            self.thread,
            self.registration,
            self.first_site + site,
            self.address(access),
        );
    }

    fn mark(&self, id: LoopId, site: usize, access: Value) {
        let (builder, address) = (self.builder, self.address(access));
        let hash = builder.mul(address, builder.number(abi::MARK_FACTOR));
        let below = builder.read(self.slot(id), field!(Slot, mark_below));
        builder.when(builder.compare(Predicate::LLVMIntULT, hash, below), Likely::Rarely, || {
            self.tell("__forerun_mark", id, &[builder.number((self.first_site + site) as u64), address]);
        });
    }
}
