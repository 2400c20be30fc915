//! A stretch of the stream, which shows where its iterations begin (Clauss, Kenmei and Beyler).
//!
//! An iteration of a periodic nest has several accesses, and the binder wants only one of each. Their number, the
//! period, is the shortest at which the steps between addresses repeat.

/// Addresses kept: a power of two.
const SAMPLES: usize = 512;
/// The places at which a period is tested.
const PLACES: usize = 16;

/// The latest addresses.
#[repr(C)]
pub struct Window {
    /// How many more addresses it should get.
    pub wanted: u64,
    /// The addresses, the latest first.
    pub samples: [u64; SAMPLES],
    asked: usize,
}

impl Window {
    /// The length of `samples`.
    pub const SAMPLES: usize = SAMPLES;
    /// The longest period: a power of two that fits the samples four times.
    pub const LONGEST: usize = SAMPLES / 4;
    pub(super) const EMPTY: Self = Self { wanted: 0, samples: [0; SAMPLES], asked: 0 };
    /// The addresses that a search for the period needs.
    pub(super) const WHOLE: usize = SAMPLES - 1;

    pub(super) fn ask(&mut self, addresses: usize) {
        (self.asked, self.wanted) = (addresses, addresses as u64);
    }

    pub(super) fn asked(&self) -> usize {
        self.asked
    }

    pub(super) fn push(&mut self, address: u64) {
        self.wanted = self.wanted.saturating_sub(1);
        self.samples[self.wanted as usize % SAMPLES] = address;
    }

    /// The sample so many accesses back.
    pub(super) fn at(&self, back: usize) -> u64 {
        self.samples[back % SAMPLES]
    }

    /// How far that lies from the one a period before it.
    fn step_at(&self, back: usize, period: usize) -> u64 {
        self.at(back).wrapping_sub(self.at(back + period))
    }

    /// At how many of the [`PLACES`] a period fails, counting no further than `enough`.
    fn failures(&self, period: usize, is_uneven: bool, enough: usize) -> usize {
        // An even stream has the same step at every access, and an uneven one a period apart.
        let apart = if is_uneven { period } else { 1 };
        // An odd spacing keeps the places from falling on one position of an even period.
        let spacing = ((self.asked.saturating_sub(period + apart) / PLACES).max(1) - 1) | 1;
        let fails = |&back: &usize| {
            let step = self.step_at(back, period);
            step == 0 || step != self.step_at(back + apart, period)
        };
        (0..PLACES).map(|place| place * spacing).filter(fails).take(enough).count()
    }

    /// Whether most of an even stream has this period.
    pub(super) fn has_period(&self, period: usize) -> bool {
        self.failures(period, false, PLACES) <= PLACES / 2
    }

    /// The shortest period that fails least, if any holds for the most part. A longer one is slower to recover from a
    /// break, so it has to fail under half as often. With `has_rows`, some breaks are expected and count for nothing.
    pub(super) fn period(&self, is_uneven: bool, has_rows: bool) -> Option<usize> {
        let (mut best, mut enough) = (None, PLACES / 2 + 1);
        for period in 1..=Self::LONGEST {
            let failed = self.failures(period, is_uneven, enough);
            if failed < enough {
                (best, enough) = (Some(period), failed.div_ceil(2));
            }
            if enough == 0 || (has_rows && failed <= PLACES / 4 && best.is_some()) {
                break;
            }
        }
        best
    }

    /// The position of the latest sample in its iteration, if the end of a row shows it: the step of an even stream
    /// changes only where an iteration begins.
    pub(super) fn position(&self, period: usize) -> Option<usize> {
        let changes = |&back: &usize| self.step_at(back, period) != self.step_at(back + 1, period);
        (0..self.asked.saturating_sub(period + 1)).find(changes)?.checked_rem(period)
    }
}
