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
fn the_lines_that_are_fetched_are_those_that_the_program_goes_on_to_read() {
    for_each_clang(|project| {
        project.copy("tests/programs/accuracy");
        project.ok(
            "$CLANG -O2 -c main.c && forerun-cc -O2 -fforerun-generate=profile kernels.c main.o && ./a.out",
        );
        let mut plan = plans::everything(&plans::trained(project));
        // The queue is too short to look ahead in, so without a scout only the prefetch on entry can serve it.
        plan.functions.iter_mut().filter(|it| it.id.name == "follow").for_each(|it| it.scouts.clear());
        // An iterator reads its slots in order, so a real plan fetches only for its last site, the link.
        let iterators = plan.functions.iter_mut().filter(|it| it.id.name.starts_with("by_"));
        iterators.flat_map(|it| &mut it.scouts).for_each(|it| it.sites = Vec::from_iter(it.sites.pop()));
        let drivers =
            plan.functions.iter_mut().flat_map(|it| &mut it.scouts).filter_map(|it| it.driver.as_mut());
        drivers.for_each(|driver| driver.lanes = 32);
        project.write("plan.json", plan.to_json());
        let ir = project.ok("forerun-cc -O2 -fforerun-use=plan.json -S -emit-llvm kernels.c -o -");
        let ir = ir.replace("call void @llvm.prefetch.p0(", "call void @fetched(");
        project.write("kernels.ll", ir + "declare void @fetched(ptr, i32, i32, i32)\n");
        // With so small an environment, `main`'s variables often lie in the stack's highest page.
        let runs = project.ok("$CLANG -c kernels.ll && forerun-cc -fforerun-use=plan.json kernels.o main.o
             for run in $(seq 8); do env -i FORERUN_PREFETCH=on ./a.out; done");
        assert_eq!(runs.lines().count(), 40);
        for (kernel, percent) in runs.lines().map(|line| line.split_once(' ').unwrap()) {
            assert!(percent.parse::<u32>().unwrap() >= 90, "{kernel} finds {percent}% of its lines fetched");
        }
    });
}

#[test]
fn the_calls_of_a_function_stand_where_it_reads_its_position() {
    let project = Project::new();
    project.copy("tests/programs/accuracy");
    project
        .ok("$CLANG -O2 -c main.c && forerun-cc -O2 -fforerun-generate=profile kernels.c main.o && ./a.out");
    let functions = plans::trained(&project);
    let finder = functions.iter().find(|it| it.id.name == "find_next").unwrap();
    let place = &finder.loops[0].location;
    let source = project.read("kernels.c");
    let line = source.lines().nth(place.line as usize - 1).unwrap();
    assert!(line[..place.column as usize - 1].ends_with("finder->at"), "{place:?}");
}

#[test]
fn a_block_that_the_loop_frees_is_not_read_again_wherever_it_lay() {
    let project = Project::new();
    project.write(
        "frees.c",
        r#"#include <malloc.h>
        #include <stdio.h>
        #include <stdlib.h>
        enum { N = 1 << 14 };
        struct node { struct node *next; long value; } spare = {&spare, 1}, *nodes[N + 1];
        void *crumbs[N];
        /* After the block has gone, each pointer into it is replaced just before its turn. */
        __attribute__((noinline)) long drain(struct node **nodes, void **blocks, long n) {
            long sum = 0;
            for (long i = 0; i < n; i++) {
                sum += nodes[i]->next->next->value;
                free(blocks[i]);
                if (i >= n / 2) nodes[i + 1] = &spare;
            }
            return sum;
        }
        int main(int in_heap, char **argv) {
            mallopt(M_MMAP_THRESHOLD, in_heap > 1 ? 1 << 24 : 1 << 16);
            for (long i = 0; i < N; i++) crumbs[i] = i == N / 2 ? 0 : malloc(8);
            struct node *block = crumbs[N / 2] = malloc(8 * N * sizeof *block);
            for (long i = 0; i < 8 * N; i++) block[i] = (struct node){block + rand() % (8 * N), i};
            for (long i = 0; i < N; i++) nodes[i] = block[i].next;
            printf("%ld\n", drain(nodes, crumbs, N));
        }"#,
    );
    let runs = "export FORERUN_PREFETCH=on; ./a.out; ./a.out heap";
    let expected = project.ok(&format!("forerun-cc -O2 -fforerun-generate=profile frees.c; {runs}"));
    project.write("plan.json", plans::everything(&plans::trained(&project)).to_json());
    let build = project.sh("forerun-cc -O2 -fforerun-use=plan.json -Rpass-analysis=forerun frees.c");
    build.succeeds().stderr_has("scout of drain: checked");
    assert_eq!(project.ok(runs), expected);
}

#[test]
fn only_a_small_block_of_the_c_library_s_own_allocator_is_freed_without_a_release() {
    let project = Project::new();
    project.write(
        "probe.c",
        r#"#include <stdio.h>
        #include <stdlib.h>
        void *__forerun_stays_in_heap(void *function, void *block);
        int main(void) {
            void *small = malloc(100), *large = malloc(1 << 26);
            void *cases[][2] = {{free, small}, {realloc, small}, {malloc, 0}, {free, large}, {puts, small}};
            for (int i = 0; i < 5; i++) putchar(__forerun_stays_in_heap(cases[i][0], cases[i][1]) ? 'y' : 'n');
        }"#,
    );
    project.write("plan.json", forerun_profile::plan::Plan::default().to_json());
    let answers =
        |flags| project.ok(&format!("forerun-cc {flags} -fforerun-use=plan.json probe.c && ./a.out"));
    assert_eq!(["-O2", "-fsanitize=thread"].map(answers), ["yyynn", "nnnnn"]);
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
    project.write("plan.json", plans::untimed(&project, plans::DEFAULTS).to_json());
    (project.sh("forerun report plan.json").succeeds())
        .stdout_has("is prefetched only until the program starts a second thread")
        .stdout_has(", while the program has one thread");
}
