//! Tells from a site's marks whether its addresses come again in the same order.
//!
//! The addresses marked at one level include those marked at any higher one. So when the level rises,
//! the history is thinned to it, and a walk can be compared with one that was marked more densely.

use std::collections::HashMap;

use forerun_runtime::record::abi::MARK_FACTOR;

use super::merge::add_count;
use crate::samples::Repeats;

/// The level at which a mark counts once.
const FIRST_LEVEL: u8 = 8;
/// With fewer marked addresses than this, a random order would often look like a repeated one.
const MIN_ADDRESSES: usize = 8;
/// More marks than a thread sends for a loop.
const MAX_HISTORY: usize = 1 << 16;

/// One site in one thread.
#[derive(Default)]
pub struct Marks {
    level: u8,
    history: Vec<u64>,
    /// Where each address last stands in the history.
    latest: HashMap<u64, usize>,
}

impl Marks {
    pub fn add(&mut self, address: u64, level: u8, repeats: &mut Repeats) {
        let level = level.clamp(FIRST_LEVEL, 63);
        if level < self.level || self.history.len() >= MAX_HISTORY {
            *self = Self::default();
        }
        if level > self.level {
            self.level = level;
            self.history.retain(|address| address.wrapping_mul(MARK_FACTOR) >> (64 - level) == 0);
            self.latest = self.history.iter().copied().zip(0..).collect();
        }
        let now = self.history.len();
        let earlier = self.latest.insert(address, now);
        if self.latest.len() >= MIN_ADDRESSES {
            let weight = 1 << (level - FIRST_LEVEL);
            add_count(&mut repeats.marks, weight);
            if let Some(earlier) = earlier {
                repeats.distance.add_times(((now - earlier) as u64).saturating_mul(1 << level), weight);
                let before = self.history[now - 1];
                if before != address && self.history[..earlier].last() == Some(&before) {
                    add_count(&mut repeats.in_order, weight);
                }
            }
        }
        self.history.push(address);
    }
}
