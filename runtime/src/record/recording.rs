//! What a process records into: its file, its modules and its link to `forerun record`.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::AcqRel;

use super::abi::Module;
use super::file::ProfileFile;
use super::memory::Memory;
use super::modules::Modules;
use super::session::Session;
use super::word::Word;
use crate::sys;

/// It starts as zeros.
pub struct Recording {
    /// The process's id.
    pub id: Word,
    /// Not zero once the first module has chosen the folder.
    started: Word,
    /// Not zero if the environment chose the folder.
    redirected: Word,
    pub paused: Word,
    pub file: ProfileFile,
    pub session: Session,
    pub modules: Modules,
    pub memory: Memory,
}

impl Recording {
    /// Creates the file when the first module registers.
    pub fn start(&self, module: &Module) {
        if self.started.get() == 0 {
            let recorders = self.session.join();
            let chosen = recorders.or_else(|| Some(sys::variable(c"FORERUN_PROFILE_DIR")?.to_bytes()));
            self.redirected.set(chosen.is_some().into());
            self.file.choose_folder(chosen.unwrap_or(module.folder()));
            self.started.set(1);
        }
        if self.file.run.get() == 0 {
            self.file.create();
        }
        self.show_file_for(module);
    }

    pub fn has_started(&self) -> bool {
        self.started.get() != 0
    }

    /// Makes sure that the file describes a module whose loop is running.
    pub fn describe(&self, module: &Module) {
        if self.modules.describe_loops(module, &self.file) {
            self.show_file_for(module);
        }
    }

    fn show_file_for(&self, module: &Module) {
        if self.redirected.get() == 0 {
            self.file.link_into(module.folder());
        }
    }
}

pub static OUT_OF_MEMORY: AtomicBool = AtomicBool::new(false);

/// Warns once, and gives up.
pub fn out_of_memory<T>() -> Option<T> {
    if !OUT_OF_MEMORY.swap(true, AcqRel) {
        sys::warn(format_args!(
            "no address space is left for profiling; the program runs on. Raise `ulimit -v`"
        ));
    }
    None
}
