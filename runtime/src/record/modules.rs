//! Numbers the loops and sites of each translation unit, and puts their descriptions in the file.
//!
//! The child of a fork describes a module again only when one of its loops runs.

use core::ffi::CStr;
use core::ops::Range;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::{ptr, slice};

use super::abi::{MODULE_LOOPS, Module};
use super::file::ProfileFile;
use super::format::{Chunk, Description, chunk};
use super::word::{Lock, Word};
use crate::sys::files::{self, Path};
use crate::sys::{self, objects};

/// Slots for each thread. They cost address space only, and a browser has fewer loops.
pub const SLOTS: usize = 1 << 20;

/// The modules of a process; none when zeroed.
pub struct Modules {
    loops: Word,
    tables: AtomicPtr<FunctionTable>,
    state: Lock<State>,
    by_first_loop: [Registration; SLOTS],
}

struct State {
    sites: u64,
    warned: bool,
    /// The run whose file has the function tables.
    tables_in: u64,
}

struct Registration {
    origin: AtomicPtr<Origin>,
    /// The run whose file has the description.
    described_in: Word,
}

/// The program or library that holds a module, by which the reader tells older builds.
pub struct Origin {
    segment: Range<usize>,
    built: u64,
    path: Path,
}

/// A copy of a call graph's names, followed by its bytes. The child of a fork needs it even after `dlclose`.
struct FunctionTable {
    next: *const FunctionTable,
    origin: &'static Origin,
    first: u64,
    bytes: usize,
}

impl Origin {
    /// The origin of a module. Modules register object by object, so the last answer is kept.
    fn of(module: &Module) -> Option<&'static Self> {
        static LAST: AtomicPtr<Origin> = AtomicPtr::new(ptr::null_mut());
        let address = ptr::from_ref(module) as usize;
        // SAFETY: an origin is complete before it is published, and is never freed.
        let last = unsafe { LAST.load(Acquire).as_ref() };
        if last.is_some_and(|last| last.segment.contains(&address)) {
            return last;
        }
        // SAFETY: the memory is new, and zeros are a valid origin.
        let origin = unsafe { sys::reserve(size_of::<Self>())?.cast::<Self>().as_mut() };
        objects::find(|object| {
            let Some(segment) = object.segment_around(address) else { return false };
            origin.segment = segment;
            match object.name().to_bytes() {
                [] => files::program(&mut origin.path),
                name => drop(origin.path.push(name)),
            }
            true
        });
        origin.built = files::modified(origin.path.as_c_str());
        LAST.store(origin, Release);
        Some(origin)
    }

    fn describe(&self, file: &ProfileFile, kind: u64, first_loop: u64, first_site: u64, json: &[u8]) {
        let path = self.path.as_bytes();
        let start = Description { first_loop, first_site, built: self.built, path_length: path.len() as u64 };
        file.append(Chunk { kind, ..Chunk::default() }, &[&start.to_bytes(), path, json]);
    }
}

impl Module {
    fn json(&self) -> &[u8] {
        // SAFETY: the pass emits the description with the module.
        unsafe { slice::from_raw_parts(self.description, self.description_len as usize) }
    }

    pub(super) fn folder(&self) -> &[u8] {
        // SAFETY: the pass ends the folder with a zero byte.
        unsafe { CStr::from_ptr(self.folder.cast()) }.to_bytes()
    }
}

impl Modules {
    /// The numbers of all registered loops.
    pub fn loops(&self) -> Range<u32> {
        MODULE_LOOPS as u32..MODULE_LOOPS as u32 + self.loops.get() as u32
    }

    pub fn have_call_graph(&self) -> bool {
        !self.tables.load(Relaxed).is_null()
    }

    pub fn register_loops(&self, module: &mut Module) {
        let Some(origin) = Origin::of(module).filter(|_| module.first_loop == 0 && module.loops > 0) else {
            return;
        };
        self.state.with(|state| {
            let first_loop = u64::from(self.loops().end);
            if first_loop + module.loops > SLOTS as u64 {
                if !core::mem::replace(&mut state.warned, true) {
                    sys::warn(format_args!(
                        "too many loops are loaded; some in {} are not profiled",
                        origin.path
                    ));
                }
                return;
            }
            self.by_first_loop[first_loop as usize].origin.store(ptr::from_ref(origin).cast_mut(), Release);
            self.loops.add(module.loops);
            (module.first_loop, module.first_site) = (first_loop, state.number_sites(module));
        });
    }

    pub fn register_functions(&self, module: &mut Module, file: &ProfileFile) -> Option<()> {
        let (origin, bytes) = (Origin::of(module)?, module.json().len());
        let table = sys::reserve(size_of::<FunctionTable>() + bytes)?.cast::<FunctionTable>().as_ptr();
        self.describe_functions(file);
        self.state.with(|state| {
            module.first_site = state.number_sites(module);
            // SAFETY: the memory is new, and has room for the table and its bytes.
            unsafe {
                table.write(FunctionTable {
                    next: self.tables.load(Relaxed),
                    origin,
                    first: module.first_site,
                    bytes,
                });
                table.add(1).cast::<u8>().copy_from_nonoverlapping(module.description, bytes);
            }
            self.tables.store(table, Release);
            origin.describe(file, chunk::FUNCTIONS, 0, module.first_site, module.json());
        });
        Some(())
    }

    /// Makes sure that the file describes a module, and says whether this call did it.
    pub fn describe_loops(&self, module: &Module, file: &ProfileFile) -> bool {
        let registration = &self.by_first_loop[module.first_loop as usize % SLOTS];
        let is_due = || registration.described_in.0.load(Acquire) != file.run.get();
        // SAFETY: an origin is complete before it is published, and is never freed.
        let Some(origin) = (unsafe { registration.origin.load(Acquire).as_ref() }) else { return false };
        is_due()
            && self.state.with(|_| {
                let due = is_due();
                if due {
                    origin.describe(file, chunk::LOOPS, module.first_loop, module.first_site, module.json());
                    registration.described_in.0.store(file.run.get(), Release);
                }
                due
            })
    }

    /// Gives a new file the function tables that were registered before it.
    pub fn describe_functions(&self, file: &ProfileFile) {
        self.state.with(|state| {
            if core::mem::replace(&mut state.tables_in, file.run.get()) == file.run.get() {
                return;
            }
            let mut next = self.tables.load(Acquire).cast_const();
            // SAFETY: each table is followed by its bytes, and is never freed.
            unsafe {
                while let Some(table) = next.as_ref() {
                    let json = slice::from_raw_parts(next.add(1).cast(), table.bytes);
                    table.origin.describe(file, chunk::FUNCTIONS, 0, table.first, json);
                    next = table.next;
                }
            }
        });
    }

    /// # Safety
    /// Only for the child of a fork, before it has other threads.
    pub unsafe fn after_fork(&self) {
        // SAFETY: the caller's thread is the only one, and it takes the lock only with signals blocked.
        unsafe { self.state.break_open() };
    }
}

impl State {
    /// Numbers start after those that an unregistered module would send.
    fn number_sites(&mut self, module: &Module) -> u64 {
        const FIRST_SITE: u64 = 1 << 24;
        self.sites += module.sites;
        FIRST_SITE + self.sites - module.sites
    }
}
