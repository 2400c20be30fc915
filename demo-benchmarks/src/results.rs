//! Measured figures: the JSON file that gathers them over many runs, and their tables.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::timing::Estimate;
use crate::workshop::{read, replace};

const VERSION: u32 = 1;

/// One build of one program on one input.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub version: u32,
    pub program: String,
    pub input: String,
    pub size: String,
    pub build: String,
    pub baseline: String,
    /// The median over the rounds of the baseline's time divided by this build's.
    pub speedup: f64,
    pub low: f64,
    pub high: f64,
    /// The speed-up that the build's plan expects, if it has a plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<f64>,
    /// The share of training's stall time at the sites that this plan prefetches, in percent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub covered: Option<u64>,
    pub rounds: usize,
    /// The median time.
    pub seconds: f64,
    pub compiler: String,
    pub processor: String,
}

impl Figure {
    /// Fills in what two series of paired times say.
    pub fn measured(self, times: &[f64], baseline_times: &[f64]) -> Self {
        let Estimate { median, low, high } =
            Estimate::of(baseline_times.iter().zip(times).map(|(old, new)| old / new));
        let seconds = Estimate::of(times.iter().copied()).median;
        Self {
            version: VERSION,
            speedup: median,
            low,
            high,
            rounds: times.len(),
            seconds,
            processor: processor(),
            ..self
        }
    }

    pub fn cell(&self) -> String {
        format!("{:.2} ({:.2}-{:.2})", self.speedup, self.low, self.high)
    }
}

/// A file of figures.
pub struct Results {
    path: PathBuf,
    figures: Vec<Figure>,
}

impl Results {
    /// Reads the file, if there is one.
    pub fn open(path: &Path) -> Result<Self> {
        let remedy =
            || format!("cannot use the earlier results in {}; remove the file to start anew", path.display());
        let figures: Vec<Figure> = if path.exists() {
            serde_json::from_slice(&read(path)?).with_context(remedy)?
        } else {
            Vec::new()
        };
        ensure!(
            figures.iter().all(|figure| figure.version == VERSION),
            "{}: it has another version",
            remedy()
        );
        Ok(Self { path: path.into(), figures })
    }

    /// Saves new figures, each in place of the earlier one of its program, input and build.
    pub fn merge(&mut self, new: Vec<Figure>) -> Result<()> {
        for figure in new {
            let same = |old: &&mut Figure| {
                (&old.program, &old.input, &old.build) == (&figure.program, &figure.input, &figure.build)
            };
            match self.figures.iter_mut().find(same) {
                Some(old) => *old = figure,
                None => self.figures.push(figure),
            }
        }
        replace(&self.path, &(serde_json::to_string_pretty(&self.figures)? + "\n"))
    }

    pub fn is_empty(&self) -> bool {
        self.figures.is_empty()
    }

    pub fn has_build(&self, build: &str) -> bool {
        self.figures.iter().any(|figure| figure.build == build)
    }

    pub fn find(&self, program: &str, input: &str, build: &str) -> Option<&Figure> {
        self.figures
            .iter()
            .find(|figure| (&*figure.program, &*figure.input, &*figure.build) == (program, input, build))
    }

    /// A sentence on where and how the figures were taken.
    pub fn conditions(&self) -> String {
        let distinct = |field: fn(&Figure) -> &str| {
            Vec::from_iter(self.figures.iter().map(field).collect::<BTreeSet<_>>()).join("; ")
        };
        let rounds = || self.figures.iter().map(|figure| figure.rounds);
        let (fewest, most) = (rounds().min().unwrap_or(0), rounds().max().unwrap_or(0));
        let rounds = if fewest == most { most.to_string() } else { format!("{fewest} to {most}") };
        format!(
            "Processor: {}. Compilers: {}. Rounds: {rounds}.\n",
            distinct(|f| &f.processor),
            distinct(|f| &f.compiler)
        )
    }
}

/// A Markdown table that also reads well in a terminal. The first row is the header.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        format!("| {} |\n", cells.join(" | "))
    };
    [&rows[0], &rule].into_iter().chain(&rows[1..]).map(line).collect()
}

/// Virtual machines hide the model's name, so the family and the last cache level come with it.
pub fn processor() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        info.lines()
            .filter_map(|line| line.split_once(':'))
            .find(|(key, _)| key.trim() == name)
            .map(|f| f.1.trim())
    };
    let mut parts = vec![field("model name").unwrap_or(std::env::consts::ARCH).to_owned()];
    parts.extend(
        field("cpu family")
            .zip(field("model"))
            .map(|(family, model)| format!("family {family} model {model}")),
    );
    let cache = fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size");
    parts.extend(cache.ok().map(|size| format!("{} of L3", size.trim())));
    parts.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figure(build: &str, times: &[f64]) -> Figure {
        Figure { build: build.into(), ..Figure::default() }.measured(times, &[2.0, 8.0, 3.0])
    }

    #[test]
    fn ratios_are_paired_by_round() {
        let figure = figure("a", &[1.0, 2.0, 3.0]);
        assert_eq!((figure.cell().as_str(), figure.seconds), ("2.00 (1.00-4.00)", 2.0));
    }

    #[test]
    fn a_later_run_replaces_only_what_it_measured() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("bench.json");
        Results::open(&path).unwrap().merge(vec![figure("a", &[1.0; 3]), figure("b", &[1.0; 3])]).unwrap();
        Results::open(&path).unwrap().merge(vec![figure("a", &[2.0; 3])]).unwrap();
        assert_eq!(Results::open(&path).unwrap().figures, [figure("a", &[2.0; 3]), figure("b", &[1.0; 3])]);
    }
}
