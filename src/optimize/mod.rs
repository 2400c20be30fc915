//! The whole cycle: build stage 1, train, plan, tune the plan against a benchmark, and build stage 2.

mod bench;
mod programs;
mod project;
mod shell;
mod speedup;
mod tuning;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use forerun_profile::plan::Plan;
use forerun_runtime::sys::pages;
use indicatif::HumanDuration;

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
    /// After so long, no further trial of the tuning starts.
    pub budget: Option<Duration>,
}

/// How the cycle ended. Stage 2 of `plan` is in place.
pub struct Outcome {
    /// What was written.
    pub plan: Plan,
    /// None if nothing was timed.
    pub measured: Option<Measured>,
}

/// The closing comparisons with the plain build.
pub struct Measured {
    pub plain_peak_bytes: u64,
    /// Prefetching, huge pages, and both, as far as there was something to try.
    pub builds: Vec<Contender>,
    /// The position among those of the build that was kept, if any gained.
    pub winner: Option<usize>,
    /// A sentence on the outputs.
    pub outputs: String,
}

pub struct Contender {
    pub name: &'static str,
    pub speedup: Speedup,
    pub peak_bytes: u64,
}

/// Runs the cycle, and writes the plan to `path`, which is absolute.
pub fn optimize(recipe: &Recipe, path: &Path) -> Result<Outcome> {
    let mut project = step("building stage 1", || Project::instrument(recipe.build))?;
    step("training", || project.train(recipe.train))?;
    let (plan, memory) = step("planning", || project.plan())?;
    let memory = Some(memory).filter(|it| !it.allocations.is_empty() && pages::are_on_request());
    let Some(script) = recipe.bench.filter(|_| plan.prefetches().next().is_some() || memory.is_some()) else {
        step("building stage 2", || build_plan(&mut project, &plan, path))?;
        return Ok(Outcome { plan, measured: None });
    };

    step("building the plain program", || project.rebuild(None))?;
    let bench = step("running the plain program", || Bench::new(script, project.snapshot()?))?;
    let trial = project.scratch("trial.json");
    step("building stage 2", || build_plan(&mut project, &plan, &trial))?;
    let (best, start) = (project.snapshot()?, Instant::now());
    let mut trials =
        Trials { project, bench, recipe, path, best, last: None, plan: plan.clone(), start, done: 0 };
    let plan = tuning::tune(plan, &mut trials)?;

    // Fresh runs, and a fixed number of them: those that chose the winner would flatter it.
    let Trials { mut project, mut bench, .. } = trials;
    let (bare, prefetches) = (tuning::without_any(&plan), plan.prefetches().next().is_some());
    let with_pages = |plan: &Plan| Some(Plan { memory: Some(memory.clone()?), ..plan.clone() });
    let plans = [
        ("prefetching", prefetches.then(|| plan.clone())),
        ("huge pages", with_pages(&bare)),
        ("both", with_pages(&plan).filter(|_| prefetches)),
    ];
    let (mut builds, mut kept, mut winner) = (Vec::<Contender>::new(), bare, None);
    for (name, plan) in plans.into_iter().filter_map(|(name, plan)| Some((name, plan?))) {
        let (speedup, peak_bytes) =
            step(&format!("timing {name} against the plain program"), || -> Result<_> {
                build_plan(&mut project, &plan, &trial)?;
                let built = project.snapshot()?;
                Ok((bench.compare(None, &built, recipe.pairs, |_| false)?, built.peak_bytes.get()))
            })?;
        // A later one takes more memory or more code, so it has to be clearly faster than the best before it.
        if speedup.low > winner.map_or(1.0, |index: usize| builds[index].speedup.estimate) {
            write_atomically(path, plan.to_json())?;
            (kept, winner) = (plan, Some(builds.len()));
        }
        builds.push(Contender { name, speedup, peak_bytes });
    }
    step("building stage 2 of the final plan", || build_plan(&mut project, &kept, path))?;
    let measured =
        Measured { plain_peak_bytes: bench.plain_peak_bytes(), builds, winner, outputs: bench.outputs() };
    Ok(Outcome { plan: kept, measured: Some(measured) })
}

fn build_plan(project: &mut Project, plan: &Plan, path: &Path) -> Result<()> {
    write_atomically(path, plan.to_json())?;
    project.rebuild(Some(path))
}

struct Trials<'a> {
    project: Project,
    bench: Bench,
    recipe: &'a Recipe<'a>,
    /// Where the best plan so far is kept, in case the command is stopped.
    path: &'a Path,
    plan: Plan,
    best: Snapshot,
    last: Option<Snapshot>,
    start: Instant,
    done: u32,
}

impl tuning::Laboratory for Trials<'_> {
    fn try_out(
        &mut self,
        title: &str,
        left: usize,
        plan: &Plan,
        settled: fn(&Speedup) -> bool,
    ) -> Result<Option<Speedup>> {
        let allowed = self.recipe.budget.map(|budget| budget.saturating_sub(self.start.elapsed()));
        if allowed == Some(Duration::ZERO) {
            eprintln!("forerun: the time for tuning is up");
            return Ok(None);
        }
        let expected = self.start.elapsed().checked_div(self.done).map(|each| each * (left as u32 + 1));
        let time = expected.into_iter().chain(allowed).min().map(|it| format!(", {}", HumanDuration(it)));
        let speedup =
            step(&format!("{title} (about {left} more trials{})", time.unwrap_or_default()), || {
                let path = self.project.scratch("trial.json");
                build_plan(&mut self.project, plan, &path)?;
                let built = self.last.insert(self.project.snapshot()?);
                self.bench.compare(Some(&self.best), built, self.recipe.pairs, settled)
            })?;
        eprintln!("  against the best so far: {speedup}");
        // Only now is it known to print what the plain build does.
        write_atomically(self.path, self.plan.to_json())?;
        self.done += 1;
        Ok(Some(speedup))
    }

    fn adopt(&mut self, plan: &Plan) -> Result<()> {
        eprintln!("  adopted, and saved in {}", self.path.display());
        self.plan = plan.clone();
        self.last.take().into_iter().for_each(|last| self.best = last);
        write_atomically(self.path, plan.to_json())
    }
}
