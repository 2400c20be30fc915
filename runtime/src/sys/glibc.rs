//! What glibc shows of itself. With another C library, or another allocator, each answer is the cautious one.

/// The address of a symbol, or null where nothing defines it.
macro_rules! weak {
    ($name:literal) => {{
        let address: *const u8;
        // SAFETY: this only takes an address.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            core::arch::asm!(concat!(".weak ", $name), concat!("mov {}, qword ptr [rip + ", $name, "@GOTPCREL]"),
                out(reg) address, options(pure, nomem, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            core::arch::asm!(concat!(".weak ", $name), concat!("adrp {0}, :got:", $name),
                concat!("ldr {0}, [{0}, :got_lo12:", $name, "]"),
                out(reg) address, options(pure, nomem, nostack, preserves_flags));
        }
        address
    }};
}

/// The bit of the word before a block which says that the block has a mapping of its own.
const IS_MMAPPED: usize = 2;

/// Whether the process has never had another thread.
pub fn is_single_threaded() -> bool {
    let flag = weak!("__libc_single_threaded");
    // SAFETY: the flag is a byte that is meant to be read.
    !flag.is_null() && unsafe { flag.read_volatile() } != 0
}

/// Where the `brk` heap ends, or zero.
pub fn program_break() -> usize {
    let variable = weak!("__curbrk").cast::<usize>();
    // SAFETY: it is a pointer that `brk` keeps up to date.
    if variable.is_null() { 0 } else { unsafe { variable.read_volatile() } }
}

/// Whether a call of `malloc`, `calloc`, `realloc` or `free` can unmap nothing, but by lowering the break.
///
/// # Safety
/// `block` must be null, or what the program is about to give to that function.
pub unsafe fn stays_in_heap(function: *const u8, block: *const usize) -> bool {
    let own = [weak!("__libc_malloc"), weak!("__libc_calloc"), weak!("__libc_realloc"), weak!("__libc_free")];
    // SAFETY: the function is glibc's, and will read the same word.
    let is_in_heap =
        || (block as usize) < program_break() && unsafe { block.sub(1).read_volatile() } & IS_MMAPPED == 0;
    own.contains(&function) && is_single_threaded() && (block.is_null() || is_in_heap())
}
