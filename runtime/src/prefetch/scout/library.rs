//! Companions for the library functions that hash and compare keys. They read only what is known to be readable.

use core::ptr;

use super::abi::{self, Companion, Header, Request};
use super::space::Space;
use crate::prefetch::prefetch;

/// A longer key takes more time to read than its look-up waits.
const LONGEST_KEY: u64 = 1024;

/// One lane's call.
struct Call<'a> {
    space: &'a mut Space,
    is_trusted: bool,
    function: u64,
    arguments: *const u64,
}

impl Call<'_> {
    fn argument(&self, index: usize) -> u64 {
        // SAFETY: the pass gives a library function's companion all of its arguments.
        unsafe { self.arguments.add(index).read() }
    }

    /// The bytes from an address on, as far as they are known to be readable. They are read one at a time, because
    /// a trusted call may read only as far as the program's will.
    fn bytes(&mut self, start: u64) -> impl Iterator<Item = u8> + use<> {
        let known = if self.is_trusted { Some(u64::MAX) } else { self.end_of_readable(start, 1) };
        let end = known.unwrap_or(start).min(start.saturating_add(LONGEST_KEY));
        // SAFETY: the address is readable, by the extent or because the program is going to read it.
        (start..end).map(|address| unsafe { (address as *const u8).read_volatile() })
    }

    fn end_of_readable(&mut self, start: u64, bytes: u64) -> Option<u64> {
        self.space.readable(start, bytes, false).map(|extent| extent.end())
    }

    /// The difference of the first bytes that differ, among so many.
    fn compare(&mut self, most: u64, ends_at_zero: bool) -> Option<u64> {
        let mut pairs = self.bytes(self.argument(0)).zip(self.bytes(self.argument(1)));
        for _ in 0..most {
            let (left, right) = pairs.next()?;
            if left != right || (ends_at_zero && left == 0) {
                return Some((i64::from(left) - i64::from(right)) as u64);
            }
        }
        Some(0)
    }

    /// The same for `memcmp`, which may read all the bytes that it is given, and so a word at a time.
    fn compare_memory(&mut self) -> Option<u64> {
        let [left, right, bytes] = [0, 1, 2].map(|index| self.argument(index));
        if bytes < 8 || !self.is_readable(left, bytes) || !self.is_readable(right, bytes) {
            return self.compare(bytes, false);
        }
        // SAFETY: both ranges are readable, and hold the word.
        let word = |address: u64| u64::from_be_bytes(unsafe { (address as *const [u8; 8]).read() });
        let offsets = (0..bytes - 8).step_by(8).chain([bytes - 8]);
        let order =
            offsets.map(|offset| word(left + offset).cmp(&word(right + offset))).find(|it| it.is_ne());
        Some(order.map_or(0, |it| it as i64 as u64))
    }

    fn is_readable(&mut self, start: u64, bytes: u64) -> bool {
        bytes <= LONGEST_KEY && (self.is_trusted || self.end_of_readable(start, bytes).is_some())
    }

    /// libstdc++'s hash of strings. Its algorithm is not fixed, so the real function is called.
    fn hash_bytes(&mut self) -> Option<u64> {
        let [start, length, seed] = [0, 1, 2].map(|index| self.argument(index));
        if !self.is_readable(start, length) {
            return None;
        }
        // SAFETY: the program calls this function with this signature, and it only reads those bytes.
        unsafe {
            let hash: extern "C" fn(u64, u64, u64) -> u64 = core::mem::transmute(self.function);
            Some(hash(start, length, seed))
        }
    }
}

/// # Safety
/// The arguments must be those of an [`abi::Run`].
unsafe fn answer_each(
    space: *mut Header,
    (requests, stride, count): (*mut Request, u64, u64),
    (trust, pointers): (u64, usize),
    answer: fn(&mut Call) -> Option<u64>,
) {
    // SAFETY: a header starts its space, and the requests lie in that space's queues.
    unsafe {
        let all = || (0..count).map(|lane| requests.byte_add((lane * stride) as usize));
        // Keys often lie apart from their nodes, and no site stands for what a library reads.
        for arguments in all().map(|request| request.add(1).cast::<u64>()) {
            (0..pointers).for_each(|index| prefetch(arguments.add(index).read()));
        }
        for request in all() {
            let mut call = Call {
                space: &mut *space.cast(),
                is_trusted: trust == abi::TRUST_ALL,
                function: (*request).function,
                arguments: request.add(1).cast(),
            };
            if let Some(result) = answer(&mut call) {
                ((*request).done, (*request).result[0]) = (1, result);
            }
        }
    }
}

#[repr(transparent)]
struct Exported(Companion);

// SAFETY: it is constant.
unsafe impl Sync for Exported {}

macro_rules! companions {
    ($($symbol:ident: $pointers:literal, $answer:expr;)*) => {$(
        #[unsafe(no_mangle)]
        static $symbol: Exported = {
            unsafe extern "C" fn run(space: *mut Header, _: *mut u8, at: *mut Request, stride: u64, count: u64, trust: u64) {
                // SAFETY: this is an `abi::Run`.
                unsafe { answer_each(space, (at, stride, count), (trust, $pointers), $answer) }
            }
            Exported(Companion { function: ptr::null(), run: Some(run), arguments: 0, flags: abi::QUIET | abi::EXACT })
        };
    )*};
}

// Each has the number of its arguments that are pointers, which come first.
companions! {
    __forerun_companion_memcmp: 2, |call| call.compare_memory();
    __forerun_companion_bcmp: 2, |call| call.compare_memory();
    __forerun_companion_strcmp: 2, |call| call.compare(u64::MAX, true);
    __forerun_companion_strncmp: 2, |call| call.compare(call.argument(2), true);
    __forerun_companion_strlen: 1, |call| Some(call.bytes(call.argument(0)).position(|byte| byte == 0)? as u64);
    __forerun_companion__ZSt11_Hash_bytesPKvmm: 1, |call| call.hash_bytes();
}
