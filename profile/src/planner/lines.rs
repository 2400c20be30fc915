//! Which cache lines a prefetch fetches, so that each line that the loop touches is fetched once.

use super::candidate::{Choices, Leaders};
use super::heat::Heat;
use super::walks::{Walk, mode, share};
use crate::plan::{Generator, LINE, LookAhead, MAX_LINES};
use crate::program::Motion;

/// Sites at a fixed distance up to this belong to one object, or to one allocation's neighbours.
const WIDEST_OBJECT: u64 = 1024;
/// Of a row at an unpredictable place, the hardware takes over after so many lines.
const ROW_LINES: f64 = 6.0;
/// All that `malloc` promises.
const HEAP_ALIGNMENT: i64 = 16;

/// Finds the sites whose addresses kept a fixed distance in training, although the code does not show it.
pub fn leaders(heat: &Heat, choices: &Choices) -> Leaders {
    let mut order: Vec<_> = choices
        .iter()
        .filter(|(_, choice)| choice.as_ref().is_ok_and(|it| !it.is_scout()))
        .map(|(&site, _)| site)
        .collect();
    // The most frequent site leads, and of equals the one that is the cheapest to compute.
    let depth = |site: usize| heat.site(site).look_aheads.first().map_or(0, |look_ahead| look_ahead.depth);
    order.sort_by_key(|&site| (-(heat.sites[site].frequency * 8.0).round() as i64, depth(site), site));
    // An outer loop fetches only for the first iteration of a pointer chase. Two sites that share a node in the later
    // iterations may lie apart in that one, as the link does that is `table[i]` at first and `p->next` afterwards.
    let start = |site: usize| match (choices[&site].as_ref().map(|it| &it.generator), heat.site(site).motion)
    {
        (Ok(&Generator::LookAhead(LookAhead::RowStart { outer })), Motion::Chased) => {
            heat.look_ahead(site, outer).map(|it| it.depth)
        }
        _ => None,
    };
    let (mut leading, mut leaders) = (Vec::<usize>::new(), Leaders::new());
    for site in order {
        let mut same_loop = leading.iter().filter(|&&leader| {
            let starts_elsewhere = start(leader).zip(start(site)).is_some_and(|(one, other)| one != other);
            heat.site(leader).in_loop == heat.site(site).in_loop && !starts_elsewhere
        });
        match same_loop.find_map(|&leader| Some((leader, fixed_distance(heat, leader, site)?))) {
            Some(found) => drop(leaders.insert(site, found)),
            None => leading.push(site),
        }
    }
    leaders
}

fn fixed_distance(heat: &Heat, leader: usize, site: usize) -> Option<i64> {
    // Each access is compared with the leader's before it and after it: either may be of its iteration.
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for burst in heat.samples.loops[heat.site(site).in_loop as usize].bursts.iter().take(3) {
        let (mut led, mut waiting) = (None, None);
        for access in burst.accesses.iter().take(4096) {
            if access.site as usize == leader {
                after.extend(waiting.take().map(|address: u64| address.wrapping_sub(access.address) as i64));
                led = Some(access.address);
            } else if access.site as usize == site {
                before.extend(led.map(|address| access.address.wrapping_sub(address) as i64));
                waiting = Some(access.address);
            }
        }
    }
    let steady = |differences: Vec<i64>| {
        let samples = differences.len();
        mode(differences)
            .filter(|&(_, count)| samples >= 32 && count * 10 >= samples * 9)
            .map(|(bytes, _)| bytes)
    };
    let bytes = [before, after].into_iter().filter_map(steady).min_by_key(|bytes| bytes.unsigned_abs())?;
    // A site that is a step or two behind in the same stream needs no line of its own, whatever the stride.
    let stride =
        mode(heat.sites[leader].walks.iter().take(3).flat_map(Walk::strides)).map_or(0, |(stride, _)| stride);
    if stride != 0 && [-2, -1, 1, 2].iter().any(|steps| stride.checked_mul(*steps) == Some(bytes)) {
        return Some(0);
    }
    // Two small arrays are also a fixed distance apart, but only while they are small.
    let apart = bytes.unsigned_abs();
    (apart <= WIDEST_OBJECT && heat.sites[leader].footprint >= 8.0 * apart as f64).then_some(bytes)
}

/// The offsets to prefetch for a site and those that share with it, and whether any of them writes.
pub fn of(heat: &Heat, site: usize, generator: &Generator, leaders: &Leaders) -> (Vec<i64>, bool) {
    let members = leaders.iter().filter(|(_, led)| led.0 == site).map(|(&member, led)| (member, led.1));
    let members: Vec<_> = members.chain([(site, 0)]).collect();
    let row = match (generator, heat.site(site).motion) {
        (
            Generator::LookAhead(LookAhead::RowStart { .. }) | Generator::Scout { row: true },
            Motion::Stride(bytes),
        ) => {
            let most = (ROW_LINES - 1.0) * LINE as f64;
            ((heat.loop_of(site).mean_trips - 1.0).max(0.0) * bytes as f64).clamp(-most, most) as i64
        }
        _ => 0,
    };
    let bytes_of = |&(member, offset): &(usize, i64)| {
        let (start, end) = heat.site(member).extent;
        let (start, end) = (start.clamp(-4096, 4096), end.clamp(-4096, 4096));
        (offset + start + row.min(0), offset + end + row.max(0))
    };
    let mut touched: Vec<_> = members.iter().map(bytes_of).collect();
    touched.sort_unstable();
    let mut merged: Vec<(i64, i64)> = Vec::new();
    for (start, end) in touched {
        match merged.last_mut().filter(|last| start < last.1 + LINE as i64) {
            Some(last) => last.1 = last.1.max(end),
            None => merged.push((start, end)),
        }
    }
    let mut lines = Vec::new();
    for (start, end) in merged {
        lines.extend((start..end.max(start + 1)).step_by(LINE as usize));
        let last = lines[lines.len() - 1];
        // Where objects lie end to end, the last bytes of one share a line with the start of the next.
        let packed = matches!(generator, Generator::Nest(nest) if matches!(nest.steps(), Some([step])
            if nest.period.value() == 1 && step.value().unsigned_abs() <= (last - start) as u64 + LINE));
        if !packed && straddles(heat, site, last, end - 1) {
            lines.push(end - 1);
        }
    }
    lines.truncate(MAX_LINES);
    (lines, members.iter().any(|&(member, _)| heat.site(member).writes))
}

/// Whether two offsets from a site's address often lie in different lines, or would if the allocator had placed
/// the objects otherwise. Objects that all start on a line are taken to be aligned on purpose.
fn straddles(heat: &Heat, site: usize, first: i64, last: i64) -> bool {
    let addresses = || heat.sites[site].walks.iter().flat_map(|walk| &walk.addresses);
    let line = |address: &u64, offset: i64| address.wrapping_add_signed(offset) / LINE;
    let when_moved =
        |by: i64| share(addresses().map(|it| line(it, first + by) != line(it, last + by))) >= 0.1;
    let aligned = addresses().all(|address| address.wrapping_add_signed(first) % LINE == 0);
    when_moved(0) || (!aligned && when_moved(HEAP_ALIGNMENT))
}
