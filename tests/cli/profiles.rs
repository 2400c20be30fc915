//! Reading and merging raw profiles.

use std::fs;

use forerun_profile::raw;
use forerun_runtime::record::format::{Header, VERSION};

use crate::recording::*;
use crate::support::Project;

#[test]
fn a_damaged_file_is_skipped_by_name_and_the_rest_are_used() {
    let project = stage1("lists");
    project.ok("./lists straight 100000 100");
    let whole = fs::read(&files(&project, "profile", "forerun")[0]).unwrap();
    let flipped = |at: usize| {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x10;
        bytes
    };
    let header = Header::from_bytes(whole.first_chunk().unwrap());
    let newer =
        [&Header { version: VERSION + 1, ..header }.sealed().to_bytes(), &whole[Header::BYTES..]].concat();
    for (bytes, cause) in [
        (Vec::new(), "cut short"),
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (b"# Notes on this profile\n".repeat(9), "not a forerun profile"),
        (flipped(20), "damaged at byte 0"),
        (flipped(300), "damaged at byte"),
        (flipped(whole.len() - 200), "damaged at byte"),
        (newer, "upgrade forerun"),
    ] {
        project.write("profile/bad.forerun", bytes);
        let (profile, warnings) = raw::read(&[project.path("profile")]).unwrap();
        assert_eq!((profile.runs, walk(&profile).entries), (1, 100));
        assert!(
            matches!(&warnings[..], [only] if only.contains("bad.forerun") && only.contains(cause)),
            "{warnings:?}"
        );
        let error = raw::read(&[project.path("profile/bad.forerun")]).unwrap_err().to_string();
        assert!(error.contains("no profile is usable") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_missing_or_empty_folder_is_named_with_the_remedy() {
    let project = Project::new();
    project.sh("forerun callgraph none").fails(1).stderr_has("none").stderr_has("-fforerun-generate");
    project.sh("mkdir empty; forerun callgraph empty").fails(1).stderr_has("no profile (*.forerun) in empty");
}

#[test]
fn profiles_of_an_older_build_are_left_out_but_not_for_a_comment() {
    let project = stage1("lists");
    let rebuild = |edit: &str, name: &str| {
        project.ok(&format!(
            "touch -d '1 hour ago' lists; sed -i '{edit}' walk.h
            forerun-cc -O2 -fforerun-generate=profile lists.c -o {name}; ./{name} straight 5000 10"
        ));
        raw::read(&[project.path("profile")]).unwrap()
    };
    project.ok("./lists straight 5000 10");
    let first = files(&project, "profile", "forerun");

    let (profile, warnings) = rebuild("1i /* A comment. */", "lists");
    assert_eq!((profile.runs, warnings.len()), (2, 0));

    let (profile, warnings) = rebuild("s/length++/length += node->padding[0]/", "lists");
    assert_eq!((profile.runs, walk(&profile).entries), (1, 10));
    assert!(
        warnings[0].contains("older build") && warnings[0].contains(first[0].to_str().unwrap()),
        "{warnings:?}"
    );

    let (profile, warnings) = rebuild("s/length +=/length ^=/", "renamed");
    assert_eq!(profile.runs, 2);
    assert!(warnings[1].contains("walk in lists.c differs"), "{warnings:?}");
}

#[test]
fn a_thousand_runs_merge_to_the_same_bounded_profile_in_any_order() {
    let project = stage1("lists");
    project
        .ok("for run in $(seq 1000); do ./lists straight $((1000 + run % 50 * 20)) $((2 + run % 7)); done");
    let forwards = profile_in(&project, "profile");
    assert_eq!(forwards.runs, 1000);
    let runs: std::collections::BTreeSet<_> = walk(&forwards).bursts.iter().map(|burst| burst.run).collect();
    assert_eq!((walk(&forwards).bursts.len(), runs.len()), (8, 8));

    let hosts: Vec<_> = (0..7).map(|host| project.path(&format!("host{host}"))).collect();
    hosts.iter().for_each(|host| fs::create_dir(host).unwrap());
    for (number, file) in files(&project, "profile", "forerun").iter().enumerate() {
        fs::rename(file, hosts[number % 7].join(format!("{}.forerun", number * 619 % 1000))).unwrap();
    }
    let twice = [&hosts[..], &hosts[..2]].concat();
    assert_eq!(raw::read(&twice).unwrap(), (forwards, Vec::new()));
}

/// The files come from tests/programs/recording/lists.c with `-O2 -fforerun-callgraph`, run as
/// `lists straight 3000 12` on its own and under `forerun record --full`. Version 2 also has a run of
/// tests/programs/callgraph/exceptions.cpp, for its leaf calls, and version 3 one of tests/programs/memory, for its
/// allocations. Never regenerate them.
#[test]
fn profiles_of_every_version_are_still_read() {
    for version in 1..=VERSION {
        let project = Project::unpacked(&format!("profiles-{version}"));
        let calls = |folder| project.sh(&format!("forerun callgraph {folder} --format tsv")).succeeds();
        for folder in ["alone", "recorded"] {
            let profile = profile_in(&project, folder);
            assert_eq!((walk(&profile).iterations, walk(&profile).entries), (35_934, 12));
            assert_straight_bursts(walk(&profile));
            assert_eq!(walk(&profile).series[0].entries[0].first.len(), 2);
            calls(folder).stdout_has("main\twalk\t12\n");
        }
        assert_eq!(function(&profile_in(&project, "recorded"), "walk").sites[0].whole[0].accesses, 35_934);
        match version {
            2 => drop(calls("leaves").stdout_has("main\thandle()\t500\n")),
            3 => assert!(!profile_in(&project, "memory").allocations.is_empty()),
            _ => {}
        }
    }
}
