//! Random C loops must compute the same in both stages as an unoptimised copy does, whatever the plan forces.
//!
//! `make random` runs many more. Program `k` is the same everywhere, and so are the flags and plans of
//! its batch, so `make random FIRST=k PROGRAMS=1` repeats a failure.

mod calls;
mod loops;
mod program;

use std::ops::Range;

use crate::plans;
use crate::support::{Project, clangs};

/// Programs in one translation unit.
const BATCH: u64 = 50;
/// Two batches in a row take each of these: one with the oldest clang, and one with the newest.
const FLAGS: [&str; 10] = [
    "-O2",
    "-O3",
    "-O1",
    "-Os",
    "-O0",
    "-O2 -g",
    "-O2 -fno-strict-aliasing -fwrapv",
    "-O3 -fno-unroll-loops -fPIC",
    "-Oz",
    "-O2 -march=native",
];
/// Without a request: each optimisation level once.
const USUAL_PROGRAMS: u64 = 10 * BATCH;

#[derive(Debug, Default)]
struct Tally {
    programs: usize,
    /// Those that were correct programs on some input.
    ran: usize,
    inputs: usize,
    /// Those that ran and were optimised, and the ones among them with each kind of added code.
    optimised: usize,
    prefetching: usize,
    loading_ahead: usize,
    scouting: usize,
    /// Changes from one version of a loop to the other.
    switches: u64,
}

fn source(seeds: Range<u64>) -> String {
    let programs: String = seeds.clone().map(program::program).collect();
    let names: String = seeds.clone().map(|seed| format!("p{seed}, ")).collect();
    let seeds: String = seeds.map(|seed| format!("{seed}, ")).collect();
    format!(
        "#include \"world.h\"\n{programs}#ifdef TRACE\nprogram *const programs[] = {{{names}0}};\n\
         const u64 seeds[] = {{{seeds}}};\n#endif\n"
    )
}

fn check(project: &Project, batch: u64, tally: &mut Tally) {
    let _evidence = project.kept_on_failure(&format!("random-{batch}"));
    let seeds = batch * BATCH..(batch + 1) * BATCH;
    let flags = format!("{} -w", FLAGS[batch as usize / 2 % FLAGS.len()]);
    project.write("programs.c", source(seeds.clone()));
    for (file, half) in [("this.c", "THIS_FILE"), ("other.c", "OTHER_FILE")] {
        project.write(file, format!("#define {half}\n#include \"programs.c\"\n"));
    }
    project.ok("rm -rf profile; $CLANG -w -DTRACE -DTHIS_FILE -DOTHER_FILE -c programs.c -o traced.o");
    // Forerun's work ends with the IR. An optimising back end takes half of a batch's time, so few batches get one.
    let back_end = if batch.is_multiple_of(7) { &flags } else { "-O0 -w" };
    let build = |program: &str, stage: &str, linking: &str| {
        project.ok(&format!(
            "forerun-cc {flags} {stage} -S -emit-llvm this.c other.c
             $CLANG {back_end} -Xclang -disable-llvm-passes -c this.ll other.ll
             forerun-cc {stage} {linking} this.o other.o traced.o harness.o -o {program}"
        ))
    };
    build("stage1", "-fforerun-generate=profile", "");
    let expected = project.ok("./stage1");
    assert_eq!(expected.lines().find(|line| line.ends_with("WRONG")), None, "stage 1 differs from the copy");
    let prints_the_same = |script: &str| {
        let run = project.sh(script).succeeds();
        let difference = run.stdout.lines().zip(expected.lines()).find(|(left, right)| left != right);
        assert!(run.stdout == expected, "{script}\nprinted otherwise than stage 1: {difference:?}");
        run.stderr
    };

    // Three and seven share no factor with the turns of the flags and clangs, so every mixture comes up.
    let governor = !batch.is_multiple_of(3);
    project.write("plan.json", plans::forced(&plans::trained(project), governor, batch).to_json());
    build("stage2", "-fforerun-use=plan.json -fforerun-strict", "-Wl,--wrap=__forerun_govern");
    prints_the_same("FORERUN_PREFETCH=on ./stage2");
    if governor {
        prints_the_same("FORERUN_PREFETCH=auto ./stage2");
        let switches = prints_the_same("FORERUN_PREFETCH=on ./stage2 fickle").trim().parse::<u64>().unwrap();
        assert!(switches > BATCH, "only {switches} switches");
        tally.switches += switches;
    }

    let ran: Vec<_> = seeds.filter(|seed| expected.contains(&format!("program {seed} "))).collect();
    tally.programs += BATCH as usize;
    tally.ran += ran.len();
    tally.inputs += expected.lines().count();
    if !flags.contains("-O0") {
        let ir = project.read("this.ll");
        let of_interest = |name: &str| ran.iter().any(|seed| name == format!("body{seed}"));
        for (_, body) in plans::definitions(&ir).iter().filter(|(name, _)| of_interest(name)) {
            tally.optimised += 1;
            tally.prefetching += usize::from(plans::prefetches(body));
            tally.loading_ahead += usize::from(plans::loads_ahead(body));
            tally.scouting += usize::from(body.contains("__forerun_begin_scout"));
        }
    }
}

#[test]
fn random_loops_print_the_same_under_any_plan() {
    let setting = |name: &str| std::env::var(name).ok().filter(|text| !text.is_empty());
    let number = |name: &str| setting(name).map(|text| text.parse::<u64>().expect("a whole number"));
    let first = number("FORERUN_RANDOM_FIRST").unwrap_or(0);
    let programs = number("FORERUN_RANDOM_PROGRAMS").unwrap_or(USUAL_PROGRAMS);
    let projects: Vec<_> = clangs().into_iter().map(Project::with).collect();
    for project in &projects {
        project.copy("tests/random").ok("$CLANG -O2 -Wall -Werror -c harness.c");
    }
    let mut tally = Tally::default();
    for batch in first / BATCH..(first + programs).div_ceil(BATCH) {
        let project = &projects[batch as usize % 2 * (projects.len() - 1)];
        eprintln!("programs from {} with {}", batch * BATCH, project.clang.tool("clang"));
        check(project, batch, &mut tally);
    }
    eprintln!("{tally:?}");
    assert!(10 * tally.ran >= 8 * tally.programs && tally.inputs >= 3 * tally.programs, "{tally:?}");
    assert!(10 * tally.prefetching >= 8 * tally.optimised, "{tally:?}");
    assert!(10 * tally.scouting >= 3 * tally.optimised, "{tally:?}");
    assert!(10 * tally.loading_ahead >= 6 * tally.optimised, "{tally:?}");
}
