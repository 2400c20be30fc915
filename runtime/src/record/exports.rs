//! The C entry points of stage 1. [`abi`](super::abi) says when generated code calls each.

use core::cell::UnsafeCell;
use core::ptr;
use core::sync::atomic::AtomicPtr;

use super::abi::{MODULE_LOOPS, Module, RING_RECORDS, Record, SLOTS_OFFSET, Slot, Thread};
use super::library;
use super::live::mode;
use super::process::Process;
use super::sampler::{self, Sampler};
use super::schedule::MAX_BUDGET;
use super::sender::Sender;
use crate::allocation;
use crate::sys::fork;
use crate::sys::thread_table::ThreadTable;

/// What all threads use if there was no memory for the process, so that no module is registered.
#[repr(C, align(128))]
struct LastResort {
    ring: UnsafeCell<[Record; RING_RECORDS]>,
    thread: UnsafeCell<[u8; SLOTS_OFFSET + MODULE_LOOPS * size_of::<Slot>()]>,
}

// SAFETY: it is only used as atomic words.
unsafe impl Sync for LastResort {}

// SAFETY: zeros are valid bytes.
static LAST_RESORT: LastResort = unsafe { core::mem::zeroed() };

#[unsafe(no_mangle)]
extern "C" fn __forerun_register(module: &mut Module) {
    if let Some(process) = Process::get() {
        process.recording.start(module);
        process.recording.modules.register_loops(module);
        process.recording.modules.describe_loops(module, &process.recording.file);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_register_calls(module: &mut Module) {
    if let Some(process) = Process::get() {
        process.recording.start(module);
        process.recording.modules.register_functions(module, &process.recording.file);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_attach(pointer: &mut *const Thread) -> *const Thread {
    *pointer = attach();
    *pointer
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_find_thread(table: &'static ThreadTable, key: u64) -> &'static AtomicPtr<u8> {
    library::find(table, key)
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_bind(pointer: &'static AtomicPtr<u8>) -> *const Thread {
    let thread = attach();
    library::bind(pointer, thread);
    thread
}

fn attach() -> &'static Thread {
    match Process::get().and_then(|process| process.threads.attach(&process.recording)) {
        Some(sender) => sender.thread(),
        None => {
            // SAFETY: zeros are a valid thread, all of whose fields are atomic.
            let thread = unsafe { &*LAST_RESORT.thread.get().cast::<Thread>() };
            thread.ring.set(LAST_RESORT.ring.get() as u64);
            thread
        }
    }
}

fn sampler(thread: &Thread, module: &Module, in_loop: u32) -> Option<Sampler<'static>> {
    let sender = Sender::of(thread).filter(|_| module.first_loop != 0)?;
    Some(Sampler::new(sender, module.first_loop as u32 + in_loop))
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_tick(thread: &Thread, module: &Module, in_loop: u32, sites: u32) {
    match sampler(thread, module, in_loop) {
        Some(sampler) => sampler.tick(module, sites.into()),
        None => {
            let slots = (ptr::from_ref(thread) as usize + SLOTS_OFFSET) as *const Slot;
            // SAFETY: this is the slot that the caller has just read.
            unsafe { &*slots.add(module.first_loop as usize + in_loop as usize) }.idle(MAX_BUDGET);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_enter(thread: &Thread, module: &Module, in_loop: u32) {
    if let Some(sampler) = sampler(thread, module, in_loop) {
        sampler.enter();
    }
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_mark(thread: &Thread, module: &Module, in_loop: u32, site: u32, address: u64) {
    if let Some(sampler) = sampler(thread, module, in_loop) {
        sampler.mark(module.first_site as u32 + site, address);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __forerun_attend(thread: &Thread, tag: u64, value: u64) {
    let Some(sender) = Sender::of(thread) else { return thread.stop.set(u64::MAX) };
    // SAFETY: a send comes just before its access.
    unsafe { sampler::time_access(sender, Record { tag, value }) };
    sender.make_room_if_due();
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_note_allocation(site: &allocation::Site, start: u64, bytes: u64, map_flags: u64) {
    if let Some(process) = Process::known().filter(|_| site.gave_private_memory(start, map_flags)) {
        process.recording.memory.allocated(site.key, start, bytes);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_note_wrapper(site: &allocation::Site, pointer: u64) {
    Process::known().into_iter().for_each(|process| process.recording.memory.returned(site.key, pointer));
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_note_array(array: &allocation::Array) {
    Process::get()
        .into_iter()
        .for_each(|process| process.recording.memory.allocated(array.site.key, array.start, array.bytes));
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_pause() {
    set_paused(true);
}

#[unsafe(no_mangle)]
extern "C" fn __forerun_resume() {
    set_paused(false);
}

/// Loops notice at their next tick. For a complete trace, those of the calling thread tick at once.
fn set_paused(paused: bool) {
    let Some(process) = Process::get() else { return };
    process.recording.paused.set(paused.into());
    if process.recording.session.mode() != mode::SAMPLED
        && let Some(sender) = process.threads.current()
    {
        process.recording.modules.loops().for_each(|number| Sampler::new(sender, number).interrupt());
    }
}

/// The lowest priority runs last, after the program's own destructors.
#[used]
#[unsafe(link_section = ".fini_array.00000")]
static FINISH: extern "C" fn() = finish;

extern "C" fn finish() {
    if let Some(process) = Process::known() {
        process.finish();
        fork::unhook();
    }
}
