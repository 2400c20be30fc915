//! Decides, for one site, which generator it gets or why it gets none.

use super::heat::Heat;
use super::lines::Choices;
use super::pattern;
use super::walks::{self, LINE, SOME_LEAPS, Walk};
use crate::plan::{Generator, MAX_INNER_TRIPS, MOST_LINKS, Reason};
use crate::program::{LookAhead, Motion};

/// With fewer samples, chance decides.
const FEWEST_SAMPLES: usize = 128;
/// A table that the code itself keeps this small stays in L2 at every input size.
const SMALL_FOOTPRINT: u64 = 128 << 10;
/// Beside a site that misses, one that spans less than this and does not miss is taken for a small table.
const SMALL_SPAN: u64 = 32 << 10;
/// A site that spans less may hit for that reason alone.
const BEYOND_L2: u64 = 2 << 20;
/// A site misses if its loads take this many cycles beyond a hit's, on average.
const MISSING: f64 = 15.0;
/// Below this share of leaps, the hardware covers a site.
const FEW_LEAPS: f64 = 0.03;
/// A row at an unpredictable place costs a miss, which matters until rows are this many bytes long.
const LONG_ROW_BYTES: f64 = 2048.0;
/// A site that runs in a smaller share of the iterations would mostly get useless prefetches.
const RARE: f64 = 0.1;
/// In a shorter loop, most of the iterations are over before their prefetch could arrive.
const LONG_TRIPS: f64 = 24.0;
const USABLE_TRIPS: f64 = 8.0;
/// A look-ahead that stops at the loop's end loses less than one that stops at each page's end, from here on.
const VERY_LONG_TRIPS: f64 = 512.0;
/// The share of a walk's addresses that must come again in order. Two walks give a half.
const REPEATING: f64 = 0.35;
/// Asking the governor costs a few cycles at each entry, so a shorter loop is switched by the one around it.
const GOVERNABLE_TRIPS: f64 = 64.0;
/// The same for a pointer chase, whose iterations are slower.
const GOVERNABLE_CHASE_TRIPS: f64 = 16.0;
/// Entering a prefetching loop takes some twenty cycles, so in a short one a site must stall far longer.
const ENTRY_STALL: f64 = 100.0;
/// A loop that runs so many iterations for each of a loop around it is better timed by itself.
const SELF_GOVERNING_TRIPS: f64 = 128.0;
/// In an iteration of more cycles, one miss is not worth a prefetch.
const LONG_ITERATION: f64 = 20_000.0;
/// A larger loop is not copied for the sake of a short one inside it.
const LARGEST_REGION: f64 = 1500.0;

pub fn choose(heat: &Heat, site: usize) -> Result<Generator, Reason> {
    let (described, sampled) = (heat.site(site), &heat.sites[site]);
    let loops = &heat.samples.function.loops;
    if heat.outward(site).take(2).any(|id| loops[id].hand_prefetched) {
        return Err(Reason::HandPrefetched);
    }
    if heat.loop_of(site).work > LONG_ITERATION {
        return Err(Reason::Crowded);
    }
    if sampled.frequency < RARE
        && sampled.frequency * sampled.penalty < 0.2 * heat.loop_of(site).stalls.max(1.0)
    {
        return Err(Reason::Rare);
    }
    if sampled.walks.iter().map(|walk| walk.addresses.len()).sum::<usize>() < FEWEST_SAMPLES {
        return Err(Reason::TooFewSamples);
    }
    let creeps = matches!(described.motion, Motion::Stride(bytes) if bytes.unsigned_abs() <= LINE);
    let row_start = creeps.then(|| row_start(heat, site)).flatten();
    if row_start.is_none() && (walks::leaping(&sampled.walks) < FEW_LEAPS || creeps_beside_a_miss(heat, site))
    {
        return Err(Reason::HardwareCovers);
    }
    if described.footprint.is_some_and(|bytes| bytes <= SMALL_FOOTPRINT) || is_small_table(heat, site) {
        return Err(Reason::FitsCache);
    }
    if follows_another(heat, site) {
        return Err(Reason::AlreadyFetched);
    }
    if loops[described.in_loop as usize].unclonable {
        return Err(Reason::Unclonable);
    }
    let generator = match row_start {
        Some(generator) => generator,
        None if creeps => in_outer_loop(heat, site).ok_or(Reason::HardwareCovers)?,
        None => generator(heat, site)?,
    };
    if matches!(generator, Generator::Stride { bytes, .. } if bytes.unsigned_abs() <= LINE) {
        return Err(Reason::HardwareCovers);
    }
    let (outer, region) = governed_loop(heat, site, generator);
    if heat.outward(site).take(outer as usize + 1).any(|id| loops[id].unclonable) {
        return Err(Reason::Unclonable);
    }
    let too_short = !loops[region].recursion && heat.loops[region].trips < GOVERNABLE_CHASE_TRIPS;
    let stall_of_an_entry = heat.stall(site) / heat.samples.loops[region].entries.max(1) as f64;
    if too_short && stall_of_an_entry < ENTRY_STALL { Err(Reason::ShortLoop) } else { Ok(generator) }
}

/// Whether a site mostly creeps, and stalls little beside another of its loop. The leaps of such a site are
/// seldom foreseen, and what its generator costs could make the governor drop the other's too.
fn creeps_beside_a_miss(heat: &Heat, site: usize) -> bool {
    let stalls = |site: usize| heat.sites[site].penalty * heat.sites[site].frequency;
    let mut neighbours = (0..heat.sites.len()).filter(|&it| heat.site(it).in_loop == heat.site(site).in_loop);
    heat.sites[site].penalty < MISSING
        && walks::leaping(&heat.sites[site].walks) < SOME_LEAPS
        && neighbours.any(|other| stalls(other) >= MISSING.max(4.0 * stalls(site)))
}

fn is_small_table(heat: &Heat, site: usize) -> bool {
    let mut neighbours = (0..heat.sites.len()).filter(|&it| heat.site(it).in_loop == heat.site(site).in_loop);
    heat.sites[site].penalty < MISSING
        && walks::span(&heat.sites[site].walks) < SMALL_SPAN
        && neighbours.any(|other| heat.sites[other].penalty * heat.sites[other].frequency >= 3.0 * MISSING)
}

/// Whether a site roams as widely as one that misses, yet never misses itself. Timed loads leave the
/// hardware time to follow a regular site, so this says nothing of those.
fn follows_another(heat: &Heat, site: usize) -> bool {
    let (sampled, span) = (&heat.sites[site], walks::span(&heat.sites[site].walks));
    let around: Vec<_> = heat.outward(site).take(2).collect();
    let misses = |other: usize| {
        around.contains(&(heat.site(other).in_loop as usize))
            && heat.sites[other].penalty >= MISSING.max(12.0 * sampled.penalty)
            && walks::span(&heat.sites[other].walks) <= span + span / 8
    };

    span >= BEYOND_L2
        && sampled.penalty < MISSING
        && (0..heat.sites.len()).any(misses)
        && !is_regular(&sampled.walks)
}

fn is_regular(walks: &[Walk]) -> bool {
    walks::advancing(walks) >= 0.5 || pattern::recognise(walks).is_some()
}

/// The look-ahead for a site that the hardware follows within each row, but whose rows start at loaded places.
fn row_start(heat: &Heat, site: usize) -> Option<Generator> {
    let Motion::Stride(bytes) = heat.site(site).motion else { return None };
    let short = heat.loop_of(site).trips * bytes.unsigned_abs() as f64 <= LONG_ROW_BYTES;
    let scattered = walks::leaping_at_entries(&heat.sites[site].walks)? >= 0.5;
    in_outer_loop(heat, site)
        .filter(|_| short && scattered && heat.look_ahead(site, 1).is_some_and(|it| it.depth > 0))
}

fn generator(heat: &Heat, site: usize) -> Result<Generator, Reason> {
    let (trips, own) = (heat.loop_of(site).trips, heat.look_ahead(site, 0));
    let safe = own.filter(|look_ahead| !look_ahead.could_fault);
    let across =
        safe.filter(|it| it.past_end && trips < VERY_LONG_TRIPS && continues_across_entries(heat, it));
    let in_own_loop = |across_entries| Generator::LookAhead { outer: 0, across_entries, inner_trips: 0 };
    let computed = across
        .map(|_| in_own_loop(true))
        .or(safe.filter(|_| trips >= LONG_TRIPS).map(|_| in_own_loop(false)));
    // A computed address is right for every input. A nest is the cheaper where that takes a chain of
    // loads, and the better where the loop is short, because it crosses rows.
    let direct = own.is_some_and(|it| it.depth == 1 || (it.depth == 0 && trips >= VERY_LONG_TRIPS));
    // Across rows each load needs a guard, which objects that lie in the order of their rows can do without.
    if let Some(stride) = across.and_then(|_| pattern::with_holes(&heat.sites[site].walks)) {
        return Ok(stride);
    }
    if let Some(generator) = computed.filter(|_| direct) {
        return Ok(generator);
    }
    let outer = in_outer_loop(heat, site);
    // In a chain of a few links, the first is most of the misses.
    let first_link = outer.filter(|_| trips < USABLE_TRIPS / 2.0 && heat.site(site).motion == Motion::Chased);
    // Walking many lists at once needs no earlier walk, and no memory.
    let links =
        outer.filter(|_| trips <= MOST_LINKS.into() && heat.look_ahead(site, 1).is_some_and(|it| it.linked));
    let nest = || pattern::recognise(&heat.sites[site].walks);
    let found = nest().or(computed).or(first_link).or(links);
    let found = found.or_else(|| outer.filter(|_| heat.site(site).motion != Motion::Chased));
    let found = found.or_else(|| repeats(heat, site).then_some(Generator::Replay));
    let found = found.or(outer.filter(|_| trips < LONG_TRIPS));
    let found = found.or(safe.filter(|_| trips >= USABLE_TRIPS).map(|_| in_own_loop(false)));
    found.ok_or(match own {
        Some(look_ahead) if look_ahead.could_fault => Reason::CouldFault,
        Some(_) => Reason::ShortLoop,
        None if heat.site(site).look_aheads.iter().any(|it| it.could_fault) && trips < LONG_TRIPS => {
            Reason::CouldFault
        }
        None => Reason::Unpredictable,
    })
}

/// Whether the streams that a look-ahead starts from go on, at each entry, where they stopped.
fn continues_across_entries(heat: &Heat, look_ahead: &LookAhead) -> bool {
    let feeders = look_ahead.feeders.iter().map(|&feeder| feeder as usize);
    let mut roots = feeders.filter(|&it| heat.look_ahead(it, 0).is_some_and(|its| its.depth == 0)).peekable();
    roots.peek().is_some() && roots.all(|root| walks::resuming(&heat.sites[root].walks) >= 0.5)
}

/// A look-ahead in the nearest outer loop that is long enough.
fn in_outer_loop(heat: &Heat, site: usize) -> Option<Generator> {
    let trips = heat.loop_of(site).trips;
    (1..=2).find_map(|outer| {
        let look_ahead = heat.look_ahead(site, outer).filter(|look_ahead| !look_ahead.could_fault)?;
        let outer_trips = heat.loops[look_ahead.in_loop as usize].trips;
        // A row of neighbouring elements is fetched by its lines, not element by element.
        let by_lines =
            matches!(heat.site(site).motion, Motion::Stride(bytes) if bytes.unsigned_abs() <= LINE);
        let inner_trips =
            if by_lines || outer > 1 { 1 } else { ((2.0 * trips + 2.0) as u32).min(MAX_INNER_TRIPS) };
        (outer_trips >= USABLE_TRIPS).then_some(Generator::LookAhead {
            outer,
            across_entries: false,
            inner_trips,
        })
    })
}

fn repeats(heat: &Heat, site: usize) -> bool {
    let marked = &heat.samples.sites[site].repeats;
    let far_apart = marked.marks >= 8 && marked.in_order as f64 >= REPEATING * marked.marks as f64;
    far_apart || walks::repeating(&heat.sites[site].walks) >= REPEATING
}

/// Drops the prefetches of outer loops that would get in the way of an inner loop's.
///
/// Switched loops do not nest, and timing a long inner loop from outside is slow and noisy, so the outer
/// loop must stall more to be chosen. So must a recursive function, which would be switched as a whole. And where the inner loop looks across its entries, it also passes
/// over the outer loop's elements of the same arrays.
pub fn yield_to_inner_loops(heat: &Heat, choices: &mut Choices) {
    let chosen: Vec<_> = choices.iter().filter_map(|(&site, choice)| Some((site, (*choice).ok()?))).collect();
    let regions: Vec<_> =
        chosen.iter().map(|&(site, generator)| governed_loop(heat, site, generator).1).collect();
    let loops = &heat.samples.function.loops;
    let iterations = |id: usize| heat.samples.loops[id].iterations as f64;
    let stall = |region: usize| -> f64 {
        chosen
            .iter()
            .zip(&regions)
            .filter(|(_, its)| **its == region)
            .map(|((site, _), _)| heat.stall(*site))
            .sum()
    };
    for (&(site, _), &region) in chosen.iter().zip(&regions) {
        let own = heat.site(site).in_loop as usize;
        let in_the_way = chosen.iter().zip(&regions).any(|(&(other, generator), &its_region)| {
            let inside =
                |id: usize| heat.outward(other).skip_while(|&it| it != its_region).skip(1).any(|it| it == id);
            let outweighed = inside(region)
                && iterations(its_region) >= SELF_GOVERNING_TRIPS * iterations(region)
                && stall(its_region) * 4.0 > stall(region);
            let swallowed = inside(region) && loops[region].recursion && stall(its_region) > stall(region);
            let passed_over = matches!(generator, Generator::LookAhead { across_entries: true, .. })
                && heat.outward(other).nth(1) == Some(own)
                && walks::advancing(&heat.sites[site].walks) >= 0.95;
            outweighed || swallowed || passed_over
        });
        if in_the_way {
            choices.insert(site, Err(Reason::Crowded));
        }
    }
}

/// The loop that the governor switches for a site: how many loops out it is, and which.
pub fn governed_loop(heat: &Heat, site: usize, generator: Generator) -> (u32, usize) {
    let loops = &heat.samples.function.loops;
    let around: Vec<_> = heat.outward(site).collect();
    let (mut outer, enough) = match generator {
        Generator::LookAhead { outer, .. } => ((outer as usize).min(around.len() - 1), GOVERNABLE_TRIPS),
        _ => (0, GOVERNABLE_CHASE_TRIPS),
    };
    while let Some(&parent) = around.get(outer + 1) {
        let fit = !loops[parent].recursion
            && !loops[parent].recurses
            && !loops[parent].unclonable
            && heat.loops[parent].size <= LARGEST_REGION;
        if heat.loops[around[outer]].trips >= enough || !fit {
            break;
        }
        outer += 1;
    }
    // A loop that only stands for a tail call is part of its recursion, however short it is.
    let recursion = around.iter().position(|&id| loops[id].recursion);
    let chased = !matches!(generator, Generator::LookAhead { .. });
    if let Some(whole) = recursion.filter(|_| chased && heat.loops[around[outer]].trips < enough) {
        outer = whole;
    }
    (outer as u32, around[outer])
}
