//! Joins a plan with its profile and its sources.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use forerun_profile::plan::{self, Decision, Plan};
use forerun_profile::samples::Profile;

use crate::names::Name;
use crate::site::{Samples, Site};
use crate::source::Sources;
use crate::words::{counted, printable};

/// How many files or functions a warning names.
const NAMED: usize = 3;

/// Where a plan comes from.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    /// Its file. Sources are sought in the compiler's folder, the working folder and this file's.
    pub path: &'a Path,
    /// When it was trained. A source file that was modified later may no longer fit its lines.
    pub trained: Option<SystemTime>,
}

/// The profile holds nothing of what the plan speaks of.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)] // The messages explain each.
pub enum ForeignProfile {
    #[error("it is of another program, without any of the plan's functions")]
    Program,
    #[error("it is of another build, in which the plan's functions have other code")]
    Build,
}

/// What was found, done and refused. [`Display`](std::fmt::Display) gives the text for a terminal.
pub struct Report<'a> {
    pub(crate) title: String,
    pub(crate) plan: &'a Plan,
    pub(crate) profile: Option<&'a Profile>,
    /// In the order of their stall time.
    pub(crate) sites: Vec<Site<'a>>,
    warnings: Vec<String>,
}

impl<'a> Report<'a> {
    /// Ranks the plan's sites and reads their source lines. A profile adds samples and the call graph.
    pub fn new(plan: &'a Plan, profile: Option<&'a Profile>, origin: Origin) -> Result<Self, ForeignProfile> {
        let mut warnings = Vec::from_iter(profile.map(|it| check_belonging(plan, it)).transpose()?.flatten());
        let folders = vec![PathBuf::new(), origin.path.parent().unwrap_or(Path::new("")).into()];
        let mut sources = Sources::new(folders, origin.trained);
        let ranked = rank(plan);
        let by_access: HashMap<_, _> = (1..)
            .zip(&ranked)
            .map(|(rank, &(function, site))| ((&function.id, site.access), (rank, site)))
            .collect();
        let sites = (1..).zip(&ranked).map(|(rank, &(function, planned))| {
            let sampled = profile.and_then(|profile| profile.functions.get(&function.id));
            let leader = match planned.decision {
                Decision::SharedWith(access) => by_access.get(&(&function.id, access)).copied(),
                _ => None,
            };
            Site {
                rank,
                function,
                planned,
                name: Name::of(&function.id.name),
                leader,
                excerpt: sources.excerpt(sampled.map_or("", |it| &it.folder), &planned.location),
                samples: sampled.and_then(|sampled| Samples::find(sampled, planned.access)),
            }
        });
        let sites = sites.collect();
        let remedy = if profile.is_some() { "" } else { ", or add --profile" };
        warnings.extend(list(&sources.missing).map(|files| {
            format!("cannot find the source of {files}; run this where the compiler ran{remedy}")
        }));
        warnings.extend(list(&sources.changed).map(|files| {
            format!("{files} changed after training, so the lines shown may be wrong; train and plan again")
        }));
        Ok(Self { title: printable(&origin.path.to_string_lossy()), plan, profile, sites, warnings })
    }

    /// What is missing from the report or doubtful in it, each with its remedy.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The whole plan in a sentence.
    pub(crate) fn headline(&self) -> String {
        if self.sites.is_empty() {
            return "Nothing was hot in training, so the plan prefetches nothing. Train on a larger input."
                .into();
        }
        let stall = |site: &Site| u64::from(site.evidence().stall_percent);
        let prefetched = || self.sites.iter().filter(|site| site.is_prefetched());
        let all = counted(self.sites.len() as u64, "hot site");
        match (prefetched().count(), prefetched().map(stall).sum::<u64>().min(100)) {
            (0, _) => format!("forerun found {all}, and prefetches none."),
            // Each share is rounded, so those of many small sites add up to nothing.
            (count, 0) => format!("forerun prefetches {count} of {all}."),
            (count, share) => {
                format!("forerun prefetches {count} of {all}, with about {share}% of the stall time.")
            }
        }
    }

    /// What the stage-2 program decides for itself.
    pub(crate) fn at_run_time(&self) -> Option<&'static str> {
        self.plan.prefetches().next().map(|_| match (self.plan.governor, self.plan.fixed_distance) {
            (true, false) => "The program times each loop, tunes the distance, and prefetches only where that is faster.",
            (true, true) => "The program times each loop, and prefetches only where that is faster. The distance is fixed.",
            (false, _) => "The plan has no governor, so the program always prefetches.",
        })
    }
}

/// The sites, the longest stall first.
fn rank(plan: &Plan) -> Vec<(&plan::Function, &plan::Site)> {
    let sites =
        plan.functions.iter().flat_map(|function| function.sites.iter().map(move |it| (function, it)));
    let mut sites: Vec<_> = sites.collect();
    sites.sort_by_key(|(_, plan::Site { evidence, .. })| {
        Reverse((evidence.stall_percent, u128::from(evidence.accesses) * u128::from(evidence.latency)))
    });
    sites
}

/// Gives a warning if the profile lacks some of the plan's functions.
fn check_belonging(plan: &Plan, profile: &Profile) -> Result<Option<String>, ForeignProfile> {
    let hot = || plan.functions.iter().filter(|function| !function.sites.is_empty()).map(|it| &it.id);
    let absent = || hot().filter(|id| !profile.functions.contains_key(id));
    if hot().count() > 0 && absent().count() == hot().count() {
        let names: BTreeSet<_> = profile.functions.keys().map(|id| &id.name).collect();
        // Every program has a `main`.
        let telling = || hot().filter(|id| id.name != "main" || hot().count() == 1);
        if !telling().any(|id| names.contains(&id.name)) {
            return Err(ForeignProfile::Program);
        }
        // Counting calls can itself change the code, and the call graph is still worth showing.
        if profile.calls.is_empty() {
            return Err(ForeignProfile::Build);
        }
    }
    Ok(list(&absent().map(|id| Name::of(&id.name).short).collect()).map(|names| {
        format!(
            "the profile has no samples of {names} as planned; add the profile that the plan was made from"
        )
    }))
}

/// Names the first few, and counts the others.
fn list(names: &BTreeSet<String>) -> Option<String> {
    let named = names.iter().take(NAMED).cloned().reduce(|list, name| format!("{list}, {name}"))?;
    Some(if names.len() > NAMED { format!("{named} and {} more", names.len() - NAMED) } else { named })
}
