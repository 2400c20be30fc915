//! What may stand above the data of a text trace: titles, and a header that names the columns.

use super::columns::{ADDRESS_NAMES, Columns, INSTRUCTION_NAMES, names, positions};
use super::fields::{self, Line, hex_digits, is_access_kind, words};
use super::table::{Split, Table};

/// The most lines of titles and notes above the data.
pub(super) const MAX_TITLES: usize = 30;

/// Whether a line is prose. A mistyped address is not: it must be reported.
pub(super) fn is_title(line: &[u8]) -> bool {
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

/// The table that a line would head, if it names a column of addresses.
fn parse(line: &[u8]) -> Option<Table> {
    let with = |&delimiter: &u8| {
        let names = names(line, delimiter);
        let address = positions(&names, ADDRESS_NAMES).next()?;
        let columns = Columns { address, instruction: positions(&names, INSTRUCTION_NAMES).next() };
        Some(Table::new(Split::Headed { delimiter, header: line.to_vec(), width: names.len() }, columns))
    };
    b"\t;,| ".iter().filter(|delimiter| line.contains(delimiter) || **delimiter == b' ').find_map(with)
}

/// Whether a line is a table's header that has a column of instructions.
pub(super) fn heads_instructions(line: &[u8]) -> bool {
    let is_known = |cell: &[u8]| {
        INSTRUCTION_NAMES.split_whitespace().any(|name| cell.eq_ignore_ascii_case(name.as_bytes()))
    };
    b"\t;,|".iter().any(|delimiter| line.contains(delimiter) && fields::cells(line, *delimiter).any(is_known))
}

/// The table under a header, which may be a comment, and its rows.
pub(super) fn find<'a, 'b>(lines: &'a [Line<'b>], comments: &[Line]) -> Option<(Table, &'a [Line<'b>])> {
    // A title may mention an address too, but only the header has rows under it.
    let fits = |line: &[u8], rows: &'a [Line<'b>]| {
        let table = parse(line)?;
        let is_row = |row: &Line| {
            table.pick(row.1).is_ok_and(|[.., address]| !is_title(address) && !address.is_empty())
        };
        let is_prose = matches!(table.split, Split::Headed { delimiter: b' ', width, .. }
            if rows.first().is_some_and(|row| fields::cells(row.1, b' ').count() != width));
        (!is_prose && rows.iter().take(3).any(is_row)).then_some((table, rows))
    };
    let titles = (0..lines.len().min(MAX_TITLES)).take_while(|&row| is_title(lines[row].1));
    titles.filter_map(|row| fits(lines[row].1, &lines[row + 1..])).last().or_else(|| {
        let rows = &lines[lines.iter().position(|line| !is_title(line.1))?..];
        let above = comments.iter().rfind(|comment| comment.0 < rows[0].0)?;
        fits(above.1.splitn(2, |&byte| byte == b'#').nth(1)?, rows)
    })
}
