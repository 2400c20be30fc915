//! Keeps floating-point arithmetic on garbage from trapping, and from leaving flags that the program could see.

use core::arch::asm;

/// The traps and flags. All zero is valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Environment {
    control: u64,
    status: u64,
}

/// The bits of the control register that must be set, and those that must be clear, for nothing to trap.
const NO_TRAPS: (u64, u64) = if cfg!(target_arch = "x86_64") { (0x1f80, 0) } else { (0, 0x9f00) };

fn read() -> Environment {
    // SAFETY: these only read the registers.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            let mut both = 0_u32;
            asm!("stmxcsr [{}]", in(reg) &mut both, options(nostack, preserves_flags));
            Environment { control: both.into(), status: 0 }
        }
        #[cfg(target_arch = "aarch64")]
        {
            let (control, status);
            asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status, options(nostack, preserves_flags));
            Environment { control, status }
        }
    }
}

/// Puts an environment in place. Writing is slow, so it is skipped if nothing would change.
pub fn restore(environment: Environment) {
    if read() == environment {
        return;
    }
    // SAFETY: the runtime does no floating-point arithmetic that this could affect.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("ldmxcsr [{}]", in(reg) &(environment.control as u32), options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) environment.control, in(reg) environment.status, options(nostack));
    }
}

/// Turns all traps off, and gives what to [`restore`] afterwards.
pub fn hold() -> Environment {
    let held = read();
    restore(Environment { control: (held.control | NO_TRAPS.0) & !NO_TRAPS.1, ..held });
    held
}
