//! The address axis of a plot. It skips the void between far regions, such as the heap and the stack.

use std::cmp::Reverse;

/// More regions would leave no room for their labels.
const MOST_REGIONS: usize = 4;
/// A gap is skipped if it is this many times all that remains, which it would squeeze into a line.
const VOID_FACTOR: u64 = 16;
/// A smaller gap is part of the pattern.
const SMALLEST_VOID: u64 = 1 << 20;
/// The pixels between two regions, for a label of each.
const SEAM: i32 = 14;

/// A range of addresses and the rows of pixels that show it. `bottom` is the larger number.
pub struct Region {
    pub low: u64,
    pub high: u64,
    pub bottom: i32,
    pub top: i32,
}

impl Region {
    /// The last digits of its lowest address, which are all that fit.
    pub fn label(&self) -> String {
        match self.low {
            ..0x10_0000 => format!("{:#x}", self.low),
            _ => format!("…{:06x}", self.low & 0xff_ffff),
        }
    }
}

pub struct Axis {
    /// In rising order of address.
    pub regions: Vec<Region>,
}

impl Axis {
    pub fn new(mut addresses: Vec<u64>, top: i32, bottom: i32) -> Self {
        addresses.sort_unstable();
        let gap = |&after: &usize| addresses[after] - addresses[after - 1];
        let mut starts: Vec<_> = (1..addresses.len()).collect();
        let span: u64 = starts.iter().map(gap).sum();
        starts.sort_by_key(|after| Reverse(gap(after)));
        let are_voids = |&count: &usize| {
            let remaining = span - starts[..count].iter().map(gap).sum::<u64>();
            gap(&starts[count - 1]) > remaining.saturating_mul(VOID_FACTOR).max(SMALLEST_VOID)
        };
        let voids = (1..MOST_REGIONS.min(addresses.len())).rfind(are_voids).unwrap_or(0);
        starts.truncate(voids);
        starts.extend([0, addresses.len()]);
        starts.sort_unstable();
        starts.dedup();
        let pitch = (bottom - top + SEAM) / (voids as i32 + 1);
        let region = |(number, ends): (i32, &[usize])| Region {
            low: addresses[ends[0]],
            high: addresses[ends[1] - 1],
            bottom: bottom - number * pitch,
            top: bottom - (number + 1) * pitch + SEAM,
        };
        Self { regions: (0..).zip(starts.windows(2)).map(region).collect() }
    }

    /// The row of pixels for an address within the axis.
    pub fn row(&self, address: u64) -> Option<i32> {
        let region = self.regions.iter().find(|region| (region.low..=region.high).contains(&address))?;
        let share = (address - region.low) as f64 / (region.high - region.low).max(1) as f64;
        Some(region.bottom - (share * f64::from(region.bottom - region.top)).round() as i32)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_heap_keeps_its_detail_beside_the_stack() {
        let heap = (0..100).map(|i| 0x5555_0000_0000 + 64 * i);
        let axis = Axis::new(heap.clone().chain([0x7fff_0000_0000]).collect(), 0, 214);
        assert_eq!(axis.row(0x5555_0000_0000), Some(214));
        assert_eq!(axis.row(0x5555_0000_0000 + 64 * 99), Some(114));
        assert_eq!(Axis::new(heap.map(|address| address << 16).collect(), 0, 200).regions.len(), 1);
    }

    proptest! {
        #[test]
        fn higher_addresses_lie_higher(values in prop::collection::vec((any::<u64>(), 0..64_u32), 0..12)) {
            let mut addresses: Vec<_> = values.into_iter().map(|(value, shift)| value >> shift).collect();
            let axis = Axis::new(addresses.clone(), 10, 200);
            addresses.sort_unstable();
            let rows: Vec<_> = addresses.iter().rev().map(|&address| axis.row(address).unwrap()).collect();
            prop_assert!(rows.is_sorted() && rows.iter().all(|row| (10..=200).contains(row)));
        }
    }
}
