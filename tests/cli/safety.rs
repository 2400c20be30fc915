//! Looking ahead never faults: the loops of tests/safety are trained on harmless data and run on hostile.

use crate::plans;
use crate::support::{Project, for_each_clang};

const LOOPS: usize = 15;

/// Builds with the planner's plan and with one that forces every look-ahead. Gives the functions
/// that prefetch under the first, and those that load ahead under the second.
fn check(project: &Project, flags: &str) -> (usize, usize) {
    let expected = project.copy("tests/safety").ok(&format!(
        "$CLANG {flags} -O0 -c main.c
         $CLANG {flags} loops.c main.o -o plain
         forerun-cc {flags} -fforerun-generate=profile loops.c main.o -o stage1
         ./stage1 > /dev/null
         ./plain hostile"
    ));
    assert_eq!(expected.lines().count(), 15);
    let stays_clean = |command: &str| {
        assert_eq!(project.sh(command).succeeds().silent().stdout, expected, "{command} with {flags}");
    };
    project.write("planned.json", plans::untimed(project, plans::DEFAULTS).to_json());
    project.write("forced.json", plans::everything(&plans::trained(project)).to_json());
    stays_clean("./stage1 hostile");
    let count = |plan: &str, has: fn(&str) -> bool| {
        let ir = plans::compile(project, flags, plan, "loops.c");
        project.ok(&format!("forerun-cc {flags} -fforerun-use={plan} loops.o main.o -o stage2"));
        stays_clean("FORERUN_PREFETCH=on ./stage2 hostile");
        stays_clean("FORERUN_PREFETCH=off ./stage2 hostile");
        stays_clean("./stage2 hostile");
        plans::definitions(&ir).values().filter(|body| has(body)).count()
    };
    (count("planned.json", plans::prefetches), count("forced.json", plans::loads_ahead))
}

#[test]
fn hostile_data_does_not_fault() {
    for_each_clang(|project| {
        let (planned, forced) = check(project, "-O2");
        assert!(2 * planned > LOOPS, "only {planned} loops are prefetched");
        assert_eq!(forced, LOOPS);
    });
}

fn check_sanitized(flags: &str) {
    for_each_clang(|project| {
        let (planned, forced) = check(project, flags);
        assert!(planned >= 3 && forced >= LOOPS - 2, "only {planned} and {forced} loops are prefetched");
    });
}

#[test]
fn the_address_sanitizer_stays_quiet() {
    check_sanitized("-O2 -fsanitize=address");
}

#[test]
fn the_undefined_behaviour_sanitizer_stays_quiet() {
    check_sanitized("-O2 -fsanitize=undefined");
}

#[test]
fn the_thread_sanitizer_stays_quiet() {
    check_sanitized("-O2 -fsanitize=thread");
}
