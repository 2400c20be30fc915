//! From a file's bytes to its content: compression, text encodings, raw words.

use std::io::{self, BufRead, BufReader, Read};

use flate2::read::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::sink::Sink;
use super::{Fault, Format};

/// How much is read at a time: it stays in the second-level cache while it is parsed and fitted.
pub(super) const BUFFER: usize = 1 << 17;

/// So many bytes of addresses always hold one that text does not.
const SNIFFED: u64 = 4096;

const FOREIGN: [(&[u8], &str); 4] = [
    (b"\xfd7zXZ\0", "xz -dc"),
    (b"BZh91AY", "bzip2 -dc"),
    (b"PK\x03\x04", "unzip -p"),
    (b"\x04\x22\x4d\x18", "lz4 -dc"),
];

type Input<'a> = Box<dyn Read + 'a>;

pub(super) enum Content<'a> {
    Words(Input<'a>),
    /// UTF-8, or some other superset of ASCII.
    Text(Input<'a>),
}

fn peek<'a>(mut input: impl Read + 'a) -> io::Result<(Vec<u8>, Input<'a>)> {
    let mut head = Vec::new();
    input.by_ref().take(SNIFFED).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(io::Cursor::new(head).chain(input))))
}

pub(super) fn open<'a>(
    input: impl Read + 'a,
    name: &str,
    format: Option<Format>,
) -> Result<Content<'a>, Fault> {
    let name = name.to_ascii_lowercase();
    let (head, input) = peek(input)?;
    let (head, input) = match head[..] {
        // The first address may look like anything.
        _ if name.ends_with(".u64") => (head, input),
        [0x1f, 0x8b, 8, ..] => peek(Decoded("gzip", MultiGzDecoder::new(input)))?,
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => peek(Decoded(
            "zstd",
            Zstd { input: BufReader::new(input), frame: FrameDecoder::new(), is_open: false },
        ))?,
        _ => (head, input),
    };
    if format == Some(Format::U64)
        || format.is_none() && [".u64", ".u64.gz", ".u64.zst"].iter().any(|end| name.ends_with(end))
    {
        return Ok(Content::Words(input));
    }
    if let Some((_, command)) = FOREIGN.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(format!("only gzip and zstd are unpacked; try `{command} FILE | forerun model -`").into());
    }
    if head.starts_with(b"\x7fELF") {
        return Err(
            "this is a program; trace it first, as with `valgrind --tool=lackey --trace-mem=yes`".into()
        );
    }
    if let Some(low) = utf16_low_byte(&head) {
        return Ok(Content::Text(Box::new(Utf16 { input: BufReader::new(input), low })));
    }
    // A stray control character in a text is an error to report, not a sign of raw words.
    let controls = head.iter().filter(|&&byte| is_control(byte)).count();
    Ok(if format.is_none() && controls * 20 > head.len() {
        Content::Words(input)
    } else {
        Content::Text(input)
    })
}

fn is_control(byte: u8) -> bool {
    byte < b' ' && !b"\t\n\r\x0c\x1a\x1b".contains(&byte)
}

/// Which byte of each pair holds the ASCII, if this is UTF-16, as PowerShell writes it.
fn utf16_low_byte(head: &[u8]) -> Option<usize> {
    (0..2).find(|&low| {
        let ascii = head
            .chunks_exact(2)
            .filter(|unit| unit[1 - low] == 0 && unit[low].is_ascii() && !is_control(unit[low]));
        head.len() >= 4 && (ascii.count() + 1) * 20 > head.len() * 9
    })
}

struct Utf16<R> {
    input: R,
    low: usize,
}

impl<R: BufRead> Read for Utf16<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        for (done, byte) in out.iter_mut().enumerate() {
            if self.input.fill_buf()?.is_empty() {
                return Ok(done);
            }
            let mut unit = [0; 2];
            self.input.read_exact(&mut unit)?;
            *byte = match u16::from_le_bytes([unit[self.low], unit[1 - self.low]]) {
                0xfeff | 0xa0 => b' ',
                unit => u8::try_from(unit).ok().filter(u8::is_ascii).unwrap_or(b'?'),
            };
        }
        Ok(out.len())
    }
}

/// Says which decoder an error came from.
struct Decoded<R>(&'static str, R);

impl<R: Read> Read for Decoded<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let explain =
            |error| format!("its {} data is damaged or cut short ({error}); copy or record it again", self.0);
        self.1.read(out).map_err(|error| io::Error::new(error.kind(), explain(error)))
    }
}

/// All frames of a zstd file, with their checksums checked.
struct Zstd<R> {
    input: R,
    frame: FrameDecoder,
    is_open: bool,
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while !self.is_open || self.frame.can_collect() == 0 {
            if self.is_open && !self.frame.is_finished() {
                self.frame
                    .decode_blocks(&mut self.input, BlockDecodingStrategy::UptoBytes(BUFFER))
                    .map_err(io::Error::other)?;
                continue;
            }
            let stored = self.frame.get_checksum_from_data().filter(|_| self.is_open);
            if stored.is_some() && stored != self.frame.get_calculated_checksum() {
                return Err(io::Error::other("wrong checksum"));
            }
            if self.input.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.is_open = match self.frame.reset(&mut self.input) {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => {
                    io::copy(&mut self.input.by_ref().take(length.into()), &mut io::sink())?;
                    false
                }
                other => other.map(|()| true).map_err(io::Error::other)?,
            };
        }
        self.frame.read(out)
    }
}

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

pub(super) fn read_words(mut input: impl Read, sink: &mut Sink) -> Result<(), Fault> {
    let (mut bytes, mut total) = (vec![0; BUFFER], 0);
    loop {
        let filled = fill(&mut input, &mut bytes)?;
        total += filled as u64;
        let (words, rest) = bytes[..filled].as_chunks();
        if !rest.is_empty() {
            return Err(format!(
                "its {total} bytes are not a whole number of 8-byte addresses; it is cut short, or not a raw trace (see --format)"
            )
            .into());
        }
        sink.unlabelled().extend(words.iter().copied().map(u64::from_le_bytes));
        sink.flush()?;
        if filled < BUFFER {
            return Ok(());
        }
    }
}
