//! What the plan tells its reader of a site: its nest, and which of the nest's numbers depend on the input.
//!
//! Comparing the models of several runs is Clauss, Kenmei and Beyler's test of input independence.

use std::collections::{BTreeMap, BTreeSet};

use forerun_model::{Fitter, Shape, Step, Stream, Trips};

use super::heat::Heat;
use super::lines::Leaders;
use crate::plan::{Evidence, Number, Role};
use crate::samples::{Access, Burst, Entry};

/// A nest that gives less of the samples is not worth showing.
const WORTH_SHOWING: f64 = 0.3;
/// A longer nest is a list of addresses in disguise, and so is a quarter of it that fits loosely.
const LONGEST_NEST: usize = 600;

/// How much of one run is fitted: so many bursts of so many addresses, and outlines that imply so many.
const BURSTS: usize = 3;
const LONGEST_BURST: usize = 4096;
const LONGEST_OUTLINE: u64 = 1 << 18;

const MORE: &str = "\n// and more like it, of other starts and lengths";

/// One run's model of a site.
struct Modelled {
    nest: String,
    shape: Shape,
    coverage: f64,
}

pub fn gather(heat: &Heat, site: usize, leaders: &Leaders) -> Evidence {
    let sampled = &heat.sites[site];
    let runs: BTreeSet<_> = sampled.walks.iter().map(|walk| walk.run).collect();
    let siblings = siblings(heat, site, leaders);
    let models: Vec<_> = runs.into_iter().filter_map(|run| model(heat, site, &siblings, run)).collect();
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

/// The sites that are read as one stream with this one: those that share a prefetch with it and touch as
/// much. Unrolling has made them of one loop, such as the three rows of a block.
fn siblings(heat: &Heat, site: usize, leaders: &Leaders) -> Vec<u32> {
    let Some(&(leader, _)) = leaders.get(&site) else { return vec![site as u32] };
    let alike = |other: usize| heat.site(other).extent == heat.site(site).extent;
    let members = leaders.iter().filter(|&(&member, led)| led.0 == leader && alike(member));
    let members: Vec<_> = members.map(|(&member, _)| member as u32).collect();
    if members.len() >= 3 { members } else { vec![site as u32] }
}

/// The best model of one run: of its whole stream, else of a burst or of an outline of its rows.
fn model(heat: &Heat, site: usize, siblings: &[u32], run: u64) -> Option<Modelled> {
    let worth_showing = |it: &Modelled| {
        it.coverage >= WORTH_SHOWING
            && it.nest.len() <= if it.coverage >= 0.8 { LONGEST_NEST } else { LONGEST_NEST / 4 }
    };
    let whole = heat.samples.sites[site].whole.iter().filter(|whole| whole.run == run).find_map(|whole| {
        Some(Modelled { nest: whole.nest.clone()?, shape: whole.shape.clone()?, coverage: whole.coverage })
    });
    if let Some(whole) = whole.filter(worth_showing) {
        return Some(whole);
    }
    let a_loop = &heat.samples.loops[heat.site(site).in_loop as usize];
    let fit = |accesses: &[Access]| {
        let accesses = accesses.iter().filter(|access| siblings.contains(&access.site));
        summarise(&forerun_model::fit(
            &accesses.map(|access| access.address).take(LONGEST_BURST).collect::<Vec<_>>(),
        ))
    };
    // Among rows of random lengths, a few always line up by chance. The longest one alone says more.
    let fit = |burst: &Burst| {
        let all = fit(&burst.accesses)?;
        let entries = burst
            .entries
            .windows(2)
            .filter_map(|pair| burst.accesses.get(pair[0] as usize..pair[1] as usize));
        let row =
            entries.max_by_key(|entry| entry.len()).filter(|_| is_one_of_many(&all.shape)).and_then(fit);
        Some(match row {
            Some(row) if !is_one_of_many(&row.shape) => Modelled {
                nest: format!("{}{MORE}", row.nest.trim_end()),
                coverage: all.coverage,
                shape: row.shape,
            },
            _ => all,
        })
    };
    let bursts: Vec<_> =
        a_loop.bursts.iter().filter(|burst| burst.run == run).take(BURSTS).map(fit).collect();
    let coverage =
        bursts.iter().flatten().map(|burst| burst.coverage).sum::<f64>() / bursts.len().max(1) as f64;
    // An outline assumes that each row keeps its first stride, which the bursts have to bear out.
    let straight = bursts.iter().flatten().any(|burst| {
        let constant =
            matches!(burst.shape.levels.last(), Some(level) if matches!(level.step, Step::Constant(_)));
        constant && burst.coverage >= 0.9 && !has_short_rows(&burst.shape)
    });
    // Half an outline is less likely to span a restart of the nest.
    let outlines = a_loop.outlines.iter().filter(|outline| outline.run == run && straight).take(2);
    let parts = outlines.flat_map(|outline| {
        let (first, second) = outline.entries.split_at(outline.entries.len() / 2);
        [first, second, &outline.entries]
    });
    let outlined = parts.filter_map(|entries| summarise(&rows(entries, site as u32)?));
    let merit = |it: &Modelled| {
        // Any two phases make a loop of two trips, so the paper asks for three.
        let real = it.shape.levels.iter().all(|level| !matches!(level.trips, Trips::Constant(..3)));
        (real, it.shape.coverage >= 0.9, it.shape.levels.len(), (it.shape.coverage * 100.0) as u32)
    };
    let best = bursts.into_iter().flatten().chain(outlined).filter(worth_showing).max_by_key(merit)?;
    Some(Modelled { coverage, ..best }).filter(worth_showing)
}

fn is_one_of_many(shape: &Shape) -> bool {
    shape.coverage < shape.step_coverage / 2.0
}

fn has_short_rows(shape: &Shape) -> bool {
    shape.levels.len() > 1 && matches!(shape.levels[shape.levels.len() - 1].trips, Trips::Constant(..64))
}

/// The dominant nest. It stands for the rows of irregular start or length that have its innermost step.
fn summarise(stream: &Stream) -> Option<Modelled> {
    let (shape, mut nest) = (stream.shape()?, stream.dominant_nest()?);
    if is_one_of_many(&shape) {
        nest = format!("{}{MORE}", nest.trim_end());
    }
    Some(Modelled { nest, coverage: shape.step_coverage.max(shape.coverage), shape })
}

/// The stream that some entries of an outline imply for a site.
fn rows(entries: &[Entry], site: u32) -> Option<Stream> {
    let (mut fitter, mut room) = (Fitter::bounded(1 << 20), LONGEST_OUTLINE);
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
