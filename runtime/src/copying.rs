//! Stage 2's own `memcpy`, `memmove` and `memset`, for the calls that the compiler makes.
//!
//! A sanitizer intercepts the C library's. It would report a race whenever a thread inherits another's state, since it
//! does not see the runtime hand that over. The names are local to this object, so the program keeps the library's.

core::arch::global_asm!(
    ".set memcpy, {copy}",
    ".set memmove, {copy}",
    ".set memset, {fill}",
    copy = sym copy,
    fill = sym fill,
);

/// Volatile accesses keep the compiler from making this a call of itself.
unsafe extern "C" fn copy(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8 {
    unsafe fn each<T>(to: *mut T, from: *const T, count: usize) {
        // SAFETY: the caller vouches for both ranges, and this order reads what overlaps before it is written.
        let one = |index: usize| unsafe { to.add(index).write_volatile(from.add(index).read_volatile()) };
        if to.cast_const() < from { (0..count).for_each(one) } else { (0..count).rev().for_each(one) }
    }
    // SAFETY: the caller vouches for both ranges, and words are used only where they are aligned.
    unsafe {
        if (to.addr() | from.addr() | bytes).is_multiple_of(8) {
            each(to.cast::<u64>(), from.cast(), bytes / 8);
        } else {
            each(to, from, bytes);
        }
    }
    to
}

unsafe extern "C" fn fill(to: *mut u8, byte: i32, bytes: usize) -> *mut u8 {
    let words = if to.addr().is_multiple_of(8) { bytes / 8 } else { 0 };
    // SAFETY: the caller vouches for the range, and words are used only where they are aligned.
    unsafe {
        (0..words)
            .for_each(|at| to.cast::<u64>().add(at).write_volatile(u64::from_ne_bytes([byte as u8; 8])));
        (8 * words..bytes).for_each(|at| to.add(at).write_volatile(byte as u8));
    }
    to
}
