//! Learn, then predict: the hybrid model of Clauss, Kenmei and Beyler, at run time.
//!
//! A log holds addresses in the order of their first visit. While the walk follows the log, the
//! inlined step compares one word and prefetches another, and nothing is written. On a mismatch we
//! look for the live address just ahead (something was removed) and in a sparse index (the walk
//! started over, or moved to another structure). What is not found is learned. Short stretches
//! between mismatches are copied to the end of the log, so that the next walk finds them joined.
//!
//! Invariant: the cursor points into `idle` or into the committed part of the log's mapping, at least [`GUARD`]
//! words from its end. That part never shrinks, so even a stale cursor is safe to read through.

use core::slice;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::abi::MAX_DISTANCE;
use super::nest::Shape;
use super::{Generator, Review, prefetch};
use crate::sys;

/// Words past the log's last entry that stay zero, for the step to read ahead into.
const GUARD: usize = MAX_DISTANCE as usize + 8;
/// One address in so many is indexed, chosen by its hash: a lost walk finds its place within about that many accesses.
const ANCHOR_SPACING: usize = 16;
/// In a long stretch of new addresses, the step learns up to this many by itself between calls.
const BATCH: usize = 256;
/// How many removed elements in a row are stepped over without the index.
const NEARBY: usize = 16;
/// Shorter stretches are joined: copying this many entries costs about as much as a few mismatches.
const SHORT_RUN: usize = 64;
/// An index entry is a position under a few bits of the hash, which spare most misses a read of the log.
const POSITION_BITS: u32 = 26;
const TAG_BITS: u32 = 32 - POSITION_BITS;
/// The accesses between two reviews.
const REVIEW_INTERVAL: u64 = 1 << 13;
const FIRST_ROOM: usize = 1 << 13;
/// A word of the log, and half a slot of the index.
const BYTES_PER_ENTRY: u64 = 10;
/// Past this much log, huge pages cost less than the page faults that they save.
const SMALL_LOG_BYTES: usize = 256 << 10;

/// The memory that all logs together may use.
pub struct Allowance {
    /// The cap, in bytes.
    pub cap: AtomicU64,
    used: AtomicU64,
}

impl Allowance {
    /// An allowance of `cap` bytes.
    pub const fn new(cap: u64) -> Self {
        Self { cap: AtomicU64::new(cap), used: AtomicU64::new(0) }
    }

    /// Claims room for up to `wanted` entries, and says how many it got.
    fn claim(&self, wanted: usize) -> usize {
        let mut entries = 0;
        let _ = self.used.fetch_update(Relaxed, Relaxed, |used| {
            entries = (wanted as u64).min(self.cap.load(Relaxed).saturating_sub(used) / BYTES_PER_ENTRY);
            Some(used + entries * BYTES_PER_ENTRY)
        });
        entries as usize
    }

    fn release(&self, entries: usize) {
        self.used.fetch_sub(entries as u64 * BYTES_PER_ENTRY, Relaxed);
    }
}

/// The state of a replay generator.
#[repr(C)]
pub struct Replay {
    /// The address of the log entry that the next access should match.
    pub cursor: u64,
    /// How many entries ahead to prefetch.
    pub distance: u64,
    /// While `frontier` is below `limit`, the step learns an address by storing it there. A signal may
    /// come between its reads of the two, so this is either inside the log or above every limit.
    pub frontier: u64,
    /// The end of the room that the step has been given.
    pub limit: u64,
    /// Set while the runtime works here, so that a signal handler keeps out.
    pub busy: bool,
    /// Where the memory comes from. Without it nothing is learned.
    pub allowance: Option<&'static Allowance>,
    /// The mapping's address: `capacity + GUARD` words of log, then the index.
    mapping: usize,
    capacity: usize,
    /// Entries claimed from the allowance, and entries used. Entry zero is never used.
    room: usize,
    len: usize,
    index_bits: u32,
    full: bool,
    /// Where the stretch being followed began, or zero.
    run_start: usize,
    /// Where the last stretch ended, and the accesses since.
    run_end: usize,
    strays: usize,
    hits: u64,
    misses: u64,
    /// Hits and misses at the last review, and when the log filled.
    reviewed: (u64, u64),
    epoch: (u64, u64),
    flushes: u32,
    /// Accesses to ignore, because learning did not pay.
    dormant: u64,
    /// Stands in for the log while there is nothing to follow. It holds its own address, which matches
    /// no access and, unlike null, costs nothing to prefetch.
    idle: [u64; GUARD],
}

/// The top `bits` bits of a multiplicative hash.
fn hash(value: u64, bits: u32) -> u64 {
    value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - bits)
}

fn is_anchor(address: u64) -> bool {
    // Other bits than those that pick the index slot.
    (hash(address, 40) as usize).is_multiple_of(ANCHOR_SPACING)
}

impl Replay {
    fn log(&mut self) -> &mut [u64] {
        if self.room == 0 {
            return &mut [];
        }
        // SAFETY: the mapping starts with this many committed words, belongs to this state and is never unmapped.
        unsafe { slice::from_raw_parts_mut(self.mapping as *mut u64, self.room + GUARD) }
    }

    fn entry(&mut self, position: usize) -> u64 {
        self.log().get(position).copied().unwrap_or(0)
    }

    /// The index slot for an address, and its tag. Only for a state with room.
    fn index_slot(&mut self, address: u64) -> (&mut u32, u32) {
        let hashed = hash(address, self.index_bits + TAG_BITS);
        let index = (self.mapping + (self.capacity + GUARD) * 8) as *mut u32;
        // SAFETY: `room / 2` slots are committed there, and `1 << index_bits` is no more.
        (unsafe { &mut *index.add((hashed >> TAG_BITS) as usize) }, (hashed as u32) << POSITION_BITS)
    }

    fn anchor(&mut self, address: u64, position: usize) {
        let (slot, tag) = self.index_slot(address);
        *slot = tag | position as u32;
    }

    fn indexed(&mut self, address: u64) -> usize {
        let (slot, tag) = self.index_slot(address);
        let position = (*slot ^ tag) as usize;
        if position < self.len && self.entry(position) == address { position } else { 0 }
    }

    /// How many addresses the step has learned by itself.
    fn batch_len(&self) -> usize {
        let end = (self.frontier as usize).wrapping_sub(self.mapping) / 8;
        if self.limit != 0 && end <= self.room { end.saturating_sub(self.len) } else { 0 }
    }

    /// Takes over what the step has learned. If that has led back to known addresses, gives the place of `live`.
    fn take_batch(&mut self, live: u64) -> usize {
        let (start, end) = (self.len, self.len + self.batch_len());
        self.limit = 0;
        self.strays += end - start;
        self.misses += (end - start) as u64;
        self.len = end;
        for position in start..end {
            let address = self.entry(position);
            if is_anchor(address) {
                let known = self.indexed(address);
                if known != 0 && known < position && self.entry(known + end - position) == live {
                    return known + end - position;
                }
                self.anchor(address, position);
            }
        }
        0
    }

    /// The newest known place of an address, or zero.
    fn find(&mut self, address: u64) -> usize {
        let indexed = if self.strays < 2 || is_anchor(address) { self.indexed(address) } else { 0 };
        if self.strays > NEARBY || self.run_end == 0 {
            return indexed;
        }
        let nearby =
            (self.run_end..self.len.min(self.run_end + NEARBY)).find(|&at| self.entry(at) == address);
        indexed.max(nearby.unwrap_or(0))
    }

    fn append(&mut self, address: u64, anchored: bool) {
        if self.len >= self.room && !self.grow() {
            return;
        }
        let position = self.len;
        let Some(entry) = self.log().get_mut(position) else { return };
        *entry = address;
        self.len += 1;
        if anchored || is_anchor(address) {
            self.anchor(address, position);
        }
    }

    #[cold]
    fn grow(&mut self) -> bool {
        let Some(allowance) = self.allowance.filter(|_| !self.full) else { return false };
        if self.mapping == 0 {
            let capacity = (allowance.cap.load(Relaxed) / BYTES_PER_ENTRY).min(1 << POSITION_BITS) as usize;
            // Under a limit on address space, a smaller log is better than none.
            let mut sizes = [capacity, capacity / 16].into_iter().filter(|&entries| entries >= FIRST_ROOM);
            let bytes = |entries: usize| (entries + GUARD) * 8 + entries * 4;
            if let Some((start, entries)) =
                sizes.find_map(|entries| Some((sys::reserve_uncommitted(bytes(entries))?, entries)))
            {
                (self.mapping, self.capacity) = (start.as_ptr() as usize, entries);
                let large = (entries * 8).saturating_sub(SMALL_LOG_BYTES);
                sys::pages::prefer_huge(
                    start.as_ptr().wrapping_add(SMALL_LOG_BYTES) as u64,
                    (large & !0xfff) as u64,
                );
            }
        }
        let more = allowance.claim((3 * self.room).max(FIRST_ROOM).min(self.capacity - self.room));
        if more > 0 && self.commit(self.room + more) {
            self.room += more;
        } else {
            allowance.release(more);
        }
        self.len = self.len.max(1);
        if self.len >= self.room {
            (self.full, self.epoch) = (true, (self.hits, self.misses));
            return false;
        }
        self.index_bits = (self.room / 4).max(2).ilog2();
        for position in 1..self.len {
            let address = self.entry(position);
            if position == 1 || is_anchor(address) {
                self.anchor(address, position);
            }
        }
        true
    }

    /// Commits only the memory that the allowance has granted, since `mlockall` makes all of it resident.
    fn commit(&self, room: usize) -> bool {
        let index = self.mapping + (self.capacity + GUARD) * 8;
        // SAFETY: both ranges lie in the mapping, because `room` is at most `capacity`.
        unsafe { sys::commit(self.mapping, (room + GUARD) * 8) && sys::commit(index, (room / 2).max(2) * 4) }
    }

    /// Entries matched so far in the stretch being followed.
    fn run_length(&self) -> usize {
        let at = (self.cursor as usize).wrapping_sub(self.mapping) / 8;
        if self.run_start != 0 && at <= self.capacity { at.saturating_sub(self.run_start) } else { 0 }
    }

    fn end_run(&mut self) {
        let (start, length) = (self.run_start, self.run_length());
        self.hits += length as u64;
        (self.run_start, self.run_end, self.strays) = (0, start + length, 0);
        // A stretch that ends at the log's end is already where a copy would go.
        if length < SHORT_RUN && start + length < self.len {
            for position in start..start + length {
                let address = self.entry(position);
                self.append(address, position == start);
            }
        }
    }

    fn follow(&mut self, position: usize, live: u64) {
        let distance = self.distance as usize;
        let near = self.run_end != 0 && (self.run_end..self.run_end + distance).contains(&position);
        let unfetched = if near { self.run_end + distance } else { position + 1 };
        for coming in unfetched..self.len.min(position + distance) {
            prefetch(self.entry(coming));
        }
        self.anchor(live, position);
        self.run_start = position;
        self.cursor = (self.mapping + position * 8) as u64;
    }

    /// Once the log is full: keeps it while it predicts, else starts over, after a pause if it was useless.
    fn judge_full_log(&mut self, hits: u64) {
        let (hits, misses) = (hits.saturating_sub(self.epoch.0), self.misses - self.epoch.1);
        let span = (2 * self.len.max(FIRST_ROOM) as u64) << self.flushes.min(10);
        if hits + misses < span {
            return;
        }
        self.epoch = (self.epoch.0 + hits, self.misses);
        if misses * 10 > hits {
            self.dormant = if hits * 10 < misses { 4 * span } else { 0 };
            self.flushes = if hits < misses { self.flushes + 1 } else { 0 };
            self.forget();
        }
    }

    /// Empties the log and returns its memory.
    pub fn forget(&mut self) {
        self.hits += self.run_length() as u64;
        self.misses += self.batch_len() as u64;
        self.limit = 0;
        self.park();
        if let Some(allowance) = self.allowance.filter(|_| self.mapping != 0) {
            self.return_memory();
            allowance.release(self.room);
        }
        (self.room, self.len, self.run_start, self.run_end, self.strays, self.full) = (0, 0, 0, 0, 0, false);
    }

    /// Zeroes the log, which is right at any moment and from any thread.
    pub fn return_memory(&self) {
        if self.mapping != 0 {
            let bytes = (self.capacity + GUARD) * 8 + self.capacity * 4;
            // Locked pages cannot be discarded.
            sys::unlock(self.mapping, bytes);
            // SAFETY: the mapping is ours and this long, and whatever still reads it gets zeros.
            unsafe { sys::discard(self.mapping as *mut u8, bytes) };
        }
    }

    /// Points the cursor away from the log, which is right at any moment.
    pub fn park(&mut self) {
        self.cursor = self.idle.as_ptr() as u64;
    }

    /// Accesses that matched the log, accesses that did not, and the entries that it holds.
    pub fn statistics(&self) -> (u64, u64, usize) {
        let batch = self.batch_len();
        (self.hits + self.run_length() as u64, self.misses + batch as u64, self.len.saturating_sub(1) + batch)
    }
}

impl Generator for Replay {
    fn start(&mut self, _shape: &Shape) {
        self.frontier = u64::MAX;
        self.park();
        self.idle.fill(self.cursor);
    }

    fn aim(&mut self, distance: u64) {
        self.distance = distance.min(MAX_DISTANCE);
    }

    fn give_up(&mut self) {
        // A small log stays, so that the next trial need not learn it again.
        if self.len > FIRST_ROOM && !self.busy {
            self.forget();
        }
    }

    fn review(&mut self) -> Review {
        let (hits, misses, _) = self.statistics();
        let fresh = (hits.saturating_sub(self.reviewed.0), misses.saturating_sub(self.reviewed.1));
        self.reviewed = (hits, misses);
        if self.full && !self.busy {
            self.judge_full_log(hits);
        }
        // Known addresses in a new order match once at each anchor. That is no first walk, and will not pay later.
        let is_new = fresh.1 > 4 * ANCHOR_SPACING as u64 * fresh.0;
        let learning = is_new && !self.full && self.dormant == 0;
        Review { learning, again_in: REVIEW_INTERVAL, warm_up: 4 * ANCHOR_SPACING as u64 }
    }

    fn surprise(&mut self, live: u64) {
        if self.run_start != 0 {
            self.end_run();
        }
        self.park();
        if self.dormant > 0 {
            self.dormant -= 1;
            return;
        }
        let rejoined = if self.limit != 0 { self.take_batch(live) } else { 0 };
        match if rejoined == 0 && self.room > 1 { self.find(live) } else { rejoined } {
            0 => {
                self.append(live, self.strays == 0);
                self.strays += 1;
                self.misses += 1;
                // A batch delays finding the place again, so it stays small beside the stretch so far.
                let batch = (self.strays / 8).min(BATCH).min(self.room.saturating_sub(self.len));
                if self.strays > 4 * ANCHOR_SPACING && batch > 0 {
                    self.frontier = (self.mapping + self.len * 8) as u64;
                    self.limit = self.frontier + batch as u64 * 8;
                }
            }
            position => self.follow(position, live),
        }
    }
}
