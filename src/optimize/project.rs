//! The user's project: builds it at each stage, and checks that the build did as it was told.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use forerun_profile::plan::{Memory, Plan};
use forerun_profile::{planner, raw};
use tempfile::TempDir;

use super::programs::{self, Snapshot};
use super::shell;
use crate::error::Hint;
use crate::toolchain::commands;
use crate::wrapper::request::joined;
use crate::wrapper::steering::{self, Work};

const REBUILD: &str = "--build must compile everything each time: use `make -B`, `make clean all` or \
                       `cmake --build DIR --clean-first`";
const USE_CC: &str = "--build must use the compilers in $CC and $CXX: if a Makefile names its own, try \
                      --build 'make -B CC=\"$CC\" CXX=\"$CXX\"'; make configure part of --build, and let CMake \
                      or Meson start from an empty build folder";
/// A cache in front of the wrapper could answer from an earlier build, without running it to learn the stage.
const BYPASS_CACHES: [(&str, &str); 2] = [("CCACHE_DISABLE", "1"), ("SCCACHE_RECACHE", "1")];
/// Where build systems keep the trial programs that they make only when they first configure.
const PROBE_FOLDERS: [&str; 2] = ["CMakeFiles", "meson-private"];

/// A build command, and the programs that it makes.
pub struct Project {
    build: String,
    scratch: TempDir,
    /// Every program and shared library that stage 1 instrumented.
    programs: Vec<PathBuf>,
}

impl Project {
    /// Builds stage 1.
    pub fn instrument(build: &str) -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("forerun-optimize-").tempdir();
        let scratch = scratch.context("cannot make a temporary folder").hint("check TMPDIR")?;
        crate::interrupt::remove_on_stop(scratch.path());
        let mut this = Self { build: build.into(), scratch, programs: Vec::new() };
        let start = this.now()?;
        let work = this.run_build(joined("-fforerun-generate=", this.profile()))?;
        let written = programs::written_since(start, work.linked);
        if work.compiled == 0 {
            return match written.first() {
                Some(program) => {
                    let program = program.display();
                    Err(anyhow!(
                        "`{build}` ignored the wrapper: it made {program}, but compiled nothing with $CC"
                    ))
                    .hint(USE_CC)
                }
                None => Err(anyhow!("`{build}` rebuilt nothing, or ignored the wrapper"))
                    .hint(REBUILD)
                    .hint(USE_CC),
            };
        }
        this.programs = written.into_iter().filter(|path| this.is_instrumented(path)).collect();
        Ok(this)
    }

    /// A place for a file that lasts as long as this run.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// Runs the training commands.
    pub fn train(&self, scripts: &[String]) -> Result<()> {
        // Programs that the build itself ran, such as configure's probes, are no training.
        let _ = fs::remove_dir_all(self.profile());
        let files = || fs::read_dir(self.profile()).map_or(0, Iterator::count);
        for script in scripts {
            let before = files();
            shell::run(&mut shell::command(script), "--train")?;
            if files() == before {
                return Err(anyhow!("`{script}` wrote no profile: it ran no program that forerun-cc built"))
                    .hint("--train must run what --build makes")
                    .hint(USE_CC);
            }
        }
        Ok(())
    }

    /// Makes a plan of what training recorded, and apart from it the part that asks for huge pages.
    pub fn plan(&self) -> Result<(Plan, Memory)> {
        let (profile, warnings) = raw::read(&[self.profile()])?;
        warnings.iter().for_each(|warning| eprintln!("forerun: warning: {warning}"));
        Ok((
            planner::plan(&profile, planner::Options { distance: None, governor: true }),
            planner::huge_pages(&profile),
        ))
    }

    /// Builds stage 2 of a plan, or with none the plain program.
    pub fn rebuild(&mut self, plan: Option<&Path>) -> Result<()> {
        let start = self.now()?;
        let work = self.run_build(plan.map(|plan| joined("-fforerun-use=", plan)).unwrap_or_default())?;
        if work.compiled == 0 {
            return Err(anyhow!("`{}` rebuilt nothing, so stage 1 is still in place", self.build))
                .hint(REBUILD);
        }
        let is_probe = |path: &Path| path.iter().any(|part| PROBE_FOLDERS.iter().any(|probe| part == *probe));
        self.programs.retain(|path| programs::is_newer(path, start) || (path.exists() && !is_probe(path)));
        match self.programs.iter().find(|path| self.is_instrumented(path)) {
            Some(stale) => {
                let (build, stale) = (&self.build, stale.display());
                Err(anyhow!("`{build}` rebuilt only some files: {stale} still holds stage-1 code"))
                    .hint(REBUILD)
            }
            None => Ok(()),
        }
    }

    /// Copies the programs of the last build.
    pub fn snapshot(&self) -> Result<Snapshot> {
        if self.programs.is_empty() {
            return Err(anyhow!("found none of the programs that `{}` makes", self.build))
                .hint("run `forerun optimize` in a folder that has them below it");
        }
        Snapshot::take(&self.programs, self.scratch.path())
    }

    fn profile(&self) -> PathBuf {
        self.scratch("profile")
    }

    /// Stage-1 code carries its profile folder's name, even when it is stripped.
    fn is_instrumented(&self, program: &Path) -> bool {
        let folder = self.profile();
        fs::read(program)
            .is_ok_and(|bytes| memchr::memmem::find(&bytes, folder.as_os_str().as_bytes()).is_some())
    }

    /// The time by the clock that stamps files, which lags the system's.
    fn now(&self) -> Result<SystemTime> {
        Ok(tempfile::tempfile_in(&self.scratch)?.metadata()?.modified()?)
    }

    fn run_build(&self, stage: OsString) -> Result<Work> {
        let log = self.scratch("log");
        fs::write(&log, "")?;
        let mut command = shell::command(&self.build);
        name_the_wrappers(&mut command)?;
        command.env(steering::STAGE, stage).env(steering::LOG, &log).envs(BYPASS_CACHES);
        shell::run(&mut command, "--build")?;
        Ok(Work::read(&log)?)
    }
}

/// Sets `CC` and `CXX`. Builds split them at spaces, so wrappers in such a folder are found through PATH.
fn name_the_wrappers(build: &mut Command) -> Result<()> {
    let mut folder = commands::sibling("")?;
    if !commands::needs_no_quoting(&folder) {
        let others = env::var_os("PATH").unwrap_or_default();
        let path = [std::mem::take(&mut folder)].into_iter().chain(env::split_paths(&others));
        build.env("PATH", env::join_paths(path)?);
    }
    build.env("CC", folder.join("forerun-cc")).env("CXX", folder.join("forerun-c++"));
    Ok(())
}
