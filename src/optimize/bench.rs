//! Times builds against each other, and checks that each prints what the plain build does.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};

use super::programs::Snapshot;
use super::shell::{self, Finished};
use super::speedup::Speedup;
use crate::error::Hint;

/// Fewer pairs give an interval too wide to decide anything.
pub const FEWEST_PAIRS: usize = 3;
/// Plain runs that must all print a line before a difference in it counts as a wrong result.
const SECOND_OPINIONS: usize = 3;

/// The benchmark command, and the plain build that sets the standard.
pub struct Bench {
    script: String,
    plain: Snapshot,
    expected: Expected,
}

impl Bench {
    /// Runs the plain build once, which also warms the file cache.
    pub fn new(script: &str, plain: Snapshot) -> Result<Self> {
        let first = run(script, &plain)?;
        if plain.went_unused() {
            return Err(anyhow!("`{script}` ran none of the programs that --build made"))
                .hint("--bench must run them where the build leaves them, below the working folder");
        }
        Ok(Self { script: script.into(), plain, expected: Expected::new(&first.stdout) })
    }

    /// How much faster `new` is than `old`, or than the plain build. It leaves `new` in place.
    ///
    /// It runs `most_pairs` pairs, or stops as soon as the result is `settled`.
    pub fn compare(
        &mut self,
        old: Option<&Snapshot>,
        new: &Snapshot,
        most_pairs: usize,
        settled: impl Fn(&Speedup) -> bool,
    ) -> Result<Speedup> {
        let mut ratios = Vec::new();
        loop {
            // Each goes first in turn, since the first run may warm or heat the machine for the second.
            let old_first = ratios.len() % 2 == 0;
            let (first, second) = if old_first { (old, Some(new)) } else { (Some(new), old) };
            let ratio = self.time(first)? / self.time(second)?;
            ratios.push(if old_first { ratio } else { ratio.recip() });
            if ratios.len() >= FEWEST_PAIRS {
                let speedup = Speedup::from_ratios(&ratios);
                if ratios.len() >= most_pairs || settled(&speedup) {
                    new.restore()?;
                    return Ok(speedup);
                }
            }
        }
    }

    /// The most memory that the plain build has taken.
    pub fn plain_peak_bytes(&self) -> u64 {
        self.plain.peak_bytes.get()
    }

    /// What the comparison of outputs showed, in a sentence.
    pub fn outputs(&self) -> String {
        match (&self.expected.varying, self.expected.lines.len()) {
            (None, _) => "The outputs were not compared: the plain build's own varies in length.".into(),
            (_, 0) => "The outputs were not compared: the benchmark prints nothing on stdout.".into(),
            (Some(varying), _) if varying.is_empty() => "The outputs are the same.".into(),
            (Some(varying), lines) => format!(
                "The outputs are the same in {} of {lines} lines; the others vary between plain runs too.",
                lines - varying.len()
            ),
        }
    }

    fn time(&mut self, build: Option<&Snapshot>) -> Result<f64> {
        let Some(build) = build else {
            let finished = run(&self.script, &self.plain)?;
            self.expected.learn(&finished.stdout);
            return Ok(finished.seconds);
        };
        let finished = run(&self.script, build).and_then(|finished| {
            for _ in 0..SECOND_OPINIONS {
                if self.expected.difference(&finished.stdout).is_some() {
                    self.time(None)?;
                }
            }
            match self.expected.difference(&finished.stdout) {
                None => Ok(finished.seconds),
                Some(difference) => Err(anyhow!("the outputs differ: {difference}"))
                    .hint("if that line is a timing, filter it out in --bench; if not, please report this"),
            }
        });
        if finished.is_err() {
            self.plain.restore()?;
        }
        finished.context("the prefetching build failed its check, so the plain programs are back in place")
    }
}

fn run(script: &str, build: &Snapshot) -> Result<Finished> {
    build.restore()?;
    let finished = shell::run(&mut shell::command(script), "--bench")?;
    build.peak_bytes.set(build.peak_bytes.get().max(finished.peak_bytes));
    Ok(finished)
}

/// The plain build's output, less the lines that differ between its own runs.
struct Expected {
    lines: Vec<Vec<u8>>,
    /// None once the number of lines has varied.
    varying: Option<BTreeSet<usize>>,
}

fn lines(output: &[u8]) -> Vec<Vec<u8>> {
    output.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect()
}

impl Expected {
    fn new(output: &[u8]) -> Self {
        Self { lines: lines(output), varying: Some(BTreeSet::new()) }
    }

    fn learn(&mut self, output: &[u8]) {
        let again = lines(output);
        match &mut self.varying {
            Some(varying) if again.len() == self.lines.len() => {
                varying.extend((0..again.len()).filter(|&line| again[line] != self.lines[line]));
            }
            _ => self.varying = None,
        }
    }

    fn difference(&self, output: &[u8]) -> Option<String> {
        let (varying, found) = (self.varying.as_ref()?, lines(output));
        let differs = |&line: &usize| match (found.get(line), self.lines.get(line)) {
            (Some(found), Some(expected)) => found != expected && !varying.contains(&line),
            _ => true,
        };
        let line = (0..found.len().max(self.lines.len())).find(differs)?;
        let show = |lines: &[Vec<u8>]| match lines.get(line) {
            Some(text) => format!("`{:.200}`", String::from_utf8_lossy(text).trim_end()),
            None => "missing".into(),
        };
        Some(format!(
            "line {} is {} with prefetching and {} without",
            line + 1,
            show(&found),
            show(&self.lines)
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_that_vary_in_the_plain_build_are_forgiven() {
        let mut expected = Expected::new(b"sum 7\n1.2 s\n");
        assert!(expected.difference(b"sum 7\n0.4 s\n").is_some());
        expected.learn(b"sum 7\n1.3 s\n");
        assert_eq!(expected.difference(b"sum 7\n0.4 s\n"), None);
        let difference = expected.difference(b"sum 8\n0.4 s\n").unwrap();
        assert_eq!(difference, "line 1 is `sum 8` with prefetching and `sum 7` without");
        assert!(expected.difference(b"sum 7\n").unwrap().contains("line 2 is missing"));
    }
}
