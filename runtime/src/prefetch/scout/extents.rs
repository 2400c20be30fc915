//! Remembers which memory is readable, so that the kernel is seldom asked.
//!
//! An answer holds until the program may have released memory. The extent is then kept as a guess, and one question
//! confirms all of it.

use super::abi::Extent;

/// No supported system has smaller pages.
const PAGE: u64 = 4096;
/// Nothing is mapped below the first of these, and addresses from the second on carry tags.
const ADDRESSES: core::ops::Range<u64> = 1 << 16..1 << 56;
/// A scout reads a few arrays, the heap, the stack and some constants.
const KEPT: usize = 16;

#[derive(Clone, Copy, Default)]
struct Entry {
    extent: Extent,
    /// The `epoch` in which it was last known to be readable.
    confirmed: u64,
}

/// All zero is a valid state.
#[derive(Default)]
pub struct Extents {
    /// The most recently used comes first.
    entries: [Entry; KEPT],
    epoch: u64,
}

impl Extent {
    fn between(start: u64, end: u64) -> Self {
        Self { start, bytes: end - start }
    }

    pub(super) fn end(self) -> u64 {
        self.start + self.bytes
    }

    fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end() <= self.end()
    }

    fn hull(self, other: Self) -> Self {
        Self::between(self.start.min(other.start), self.end().max(other.end()))
    }
}

impl Extents {
    /// Says that memory may have been released.
    pub fn expire(&mut self) {
        self.epoch += 1;
    }

    /// A readable extent around some bytes. `is_sure` says that the program is about to read them itself, and
    /// `is_readable` asks the kernel.
    #[inline]
    pub fn find(
        &mut self,
        (address, bytes): (u64, u64),
        is_sure: bool,
        is_readable: impl Fn(Extent) -> bool,
    ) -> Option<&Extent> {
        if !ADDRESSES.contains(&address) || bytes >= ADDRESSES.end {
            return None;
        }
        let wanted = Extent { start: address, bytes };
        let is_known = |entry: &Entry| entry.confirmed == self.epoch && entry.extent.contains(wanted);
        match self.entries.iter().position(is_known) {
            Some(0) => {}
            Some(index) => self.entries.swap(0, index),
            None => self.learn(wanted, is_sure, &is_readable)?,
        }
        Some(&self.entries[0].extent)
    }

    #[cold]
    fn learn(&mut self, wanted: Extent, is_sure: bool, is_readable: &dyn Fn(Extent) -> bool) -> Option<()> {
        let pages = Extent::between(wanted.start & !(PAGE - 1), wanted.end().next_multiple_of(PAGE));
        let guess = self.entries.iter().map(|entry| entry.extent).filter(|it| it.contains(pages));
        let extent = match guess.max_by_key(|it| it.bytes) {
            _ if is_sure => pages,
            Some(guess) if is_readable(guess) => guess,
            _ => {
                self.forget(|entry| entry.extent.contains(pages));
                is_readable(pages).then(|| self.grown(pages, is_readable))?
            }
        };
        self.forget(|entry| extent.contains(entry.extent));
        // Single pages come and go, and must not push out what took many questions to learn.
        let worth = |index: &usize| {
            let entry = &self.entries[*index];
            (entry.extent.bytes > PAGE, entry.confirmed)
        };
        let spare = (0..KEPT).rev().min_by_key(worth).unwrap_or(0);
        self.entries.swap(0, spare);
        self.entries[0] = Entry { extent, confirmed: self.epoch };
        Some(())
    }

    fn forget(&mut self, is_meant: impl Fn(&Entry) -> bool) {
        self.entries.iter_mut().filter(|entry| is_meant(entry)).for_each(|entry| *entry = Entry::default());
    }

    /// Joins new pages with the nearest extent on each side, and goes as far again beyond them. So a mapping is
    /// learned in a logarithmic number of steps, whether it is read in order or at random.
    fn grown(&self, pages: Extent, is_readable: &dyn Fn(Extent) -> bool) -> Extent {
        let known = || self.entries.iter().map(|entry| entry.extent).filter(|it| it.bytes > 0);
        let below = known().filter(|it| it.start < pages.start).max_by_key(|it| it.start);
        let above = known().filter(|it| it.start >= pages.start).min_by_key(|it| it.start);
        let join = |extent: Extent, other: Option<Extent>| {
            other.map(|it| it.hull(extent)).filter(|&hull| is_readable(hull)).unwrap_or(extent)
        };
        let joined = join(join(pages, below), above);
        let beyond = |bytes: u64| match (joined.end() == pages.end(), joined.start == pages.start) {
            (true, _) => Some(Extent::between(joined.start, joined.end() + bytes)),
            (_, true) => Some(Extent::between(joined.start.checked_sub(bytes)?, joined.end())),
            _ => None,
        };
        let lengths = core::iter::successors(Some(joined.bytes), |bytes| Some((bytes / 8) & !(PAGE - 1)));
        lengths
            .take_while(|&bytes| bytes > 0)
            .filter_map(beyond)
            .find(|&it| is_readable(it))
            .unwrap_or(joined)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const BASE: u64 = 0x5555_0000_0000;

    fn scramble(seed: u64) -> u64 {
        let mixed = (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 20
    }

    #[test]
    fn what_it_gives_is_mapped_now() {
        let (mut extents, mut mappings) = (Extents::default(), Vec::new());
        for step in 0..200_000 {
            if step % 500 == 0 {
                let mapping = |number: u64| {
                    let [start, pages] = [0, 1].map(|salt| scramble(step + 2 * number + salt) % 50);
                    Extent { start: BASE + (100 * number + start) * PAGE, bytes: pages * PAGE }
                };
                mappings = (0..30).map(mapping).collect();
                extents.expire();
            }
            let is_mapped = |extent| mappings.iter().any(|it: &Extent| it.contains(extent));
            let wanted = Extent { start: BASE + scramble(step) % (3000 * PAGE), bytes: 1 + step % 64 };
            let is_sure = step % 7 == 0 && is_mapped(wanted);
            let found = extents.find((wanted.start, wanted.bytes), is_sure, is_mapped).copied();
            assert_eq!(found.is_some(), is_mapped(wanted), "step {step}");
            assert!(found.is_none_or(|it| it.contains(wanted) && is_mapped(it)), "step {step}");
        }
    }

    #[test]
    fn a_large_mapping_takes_few_questions() {
        let (mapping, pages) = (Extent { start: BASE, bytes: PAGE << 18 }, 1 << 18);
        let orders: [&dyn Fn(u64) -> u64; 3] = [&|it| it, &|it| pages - 1 - it, &|it| scramble(it) % pages];
        for order in orders {
            let (mut extents, questions) = (Extents::default(), Cell::new(0));
            let ask = |extent| {
                questions.set(questions.get() + 1);
                mapping.contains(extent)
            };
            assert!((0..pages).all(|it| extents.find((BASE + order(it) * PAGE, 8), false, ask).is_some()));
            assert!(questions.get() < 400, "{} questions", questions.get());
            let before = questions.get();
            extents.expire();
            assert_eq!(extents.find((BASE, 8), false, ask), Some(&mapping));
            assert_eq!(questions.get(), before + 1);
        }
    }
}
