//! Reads a text trace a buffer at a time.

use std::io::Read;

use super::buffer::{BUFFER, fill};
use super::detect::{Detected, Layout, detect};
use super::fields::{self, DIGITS};
use super::sink::Sink;
use super::{Fault, Format, Options, Radix, Reading};

/// The layout is told from this much of the text, which is also the longest line.
const HEAD: usize = 8 * BUFFER;
const HEAD_LINES: usize = 10_000;

/// `implied` is the format that the file's name stands for.
pub(super) fn read(
    mut input: impl Read,
    options: &Options,
    implied: Option<Format>,
    announce: &mut dyn FnMut(&Reading),
    sink: &mut Sink,
) -> Result<(), Fault> {
    let mut buffer = vec![0; HEAD + 1];
    let mut reader: Option<Reader> = None;
    let (mut kept, mut lines_done, mut newline) = (0, 0, None);
    loop {
        let wanted = if reader.is_some() { HEAD.min(kept + BUFFER) } else { HEAD };
        let mut filled = kept + fill(&mut input, &mut buffer[kept..wanted])?;
        let is_last = filled < wanted;
        let newline =
            *newline.get_or_insert_with(|| if buffer[..filled].contains(&b'\n') { b'\n' } else { b'\r' });
        if is_last {
            buffer[filled] = newline;
            filled += 1;
        }
        let whole = buffer[..filled].iter().rposition(|&byte| byte == newline).map_or(0, |last| last + 1);
        if whole == 0 && filled == HEAD {
            let cause = "the line is longer than 1 MiB; put each access on a line of its own".into();
            return Err(Fault { line: Some(lines_done + 1), cause });
        }
        let text = &buffer[..whole];
        if reader.is_none() {
            reader = detect_in(text, newline, lines_done, options, implied)?.map(|detected| {
                announce(&detected.reading);
                Reader {
                    layout: detected.layout,
                    first_line: detected.first_line,
                    newline,
                    instruction: None,
                }
            });
        }
        lines_done = match &mut reader {
            Some(reader) => reader.read(text, lines_done, sink)?,
            None => lines_done + text.iter().filter(|&&byte| byte == newline).count() as u64,
        };
        sink.flush()?;
        if is_last {
            return Ok(());
        }
        buffer.copy_within(whole..filled, 0);
        kept = filled - whole;
    }
}

/// Gives none for a text of nothing but idle lines.
fn detect_in(
    text: &[u8],
    newline: u8,
    lines_done: u64,
    options: &Options,
    implied: Option<Format>,
) -> Result<Option<Detected>, Fault> {
    let all = || (lines_done + 1..).zip(text.split(|&byte| byte == newline));
    let lines: Vec<_> = all().filter(|line| !fields::is_idle(line.1)).take(HEAD_LINES).collect();
    let is_comment = |line: &[u8]| fields::is_idle(line) && line.iter().any(u8::is_ascii_alphabetic);
    let comments: Vec<_> = all().take(HEAD_LINES).filter(|line| is_comment(line.1)).collect();
    (!lines.is_empty()).then(|| detect(&lines, &comments, options, implied)).transpose()
}

struct Reader {
    layout: Layout,
    first_line: u64,
    newline: u8,
    /// The instruction that was last named on a line of its own.
    instruction: Option<u64>,
}

impl Reader {
    /// Reads whole lines, and gives the number of the last.
    fn read(&mut self, mut text: &[u8], mut number: u64, sink: &mut Sink) -> Result<u64, Fault> {
        loop {
            if let Layout::Table(table) = &self.layout
                && table.is_plain()
                && number + 1 >= self.first_line
            {
                let out = sink.unlabelled();
                let before = out.len();
                text = match table.address_radix {
                    None => plain_lines::<16>(text, b"0x", out),
                    Some(Radix::Hex) => plain_lines::<16>(text, b"", out),
                    Some(Radix::Decimal) => plain_lines::<10>(text, b"", out),
                };
                number += (out.len() - before) as u64;
            }
            let Some(end) = text.iter().position(|&byte| byte == self.newline) else { return Ok(number) };
            let line = &text[..end];
            (text, number) = (&text[end + 1..], number + 1);
            if number >= self.first_line && !fields::is_idle(line) {
                let read = match &mut self.layout {
                    Layout::Table(table) => table.read(line, sink),
                    Layout::Tool(tool) => tool.read(line, &mut self.instruction, sink),
                };
                read.map_err(|cause| Fault { line: Some(number), cause })?;
            }
        }
    }
}

/// The quick path: takes lines that hold nothing but a number, and gives the rest.
#[inline(always)]
fn plain_lines<'a, const BASE: u8>(mut text: &'a [u8], prefix: &[u8], out: &mut Vec<u64>) -> &'a [u8] {
    let most_digits = if BASE == 16 { 16 } else { 19 };
    while let Some(window) = text.strip_prefix(prefix).and_then(<[u8]>::first_chunk::<21>) {
        let (mut value, mut digits) = (0, 0);
        while digits < most_digits && DIGITS[usize::from(window[digits])] < BASE {
            value = value * u64::from(BASE) + u64::from(DIGITS[usize::from(window[digits])]);
            digits += 1;
        }
        let end = digits + usize::from(window[digits] == b'\r');
        if digits == 0 || window[end] != b'\n' {
            break;
        }
        out.push(value);
        text = &text[prefix.len() + end + 1..];
    }
    text
}
