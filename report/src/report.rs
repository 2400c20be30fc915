//! Joins a plan with its profile and its sources.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::SystemTime;

use forerun_profile::plan::{self, Decision, Plan};
use forerun_profile::program::Location;
use forerun_profile::samples::Profile;

use crate::names::Name;
use crate::site::{Samples, Site, shown_at};
use crate::source::Sources;
use crate::words::{counted, printable};

/// How many files or functions a warning names.
const NAMED: usize = 3;
/// A smaller speed-up is hard to measure.
const LITTLE_GAIN: f64 = 1.05;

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

/// What was found, done and refused.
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
        let folders = vec![
            std::env::current_dir().unwrap_or_default(),
            origin.path.parent().unwrap_or(Path::new("")).into(),
        ];
        let mut sources = Sources::new(folders, origin.trained);
        let (ranked, mut drivers) = (rank(plan), HashMap::<_, Vec<_>>::new());
        for (function, scout, driver) in plan.drivers() {
            for (owner, reached) in plan.reached_by(function, scout) {
                reached.sites.iter().for_each(|&access| {
                    drivers.entry((&owner.id, access)).or_default().push((function, driver))
                });
            }
        }
        let places = (1..).zip(&ranked).flat_map(|(rank, (function, sites))| {
            sites.iter().map(move |&site| ((&function.id, site.access), (rank, site)))
        });
        let by_access: HashMap<_, _> = places.collect();
        let sites = (1..).zip(&ranked).map(|(rank, &(function, ref on_line))| {
            let (planned, sampled) =
                (on_line[0], profile.and_then(|profile| profile.functions.get(&function.id)));
            let leader = match planned.decision {
                Decision::SharedWith(access) => by_access.get(&(&function.id, access)).copied(),
                _ => None,
            };
            let (folder, is_call) =
                (sampled.map_or("", |it| &it.folder), *shown_at(planned) != planned.location);
            let own = is_call.then(|| sources.excerpt(folder, &planned.location, false).ok()).flatten();
            Site {
                rank,
                function,
                planned,
                name: Name::of(&function.id.name),
                leader,
                others: on_line[1..].to_vec(),
                drivers: drivers.remove(&(&function.id, planned.access)).unwrap_or_default(),
                excerpt: sources.excerpt(folder, shown_at(planned), is_call),
                inlined: own.map(|it| it.lines.into_iter().map(|line| line.word).collect()),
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

    /// Whether the program is worth it, in a sentence.
    pub(crate) fn headline(&self) -> String {
        match (self.plan.expected_speedup(), self.plan.prefetches().next()) {
            _ if self.sites.is_empty() => {
                "Nothing was hot in training, so the plan prefetches nothing. Train on a larger input.".into()
            }
            (_, None) => "Training shows nothing for prefetching to gain.".into(),
            (..LITTLE_GAIN, _) => "Training shows little for prefetching to gain.".into(),
            (speedup, _) => format!(
                "Prefetching is expected to make this up to {speedup:.2}x as fast, on an input far beyond the cache."
            ),
        }
    }

    /// What the headline rests on, and whether huge pages would help.
    pub(crate) fn verdict(&self) -> Vec<String> {
        let all = || self.sites.iter().flat_map(Site::all);
        let waiting = all().map(|site| u64::from(site.evidence.stall_permille)).sum::<u64>().min(1000);
        let waiting = (waiting > 0).then(|| {
            format!("Training spent about {}% of its time waiting for memory.", waiting.div_ceil(10))
        });
        let hot = counted(all().count() as u64, "hot site");
        let covered = match (all().filter(|site| site.is_prefetched()).count(), self.plan.covered_percent()) {
            (0, _) => format!("The plan prefetches none of {hot}."),
            // Each share is rounded, so those of many small sites add up to nothing.
            (count, 0) => format!("The plan prefetches {count} of {hot}."),
            (count, share) => {
                format!("The plan prefetches {count} of {hot}, with about {share}% of the stall time.")
            }
        };
        let pages = match self.plan.memory.as_ref().map(|memory| memory.allocations.len() as u64) {
            Some(0) => "No memory was both hot and densely used, so none gets huge pages.".into(),
            Some(sites) => format!("It asks for huge pages at {}.", counted(sites, "allocation site")),
            None if self.plan.huge_pages_would_pay() => {
                "Huge pages are likely to pay: plan with --huge-pages.".into()
            }
            None => "Training gave no sign that huge pages would pay.".into(),
        };
        let is_limited =
            |site: &&Site| !site.drivers.is_empty() && site.drivers.iter().all(|it| it.1.needs_one_thread);
        let limited =
            self.sites.iter().filter(is_limited).flat_map(Site::all).filter(|site| site.is_prefetched());
        let limited = limited.map(|site| u64::from(site.evidence.stall_percent)).sum::<u64>().min(100);
        let threads = (limited > 0).then(|| {
            format!("About {limited}% of the stall time is prefetched only until the program starts a second thread.")
        });
        let sentences = waiting.into_iter().chain([covered]).chain(threads).chain([pages]);
        if self.sites.is_empty() { Vec::new() } else { sentences.collect() }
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

/// The sites of each source line, the longest stall first.
fn rank(plan: &Plan) -> Vec<(&plan::Function, Vec<&plan::Site>)> {
    let stall = |plan::Site { evidence, .. }: &plan::Site| {
        (u64::from(evidence.stall_percent), u128::from(evidence.accesses) * u128::from(evidence.latency))
    };
    let mut ranked = Vec::new();
    for function in &plan.functions {
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for site in &function.sites {
            let Location { file, line, .. } = shown_at(site);
            lines.entry((file, line, (*line == 0).then_some(site.access))).or_default().push(site);
        }
        ranked.extend(lines.into_values().map(|sites| (function, sites)));
    }
    ranked.iter_mut().for_each(|(_, sites)| sites.sort_by_key(|site| Reverse(stall(site))));
    ranked.sort_by_key(|(_, sites)| {
        Reverse((sites.iter().map(|site| stall(site).0).sum::<u64>(), stall(sites[0])))
    });
    ranked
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
