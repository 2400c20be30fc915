//! `forerun plan --huge-pages`: the hot and dense memory is advised, and no other.

use forerun_profile::plan::{Driver, Plan, Scout};

use crate::support::{Project, for_each_clang};

const ADVISED: [&str; 6] = ["hot", "zeroed", "aligned", "grown", "statics", "mapped"];

/// Under any other setting the runtime asks for nothing.
fn are_on_request() -> bool {
    std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled")
        .is_ok_and(|it| it.contains("[madvise]"))
}

fn advised(output: &str) -> Vec<&str> {
    assert!(output.starts_with("errno 77\n") && output.lines().count() == 11, "{output}");
    output.lines().filter_map(|line| line.strip_suffix(" advised")).collect()
}

fn train(project: &Project) {
    project
        .copy("tests/programs/memory")
        .ok("forerun-cc -O2 -fforerun-generate=profile tables.c -o stage1 && ./stage1 1");
}

#[test]
fn hot_and_dense_memory_is_advised_at_sizes_that_training_never_saw() {
    for_each_clang(|project| {
        train(project);
        project
            .sh("forerun plan profile --huge-pages -o plan.json")
            .succeeds()
            .stderr_has("asks for huge pages at");
        let run = project
            .sh("forerun-cc -O2 -fforerun-use=plan.json tables.c -o app && FORERUN_REPORT=1 ./app 16 remap")
            .succeeds();
        if are_on_request() {
            assert_eq!(advised(&run.stdout), ADVISED);
            run.stderr_has("huge pages: advised 1");
        } else {
            assert_eq!(advised(&run.stdout), [""; 0]);
            run.stderr_has("left to the system");
        }
        assert_eq!(advised(&project.ok("FORERUN_HUGE_PAGES=off ./app 16")), [""; 0]);
        let memory = Plan::load(&project.path("plan.json")).unwrap().memory.unwrap();
        assert!(
            memory.allocations.iter().any(|it| it.heap && !it.large && it.site.function == "main"),
            "{memory:?}"
        );
    });
}

#[test]
fn memory_that_training_filled_and_the_run_does_not_stays_small() {
    for_each_clang(|project| {
        project.copy("tests/programs/memory").ok(
            "forerun-cc -O2 -fforerun-generate=profile filling.c -o stage1 && ./stage1 8 100000 4096
             forerun plan profile --huge-pages -o plan.json
             forerun-cc -O2 -fforerun-use=plan.json filling.c -o app",
        );
        let memory = Plan::load(&project.path("plan.json")).unwrap().memory.unwrap();
        assert_eq!(memory.allocations.iter().filter(|it| it.large).count(), 2, "{memory:?}");
        for input in ["64 500 4096", "64 500 16", "64 20000 2100", "8 100000 100", "64 400000 4096"] {
            let peak = |setting: &str| {
                project
                    .ok(&format!("FORERUN_HUGE_PAGES={setting} ./app {input}"))
                    .trim()
                    .parse::<u64>()
                    .unwrap()
            };
            let (off, on) = (peak("off"), peak("on"));
            assert!(on <= off + off / 10 + 8 + 1, "{input}: from {off} MB to {on} MB");
        }
    });
}

#[test]
fn a_table_that_fills_in_no_order_gets_huge_pages_once_it_is_full() {
    let project = Project::new();
    project
        .copy("tests/programs/memory")
        .ok("forerun-cc -O2 -fforerun-generate=profile filling.c -o stage1 && ./stage1 8 100000 16
         forerun plan profile --huge-pages -o plan.json");
    // Without prefetches, only the polls call the runtime while the table fills.
    let mut plan = Plan::load(&project.path("plan.json")).unwrap();
    plan.functions.clear();
    plan.memory.as_mut().unwrap().allocations.retain(|it| it.site.key % 2 == 1);
    project.write("plan.json", plan.to_json());
    project.ok("forerun-cc -O2 -fforerun-use=plan.json filling.c -o app");
    let collapsed = |keys: u32| {
        let report = project.sh(&format!("FORERUN_REPORT=1 ./app 64 {keys} 16")).succeeds().stderr;
        report
            .split_once("collapsed ")
            .map(|(_, rest)| rest.split(' ').next().unwrap().parse::<u32>().unwrap())
    };
    assert_eq!(collapsed(500), are_on_request().then_some(0));
    assert_eq!(collapsed(2_000_000).map(|megabytes| megabytes > 0), are_on_request().then_some(true));
}

#[test]
fn an_allocator_in_a_file_without_loops_is_advised() {
    let project = Project::new();
    project.copy("tests/programs/memory").write(
        "xalloc.c",
        "#include <stdlib.h>\nvoid *xalloc(size_t alignment, size_t bytes) { return aligned_alloc(alignment, bytes); }\n",
    );
    let run = project.sh("forerun-cc -O2 -fforerun-generate=profile -c xalloc.c
         forerun-cc -O2 -fforerun-generate=profile -Daligned_alloc=xalloc filling.c xalloc.o -o stage1 && ./stage1 1 1 4096
         forerun plan profile --huge-pages -o plan.json
         forerun-cc -O2 -fforerun-use=plan.json -c xalloc.c
         forerun-cc -O2 -fforerun-use=plan.json -Daligned_alloc=xalloc filling.c xalloc.o -o app
         FORERUN_REPORT=1 ./app 1 1 4096");
    run.succeeds()
        .stderr_has(if are_on_request() { "huge pages: advised" } else { "left to the system" })
        .stderr_lacks("advised 0 MB");
}

#[test]
fn nothing_is_advised_unless_the_plan_was_asked_to() {
    let project = Project::new();
    train(&project);
    let output = project.ok("forerun plan profile -o plan.json && forerun-cc -O2 -fforerun-use=plan.json tables.c -o app && ./app 4");
    assert_eq!(advised(&output), [""; 0]);
    assert!(
        !project.read("plan.json").contains("allocations")
            && project.read("plan.json").contains("density_percent")
    );
}

/// A scout would have to ask the kernel about each part of a heap that advice had split.
#[test]
fn beside_a_scout_the_heap_is_not_split() {
    let project = Project::new();
    train(&project);
    project.ok("forerun plan profile --huge-pages -o plan.json");
    let mut plan = Plan::load(&project.path("plan.json")).unwrap();
    for scouts in
        [vec![], vec![Scout { driver: Some(Driver { lanes: 8, ..Driver::default() }), ..Scout::default() }]]
    {
        let splits = scouts.is_empty();
        plan.functions.iter_mut().for_each(|function| function.scouts.clear());
        plan.functions[0].scouts = scouts;
        project.write("plan.json", plan.to_json());
        let output = project.ok(
            "forerun-cc -O2 -fforerun-use=plan.json tables.c -o app && GLIBC_TUNABLES=glibc.malloc.mmap_max=0 ./app 16",
        );
        assert_eq!(advised(&output).contains(&"hot"), splits && are_on_request(), "{output}");
        assert_eq!(advised(&output).contains(&"mapped"), are_on_request(), "{output}");
    }
}
