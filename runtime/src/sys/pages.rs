//! Which pages are resident, and transparent huge pages.

use core::ffi::CStr;

use linux_raw_sys::auxvec::AT_ENTRY;
use linux_raw_sys::general as linux;

use super::calls::{auxiliary, call, page_bytes};
use super::files;

/// The only size of huge page that is asked for.
pub const HUGE_PAGE: u64 = 2 << 20;

/// The most pages in a huge page, since none is smaller than 4096 bytes.
const PAGES: usize = (HUGE_PAGE / 4096) as usize;

/// How many pages are resident from `start` to `end`, or to a huge page further. None if a part is not mapped.
pub fn resident_pages(start: u64, end: u64) -> Option<usize> {
    let (mut flags, bytes) = ([0_u8; PAGES], (end - start).min(HUGE_PAGE) as usize);
    // SAFETY: the kernel writes a byte for each page.
    unsafe { call(linux::__NR_mincore, [start as usize, bytes, flags.as_mut_ptr() as usize]) }.ok()?;
    Some(flags.iter().filter(|&flag| flag & 1 == 1).count())
}

/// For each of those pages, whether it takes memory of this process alone. One that was only read is resident too,
/// but is the kernel's page of zeros.
pub fn used(start: u64, end: u64) -> impl DoubleEndedIterator<Item = bool> + ExactSizeIterator + Clone {
    // Bits of an entry in `pagemap`.
    const EXCLUSIVE: u64 = 1 << 56;
    const FILE_OR_SHARED: u64 = 1 << 61;
    let (page, mut used) = (page_bytes() as u64, [false; PAGES]);
    let count = ((end - start).min(HUGE_PAGE).div_ceil(page) as usize).min(PAGES);
    if let Ok(file) = files::File::open(c"/proc/self/pagemap") {
        // In parts, since a thread's stack may be small.
        for (part, flags) in (0..).zip(used[..count].chunks_mut(PAGES / 4)) {
            let mut room = [0; 8 * PAGES / 4];
            let entries = file.read_at(8 * (start / page) + part * room.len() as u64, &mut room);
            for (flag, &entry) in flags.iter_mut().zip(entries.as_chunks().0) {
                *flag = u64::from_ne_bytes(entry) & (EXCLUSIVE | FILE_OR_SHARED) == EXCLUSIVE;
            }
        }
    }
    used.into_iter().take(count)
}

/// The bytes that the process has resident.
pub fn resident_bytes() -> Option<u64> {
    let mut room = [0; 64];
    let text = core::str::from_utf8(files::read_start(c"/proc/self/statm", &mut room)).ok()?;
    Some(text.split_ascii_whitespace().nth(1)?.parse::<u64>().ok()? * page_bytes() as u64)
}

fn advise(start: u64, bytes: u64, advice: u32) -> bool {
    // SAFETY: neither advice below changes any contents.
    unsafe { call(linux::__NR_madvise, [start as usize, bytes as usize, advice as usize]) }.is_ok()
}

/// Asks for huge pages wherever a range is touched first from now on.
pub fn prefer_huge(start: u64, bytes: u64) -> bool {
    advise(start, bytes, linux::MADV_HUGEPAGE)
}

/// Copies a huge page's worth of small pages into one huge page. The kernel refuses before Linux 6.1, where the program
/// has advised against it, and when none is free.
pub fn collapse(start: u64) -> bool {
    advise(start, HUGE_PAGE, linux::MADV_COLLAPSE)
}

/// Whether a range lies in the heap that `brk` grows, which follows the executable.
pub fn is_in_the_heap(start: u64, end: u64) -> bool {
    // SAFETY: the kernel refuses this address, and answers with the present break.
    auxiliary(AT_ENTRY) < start && unsafe { call(linux::__NR_brk, [0]) }.is_ok_and(|it| end <= it as u64)
}

/// Whether the system gives huge pages of our size on request, and only then.
pub fn are_on_request() -> bool {
    let has = |path: &CStr, text: &[u8]| {
        files::read_start(path, &mut [0; 64]).windows(text.len()).any(|it| it == text)
    };
    has(c"/sys/kernel/mm/transparent_hugepage/enabled", b"[madvise]")
        && has(c"/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", b"2097152\n")
}

/// The bytes that the process has in huge pages.
pub fn huge_bytes() -> Option<u64> {
    let mut room = [0; 1024];
    let text = core::str::from_utf8(files::read_start(c"/proc/self/smaps_rollup", &mut room)).ok()?;
    let kilobytes = text.lines().find_map(|line| line.strip_prefix("AnonHugePages:"))?;
    Some(kilobytes.split_ascii_whitespace().next()?.parse::<u64>().ok()? << 10)
}
