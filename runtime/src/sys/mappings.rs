//! Asks the kernel whether memory is readable, without reading it, opening a file or changing anything.
//!
//! No call is meant for that, but two refuse in telling ways. `mremap` cannot grow a range up to the top of the stack,
//! and says `ENOMEM`; before that it says `EFAULT` if the range is not all in one ordinary mapping. `rt_sigprocmask`
//! rejects an unknown operation with `EINVAL`; before that it says `EFAULT` if it cannot read its argument.
//! A mapping has one protection, and a mapped file can only end early, so its last byte speaks for all.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::auxvec::AT_EXECFN;
use linux_raw_sys::errno::{EFAULT, EINVAL, ENOMEM};
use linux_raw_sys::general::{__NR_mremap, __NR_rt_sigprocmask};

use super::calls::{Errno, auxiliary, call, commit, page_bytes, release, reserve_uncommitted};
use super::glibc::is_single_threaded;

/// Whether all from `start` to `end` is readable, and will be until this thread releases memory.
pub fn stays_readable(start: u64, end: u64) -> bool {
    is_single_threaded() && top().is_some_and(|top| is_readable(start, end, top))
}

/// `top` is the start of the stack's highest page.
fn is_readable(start: u64, end: u64, top: u64) -> bool {
    let page = page_bytes();
    let start = start & !(page as u64 - 1);
    // SAFETY: it names no operation.
    let can_read = |word: u64| unsafe { call(__NR_rt_sigprocmask, [usize::MAX, word as usize, 0, 8]) }
        == Err(Errno::of(EINVAL));
    // SAFETY: the stack's highest page is in the way.
    let grow = |start: u64, bytes: u64| unsafe {
        call(__NR_mremap, [start as usize, bytes as usize, (top - start) as usize + page])
    };
    if start >= end {
        false
    } else if end > top {
        // Nothing is in the way of that page itself. It may hold `main`'s variables.
        end - top <= page as u64 && can_read(top) && (start == top || is_readable(start, top, top))
    } else {
        grow(start, end - start) == Err(Errno::of(ENOMEM))
            && can_read((end - 1) & !7)
            // Near its limit of mappings, a process is told `ENOMEM` of any range, even of the page at zero.
            && grow(0, page as u64) == Err(Errno::of(EFAULT))
    }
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
    fn the_stack_is_readable_to_its_end() {
        let (top, page) = (top().expect("Linux answers"), page_bytes() as u64);
        assert!(is_readable(top + 8, top + 16, top) && is_readable(top - page, top + page, top));
        assert!(!is_readable(top, top + 3 * page, top) && !is_readable(top - (1 << 32), top + 8, top));
    }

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
