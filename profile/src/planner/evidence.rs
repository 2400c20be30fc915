//! What the plan tells its reader of a site: its nest, and which of the nest's numbers depend on the input.
//!
//! Comparing the models of several runs is Clauss, Kenmei and Beyler's test of input independence.

use std::collections::{BTreeMap, BTreeSet};

use forerun_model::{Fitter, Shape, Step, Stream, Trips};

use super::heat::Heat;
use crate::plan::{Evidence, Number, Role};
use crate::samples::Outline;

/// A nest that gives less of the samples is not worth showing.
const WORTH_SHOWING: f64 = 0.3;
/// A longer nest is a list of addresses in disguise.
const LONGEST_NEST: usize = 600;

/// One run's model of a site.
struct Modelled {
    nest: String,
    shape: Shape,
    coverage: f64,
}

pub fn gather(heat: &Heat, site: usize) -> Evidence {
    let sampled = &heat.sites[site];
    let runs: BTreeSet<_> = sampled.walks.iter().map(|walk| walk.run).collect();
    let models: Vec<_> = runs.into_iter().filter_map(|run| model(heat, site, run)).collect();
    let shown = models.iter().max_by(|left, right| {
        left.coverage.total_cmp(&right.coverage).then_with(|| right.nest.cmp(&left.nest))
    });
    Evidence {
        accesses: two_digits(sampled.accesses),
        latency: two_digits(sampled.latency),
        stall_percent: 0,
        trips: two_digits(heat.loop_of(site).trips),
        nest: shown.map_or_else(Vec::new, |shown| shown.nest.lines().map(String::from).collect()),
        coverage_percent: shown.map_or(0, |shown| (100.0 * shown.coverage).round() as u32),
        numbers: numbers(&models),
    }
}

/// Estimates are no better than this, and more digits would only clutter a committed plan's history.
fn two_digits(value: f64) -> u64 {
    let unit = 10_f64.powi((value.max(10.0).log10() as i32) - 1);
    ((value / unit).round() * unit) as u64
}

/// The best model of one run: of its whole stream, else of a burst or of an outline of its rows.
fn model(heat: &Heat, site: usize, run: u64) -> Option<Modelled> {
    let worth_showing = |it: &Modelled| it.coverage >= WORTH_SHOWING && it.nest.len() <= LONGEST_NEST;
    let whole = heat.samples.sites[site].whole.iter().filter(|whole| whole.run == run).find_map(|whole| {
        Some(Modelled { nest: whole.nest.clone()?, shape: whole.shape.clone()?, coverage: whole.coverage })
    });
    if let Some(whole) = whole.filter(worth_showing) {
        return Some(whole);
    }
    let walks = heat.sites[site].walks.iter().filter(|walk| walk.run == run).take(2);
    let outlines = &heat.samples.loops[heat.site(site).in_loop as usize].outlines;
    let outlines = outlines.iter().filter(|outline| outline.run == run).take(2);
    let bursts: Vec<_> = walks.filter_map(|walk| summarise(&forerun_model::fit(&walk.addresses))).collect();
    // An outline assumes that each row keeps its first stride, which the bursts have to bear out.
    let straight = bursts.iter().any(|burst| {
        let constant =
            matches!(burst.shape.levels.last(), Some(level) if matches!(level.step, Step::Constant(_)));
        constant
            && burst.shape.step_coverage >= 0.9
            && burst.shape.levels.len() <= 2
            && !has_short_rows(&burst.shape)
    });
    let outlines =
        outlines.filter(|_| straight).filter_map(|outline| summarise(&rows(outline, site as u32)?));
    let depth = |it: &Modelled| (it.coverage >= 0.9, it.shape.levels.len(), (it.coverage * 100.0) as u32);
    bursts.into_iter().chain(outlines).filter(worth_showing).max_by_key(depth)
}

fn has_short_rows(shape: &Shape) -> bool {
    shape.levels.len() > 1 && matches!(shape.levels[shape.levels.len() - 1].trips, Trips::Constant(..64))
}

fn summarise(stream: &Stream) -> Option<Modelled> {
    let shape = stream.shape()?;
    Some(Modelled { nest: stream.dominant_nest()?, coverage: shape.coverage, shape })
}

/// The stream that an outline implies for a site.
fn rows(outline: &Outline, site: u32) -> Option<Stream> {
    let mut fitter = Fitter::bounded(1 << 20);
    for entry in &outline.entries {
        let mut first = entry.first.iter().filter(|access| access.site == site).map(|access| access.address);
        let start = first.next()?;
        fitter.push_run(
            start,
            first.next().map_or(0, |second| second.wrapping_sub(start)),
            entry.trips.min(1 << 24),
        );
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
                Step::Varying => {}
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

/// Whether the runs disagreed on a step.
pub fn has_parameter_step(evidence: &Evidence) -> bool {
    evidence.numbers.iter().any(|number| number.role == Role::Parameter && number.name.starts_with("step"))
}
