//! The raw profile: a header, then chunks. All numbers are little-endian words of 64 bits.
//!
//! The header is rewritten after each chunk, so a chunk cut short by a kill is ignored, while a file cut short later is
//! noticed. The process maps rings and call trees and changes them in place, so their contents have no checksum, and the
//! reader checks each record. It refuses a chunk over 1 GB. If a process outlives `forerun record`, its summary goes into
//! a file of its own, in this format. `event.rs` defines the records, which pack to about two bytes for a regular access.

use crate::sys::Errno;

/// The first word of a file.
pub const MAGIC: u64 = u64::from_le_bytes(*b"FORERUNP");
/// The version of the file, and of the recorder's shared memory.
///
/// Version 2 has no allocations. Version 1 also has no record for a leaf call, and keeps a summary's accesses in its JSON.
pub const VERSION: u64 = 3;
/// How a profile's name ends.
pub const EXTENSION: &str = "forerun";

/// Declares a structure of words with its conversions.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(C)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: u64,)*
        }

        impl $name {
            /// Its size in the file.
            pub const BYTES: usize = size_of::<Self>();

            /// Its form in the file.
            pub fn to_bytes(self) -> [u8; Self::BYTES] {
                let words = [$(self.$field),*];
                core::array::from_fn(|at| words[at / 8].to_le_bytes()[at % 8])
            }

            /// Reads it from its form in the file.
            pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
                let mut words = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
                Self { $($field: words.next().unwrap_or(0),)* }
            }
        }
    };
}

words! {
    /// The start of a file. It is rewritten after each chunk, so a chunk cut short by a kill does not count.
    Header {
        /// [`MAGIC`].
        magic,
        /// [`VERSION`].
        version,
        /// A random number that tells processes apart.
        run,
        /// Whether the process sent records to `forerun record`, and why it stopped writing.
        flags,
        /// Where the last whole chunk ends.
        length,
        /// The checksum of this header with zero here.
        checksum,
    }
}

words! {
    /// The start of a chunk.
    Chunk {
        /// One of the constants in [`chunk`].
        kind,
        /// The ring that it belongs to, numbered within the process.
        thread,
        /// A number whose meaning depends on the kind.
        detail,
        /// How many bytes follow.
        length,
        /// The checksum of this header with zero here, and of the bytes unless they are mapped.
        checksum,
    }
}

words! {
    /// The start of a description chunk. The object's path follows, then JSON.
    Description {
        /// The number of the module's first loop.
        first_loop,
        /// The number of its first site or function.
        first_site,
        /// When the program or library that holds it was written, in nanoseconds since 1970.
        built,
        /// The length of that object's path.
        path_length,
    }
}

words! {
    /// A large allocation or, with a start of zero, all the small ones of one site.
    Allocation {
        /// The site that called the allocator.
        key,
        /// The site that called that function, if it is a wrapper, or zero.
        wrapper,
        /// Likewise, one call further out.
        outer_wrapper,
        /// Its address.
        start,
        /// Its size, or that of the heap in which the site allocated first.
        bytes,
        /// The timed loads that fell in it.
        timed,
        /// Its resident bytes at their most.
        resident,
        /// The bytes that huge pages would have made resident then.
        spanned,
    }
}

/// The kinds of chunk.
pub mod chunk {
    /// A module's loops and sites.
    pub const LOOPS: u64 = 1;
    /// A module's functions, for the call graph.
    pub const FUNCTIONS: u64 = 2;
    /// Encoded records. The detail is the ring's position after the last, or zero if they bypassed it.
    pub const RECORDS: u64 = 3;
    /// What `forerun record` made of the process's records: JSON, then the sampled accesses, packed.
    pub const SUMMARY: u64 = 4;
    /// A list of [`Allocation`](super::Allocation), written at exit. A later one replaces an earlier one.
    pub const ALLOCATIONS: u64 = 5;
    /// A ring and its `Thread`. From this kind on, the last `detail` bytes are mapped by the process.
    pub const RING: u64 = 16;
    /// More nodes of a call tree.
    pub const CALL_NODES: u64 = 17;
    /// More frames of a call stack.
    pub const CALL_FRAMES: u64 = 18;
}

impl Header {
    /// The flag of a process that sent records to `forerun record`.
    pub const LIVE: u64 = 1;
    /// The flags' upper half holds the error number of a failed write.
    const FAILURE_SHIFT: u32 = 32;

    /// Why the process could write no more, so that its later records are lost.
    pub fn failure(self) -> Option<Errno> {
        Some(Errno((self.flags >> Self::FAILURE_SHIFT) as i32)).filter(|error| error.0 != 0)
    }

    /// The header of a file whose process could write no more.
    pub fn with_failure(self, error: Errno) -> Self {
        Self { flags: self.flags | (error.0 as u64) << Self::FAILURE_SHIFT, ..self }
    }

    /// The header with its checksum.
    pub fn sealed(self) -> Self {
        Self { checksum: Checksum::default().with(&Self { checksum: 0, ..self }.to_bytes()).finish(), ..self }
    }
}

impl Chunk {
    /// Whether the process changes its contents in place.
    pub fn is_mapped(self) -> bool {
        self.kind >= chunk::RING
    }

    /// The header with its checksum, given the contents in any number of parts.
    pub fn sealed(self, parts: &[&[u8]]) -> Self {
        let start = Checksum::default().with(&Self { checksum: 0, ..self }.to_bytes());
        Self { checksum: parts.iter().fold(start, |sum, part| sum.with(part)).finish(), ..self }
    }
}

/// Detects damage, not tampering. A change within one word always changes it.
#[derive(Clone, Copy, Default)]
pub struct Checksum {
    sum: u64,
    partial: u64,
    partial_bytes: u32,
}

impl Checksum {
    /// The checksum after more bytes.
    pub fn with(mut self, bytes: &[u8]) -> Self {
        let (head, rest) = bytes.split_at(bytes.len().min((8 - self.partial_bytes as usize) % 8));
        let (words, tail) = rest.as_chunks();
        head.iter().for_each(|&byte| self.add_byte(byte));
        words.iter().for_each(|&word| self.add_word(u64::from_le_bytes(word)));
        tail.iter().for_each(|&byte| self.add_byte(byte));
        self
    }

    /// The result.
    pub fn finish(mut self) -> u64 {
        self.add_word(self.partial);
        self.sum
    }

    fn add_byte(&mut self, byte: u8) {
        self.partial |= u64::from(byte) << (8 * self.partial_bytes);
        self.partial_bytes += 1;
        if self.partial_bytes == 8 {
            self.add_word(self.partial);
            (self.partial, self.partial_bytes) = (0, 0);
        }
    }

    fn add_word(&mut self, word: u64) {
        self.sum = (!self.sum ^ word).wrapping_mul(super::abi::MARK_FACTOR).rotate_left(29);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checksum_ignores_how_bytes_are_split_and_sees_each_bit() {
        let bytes: Vec<u8> = (0..45).collect();
        let whole = Checksum::default().with(&bytes).finish();
        for at in 0..bytes.len() {
            assert_eq!(Checksum::default().with(&bytes[..at]).with(&bytes[at..]).finish(), whole);
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << (at % 8);
            assert_ne!(Checksum::default().with(&damaged).finish(), whole);
        }
    }
}
