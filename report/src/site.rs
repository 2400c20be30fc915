//! One hot site, in the words that the text and the page share.

use forerun_profile::plan::{self, Decision, Evidence, Generator, Prefetch};
use forerun_profile::program::Location;
use forerun_profile::samples::{Burst, FunctionSamples, Histogram};

use crate::names::Name;
use crate::source::{Excerpt, Line};
use crate::words::{counted, printable};
use crate::{latency, pattern};

/// The most sites in the overview.
const MOST_LISTED: usize = 8;
/// The most characters of a line that stand for an access.
const LONGEST_ACCESS: usize = 48;

/// A hot site with all that is known of it.
pub struct Site<'a> {
    /// Its place in the order of stall time, from 1.
    pub rank: usize,
    pub function: &'a plan::Function,
    pub planned: &'a plan::Site,
    pub name: Name,
    /// The rank and entry of the site whose prefetch covers this one.
    pub leader: Option<(usize, &'a plan::Site)>,
    /// The other sites of its source line, which stall less.
    pub others: Vec<&'a plan::Site>,
    /// The loops whose scouts fetch for it, each with its function.
    pub drivers: Vec<(&'a plan::Function, &'a plan::Driver)>,
    /// The source at [`shown_at`], and the access as its own line spells it if that is another.
    pub excerpt: Result<Excerpt, &'static str>,
    pub inlined: Option<String>,
    pub samples: Option<Samples<'a>>,
}

/// What a profile holds of one site.
#[derive(Clone, Copy)]
pub struct Samples<'a> {
    number: u32,
    bursts: &'a [Burst],
    pub latency: &'a Histogram,
    pub writes: bool,
}

impl<'a> Samples<'a> {
    pub fn find(function: &'a FunctionSamples, access: u32) -> Option<Self> {
        let (number, site) = (0..).zip(&function.function.sites).find(|(_, site)| site.access == access)?;
        Some(Self {
            number,
            bursts: &function.loops.get(site.in_loop as usize)?.bursts,
            latency: &function.sites.get(number as usize)?.latency,
            writes: site.writes,
        })
    }

    /// The site's addresses in each burst that has any.
    pub fn walks(self) -> impl Iterator<Item = Vec<u64>> {
        let own = move |burst: &Burst| -> Vec<u64> {
            burst.accesses.iter().filter(|it| it.site == self.number).map(|it| it.address).collect()
        };
        self.bursts.iter().map(own).filter(|walk| !walk.is_empty())
    }
}

/// Where a site is shown. Code from a header, such as a container's `operator[]`, is shown where it was called.
pub fn shown_at(site: &plan::Site) -> &Location {
    site.evidence
        .called_from
        .as_ref()
        .filter(|_| site.location.is_in_a_header() || site.location.line == 0)
        .unwrap_or(&site.location)
}

fn place(location: &Location, source: &str) -> String {
    let file = printable(if location.file.is_empty() { source } else { &location.file });
    match (location.line, location.column) {
        (0, _) => file,
        (line, 0) => format!("{file}:{line}"),
        (line, column) => format!("{file}:{line}:{column}"),
    }
}

fn outcome(decision: &Decision) -> String {
    match decision {
        Decision::Prefetch(Prefetch { generator: Generator::Scout { .. }, .. }) => {
            "prefetched by a scout".into()
        }
        Decision::Prefetch(Prefetch { generator: Generator::Children, .. }) => "children prefetched".into(),
        Decision::Prefetch(prefetch) => format!("prefetched {} ahead", prefetch.distance),
        Decision::SharedWith(_) => "prefetched with another".into(),
        Decision::Refused(reason) => format!("not prefetched: {}", reason.label()),
    }
}

impl Site<'_> {
    pub fn evidence(&self) -> &Evidence {
        &self.planned.evidence
    }

    /// `file:line:column`, as far as known.
    pub fn place(&self) -> String {
        place(shown_at(self.planned), &self.function.source)
    }

    /// The other end of the inlining that it came through, with a label.
    pub fn inlining(&self) -> Option<(&'static str, String)> {
        let (call, own) = (self.evidence().called_from.as_ref()?, &self.planned.location);
        let (label, other) = if shown_at(self.planned) == own { ("called", call) } else { ("inlined", own) };
        (other.line > 0).then(|| (label, format!("from {}", place(other, &self.function.source))))
    }

    /// The loops whose scouts fetch for it.
    pub fn driven_by(&self) -> Option<String> {
        let describe = |(function, driver): &(&plan::Function, &plan::Driver)| {
            let (name, at) = (Name::of(&function.id.name).short, place(&driver.location, &function.source));
            let limit = if driver.needs_one_thread { ", while the program has one thread" } else { "" };
            match driver.over_calls {
                true => {
                    format!("the calls of {name}, each of which advances the position read at {at}{limit}")
                }
                false => format!("the loop at {at} in {name}{limit}"),
            }
        };
        self.drivers.iter().map(describe).reduce(|all, one| format!("{all}; {one}"))
    }

    /// It and the other sites of its line.
    pub fn all(&self) -> impl Iterator<Item = &plan::Site> {
        [self.planned].into_iter().chain(self.others.iter().copied())
    }

    /// What became of the other sites of its line.
    pub fn neighbours(&self) -> Option<String> {
        let mut outcomes: Vec<_> =
            self.others.iter().map(|it| (outcome(&it.decision), shown_at(it).column)).collect();
        outcomes.sort();
        outcomes.dedup();
        let each = outcomes.chunk_by(|one, other| one.0 == other.0).map(|alike| {
            let columns: Vec<_> = alike.iter().map(|(_, column)| column.to_string()).collect();
            format!("at column {}, {}", columns.join(" and "), alike[0].0)
        });
        each.reduce(|all, one| format!("{all}; {one}"))
    }

    /// The share of all stall time at its line.
    pub fn stall_percent(&self) -> u32 {
        self.all().fold(0, |sum: u32, it| sum.saturating_add(it.evidence.stall_percent)).min(100)
    }

    /// How much memory it roamed over, and how densely that was used.
    pub fn memory(&self) -> Option<String> {
        let Evidence { pages, density_percent, .. } = *self.evidence();
        let density = density_percent
            .map(|percent| format!("; its allocation fills {percent}% of the huge pages that it touches"))
            .unwrap_or_default();
        (pages > 0).then(|| format!("about {} of 4 KB{density}", counted(pages.into(), "page")))
    }

    pub fn line(&self) -> Option<&Line> {
        self.excerpt.as_ref().ok()?.lines.iter().find(|line| line.is_site)
    }

    /// The access as the source spells it, or else its whole line.
    pub fn expression(&self) -> Option<String> {
        let line = self.line()?;
        let is_name = |word: &&String| {
            word.chars().all(|it| it.is_alphanumeric() || it == '_') && word.contains(char::is_alphabetic)
        };
        Some(match self.inlined.as_ref().filter(is_name) {
            _ if !line.word.contains(char::is_alphabetic) => {
                let whole = format!("{}{}{}", line.before, line.word, line.after);
                whole.trim().chars().take(LONGEST_ACCESS).collect()
            }
            Some(member) if !member.starts_with("__") => format!("{}.{member}", line.word),
            _ => line.word.clone(),
        })
    }

    pub fn stall(&self) -> String {
        match self.stall_percent() {
            0 => "<1%".into(),
            percent => format!("{percent}%"),
        }
    }

    pub fn cost(&self) -> String {
        let Evidence { accesses, latency, trips, outside_loops, .. } = *self.evidence();
        let kind = if self.samples.is_some_and(|it| it.writes) { " (with stores)" } else { "" };
        let each = if latency == 0 {
            String::new()
        } else {
            format!(" of {} on average", counted(latency, "cycle"))
        };
        let within = match outside_loops {
            true => "outside its function's loops".into(),
            false => format!("in a loop of typically {}", counted(trips, "iteration")),
        };
        format!("{}{kind}{each}, {within}", counted(accesses, "access"))
    }

    /// Whether it stalls enough to be worth the user's time. The slowest always is.
    pub fn matters(&self) -> bool {
        self.rank == 1 || self.stall_percent() > 0
    }

    /// Whether the overview lists it.
    pub fn is_among_the_slowest(&self) -> bool {
        self.rank <= MOST_LISTED && self.matters()
    }

    /// How the timed loads spread, if the profile has any.
    pub fn spread(&self) -> Option<String> {
        latency::describe(self.samples?.latency)
    }

    /// The decision that covers it: its own, or that of the site whose prefetch it shares.
    fn covering_decision(&self) -> &Decision {
        &self.leader.map_or(self.planned, |(_, leader)| leader).decision
    }

    /// How much of the samples the nest gives or, where a walk is replayed without one, the earlier walk.
    pub fn coverage(&self) -> Option<String> {
        let Evidence { ref nest, coverage_percent, repeat_percent, .. } = *self.evidence();
        if nest.is_empty() {
            let replays = matches!(self.covering_decision(), Decision::Prefetch(it) if it.generator == Generator::Replay);
            (replays && repeat_percent > 0)
                .then(|| format!("{repeat_percent}% of the sampled addresses came again in the same order"))
        } else {
            Some(format!("{coverage_percent}% of the sampled addresses"))
        }
    }

    pub fn pattern(&self) -> String {
        pattern::describe(self.evidence(), self.covering_decision())
    }

    pub fn nest(&self) -> Vec<String> {
        self.evidence().nest.iter().map(|line| printable(line)).collect()
    }

    pub fn across_inputs(&self) -> Option<String> {
        pattern::across_inputs(self.evidence()).map(|text| printable(&text))
    }

    pub fn is_prefetched(&self) -> bool {
        self.planned.is_prefetched()
    }

    /// The decision in a few words.
    pub fn outcome(&self) -> String {
        match (&self.planned.decision, self.leader) {
            (Decision::SharedWith(_), Some((rank, _))) if rank != self.rank => {
                format!("prefetched with #{rank}")
            }
            (decision, _) => outcome(decision),
        }
    }

    pub fn decision(&self) -> String {
        match self.leader {
            Some((rank, leader)) => format!(
                "prefetched together with #{rank} at {}, whose prefetch covers its memory too",
                place(shown_at(leader), &self.function.source)
            ),
            None => self.planned.decision.to_string(),
        }
    }

    pub fn how(&self) -> Option<&'static str> {
        match &self.planned.decision {
            Decision::Prefetch(prefetch) => Some(pattern::how(&prefetch.generator)),
            _ => None,
        }
    }

    /// What the user could change, unless the site stalls too little to be worth that.
    pub fn advice(&self) -> Option<&'static str> {
        match self.planned.decision {
            Decision::Refused(reason) if self.matters() => reason.advice(),
            _ => None,
        }
    }
}
