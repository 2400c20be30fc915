//! A cycle of offsets, one for each position of a period: the cheapest way to follow steady slopes.

use core::iter;

/// Entries of each array. The first is not a spoke, so that a place of zero can mean standing still.
const PLACES: usize = 64;

/// The step adds the offset at `place` to the live address, and moves on to the following place.
///
/// Every place that is ever stored lies within the arrays. So a step stays within them even if a signal
/// handler has changed the wheel under it.
#[repr(C)]
pub struct Wheel {
    /// The spoke for the next access, or zero.
    pub place: u64,
    /// Each spoke's offset.
    pub offsets: [u64; PLACES],
    /// The place after each.
    pub following: [u64; PLACES],
    slopes: [u64; PLACES],
    spokes: u64,
}

impl Wheel {
    /// The length of each array that the step uses.
    pub const PLACES: usize = PLACES;

    pub(super) const MOST_SPOKES: u64 = PLACES as u64 - 1;

    pub(super) fn is_turning(&self) -> bool {
        self.place != 0
    }

    /// Whether an access that goes by unseen puts it out of step.
    pub(super) fn has_phase(&self) -> bool {
        self.spokes > 1
    }

    /// Takes the slopes of the coming accesses, which repeat.
    pub(super) fn start(&mut self, slopes: impl Iterator<Item = u64>, intervals: u64) {
        self.spokes = 0;
        for (place, slope) in (1..PLACES).zip(slopes) {
            (self.slopes[place], self.following[place]) = (slope, 1);
            self.following[place - 1] = place as u64;
            self.spokes += 1;
        }
        self.place = self.spokes.min(1);
        self.aim(intervals);
    }

    pub(super) fn stop(&mut self) {
        (self.place, self.spokes) = (0, 0);
    }

    /// Sets how many whole turns ahead the offsets point.
    pub(super) fn aim(&mut self, intervals: u64) {
        for (offset, slope) in self.offsets.iter_mut().zip(&self.slopes).skip(1).take(self.spokes as usize) {
            *offset = slope.wrapping_mul(intervals);
        }
    }

    /// The slopes that it expects of the coming accesses, for one turn.
    pub(super) fn slopes(&self) -> impl Iterator<Item = u64> {
        let places = iter::successors(Some(self.place as usize % PLACES), |&place| {
            Some(self.following[place] as usize % PLACES)
        });
        places.take(self.spokes as usize).map(|place| self.slopes[place])
    }
}
