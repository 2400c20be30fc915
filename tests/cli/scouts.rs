//! A scout follows a call into another file, and costs only speed when a half is missing or the data is hostile.

use forerun_profile::plan::{Decision, Reason};

use crate::plans;
use crate::support::{Project, for_each_clang};

const MODES: [&str; 3] = ["", "hostile", "threads"];

/// Trains, writes the planner's plan and one that asks for everything, and gives what the plain build prints.
fn trained(project: &Project, flags: &str) -> [String; 3] {
    project.copy("tests/programs/scouts").ok(&format!(
        "$CLANG {flags} main.c table.c -lm -pthread -o plain
         forerun-cc {flags} -fforerun-generate=profile main.c table.c -lm -pthread -o stage1 && ./stage1"
    ));
    project.write("plan.json", plans::untimed(project, plans::DEFAULTS).to_json());
    project.write("forced.json", plans::everything(&plans::trained(project)).to_json());
    MODES.map(|mode| project.ok(&format!("./plain {mode}")))
}

fn prints(project: &Project, expected: &[String; 3]) {
    for (mode, expected) in MODES.into_iter().zip(expected) {
        for choice in ["on", "auto"] {
            assert_eq!(
                &project.ok(&format!("FORERUN_PREFETCH={choice} ./stage2 {mode}")),
                expected,
                "{mode} {choice}"
            );
        }
    }
}

#[test]
fn hostile_data_neither_faults_nor_traps() {
    for_each_clang(|project| {
        let expected = trained(project, "-O2");
        for plan in ["plan", "forced"] {
            let build = format!(
                "forerun-cc -O2 -fforerun-use={plan}.json -Rpass-analysis=forerun main.c table.c -lm -pthread -o stage2"
            );
            let run = project
                .sh(&build)
                .succeeds()
                .stderr_has("companion of find: exact")
                .stderr_has("scout of total");
            if plan == "forced" {
                run.stderr_has("scout of until_the_end: checked").stderr_has("scout of weighed: checked");
            }
            prints(project, &expected);
        }
    });
}

/// The instructions of the companion that ran, and of everything else, do not depend on the clock.
fn runs_the_companion(project: &Project) -> bool {
    project.ok("FORERUN_PREFETCH=on valgrind -q --tool=callgrind --callgrind-out-file=calls ./stage2");
    project.read("calls").contains("find.companion")
}

#[test]
fn the_halves_find_each_other_with_and_without_link_time_optimisation() {
    for flags in ["-O2", "-O2 -flto=thin -fuse-ld=lld"] {
        let project = Project::new();
        let expected = trained(&project, flags);
        project
            .ok(&format!("forerun-cc {flags} -fforerun-use=plan.json main.c table.c -lm -pthread -o stage2"));
        prints(&project, &expected);
        assert!(runs_the_companion(&project), "{flags}");
    }
}

#[test]
fn a_missing_or_stale_half_costs_only_speed() {
    let project = Project::new();
    let expected = trained(&project, "-O2");
    let link = "forerun-cc -O2 -fforerun-use=plan.json main.c table.o -lm -pthread -o stage2";
    for table in [
        "$CLANG -O2 -c table.c",
        "forerun-cc -O2 -fforerun-use=forced.json -c table.c",
        "sed -i 's/if (entry->key == key)/if (entry->key == key || key < -9)/' table.c; forerun-cc -O2 -fforerun-use=plan.json -c table.c",
    ] {
        project.ok(&format!("{table}\n{link}"));
        prints(&project, &expected);
        assert!(!runs_the_companion(&project), "{table}");
    }
}

#[test]
fn a_companion_does_not_stand_for_a_function_that_replaces_its_own() {
    for_each_clang(|project| {
        let library =
            |flags: &str| format!("forerun-cc -O2 -fPIC -shared {flags} search.c count.c -o libtree.so");
        let run = |flags: &str| {
            project.ok(&format!("$CLANG -O2 {flags} main.c ./libtree.so -o app && FORERUN_PREFETCH=on ./app"))
        };
        project.copy("tests/programs/interposed").ok(&library(""));
        let expected = ["-DREPLACE", ""].map(run);
        project.ok(&library("-fforerun-generate=profile"));
        run("");
        for plan in [plans::untimed(project, plans::DEFAULTS), plans::everything(&plans::trained(project))] {
            project.write("plan.json", plan.to_json());
            let build = project.sh(&library("-fforerun-use=plan.json -Rpass-analysis=forerun"));
            build.succeeds().stderr_has("companion of search: exact").stderr_has("scout of count");
            assert_eq!(["-DREPLACE", ""].map(run), expected);
            project.ok("FORERUN_PREFETCH=on valgrind -q --tool=callgrind --callgrind-out-file=calls ./app");
            assert!(project.read("calls").contains("search.companion"));
        }
    });
}

#[test]
fn a_process_at_its_limit_of_mappings_takes_no_hole_for_readable() {
    let project = Project::new();
    project.write(
        "probe.c",
        r#"#include <stdio.h>
        #include <sys/mman.h>
        void *__forerun_stays_readable(char *start, char *end);
        int main(void) {
            char *pages = mmap(0, 3 << 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            mprotect(pages + (1 << 16), 1 << 16, PROT_NONE);
            puts(__forerun_stays_readable(pages, pages + (1 << 16)) ? "asked" : "cannot ask");
            for (int n = 0; n < 1 << 21 && mmap(0, 4096, n % 2, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED; n++)
                if (__forerun_stays_readable(pages, pages + (3 << 16))) return 1;
        }"#,
    );
    project.write("plan.json", forerun_profile::plan::Plan::default().to_json());
    assert_eq!(project.ok("forerun-cc -O2 -fforerun-use=plan.json probe.c -o probe && ./probe"), "asked\n");
}

#[test]
fn a_scout_that_must_check_its_loads_is_planned_only_before_the_second_thread() {
    let project = Project::new();
    project.write(
        "threads.c",
        r#"#include <pthread.h>
        #include <stdlib.h>
        enum { N = 1 << 19 };
        struct node { struct node *next; long pad[7]; } *table[N], pool[N];
        __attribute__((noinline)) long depth(long key) {
            long depth = 0;
            for (struct node *at = table[key * 0x9e3779b1 % N]; at; at = at->next) depth++;
            return depth;
        }
        void *measure(void *depths) {
            for (long key = 0; key < N; key++) ((long *)depths)[key] = depth(key);
            return 0;
        }
        void *idle(void *nothing) { return nothing; }
        int main(int early, char **argv) {
            for (long i = 0; i < N; i++) {
                struct node **slot = &table[rand() % N];
                pool[i].next = *slot, *slot = &pool[i];
            }
            pthread_t thread;
            long *depths = malloc(N * sizeof *depths);
            if (early > 1) measure(depths);
            pthread_create(&thread, 0, early > 1 ? idle : measure, depths);
            return pthread_join(thread, 0);
        }"#,
    );
    project.ok("forerun-cc -O2 -fforerun-generate=profile threads.c -pthread -o stage1");
    let planned = |arguments: &str| {
        project.ok(&format!("rm -rf profile && ./stage1 {arguments}"));
        let plan = plans::untimed(&project, plans::DEFAULTS);
        let sites = plan.functions.iter().flat_map(|function| &function.sites);
        let is_refused = sites.into_iter().any(|site| site.decision == Decision::Refused(Reason::Threads));
        (plan.functions.iter().any(|function| !function.scouts.is_empty()), is_refused)
    };
    assert_eq!(planned(""), (false, true));
    assert_eq!(planned("early"), (true, false));
}
