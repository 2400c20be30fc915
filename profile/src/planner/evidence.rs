//! What the plan tells its reader of a site: its nest, and which of the nest's numbers depend on the input.
//!
//! Comparing the models of several runs is Clauss, Kenmei and Beyler's test of input independence.

use std::collections::{BTreeMap, BTreeSet};

use forerun_model::{Fitter, Shape, Step, Stream, Trips};

use super::candidate::Leaders;
use super::heat::Heat;
use super::walks;
use crate::plan::{Evidence, Number, Role};
use crate::samples::{Burst, Invocation};

/// A nest that gives less of the samples is not worth showing.
const WORTH_SHOWING: f64 = 0.3;
/// A longer nest is a list of addresses in disguise, and so is a quarter of it that fits loosely.
const LONGEST_NEST: usize = 600;

/// How much of one run is fitted: so many bursts of so many addresses, and series that imply so many.
const BURSTS: usize = 3;
const LONGEST_BURST: usize = 4096;
const LONGEST_OUTLINE: u64 = 1 << 18;

/// The paper's three intervals, for a loop that unrolling has spread over several sites.
const FEWEST_COPIES: usize = 3;

/// One run's model of a site.
struct Modelled {
    nest: String,
    shape: Shape,
    coverage: f64,
}

pub fn gather(heat: &Heat, site: usize, leaders: &Leaders) -> Evidence {
    let sampled = &heat.sites[site];
    let runs: BTreeSet<_> = sampled.walks.iter().map(|walk| walk.run).collect();
    let copies = copies(heat, site, leaders);
    let models: Vec<_> = runs.into_iter().filter_map(|run| model(heat, site, &copies, run)).collect();
    let shown = models.iter().max_by(|left, right| {
        left.coverage.total_cmp(&right.coverage).then_with(|| right.nest.cmp(&left.nest))
    });
    Evidence {
        called_from: heat.site(site).called_from.clone(),
        accesses: two_digits(sampled.accesses),
        latency: two_digits(sampled.latency),
        pages: two_digits(sampled.footprint / 4096.0).min(u32::MAX.into()) as u32,
        trips: two_digits(heat.loop_of(site).typical_trips()),
        outside_loops: heat.samples.function.loops[heat.site(site).in_loop as usize].is_over_calls(),
        nest: shown.map_or_else(Vec::new, |shown| shown.nest.lines().map(String::from).collect()),
        coverage_percent: shown.map_or(0, |shown| (100.0 * shown.coverage).round() as u32),
        repeat_percent: if shown.is_none() { repeat_percent(heat, site) } else { 0 },
        numbers: numbers(&models),
        ..Evidence::default()
    }
}

/// Estimates are no better than this, and more digits would only clutter a committed plan's history.
fn two_digits(value: f64) -> u64 {
    let unit = 10_f64.powi((value.max(10.0).log10() as i32) - 1);
    ((value / unit).round() * unit) as u64
}

/// How much of a site's walk came again in order, within a burst or far apart; zero if too little did.
fn repeat_percent(heat: &Heat, site: usize) -> u32 {
    let (revisited, in_order) = heat.repeats(site);
    let share = revisited * in_order;
    if share >= WORTH_SHOWING { (100.0 * share).round() as u32 } else { 0 }
}

/// The sites that are read as one stream with this one, because unrolling has made them of one access in
/// the source, such as the three rows of a block. They share a prefetch, and the code describes them alike.
fn copies(heat: &Heat, site: usize, leaders: &Leaders) -> Vec<u32> {
    let likeness = |site: usize| {
        let described = heat.site(site);
        let depth = described.look_aheads.first().map(|look_ahead| look_ahead.depth);
        (leaders.get(&site).map_or(site, |led| led.0), &described.location, described.extent, depth)
    };
    let alike = (0..heat.sites.len()).filter(|&other| likeness(other) == likeness(site));
    let copies: Vec<_> = alike.map(|other| other as u32).collect();
    if copies.len() >= FEWEST_COPIES { copies } else { vec![site as u32] }
}

impl Modelled {
    /// The dominant nest. It stands for the rows of irregular start or length that have its innermost step.
    fn of(stream: &Stream) -> Option<Self> {
        let (shape, nest) = (stream.shape()?, stream.dominant_nest()?);
        Some(Self { nest, coverage: shape.step_coverage.max(shape.coverage), shape })
    }

    fn is_worth_showing(&self) -> bool {
        let Self { nest, shape, coverage } = self;
        // One of many stands for the others only by its step: not if that is zero, or counts table entries.
        let moves = shape.levels.last().is_some_and(|level| level.step != Step::Constant(0));
        let is_walk = !shape.learned || shape.levels.len() > 1;
        *coverage >= WORTH_SHOWING
            && nest.len() <= if *coverage >= 0.8 { LONGEST_NEST } else { LONGEST_NEST / 4 }
            && (!shape.is_one_of_many() || (shape.perfect && moves && is_walk))
    }
}

/// The best model of one run: of its whole stream, else of a burst or of a series of its rows.
fn model(heat: &Heat, site: usize, copies: &[u32], run: u64) -> Option<Modelled> {
    let whole = heat.samples.sites[site].whole.iter().filter(|whole| whole.run == run).find_map(|whole| {
        Some(Modelled { nest: whole.nest.clone()?, shape: whole.shape.clone()?, coverage: whole.coverage })
    });
    if let Some(whole) = whole.filter(Modelled::is_worth_showing) {
        return Some(whole);
    }
    let a_loop = &heat.samples.loops[heat.site(site).in_loop as usize];
    let fit = |burst: &Burst| {
        let accesses = burst.accesses.iter().filter(|access| copies.contains(&access.site));
        let addresses: Vec<_> = accesses.map(|access| access.address).take(LONGEST_BURST).collect();
        Modelled::of(&walks::fit(&addresses))
    };
    let bursts: Vec<_> =
        a_loop.bursts.iter().filter(|burst| burst.run == run).take(BURSTS).map(fit).collect();
    let coverage =
        bursts.iter().flatten().map(|burst| burst.coverage).sum::<f64>() / bursts.len().max(1) as f64;
    // A series assumes that each row keeps its first stride, which the bursts have to bear out.
    let straight = bursts.iter().flatten().any(|burst| {
        let constant =
            matches!(burst.shape.levels.last(), Some(level) if matches!(level.step, Step::Constant(_)));
        constant && burst.coverage >= 0.9 && !has_short_rows(&burst.shape)
    });
    // Half a series is less likely to span a restart of the nest.
    let series = a_loop.series.iter().filter(|it| it.run == run && straight && copies.len() == 1).take(2);
    let parts = series.flat_map(|series| {
        let (first, second) = series.entries.split_at(series.entries.len() / 2);
        [first, second, &series.entries]
    });
    let of_rows = parts.filter_map(|entries| Modelled::of(&rows(entries, site as u32)?));
    let merit = |it: &Modelled| {
        // Any two phases make a loop of two trips, so the paper asks for three.
        let real = it.shape.levels.iter().all(|level| !matches!(level.trips, Trips::Constant(..3)));
        // A deeper nest says more, unless it is one of many: then its outer loops are chance.
        let depth = it.shape.levels.len() as i32 * if it.shape.is_one_of_many() { -1 } else { 1 };
        (real, it.shape.coverage >= 0.9, depth, (it.shape.coverage * 100.0) as u32)
    };
    let candidates = bursts.into_iter().flatten().chain(of_rows);
    let best = candidates.filter(Modelled::is_worth_showing).max_by_key(merit)?;
    let mut best = Some(Modelled { coverage, ..best }).filter(Modelled::is_worth_showing)?;
    if copies.len() > 1 {
        best.nest += &format!("// {} unrolled copies of this access, read as one\n", copies.len());
    }
    Some(best)
}

fn has_short_rows(shape: &Shape) -> bool {
    shape.levels.len() > 1 && matches!(shape.levels[shape.levels.len() - 1].trips, Trips::Constant(..64))
}

/// The stream that some entries of a series imply for a site.
fn rows(entries: &[Invocation], site: u32) -> Option<Stream> {
    let (mut fitter, mut room) = (Fitter::bounded(1 << 20).for_a_sample(), LONGEST_OUTLINE);
    for entry in entries {
        let mut first = entry.first.iter().filter(|access| access.site == site).map(|access| access.address);
        let start = first.next()?;
        room = room.checked_sub(entry.trips)?;
        fitter.push_run(start, first.next().map_or(0, |second| second.wrapping_sub(start)), entry.trips);
    }
    Some(fitter.finish())
}

/// The numbers of the nests, named from the innermost loop out, since a sample may not show the outer ones.
fn numbers(models: &[Modelled]) -> Vec<Number> {
    let mut seen = BTreeMap::<(usize, &str), Vec<i64>>::new();
    for shape in models.iter().map(|model| &model.shape).filter(|shape| !shape.learned) {
        for (out, level) in shape.levels.iter().rev().enumerate() {
            let mut note = |name, value: i64| seen.entry((out, name)).or_default().push(value);
            match &level.step {
                Step::Constant(bytes) => note("step", *bytes),
                Step::Periodic(gaps) => {
                    note("period", gaps.len() as i64);
                    note("step", gaps.iter().fold(0, |sum, gap| gap.wrapping_add(sum)));
                }
                _ => {}
            }
            // The outermost count is only as far as the sample went.
            if let (Trips::Constant(trips) | Trips::Tiled(trips), true) =
                (level.trips, out + 1 < shape.levels.len())
            {
                note("length", trips as i64);
            }
        }
    }
    let number = |((out, name), mut values): ((usize, &str), Vec<i64>)| {
        let runs = values.len();
        values.sort_unstable();
        values.dedup();
        let role = match (runs, values.len()) {
            (1, _) => Role::Untested,
            (_, 1) => Role::Constant,
            _ => Role::Parameter,
        };
        let name = match out {
            0 => format!("{name} of the innermost loop"),
            _ => format!("{name} of the loop {out} out"),
        };
        Number { name, values, role }
    };
    seen.into_iter().map(number).collect()
}
