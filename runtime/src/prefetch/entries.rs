//! Measures how many iterations an entry of a region has, which decides whether entries may run whole.
//!
//! An entry of a recursive function is a call from outside, and its iterations are all the calls that it leads to.
//! A whole entry may count nothing, and then only this length gives the original code a pace.

/// A length is the mean of so many entries, or of those that make up so many iterations.
const ENOUGH: (u64, u64) = (64, 4096);
/// An entry that has not ended after so many iterations is taken to be endless.
const LONGEST: u64 = 1 << 18;
/// A length is trusted for this many times the iterations that it took to measure.
const TRUST: u64 = 256;

/// All zero means that a length is wanted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entries {
    /// Those that have begun while iterations were counted, and the iterations since the first of them began.
    begun: u64,
    iterations: u64,
    /// Zero if they are too long.
    length: u64,
    /// The iterations that may go uncounted before the length is measured again.
    credit: u64,
}

impl Entries {
    /// Notes so many counted iterations, among which entries began. The last has had `latest` of them.
    pub fn count(&mut self, begun: u64, iterations: u64, latest: u64) {
        if self.begun == 0 && begun > 0 {
            (self.begun, self.iterations) = (1, latest);
            return;
        }
        self.begun = self.begun.saturating_add(begun);
        self.iterations = self.iterations.saturating_add(iterations);
        let (ended, theirs) = (self.begun.saturating_sub(1), self.iterations.saturating_sub(latest));
        if begun > 0 && (ended >= ENOUGH.0 || theirs >= ENOUGH.1) {
            let length = (theirs.saturating_add(ended / 2) / ended).clamp(1, LONGEST);
            let credit = TRUST.saturating_mul(length.saturating_add(theirs.max(ENOUGH.1)));
            *self = Self { begun: 1, iterations: latest, length, credit };
        } else if self.iterations > LONGEST {
            *self = Self { credit: u64::MAX, ..Self::default() };
        }
    }

    /// Notes that iterations went uncounted, so many of them on trust alone.
    pub fn skip(&mut self, on_trust: u64) {
        (self.begun, self.iterations, self.credit) = (0, 0, self.credit.saturating_sub(on_trust));
    }

    /// If a length is wanted: how many iterations to count before asking again.
    pub fn wanted(&self) -> Option<u64> {
        (self.credit == 0).then_some(ENOUGH.1)
    }

    /// The iterations of an entry, if that is known.
    pub fn length(&self) -> Option<u64> {
        (self.credit > 0 && self.length > 0).then_some(self.length)
    }

    /// Whether they are too long to measure.
    pub fn are_endless(&self) -> bool {
        self.credit > 0 && self.length == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts entries of one length in strips, from the middle of one, and gives the iterations that it took.
    fn measure(entries: &mut Entries, length: u64) -> u64 {
        let mut now = length / 2;
        while let Some(strip) = entries.wanted() {
            entries.count((now + strip) / length - now / length, strip, (now + strip) % length);
            now += strip;
        }
        now - length / 2
    }

    #[test]
    fn the_length_is_exact_wherever_the_strips_end() {
        for length in [1, 7, 257, 4095, 4096, 16_385, 200_000] {
            let mut entries = Entries::default();
            assert!(measure(&mut entries, length) <= 2 * length + 3 * ENOUGH.1);
            assert_eq!(entries.length(), Some(length));
        }
    }

    #[test]
    fn a_length_is_measured_again_at_under_one_percent_of_the_iterations() {
        let mut entries = Entries::default();
        let counted = measure(&mut entries, 10_000);
        entries.skip(100 * counted);
        assert_eq!(entries.length(), Some(10_000));
        entries.skip(1000 * counted);
        assert_eq!(entries.length(), None);
        measure(&mut entries, 300);
        assert_eq!(entries.length(), Some(300));
    }

    #[test]
    fn counting_does_not_wait_for_an_endless_entry() {
        let mut entries = Entries::default();
        assert!(measure(&mut entries, 1 << 40) < 2 * LONGEST);
        assert!(entries.are_endless() && entries.length().is_none());
    }
}
