//! Reads a trace a buffer at a time.

use std::io::{self, Read};

/// How much is read at a time: it stays in the second-level cache while it is parsed and fitted.
pub(super) const BUFFER: usize = 1 << 17;

/// Reads until `buffer` is full or the input ends.
pub(super) fn fill(input: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match input.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(more) => filled += more,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
