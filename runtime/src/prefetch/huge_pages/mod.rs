//! Asks for huge pages for the allocations that the plan names. [`crate::allocation`] is the contract.
//!
//! Advice at the allocation saves page faults too, but may make memory resident that the program never uses. So it is
//! given only as far as the [`account`] bears the worst case. All other memory waits until it has [`filled`] up.

mod account;
mod filled;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use linux_raw_sys::general::MADV_NOHUGEPAGE;

use super::settings;
use crate::allocation::{
    ADVISED, Array, FILLS_HEAP, KEEPS_HEAP_WHOLE, MAPS, SWEPT, Site, WRAPPER_HEADER, ZEROED,
};
use crate::sys;
use crate::sys::pages::{self, HUGE_PAGE};
pub use filled::collapse_if_due;

/// All that the program has advised against lies between these.
static SHUNNED: (AtomicU64, AtomicU64) = (AtomicU64::new(u64::MAX), AtomicU64::new(0));
/// The latest large allocation that was not advised, for a wrapper to claim: its start, size and site's flags.
static LATEST: [AtomicU64; 3] = [const { AtomicU64::new(0) }; _];
static LATEST_IS_BUSY: AtomicBool = AtomicBool::new(false);
/// For the report: the bytes advised, and the most that were seen in huge pages.
static ADVISED_BYTES: AtomicU64 = AtomicU64::new(0);
static HUGE_BYTES: AtomicU64 = AtomicU64::new(0);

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
        && !filled::is_known(start)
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
            advise(&Site { flags: flags & !SWEPT | site.flags & SWEPT, ..*site }, start, bytes);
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
    if start < SHUNNED.1.load(Relaxed) && SHUNNED.0.load(Relaxed) < end {
        return;
    }
    let would_split = site.flags & KEEPS_HEAP_WHOLE != 0 && pages::is_in_the_heap(start, end);
    // Memory that does not start as zeros has to be written before it is read, which programs do from one end.
    let fills_in_order = site.flags & (ZEROED | SWEPT) != ZEROED;
    if !would_split && account::bears(start, end, fills_in_order) && pages::prefer_huge(start, end - start) {
        ADVISED_BYTES.fetch_add(end - start, Relaxed);
        // What `realloc` has copied, or a wrapper has cleared, is in small pages already.
        filled::collapse_start(start, end);
    } else {
        filled::wait_for(start, end);
    }
    collapse_if_due();
    observe();
}

#[cold]
fn heap_has_grown(address: u64) {
    if filled::make_known(address) && is_on() {
        collapse_if_due();
        filled::wait_for_heap(address);
        observe();
    }
}

/// Notes how much is in huge pages, if a report will say so. Reading that walks the page tables.
fn observe() {
    if ADVISED_BYTES.load(Relaxed) + filled::collapsed_bytes() > 0 && settings::report() {
        HUGE_BYTES.fetch_max(pages::huge_bytes().unwrap_or(0), Relaxed);
    }
}

/// Adds a line to the report, if the plan has asked for huge pages.
pub fn report() {
    observe();
    let [advised, collapsed, got] =
        [ADVISED_BYTES.load(Relaxed), filled::collapsed_bytes(), HUGE_BYTES.load(Relaxed)].map(|it| it >> 20);
    match STATE.load(Relaxed) {
        0 => {}
        1 if !settings::huge_pages() => settings::report_line(format_args!("huge pages: turned off")),
        1 => settings::report_line(format_args!(
            "huge pages: left to the system, whose setting is not `madvise`"
        )),
        _ => settings::report_line(format_args!(
            "huge pages: advised {advised} MB, collapsed {collapsed} MB; saw up to {got} MB in huge pages"
        )),
    }
}
