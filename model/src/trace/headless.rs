//! Tells the columns of a table that has no header. Where the values allow two readings, it is refused.
//!
//! | A file in which | May be |
//! |---|---|
//! | the first column is more like data than the second: more varied, better aligned, higher, with longer steps | instruction and address, or the reverse |
//! | the second column is small, or rises like a clock | pairs, or an address with a size or a time |
//! | the first column is decimal, and rises with repeats | pairs, or a time and an address |
//! | the first column has different decimal numbers, some below 4,096, and a space follows | numbered sites, Ramulator's counts or Dinero's labels |
//!
//! Write-backs on some lines identify a Ramulator trace. Small numbers before addresses with `0x` are taken for sites if
//! each one's addresses lie clearly closer together than the whole trace's. Likewise refused, elsewhere, are a gem5 trace
//! whose last two fields are equally like a clock, and binary words that are not like addresses or have a small field at a
//! fixed period.

use super::evidence::{Column, PAGE, SEVERAL};
use super::fields::{self, Line, hex_digits, is_access_kind, is_name, is_number, quoted, words};
use super::header::{self, MAX_TITLES, is_title};
use super::recognise::matching;
use super::table::{FirstField, Split, Table};
use super::{Columns, Fault, Format, ambiguous, choice, tools};

fn data<'a>(line: &Line<'a>) -> Vec<&'a [u8]> {
    words(line.1).filter(|word| !is_access_kind(word)).collect()
}

fn column(rows: &[Line], at: usize) -> Column {
    Column::new(rows.iter().filter_map(|row| data(row).get(at).copied()))
}

/// The option that takes these columns of `row`.
fn option(row: &Line, instruction: Option<usize>, address: usize) -> String {
    let place = |column| fields::position_among_words(row.1, column);
    let mut names = vec!["_"; place(address.max(instruction.unwrap_or(0))) + 1];
    names[place(address)] = "address";
    if let Some(instruction) = instruction {
        names[place(instruction)] = "pc";
    }
    format!("--columns {}", names.join(","))
}

/// The table whose columns the caller has named, and its rows.
pub(super) fn named<'a, 'b>(
    lines: &'a [Line<'b>],
    columns: Columns,
) -> Result<(Table, &'a [Line<'b>]), Fault> {
    let fitting = |line: &Line| {
        let delimiters = b"\t;,|".iter().copied().filter(|by| line.1.contains(by)).map(Some).chain([None]);
        let mut tables = delimiters.map(|delimiter| Table::new(Split::Named { delimiter }, columns));
        tables.find(|table| table.pick(line.1).is_ok_and(|[.., address]| is_number(address)))
    };
    // A title may have a number where the rows have their address, but it has not their shape.
    let shape = |line: &Line| words(line.1).take(columns.address + 1).map(is_number).collect::<Vec<_>>();
    let usual = shape(&lines[lines.len() / 2]);
    let is_row = |line: &Line| !is_title(line.1) || fitting(line).is_some() && shape(line) == usual;
    let rows = &lines[lines.iter().take(MAX_TITLES + 1).position(is_row).unwrap_or(0)..];
    let cause =
        || format!("{} has no address in field {}; mend --columns", quoted(rows[0].1), columns.address + 1);
    Ok((fitting(&rows[0]).ok_or_else(|| Fault::at(&rows[0], cause()))?, rows))
}

/// The table and its rows. `format` is none, or that of a list, numbered lines or pairs.
pub(super) fn infer<'a, 'b>(
    lines: &'a [Line<'b>],
    format: Option<Format>,
) -> Result<(Table, &'a [Line<'b>]), Fault> {
    let rows = below_titles(lines, format)?;
    let table = |instruction, address: usize, first_field| Table {
        first_field,
        ..Table::new(Split::Bare { width: address + 1 }, Columns { instruction, address })
    };
    let table = match (format, data(&rows[0]).len()) {
        (Some(Format::List), _) | (None, 0 | 1) => table(None, 0, FirstField::Any),
        (Some(Format::Numbered), _) => table(None, 1, FirstField::Rises(None)),
        (Some(_), _) => table(Some(0), 1, FirstField::Any),
        (None, 2) if counts_up(rows) => {
            check_numbered(rows)?;
            table(None, 1, FirstField::Rises(None))
        }
        (None, 3) if counts_up(rows) => {
            check_numbered(rows)?;
            check_pairs(rows, 1)?;
            table(Some(1), 2, FirstField::Rises(None))
        }
        (None, 2) => {
            let first_field = check_labels(rows)?;
            check_pairs(rows, 0)?;
            table(Some(0), 1, first_field)
        }
        (None, width) => {
            let mut ways = simulators(rows);
            ways.push("--columns with a name for each field, such as `--columns pc,address,size`");
            let cause =
                format!("has {width} fields, and no header says which is the address; {}", choice(&ways));
            return Err(Fault::at(&rows[0], format!("{} {cause}", quoted(rows[0].1))));
        }
    };
    Ok((table, rows))
}

fn below_titles<'a, 'b>(lines: &'a [Line<'b>], format: Option<Format>) -> Result<&'a [Line<'b>], Fault> {
    let is_named_pair = |line: &Line| matches!(data(line)[..], [name, address] if is_name(name) && hex_digits(address).is_some());
    let has_names = lines.iter().filter(|line| is_named_pair(line)).count() * 2 > lines.len();
    let is_row = |line: &Line| !is_title(line.1) || has_names && is_named_pair(line);
    let Some(titles) = lines.iter().take(MAX_TITLES + 1).position(is_row) else {
        let cause = "and the lines after it hold no addresses in a known format; see --format and --columns";
        return Err(Fault::at(&lines[0], format!("{} {cause}", quoted(lines[0].1))));
    };
    match lines[..titles].last() {
        Some(header) if format.is_none() && header::heads_instructions(header.1) => {
            let cause = "names no column that holds addresses; call that one `address`, or pass --columns";
            Err(Fault::at(header, format!("{} {cause}", quoted(header.1))))
        }
        _ => Ok(&lines[titles..]),
    }
}

fn counts_up(rows: &[Line]) -> bool {
    let ordinal = |row| {
        data(row).first().filter(|word| hex_digits(word).is_none()).and_then(|word| fields::ordinal(word))
    };
    let ordinals: Vec<_> = rows.iter().filter_map(ordinal).collect();
    ordinals.len() * 2 > rows.len()
        && ordinals.is_sorted_by(|a, b| a < b)
        && (rows.len() > 1 || ordinals[0] < 2)
}

/// A sweep through an array rises as line numbers and times do.
fn check_numbered(rows: &[Line]) -> Result<(), Fault> {
    let (first, second) = (column(rows, 0), column(rows, 1));
    let has_gaps = first.values.windows(2).any(|pair| pair[0].abs_diff(pair[1]) > 1);
    let is_address = first.starts_above(&second) && (has_gaps || second.is_small() && !first.is_small())
        || first.is_alone_aligned(&second);
    if is_address
        && !second.has_prefix
        && (second.is_clock() || second.is_small() || first.is_data_beside(&second))
    {
        let last = data(&rows[0]).len() - 1;
        let ways = [
            format!("{} if the first number is a time", option(&rows[0], (last > 1).then_some(1), last)),
            format!("{} if it is the address", option(&rows[0], None, 0)),
        ];
        return Err(ambiguous(&rows[0], &[&ways[0], &ways[1], "--format perf for perf script"]));
    }
    Ok(())
}

/// Refuses unless the columns from `at` are more like an instruction and an address than like anything else.
fn check_pairs(rows: &[Line], at: usize) -> Result<(), Fault> {
    let (first, second) = (column(rows, at), column(rows, at + 1));
    let way = |instruction, address, what| format!("{} for {what}", option(&rows[0], instruction, address));
    let has_sizes = rows.iter().all(|row| data(row).get(at + 1).is_some_and(|size| size.len() <= 2))
        && data(&rows[0])[at].len() > 4;
    let is_timed = second.is_time_of(&first) || second.is_clock() && first.variety() * 2 > rows.len();
    let has_times =
        is_timed && (first.variety() > 2 && first.starts_above(&second) || first.is_alone_aligned(&second));
    let rival =
        if has_sizes || has_times || first.is_data_beside(&second) && second.is_small() && !second.is_hex {
            way(None, at, "an address and a size or a time")
        } else if first.is_data_beside(&second) {
            let swapped = way(Some(at + 1), at, "an address and an instruction");
            if at == 0 && !first.has_prefix {
                format!("--format perf for perf script, {swapped}")
            } else {
                swapped
            }
        } else if first.is_clock() && first.variety() >= SEVERAL {
            way(None, at + 1, "a time and an address")
        } else {
            return Ok(());
        };
    let what = "an instruction and an address";
    let pairs = if at == 0 { format!("--format pairs for {what}") } else { way(Some(at), at + 1, what) };
    Err(ambiguous(&rows[0], &[&rival, &pairs]))
}

/// The options for those simulators whose traces start each line with a small number, as these rows do.
fn simulators(rows: &[Line]) -> Vec<&'static str> {
    let (labels, addresses) = (column(rows, 0), column(rows, 1));
    let is_spaced =
        |line: &[u8]| !line.iter().take_while(|&&byte| byte != b'#').any(|byte| b",;:|".contains(byte));
    let fits = |tool| matching(tool, rows, is_spaced).is_some();
    let mut ways = Vec::new();
    if !labels.is_hex && labels.values.iter().any(|&label| label < PAGE) {
        if (addresses.has_prefix || !addresses.is_hex) && fits(&tools::RAMULATOR_CPU) {
            ways.push("--format ramulator-cpu if the first number counts instructions");
        }
        if labels.values.iter().all(|&label| label <= 5) && fits(&tools::DINERO) {
            ways.push("--format dinero if the first number is the kind of access");
        }
    }
    ways
}

/// A small first number may be a site's, or Ramulator's count, or Dinero's label.
fn check_labels(rows: &[Line]) -> Result<FirstField, Fault> {
    let mut ways = simulators(rows);
    let (labels, addresses) = (column(rows, 0), column(rows, 1));
    // Both simulators accept `0x`, but neither documents it, so there the values may decide.
    if ways.is_empty() || addresses.has_prefix && (labels.variety() == 1 || labels.separates(&addresses)) {
        return Ok(FirstField::Any);
    }
    ways.push("--format pairs if it names the instruction");
    if labels.variety() > 1 {
        return Err(ambiguous(&rows[0], &ways));
    }
    let otherwise = format!("starts with another number than the lines above; {}", choice(&ways));
    Ok(FirstField::Stays { value: data(&rows[0])[0].to_vec(), otherwise })
}
