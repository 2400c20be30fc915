//! Learns which allocations the timed loads fall in, and how densely those are used.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU16};

use super::file::ProfileFile;
use super::format::{Allocation, Chunk, chunk};
use super::word::Word;
use crate::allocation::{LARGE_IN_TRAINING, WRAPPER_HEADER};
use crate::sys::pages::{self, HUGE_PAGE};
use crate::sys::{self, cycles};

/// The large allocations that are kept, and the sites of small ones.
const KEPT: usize = 128;
/// Small allocations are followed in granules of so many address bits, each of which counts for the site that came first.
const GRANULE_BITS: u32 = 16;
const GRANULES: usize = 1 << 16;
/// Between two looks at what is resident, the program runs this many times as long as one takes.
const REST: u64 = 32;

/// It starts as zeros.
pub struct Memory {
    /// Whoever finds this set leaves its sample out, so that no signal handler and no child of a fork can hang.
    busy: AtomicBool,
    ledger: UnsafeCell<Ledger>,
    /// The start of the latest large allocation.
    latest: Word,
    /// For each granule, its site's position among the heaps, plus one.
    owners: [AtomicU16; GRANULES],
}

// SAFETY: `busy` guards the ledger.
unsafe impl Sync for Memory {}

struct Ledger {
    large: [Allocation; KEPT],
    is_live: [bool; KEPT],
    heaps: [Allocation; KEPT],
    next_look: u64,
}

impl Memory {
    fn with(&self, work: impl FnOnce(&mut Ledger)) {
        if !self.busy.swap(true, Acquire) {
            // SAFETY: `busy` makes it ours.
            work(unsafe { &mut *self.ledger.get() });
            self.busy.store(false, Release);
        }
    }

    fn owner(&self, address: u64) -> &AtomicU16 {
        &self.owners[(address >> GRANULE_BITS) as usize % GRANULES]
    }

    pub fn allocated(&self, key: u64, start: u64, bytes: u64) {
        if bytes >= LARGE_IN_TRAINING && start.checked_add(bytes).is_some() {
            self.with(|ledger| ledger.add(Allocation { key, start, bytes, ..Allocation::default() }));
            self.latest.set(start);
        } else if self.owner(start).load(Relaxed) == 0 {
            self.with(|ledger| {
                let Some(index) = ledger.heaps.iter().position(|it| it.key == key || it.key == 0) else {
                    return;
                };
                ledger.heaps[index].key = key;
                ledger.heaps[index].bytes += 1 << GRANULE_BITS;
                self.owner(start).store(index as u16 + 1, Relaxed);
            });
        }
    }

    /// A call has returned a pointer, which may be the latest large allocation.
    pub fn returned(&self, key: u64, pointer: u64) {
        let start = self.latest.get();
        if start != 0 && pointer.wrapping_sub(start) < WRAPPER_HEADER {
            self.with(|ledger| {
                let Some(it) = ledger.live_at(start).filter(|it| it.timed == 0 && it.wrapper != key) else {
                    return;
                };
                let free = [&mut it.wrapper, &mut it.outer_wrapper].into_iter().find(|it| **it == 0);
                free.into_iter().for_each(|slot| *slot = key);
            });
        }
    }

    /// A load of this address has been timed.
    pub fn timed(&self, address: u64) {
        self.with(|ledger| {
            let heap = usize::from(self.owner(address).load(Relaxed)).checked_sub(1);
            match ledger.live_at(address) {
                Some(allocation) => allocation.timed += 1,
                None => heap.and_then(|it| ledger.heaps.get_mut(it)).into_iter().for_each(|it| it.timed += 1),
            }
            ledger.look_if_due();
        });
    }

    /// The child of a fork reports only what it uses itself.
    pub fn after_fork(&self) {
        self.with(|ledger| ledger.large.iter_mut().chain(&mut ledger.heaps).for_each(|it| it.timed = 0));
    }

    pub fn write(&self, file: &ProfileFile) {
        self.with(|ledger| {
            if ledger.large.iter().chain(&ledger.heaps).all(|it| it.timed == 0) {
                return;
            }
            ledger.look();
            let lists = [&ledger.large, &ledger.heaps]
                .map(|all| &all[..all.iter().take_while(|it| it.key != 0).count()]);
            // SAFETY: an allocation is only words, which are little-endian on every supported target.
            let bytes =
                lists.map(|it| unsafe { core::slice::from_raw_parts(it.as_ptr().cast(), size_of_val(it)) });
            file.append(Chunk { kind: chunk::ALLOCATIONS, ..Chunk::default() }, &bytes);
        });
    }
}

impl Ledger {
    fn live_at(&mut self, address: u64) -> Option<&mut Allocation> {
        let mut all = self.large.iter_mut().zip(self.is_live).take_while(|(it, _)| it.key != 0);
        all.find(|(it, is_live)| *is_live && address.wrapping_sub(it.start) < it.bytes).map(|(it, _)| it)
    }

    fn add(&mut self, new: Allocation) {
        // Frees are not seen. What overlaps a new allocation is gone.
        for (old, is_live) in self.large.iter().zip(&mut self.is_live) {
            *is_live &= old.start + old.bytes <= new.start || new.start + new.bytes <= old.start;
        }
        self.look_if_due();
        let worth =
            |&index: &usize| (self.large[index].timed > 0, self.is_live[index], self.large[index].bytes);
        let spare = (0..KEPT).min_by_key(worth).unwrap_or(0);
        (self.large[spare], self.is_live[spare]) = (new, true);
    }

    fn look_if_due(&mut self) {
        let now = cycles::now();
        if now >= self.next_look {
            self.look();
            self.next_look = now + (REST + 1) * cycles::now().saturating_sub(now);
        }
    }

    fn look(&mut self) {
        for (allocation, is_live) in
            self.large.iter_mut().zip(&mut self.is_live).filter(|(_, is_live)| **is_live)
        {
            match density(allocation.start, allocation.start + allocation.bytes) {
                Some((resident, _)) if resident < allocation.resident => {}
                Some(found) => (allocation.resident, allocation.spanned) = found,
                None => *is_live = false,
            }
        }
    }
}

/// The resident bytes of a range, and those that huge pages would make resident, up to the last that is.
fn density(start: u64, end: u64) -> Option<(u64, u64)> {
    let (page, mut resident, mut spanned, mut unused_tail) = (sys::page_bytes() as u64, 0, 0, 0);
    for window in (start & !(page - 1)..end).step_by(HUGE_PAGE as usize) {
        if pages::resident_pages(window, end)? == 0 {
            continue;
        }
        let flags = pages::used(window, end);
        let Some(tail) = flags.clone().rev().position(|it| it) else { continue };
        (spanned, unused_tail) = (spanned + flags.len(), tail);
        resident += flags.filter(|&it| it).count();
    }
    Some((resident as u64 * page, (spanned - unused_tail) as u64 * page))
}
