//! Any sequence round-trips. Each byte is a step, or repeats some earlier steps.
#![no_main]

#[allow(dead_code)]
#[path = "../../model/tests/fitting/support.rs"]
mod support;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut steps: Vec<u64> = Vec::new();
    for &byte in bytes {
        match byte {
            ..32 => steps.push(u64::from(byte).wrapping_sub(16)),
            32..40 => steps.push(1 << (byte + 24)),
            _ if steps.len() > 2000 => break,
            _ => steps.extend_from_within(steps.len().saturating_sub(usize::from(byte - 39))..),
        }
    }
    let advance = |address: &mut u64, step| Some(std::mem::replace(address, address.wrapping_add(step)));
    support::checked_fit(&steps.into_iter().scan(0, advance).collect::<Vec<_>>());
});
