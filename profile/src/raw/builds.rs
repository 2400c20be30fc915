//! Keeps profiles of an older build out.
//!
//! A file is stale if a later program or library at the same path has other code for one of its
//! source files. A rebuild that changes no code, such as for a comment, makes nothing stale.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forerun_runtime::record::format::{Header, chunk};
use forerun_runtime::sys::Errno;

use super::file::{Damage, ROOM_ADVICE, RawFile};
use super::layout::{Descriptions, Loaded, Unit};
use super::{list, summary};
use crate::program::Function;
use crate::samples::{FunctionSamples, Profile};

/// What a file's descriptions say.
pub struct Survey {
    units: Vec<Loaded>,
    lost_its_recorder: bool,
    /// Why its process could write no more.
    failure: Option<Errno>,
}

impl Survey {
    /// Checks a whole file, so that a damaged one has no say in which build is the newest.
    pub fn of(path: &Path, descriptions: &Descriptions) -> Result<Self, Damage> {
        let file = RawFile::open(path)?;
        let mut survey = Self {
            units: Vec::new(),
            lost_its_recorder: file.header.flags & Header::LIVE != 0,
            failure: file.header.failure(),
        };
        let mut has_records = false;
        for located in file.chunks() {
            let located = located?;
            survey.lost_its_recorder &= located.chunk.kind != chunk::SUMMARY;
            has_records |= [chunk::RECORDS, chunk::SUMMARY, chunk::RING].contains(&located.chunk.kind);
            match descriptions.load(&file, located)? {
                Some(loaded) => survey.units.push(loaded),
                None if located.chunk.is_mapped() => {}
                None => drop(file.contents(located)?),
            }
        }
        survey.lost_its_recorder &= !summary::path_beside(path).exists();
        match survey.failure {
            Some(cause) if !has_records && !summary::path_beside(path).exists() => Err(Damage::Lost(cause)),
            _ => Ok(survey),
        }
    }
}

/// A file, reduced to the numbers of its objects.
pub struct Surveyed {
    objects: Vec<usize>,
    lost_its_recorder: bool,
    failure: Option<Errno>,
}

/// One program or library with one set of descriptions.
struct Object {
    path: String,
    units: Vec<Arc<Unit>>,
    /// When its latest copy was built.
    built: u64,
    in_use: bool,
}

/// The distinct objects of all files.
#[derive(Default)]
pub struct Builds {
    objects: Vec<Object>,
    numbers: BTreeMap<(String, Vec<u64>), usize>,
}

/// An object's path, a source file, and whether the unit is a call graph's.
type Place<'a> = (&'a str, &'a str, bool);

impl Object {
    fn places(&self) -> impl Iterator<Item = (Place<'_>, u64)> {
        self.units
            .iter()
            .map(|unit| ((&*self.path, &*unit.module.source, !unit.callees.is_empty()), unit.code))
    }
}

impl Builds {
    pub fn add(&mut self, survey: Survey) -> Surveyed {
        let mut grouped = BTreeMap::<_, Vec<_>>::new();
        for Loaded { unit, start, object } in survey.units {
            grouped.entry((object, start.built)).or_default().push(unit);
        }
        let add = |((path, built), units): ((String, u64), Vec<Arc<Unit>>)| {
            let keys = units.iter().map(|unit| unit.key).collect();
            let number = *self.numbers.entry((path.clone(), keys)).or_insert(self.objects.len());
            if number == self.objects.len() {
                self.objects.push(Object { path, units, built, in_use: false });
            }
            self.objects[number].built = self.objects[number].built.max(built);
            number
        };
        Surveyed {
            objects: grouped.into_iter().map(add).collect(),
            lost_its_recorder: survey.lost_its_recorder,
            failure: survey.failure,
        }
    }

    /// The files that are not stale.
    pub fn choose<'a>(
        &mut self,
        files: Vec<(&'a PathBuf, Surveyed)>,
        warnings: &mut Vec<String>,
    ) -> Vec<&'a PathBuf> {
        let changes = self.changes();
        let (mut usable, mut cut_short) = (Vec::new(), Vec::new());
        let mut unwritten = BTreeMap::<_, Vec<_>>::new();
        let mut stale = BTreeMap::<_, Vec<_>>::new();
        for (path, file) in files {
            if let Some(change) = file.objects.iter().find_map(|&number| changes[number].as_ref()) {
                stale.entry(change).or_default().push(path);
                continue;
            }
            file.objects.iter().for_each(|&number| self.objects[number].in_use = true);
            usable.push(path);
            cut_short.extend(file.lost_its_recorder.then_some(path));
            if let Some(cause) = file.failure {
                unwritten.entry(cause.to_string()).or_default().push(path);
            }
        }
        for (change, paths) in stale {
            warnings.push(format!(
                "skipping {}, left from an older build of {change}; delete old profiles",
                list(&paths)
            ));
        }
        for (cause, paths) in unwritten {
            warnings.push(format!("the later records of {} were lost: {cause}; {ROOM_ADVICE}", list(&paths)));
        }
        if !cut_short.is_empty() {
            warnings.push(format!(
                "`forerun record` did not finish {}, so samples are missing",
                list(&cut_short)
            ));
        }
        warnings.extend(self.doubled_function());
        usable
    }

    /// For each object, how a later one differs.
    fn changes(&self) -> Vec<Option<String>> {
        let mut newest = BTreeMap::<Place, (u64, BTreeSet<u64>)>::new();
        for object in &self.objects {
            for (place, code) in object.places() {
                let (built, codes) = newest.entry(place).or_default();
                if object.built > *built {
                    (*built, *codes) = (object.built, BTreeSet::new());
                }
                codes.extend((object.built == *built).then_some(code));
            }
        }
        let change = |object: &Object| {
            let ((path, source, _), _) =
                object.places().find(|(place, code)| !newest[place].1.contains(code))?;
            Some(format!("{path} (the code of {source} has changed)"))
        };
        self.objects.iter().map(change).collect()
    }

    /// Different programs may have built one function in different ways. Each version is planned.
    fn doubled_function(&self) -> Option<String> {
        let mut versions = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
        for (object, unit, function) in self.functions_in_use() {
            let place = (&unit.module.source, &function.id.name, &unit.module.folder);
            versions.entry(place).or_default().entry(&object.path).or_default().insert(&function.id.hash);
        }
        versions.into_iter().find_map(|((source, name, _), by_object)| {
            let (first, hashes) = by_object.first_key_value()?;
            let (other, _) = by_object.iter().find(|(_, others)| others.is_disjoint(hashes))?;
            Some(format!(
                "{name} in {source} differs between {first} and {other}; if one is an older build, delete its profiles"
            ))
        })
    }

    fn functions_in_use(&self) -> impl Iterator<Item = (&Object, &Unit, &Function)> {
        let units = self
            .objects
            .iter()
            .filter(|object| object.in_use)
            .flat_map(|object| object.units.iter().map(move |unit| (object, &**unit)));
        units.flat_map(|(object, unit)| {
            unit.module.functions.iter().map(move |function| (object, unit, function))
        })
    }

    /// Every function in use, as the newest build describes it, without samples.
    pub fn empty_profile(&self) -> Profile {
        let mut newest = BTreeMap::new();
        for (object, unit, function) in self.functions_in_use() {
            let candidate = (object.built, function, &unit.module.folder);
            let chosen = newest.entry(&function.id).or_insert(candidate);
            *chosen = candidate.max(*chosen);
        }
        let functions = newest.into_iter().map(|(id, (_, function, folder))| {
            let (loops, sites) = (
                vec![Default::default(); function.loops.len()],
                vec![Default::default(); function.sites.len()],
            );
            (id.clone(), FunctionSamples { function: function.clone(), folder: folder.clone(), loops, sites })
        });
        let units = self.objects.iter().filter(|object| object.in_use).flat_map(|object| &object.units);
        let sites: BTreeSet<_> = units.flat_map(|unit| &unit.module.allocations).collect();
        let allocation_sites = sites.into_iter().map(|site| (site.key, site.clone())).collect();
        Profile { functions: functions.collect(), allocation_sites, ..Profile::default() }
    }
}
