//! The whole cycle: build stage 1, train, plan, tune the plan against a benchmark, and build stage 2.

mod bench;
mod programs;
mod project;
mod shell;
mod speedup;
mod tuning;

use std::path::Path;

use anyhow::Result;
use forerun_profile::plan::Plan;

use crate::output::write_atomically;
use bench::Bench;
pub use bench::FEWEST_PAIRS;
use programs::Snapshot;
use project::Project;
use shell::step;
pub use speedup::Speedup;

/// The user's commands.
pub struct Recipe<'a> {
    /// Compiles everything with `$CC` and `$CXX`.
    pub build: &'a str,
    /// Each runs the program on a small input.
    pub train: &'a [String],
    /// Runs it on the input that matters.
    pub bench: Option<&'a str>,
    /// How many pairs of runs one comparison may take.
    pub pairs: usize,
}

/// How the cycle ended. Stage 2 of `plan` is in place.
pub struct Outcome {
    /// What was written.
    pub plan: Plan,
    /// The gain over the plain build, and a sentence on the outputs; none if nothing was timed.
    pub measured: Option<(Speedup, String)>,
}

/// Runs the cycle, and writes the plan to `path`, which is absolute.
pub fn optimize(recipe: &Recipe, path: &Path) -> Result<Outcome> {
    let mut project = step("building stage 1", || Project::instrument(recipe.build))?;
    step("training", || project.train(recipe.train))?;
    let plan = step("planning", || project.plan())?;
    let Some(script) = recipe.bench.filter(|_| plan.prefetches().next().is_some()) else {
        step("building stage 2", || build_plan(&mut project, &plan, path))?;
        return Ok(Outcome { plan, measured: None });
    };

    step("building the plain program", || project.rebuild(None))?;
    let bench = step("running the plain program", || Bench::new(script, project.snapshot()?))?;
    let trial = project.scratch("trial.json");
    step("building stage 2", || build_plan(&mut project, &plan, &trial))?;
    let mut trials = Trials { best: project.snapshot()?, last: None, project, bench, pairs: recipe.pairs };
    let mut plan = tuning::tune(plan, &mut trials)?;

    // Fresh runs, and a fixed number of them: those that chose the winner would flatter it.
    let Trials { mut project, mut bench, best, pairs, .. } = trials;
    let speedup =
        step("timing it against the plain program", || bench.compare(None, &best, pairs, |_| false))?;
    if speedup.low <= 1.0 {
        plan = tuning::without_any(&plan);
    }
    step("building stage 2 of the final plan", || build_plan(&mut project, &plan, path))?;
    Ok(Outcome { plan, measured: Some((speedup, bench.outputs())) })
}

fn build_plan(project: &mut Project, plan: &Plan, path: &Path) -> Result<()> {
    write_atomically(path, plan.to_json())?;
    project.rebuild(Some(path))
}

struct Trials {
    project: Project,
    bench: Bench,
    pairs: usize,
    best: Snapshot,
    last: Option<Snapshot>,
}

impl tuning::Laboratory for Trials {
    fn try_out(&mut self, title: &str, plan: &Plan, settled: fn(&Speedup) -> bool) -> Result<Speedup> {
        let speedup = step(title, || {
            let path = self.project.scratch("trial.json");
            build_plan(&mut self.project, plan, &path)?;
            let built = self.last.insert(self.project.snapshot()?);
            self.bench.compare(Some(&self.best), built, self.pairs, settled)
        })?;
        eprintln!("  against the best so far: {speedup}");
        Ok(speedup)
    }

    fn adopt(&mut self) {
        if let Some(last) = self.last.take() {
            eprintln!("  adopted");
            self.best = last;
        }
    }
}
