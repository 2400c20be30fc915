//! The sweep: kernels timed from the first cache level to main memory, trained once at each end.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::builds::own_recipe;
use crate::compile::{Compiler, EXECUTABLE, Training};
use crate::results::{self, Figure, Results};
use crate::timing::{Rounds, Trial};
use crate::workshop::{Workshop, replace};
use crate::{Selection, Step, chart};

/// Data sizes in KiB: within L1, within L2, around L2's end, within L3, around its end, and far past it.
const SIZES: [u64; 6] = [16, 128, 1 << 10, 8 << 10, 32 << 10, 128 << 10];
/// Each forerun build's name, and its training run's size and passes.
const TRAININGS: [(&str, u64, u64); 2] =
    [("trained-small", SIZES[0], 50_000), ("trained-large", SIZES[5], REPLAY_PASSES)];
/// How long the passes of a run should take: long against the clock's jitter, short against the machine's drift.
const RUN_SECONDS: f64 = 0.02;
/// The time for one kernel at one size. Small sizes get many rounds, which a loss of 3% needs to show.
const POINT_TIME: Duration = Duration::from_millis(1500);
/// A sequence must be walked a few times before replaying it can pay.
const REPLAY_PASSES: u64 = 4;
/// Keeps the luck of code layout out of the ratios, where it would hide a loss of 3%.
const ALIGNMENT: &str = "-falign-functions=64 -falign-loops=64";

struct Kernel {
    file: &'static str,
    /// Its SHAPE argument in training and in measurement.
    shapes: [u64; 2],
    /// Whether only an earlier pass can predict its addresses.
    replayed: bool,
    /// Whether it stands for its kind in a sweep that names no kernels.
    usual: bool,
}

const KERNELS: &[Kernel] = &[
    Kernel { file: "chain_periodic.c", shapes: [3, 5], replayed: false, usual: true },
    Kernel { file: "rows_flat.c", shapes: [4, 6], replayed: false, usual: true },
    Kernel { file: "rows_nested.c", shapes: [5, 9], replayed: false, usual: false },
    Kernel { file: "planes.c", shapes: [3, 4], replayed: false, usual: false },
    Kernel { file: "triangle.c", shapes: [12, 20], replayed: false, usual: true },
    Kernel { file: "triangle_single.c", shapes: [3, 5], replayed: false, usual: false },
    Kernel { file: "growing_stride.c", shapes: [40, 64], replayed: false, usual: false },
    Kernel { file: "phases.c", shapes: [3, 5], replayed: false, usual: false },
    Kernel { file: "slopes.cpp", shapes: [2, 3], replayed: false, usual: true },
    Kernel { file: "column_walk.cpp", shapes: [150, 290], replayed: false, usual: true },
    Kernel { file: "list_replay.c", shapes: [1, 1], replayed: true, usual: true },
    Kernel { file: "std_list.cpp", shapes: [1, 1], replayed: true, usual: false },
    Kernel { file: "std_map.cpp", shapes: [1, 1], replayed: true, usual: false },
    Kernel { file: "tree_recursive.c", shapes: [1, 1], replayed: true, usual: true },
    Kernel { file: "lists_in_turn.c", shapes: [2, 4], replayed: true, usual: false },
    Kernel { file: "list_edited.c", shapes: [500, 200], replayed: true, usual: false },
    Kernel { file: "gather.c", shapes: [1, 1], replayed: false, usual: true },
    Kernel { file: "hash_probe.cpp", shapes: [1, 1], replayed: false, usual: true },
    Kernel { file: "hash_chained.c", shapes: [1, 1], replayed: false, usual: false },
    Kernel { file: "pointer_array.cpp", shapes: [1, 1], replayed: false, usual: false },
    Kernel { file: "adjacency_lists.c", shapes: [8, 6], replayed: false, usual: true },
    Kernel { file: "counting_sort.c", shapes: [2, 1], replayed: false, usual: false },
    Kernel { file: "csr.c", shapes: [6, 3], replayed: false, usual: true },
    Kernel { file: "bfs.c", shapes: [6, 4], replayed: false, usual: true },
    Kernel { file: "bfs_vectors.cpp", shapes: [6, 4], replayed: false, usual: false },
    Kernel { file: "control_stencil.c", shapes: [1, 1], replayed: false, usual: true },
    Kernel { file: "control_walk.c", shapes: [1, 1], replayed: false, usual: false },
];

impl Kernel {
    fn name(&self) -> &str {
        self.file.split_once('.').map_or(self.file, |(stem, _)| stem)
    }

    fn folder(&self, workshop: &Workshop, build: &str) -> PathBuf {
        workshop.cache("kernels").join(self.name()).join(build)
    }

    fn build(&self, workshop: &Workshop) -> Result<()> {
        let recipe = own_recipe(workshop, "kernels", self.file, ALIGNMENT)?;
        Compiler::Clang.ensure(workshop, &recipe, &self.folder(workshop, "plain"))?;
        for (build, kib, passes) in TRAININGS {
            let training = Training {
                folder: self.folder(workshop, &format!("{build}-stage-1")),
                arguments: &arguments(kib, passes, self.shapes[0]),
                place: &workshop.out,
                input: 0,
            };
            training.ensure(workshop, &recipe, &[], &self.folder(workshop, build))?;
        }
        Ok(())
    }

    fn measure(&self, workshop: &Workshop, kib: u64, rounds: Rounds) -> Result<Vec<Figure>> {
        eprintln!("timing {} on {}", self.name(), label(kib));
        let builds = ["plain", TRAININGS[0].0, TRAININGS[1].0];
        let executables = builds.map(|build| self.folder(workshop, build).join(EXECUTABLE));
        let trial = Trial { arguments: &[], place: &workshop.out, result_file: None, self_timed: true };

        let fewest = if self.replayed { REPLAY_PASSES } else { 1 };
        let calibrate = |probe: u64| -> Result<u64> {
            let (seconds, _) =
                Trial { arguments: &arguments(kib, probe, self.shapes[1]), ..trial }.run(&executables[0])?;
            Ok(((probe as f64 * RUN_SECONDS / seconds) as u64).clamp(fewest, i32::MAX as u64))
        };
        // The first passes find the caches and the branch predictor cold, so a short probe asks for too few.
        let passes = calibrate(calibrate((SIZES[4] / kib).max(1))?)?;
        let trial = Trial { arguments: &arguments(kib, passes, self.shapes[1]), ..trial };
        let (times, _) = trial.alternate(&executables, rounds)?;

        let common = Figure {
            program: self.name().into(),
            input: label(kib),
            size: format!("{}, {passes} passes", label(kib)),
            baseline: builds[0].into(),
            compiler: workshop.clang_version()?,
            ..Figure::default()
        };
        let figure = |(build, own): (&str, &Vec<f64>)| {
            Figure { build: build.into(), ..common.clone() }.measured(own, &times[0])
        };
        Ok(builds.into_iter().zip(&times).map(figure).collect())
    }

    /// For each training, its figure or none at each size.
    fn curves<'a>(&self, results: &'a Results) -> Option<chart::Curves<'a>> {
        let curve = |&(build, ..): &(&str, _, _)| {
            SIZES.map(|kib| results.find(self.name(), &label(kib), build)).to_vec()
        };
        let curves: Vec<_> = TRAININGS.iter().map(curve).collect();
        curves.iter().flatten().any(Option::is_some).then_some(curves)
    }
}

fn arguments(kib: u64, passes: u64, shape: u64) -> [String; 3] {
    [kib, passes, shape].map(|number| number.to_string())
}

fn label(kib: u64) -> String {
    if kib < 1024 { format!("{kib} KiB") } else { format!("{} MiB", kib / 1024) }
}

pub fn results(workshop: &Workshop) -> Result<Results> {
    Results::open(&workshop.out.join("sweep.json"))
}

pub fn run(workshop: &Workshop, selection: &Selection) -> Result<()> {
    let mut results = results(workshop)?;
    let rounds = selection.rounds.map_or(Rounds::Within(POINT_TIME), Rounds::Exactly);
    let job = |kernel: &Kernel| {
        if selection.includes(Step::Build) {
            kernel.build(workshop)?;
        }
        if selection.includes(Step::Time) {
            SIZES.iter().try_for_each(|&kib| results.merge(kernel.measure(workshop, kib, rounds)?))?;
        }
        Ok(())
    };
    let outcome = selection.for_each(KERNELS, Kernel::name, |kernel| kernel.usual, job);
    if selection.includes(Step::Time) && !results.is_empty() {
        print!("{}", table(&results));
        replace(&workshop.out.join("sweep.svg"), &chart(&results))?;
        eprintln!("wrote sweep.json and sweep.svg in {}", workshop.out.display());
    }
    outcome
}

fn panels(results: &Results) -> Vec<(&'static str, chart::Curves<'_>)> {
    KERNELS.iter().filter_map(|kernel| Some((kernel.name(), kernel.curves(results)?))).collect()
}

pub fn table(results: &Results) -> String {
    let panels = panels(results);
    let mut lines =
        vec![["kernel".into(), "trained on".into()].into_iter().chain(SIZES.map(label)).collect()];
    for (name, curves) in &panels {
        for (curve, (_, kib, _)) in curves.iter().zip(TRAININGS) {
            let cells =
                curve.iter().map(|point| point.map(|f| format!("{:.2}", f.speedup)).unwrap_or_default());
            lines.push([name.to_string(), label(kib)].into_iter().chain(cells).collect());
        }
    }
    let points = panels.iter().flat_map(|(_, curves)| curves).flatten().flatten();
    let lowest = points.min_by(|a, b| a.speedup.total_cmp(&b.speedup));
    let lowest =
        lowest.map(|f| format!("Lowest point: {}, {}, {}, {}.\n", f.cell(), f.program, f.build, f.input));
    format!("{}\n{}{}", results::table(&lines), lowest.unwrap_or_default(), results.conditions())
}

pub fn chart(results: &Results) -> String {
    let series = TRAININGS.map(|(_, kib, _)| format!("trained on {}", label(kib)));
    chart::curves(&series, &SIZES.map(label), &panels(results))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_kernel_is_listed() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels");
        let mut listed: Vec<_> = super::KERNELS.iter().map(|kernel| folder.join(kernel.file)).collect();
        listed.push(folder.join("kernel.h"));
        listed.sort();
        assert_eq!(listed, crate::workshop::entries(&folder).unwrap());
    }
}
