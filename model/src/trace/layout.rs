//! What one line of each text format means.

use super::Radix;
use super::fields::{self, is_access_kind, number, quoted, words};
use super::sink::Sink;

/// Where the fields of a table or list are.
pub(super) struct Columns {
    /// With a header: the delimiter, and the header itself, which joined files repeat.
    pub header: Option<(u8, Vec<u8>)>,
    pub width: usize,
    /// The first column counts lines.
    pub is_numbered: bool,
    pub instruction: Option<usize>,
    pub address: usize,
    pub instruction_radix: Option<Radix>,
    pub address_radix: Option<Radix>,
    pub last_number: Option<u64>,
}

pub(super) enum Layout {
    Columns(Columns),
    Pinatrace,
    /// These two name an instruction on one line and its accesses on the next.
    Lackey(Option<u64>),
    Memtrace(Option<u64>),
}

const HEX: Option<Radix> = Some(Radix::Hex);

impl Columns {
    /// The first field, the instruction and the address of a row.
    pub fn pick<'a>(&self, line: &'a [u8]) -> Result<[&'a [u8]; 3], String> {
        let (mut picked, mut width) = ([&line[..0]; 3], 0);
        let mut visit = |field: &'a [u8]| {
            for (slot, column) in picked.iter_mut().zip([Some(0), self.instruction, Some(self.address)]) {
                if column == Some(width) {
                    *slot = field;
                }
            }
            width += 1;
        };
        match &self.header {
            Some((delimiter, _)) => fields::cells(line, *delimiter)
                .take_while(|cell| !cell.starts_with(b"# "))
                .for_each(&mut visit),
            None => words(line).filter(|word| word.len() > 5 || !is_access_kind(word)).for_each(&mut visit),
        }
        let is_whole = match &self.header {
            // Extra cells would mean that a delimiter is part of a value, unless they are empty.
            Some((delimiter, _)) if width > self.width => fields::cells(line, *delimiter)
                .skip(self.width)
                .take_while(|cell| !cell.starts_with(b"#"))
                .all(<[u8]>::is_empty),
            Some(_) => width > self.address.max(self.instruction.unwrap_or(0)),
            None => width == self.width,
        };
        if !is_whole {
            return Err(format!(
                "{} has {width} fields where {} were expected; mend or remove the line",
                quoted(line),
                self.width
            ));
        }
        Ok(picked.map(|field| {
            field.windows(2).position(|pair| pair == b" #").map_or(field, |end| field[..end].trim_ascii())
        }))
    }

    fn read(&mut self, line: &[u8], sink: &mut Sink) -> Result<(), String> {
        let [first, instruction, address] = self.pick(line)?;
        let address = match (number(address, self.address_radix), &self.header) {
            (Err(_), Some((_, header))) if words(line).eq(words(header)) => return Ok(()),
            (Err(_), _) if address.is_empty() => {
                return Err(format!("{} has no address; mend or remove the line", quoted(line)));
            }
            (address, _) => address?,
        };
        if self.is_numbered {
            let now = number(first.strip_suffix(b".").unwrap_or(first), Some(Radix::Decimal)).ok();
            if now <= self.last_number {
                return Err(format!(
                    "line number {} does not rise; if it is an instruction, pass --format pairs",
                    quoted(first)
                ));
            }
            self.last_number = now;
        }
        match self.instruction.map(|_| number(instruction, self.instruction_radix)) {
            None => sink.unlabelled().push(address),
            Some(Ok(instruction)) => sink.push(instruction, address),
            Some(Err(_)) if is_name(instruction) => sink.push_named(instruction, address),
            Some(Err(_)) if instruction.is_empty() => {
                return Err(format!("{} has no instruction; mend or remove the line", quoted(line)));
            }
            Some(Err(cause)) => return Err(cause),
        }
        Ok(())
    }
}

/// Whether a field is a symbol or a place in a source file, and no mistyped number.
pub(super) fn is_name(field: &[u8]) -> bool {
    field.first().is_some_and(|first| first.is_ascii_alphabetic() || b"_./".contains(first))
}

impl Layout {
    /// The radix of bare numbers, if each line is just an address.
    pub fn plain_radix(&self) -> Option<Option<Radix>> {
        match self {
            Self::Columns(columns) if columns.width == 1 => Some(columns.address_radix),
            _ => None,
        }
    }

    /// Reads a line that is not idle.
    pub fn read(&mut self, line: &[u8], sink: &mut Sink) -> Result<(), String> {
        let (expected, access) = match self {
            Self::Columns(columns) => return columns.read(line, sink),
            Self::Pinatrace => ("`INSTRUCTION: R ADDRESS`, as pinatrace writes", pinatrace(line)),
            Self::Lackey(_) if is_valgrind_note(line) => return Ok(()),
            Self::Lackey(current) => (
                "`I ADDRESS,SIZE` or `L ADDRESS,SIZE`, as lackey writes; valgrind's --log-file keeps the program's output out",
                follow(current, lackey(line))?,
            ),
            Self::Memtrace(_) if is_memtrace_title(line) => return Ok(()),
            Self::Memtrace(current) => {
                ("`ADDRESS: SIZE, KIND`, as memtrace_simple writes", follow(current, memtrace(line))?)
            }
        };
        match access.ok_or_else(|| format!("{} is not {expected}", quoted(line)))? {
            Access::Instruction => {}
            Access::Data(None, address) => sink.unlabelled().push(number(address, HEX)?),
            Access::Data(Some(instruction), address) => sink.push(instruction, number(address, HEX)?),
        }
        Ok(())
    }
}

pub(super) enum Access<'a> {
    Instruction,
    Data(Option<u64>, &'a [u8]),
}

/// Gives a data line to the instruction named last.
fn follow<'a>(
    current: &mut Option<u64>,
    line: Option<(bool, &'a [u8])>,
) -> Result<Option<Access<'a>>, String> {
    Ok(match line {
        Some((true, address)) => Some(Access::Data(*current, address)),
        Some((false, address)) => {
            *current = Some(number(address, HEX)?);
            Some(Access::Instruction)
        }
        None => None,
    })
}

fn is_size(field: &[u8]) -> bool {
    field.iter().all(u8::is_ascii_digit)
}

/// Some builds of the tool add the size and the value.
pub(super) fn pinatrace(line: &[u8]) -> Option<Access<'_>> {
    let mut words = words(line);
    let (instruction, kind, address) = (words.next()?, words.next()?, words.next()?);
    is_access_kind(kind).then_some(Access::Data(Some(number(instruction, HEX).ok()?), address))
}

/// Whether the line is a data access, and its address.
pub(super) fn lackey(line: &[u8]) -> Option<(bool, &[u8])> {
    let mut words = words(line);
    let (kind, address) = (words.next()?, words.next()?);
    let is_data = match kind {
        b"I" | b"i" => false,
        b"L" | b"S" | b"M" | b"l" | b"s" | b"m" => true,
        _ => return None,
    };
    (is_size(words.next()?) && words.next().is_none()).then_some((is_data, address))
}

/// Valgrind's own messages, and the superblocks that lackey may list.
pub(super) fn is_valgrind_note(line: &[u8]) -> bool {
    matches!(
        line.trim_ascii_start(),
        [b'=', b'=', ..] | [b'-', b'-', ..] | [b'*', b'*', ..] | [b'S', b'B', b' ', ..]
    )
}

/// Whether the line is a data access, and its address.
pub(super) fn memtrace(line: &[u8]) -> Option<(bool, &[u8])> {
    let mut words = words(line);
    let (address, size, kind) = (words.next()?, words.next()?, words.next()?);
    (fields::is_hex(fields::hex_digits(address).unwrap_or(address)) && is_size(size) && !is_size(kind))
        .then_some((matches!(kind, b"r" | b"w" | b"R" | b"W"), address))
}

pub(super) fn is_memtrace_title(line: &[u8]) -> bool {
    line.contains(&b'<')
        && words(line).take(3).map(<[u8]>::to_ascii_lowercase).eq([&b"format"[..], b"<data", b"address>"])
}
