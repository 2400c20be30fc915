//! The program and the shared libraries that are loaded.

use core::ffi::{CStr, c_char, c_void};
use core::ops::Range;
use core::slice;

/// The start of `struct dl_phdr_info`.
#[repr(C)]
pub struct Object {
    base: usize,
    name: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

/// `Elf64_Phdr`.
#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_bytes: usize,
    bytes: usize,
    alignment: usize,
}

const PT_LOAD: u32 = 1;
const PT_NOTE: u32 = 4;

/// Shows each object to `visit` until it returns true. This takes the loader's lock.
pub fn find<F: FnMut(&Object) -> bool>(mut visit: F) {
    type Callback = unsafe extern "C" fn(&Object, usize, *mut c_void) -> i32;
    unsafe extern "C" {
        fn dl_iterate_phdr(callback: Callback, data: *mut c_void) -> i32;
    }
    unsafe extern "C" fn forward<F: FnMut(&Object) -> bool>(
        object: &Object,
        _: usize,
        visit: *mut c_void,
    ) -> i32 {
        // SAFETY: this is the closure that `find` passed.
        unsafe { (*visit.cast::<F>())(object).into() }
    }
    // SAFETY: the callback matches its data, which outlives the call.
    unsafe { dl_iterate_phdr(forward::<F>, (&raw mut visit).cast()) };
}

impl Object {
    /// Its path as the loader has it; empty for the program.
    pub fn name(&self) -> &CStr {
        // SAFETY: the loader's names end in a zero byte.
        if self.name.is_null() { c"" } else { unsafe { CStr::from_ptr(self.name) } }
    }

    /// The loaded segment around an address.
    pub fn segment_around(&self, address: usize) -> Option<Range<usize>> {
        self.segments(PT_LOAD).map(|segment| self.range(segment)).find(|range| range.contains(&address))
    }

    /// The contents of its note of a type, whose owner has a name of seven letters.
    pub fn note(&self, owner: &[u8; 8], kind: u32) -> Option<&[u8]> {
        self.segments(PT_NOTE).find_map(|segment| {
            let (range, alignment) = (self.range(segment), segment.alignment.max(4));
            self.segment_around(range.start)?;
            // SAFETY: the notes lie in a loaded segment, and nothing writes them.
            let mut notes = unsafe { slice::from_raw_parts(range.start as *const u8, range.len()) };
            loop {
                let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
                let start = (12 + word(0)?).next_multiple_of(alignment);
                let end = start + word(4)?;
                if word(8)? == kind as usize && notes.get(12..)?.first_chunk() == Some(owner) {
                    return notes.get(start..end);
                }
                notes = notes.get(end.next_multiple_of(alignment)..)?;
            }
        })
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &Segment> {
        // SAFETY: the loader gives the object's own table.
        let all = unsafe { slice::from_raw_parts(self.segments, self.segment_count.into()) };
        all.iter().filter(move |segment| segment.kind == kind)
    }

    fn range(&self, segment: &Segment) -> Range<usize> {
        let start = self.base.wrapping_add(segment.address);
        start..start + segment.bytes
    }
}
