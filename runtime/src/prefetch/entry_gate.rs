//! Lets calls of a function run its untouched copy, for as long as all of its regions rest without prefetches.
//!
//! A loop's original shares its function's registers with the gate and the other versions, so only a copy of the whole
//! function is sure to get the machine code of the plain build.

use super::abi::{self, Slot};
use super::pacer::{ENDLESS, Rate, STRIP_CYCLES};

/// One thread's state for one function. All zero is a valid start, and no value can do more than cost time.
#[repr(C)]
pub struct EntryGate {
    slot: Slot,
    /// When the gate last asked, or zero, and the credit that it got then.
    since: u64,
    credit: i64,
    runs_untouched: bool,
}

const _: () = assert!(size_of::<EntryGate>() as u64 <= abi::SLOT_BYTES);

impl EntryGate {
    /// Grants the next calls, and says whether they and the one that is asking run the untouched copy.
    /// `rest_left` takes the cycles for which the regions have been bypassed, and gives those that they all still rest.
    pub fn admit(&mut self, now: u64, rest_left: impl FnOnce(u64) -> u64) -> bool {
        let rate = match core::mem::replace(&mut self.since, now) {
            0 => Rate::default(),
            since => Rate {
                cycles: now.saturating_sub(since),
                units: self.credit.wrapping_sub(self.slot.credit) as u64,
            },
        };
        let left = rest_left(if self.runs_untouched { rate.cycles } else { 0 });
        // A call cannot be stopped, so it should end within the rest.
        let calls = if left == ENDLESS { ENDLESS } else { rate.units_in(left).min(rate.strip(STRIP_CYCLES)) };
        self.runs_untouched = calls > 0;
        self.credit = calls.saturating_sub(1).min(ENDLESS) as i64;
        self.slot.credit = self.credit;
        self.slot.budget = if calls > 0 { 0 } else { (rate.strip(STRIP_CYCLES) - 1).min(ENDLESS) as i64 };
        self.runs_untouched
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes calls of 1000 cycles each, through the gate's code. Gives those that ran untouched, and those that asked.
    fn call(calls: u64, rest: core::ops::Range<u64>) -> (u64, u64) {
        // SAFETY: all zero is a valid start.
        let (mut gate, mut untouched, mut asked): (EntryGate, _, _) = (unsafe { core::mem::zeroed() }, 0, 0);
        for now in (1..=calls).map(|call| 1000 * call) {
            gate.slot.credit -= 1;
            let asks = gate.slot.credit + gate.slot.budget < 0;
            let left = if rest.contains(&now) { (rest.end - now).min(ENDLESS) } else { 0 };
            let is_untouched = gate.slot.credit >= 0 || (asks && gate.admit(now, |_| left));
            assert!(!is_untouched || left >= 1000, "at {now}");
            (untouched, asked) = (untouched + u64::from(is_untouched), asked + u64::from(asks));
        }
        (untouched, asked)
    }

    #[test]
    fn calls_run_untouched_within_a_rest_and_seldom_ask() {
        let (untouched, asked) = call(30_000, 10_000_000..20_000_000);
        assert!((9700..=10_000).contains(&untouched) && asked < 130, "{untouched} {asked}");
    }

    #[test]
    fn with_prefetching_off_even_the_first_call_runs_untouched() {
        assert_eq!(call(30_000, 0..u64::MAX), (30_000, 1));
    }
}
