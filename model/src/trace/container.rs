//! From a file's bytes to its content: unpacks it, and tells text from binary.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use lzma_rust2::XzReader;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::binary::Binary;
use super::buffer::BUFFER;
use super::{Fault, Format, Options, foreign};

/// So many bytes of addresses always hold one that text does not, and dozens of any binary records.
const SNIFFED: u64 = 4096;

/// The memory that an xz file may ask for. `xz -9` needs a quarter of it.
const XZ_KIB: u32 = 260 << 10;

type Input<'a> = Box<dyn Read + 'a>;

pub(super) enum Content<'a> {
    Binary(Input<'a>, Binary),
    /// UTF-8, or some other superset of ASCII, and the format that the file's name stands for.
    Text(Input<'a>, Option<Format>),
}

fn peek<'a>(mut input: impl Read + 'a) -> io::Result<(Vec<u8>, Input<'a>)> {
    let mut head = Vec::new();
    input.by_ref().take(SNIFFED).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(io::Cursor::new(head).chain(input))))
}

pub(super) fn open<'a>(input: impl Read + 'a, name: &str, options: &Options) -> Result<Content<'a>, Fault> {
    let name = name.to_ascii_lowercase();
    let (head, input) = peek(input)?;
    let (head, input) = match head[..] {
        // The first address may look like anything.
        _ if name.ends_with(".u64") => (head, input),
        [0x1f, 0x8b, 8, ..] => peek(Decoded("gzip", MultiGzDecoder::new(input)))?,
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            peek(Decoded("xz", XzReader::new_mem_limit(BufReader::new(input), true, XZ_KIB)))?
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => peek(Decoded(
            "zstd",
            Zstd { input: BufReader::new(input), frame: FrameDecoder::new(), is_open: false },
        ))?,
        _ => (head, input),
    };
    let implied = match name.rsplit('.').find(|part| !["gz", "xz", "zst"].contains(part)) {
        Some("u64") => Some(Format::U64),
        Some("din" | "xdin") => Some(Format::Dinero),
        _ => None,
    };
    let format = if options.columns.is_some() { Some(Format::Csv) } else { options.format };
    if format.or(implied) == Some(Format::U64) {
        return Ok(Content::Binary(input, Binary::Words));
    }
    let is_text = is_text(&head)?;
    if let Some(remedy) = foreign::remedy(&head, &name, is_text) {
        return Err(remedy.into());
    }
    Ok(match format.map(Binary::of) {
        Some(Some(binary)) => Content::Binary(input, binary),
        None if !is_text => Content::Binary(input, Binary::detect(&head)?),
        _ => Content::Text(Box::new(DecodeReaderBytes::new(input)), implied),
    })
}

/// A stray control character in a text is an error to report, not a sign of a binary file.
fn is_text(head: &[u8]) -> io::Result<bool> {
    let mut text = Vec::new();
    DecodeReaderBytes::new(head).read_to_end(&mut text)?;
    let controls = text.iter().filter(|&&byte| byte < b' ' && !b"\t\n\r\x0c\x1a\x1b".contains(&byte)).count();
    Ok(controls * 20 <= text.len())
}

/// Says which decoder an error came from.
struct Decoded<R>(&'static str, R);

impl<R: Read> Read for Decoded<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let tool = self.0;
        let explain = |error: io::Error| match error.kind() {
            io::ErrorKind::OutOfMemory => {
                format!(
                    "its {tool} data takes too much memory to unpack; try `{tool} -dc FILE | forerun model -`"
                )
            }
            _ => format!("its {tool} data is damaged or cut short ({error}); copy or record it again"),
        };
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
