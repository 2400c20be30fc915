//! Measures how long a loop's entries are, which decides whether they may run whole.

/// A length is the mean of so many entries, or of so many iterations.
const ENOUGH: (u64, u64) = (32, 1 << 16);
/// Entries run whole only if a strip holds so many, since none of them can be cut short.
const ENTRIES_IN_A_STRIP: u64 = 4;

/// All zero means that nothing is known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entries {
    entries: u64,
    iterations: u64,
    length: u64,
}

impl Entries {
    /// Notes the entries that began during so many iterations.
    pub fn count(&mut self, entries: u64, iterations: u64) {
        self.entries = self.entries.saturating_add(entries);
        self.iterations = self.iterations.saturating_add(iterations);
        if self.entries >= ENOUGH.0 || self.iterations >= ENOUGH.1 {
            let mean = self.iterations.saturating_add(self.entries / 2).checked_div(self.entries);
            *self = Self { entries: 0, iterations: 0, length: mean.map_or(0, |mean| mean.max(1)) };
        }
    }

    /// The iterations of an entry, if they are few beside a strip's.
    pub fn length_within(&self, strip: u64) -> Option<u64> {
        (1..=strip / ENTRIES_IN_A_STRIP).contains(&self.length).then_some(self.length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_entries_that_are_known_to_be_short_run_whole() {
        let mut entries = Entries::default();
        entries.count(20, 240);
        assert_eq!(entries.length_within(1000), None);
        entries.count(21, 250);
        assert_eq!((entries.length_within(1000), entries.length_within(40)), (Some(12), None));
        entries.count(0, 1 << 16);
        assert_eq!(entries.length_within(1 << 20), None);
    }
}
