//! The recorder's side of the shared memory. [`forerun_runtime::record::live`] gives the layout.

use std::fs::{self, File, Permissions};
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use forerun_runtime::record::abi::Cell;
use forerun_runtime::record::abi::{RING_RECORDS, SLOTS_OFFSET, Thread};
use forerun_runtime::record::live::{HUB_BYTES, Hub, RING_BYTES, RING_STRIDE, RINGS, VERSION};
use forerun_runtime::sys::tasks;
use memmap2::MmapRaw;

pub struct Memory {
    file: File,
    map: MmapRaw,
    address: String,
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl Memory {
    pub fn create(folder: &Path, mode: u64) -> io::Result<Self> {
        // SAFETY: the name ends in a zero byte, and the new descriptor has no other owner.
        let file = unsafe {
            File::from_raw_fd(check(libc::memfd_create(
                c"forerun".as_ptr(),
                libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING,
            ))?)
        };
        file.set_permissions(Permissions::from_mode(0o600))?;
        file.set_len((HUB_BYTES + RINGS * RING_STRIDE) as u64)?;
        // If the application could shrink the memory, reading it would raise SIGBUS here.
        let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
        // SAFETY: no memory is involved.
        check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) })?;

        let (key, process) = (tasks::random(), fs::read_link("/proc/self")?);
        let address = format!("{key:016x}:/proc/{}/fd/{}", process.display(), file.as_raw_fd());
        let memory = Self { map: MmapRaw::map_raw(&file)?, file, address };
        let folder = folder.as_os_str().as_bytes();
        if folder.len() >= size_of_val(&memory.hub().folder) {
            return Err(io::Error::from_raw_os_error(libc::ENAMETOOLONG));
        }
        memory.file.write_all_at(folder, offset_of!(Hub, folder) as u64)?;
        memory.hub().key.set(key);
        memory.hub().version.set(VERSION);
        memory.hub().mode.set(mode);
        Ok(memory)
    }

    /// How a process finds the memory.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn hub(&self) -> &Hub {
        // SAFETY: the mapping starts with it, any bits are valid, and only its atomic fields are read.
        unsafe { &*self.map.as_ptr().cast() }
    }

    fn start(place: usize) -> usize {
        assert!(place < RINGS);
        HUB_BYTES + place * RING_STRIDE
    }

    pub fn ring(&self, place: usize) -> &[Cell; RING_RECORDS] {
        // SAFETY: it lies in the mapping, any bits are valid, and it is atomic.
        unsafe { &*self.map.as_ptr().add(Self::start(place) + RING_STRIDE - RING_BYTES).cast() }
    }

    pub fn thread(&self, place: usize) -> &Thread {
        // SAFETY: as for `ring`.
        unsafe { &*self.map.as_ptr().add(Self::start(place) + RING_STRIDE - SLOTS_OFFSET).cast() }
    }

    /// Whether a process still has a ring mapped.
    pub fn is_held(&self, place: usize) -> bool {
        let mut lock =
            libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: place as _, l_len: 1, l_pid: 0 };
        // SAFETY: the kernel fills in the one structure.
        let asked = check(unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_GETLK, &mut lock) });
        asked.is_err() || i32::from(lock.l_type) != libc::F_UNLCK
    }

    /// Zeroes a ring, and gives its pages back to the system.
    pub fn clear(&self, place: usize) {
        let punch = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: the range is only read through atomics, which may see any value.
        unsafe { libc::fallocate(self.file.as_raw_fd(), punch, Self::start(place) as _, RING_STRIDE as _) };
    }
}
