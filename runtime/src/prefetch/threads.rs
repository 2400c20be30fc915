//! Gives each thread its own block of state, so that threads share nothing that they write.
//!
//! A block is never unmapped: a coroutine may carry its address to another thread. When its thread
//! ends it goes to the next new thread, with what its governors have learned.

use core::ffi::c_void;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};
use core::{iter, ptr};

use super::abi::{self, Region};
use super::region::State;
use super::scout::space::Space;
use super::settings;
use crate::sys::{self, ThreadExit};

/// The start of a block.
#[repr(C)]
pub struct Block {
    /// The next block of the process.
    next: *mut Block,
    layout: u64,
    taken: AtomicBool,
    /// The thread that has it, and that thread's pointer to it.
    owner: usize,
    pointer: *mut *mut Block,
    regions: *mut State,
    /// Null until a scout runs.
    pub scouts: *mut Space,
}

const _: () = assert!(size_of::<Block>() as u64 <= abi::BLOCK_HEADER);

unsafe extern "C" {
    safe fn pthread_self() -> usize;
}

static BLOCKS: AtomicPtr<Block> = AtomicPtr::new(ptr::null_mut());
static EXIT: ThreadExit = ThreadExit::new(give_back);

fn blocks() -> impl Iterator<Item = *mut Block> {
    let present = |block: *mut Block| (!block.is_null()).then_some(block);
    // SAFETY: a listed block is never unmapped, and its link never changes.
    iter::successors(present(BLOCKS.load(Acquire)), move |&block| present(unsafe { (*block).next }))
}

/// Calls `visit` for each region that has started in a block.
///
/// # Safety
/// The block must be a listed one.
unsafe fn each_region(block: *mut Block, mut visit: impl FnMut(&mut State)) {
    // SAFETY: the list holds states inside this block.
    unsafe {
        let mut next = (*block).regions;
        while let Some(state) = next.as_mut() {
            visit(state);
            next = state.next;
        }
    }
}

/// This thread's state for a region, or none if there is no memory for it.
///
/// # Safety
/// `pointer` must be this thread's pointer for the region's layout.
pub unsafe fn state<'a>(pointer: *mut *mut Block, region: &'static Region) -> Option<&'a mut State> {
    // SAFETY: the pointer is null or a block of this layout, which only this thread uses.
    unsafe {
        if (*pointer).is_null() {
            *pointer = take(pointer, region)?;
        }
        let block = *pointer;
        let state = &mut *block.byte_add(region.offset as usize).cast::<State>();
        if !state.started() {
            state.start(region);
            if (*block).regions != state {
                state.next = (*block).regions;
                (*block).regions = state;
            }
        }
        Some(state)
    }
}

/// Whether the running thread has a block.
///
/// # Safety
/// The block must be a listed one.
pub unsafe fn is_own(block: *mut Block) -> bool {
    // SAFETY: only a thread itself writes its name into a block.
    unsafe { ptr::read_volatile(&raw const (*block).owner) == pthread_self() }
}

#[cold]
fn take(pointer: *mut *mut Block, region: &Region) -> Option<*mut Block> {
    // SAFETY: listed blocks stay mapped, a fresh mapping is a valid block, and `taken` makes one ours.
    unsafe {
        let free =
            blocks().find(|&block| (*block).layout == region.layout && !(*block).taken.swap(true, AcqRel));
        let block = free.or_else(|| {
            let block = sys::reserve(region.block_bytes as usize)?.as_ptr().cast::<Block>();
            ((*block).layout, (*block).taken) = (region.layout, AtomicBool::new(true));
            let _ = BLOCKS.fetch_update(AcqRel, Acquire, |head| {
                (*block).next = head;
                Some(block)
            });
            Some(block)
        })?;
        ((*block).owner, (*block).pointer) = (pthread_self(), pointer);
        EXIT.arm(block.cast());
        Some(block)
    }
}

unsafe extern "C" fn give_back(_block: *mut c_void) {
    // A thread has a block for each plan that was linked in, so all are searched.
    for block in blocks() {
        // SAFETY: only this thread writes its own name into a block, and its pointer still exists.
        unsafe {
            if is_own(block) {
                *(*block).pointer = ptr::null_mut();
                (*block).owner = 0;
                each_region(block, State::leave_thread);
                (*block).taken.store(false, Release);
            }
        }
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    EXIT.prepare();
}

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

extern "C" fn on_unload() {
    report();
    // A library that is loaded again starts afresh, so its logs would pile up.
    let return_logs = |state: &mut State| state.replays().for_each(|replay| replay.return_memory());
    // SAFETY: the blocks are listed, and a thread that still runs may have its log zeroed.
    blocks().for_each(|block| unsafe { each_region(block, return_logs) });
}

fn report() {
    if settings::report() {
        // SAFETY: the blocks are listed. A thread that still runs can only make its figures stale.
        blocks().for_each(|block| unsafe { each_region(block, State::report) });
        super::huge_pages::report();
    }
}
