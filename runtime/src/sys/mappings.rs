//! Asks the kernel whether memory is readable, without reading it, opening a file or changing anything.
//!
//! No call is meant for that, but two refuse in telling ways. `mremap` cannot grow a range up to the top of the stack,
//! and says `ENOMEM`; before that it says `EFAULT` if the range is not all in one ordinary mapping. `rt_sigprocmask`
//! rejects an unknown operation with `EINVAL`; before that it says `EFAULT` if it cannot read its argument.
//! A mapping has one protection, and a mapped file can only end early, so its last byte speaks for all.

use core::arch::asm;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::auxvec::AT_EXECFN;
use linux_raw_sys::errno::{EFAULT, EINVAL, ENOMEM};
use linux_raw_sys::general::{__NR_mremap, __NR_rt_sigprocmask};

use super::calls::{Errno, auxiliary, call, commit, page_bytes, release, reserve_uncommitted};

/// Whether the process has never had another thread, as far as its C library says.
pub fn is_single_threaded() -> bool {
    let flag: *const u8;
    // SAFETY: this only takes an address, which is null where the library lacks the flag.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(".weak __libc_single_threaded", "mov {}, qword ptr [rip + __libc_single_threaded@GOTPCREL]",
            out(reg) flag, options(pure, nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!(".weak __libc_single_threaded", "adrp {0}, :got:__libc_single_threaded",
            "ldr {0}, [{0}, :got_lo12:__libc_single_threaded]",
            out(reg) flag, options(pure, nomem, nostack, preserves_flags));
        !flag.is_null() && flag.read_volatile() != 0
    }
}

/// Whether all from `start` to `end` is readable, and will be until this thread releases memory.
pub fn stays_readable(start: u64, end: u64) -> bool {
    is_single_threaded() && top().is_some_and(|top| is_readable(start, end, top))
}

/// `top` is the start of the stack's highest page.
fn is_readable(start: u64, end: u64, top: u64) -> bool {
    let page = page_bytes();
    let (start, last_word) = (start as usize & !(page - 1), (end as usize).wrapping_sub(1) & !7);
    if start as u64 >= end || end > top {
        return false;
    }
    // SAFETY: the stack's highest page is in the way.
    let grow =
        |start: usize, bytes| unsafe { call(__NR_mremap, [start, bytes, top as usize + page - start]) };
    grow(start, end as usize - start) == Err(Errno::of(ENOMEM))
        // SAFETY: it names no operation.
        && unsafe { call(__NR_rt_sigprocmask, [usize::MAX, last_word, 0, 8]) } == Err(Errno::of(EINVAL))
        // Near its limit of mappings, a process is told `ENOMEM` of any range, even of the page at zero.
        && grow(0, page) == Err(Errno::of(EFAULT))
}

/// The stack's highest page, unless this kernel, or an emulator, answers otherwise than described above.
fn top() -> Option<u64> {
    const UNUSABLE: u64 = 1;
    static TOP: AtomicU64 = AtomicU64::new(0);
    if TOP.load(Relaxed) == 0 {
        let top = auxiliary(AT_EXECFN) & !(page_bytes() as u64 - 1);
        TOP.store(if answers_truly(top) { top } else { UNUSABLE }, Relaxed);
    }
    Some(TOP.load(Relaxed)).filter(|&top| top != UNUSABLE)
}

/// Tries the questions on two readable pages with an unreadable one between them.
#[cold]
fn answers_truly(top: u64) -> bool {
    let page = page_bytes();
    let Some(pages) = reserve_uncommitted(4 * page) else { return false };
    let at = |index: usize| pages.as_ptr() as usize + index * page;
    let ask = |from: usize, to: usize| is_readable(at(from) as u64, at(to) as u64, top);
    // SAFETY: the pages are this function's own.
    unsafe {
        let holds = commit(at(0), page) && commit(at(2), page) && ask(0, 1) && !ask(1, 2) && !ask(0, 3);
        release(pages.as_ptr(), 4 * page);
        holds
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::os::fd::AsRawFd;

    use linux_raw_sys::general::{__NR_mmap, MAP_SHARED, PROT_READ};

    use super::*;

    #[test]
    fn holes_and_the_end_of_a_file_are_not_readable() {
        let (top, page) = (top().expect("Linux answers"), page_bytes() as u64);
        let start = super::super::reserve(8 * page as usize).unwrap().as_ptr() as u64;
        assert!(is_readable(start + 5, start + 8 * page, top));
        // SAFETY: the mapping is this test's own.
        unsafe { release((start + 3 * page) as *mut u8, page as usize) };
        assert!(is_readable(start, start + 3 * page, top) && !is_readable(start, start + 8 * page, top));
        assert!(!is_readable(0, 8, top) && !is_readable(u64::MAX - 8, u64::MAX, top));

        let file = std::fs::File::open("Cargo.toml").unwrap();
        let arguments =
            [0, 4 * page as usize, PROT_READ as usize, MAP_SHARED as usize, file.as_raw_fd() as usize];
        // SAFETY: a new mapping overlaps nothing.
        let start = unsafe { call(__NR_mmap, arguments) }.unwrap() as u64;
        assert!(is_readable(start, start + page, top) && !is_readable(start, start + 2 * page, top));
    }
}
