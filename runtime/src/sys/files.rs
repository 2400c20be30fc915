//! Files and folders.

use core::ffi::CStr;

use linux_raw_sys::{errno, general as linux};

use super::Text;
use super::calls::*;

/// A path as long as Linux allows.
pub type Path = Text<4096>;

const HERE: usize = linux::AT_FDCWD as usize;
/// `O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC`.
const OPEN_FLAGS: usize = (linux::O_RDWR | linux::O_NOCTTY | linux::O_NONBLOCK | linux::O_CLOEXEC) as usize;
const CREATE_NEW: usize = (linux::O_CREAT | linux::O_EXCL) as usize;

/// An open file. Keep one only briefly: the program may close or reuse any descriptor.
pub struct File(usize);

impl File {
    /// Creates a file that only its owner can read or write.
    pub fn create(path: &CStr) -> Result<Self, Errno> {
        // SAFETY: the kernel only reads the path.
        unsafe { call(linux::__NR_openat, [HERE, path.as_ptr() as usize, OPEN_FLAGS | CREATE_NEW, 0o600]) }
            .map(Self)
    }

    /// Opens a file for reading.
    pub fn open(path: &CStr) -> Result<Self, Errno> {
        let flags = (linux::O_RDONLY | linux::O_CLOEXEC) as usize;
        // SAFETY: the kernel only reads the path.
        unsafe { call(linux::__NR_openat, [HERE, path.as_ptr() as usize, flags]) }.map(Self)
    }

    /// As much as one read at an offset gives; nothing if it fails.
    pub fn read_at<'a>(&self, offset: u64, room: &'a mut [u8]) -> &'a [u8] {
        let arguments = [self.0, room.as_mut_ptr() as usize, room.len(), offset as usize];
        // SAFETY: the kernel writes within the room.
        let read = unsafe { call(linux::__NR_pread64, arguments) };
        room.get(..read.unwrap_or(0)).unwrap_or_default()
    }

    /// Opens a file, provided that it holds the word `key` at `offset`.
    pub fn reopen(path: &CStr, offset: u64, key: u64) -> Result<Self, Errno> {
        // SAFETY: the kernel only reads the path.
        let file = Self(unsafe { call(linux::__NR_openat, [HERE, path.as_ptr() as usize, OPEN_FLAGS]) }?);
        let mut found = !key;
        // SAFETY: the kernel writes at most the eight bytes of `found`.
        unsafe { call(linux::__NR_pread64, [file.0, &raw mut found as usize, 8, offset as usize]) }?;
        if found == key { Ok(file) } else { Err(Errno::REPLACED) }
    }

    /// Writes all the bytes at an offset.
    pub fn write_at(&self, mut offset: u64, mut bytes: &[u8]) -> Result<(), Errno> {
        check_size_limit(offset + bytes.len() as u64)?;
        while !bytes.is_empty() {
            // SAFETY: the kernel only reads the slice.
            let written = unsafe {
                call(linux::__NR_pwrite64, [self.0, bytes.as_ptr() as usize, bytes.len(), offset as usize])
            }?;
            bytes = bytes.get(written..).filter(|_| written > 0).ok_or(Errno::TOO_BIG)?;
            offset += written as u64;
        }
        Ok(())
    }

    /// Gives a new range its space on the disk, so that a store to its mapping cannot raise `SIGBUS`.
    pub fn allocate(&self, offset: u64, bytes: u64) -> Result<(), Errno> {
        const NOT_SUPPORTED: Errno = Errno::of(errno::EOPNOTSUPP);
        static ZEROS: [u8; 1024] = [0; 1024];
        check_size_limit(offset + bytes)?;
        // SAFETY: no memory is involved.
        match unsafe { call(linux::__NR_fallocate, [self.0, 0, offset as usize, bytes as usize]) } {
            Err(NOT_SUPPORTED) => (0..bytes).step_by(ZEROS.len()).try_for_each(|done| {
                self.write_at(offset + done, &ZEROS[..ZEROS.len().min((bytes - done) as usize)])
            }),
            result => result.map(drop),
        }
    }

    /// Maps part of the file in place of a range. After a failure the range is zeroed private memory.
    ///
    /// # Safety
    /// The range must start on a page and be the caller's own.
    pub unsafe fn map(&self, offset: u64, start: *mut u8, bytes: usize) -> Result<(), Errno> {
        let arguments = [
            start as usize,
            bytes,
            READ_WRITE,
            linux::MAP_SHARED as usize | linux::MAP_FIXED as usize,
            self.0,
            offset as usize,
        ];
        // SAFETY: the caller owns the range.
        unsafe { call(linux::__NR_mmap, arguments).map(drop).inspect_err(|_| replace(start, bytes)) }
    }

    /// Locks one byte until this file is closed and every mapping made through it is gone.
    pub fn try_lock(&self, byte: u64) -> bool {
        self.set_lock(byte, 1)
    }

    /// Undoes [`Self::try_lock`].
    pub fn unlock(&self, byte: u64) {
        self.set_lock(byte, 2);
    }

    fn set_lock(&self, byte: u64, kind: u64) -> bool {
        let flock = [kind, byte, 1, 0];
        // SAFETY: the four words have the layout of `struct flock`, and the kernel only reads them.
        unsafe { call(linux::__NR_fcntl, [self.0, linux::F_OFD_SETLK as usize, flock.as_ptr() as usize]) }
            .is_ok()
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own.
        let _ = unsafe { call_once(linux::__NR_close, [self.0]) };
    }
}

/// Growing a file past `ulimit -f` would raise `SIGXFSZ` and end the program.
fn check_size_limit(size: u64) -> Result<(), Errno> {
    let mut limits = [u64::MAX; 2];
    // SAFETY: the kernel writes two words.
    let _ = unsafe {
        call(linux::__NR_prlimit64, [0, linux::RLIMIT_FSIZE as usize, 0, limits.as_mut_ptr() as usize])
    };
    if size <= limits[0] { Ok(()) } else { Err(Errno::TOO_BIG) }
}

/// Sets `path` to the working folder, or to `.` if that has no name.
pub fn working_folder(path: &mut Path) {
    path.fill(|room| {
        // SAFETY: the kernel writes no more than the room given.
        unsafe { call(linux::__NR_getcwd, [room.as_mut_ptr() as usize, room.len()]) }.map_or(0, |len| len - 1)
    });
    if !path.as_bytes().starts_with(b"/") {
        path.truncate(0);
        let _ = path.push(b".");
    }
}

/// Sets `path` to the running program's, or to nothing.
pub fn program(path: &mut Path) {
    let link = c"/proc/self/exe".as_ptr() as usize;
    path.fill(|room| {
        // SAFETY: the kernel writes no more than the room given.
        unsafe { call(linux::__NR_readlinkat, [HERE, link, room.as_mut_ptr() as usize, room.len()]) }
            .unwrap_or(0)
    });
}

/// Creates a folder and those above it. Others may be doing the same.
pub fn create_folders(path: &mut Path) -> Result<(), Errno> {
    // SAFETY: the kernel only reads the path, which ends in a zero byte.
    let create = |path: *const u8| unsafe { call(linux::__NR_mkdirat, [HERE, path as usize, 0o777]) };
    let len = path.as_bytes().len();
    path.fill(|bytes| {
        for end in 1..len {
            if bytes[end] == b'/' {
                bytes[end] = 0;
                let _ = create(bytes.as_ptr());
                bytes[end] = b'/';
            }
        }
        len
    });
    match create(path.as_bytes().as_ptr()) {
        Ok(_) | Err(Errno::EXISTS) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Adds bytes to the end of a file in one write, and creates the file if need be.
pub fn append(path: &CStr, bytes: &[u8]) -> Result<(), Errno> {
    const CREATE_OR_APPEND: usize = (linux::O_CREAT | linux::O_APPEND) as usize;
    // SAFETY: the kernel only reads the path and the slice.
    unsafe {
        let file = File(call(
            linux::__NR_openat,
            [HERE, path.as_ptr() as usize, OPEN_FLAGS | CREATE_OR_APPEND, 0o666],
        )?);
        check_size_limit(
            (call(linux::__NR_lseek, [file.0, 0, linux::SEEK_END as usize]).unwrap_or(0) + bytes.len())
                as u64,
        )?;
        call(linux::__NR_write, [file.0, bytes.as_ptr() as usize, bytes.len()]).map(drop)
    }
}

/// Removes a file.
pub fn remove(path: &CStr) {
    // SAFETY: the kernel only reads the path.
    let _ = unsafe { call(linux::__NR_unlinkat, [HERE, path.as_ptr() as usize]) };
}

/// Gives a file a second name, by a symbolic link if it must.
pub fn link(file: &CStr, name: &CStr) -> Result<(), Errno> {
    let (file, name) = (file.as_ptr() as usize, name.as_ptr() as usize);
    // SAFETY: the kernel only reads the paths.
    match unsafe {
        call(linux::__NR_linkat, [HERE, file, HERE, name])
            .or_else(|_| call(linux::__NR_symlinkat, [file, HERE, name]))
    } {
        Ok(_) | Err(Errno::EXISTS) => Ok(()),
        Err(error) => Err(error),
    }
}

/// When a file was last written, in nanoseconds since 1970; zero if unknown.
pub fn modified(path: &CStr) -> u64 {
    let mut statx = [0_u64; 32];
    // SAFETY: the kernel writes the 256 bytes of `struct statx`.
    let _ = unsafe {
        call(
            linux::__NR_statx,
            [HERE, path.as_ptr() as usize, 0, linux::STATX_MTIME as usize, statx.as_mut_ptr() as usize],
        )
    };
    let (seconds, nanoseconds) = (statx[14], statx[15] as u32);
    seconds.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds.into())
}

/// As much of a file as one read gives; nothing if it cannot be read.
pub fn read_start<'a>(path: &CStr, room: &'a mut [u8]) -> &'a [u8] {
    File::open(path).map_or(&[], |file| file.read_at(0, room))
}
