//! The calls that stage-2 code makes. [`super::abi`] says when.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, compiler_fence};
use core::{ptr, slice};

use super::abi::{self, Kind, Region, Slot};
use super::entry_gate::EntryGate;
use super::nest::Odometer;
use super::scout::space::Space;
use super::threads::{self, Block};
use super::{Replay, region, settings};
use crate::sys::{cycles, thread_table};

/// Without memory for its state, or with a state of another version, a region runs its plain code.
/// Threads may race on the budget.
static mut STATELESS: Slot =
    Slot { budget: 0, version: abi::ORIGINAL, scale: abi::SCALE_ONE, credit: 0, stack_floor: 0 };

/// Objects of versions 0 and 1 pass only the first two arguments.
#[unsafe(no_mangle)]
unsafe extern "C" fn __forerun_govern(
    pointer: *mut *mut Block,
    region: *const Region,
    cost: u64,
) -> *mut Slot {
    // SAFETY: every version's region has its flags in this place. One of this version is whole and constant,
    // and comes with this thread's pointer for its layout.
    unsafe {
        if (*region).flags >> abi::VERSION_SHIFT != abi::VERSION {
            report_other_version();
        } else if let Some(state) = state(pointer, &*region) {
            state.next_strip(cost);
            return &raw mut state.slot;
        }
        (&raw mut STATELESS.budget).write_volatile(i64::MAX);
        &raw mut STATELESS
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __forerun_admit(pointer: *mut *mut Block, function: &abi::Function) -> *mut EntryGate {
    // SAFETY: the pass describes this many regions, and hands over this thread's pointer for their layout. Once they
    // have states there is a block, in which the gate has a place of its own.
    unsafe {
        let regions = slice::from_raw_parts(function.regions, function.region_count as usize);
        let is_ours = regions[0].flags >> abi::VERSION_SHIFT == abi::VERSION;
        if !is_ours || state(pointer, regions[0]).is_none() {
            return ptr::null_mut();
        }
        let gate = &mut *(*pointer).byte_add(function.offset as usize).cast::<EntryGate>();
        let (now, states) = (cycles::now(), regions.iter().filter_map(|region| state(pointer, region)));
        let rest_left = |bypassed| states.map(|it| it.rest_left(bypassed, now)).min().unwrap_or(0);
        if gate.admit(now, rest_left) { gate } else { ptr::null_mut() }
    }
}

/// This thread's state for a region, if it can have one.
///
/// # Safety
/// As for [`threads::state`].
unsafe fn state<'a>(pointer: *mut *mut Block, region: &'static Region) -> Option<&'a mut region::State> {
    static OUT_OF_MEMORY: AtomicBool = AtomicBool::new(false);
    // SAFETY: the caller vouches for the pointer.
    unsafe {
        if !thread_table::is_private(pointer) || ((*pointer).is_null() && OUT_OF_MEMORY.load(Relaxed)) {
            return None;
        }
        threads::state(pointer, region).or_else(|| {
            OUT_OF_MEMORY.store(true, Relaxed);
            None
        })
    }
}

fn report_other_version() {
    static SEEN: AtomicBool = AtomicBool::new(false);
    if !SEEN.load(Relaxed) && !SEEN.swap(true, Relaxed) && settings::report() {
        settings::report_line(format_args!(
            "another version of forerun compiled some objects; rebuild them to prefetch there"
        ));
    }
}

/// Objects of version 1 need this to link. Without a state they never call it.
#[unsafe(no_mangle)]
extern "C" fn __forerun_renew() {}

#[unsafe(no_mangle)]
unsafe extern "C" fn __forerun_surprise(state: *mut u8, kind: Kind, live: u64) {
    // SAFETY: the pass hands over this thread's state of this kind, and its flag keeps out a signal
    // handler that runs the same loop.
    unsafe {
        let busy = match kind {
            Kind::Odometer => &raw mut (*state.cast::<Odometer>()).busy,
            Kind::Replay => &raw mut (*state.cast::<Replay>()).busy,
            Kind::Cycle => return,
        };
        if busy.read_volatile() {
            if kind == Kind::Replay {
                (*state.cast::<Replay>()).park();
            }
            return;
        }
        busy.write_volatile(true);
        compiler_fence(SeqCst);
        region::generator(state, kind).surprise(live);
        compiler_fence(SeqCst);
        busy.write_volatile(false);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __forerun_begin_scout(block: *mut Block, after_release: u64) -> *mut Space {
    // SAFETY: only a prefetching version runs scouts, and that has a block. A coroutine may have brought it from
    // another thread.
    unsafe {
        if threads::is_own(block) {
            Space::begin(&mut (*block).scouts, after_release != 0)
        } else {
            ptr::null_mut()
        }
    }
}
