//! Tells the runtime of each allocation: in stage 1 to learn which are worth huge pages, and in stage 2 to advise those.
//! `forerun_runtime::allocation` is the contract.
//!
//! Calls are numbered first and tagged, so that copies of a loop keep their numbers. The hooks go in last, so that no
//! analysis sees them.

use std::collections::HashMap;
use std::ffi::CStr;
use std::hash::Hasher;

use fnv::FnvHasher;
use forerun_profile::plan::Plan;
use forerun_profile::program::Allocation;
use forerun_runtime::allocation::{self, ADVISED, FILLS_HEAP, KEEPS_HEAP_WHOLE, MAPS, SWEPT, ZEROED};

use crate::descriptor::words;
use crate::identity::file_name;
use crate::ir::{Builder, Function, Opcode, Value, Word};
use crate::sites::locate;
use crate::unit::Unit;

const TAG: &CStr = c"forerun-allocation";
const ADVICE_TAG: &CStr = c"forerun-advice";

/// An allocator: the start of its name, the arguments whose product is the size, and its site's flags.
type Allocator = (&'static str, &'static [usize], u64);

const ALLOCATORS: [Allocator; 11] = [
    ("malloc", &[0], 0),
    ("valloc", &[0], 0),
    ("calloc", &[0, 1], ZEROED),
    ("realloc", &[1], 0),
    ("reallocarray", &[1, 2], 0),
    ("aligned_alloc", &[1], 0),
    ("memalign", &[1], 0),
    ("posix_memalign", &[2], 0),
    ("mmap", &[1], ZEROED | MAPS),
    ("_Znwm", &[0], 0),
    ("_Znam", &[0], 0),
];
/// What jemalloc and mimalloc put before those names, where they do not replace the C library's.
const PREFIXES: [&str; 2] = ["je_", "mi_"];

/// What a number stands for.
#[derive(Clone, Copy)]
enum Source {
    Allocator(Allocator),
    /// A call that may return what an allocator has just returned.
    Wrapper,
    Array(Value, u64),
}

impl Source {
    fn flags(self) -> u64 {
        match self {
            Self::Allocator((.., flags)) => flags,
            Self::Wrapper => 0,
            Self::Array(..) => ZEROED,
        }
    }
}

/// A module's allocation sites.
pub struct Allocations(Vec<(Allocation, Source)>);

fn allocator(call: Value) -> Option<Allocator> {
    let name = call.callee()?.value().name();
    let name =
        PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name).trim_end_matches("64");
    // `new` has overloads for alignment and for not throwing.
    let is_named = |known: &str| {
        name == known
            || name
                .strip_prefix(known)
                .is_some_and(|rest| rest.starts_with("St11align") || rest.starts_with("RKSt9nothrow"))
    };
    let found @ (name, sizes, flags) = ALLOCATORS.into_iter().find(|it| is_named(it.0))?;
    let arguments = call.call_arguments();
    let is_number = |index: &usize| arguments.get(*index).is_some_and(|it| it.ty().bits().is_some());
    let gives_pointer = if name == "posix_memalign" {
        arguments.first()?.ty().is_pointer() && call.ty().bits().is_some()
    } else {
        call.ty().is_pointer()
    };
    (gives_pointer && sizes.iter().all(is_number) && (flags & MAPS == 0 || is_number(&3))).then_some(found)
}

/// Whether a call may be of a function such as `xmalloc`: it takes a size and gives a pointer.
fn may_wrap(call: Value, depth: u32) -> bool {
    let passes_on = |callee: Function| {
        callee.instructions().any(|it| allocator(it).is_some() || (depth > 0 && may_wrap(it, depth - 1)))
    };
    call.is_call()
        && call.ty().is_pointer()
        && call.may_write()
        && !call.calls("llvm.")
        && call.assembly().is_none()
        && call.call_arguments().iter().any(|it| it.ty().bits().is_some_and(|bits| bits >= 32))
        && call.callee().filter(|it| it.is_emitted()).is_none_or(passes_on)
}

/// Whether a call's result is returned at once. A hook would keep such a call from becoming a jump.
fn is_returned(call: Value) -> bool {
    let returns = |it: &Value| it.is(Opcode::LLVMRet);
    call.users()
        .iter()
        .any(|user| returns(user) || (user.is(Opcode::LLVMPHI) && user.users().iter().any(returns)))
}

impl Allocations {
    /// Numbers the sites. Call it before anything else changes the module.
    pub fn find(unit: &Unit) -> Self {
        let mut sites = Vec::new();
        let mut add = |owner: Value, number: usize, at: Value, source: Source| {
            let (function, mut hasher) = (owner.name(), FnvHasher::default());
            let unit = if owner.is_local() { file_name(&unit.source) } else { String::new() };
            hasher.write(format!("{function} {unit} {number}").as_bytes());
            // A number that JSON's readers keep exactly.
            let key = (hasher.finish() >> 13).max(1) << 1 | source.flags() & ZEROED;
            sites.push((Allocation { key, function, location: locate(at) }, source));
            sites.len() - 1
        };
        for &function in &unit.functions {
            let source = |call: Value| match allocator(call) {
                _ if call.is_must_tail() || call.is(Opcode::LLVMCallBr) => None,
                Some(allocator) => Some((call, Source::Allocator(allocator))),
                None => (may_wrap(call, 2) && !is_returned(call)).then_some((call, Source::Wrapper)),
            };
            for (number, (call, source)) in function.instructions().filter_map(source).enumerate() {
                call.set_tag(TAG, add(function.value(), number, call, source));
            }
            function.instructions().filter(|it| is_advice(*it)).for_each(|call| call.set_tag(ADVICE_TAG, 0));
        }
        for (array, bytes) in
            unit.module.zeroed_variables().into_iter().filter(|it| it.1 >= allocation::LARGE_IN_TRAINING)
        {
            add(array, 0, array, Source::Array(array, bytes));
        }
        Self(sites)
    }

    pub fn describe(&self) -> Vec<Allocation> {
        self.0.iter().map(|(described, _)| described.clone()).collect()
    }

    /// Writes the hooks of stage 1 or, given a plan, of stage 2. Gives the functions that changed.
    pub fn hook(&self, unit: &Unit, plan: Option<&Plan>) -> Vec<Function> {
        let memory = plan.and_then(|plan| plan.memory.as_ref());
        let heap_flags =
            u64::from(plan.is_some_and(|plan| plan.drivers().next().is_some())) * KEEPS_HEAP_WHOLE;
        let (module, verb) = (unit.module, if memory.is_some() { "advise" } else { "note" });
        let planned: HashMap<_, _> =
            memory.iter().flat_map(|it| &it.allocations).map(|it| (it.site.key, it)).collect();
        // What a wrapper returns comes from an allocator that the plan may not name.
        let has_wrappers = planned.values().any(|it| it.is_wrapper);
        let words = |number: usize| {
            let (Allocation { key, .. }, source) = self.0.get(number)?;
            let planned = planned.get(key);
            let is_wanted = memory.is_none()
                || planned.is_some()
                || (has_wrappers && matches!(source, Source::Allocator(_)));
            let advice = planned.map_or(0, |it| {
                u64::from(it.large) * ADVISED + u64::from(it.heap) * FILLS_HEAP + u64::from(it.swept) * SWEPT
            });
            let flags = source.flags() | heap_flags | advice;
            is_wanted
                .then(|| (words!(forerun_runtime::allocation::Site { key: *key, flags: flags }), *source))
        };
        for (site, source) in (0..self.0.len()).filter_map(words) {
            if let Source::Array(array, bytes) = source {
                let array = module
                    .structure(&[&site[..], &[Word::Address(array), Word::Number(bytes)]].concat(), true);
                module.call_at_start(&format!("__forerun_{verb}_array"), array);
            }
        }
        let mut changed = Vec::new();
        for function in module.functions() {
            let (builder, calls) =
                (Builder::new(function), Vec::from_iter(function.instructions().filter(|it| it.is_call())));
            for call in calls {
                let arguments = call.call_arguments();
                let word = |value: Value| {
                    if value.ty().is_pointer() {
                        builder.to_word(value)
                    } else {
                        builder.resize(value, builder.word, false)
                    }
                };
                if memory.is_some() && call.tag(ADVICE_TAG).is_some() {
                    builder.before(call);
                    module.call_directly(
                        &builder,
                        "__forerun_note_advice",
                        &Vec::from_iter(arguments.iter().copied().map(word)),
                    );
                    changed.push(function);
                }
                let Some(((site, source), place)) =
                    call.tag(TAG).and_then(words).and_then(|it| Some((it, call.behind_call()?)))
                else {
                    continue;
                };
                builder.before(place);
                let site = module.structure(&site, true);
                changed.push(function);
                let Source::Allocator((name, sizes, flags)) = source else {
                    module.call_directly(&builder, &format!("__forerun_{verb}_wrapper"), &[site, word(call)]);
                    continue;
                };
                let start = match name {
                    "posix_memalign" => builder.select(
                        builder.is_zero(call),
                        builder.load_word(arguments[0], 0),
                        builder.number(0),
                    ),
                    _ => word(call),
                };
                let bytes = sizes
                    .iter()
                    .fold(builder.number(1), |product, &index| builder.mul(product, word(arguments[index])));
                let map_flags = if flags & MAPS == 0 { builder.number(0) } else { word(arguments[3]) };
                module.call_directly(
                    &builder,
                    &format!("__forerun_{verb}_allocation"),
                    &[site, start, bytes, map_flags],
                );
            }
        }
        changed
    }
}

fn is_advice(call: Value) -> bool {
    let is_word = |it: &Value| it.ty().is_pointer() || it.ty().bits().is_some();
    call.callee().is_some_and(|callee| matches!(&*callee.value().name(), "madvise" | "posix_madvise"))
        && call.call_arguments().len() == 3
        && call.call_arguments().iter().all(is_word)
}
