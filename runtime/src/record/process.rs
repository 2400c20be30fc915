//! What the threads of a process share, from its first module to its exit and through its forks.
//!
//! Each instrumented library may bring its own copy of the runtime. The copies find each other through
//! an ELF note and share one [`Process`], which points at no copy's code and so outlives `dlclose`.

use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use super::recording::{OUT_OF_MEMORY, Recording, out_of_memory};
use super::threads::Threads;
use crate::sys::tasks::{self, NoSignals};
use crate::sys::{self, objects};

/// The type of the note. Copies whose [`Process`] or senders differ in layout must differ in this.
const LAYOUT: u32 = 5;

/// It starts as zeros.
pub struct Process {
    pub recording: Recording,
    pub threads: Threads,
}

/// This copy's way to the process. The note holds its distance from the note's contents.
static PROCESS: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

#[cfg(feature = "stage1")]
core::arch::global_asm!(
    ".pushsection .note.forerun, \"a\", %note",
    ".balign 4",
    ".long 8, 8, {layout}",
    ".asciz \"forerun\"",
    ".quad {process} - .",
    ".popsection",
    layout = const LAYOUT,
    process = sym PROCESS,
);

impl Process {
    /// The process, if this copy has met it.
    pub fn known() -> Option<&'static Self> {
        // SAFETY: the pointer is null or leads to a process, which is never freed.
        unsafe { PROCESS.load(Acquire).as_ref() }
    }

    /// The process, unless there is no memory for it.
    pub fn get() -> Option<&'static Self> {
        Self::known().or_else(|| {
            // A thread that got no slots has none for modules registered later, so a failure is final.
            if OUT_OF_MEMORY.load(Acquire) {
                return None;
            }
            let process = Self::of_another_copy().or_else(Self::new)?;
            if PROCESS.compare_exchange(ptr::null_mut(), process, AcqRel, Acquire).is_ok() {
                #[cfg(feature = "stage1")]
                sys::fork::hook(before_fork, in_child);
            }
            Self::known()
        })
    }

    fn new() -> Option<*mut Self> {
        let Some(memory) = sys::reserve(size_of::<Self>()) else { return out_of_memory() };
        // SAFETY: zeros are a valid process.
        let process = unsafe { memory.cast::<Self>().as_ref() };
        process.recording.id.set(tasks::process_id());
        if process.threads.prepare().is_none() {
            // SAFETY: nothing else has seen the memory.
            unsafe { sys::release(memory.as_ptr(), size_of::<Self>()) };
            return out_of_memory();
        }
        Some(memory.cast().as_ptr())
    }

    fn of_another_copy() -> Option<*mut Self> {
        let mut found = ptr::null_mut();
        objects::find(|object| {
            if let Some(note) = object.note(b"forerun\0", LAYOUT).and_then(<[u8]>::first_chunk) {
                let address = (note.as_ptr() as usize).wrapping_add(usize::from_ne_bytes(*note));
                // SAFETY: a note of this type leads to that copy's `PROCESS`.
                found = unsafe { &*(address as *const AtomicPtr<Self>) }.load(Acquire);
            }
            !found.is_null()
        });
        (!found.is_null()).then_some(found)
    }

    /// Writes the exact counts. A library's `dlclose` calls it too, which does no harm.
    pub fn finish(&self) {
        // The child of a `vfork` or a bare `clone` must not write its parent's file.
        if self.recording.id.get() == tasks::process_id() {
            self.threads.iter().for_each(|sender| sender.finish());
            self.recording.memory.write(&self.recording.file);
            self.recording.file.note_failure();
        }
    }
}

extern "C" fn before_fork() {
    if let Some(process) = Process::known().filter(|process| process.recording.modules.have_call_graph())
        && let Some(sender) = process.threads.current()
    {
        sender.save_context();
    }
}

/// The child gets a file of its own, but only once it has something to record: most children exec.
extern "C" fn in_child() {
    super::library::after_fork();
    let Some(process) = Process::known().filter(|process| process.recording.id.get() != tasks::process_id())
    else {
        return;
    };
    let _no_signals = NoSignals::begin();
    process.recording.id.set(tasks::process_id());
    process.recording.memory.after_fork();
    // SAFETY: this is the child of a fork, and its only thread.
    unsafe {
        process.recording.file.forget();
        process.recording.modules.after_fork();
        process.threads.after_fork();
    }
}
