//! The cycle counter. It needs no performance counters, so it works in a virtual machine.

use core::arch::asm;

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
    /// The timer runs at anything from 24 MHz to 1 GHz; scaled, one threshold fits both architectures.
    const NOMINAL_HERTZ: u64 = 3_000_000_000;
    let (ticks, hertz): (u64, u64);
    // SAFETY: Linux lets every process read both registers.
    unsafe {
        asm!("mrs {}, cntvct_el0", "mrs {}, cntfrq_el0", out(reg) ticks, out(reg) hertz, options(nomem, nostack));
    }
    ticks.wrapping_mul((NOMINAL_HERTZ / hertz.max(1)).max(1))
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
