//! Collapses each huge page's worth of memory, here called a block, once the program has filled it.
//!
//! No event tells of that. So the runtime looks whenever it is called anyway, and the accesses that fill a table call
//! it for a while.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU64};

use crate::sys::pages::{self, HUGE_PAGE};
use crate::sys::{self, cycles};

/// A block is collapsed only if all but this part of it is in use, which bounds what that adds.
const UNUSED_PART: usize = 32;
/// Between two looks, the program runs this many times as long as one takes.
const REST: u64 = 32;
/// The polls that a new or a collapsed block buys. They cost a fraction of its page faults.
const POLLS_PER_BLOCK: u64 = 1 << 14;
/// One poll in so many reads the clock.
const POLLS_PER_CLOCK: u64 = 256;

/// The state of each block, by a hash.
static BLOCKS: [AtomicU8; 1 << 16] = [const { AtomicU8::new(UNKNOWN) }; _];
const UNKNOWN: u8 = 0;
const FILLING: u8 = 1;
const DONE: u8 = 2;
/// The ranges that have blocks still filling: their number of blocks, above the number of the first.
static RANGES: [AtomicU64; 64] = [const { AtomicU64::new(0) }; _];
const FIRST_BITS: u32 = 40;
static NEXT_LOOK: AtomicU64 = AtomicU64::new(0);
static COLLAPSED: AtomicU64 = AtomicU64::new(0);

/// Threads may race on it, which loses or repeats a few polls.
#[unsafe(export_name = "__forerun_polls_left")]
static POLLS_LEFT: AtomicU64 = AtomicU64::new(0);

#[unsafe(no_mangle)]
extern "C" fn __forerun_poll() {
    let left = POLLS_LEFT.load(Relaxed).saturating_sub(1);
    POLLS_LEFT.store(left, Relaxed);
    if left == 0 {
        look();
    } else if left.is_multiple_of(POLLS_PER_CLOCK) {
        collapse_if_due();
    }
}

fn state(block: u64) -> &'static AtomicU8 {
    &BLOCKS[block as usize % BLOCKS.len()]
}

/// Whether a range is worth polling for. A heap's has one block.
fn is_table(range: u64) -> bool {
    range >> FIRST_BITS > 1
}

fn blocks_within(start: u64, end: u64) -> Range<u64> {
    start.div_ceil(HUGE_PAGE)..end / HUGE_PAGE
}

pub fn collapsed_bytes() -> u64 {
    COLLAPSED.load(Relaxed)
}

/// Whether an allocation has been seen in an address's block.
pub fn is_known(address: u64) -> bool {
    state(address / HUGE_PAGE).load(Relaxed) != UNKNOWN
}

/// Notes one, and says whether it was the first.
pub fn make_known(address: u64) -> bool {
    state(address / HUGE_PAGE).compare_exchange(UNKNOWN, FILLING, Relaxed, Relaxed).is_ok()
}

/// Waits for the block that a small allocation lies in. The allocations that fill it have the runtime look.
pub fn wait_for_heap(address: u64) {
    add(address / HUGE_PAGE..address / HUGE_PAGE + 1);
}

/// Waits for the blocks of a large allocation.
pub fn wait_for(start: u64, end: u64) {
    let blocks = blocks_within(start, end);
    let count = blocks.end.saturating_sub(blocks.start).min(BLOCKS.len() as u64);
    POLLS_LEFT.fetch_add(count * POLLS_PER_BLOCK, Relaxed);
    add(blocks.start..blocks.start + count);
}

/// Takes the place of the same range, or else of the shortest. Of equal ones, that may be any.
fn add(blocks: Range<u64>) {
    blocks.clone().for_each(|block| state(block).store(FILLING, Relaxed));
    let range = (blocks.end - blocks.start) << FIRST_BITS | blocks.start;
    let places = RANGES.iter().cycle().skip(blocks.start as usize % RANGES.len()).take(RANGES.len());
    let worth = |old: u64| if old == range { 0 } else { 1 + (old >> FIRST_BITS) };
    if let Some(place) = places.min_by_key(|it| worth(it.load(Relaxed))).filter(|_| !blocks.is_empty()) {
        place.store(range, Relaxed);
    }
}

/// Collapses the blocks that are full already at the start of an allocation.
pub fn collapse_start(start: u64, end: u64) {
    let full = blocks_within(start, end).take_while(|&block| is_full(block) == Some(true));
    full.take_while(|block| pages::collapse(block * HUGE_PAGE)).count();
}

/// Collapses what has filled up, unless the last look was too recent.
pub fn collapse_if_due() {
    if RANGES.iter().any(|it| it.load(Relaxed) != 0) && cycles::now() >= NEXT_LOOK.load(Relaxed) {
        look();
    }
}

#[cold]
fn look() {
    // This keeps out other threads, and signal handlers.
    if NEXT_LOOK.swap(u64::MAX, Relaxed) == u64::MAX {
        return;
    }
    let mut in_vain = 0;
    for place in &RANGES {
        let range = place.load(Relaxed);
        let (first, mut is_done) = (range % (1 << FIRST_BITS), true);
        for block in (first..first + (range >> FIRST_BITS)).filter(|&it| state(it).load(Relaxed) == FILLING) {
            let before = cycles::now();
            match is_full(block) {
                Some(true) => collapse(block),
                // A table has been freed. The last block of a heap is only yet to be mapped.
                None if is_table(range) => state(block).store(DONE, Relaxed),
                _ => (is_done, in_vain) = (false, in_vain + cycles::now().saturating_sub(before)),
            }
        }
        if is_done {
            let _ = place.compare_exchange(range, 0, Relaxed, Relaxed);
        }
    }
    if !RANGES.iter().any(|it| is_table(it.load(Relaxed))) {
        POLLS_LEFT.store(0, Relaxed);
    }
    NEXT_LOOK.store(cycles::now() + REST * in_vain, Relaxed);
}

fn collapse(block: u64) {
    state(block).store(DONE, Relaxed);
    if pages::collapse(block * HUGE_PAGE) {
        COLLAPSED.fetch_add(HUGE_PAGE, Relaxed);
        POLLS_LEFT.fetch_add(POLLS_PER_BLOCK, Relaxed);
    }
}

/// None if a part of the block is not mapped.
fn is_full(block: u64) -> Option<bool> {
    let (start, all) = (block * HUGE_PAGE, HUGE_PAGE as usize / sys::page_bytes());
    let is_enough = |pages: usize| pages >= all - all / UNUSED_PART;
    let used = || pages::used(start, start + HUGE_PAGE).filter(|&it| it).count();
    Some(is_enough(pages::resident_pages(start, start + HUGE_PAGE)?) && is_enough(used()))
}
