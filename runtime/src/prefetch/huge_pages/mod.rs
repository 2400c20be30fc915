//! Asks for huge pages for the allocations that the plan names. [`crate::allocation`] is the contract.
//!
//! A large allocation is advised at once, which also saves its page faults. A heap of small objects grows in steps
//! too small for that, so each huge page's worth of it is collapsed once it has filled up.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};

use linux_raw_sys::general::MADV_NOHUGEPAGE;

use super::settings;
use crate::allocation::{ADVISED, Array, FILLS_HEAP, KEEPS_HEAP_WHOLE, MAPS, Site, WRAPPER_HEADER, ZEROED};
use crate::sys;
use crate::sys::pages::{self, HUGE_PAGE};

/// Zeroed memory that is so many times larger than in training may hold no more entries than it did there.
const FARTHEST_GROWTH: u64 = 64;
/// Memory is collapsed only if all but this part of it is resident, which bounds what that adds.
const UNUSED_PART: usize = 16;

/// The huge pages' worth of address space in which a small allocation has been seen, by a hash.
static SEEN: [AtomicBool; 1 << 16] = [const { AtomicBool::new(false) }; _];
/// The latest of those that are not collapsed yet. Each thread's arena may be filling one.
static FILLING: [AtomicU64; 32] = [const { AtomicU64::new(0) }; _];
static NEXT_FILLING: AtomicUsize = AtomicUsize::new(0);
/// All that the program has advised against lies between these.
static SHUNNED: (AtomicU64, AtomicU64) = (AtomicU64::new(u64::MAX), AtomicU64::new(0));
/// The latest large allocation that was not advised, for a wrapper to claim: its start, size and site's flags.
static LATEST: [AtomicU64; 3] = [const { AtomicU64::new(0) }; _];
static LATEST_IS_BUSY: AtomicBool = AtomicBool::new(false);
/// For the report: the bytes advised, those collapsed, and the most that were seen in huge pages.
static TOTALS: [AtomicU64; 3] = [const { AtomicU64::new(0) }; _];

/// Zero until it is known, and then whether to act, plus one.
static STATE: AtomicU8 = AtomicU8::new(0);

fn is_on() -> bool {
    if STATE.load(Relaxed) == 0 {
        STATE.store(1 + u8::from(settings::huge_pages() && pages::are_on_request()), Relaxed);
    }
    STATE.load(Relaxed) == 2
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_advise_allocation(site: &Site, start: u64, bytes: u64, map_flags: u64) {
    if bytes >= HUGE_PAGE {
        large(site, start, bytes, map_flags);
    } else if site.flags & FILLS_HEAP != 0
        && !seen(start).load(Relaxed)
        && site.gave_private_memory(start, map_flags)
    {
        heap_has_grown(start);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_advise_array(array: &Array) {
    __forerun_advise_allocation(&array.site, array.start, array.bytes, 0);
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_advise_wrapper(site: &Site, pointer: u64) {
    let is_latest = |start: u64| start != 0 && pointer.wrapping_sub(start) < WRAPPER_HEADER;
    if is_latest(LATEST[0].load(Relaxed)) && !LATEST_IS_BUSY.swap(true, Acquire) {
        let [start, bytes, flags] = LATEST.each_ref().map(|it| it.swap(0, Relaxed));
        LATEST_IS_BUSY.store(false, Release);
        if is_latest(start) {
            advise(&Site { flags, ..*site }, start, bytes);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_note_advice(start: u64, bytes: u64, advice: u64) {
    if advice as u32 == MADV_NOHUGEPAGE {
        SHUNNED.0.fetch_min(start, Relaxed);
        SHUNNED.1.fetch_max(start.saturating_add(bytes), Relaxed);
    }
}

#[cold]
fn large(site: &Site, start: u64, bytes: u64, map_flags: u64) {
    if !site.gave_private_memory(start, map_flags) || start.checked_add(bytes).is_none() || !is_on() {
        return;
    }
    if site.flags & ADVISED != 0 {
        advise(site, start, bytes);
    } else if !LATEST_IS_BUSY.swap(true, Acquire) {
        LATEST.iter().zip([start, bytes, site.flags]).for_each(|(kept, value)| kept.store(value, Relaxed));
        LATEST_IS_BUSY.store(false, Release);
    }
}

/// The pages to advise. Advice for a part of a mapping splits it, and `mremap` then fails. So where the allocation
/// looks like a mapping of its own, as glibc's large ones are with two words before them, it is all of that.
fn pages_of(site: &Site, start: u64, bytes: u64) -> (u64, u64) {
    let page = sys::page_bytes() as u64;
    match start % page {
        _ if site.flags & MAPS != 0 => (start, (start + bytes).next_multiple_of(page)),
        16 => (start - 16, (start - 8 + (bytes + 8).next_multiple_of(16)).next_multiple_of(page)),
        _ => (start.next_multiple_of(page), (start + bytes) / page * page),
    }
}

fn advise(site: &Site, start: u64, bytes: u64) {
    let (start, end) = pages_of(site, start, bytes);
    if site.flags & KEEPS_HEAP_WHOLE != 0 && pages::is_in_the_heap(start, end) {
        return (start..end).step_by(HUGE_PAGE as usize).for_each(heap_has_grown);
    }
    let may_be_sparse = site.flags & ZEROED != 0 && bytes / FARTHEST_GROWTH > site.trained_bytes;
    let is_shunned = start < SHUNNED.1.load(Relaxed) && SHUNNED.0.load(Relaxed) < end;
    if !may_be_sparse && !is_shunned && pages::prefer_huge(start, end - start) {
        TOTALS[0].fetch_add(end - start, Relaxed);
        // What `realloc` has copied, or a wrapper has cleared, is in small pages already.
        let windows =
            (start.next_multiple_of(HUGE_PAGE)..end / HUGE_PAGE * HUGE_PAGE).step_by(HUGE_PAGE as usize);
        windows.take_while(|&window| collapse_if_full(window)).count();
    }
    observe();
}

fn seen(address: u64) -> &'static AtomicBool {
    &SEEN[(address / HUGE_PAGE) as usize % SEEN.len()]
}

#[cold]
fn heap_has_grown(address: u64) {
    if seen(address).swap(true, Relaxed) || !is_on() {
        return;
    }
    for filling in &FILLING {
        let window = filling.load(Relaxed);
        if window != 0 && collapse_if_full(window) {
            let _ = filling.compare_exchange(window, 0, Relaxed, Relaxed);
            TOTALS[1].fetch_add(HUGE_PAGE, Relaxed);
        }
    }
    let free = FILLING.iter().find(|it| it.load(Relaxed) == 0);
    let oldest = || &FILLING[NEXT_FILLING.fetch_add(1, Relaxed) % FILLING.len()];
    free.unwrap_or_else(oldest).store(address / HUGE_PAGE * HUGE_PAGE, Relaxed);
    observe();
}

fn collapse_if_full(window: u64) -> bool {
    let flags = pages::residency(window, window + HUGE_PAGE);
    flags.is_some_and(|flags| flags.len() / UNUSED_PART >= flags.filter(|&it| !it).count())
        && pages::collapse(window)
}

/// Notes how much is in huge pages, if a report will say so. Reading that walks the page tables.
fn observe() {
    if TOTALS[..2].iter().any(|it| it.load(Relaxed) > 0) && settings::report() {
        TOTALS[2].fetch_max(pages::huge_bytes().unwrap_or(0), Relaxed);
    }
}

/// Adds a line to the report, if the plan has asked for huge pages.
pub fn report() {
    observe();
    let [advised, collapsed, got] = TOTALS.each_ref().map(|it| it.load(Relaxed) >> 20);
    match STATE.load(Relaxed) {
        0 => {}
        1 if !settings::huge_pages() => settings::report_line(format_args!("huge pages: turned off")),
        1 => settings::report_line(format_args!(
            "huge pages: left to the system, whose setting is not `madvise`"
        )),
        _ => settings::report_line(format_args!(
            "huge pages: advised {advised} MB, collapsed {collapsed} MB of heap; saw up to {got} MB in huge pages"
        )),
    }
}
