//! Turns the numbers in a process's records into functions, loops and sites.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use forerun_runtime::record::format::{Description, chunk};

use super::file::{Damage, Located, RawFile};
use super::whole::Whole;
use crate::call_graph::Name;
use crate::callees::Callees;
use crate::program::{Function, Module};

/// What the pass said of one translation unit: its loops or, for a call graph, its functions.
#[derive(Default)]
pub struct Unit {
    /// A hash of its description.
    pub key: u64,
    /// A hash of its code alone.
    pub code: u64,
    pub module: Module,
    pub callees: Vec<Name>,
    /// For each loop, its function and its number there.
    loops: Vec<(u32, u32)>,
    /// For each site, its number in its function and its loop's number in the unit.
    sites: Vec<(u32, u32)>,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Unit {
    fn of_loops(key: u64, module: Module) -> Result<Self, Damage> {
        let (mut loops, mut sites) = (Vec::new(), Vec::new());
        for (number, function) in (0..).zip(&module.functions) {
            if !is_consistent(function) {
                return Err(Damage::Invalid(format!(
                    "{} refers to a loop or site that it lacks",
                    function.id.name
                )));
            }
            sites
                .extend((0..).zip(&function.sites).map(|(at, site)| (at, loops.len() as u32 + site.in_loop)));
            loops.extend((0..function.loops.len() as u32).map(|at| (number, at)));
        }
        let code = hash(module.functions.iter().map(|function| &function.id).collect::<Vec<_>>());
        Ok(Self { key, code, module, loops, sites, ..Self::default() })
    }

    fn of_callees(key: u64, Callees { source, hash, functions }: Callees) -> Self {
        let (module, callees) =
            (Module { source, ..Module::default() }, functions.into_iter().map(Arc::new).collect());
        Self { key, code: hash, module, callees, ..Self::default() }
    }
}

/// Whether every number in a description leads somewhere, so that its users may index with them.
fn is_consistent(function: &Function) -> bool {
    let is_loop = |number: u32| (number as usize) < function.loops.len();
    let is_site = |number: &u32| (*number as usize) < function.sites.len();
    let of_calls = function.calls.iter().flat_map(|call| &call.ways).map(|way| &way.scouting);
    let mut scoutings =
        function.sites.iter().flat_map(|site| &site.scouting).chain(&function.result).chain(of_calls);
    scoutings.all(|way| {
        way.in_loop.is_none_or(is_loop)
            && way.inner.iter().all(|it| is_loop(it.0))
            && way.feeders.iter().all(is_site)
    }) && function.calls.iter().all(|call| call.in_loop.is_none_or(is_loop))
        && (0..).zip(&function.loops).all(|(number, each)| each.parent.is_none_or(|parent| parent < number))
        && function.sites.iter().all(|site| {
            is_loop(site.in_loop)
                && site
                    .look_aheads
                    .iter()
                    .all(|ahead| is_loop(ahead.in_loop) && ahead.feeders.iter().all(is_site))
        })
}

/// Parses each description once, however many files hold it.
#[derive(Default)]
pub struct Descriptions(Mutex<HashMap<u64, Arc<Unit>>>);

/// A unit in one process.
pub struct Loaded {
    pub unit: Arc<Unit>,
    pub start: Description,
    /// The path of the program or library.
    pub object: String,
}

impl Descriptions {
    /// The unit that a chunk describes, if it is of that kind.
    pub fn load(&self, file: &RawFile, located: Located) -> Result<Option<Loaded>, Damage> {
        let kind = located.chunk.kind;
        if kind != chunk::LOOPS && kind != chunk::FUNCTIONS {
            return Ok(None);
        }
        let bytes = file.contents(located)?;
        let garbled = || Damage::Garbled(located.offset);
        let (start, rest) = bytes.split_first_chunk().ok_or_else(garbled)?;
        let start = Description::from_bytes(start);
        let (object, json) = rest.split_at_checked(start.path_length as usize).ok_or_else(garbled)?;
        let key = hash((kind, json));
        let invalid = |cause: serde_json::Error| Damage::Invalid(format!("in a description, {cause}"));
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let unit = match known.get(&key) {
            Some(unit) => unit.clone(),
            None if kind == chunk::LOOPS => {
                Unit::of_loops(key, serde_json::from_slice(json).map_err(invalid)?)?.into()
            }
            None => Unit::of_callees(key, serde_json::from_slice(json).map_err(invalid)?).into(),
        };
        known.insert(key, unit.clone());
        Ok(Some(Loaded { unit, start, object: String::from_utf8_lossy(object).into_owned() }))
    }
}

/// The units of one process, by their first numbers.
#[derive(Default)]
pub struct Layout {
    by_loop: BTreeMap<u64, Arc<Unit>>,
    by_site: BTreeMap<u64, (u64, Arc<Unit>)>,
}

/// A site's place in its function, and its loop's number in the process.
#[derive(Clone, Copy)]
pub struct SitePlace {
    pub in_function: u32,
    pub in_loop: u32,
}

/// Finds sites for an analysis. A running process may still be adding to its layout.
pub trait Sites: Send + Sync {
    fn site(&self, number: u32) -> Option<SitePlace>;

    /// Where all of a site's accesses in a thread go, if it sends them all.
    fn whole(&self, _number: u32, _thread: u64) -> Option<Whole> {
        None
    }
}

impl Layout {
    pub fn add(&mut self, Loaded { unit, start, .. }: Loaded) {
        if !unit.loops.is_empty() {
            self.by_loop.insert(start.first_loop, unit.clone());
        }
        if !unit.sites.is_empty() || !unit.callees.is_empty() {
            self.by_site.insert(start.first_site, (start.first_loop, unit));
        }
    }

    /// A loop's function, and its number there.
    pub fn find_loop(&self, number: u32) -> Option<(&Function, u32)> {
        let (first, unit) = self.by_loop.range(..=u64::from(number)).next_back()?;
        let &(function, in_function) = unit.loops.get((u64::from(number) - first) as usize)?;
        Some((&unit.module.functions[function as usize], in_function))
    }

    /// A site's function, and its number there.
    pub fn find_site(&self, number: u32) -> Option<(&Function, u32)> {
        let place = self.site(number)?;
        let (function, _) = self.find_loop(place.in_loop)?;
        ((place.in_function as usize) < function.sites.len()).then_some((function, place.in_function))
    }

    pub fn callee(&self, number: u32) -> Option<Name> {
        let (first, (_, unit)) = self.by_site.range(..=u64::from(number)).next_back()?;
        unit.callees.get((u64::from(number) - first) as usize).cloned()
    }
}

impl Sites for Layout {
    fn site(&self, number: u32) -> Option<SitePlace> {
        let (first, (first_loop, unit)) = self.by_site.range(..=u64::from(number)).next_back()?;
        let &(in_function, in_unit) = unit.sites.get((u64::from(number) - first) as usize)?;
        Some(SitePlace { in_function, in_loop: u32::try_from(*first_loop).ok()?.checked_add(in_unit)? })
    }
}
