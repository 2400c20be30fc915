//! Response files: `@FILE` stands for the arguments in FILE, quoted as clang expects them on Unix.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// Replaces each `@FILE` by its contents. One that cannot be read, or names itself, is left to clang.
pub fn expand(arguments: &[OsString]) -> Vec<OsString> {
    let mut expanded = Vec::new();
    expand_into(arguments, &mut Vec::new(), &mut expanded);
    expanded
}

fn expand_into(arguments: &[OsString], open: &mut Vec<PathBuf>, expanded: &mut Vec<OsString>) {
    for argument in arguments {
        let path = argument.as_bytes().strip_prefix(b"@").map(|name| Path::new(OsStr::from_bytes(name)));
        // Reading a pipe would leave nothing in it for clang.
        let path =
            path.and_then(|path| path.canonicalize().ok()).filter(|p| p.is_file() && !open.contains(p));
        match path.and_then(|path| Some((std::fs::read(&path).ok()?, path))) {
            Some((text, path)) => {
                open.push(path);
                expand_into(&split(&text), open, expanded);
                open.pop();
            }
            None => expanded.push(argument.clone()),
        }
    }
}

fn split(text: &[u8]) -> Vec<OsString> {
    let mut bytes = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).iter().copied();
    let (mut words, mut word, mut quote) = (Vec::new(), Vec::new(), None);
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.push(bytes.next().unwrap_or(byte)),
            (_, Some(open)) if byte == open => quote = None,
            (b'"' | b'\'', None) => quote = Some(byte),
            (b' ' | b'\t' | b'\r' | b'\n', None) => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.into_iter().chain([word]).filter(|word| !word.is_empty()).map(OsString::from_vec).collect()
}

/// The text of a response file that stands for `arguments`.
pub fn text(arguments: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for argument in arguments {
        text.push(b'"');
        for &byte in argument.as_bytes() {
            if matches!(byte, b'"' | b'\\') {
                text.push(b'\\');
            }
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_as_clang_does() {
        let words = split(b"\xef\xbb\xbf-c\r\n 'a b.c' -DX=\\\"y\\\" \"it's\"-o\tc\\ d");
        assert_eq!(words, ["-c", "a b.c", "-DX=\"y\"", "it's-o", "c d"]);
    }

    #[test]
    fn every_byte_survives_writing_and_reading() {
        let arguments: Vec<_> = (1..=255).map(|byte| OsString::from_vec(vec![byte, b'x', byte])).collect();
        assert_eq!(split(&text(&arguments)), arguments);
    }

    #[test]
    fn a_file_that_names_itself_is_left_to_clang() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let name = format!("@{}", file.path().display());
        std::fs::write(&file, format!("-c {name}")).unwrap();
        assert_eq!(expand(&[name.clone().into()]), ["-c", &name]);
    }
}
