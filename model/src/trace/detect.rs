//! Tells the layout of a text trace from its first lines. What is ambiguous is refused.

use super::fields::{self, hex_digits, is_access_kind, is_hex, number, quoted, words};
use super::layout::{self, Columns, Layout};
use super::{Fault, Format, Options, Radix};

/// A line, with its number.
pub(super) type Line<'a> = (u64, &'a [u8]);

/// The most lines of titles and notes above the data.
const MAX_TITLES: usize = 30;

/// The names of columns, in lower case without punctuation; the more specific first.
const ADDRESS_NAMES: &str = "dataaddress dataaddr memoryaddress memaddress memaddr effectiveaddress virtualaddress \
    vaddr va ea address addresses addr daddr physicaladdress paddr";
const INSTRUCTION_NAMES: &str = "pc ip rip eip programcounter instructionpointer instructionaddress instructionaddr \
    instraddr instaddr insaddr iaddr instruction insn instr inst ins site stream";

/// In a hex column, at least one number in so many has a letter. Fewer look like typing errors.
const LETTER_RARITY: usize = 20;

fn at(line: &Line, cause: String) -> Fault {
    Fault { line: Some(line.0), cause }
}

/// The layout, and the number of the first line of data.
pub(super) fn detect(lines: &[Line], comments: &[Line], options: &Options) -> Result<(Layout, u64), Fault> {
    let format = options.format.or_else(|| tool_format(lines));
    let first = |test: fn(&[u8]) -> bool| {
        let found = lines.iter().take(MAX_TITLES).find(|line| test(line.1) || !is_title(line.1));
        found.or(lines.first()).map_or(0, |line| line.0)
    };
    match format {
        Some(Format::Lackey) => Ok((
            Layout::Lackey(None),
            first(|line| layout::lackey(line).is_some() || line.starts_with(b"==")),
        )),
        Some(Format::Memtrace) => {
            Ok((Layout::Memtrace(None), first(|line| layout::memtrace(line).is_some())))
        }
        Some(Format::Pinatrace) => Ok((Layout::Pinatrace, first(|line| layout::pinatrace(line).is_some()))),
        _ => columns(lines, comments, options),
    }
}

fn tool_format(lines: &[Line]) -> Option<Format> {
    let share =
        |test: &dyn Fn(&[u8]) -> bool| lines.iter().filter(|line| test(line.1)).count() * 2 >= lines.len();
    let has_header = lines.iter().take(MAX_TITLES).any(|line| header(line.1).is_some());
    let is_labelled = |line: &[u8]| words(line).next().and_then(hex_digits).is_some() && line.contains(&b':');
    if lines.iter().take(MAX_TITLES).any(|line| layout::is_memtrace_title(line.1)) {
        Some(Format::Memtrace)
    } else if has_header {
        None
    } else if share(&|line| layout::lackey(line).is_some() || layout::is_valgrind_note(line)) {
        Some(Format::Lackey)
    } else if share(&|line| is_labelled(line) && layout::pinatrace(line).is_some()) {
        Some(Format::Pinatrace)
    } else if share(&|line| is_labelled(line) && layout::memtrace(line).is_some()) {
        Some(Format::Memtrace)
    } else {
        None
    }
}

/// Whether a line is prose. A mistyped address is not: it must be reported.
fn is_title(line: &[u8]) -> bool {
    let is_number = |word: &[u8]| {
        let strays = word.iter().filter(|byte| !byte.is_ascii_hexdigit()).count();
        let is_date = word.iter().filter(|byte| b"-/.".contains(byte)).count() > 1;
        hex_digits(word).is_some()
            || word == b"(nil)"
            || strays == 0
            || strays * 3 <= word.len() && word.iter().any(u8::is_ascii_digit) && !is_date
    };
    let words: Vec<_> = words(line).filter(|word| !is_access_kind(word)).collect();
    match words[..] {
        [first, ..] if hex_digits(first).is_some() => false,
        _ => !words.iter().all(|word| is_number(word)),
    }
}

fn header(line: &[u8]) -> Option<Columns> {
    let with = |delimiter: u8| {
        let name = |cell: &[u8]| {
            let before_unit = cell.split(|byte| b"([".contains(byte)).next().unwrap_or(cell);
            before_unit
                .iter()
                .filter(|byte| byte.is_ascii_alphanumeric())
                .map(u8::to_ascii_lowercase)
                .collect::<Vec<_>>()
        };
        let names: Vec<_> = fields::cells(line, delimiter).map(name).collect();
        let find = |known: &str| {
            known.split_whitespace().find_map(|known| names.iter().position(|name| name == known.as_bytes()))
        };
        let header = Some((delimiter, line.to_vec()));
        let columns = Columns {
            header,
            width: names.len(),
            instruction: find(INSTRUCTION_NAMES),
            ..list(find(ADDRESS_NAMES)?)
        };
        (line.contains(&delimiter) || delimiter == b' ').then_some(columns)
    };
    b"\t;,| ".iter().find_map(|&delimiter| with(delimiter))
}

/// Whether a line is a table's header that has a column of instructions.
fn heads_instructions(line: &[u8]) -> bool {
    let is_known = |cell: &[u8]| {
        INSTRUCTION_NAMES
            .split_whitespace()
            .any(|name| cell.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
    };
    b"\t;,|".iter().any(|delimiter| line.contains(delimiter) && fields::cells(line, *delimiter).any(is_known))
}

fn list(address: usize) -> Columns {
    let (instruction_radix, address_radix) = (None, None);
    Columns {
        header: None,
        width: address + 1,
        is_numbered: false,
        instruction: None,
        address,
        instruction_radix,
        address_radix,
        last_number: None,
    }
}

fn columns(lines: &[Line], comments: &[Line], options: &Options) -> Result<(Layout, u64), Fault> {
    // A title may mention an address too, but only the header has rows under it.
    let fits = |line: &[u8], rows: &[Line]| {
        let columns = header(line)?;
        let is_row = |row: &Line| {
            columns.pick(row.1).is_ok_and(|[.., address]| !is_title(address) && !address.is_empty())
        };
        let is_prose = columns.header.as_ref()?.0 == b' '
            && rows.first().is_some_and(|row| fields::cells(row.1, b' ').count() != columns.width);
        (!is_prose && rows.iter().take(3).any(is_row)).then_some(columns)
    };
    let headed = (0..lines.len().min(MAX_TITLES)).take_while(|&row| is_title(lines[row].1));
    let headed =
        headed.filter_map(|row| Some((fits(lines[row].1, &lines[row + 1..])?, &lines[row + 1..]))).last();
    let commented = || {
        let rows = &lines[lines.iter().position(|line| !is_title(line.1))?..];
        let above = comments.iter().rfind(|comment| comment.0 < rows[0].0)?;
        Some((fits(above.1.splitn(2, |&byte| byte == b'#').nth(1)?, rows)?, rows))
    };
    let (mut columns, rows) = match (headed.or_else(commented), options.format) {
        (Some(found), None | Some(Format::Csv)) => found,
        (None, Some(Format::Csv)) => {
            return Err("no header names an `address` column; add one, such as `pc,address`".into());
        }
        _ => headless(lines, options.format)?,
    };
    let picked: Vec<_> = rows.iter().filter_map(|row| Some((row, columns.pick(row.1).ok()?))).collect();
    let column = |slot: usize| picked.iter().map(|(row, fields)| (*row, fields[slot])).collect::<Vec<_>>();
    columns.address_radix = options.radix.map_or_else(|| radix(&column(2), None), |radix| Ok(Some(radix)))?;
    // A label only has to stay itself, so nothing about it is ambiguous.
    let is_bare_hex = columns.address_radix == Some(Radix::Hex);
    columns.instruction_radix =
        radix(&column(1), Some(if is_bare_hex { Radix::Hex } else { Radix::Decimal }))
            .unwrap_or(Some(Radix::Hex));
    Ok((Layout::Columns(columns), rows.first().map_or(0, |row| row.0)))
}

fn headless<'a, 'b>(
    lines: &'a [Line<'b>],
    format: Option<Format>,
) -> Result<(Columns, &'a [Line<'b>]), Fault> {
    let data = |line: &Line<'b>| words(line.1).filter(|word| !is_access_kind(word)).collect::<Vec<_>>();
    let is_named_pair = |line: &Line<'b>| matches!(data(line)[..], [name, address] if layout::is_name(name) && hex_digits(address).is_some());
    let has_names = lines.iter().filter(|line| is_named_pair(line)).count() * 2 > lines.len();
    let titles = lines
        .iter()
        .take(MAX_TITLES + 1)
        .position(|line| !is_title(line.1) || has_names && is_named_pair(line));
    let Some(titles) = titles else {
        let cause = |line: &Line| {
            format!(
                "{} and the lines after it hold no addresses in a known format; see --format",
                quoted(line.1)
            )
        };
        return Err(lines.first().map_or("it holds no addresses".into(), |line| at(line, cause(line))));
    };
    if let Some(header) = lines[..titles].last().filter(|line| format.is_none() && heads_instructions(line.1))
    {
        let cause = "names no column that holds addresses; call that one `address`, or pass --format";
        return Err(at(header, format!("{} {cause}", quoted(header.1))));
    }
    let rows = &lines[titles..];
    let width = data(&rows[0]).len();
    let ordinal = |row: &Line<'b>| {
        data(row)
            .first()
            .filter(|word| hex_digits(word).is_none())
            .and_then(|word| number(word.strip_suffix(b".").unwrap_or(word), Some(Radix::Decimal)).ok())
    };
    let ordinals: Vec<_> = rows.iter().filter_map(ordinal).collect();
    let counts_up = ordinals.len() * 2 > rows.len()
        && ordinals.is_sorted_by(|a, b| a < b)
        && (rows.len() > 1 || ordinals[0] < 2);
    let columns = match (format, width) {
        (Some(Format::List), _) | (None, 0 | 1) => list(0),
        (Some(Format::Numbered), _) => Columns { is_numbered: true, ..list(1) },
        (None, 2) if counts_up => Columns { is_numbered: true, ..list(1) },
        (None, 3) if counts_up => Columns { is_numbered: true, instruction: Some(1), ..list(2) },
        (None, 2)
            if rows.iter().all(|row| data(row).get(1).is_some_and(|size| size.len() <= 2))
                && data(&rows[0])[0].len() > 4 =>
        {
            let cause =
                "may be an address and a size; add a header such as `address size`, or pass --format pairs";
            return Err(at(&rows[0], format!("{} {cause}", quoted(rows[0].1))));
        }
        (Some(_), _) | (None, 2) => Columns { instruction: Some(0), ..list(1) },
        (None, _) => {
            let cause = "fields, and no header says which is the address; add one, such as `pc,address,size`";
            return Err(at(&rows[0], format!("{} has {width} {cause}", quoted(rows[0].1))));
        }
    };
    Ok((columns, rows))
}

/// The radix of a column's numbers that have no `0x`; none if the others have it.
fn radix(column: &[(&Line, &[u8])], usual: Option<Radix>) -> Result<Option<Radix>, Fault> {
    if column.iter().any(|(_, field)| hex_digits(field).is_some()) {
        return Ok(None);
    }
    let numbers = || column.iter().filter(|(_, field)| is_hex(field));
    let lettered: Vec<_> = numbers().filter(|(_, field)| !field.iter().all(u8::is_ascii_digit)).collect();
    let padded = numbers().find(|(_, field)| field.len() > 1 && field[0] == b'0');
    let ambiguous = |(line, field): &(&Line, &[u8]), why: &str| {
        Err(at(line, format!("{} {why}; pass --radix 16 or --radix 10", quoted(field))))
    };
    match (&lettered[..], padded) {
        ([only], None) if numbers().count() > LETTER_RARITY => {
            ambiguous(only, "is the only address with a hex letter")
        }
        ([], Some(padded)) if usual.is_none() => {
            ambiguous(padded, "is padded like hex, but no address has a hex letter")
        }
        ([], None) => Ok(Some(usual.unwrap_or(Radix::Decimal))),
        _ => Ok(Some(Radix::Hex)),
    }
}
