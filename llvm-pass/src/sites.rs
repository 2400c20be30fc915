//! Finds a function's sites, and describes them and its loops for the planner.

use std::collections::HashMap;

use forerun_profile::program::{self, Location, LookAhead, Motion};

use crate::facts::{Facts, around, base_of};
use crate::ir::{Function, Opcode, Step, Value};
use crate::look_ahead::{self, Children, Reach};
use crate::loops::{self, LoopId, Loops};

/// Accesses this close to a site's bytes join it. Farther ones are sampled apart, in case they are rare.
const NEIGHBOURING: i64 = 64;
/// A site grows no wider than this.
const WIDEST: i64 = 512;
/// A look-ahead is sought in a site's own loop and in this many around it.
const OUTER_LOOPS: usize = 2;
/// Each site outside loops costs stage 1 a test in every call, and a look-up has few.
const SITES_OUTSIDE_LOOPS: usize = 6;
/// A limit on a site's span that is larger than this says nothing.
const TELLING_FOOTPRINT: u64 = 1 << 24;

/// A site: its description, and the access that stands for it.
pub struct Site {
    pub first: Value,
    pub address: Value,
    pub description: program::Site,
}

/// The sites among `accesses`, which [`loops::accesses`] listed before the loops were simplified.
///
/// Those outside any loop come last. Their loop is the function's body, which is numbered after the real ones.
pub fn find(function: Function, loops: &Loops, accesses: &[Value]) -> Vec<Site> {
    let numbers: HashMap<_, u32> = accesses.iter().copied().zip(0..).collect();
    let mut sites: Vec<Site> = Vec::new();
    let mut site_of = HashMap::new();
    let mut by_base: HashMap<(LoopId, Value), Vec<usize>> = HashMap::new();
    let outermost = loops.all.iter().filter(|a_loop| a_loop.parent.is_none());
    let (body, mut room) = (loops.all.len(), SITES_OUTSIDE_LOOPS);
    let outside =
        function.blocks().filter(|&block| loops.of(block).is_none()).flat_map(|block| block.instructions());
    for access in outermost.flat_map(|a_loop| a_loop.instructions()).chain(outside) {
        let (Some((address, size)), Some(&number), Some(block)) =
            (access.ordinary_access(), numbers.get(&access), access.block())
        else {
            continue;
        };
        let in_loop = loops.of(block).unwrap_or(body);
        let is_dull =
            if in_loop == body { !is_looked_up(address) } else { stands_still(loops, in_loop, address) };
        if access.has_metadata("nosanitize") || is_dull {
            continue;
        }
        let (root, least, most) = around(address);
        let neighbours = by_base.entry((in_loop, base_of(root))).or_default();
        let joined = neighbours.iter().rev().take(16).find_map(|&index| {
            let site = &sites[index];
            let (its_root, its_offset) = site.address.without_constant_offsets();
            let chosen_field =
                (its_root == root).then(|| (least.wrapping_sub(its_offset), most.wrapping_sub(its_offset)));
            let (first, last) =
                loops.analyses.difference(address, site.address).map(|it| (it, it)).or(chosen_field)?;
            [first, last].iter().all(|it| it.unsigned_abs() <= WIDEST as u64).then_some(())?;
            let (start, end) = site.description.extent;
            let extent = (start.min(first), end.max(last + size as i64));
            let near =
                last <= end + NEIGHBOURING && start - NEIGHBOURING <= first && extent.1 - extent.0 <= WIDEST;
            (near && loops.analyses.dominates(site.first.block()?, block)).then_some((index, extent))
        });
        if joined.is_none() && in_loop == body {
            let Some(left) = room.checked_sub(1) else { continue };
            room = left;
        }
        let (index, extent) = joined.unwrap_or_else(|| {
            let location = locate(access);
            let description = program::Site {
                in_loop: in_loop as u32,
                access: number,
                location,
                called_from: called_from(access),
                ..Default::default()
            };
            neighbours.push(sites.len());
            sites.push(Site { first: access, address, description });
            (sites.len() - 1, (0, (size as i64).min(WIDEST)))
        });
        let description = &mut sites[index].description;
        description.extent = extent;
        description.writes |= !access.is(Opcode::LLVMLoad);

        site_of.insert(access, index as u32);
    }
    let facts = Facts::new(loops);
    for site in sites.iter_mut().filter(|site| site.description.in_loop as LoopId != body) {
        include_what_calls_read(site, loops);
        describe_motion(site, &facts, &site_of);
    }
    sites
}

/// The instruction that tells where an access stands. One that LLVM merged from several has no line, but a neighbour has.
pub fn landmark(access: Value) -> Value {
    let address = access.access().map(|(address, _)| address).filter(|address| address.block().is_some());
    let following = std::iter::successors(access.next(), |instruction| instruction.next());
    // Loads that were merged from two branches have no line, but the addresses that they choose between do.
    let chosen = address.into_iter().filter(|it| it.is(Opcode::LLVMPHI) || it.is(Opcode::LLVMSelect));
    let merged = chosen.flat_map(Value::operands).filter(|it| it.ty().is_pointer() && it.opcode().is_some());
    [access]
        .into_iter()
        .chain(address)
        .chain(merged)
        .chain(following)
        .find(|it| it.location().1 > 0)
        .unwrap_or(access)
}

pub fn locate(access: Value) -> Location {
    match landmark(access).location() {
        (_, 0, _) => Location::default(),
        (file, line, column) => Location { file, line, column },
    }
}

/// Where the user's own code leads to an instruction that was inlined: the first call outside any header or, for one
/// that stands there itself, the last call.
fn called_from(instruction: Value) -> Option<Location> {
    let calls = landmark(instruction).inlined_at().into_iter().filter(|(_, line, _)| *line > 0);
    let calls: Vec<_> = calls.map(|(file, line, column)| Location { file, line, column }).collect();
    let first_outside =
        calls.iter().find(|it| !it.is_in_a_header()).filter(|_| locate(instruction).is_in_a_header());
    first_outside.or(calls.last()).cloned()
}

/// Whether an address outside loops is one that the function has found: by an index, or along pointers. Fields of its
/// arguments, and of what those point to, are more often in the cache than not.
fn is_looked_up(address: Value) -> bool {
    let (root, ..) = around(address);
    let is_found = match root.opcode() {
        Some(Opcode::LLVMLoad) => {
            around(root.operand(0)).0.opcode().is_some_and(|it| it != Opcode::LLVMAlloca)
        }
        Some(Opcode::LLVMGetElementPtr | Opcode::LLVMPHI | Opcode::LLVMIntToPtr) => true,
        _ => false,
    };
    is_found && !base_of(root).is(Opcode::LLVMAlloca)
}

/// Whether an address is the same in every iteration of every loop around it.
fn stands_still(loops: &Loops, in_loop: LoopId, address: Value) -> bool {
    let (root, _) = address.without_constant_offsets();
    let fixed = root.is_constant() || root.is(Opcode::LLVMAlloca);
    let moves = |id: LoopId| {
        let a_loop = &loops.all[id];
        a_loop.is_body || loops.analyses.step(address, a_loop.header) != Some(Step::Constant(0))
    };
    fixed || !loops.outward(in_loop).any(moves)
}

/// A call that is given the object, such as a tree iterator's increment, most likely reads its first fields.
fn include_what_calls_read(site: &mut Site, loops: &Loops) {
    let (object, offset) = site.address.without_constant_offsets();
    let in_loop = site.description.in_loop as LoopId;
    let reads = |call: Value| {
        call.is_call() && call.touches_memory() && !call.calls("llvm.") && loops.computes(in_loop, call)
    };
    if (1..=NEIGHBOURING).contains(&offset)
        && object.opcode().is_some()
        && object.users().into_iter().any(reads)
    {
        site.description.extent.0 = site.description.extent.0.min(-offset);
    }
}

fn describe_motion(site: &mut Site, facts: &Facts, site_of: &HashMap<Value, u32>) {
    let loops = facts.loops;
    let own = site.description.in_loop as LoopId;
    let look_aheads = loops.outward(own).take(1 + OUTER_LOOPS).filter_map(|id| {
        let inner = (loops.all[own].parent == Some(id)).then_some(own);
        let way = look_ahead::find(facts, site.address, id, Reach::WithinInvocation, inner)?;
        let past_end =
            look_ahead::find(facts, site.address, id, Reach::PastEnd, inner).is_some_and(|it| it.is_safe());
        let mut feeders: Vec<_> = way
            .needed()
            .filter(|it| it.reads())
            .filter_map(|load| site_of.get(&load.source).copied())
            .collect();
        feeders.sort_unstable();
        feeders.dedup();
        Some(LookAhead {
            in_loop: id as u32,
            depth: way.motion().depth,
            feeders,
            could_fault: !way.is_safe(),
            past_end,
            instructions: way.instructions(),
            unguarded: way.is_unguarded(),
            skips: way.motion().skips,
        })
    });
    let description = &mut site.description;
    description.look_aheads = look_aheads.collect();
    description.children = Children::find(facts, site.address, own).map(|it| it.instructions());
    let computable = description
        .look_aheads
        .iter()
        .any(|it| it.in_loop == description.in_loop && !it.could_fault && !it.skips);
    let step = (!loops.all[own].is_body).then(|| loops.analyses.step(site.address, loops.all[own].header));
    description.motion = match step.flatten() {
        Some(Step::Constant(bytes)) => Motion::Stride(bytes),
        Some(Step::Invariant) => Motion::InvariantStride,
        None if computable => Motion::Other,
        None => Motion::Chased,
    };
    // A span bounds the footprint only while the base stays put.
    let base = base_of(site.address);
    let base = if base.is_simple_load() && !loops.all[own].is_body { base.operand(0) } else { base };
    let recursive = loops.outward(own).any(|id| loops.all[id].is_body);
    if base.is_constant() || (!recursive && !loops.outward(own).any(|id| loops.computes(id, base))) {
        let span = loops
            .analyses
            .span(site.address)
            .saturating_add((description.extent.1 - description.extent.0) as u64);
        let walks_its_argument = !base.is_constant() && matches!(description.motion, Motion::Stride(_));
        description.footprint = (span <= TELLING_FOOTPRINT && !walks_its_argument).then_some(span);
    }
}

/// Where a loop stands in the user's own code. The calls of a function stand where it reads its counter.
fn place_of_loop(loops: &Loops, a_loop: &loops::Loop) -> Location {
    if let Some(counter) = loops.counter.filter(|_| a_loop.is_body) {
        return locate(counter.load);
    }
    let end = a_loop.form.map_or(a_loop.header.start(), |(_, latch)| latch.terminator());
    let marker = if locate(end).line > 0 { end } else { a_loop.header.start() };
    Some(locate(marker))
        .filter(|it| !it.is_in_a_header())
        .or_else(|| called_from(marker))
        .unwrap_or_else(|| locate(marker))
}

/// Describes the loops.
pub fn describe_loops(loops: &Loops) -> Vec<program::Loop> {
    let describe = |(id, a_loop): (LoopId, &loops::Loop)| {
        let own_blocks = || a_loop.blocks.iter().filter(move |&&block| loops.of(block) == Some(id));
        let own = || own_blocks().flat_map(|block| block.instructions());
        let whole_function = a_loop.is_body || a_loop.recurses;
        program::Loop {
            parent: a_loop.parent.map(|parent| parent as u32),
            location: place_of_loop(loops, a_loop),
            body: false,
            releases: a_loop.is_body || a_loop.instructions().any(Value::may_release),
            recursion: a_loop.is_body,
            recurses: a_loop.recurses,
            instructions: own().filter(|instruction| !instruction.is(Opcode::LLVMPHI)).count() as u32,
            relaxed_arithmetic: a_loop.instructions().any(Value::is_relaxed_arithmetic),
            hand_prefetched: own().any(|call| call.calls("llvm.prefetch")),
            unclonable: if whole_function {
                !loops::can_delegate(a_loop.header.function())
            } else {
                a_loop.form.is_none()
            },
        }
    };
    loops.all.iter().enumerate().map(describe).collect()
}

/// Describes what lies outside a function's loops.
pub fn describe_body(function: Function, loops: &Loops) -> program::Loop {
    let outside = || {
        function.blocks().filter(|&block| loops.of(block).is_none()).flat_map(|block| block.instructions())
    };
    program::Loop {
        body: true,
        unclonable: true,
        instructions: outside().count() as u32,
        hand_prefetched: outside().any(|call| call.calls("llvm.prefetch")),
        ..program::Loop::default()
    }
}
