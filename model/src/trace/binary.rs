//! The binary formats: raw addresses, and ChampSim's records. Neither has a magic number.

use std::io::Read;

use super::buffer::{BUFFER, fill};
use super::evidence::{PAGE, SEVERAL};
use super::sink::Sink;
use super::{Fault, Format, Reading};

/// A ChampSim record, in little-endian words. The first is the instruction's address, and the second starts
/// with two bytes of 0 or 1: "is a branch" and "is taken". After the registers come the
/// addresses written, and then four addresses read. An unused address is 0.
#[derive(Clone, Copy)]
pub(super) struct Record {
    format: Format,
    words: usize,
    first_store: usize,
    first_load: usize,
}

const LOADS: usize = 4;
const CHAMPSIM: Record = Record { format: Format::Champsim, words: 8, first_store: 2, first_load: 4 };
const CLOUDSUITE: Record = Record { format: Format::Cloudsuite, words: 12, first_store: 3, first_load: 7 };

/// The longest record of an unknown format that is noticed, in words.
const LONGEST_RECORD: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Binary {
    Words,
    Records(Record),
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

impl Binary {
    pub fn of(format: Format) -> Option<Self> {
        [CHAMPSIM, CLOUDSUITE].into_iter().find(|record| record.format == format).map(Self::Records)
    }

    pub fn detect(head: &[u8]) -> Result<Self, Fault> {
        let words: Vec<_> = words(head).collect();
        // Short records of one load each also pass for long ones, but long ones never for short.
        if let Some(record) = [CHAMPSIM, CLOUDSUITE].into_iter().find(|record| record.fits(&words)) {
            return Ok(Self::Records(record));
        }
        let cause = if words.iter().filter(|&&word| is_canonical(word)).count() * 2 < words.len() {
            "it is binary, and its 64-bit words are not like addresses"
        } else if has_small_field(&words) {
            "it is binary, and seems to hold records with other fields than addresses"
        } else {
            return Ok(Self::Words);
        };
        Err(format!("{cause}; convert it to UTF-8 text, or pass --format u64 if each word is an address")
            .into())
    }

    pub fn reading(self) -> Reading {
        match self {
            Self::Words => {
                Reading { format: Format::U64, fields: "each 8 bytes an address, no instruction".into() }
            }
            Self::Records(Record { format, words, .. }) => {
                let fields = format!(
                    "records of {} bytes, with an instruction and the addresses it reads and writes",
                    8 * words
                );
                Reading { format, fields }
            }
        }
    }

    pub fn read(self, mut input: impl Read, sink: &mut Sink) -> Result<(), Fault> {
        let (size, units) = match self {
            Self::Words => (8, "addresses"),
            Self::Records(record) => (8 * record.words, "records"),
        };
        let (mut bytes, mut done) = (vec![0; BUFFER - BUFFER % size], 0);
        loop {
            let filled = fill(&mut input, &mut bytes)?;
            if filled % size != 0 {
                return Err(format!(
                    "its {} bytes are not a whole number of {size}-byte {units}; it is cut short, or of another format (see --format)",
                    done + filled as u64
                )
                .into());
            }
            match self {
                Self::Words => sink.unlabelled().extend(words(&bytes[..filled])),
                Self::Records(record) => {
                    record.read(&words(&bytes[..filled]).collect::<Vec<_>>(), done, sink)?
                }
            }
            done += filled as u64;
            sink.flush()?;
            if filled < bytes.len() {
                return Ok(());
            }
        }
    }
}

fn has_branch_flags(record: &[u64]) -> bool {
    record[1] & 0xfefe == 0
}

impl Record {
    /// Raw addresses a multiple of 64 KiB apart have such flags too, but no zeros between them.
    fn fits(self, words: &[u64]) -> bool {
        let records = || words.chunks_exact(self.words);
        let addresses = || records().flat_map(|record| &record[self.first_store..self.first_load + LOADS]);
        records().len() > 0
            && records().all(has_branch_flags)
            && records().filter(|record| record[0] == 0).count() * 4 < records().len()
            && addresses().filter(|&&address| address == 0).count() * 4 >= addresses().count()
    }

    /// `offset` is where `words` start in the file.
    fn read(self, words: &[u64], offset: u64, sink: &mut Sink) -> Result<(), String> {
        for (record, offset) in words.chunks_exact(self.words).zip((offset..).step_by(8 * self.words)) {
            if !has_branch_flags(record) {
                return Err(format!(
                    "the record at byte {offset} has branch flags other than 0 and 1; it is damaged, or not {} (see --format)",
                    self.format
                ));
            }
            let loads = &record[self.first_load..][..LOADS];
            // An update in place counts once.
            let stores =
                record[self.first_store..self.first_load].iter().filter(|store| !loads.contains(store));
            for &address in loads.iter().chain(stores).filter(|&&address| address != 0) {
                sink.push(record[0], address)?;
            }
        }
        Ok(())
    }
}

/// Whether a word is a user or kernel address of 48 bits. Its top byte may be a tag, but not a character.
fn is_canonical(word: u64) -> bool {
    match word.to_le_bytes() {
        [.., 0, tag] => !tag.is_ascii_graphic(),
        [.., high, top] => high & top == 0xff,
    }
}

/// Whether the words repeat in a pattern with a size or a flag in one place, and an address in another.
fn has_small_field(words: &[u64]) -> bool {
    (2..=LONGEST_RECORD.min(words.len() / SEVERAL)).any(|period| {
        let some_field =
            |test: fn(&u64) -> bool| (0..period).any(|at| words[at..].iter().step_by(period).all(test));
        some_field(|&word| word < PAGE) && some_field(|&word| word >= 1 << 20)
    })
}
