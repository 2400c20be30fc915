//! The pages: a report's, and a trace's. The templates escape every value that they are given.

use askama::Template;
use forerun_model::Stream;
use rayon::prelude::*;

use crate::Report;
use crate::calls::Calls;
use crate::latency::Latency;
use crate::plot::Plots;
use crate::site::Site;
use crate::words::{counted, printable};

/// At most this many of a trace's cards start open. The browser lays the others out only on demand.
const MOST_OPEN: usize = 8;
/// Open cards get a fine plot. A coarse one for the others keeps a thousand cards to a few megabytes.
const FINE_DOTS: u64 = 3000;
const COARSE_DOTS: u64 = 256;
/// So few dots could not show the pattern of a longer sample.
const COARSE_ACCESSES: usize = 512;
/// The trace of a whole program has a stream for each of many thousand instructions.
const MOST_STREAMS: usize = 1000;
/// The bursts that are fitted in search of one that has the plan's nest.
const BURSTS_TRIED: usize = 4;

fn dots(open: bool) -> u64 {
    if open { FINE_DOTS } else { COARSE_DOTS }
}

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    report: &'a Report<'a>,
    cards: Vec<Card<'a>>,
    calls: Option<Calls>,
}

struct Card<'a> {
    site: &'a Site<'a>,
    open: bool,
    plots: Option<Plots>,
    latency: Option<Latency>,
}

impl Report<'_> {
    /// The report as one self-contained HTML page.
    pub fn page(&self) -> String {
        let cards = self.sites.par_iter().map(|site| {
            let open = site.is_among_the_slowest();
            let latency = site.samples.and_then(|samples| Latency::new(samples.latency));
            Card { site, open, plots: plots(site, open), latency }
        });
        let calls = self.profile.and_then(|profile| Calls::new(&profile.calls, &self.sites));
        ReportPage { report: self, cards: cards.collect(), calls }.to_string()
    }
}

/// An open card draws a burst that has the plan's nest, or else the longest. A closed one
/// draws the start of the longest.
fn plots(site: &Site, open: bool) -> Option<Plots> {
    let (samples, nest) = (site.samples?, &site.evidence().nest);
    // The trip counts differ with the length of the sample, and the formula does not.
    let planned = formula(nest.iter().map(String::as_str));
    let is_source =
        |stream: &Stream| stream.dominant_nest().is_some_and(|its| formula(its.lines()) == planned);
    let tried = samples.walks().take(if open && !nest.is_empty() { BURSTS_TRIED } else { 0 });
    let source = tried.map(|walk| forerun_model::fit(&walk)).find(is_source);
    let note = match (&source, nest.is_empty()) {
        (None, false) => " The nest above is of other samples.",
        (_, true) if site.coverage().is_some() => " A sample may be too short to show the walk coming again.",
        _ => "",
    };
    let mut longest = samples.walks().max_by_key(Vec::len)?;
    longest.truncate(if open { usize::MAX } else { COARSE_ACCESSES });
    let stream = source.unwrap_or_else(|| forerun_model::fit(&longest));
    let caption = format!(
        "A sample of {} in {}; nests give {}% of them.{note}",
        counted(stream.len(), "access"),
        counted(stream.phases().len() as u64, "phase"),
        (stream.coverage() * 100.0).round()
    );
    Plots::new(&stream, dots(open), caption)
}

/// The last statement of a nest.
fn formula<'a>(lines: impl DoubleEndedIterator<Item = &'a str>) -> Option<&'a str> {
    lines.map(str::trim).rfind(|line| !line.starts_with("//"))
}

#[derive(Template)]
#[template(path = "trace.html")]
struct TracePage {
    title: String,
    streams: String,
    hidden: usize,
    cards: Vec<StreamCard>,
}

struct StreamCard {
    name: String,
    summary: String,
    nests: String,
    open: bool,
    plots: Option<Plots>,
}

/// One self-contained HTML page that draws a trace's streams, each given with a name and a summary.
/// The first thousand are shown.
pub fn trace_page<'a>(
    title: &str,
    streams: impl IntoIterator<Item = (String, String, &'a Stream)>,
) -> String {
    let streams: Vec<_> = streams.into_iter().collect();
    let card = |(number, (name, summary, stream)): (usize, &(String, String, &Stream))| {
        let open = number < MOST_OPEN;
        let plots = Plots::new(
            stream,
            dots(open),
            format!("The whole stream, in {}.", counted(stream.phases().len() as u64, "phase")),
        );
        StreamCard { name: printable(name), summary: summary.clone(), nests: stream.to_string(), open, plots }
    };
    let page = TracePage {
        title: printable(title),
        streams: counted(streams.len() as u64, "stream"),
        hidden: streams.len().saturating_sub(MOST_STREAMS),
        cards: streams.par_iter().take(MOST_STREAMS).enumerate().map(card).collect(),
    };
    page.to_string()
}
