//! Bounds the memory that advice can make resident although the program never uses it.
//!
//! An allocation that fills in order risks the one huge page at which it stops. Any other risks all of its size.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::sys;
use crate::sys::pages::{self, HUGE_PAGE};

/// The risks together may be so many bytes, and this part of what is resident. With what collapsing adds, that is
/// less than a tenth.
const START: u64 = 8 << 20;
const RESIDENT_PART: u64 = 16;

/// An advised allocation. Threads that race for one may count it twice or not at all.
struct Risk {
    /// Zero while this is free.
    end: AtomicU64,
    bytes: AtomicU64,
}

static RISKS: [Risk; 256] = [const { Risk { end: AtomicU64::new(0), bytes: AtomicU64::new(0) } }; _];

impl Risk {
    /// Whether its memory is gone, or has been filled to a last page that no huge page covers.
    fn is_over(&self) -> bool {
        let end = self.end.load(Relaxed);
        let has_small_end = self.bytes.load(Relaxed) <= HUGE_PAGE && !end.is_multiple_of(HUGE_PAGE);
        pages::resident_pages(end.saturating_sub(sys::page_bytes() as u64), end)
            .is_none_or(|resident| resident > 0 && has_small_end)
    }
}

fn running() -> impl Iterator<Item = &'static Risk> {
    RISKS.iter().filter(|risk| risk.end.load(Relaxed) != 0)
}

/// Takes on the risk of advising a new allocation, if there is room for it.
pub fn bears(start: u64, end: u64, fills_in_order: bool) -> bool {
    let bytes = if fills_in_order { HUGE_PAGE } else { end - start };
    let forget = |risk: &Risk| risk.end.store(0, Relaxed);
    // Frees are not seen. What the new allocation covers is gone.
    running().filter(|risk| (start + 1..=end).contains(&risk.end.load(Relaxed))).for_each(forget);
    let total = || running().map(|risk| risk.bytes.load(Relaxed)).sum::<u64>() + bytes;
    if total() > START {
        running().filter(|risk| risk.is_over()).for_each(forget);
        if total() > START + pages::resident_bytes().unwrap_or(0) / RESIDENT_PART {
            return false;
        }
    }
    let free = RISKS.iter().find(|risk| risk.end.compare_exchange(0, end, Relaxed, Relaxed).is_ok());
    free.inspect(|risk| risk.bytes.store(bytes, Relaxed)).is_some()
}
