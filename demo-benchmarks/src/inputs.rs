//! Generates the files that programs read.

use std::fs;
use std::path::Path;

use anyhow::Result;
use fastrand::Rng;

use crate::workshop::read;

/// Distinct words of a text, about as many as in a large corpus.
const VOCABULARY: usize = 50_000;
/// The mean bytes between two edits of a revised text.
const EDIT_SPACING: usize = 20_000;

/// The contents of an input file. The size is also the seed, so no input is a part of another.
#[derive(Hash)]
pub enum Contents {
    /// This many bytes of words that follow Zipf's law.
    Text(usize),
    /// The text of this size, with scattered insertions and deletions.
    RevisedText(usize),
    /// A cubic lattice of this side, its vertices in random order, in the format of METIS.
    Lattice(usize),
    /// A file of demo-benchmarks/.
    Copy(&'static str),
}

impl Contents {
    pub fn write(&self, sources: &Path, path: &Path) -> Result<()> {
        let bytes = match *self {
            Self::Text(size) => text(size),
            Self::RevisedText(size) => revise(&text(size)),
            Self::Lattice(side) => lattice(side).into_bytes(),
            Self::Copy(name) => read(&sources.join(name))?,
        };
        Ok(fs::write(path, bytes)?)
    }
}

fn text(size: usize) -> Vec<u8> {
    let mut random = Rng::with_seed(size as u64);
    let words: Vec<Vec<u8>> =
        (0..VOCABULARY).map(|_| (0..random.usize(2..10)).map(|_| random.u8(b'a'..=b'z')).collect()).collect();
    let mut text = Vec::new();
    while text.len() < size {
        let rank = (VOCABULARY as f64).powf(random.f64()) as usize;
        text.extend(&words[rank - 1]);
        text.push(if random.u8(..12) == 0 { b'\n' } else { b' ' });
    }
    text.truncate(size);
    text
}

fn revise(mut old: &[u8]) -> Vec<u8> {
    let mut random = Rng::with_seed(!(old.len() as u64));
    let mut new = Vec::new();
    while let Some((kept, rest)) = old.split_at_checked(random.usize(1..2 * EDIT_SPACING)) {
        new.extend(kept);
        new.extend((0..random.usize(..100)).map(|_| random.u8(b'a'..=b'z')));
        old = &rest[random.usize(..100).min(rest.len())..];
    }
    new.extend(old);
    new
}

fn lattice(side: usize) -> String {
    let count = side.pow(3);
    let mut number: Vec<_> = (0..count).collect();
    Rng::with_seed(side as u64).shuffle(&mut number);
    let mut lines = vec![String::new(); count];
    for point in 0..count {
        for step in [1, side, side * side] {
            if point / step % side + 1 < side {
                let (a, b) = (number[point], number[point + step]);
                lines[a] += &format!("{} ", b + 1);
                lines[b] += &format!("{} ", a + 1);
            }
        }
    }
    format!("{count} {}\n{}\n", 3 * side * side * (side - 1), lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lattice_lists_each_edge_from_both_ends() {
        let graph = lattice(3);
        let (header, rest) = graph.split_once('\n').unwrap();
        let rows: Vec<Vec<usize>> =
            rest.lines().map(|line| line.split_whitespace().map(|n| n.parse().unwrap()).collect()).collect();
        assert_eq!((header, rows.len(), rows.concat().len()), ("27 54", 27, 108));
        assert!(
            rows.iter()
                .zip(1..)
                .all(|(row, vertex)| row.iter().all(|other| rows[other - 1].contains(&vertex)))
        );
    }

    #[test]
    fn a_revision_differs_a_little() {
        let old = text(200_000);
        let new = revise(&old);
        assert!(new != old && new.len().abs_diff(old.len()) < 2000);
    }
}
