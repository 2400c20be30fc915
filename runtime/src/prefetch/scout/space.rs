//! One thread's memory for scouts, and the calls that start a batch, guard its loads and end it.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, compiler_fence};

use super::abi::{self, Extent, Header};
use super::extents::Extents;
use crate::sys::{self, float, glibc, mappings};

/// All zero is a valid state.
#[repr(C)]
pub struct Space {
    header: Header,
    extents: Extents,
    /// Where the heap ended at the last batch.
    program_break: usize,
    /// The program's floating-point flags and traps, while a batch runs.
    held: float::Environment,
    /// Keeps out a signal handler that runs a scout too.
    busy: AtomicBool,
}

const _: () = assert!(size_of::<Space>() as u64 <= abi::FIRST_QUEUE);

impl Space {
    /// Starts a batch in the space that `kept` points to, which is made on first use. Gives null if it cannot run.
    ///
    /// # Safety
    /// `kept` must be this thread's own, and null or what an earlier call left there.
    pub unsafe fn begin(kept: &mut *mut Self, after_release: bool) -> *mut Self {
        if kept.is_null() {
            *kept = sys::reserve(abi::SPACE_BYTES as usize).map_or(ptr::null_mut(), |it| it.as_ptr().cast());
        }
        let space = *kept;
        // SAFETY: a fresh mapping is a valid space, and `busy` makes it ours.
        unsafe {
            if space.is_null() || (*space).busy.load(Relaxed) {
                return ptr::null_mut();
            }
            (*space).busy.store(true, Relaxed);
            compiler_fence(SeqCst);
            let now = glibc::program_break();
            let has_shrunk = core::mem::replace(&mut (*space).program_break, now) > now;
            // Beside other threads, all that is known is what the program is just about to read.
            if after_release || has_shrunk || !glibc::is_single_threaded() {
                (*space).extents.expire();
            }
            (*space).held = float::hold();
        }
        space
    }

    /// See [`Extents::find`].
    pub fn readable(&mut self, address: u64, bytes: u64, is_sure: bool) -> Option<&Extent> {
        self.extents.find((address, bytes), is_sure, |it| mappings::stays_readable(it.start, it.end()))
    }
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_end_scout(space: &mut Space) {
    float::restore(space.held);
    compiler_fence(SeqCst);
    space.busy.store(false, Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_readable(
    space: &mut Space,
    address: u64,
    bytes: u64,
    is_sure: u64,
) -> Option<NonNull<Extent>> {
    space.readable(address, bytes, is_sure != 0).map(NonNull::from)
}

/// Gives `function` if calling it on `block` releases nothing that the next batch would not notice, and else null.
///
/// # Safety
/// See [`glibc::stays_in_heap`].
#[unsafe(no_mangle)]
unsafe extern "C" fn __forerun_stays_in_heap(function: *const u8, block: *const usize) -> *const u8 {
    // SAFETY: the caller vouches for it.
    if unsafe { glibc::stays_in_heap(function, block) } { function } else { ptr::null() }
}

/// For look-aheads, which have no space: gives `start` if all from there to `end` stays readable, and else null.
#[unsafe(no_mangle)]
extern "C" fn __forerun_stays_readable(start: u64, end: u64) -> u64 {
    if mappings::stays_readable(start, end) { start } else { 0 }
}
