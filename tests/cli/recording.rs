//! What the tests of stage 1 share.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use forerun_profile::raw;
use forerun_profile::samples::{FunctionSamples, LoopSamples, Profile};

use crate::support::Project;

/// A program runs on its own, or under the recorder.
pub const WAYS: [&str; 2] = ["", "forerun record -o profile --"];

/// Builds one of tests/programs/recording for stage 1, under its own name.
pub fn stage1(program: &str) -> Project {
    let project = Project::new();
    build(&project, program, "");
    project
}

pub fn build(project: &Project, program: &str, flags: &str) {
    project.copy("tests/programs/recording").copy("include/forerun.h");
    project.ok(&format!(
        "forerun-cc -O2 -I. -pthread -fforerun-generate=profile {flags} {program}.c -o {program}"
    ));
}

/// The merged profile in a folder, which must give no warning.
#[track_caller]
pub fn profile_in(project: &Project, folder: &str) -> Profile {
    let (profile, warnings) = raw::read(&[project.path(folder)]).unwrap();
    assert_eq!(warnings, [""; 0]);
    profile
}

/// The files in a folder that end so, sorted.
pub fn files(project: &Project, folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(project.path(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|end| end == extension)).collect();
    paths.sort();
    paths
}

#[track_caller]
pub fn function<'a>(profile: &'a Profile, name: &str) -> &'a FunctionSamples {
    profile.functions.iter().find(|(id, _)| id.name == name).unwrap_or_else(|| panic!("no function {name}")).1
}

/// The loop of walk.h.
#[track_caller]
pub fn walk(profile: &Profile) -> &LoopSamples {
    &function(profile, "walk").loops[0]
}

/// Asserts that a count was cut short by no more than a kill may cost.
#[track_caller]
pub fn assert_nearly(found: u64, exact: u64) {
    assert!((exact / 10 * 9..=exact).contains(&found), "{found} is not within a tenth of {exact}");
}

/// Asserts that there are bursts, and that each steps through a straight list.
#[track_caller]
pub fn assert_straight_bursts(samples: &LoopSamples) {
    assert!(!samples.bursts.is_empty());
    for burst in &samples.bursts {
        for (position, pair) in (1..).zip(burst.accesses.windows(2)) {
            assert_eq!(pair[1].address == pair[0].address + 64, !burst.entries.contains(&position));
        }
    }
}

/// Waits for another process. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
