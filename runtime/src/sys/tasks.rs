//! Threads, processes and signals.

use core::sync::atomic::AtomicU64;

use linux_raw_sys::{errno, general as linux};

use super::calls::*;

unsafe extern "C" {
    safe fn pthread_self() -> usize;
}

/// This process's id.
pub fn process_id() -> u64 {
    // SAFETY: no memory is involved.
    unsafe { call(linux::__NR_getpid, []) }.unwrap_or(0) as u64
}

/// This thread's id, as the kernel knows it.
pub fn thread_id() -> u64 {
    // SAFETY: no memory is involved.
    unsafe { call(linux::__NR_gettid, []) }.unwrap_or(0) as u64
}

/// A word that no other live thread has, and that stays the same in the child of a fork.
pub fn thread_handle() -> u64 {
    pthread_self() as u64
}

/// Whether a thread is known to have ended.
pub fn has_ended(process: u64, thread: u64) -> bool {
    const NO_SUCH_THREAD: Errno = Errno::of(errno::ESRCH);
    // SAFETY: signal zero is only a question.
    unsafe { call(linux::__NR_tgkill, [process as usize, thread as usize, 0]) == Err(NO_SUCH_THREAD) }
}

/// The processor that runs this thread.
pub fn processor() -> u64 {
    let mut processor = 0_u32;
    // SAFETY: the kernel writes the one number.
    let _ = unsafe { call(linux::__NR_getcpu, [&raw mut processor as usize]) };
    processor.into()
}

/// A word that no other process is likely to draw.
pub fn random() -> u64 {
    let mut word = super::cycles::now() ^ process_id() << 40;
    // SAFETY: the kernel writes at most the eight bytes of `word`.
    let _ =
        unsafe { call(linux::__NR_getrandom, [&raw mut word as usize, 8, linux::GRND_NONBLOCK as usize]) };
    word
}

/// Lets another thread run.
pub fn give_way() {
    // SAFETY: no memory is involved.
    let _ = unsafe { call(linux::__NR_sched_yield, []) };
}

/// Sleeps while `word` is 1, for less than a second at most. Other processes can [`wake`] it.
pub fn sleep_on(word: &AtomicU64, microseconds: u64) {
    let timeout = [0, microseconds * 1000];
    // SAFETY: the kernel reads the word's low half and the two words of a `timespec`.
    let _ = unsafe {
        call_once(
            linux::__NR_futex,
            [word.as_ptr() as usize, linux::FUTEX_WAIT as usize, 1, timeout.as_ptr() as usize],
        )
    };
}

/// Wakes whoever sleeps on `word`.
pub fn wake(word: &AtomicU64) {
    // SAFETY: the kernel only takes the address as a key.
    let _ = unsafe {
        call(linux::__NR_futex, [word.as_ptr() as usize, linux::FUTEX_WAKE as usize, i32::MAX as usize])
    };
}

/// Holds back this thread's signals while it lives, so that no handler re-enters or jumps away.
pub struct NoSignals {
    earlier_mask: u64,
}

impl NoSignals {
    /// Blocks every signal.
    pub fn begin() -> Self {
        let (all, mut earlier_mask) = (u64::MAX, 0);
        // SAFETY: the kernel reads one word and writes one.
        let _ = unsafe {
            call(
                linux::__NR_rt_sigprocmask,
                [linux::SIG_SETMASK as usize, &raw const all as usize, &raw mut earlier_mask as usize, 8],
            )
        };
        Self { earlier_mask }
    }
}

impl Drop for NoSignals {
    fn drop(&mut self) {
        // SAFETY: the kernel reads one word.
        let _ = unsafe {
            call(
                linux::__NR_rt_sigprocmask,
                [linux::SIG_SETMASK as usize, &raw const self.earlier_mask as usize, 0, 8],
            )
        };
    }
}
