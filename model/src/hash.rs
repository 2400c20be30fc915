//! A quick hash for addresses, whose low bits are mostly zero.

use std::hash::{BuildHasherDefault, Hasher};

pub(crate) type ByAddress = BuildHasherDefault<AddressHasher>;

#[derive(Default)]
pub(crate) struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, address: u64) {
        self.0 = mix(self.0 ^ address);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

pub(crate) fn mix(address: u64) -> u64 {
    let product = u128::from(address) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}
