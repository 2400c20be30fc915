//! System calls.
//!
//! They go straight to the kernel. libc's wrappers would set `errno`, act on a pending thread
//! cancellation, and could be replaced by the program's own instrumented functions.

use core::arch::asm;
use core::ffi::{CStr, c_char};
use core::fmt;
use core::ptr::NonNull;

use linux_raw_sys::{auxvec, errno, general as linux};

pub(super) const READ_WRITE: usize = (linux::PROT_READ | linux::PROT_WRITE) as usize;
const PRIVATE_MEMORY: usize = (linux::MAP_PRIVATE | linux::MAP_ANONYMOUS | linux::MAP_NORESERVE) as usize;

/// The kernel's reason for refusing a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

impl Errno {
    const INTERRUPTED: Self = Self::of(errno::EINTR);
    /// The name is taken.
    pub const EXISTS: Self = Self::of(errno::EEXIST);
    /// The file would pass a limit on its size.
    pub const TOO_BIG: Self = Self::of(errno::EFBIG);
    /// The path does not fit.
    pub const TOO_LONG: Self = Self::of(errno::ENAMETOOLONG);
    /// The path now names another file.
    pub const REPLACED: Self = Self::of(errno::ESTALE);

    pub(super) const fn of(number: u32) -> Self {
        Self(number as i32)
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // strerror may allocate to translate.
        out.write_str(match self.0 as u32 {
            errno::EPERM | errno::EACCES => "permission denied",
            errno::ENOENT => "no such file or folder",
            errno::ENOMEM => "out of memory",
            errno::ENODEV => "the file system cannot map files",
            errno::ENOTDIR => "not a folder",
            errno::ENFILE | errno::EMFILE => "too many open files",
            errno::EFBIG => "the limit on file size is reached",
            errno::ENOSPC => "no space left on the device",
            errno::EROFS => "the file system is read-only",
            errno::ENAMETOOLONG => "the path is too long",
            errno::ESTALE => "the file was replaced",
            errno::EDQUOT => "the disk quota is exceeded",
            other => return write!(out, "system error {other}"),
        })
    }
}

/// Makes a system call, again if a signal interrupts it.
///
/// # Safety
/// The arguments must be what the call expects, and its effect on memory must be sound.
pub(super) unsafe fn call<const N: usize>(number: u32, given: [usize; N]) -> Result<usize, Errno> {
    loop {
        // SAFETY: the caller vouches for the call.
        match unsafe { call_once(number, given) } {
            Err(Errno::INTERRUPTED) => {}
            result => return result,
        }
    }
}

/// Makes a system call.
///
/// # Safety
/// As for [`call`].
pub(super) unsafe fn call_once<const N: usize>(number: u32, given: [usize; N]) -> Result<usize, Errno> {
    let a: [usize; 6] = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    let result: isize;
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the call.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number as usize => result, in("rdi") a[0], in("rsi") a[1], in("rdx") a[2],
            in("r10") a[3], in("r8") a[4], in("r9") a[5], lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number as usize, inlateout("x0") a[0] => result, in("x1") a[1], in("x2") a[2],
            in("x3") a[3], in("x4") a[4], in("x5") a[5], options(nostack));
    }
    if (-4095..0).contains(&result) { Err(Errno(-result as i32)) } else { Ok(result as usize) }
}

/// An entry of the auxiliary vector, or zero.
pub(super) fn auxiliary(entry: u32) -> u64 {
    unsafe extern "C" {
        safe fn getauxval(entry: u64) -> u64;
    }
    getauxval(entry.into())
}

/// The size of a page: at most 64 KB.
pub fn page_bytes() -> usize {
    auxiliary(auxvec::AT_PAGESZ) as usize
}

/// Puts zeroed private memory in place of whatever a range maps.
///
/// # Safety
/// The range must start on a page and be the caller's own.
pub unsafe fn replace(start: *mut u8, bytes: usize) {
    let flags = PRIVATE_MEMORY | linux::MAP_FIXED as usize;
    // SAFETY: the caller owns the range.
    let _ = unsafe { call(linux::__NR_mmap, [start as usize, bytes, READ_WRITE, flags, usize::MAX]) };
}

/// Maps zeroed private memory, which costs nothing until it is touched.
pub fn reserve(bytes: usize) -> Option<NonNull<u8>> {
    // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
    let address = unsafe { call(linux::__NR_mmap, [0, bytes, READ_WRITE, PRIVATE_MEMORY, usize::MAX]) };
    NonNull::new(address.ok()? as *mut u8)
}

/// Takes address space that stays inaccessible until it is [committed](commit), and that is not locked in memory
/// even if the program has asked that of all its future mappings.
pub fn reserve_uncommitted(bytes: usize) -> Option<NonNull<u8>> {
    // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
    let address = unsafe { call(linux::__NR_mmap, [0, bytes, 0, PRIVATE_MEMORY, usize::MAX]) }.ok()?;
    unlock(address, bytes);
    NonNull::new(address as *mut u8)
}

/// Makes the pages of a range readable and writable, and says whether that worked.
///
/// # Safety
/// The pages must be the caller's own.
pub unsafe fn commit(start: usize, bytes: usize) -> bool {
    let offset = start % page_bytes();
    // SAFETY: the caller owns the range.
    unsafe { call(linux::__NR_mprotect, [start - offset, bytes + offset, READ_WRITE]) }.is_ok()
}

/// Undoes what `mlockall` has done to a range.
pub fn unlock(start: usize, bytes: usize) {
    // SAFETY: this changes no contents.
    let _ = unsafe { call(linux::__NR_munlock, [start, bytes]) };
}

/// Unmaps memory.
///
/// # Safety
/// The range must be the caller's own mapping, and never used again.
pub unsafe fn release(start: *mut u8, bytes: usize) {
    // SAFETY: the caller owns the range.
    let _ = unsafe { call(linux::__NR_munmap, [start as usize, bytes]) };
}

/// Gives pages back to the system. Those from [`reserve`] then read as zero.
///
/// # Safety
/// The range must start on a page and be the caller's own.
pub unsafe fn discard(start: *mut u8, bytes: usize) {
    // SAFETY: the caller owns the range.
    let _ = unsafe { call(linux::__NR_madvise, [start as usize, bytes, linux::MADV_DONTNEED as usize]) };
}

/// Writes to standard error, and ignores a failure.
pub(super) fn write_stderr(bytes: &[u8]) {
    // SAFETY: the kernel only reads the slice.
    let _ = unsafe { call(linux::__NR_write, [2, bytes.as_ptr() as usize, bytes.len()]) };
}

/// An environment variable, unless it is empty or the program is setuid, setgid or has capabilities.
///
/// Use the value at once: the program may change its environment.
pub fn variable(name: &CStr) -> Option<&'static CStr> {
    unsafe extern "C" {
        fn secure_getenv(name: *const c_char) -> *const c_char;
    }
    // SAFETY: the name ends in a zero byte, and so does a result that is not null.
    unsafe {
        let value = secure_getenv(name.as_ptr());
        (!value.is_null() && *value != 0).then(|| CStr::from_ptr(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn discarded_memory_reads_as_zero() {
        let start = reserve(1 << 20).unwrap().as_ptr();
        // SAFETY: the mapping is this test's own.
        unsafe {
            start.write_volatile(7);
            discard(start, 1 << 20);
            assert_eq!(start.read_volatile(), 0);
            release(start, 1 << 20);
        }
    }

    #[test]
    fn a_refusal_leaves_errno_alone() {
        let before = std::fs::File::open("/dev/null/none").unwrap_err().raw_os_error();
        assert_eq!(reserve(1 << 62), None);
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), before);
    }
}
