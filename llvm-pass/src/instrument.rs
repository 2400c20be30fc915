//! Stage 1: has each loop count its iterations and, when the recorder says so, send its addresses.
//!
//! This is bursty tracing (Hirzel and Chilimbi). An innermost loop gets a recording twin, so that
//! between bursts it runs as it always did. `forerun_runtime::record::abi` is the contract.

use std::collections::HashMap;
use std::mem::offset_of;
use std::path::Path;

use forerun_profile::program::{self, Motion};
use forerun_runtime::record::abi::{self, Slot};

use crate::ir::{Block, Builder, Function, Likely, Module, Predicate, Value, Word};
use crate::loops::{self, LoopId, Loops};
use crate::pass::Unit;
use crate::sites::{self, Site};
use crate::strips::{Choice, Outline};
use crate::{callgraph, identity, send};

/// Each marked site costs a multiplication in every iteration, and few loops chase more pointers than this.
const MARKED_SITES: usize = 4;

/// Instruments a module, and gives the functions that it changed.
pub fn run(unit: &Unit, folder: &Path) -> Vec<Function> {
    let calls = callgraph::Marked::find(unit.module);
    let mut changed = instrument_loops(unit, folder);
    changed.extend(calls.map(|calls| calls.expand(unit, folder)).unwrap_or_default());
    changed
}

fn instrument_loops(unit: &Unit, folder: &Path) -> Vec<Function> {
    let module = unit.module;
    let working_folder = std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned();
    let mut description =
        program::Module { source: unit.source.clone(), folder: working_folder, functions: Vec::new() };
    let registration = module.structure(&[Word::Number(0); size_of::<abi::Module>() / 8], false);
    let (mut changed, mut first_loop, mut first_site) = (Vec::new(), 0, 0);
    for &function in &unit.functions {
        if !function.has_loop() && !unit.recursions.contains_key(&function) {
            continue;
        }
        let (id, build) = (identity::identify(function, &unit.source), identity::build(function, unit.level));
        let accesses = loops::accesses(function);
        let loops = Loops::new(function, &unit.recursions, unit.manager);
        let sites = sites::find(&loops, &accesses);
        if sites.is_empty() || first_loop + loops.all.len() > abi::MODULE_LOOPS {
            continue;
        }
        let described = program::Function {
            id,
            build,
            source: identity::file_name(&unit.source),
            loops: sites::describe_loops(&loops),
            sites: sites.iter().map(|site| site.description.clone()).collect(),
        };
        let shapes = shapes(&loops, &sites);
        drop(loops);
        let builder = Builder::new(function);
        let recorder = Recorder::new(module, &builder, function, registration, first_loop, first_site);
        recorder.instrument(&shapes, &sites);
        builder.finish(unit.manager);
        (first_loop, first_site) = (first_loop + described.loops.len(), first_site + sites.len());
        description.functions.push(described);
        changed.push(function);
    }
    let json = serde_json::to_vec(&description).expect("a description has only string keys");
    registration.replace_global(send::describe(
        module,
        "__forerun_register",
        first_loop,
        first_site,
        &json,
        folder,
    ));
    changed
}

/// How a loop is instrumented.
enum Shape {
    /// It gets a recording twin.
    Twinned(Outline),
    /// Its header counts, and each site asks whether to send. The preheader's branch enters it.
    Tested { header: Block, way_in: Option<Value>, is_recursion: bool },
}

/// The loops that hold a site at any depth.
fn shapes(loops: &Loops, sites: &[Site]) -> Vec<(LoopId, Shape)> {
    let mut wanted = vec![false; loops.all.len()];
    sites
        .iter()
        .flat_map(|site| loops.outward(site.description.in_loop as LoopId))
        .for_each(|id| wanted[id] = true);
    let shape = |id: LoopId| {
        let a_loop = &loops.all[id];
        let outline = (a_loop.is_innermost && !a_loop.recurses).then(|| Outline::new(loops, id)).flatten();
        let (header, way_in) = (a_loop.header, a_loop.form.map(|(preheader, _)| preheader.terminator()));
        (
            id,
            outline
                .map_or(Shape::Tested { header, way_in, is_recursion: a_loop.is_recursion }, Shape::Twinned),
        )
    };
    (0..loops.all.len()).filter(|&id| wanted[id]).map(shape).collect()
}

/// Writes one function's calls to the recorder.
struct Recorder<'a> {
    module: &'a Module,
    builder: &'a Builder,
    registration: Value,
    /// The numbers, in the module, of the function's first loop and first site.
    first_loop: usize,
    first_site: usize,
    thread: Value,
    /// The module's first slot.
    slots: Value,
    /// Where the function's own code starts.
    body: Value,
}

impl<'a> Recorder<'a> {
    fn new(
        module: &'a Module,
        builder: &'a Builder,
        function: Function,
        registration: Value,
        first_loop: usize,
        first_site: usize,
    ) -> Self {
        let body = function.gather_locals();
        let (thread, slots) = builder.insert_before(body, || {
            let thread = send::thread(module, builder);
            let first = builder.load_word(registration, offset_of!(abi::Module, first_loop));
            let bytes = builder.mul(first, builder.number(size_of::<Slot>() as u64));
            (thread, builder.offset(builder.field(thread, abi::SLOTS_OFFSET), bytes))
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
        // Twins come first, while their blocks are as they were found. Entries are counted on the way in.
        let entries: Vec<_> = shapes
            .iter()
            .filter_map(|(id, shape)| match shape {
                Shape::Twinned(outline) => Some((*id, outline.way_in)),
                Shape::Tested { way_in, .. } => Some((*id, (*way_in)?)),
            })
            .collect();
        let mut twins = HashMap::new();
        for (id, shape) in shapes {
            if let Shape::Twinned(outline) = shape {
                // A mark goes into the plain twin too, which then cannot do what a pragma asks.
                if own(id).iter().any(|(_, site)| site.description.motion == Motion::Chased) {
                    outline.drop_hints();
                }
                twins.extend(outline.split(builder, || self.choose(*id, own(id).len())).twins);
            }
        }
        for (id, way_in) in entries {
            builder.insert_before(way_in, || self.enter(id));
        }
        for (id, shape) in shapes {
            let tested = if let Shape::Tested { header, is_recursion, .. } = *shape {
                builder.insert_before(if is_recursion { self.body } else { header.start() }, || {
                    let choice = self.choose(*id, own(id).len());
                    builder.store_word(choice.counter, 0, builder.sub(choice.budget, builder.number(1)));
                });
                true
            } else {
                false
            };
            for &(number, site) in own(id) {
                builder.insert_before(site.first, || match tested {
                    true => {
                        builder.when(self.is_recording(*id), Likely::Rarely, || self.send(number, site.first))
                    }
                    false => self.send(number, site.first),
                });
            }
            let chased = own(id).iter().filter(|(_, site)| site.description.motion == Motion::Chased);
            for &(number, site) in
                chased.filter(|(_, site)| site.description.footprint.is_none()).take(MARKED_SITES)
            {
                for &access in [Some(&site.first), twins.get(&site.first)].into_iter().flatten() {
                    builder.insert_before(access, || self.mark(*id, number, access));
                }
            }
        }
    }

    fn slot(&self, id: LoopId) -> Value {
        self.builder.field(self.slots, (self.first_loop + id) * size_of::<Slot>())
    }

    /// Calls the recorder about a loop.
    fn tell(&self, name: &str, id: LoopId, more: &[Value]) {
        let about = [self.thread, self.registration, self.builder.number((self.first_loop + id) as u64)];
        self.module.call_runtime(self.builder, name, &[&about, more].concat(), false);
    }

    fn enter(&self, id: LoopId) {
        let (builder, slot) = (self.builder, self.slot(id));
        let entries = builder.load_word(slot, offset_of!(Slot, entries));
        builder.store_word(slot, offset_of!(Slot, entries), builder.add(entries, builder.number(1)));
        let watched = builder.not(builder.is_zero(builder.load_word(slot, offset_of!(Slot, watch))));
        builder.when(watched, Likely::Rarely, || self.tell("__forerun_enter", id, &[]));
    }

    fn is_recording(&self, id: LoopId) -> Value {
        self.builder
            .not(self.builder.is_zero(self.builder.load_word(self.slot(id), offset_of!(Slot, recording))))
    }

    fn choose(&self, id: LoopId, sites: usize) -> Choice {
        let builder = self.builder;
        let counter = builder.field(self.slot(id), offset_of!(Slot, budget));
        let budget = builder.variable(builder.word);
        builder.set(budget, builder.load_word(counter, 0));
        builder.when(builder.not(builder.is_positive(builder.get(budget))), Likely::Rarely, || {
            self.tell("__forerun_tick", id, &[builder.number(sites as u64)]);
            builder.set(budget, builder.at_least_one(builder.load_word(counter, 0)));
        });
        Choice { counter, budget: builder.get(budget), special: (self.is_recording(id), Likely::Rarely) }
    }

    fn address(&self, access: Value) -> Value {
        self.builder.to_word(access.access().expect("a site is an access").0)
    }

    fn send(&self, site: usize, access: Value) {
        let tag = self.builder.number(abi::ACCESS + (self.first_site + site) as u64);
        send::record(self.module, self.builder, self.thread, self.registration, tag, self.address(access));
    }

    fn mark(&self, id: LoopId, site: usize, access: Value) {
        let (builder, address) = (self.builder, self.address(access));
        let hash = builder.mul(address, builder.number(abi::MARK_FACTOR));
        let below = builder.load_word(self.slot(id), offset_of!(Slot, mark_below));
        builder.when(builder.compare(Predicate::LLVMIntULT, hash, below), Likely::Rarely, || {
            self.tell("__forerun_mark", id, &[builder.number((self.first_site + site) as u64), address]);
        });
    }
}
