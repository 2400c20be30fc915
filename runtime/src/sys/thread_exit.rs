//! A hook that runs when a thread ends.

use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicU32};

unsafe extern "C" {
    fn pthread_key_create(key: *mut u32, hook: unsafe extern "C" fn(*mut c_void)) -> i32;
    fn pthread_key_delete(key: u32) -> i32;
    fn pthread_setspecific(key: u32, value: *const c_void) -> i32;
}

/// glibc keeps this many keys' values in the thread itself, and allocates for any other.
const KEYS_WITHOUT_MALLOC: u32 = 32;
const NO_KEY_YET: u32 = u32::MAX;
const UNAVAILABLE: u32 = u32::MAX - 1;

/// Calls a function when an armed thread ends, but not when the process does.
///
/// The hook is withdrawn when this copy of the runtime is unloaded, so `dlclose` is safe.
pub struct ThreadExit {
    hook: unsafe extern "C" fn(*mut c_void),
    key: AtomicU32,
    next: AtomicPtr<ThreadExit>,
}

/// The hooks that hold a key.
static HOOKS: AtomicPtr<ThreadExit> = AtomicPtr::new(ptr::null_mut());

impl ThreadExit {
    /// A hook that no thread has armed.
    pub const fn new(hook: unsafe extern "C" fn(*mut c_void)) -> Self {
        Self { hook, key: AtomicU32::new(NO_KEY_YET), next: AtomicPtr::new(ptr::null_mut()) }
    }

    /// Has the hook called with `value` when this thread ends; null disarms it. False if it will not be.
    ///
    /// Other destructors may run the program's code after the hook, and that code may arm it again.
    ///
    /// # Safety
    /// `value` must be one that the hook accepts, until the thread ends.
    pub unsafe fn arm(&'static self, value: *mut c_void) -> bool {
        // SAFETY: the key is live, and low enough that setting it allocates nothing.
        self.key().is_some_and(|key| unsafe { pthread_setspecific(key, value) } == 0)
    }

    /// Takes a key now, before the program can use up those that need no allocation.
    pub fn prepare(&'static self) {
        self.key();
    }

    fn key(&'static self) -> Option<u32> {
        if self.key.load(Acquire) == NO_KEY_YET {
            self.create_key();
        }
        Some(self.key.load(Acquire)).filter(|&key| key < KEYS_WITHOUT_MALLOC)
    }

    fn create_key(&'static self) {
        let mut key = UNAVAILABLE;
        // SAFETY: `key` is writable, and `withdraw` deletes it before the hook's code goes away.
        let created = unsafe { pthread_key_create(&mut key, self.hook) } == 0;
        let usable = if created && key < KEYS_WITHOUT_MALLOC { key } else { UNAVAILABLE };
        let first = self.key.compare_exchange(NO_KEY_YET, usable, AcqRel, Acquire).is_ok();
        if first && usable != UNAVAILABLE {
            let _ = HOOKS.fetch_update(AcqRel, Acquire, |head| {
                self.next.store(head, Relaxed);
                Some(ptr::from_ref(self).cast_mut())
            });
        } else if created {
            // SAFETY: nobody else has seen this key.
            unsafe { pthread_key_delete(key) };
        }
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static WITHDRAW: extern "C" fn() = withdraw;

extern "C" fn withdraw() {
    let mut next = HOOKS.swap(ptr::null_mut(), AcqRel);
    // SAFETY: the list holds only statics, each with a live key.
    unsafe {
        while let Some(hook) = next.as_ref() {
            pthread_key_delete(hook.key.swap(UNAVAILABLE, AcqRel));
            next = hook.next.load(Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hook_gets_each_armed_threads_value() {
        static SUM: AtomicU32 = AtomicU32::new(0);
        static HOOK: ThreadExit = ThreadExit::new(add);
        extern "C" fn add(value: *mut c_void) {
            SUM.fetch_add(value as u32, AcqRel);
        }
        for value in [3, 0, 40_usize] {
            // SAFETY: this hook accepts any value.
            let arm = move || assert!(unsafe { HOOK.arm(value as *mut c_void) });
            std::thread::spawn(arm).join().unwrap();
        }
        assert_eq!(SUM.load(Acquire), 43);
    }
}
