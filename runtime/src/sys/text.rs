//! Formatting without a heap.

use core::ffi::CStr;
use core::fmt::{self, Write};

/// Up to `N - 1` bytes of text, followed by a zero byte.
pub struct Text<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Text<N> {
    /// No text.
    pub const EMPTY: Self = Self { bytes: [0; N], len: 0 };

    /// Appends as much as fits, and fails if that is not all.
    pub fn push(&mut self, more: &[u8]) -> fmt::Result {
        let fitting = more.len().min(N - 1 - self.len);
        for (place, &byte) in self.bytes[self.len..].iter_mut().zip(&more[..fitting]) {
            // SAFETY: it is a reference. A plain copy would become a `memcpy`, which sanitizers intercept.
            unsafe { core::ptr::write_volatile(place, byte) };
        }
        self.len += fitting;
        self.bytes[self.len] = 0;
        if fitting == more.len() { Ok(()) } else { Err(fmt::Error) }
    }

    /// Keeps the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        self.bytes[self.len] = 0;
    }

    /// The text.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// Replaces the text by what `fill` writes, given the room and returning the length.
    pub(super) fn fill(&mut self, fill: impl FnOnce(&mut [u8]) -> usize) {
        self.len = fill(&mut self.bytes[..N - 1]);
        self.truncate(N - 1);
    }

    /// The text, for a system call.
    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

impl<const N: usize> Write for Text<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes())
    }
}

impl<const N: usize> fmt::Display for Text<N> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bytes().utf8_chunks().try_for_each(|chunk| {
            out.write_str(chunk.valid())?;
            out.write_str(if chunk.invalid().is_empty() { "" } else { "?" })
        })
    }
}

/// Small enough for a signal handler's stack.
const LINE_BYTES: usize = 1024;

/// Prints `forerun: MESSAGE` on standard error in one write, so that threads' lines do not mix.
pub fn warn(message: fmt::Arguments<'_>) {
    super::calls::write_stderr(line_of(message).as_bytes());
}

/// `forerun: MESSAGE`, cut to fit, with its line end.
pub fn line_of(message: fmt::Arguments<'_>) -> Text<LINE_BYTES> {
    let mut line = Text::<LINE_BYTES>::EMPTY;
    let _ = write!(line, "forerun: {message}");
    line.truncate(LINE_BYTES - 2);
    let _ = line.push(b"\n");
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_does_not_fit_is_cut_and_reported() {
        let mut text = Text::<6>::EMPTY;
        assert!(text.push(b"a\xffc").is_ok());
        assert!(text.push(b"defg").is_err());
        assert_eq!(text.to_string(), "a?cde");
        text.truncate(1);
        assert_eq!(text.as_c_str(), c"a");
    }
}
