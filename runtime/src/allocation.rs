//! What the pass and the runtime agree on about allocations, in both stages.
//!
//! ```text
//! after an allocator:        stage 1: __forerun_note_allocation(&site, start, bytes, mmap's flags or zero)
//!                            stage 2: __forerun_advise_allocation, likewise
//! after a possible wrapper:  stage 1: __forerun_note_wrapper(&site, start)
//!                            stage 2: __forerun_advise_wrapper, likewise
//! a large static array:      a constructor calls __forerun_note_array(&array) or __forerun_advise_array(&array)
//! before madvise or its kin: stage 2: __forerun_note_advice(start, bytes, advice)
//! at an access that polls:   stage 2: if __forerun_polls_left is not zero: __forerun_poll()
//! ```

use linux_raw_sys::general as linux;

/// From this size, stage 1 follows an allocation by itself. A larger input may make it worth a huge page.
pub const LARGE_IN_TRAINING: u64 = 256 << 10;
/// A wrapper may put a header of up to so many bytes before what it returns.
pub const WRAPPER_HEADER: u64 = 4096;

/// [`Site::flags`]: what it allocates reads as zero, so that the program need not touch all of it.
pub const ZEROED: u64 = 1;
/// [`Site::flags`]: it is `mmap`.
pub const MAPS: u64 = 2;
/// [`Site::flags`], from the plan: its large allocations are used densely.
pub const ADVISED: u64 = 4;
/// [`Site::flags`], from the plan: its small allocations fill a heap that is worth huge pages.
pub const FILLS_HEAP: u64 = 8;
/// [`Site::flags`], from the plan: the `brk` heap must stay one mapping. Advice would split it, and a scout that reads
/// all over it would have to ask the kernel about each part.
pub const KEEPS_HEAP_WHOLE: u64 = 16;
/// [`Site::flags`], from the plan: a loop writes its large allocations in order.
pub const SWEPT: u64 = 32;

/// A call that allocates, or a static array.
#[repr(C)]
pub struct Site {
    /// Names it across builds. It is never zero, and has the bit [`ZEROED`] as its flags do.
    pub key: u64,
    /// Any of [`ZEROED`], [`MAPS`], [`ADVISED`], [`FILLS_HEAP`], [`KEEPS_HEAP_WHOLE`] and [`SWEPT`].
    pub flags: u64,
}

/// A static array that starts as zeros.
#[repr(C)]
pub struct Array {
    /// Which one it is.
    pub site: Site,
    /// Its address.
    pub start: u64,
    /// Its size.
    pub bytes: u64,
}

impl Site {
    /// Whether a call has given ordinary memory of this process alone.
    pub fn gave_private_memory(&self, start: u64, map_flags: u64) -> bool {
        let telling = linux::MAP_TYPE
            | linux::MAP_ANONYMOUS
            | linux::MAP_HUGETLB
            | linux::MAP_STACK
            | linux::MAP_GROWSDOWN;
        let is_private = map_flags as u32 & telling == linux::MAP_PRIVATE | linux::MAP_ANONYMOUS;
        start != 0 && start != u64::MAX && (self.flags & MAPS == 0 || is_private)
    }
}
