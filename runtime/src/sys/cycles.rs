//! The cycle counter. It needs no performance counters, so it works in a virtual machine.

use core::arch::asm;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// The length of the chain of additions that measures the core's clock: over a hundred ticks of the coarsest timer.
const CHAIN: u64 = 1 << 14;

/// The time in cycles of the processor's nominal clock. Nearby instructions may be reordered across it.
#[cfg(target_arch = "x86_64")]
#[inline]
pub fn now() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// The time in cycles of a nominal 3 GHz clock. Nearby instructions may be reordered across it.
#[cfg(target_arch = "aarch64")]
#[inline]
pub fn now() -> u64 {
    let ticks: u64;
    // SAFETY: Linux lets every process read the register.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
    ticks.wrapping_mul(tick())
}

/// The cycles by which [`now`] advances at a time.
#[cfg(target_arch = "x86_64")]
pub fn tick() -> u64 {
    1
}

/// The cycles by which [`now`] advances at a time: 125 where the timer runs at 24 MHz, and 3 at 1 GHz.
#[cfg(target_arch = "aarch64")]
#[inline]
pub fn tick() -> u64 {
    const NOMINAL_HERTZ: u64 = 3_000_000_000;
    let hertz: u64;
    // SAFETY: Linux lets every process read the register.
    unsafe { asm!("mrs {}, cntfrq_el0", out(reg) hertz, options(nomem, nostack)) };
    (NOMINAL_HERTZ / hertz.max(1)).max(1)
}

/// A span of [`now`] in the core's own cycles, which are what instructions cost. The counter keeps its nominal rate
/// while a core may run over half as fast again.
pub fn of_the_core(nominal: u64) -> u64 {
    static CHAIN_TIME: AtomicU64 = AtomicU64::new(0);
    if CHAIN_TIME.load(Relaxed) == 0 {
        CHAIN_TIME.store(believable([(); 3].map(|()| time_chain())), Relaxed);
    }
    nominal.saturating_mul(CHAIN) / CHAIN_TIME.load(Relaxed).max(1)
}

/// The least disturbed of some timings of the chain, within what real processors do. An emulator may give any.
fn believable(timings: [u64; 3]) -> u64 {
    timings.into_iter().min().unwrap_or(CHAIN).clamp(CHAIN / 3, 2 * CHAIN)
}

/// Times [`CHAIN`] additions, each of which needs the one before and so takes one cycle of any core.
fn time_chain() -> u64 {
    let (start, mut sum) = (fenced(), 1_u64);
    for _ in 0..CHAIN / 16 {
        // SAFETY: it changes only its operand and the flags.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(".rept 16", "add {0}, {0}", ".endr", inout(reg) sum, options(nomem, nostack));
            #[cfg(target_arch = "aarch64")]
            asm!(".rept 16", "add {0}, {0}, {0}", ".endr", inout(reg) sum, options(nomem, nostack));
        }
    }
    fenced().saturating_sub(start)
}

/// The most that a load which hits can read as, given some timings of such loads.
///
/// A timing is rounded up or down to a whole `tick`, by chance. Less than this, a hit would pass for a miss.
pub fn hit_ceiling(timings: [u64; 4], tick: u64) -> u64 {
    timings.into_iter().min().unwrap_or(0) + if tick > 1 { tick } else { 0 }
}

/// Like [`now`], but after all earlier instructions have finished and before any later one starts.
#[inline]
pub fn fenced() -> u64 {
    fence();
    let time = now();
    fence();
    time
}

#[inline]
fn fence() {
    // SAFETY: a barrier changes no state.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("lfence", options(nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("dsb ld", "isb", options(nostack, preserves_flags));
    }
}

/// The cycles that loading one byte takes, with the cost of timing it.
///
/// # Safety
/// The byte must be readable. Another thread may be writing it: the value is not used.
#[inline]
pub unsafe fn time_load(address: *const u8) -> u64 {
    let start = fenced();
    // SAFETY: the caller vouches for the address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("movzx {:e}, byte ptr [{}]", out(reg) _, in(reg) address, options(nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("ldrb {:w}, [{}]", out(reg) _, in(reg) address, options(nostack, preserves_flags));
    }
    fenced().saturating_sub(start)
}

#[cfg(test)]
mod tests {
    use super::{CHAIN, believable};

    #[test]
    fn the_core_s_clock_is_taken_from_the_quickest_chain_that_a_processor_could_run() {
        assert_eq!(believable([90 * CHAIN, CHAIN / 2, CHAIN]), CHAIN / 2);
        assert_eq!([[0; 3], [u64::MAX; 3]].map(believable), [CHAIN / 3, 2 * CHAIN]);
    }

    #[test]
    fn a_coarse_timer_never_takes_a_hit_for_a_miss() {
        for (tick, hit) in [(1, 30), (3, 31), (120, 45), (125, 45), (125, 140)] {
            let timing = |start: u64, cycles: u64| ((start + cycles) / tick - start / tick) * tick;
            for phase in 0..tick {
                let ceiling = super::hit_ceiling([0, 1, 2, 3].map(|it| timing(phase + 7 * it, hit)), tick);
                assert!((0..tick).all(|start| timing(start, hit) <= ceiling));
                assert!((0..tick).all(|start| timing(start, hit + 400) > ceiling + 100));
            }
        }
    }
}
