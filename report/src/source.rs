//! Finds the source text at a site, and doubts it when the file has changed.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use forerun_profile::program::Location;

use crate::words::printable;

/// The lines shown on each side of a site's own.
const CONTEXT: usize = 2;
/// No larger file is source that people read.
const LARGEST_FILE: u64 = 64 << 20;
/// The bytes shown on each side of the column, for the sake of generated code.
const REACH: usize = 120;
const ARROWS: [&[u8]; 2] = [b"->", b"."];
const STORES: [&str; 13] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"];
/// A checkout writes the plan and the sources within about this time, in any order.
const CHECKOUT: Duration = Duration::from_secs(2);

/// A site's line and its neighbours.
pub struct Excerpt {
    pub lines: Vec<Line>,
    /// Whether the file was modified after training.
    pub doubtful: bool,
}

/// One line, in three parts. The middle one is the expression at the site's column, and empty in other lines.
pub struct Line {
    pub number: usize,
    pub is_site: bool,
    pub before: String,
    pub word: String,
    pub after: String,
}

struct File {
    lines: Vec<Vec<u8>>,
    modified_since: bool,
}

/// Reads each source file once.
pub struct Sources {
    /// Where relative paths start, if the compiler's folder is unknown or gone.
    folders: Vec<PathBuf>,
    trained: Option<SystemTime>,
    files: HashMap<(String, String), Option<File>>,
    pub missing: BTreeSet<String>,
    pub changed: BTreeSet<String>,
}

impl Sources {
    pub fn new(folders: Vec<PathBuf>, trained: Option<SystemTime>) -> Self {
        Self { folders, trained, files: HashMap::new(), missing: BTreeSet::new(), changed: BTreeSet::new() }
    }

    /// The text at a location, or why there is none. That of a call takes in its arguments.
    pub fn excerpt(
        &mut self,
        compiled_in: &str,
        location: &Location,
        is_call: bool,
    ) -> Result<Excerpt, &'static str> {
        if location.line == 0 || location.file.is_empty() {
            return Err("The compiler kept no line for this access.");
        }
        let file = self.files.entry((compiled_in.into(), location.file.clone())).or_insert_with(|| {
            let folders =
                [Path::new(compiled_in)].into_iter().chain(self.folders.iter().map(PathBuf::as_path));
            let (path, name) = (Path::new(&location.file), printable(&location.file));
            // A build in a folder of its own names its sources `../src/x.c`.
            let from_root: PathBuf = path.iter().skip_while(|part| *part == "..").collect();
            // Of an absolute path, clang keeps only what follows the folders that it shares with its working folder.
            let above = folders.clone().flat_map(Path::ancestors).map(|folder| folder.join(path));
            let mut paths =
                folders.flat_map(|folder| [folder.join(path), folder.join(&from_root)]).chain(above);
            let file = paths.find_map(|path| read(&path, self.trained));
            self.missing.extend(file.is_none().then_some(name));
            file
        });
        let file = file.as_ref().ok_or("The source file was not found.")?;
        let excerpt = file.excerpt(location.line as usize, location.column as usize, is_call);
        if excerpt.is_none() || file.modified_since {
            self.changed.insert(printable(&location.file));
        }
        excerpt.ok_or("The source file has changed, and has no such place now.")
    }
}

fn read(path: &Path, trained: Option<SystemTime>) -> Option<File> {
    let metadata = fs::metadata(path).ok().filter(|it| it.is_file() && it.len() <= LARGEST_FILE)?;
    let bytes = fs::read(path).ok()?;
    let lines = bytes.split_inclusive(|&byte| byte == b'\n').map(|line| line.trim_ascii_end().to_vec());
    let later = trained.and_then(|trained| metadata.modified().ok()?.duration_since(trained).ok());
    Some(File { lines: lines.collect(), modified_since: later.is_some_and(|later| later > CHECKOUT) })
}

impl File {
    fn excerpt(&self, line: usize, column: usize, is_call: bool) -> Option<Excerpt> {
        self.lines.get(line - 1).filter(|text| column.max(1) <= text.len())?;
        let numbers = line.saturating_sub(CONTEXT).max(1)..=(line + CONTEXT).min(self.lines.len());
        let lines = numbers.map(|number| {
            let is_site = number == line;
            Line::new(
                number,
                is_site,
                &self.lines[number - 1],
                column.checked_sub(1).filter(|_| is_site),
                is_call,
            )
        });
        Some(Excerpt { lines: lines.collect(), doubtful: self.modified_since })
    }
}

impl Line {
    /// `column` counts bytes from zero.
    fn new(number: usize, is_site: bool, text: &[u8], column: Option<usize>, is_call: bool) -> Self {
        let Range { start, end } = column.map_or(0..0, |column| expression(text, column, is_call));
        let (first, last) = (start.saturating_sub(REACH), text.len().min(end + REACH));
        let shown = |bytes: &[u8]| printable(&String::from_utf8_lossy(bytes));
        let cut = |is_cut: bool| if is_cut { "..." } else { "" };
        Self {
            number,
            is_site,
            before: format!("{}{}", cut(first > 0), shown(&text[first..start])),
            word: shown(&text[start..end]),
            after: shown(&text[end..last]) + cut(last < text.len()),
        }
    }
}

fn in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The access that clang points at: `p->next` at its member, `a[i]` and `*p` at their first byte, and
/// a store, or the address `p + 1` of merged loads, at its operator. It is a guess from the text alone, and at least one byte.
fn expression(text: &[u8], column: usize, is_call: bool) -> Range<usize> {
    let limits = column.saturating_sub(REACH)..text.len().min(column + REACH);
    let opens = |at: usize| isize::from(b"[(".contains(&text[at])) - isize::from(b"])".contains(&text[at]));
    // The other end of the bracket that `places` begins with.
    let partner = |places: &mut dyn Iterator<Item = usize>| {
        let depths = places.scan(0, |depth, at| Some((at, *depth + opens(at))).inspect(|it| *depth = it.1));
        depths.into_iter().find(|&(_, depth)| depth == 0).map(|(at, _)| at)
    };
    // Where the names, brackets and members that end at `start` begin.
    let operand_before = |mut start: usize| {
        while start > limits.start {
            if let Some(arrow) = ARROWS.iter().find(|arrow| text[limits.start..start].ends_with(arrow)) {
                start -= arrow.len();
            } else if in_name(text[start - 1]) || opens(start - 1) < 0 {
                let Some(first) = partner(&mut (limits.start..start).rev()) else { break };
                // Some styles put a space before each index, as in `x [i]`.
                start = first - usize::from(text[limits.start..=first].ends_with(b" ["));
            } else {
                break;
            }
        }
        start
    };
    if STORES.iter().any(|operator| text[column..].starts_with(operator.as_bytes())) {
        let end = text[..column].trim_ascii_end().len();
        let start = operand_before(end);
        if start < end {
            return start - usize::from(text[..start].ends_with(b"*"))..end;
        }
    }
    let mut end = column + 1;
    if b"+-".contains(&text[column]) {
        let left = text[..column].trim_ascii_end().len();
        let (start, right) = (operand_before(left), text.len() - text[end..].trim_ascii_start().len());
        if start < left && right < limits.end && in_name(text[right]) {
            return start..expression(text, right, is_call).end;
        }
    }
    if text[column..].starts_with(b"*(") {
        return column..partner(&mut (end..limits.end)).map_or(end, |last| last + 1);
    }
    if !in_name(text[column]) && (text[column] != b'*' || !text.get(end).copied().is_some_and(in_name)) {
        return column..end;
    }
    // `p->items[i]` is pointed at by its first byte too, so what is no member goes on through members.
    let is_member = ARROWS.iter().any(|arrow| text[..column].ends_with(arrow));
    while end < limits.end {
        if let Some(arrow) = ARROWS.iter().find(|arrow| !is_member && text[end..].starts_with(arrow)) {
            end += arrow.len();
        } else if !is_member
            && text[end..].starts_with(b" [")
            && partner(&mut (end + 1..limits.end)).is_some()
        {
            end += 1;
        } else if in_name(text[end]) || (text[end] == b'[' && !is_member) || (text[end] == b'(' && is_call) {
            let Some(last) = partner(&mut (end..limits.end)) else { break };
            end = last + 1;
        } else {
            break;
        }
    }
    (if is_member { operand_before(column) } else { column })..end
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn word_at(text: &[u8], file: &str, line: u32, column: u32) -> Result<String, &'static str> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.c"), text).unwrap();
        let mut sources = Sources::new(vec![folder.path().into()], None);
        let excerpt = sources.excerpt("/gone", &Location { file: file.into(), line, column }, false)?;
        Ok(excerpt.lines.into_iter().map(|line| line.word).collect())
    }

    #[test]
    fn the_column_counts_bytes() {
        let text = "int a;\r\n\t/* é */ p->next = 0;\r\n".as_bytes();
        assert_eq!(word_at(text, "a.c", 2, 14).unwrap(), "p->next");
        assert_eq!(word_at(text, "../a.c", 2, 19).unwrap(), "p->next");
        assert!(word_at(text, "a.c", 1, 14).unwrap_err().contains("changed"));
        assert!(word_at(text, "a.c", 3, 0).unwrap_err().contains("changed"));
        assert!(word_at(text, "/dev/zero", 1, 1).unwrap_err().contains("not found"));
    }

    #[test]
    fn a_path_may_start_above_the_compilers_folder() {
        let top = tempfile::tempdir().unwrap();
        fs::create_dir(top.path().join("src")).unwrap();
        fs::write(top.path().join("src/a.c"), "x = a[i];").unwrap();
        let (built_in, location) =
            (top.path().join("build/lib"), Location { file: "src/a.c".into(), line: 1, column: 5 });
        let excerpt = Sources::new(Vec::new(), None).excerpt(built_in.to_str().unwrap(), &location, false);
        assert_eq!(excerpt.unwrap().lines[0].word, "a[i]");
    }

    #[test]
    fn the_whole_access_is_marked() {
        for (line, at, marked) in [
            ("x = arc->cost - arc->tail->potential + 1;", "pot", "arc->tail->potential"),
            ("f(own[i + 1].head->time)", "head", "own[i + 1].head"),
            ("sum += a[b[i]][j] * 2;", "a[", "a[b[i]][j]"),
            ("if ((*next)->time)", "time", "(*next)->time"),
            ("if (c->lits[0] != lit)", "c-", "c->lits[0]"),
            ("if (c->lits[0] != lit)", "lits", "c->lits"),
            ("y = 2 * *next;", "*n", "*next"),
            ("&& *(cur - delta) == *cur", "*(", "*(cur - delta)"),
            ("for (;;) out[r] += x;", "+=", "out[r]"),
            ("{ *wire = (Wire){0}; }", "=", "*wire"),
            ("count[key->low]++;", "++", "count[key->low]"),
            ("y [Ai [p]] += Ax [p] * x [j] ;", "+=", "y [Ai [p]]"),
            ("if (w [i] < mark)", "w ", "w [i]"),
            ("ptr1 = pair + 1;", "+", "pair + 1"),
            ("q = s->end - back[i];", "- ", "s->end - back[i]"),
            ("x; ++*p;", "++", "+"),
            ("y = table[hash(", "table", "table"),
        ] {
            assert_eq!(&line[expression(line.as_bytes(), line.find(at).unwrap(), false)], marked);
        }
        let call = "if (table.find(keys[i]) != end)";
        assert_eq!(&call[expression(call.as_bytes(), 10, true)], "table.find(keys[i])");
    }

    proptest! {
        #[test]
        fn any_bytes_give_short_printable_lines(text in prop::collection::vec(any::<u8>(), 1..600), column: usize) {
            let line = Line::new(1, true, &text, Some(column % text.len()), column % 2 == 0);
            let shown = line.before + &line.word + &line.after;
            prop_assert!(!shown.contains(char::is_control) && shown.len() <= 4 * 5 * REACH);
        }
    }
}
