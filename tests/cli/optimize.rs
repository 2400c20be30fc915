//! `forerun optimize`. Where a verdict matters, the benchmark sleeps in one build, so that it is certain.

use crate::support::{Project, Run};

const IS_PREFETCHED: &str = "grep -q __forerun_ app";

fn project() -> Project {
    let project = Project::new();
    project.copy("examples/make");
    project
}

fn optimize(project: &Project, build: &str, more: &str) -> Run {
    project.sh(&format!("forerun optimize --build '{build}' --train './app 100000' {more}"))
}

#[test]
fn it_leaves_a_plan_and_the_build_that_uses_it() {
    let project = project();
    optimize(&project, "make -B", "").succeeds().stdout_has("forerun-plan.json").stderr_has("training");
    assert!(project.prefetches("app"));
    project.prints_the_total("./app");
    project.ok("mv app left; make -B CC='forerun-cc -fforerun-use=forerun-plan.json'; cmp app left");
}

#[test]
fn it_tunes_and_reports_a_gain() {
    let project = project();
    let bench = format!("--pairs 5 -o p.json --bench './app 10; date +%N; {IS_PREFETCHED} || sleep 0.5'");
    let run = optimize(&project, "make -B", &bench).succeeds().stderr_has("trying distance");
    run.stdout_has("Speed-up: ").stdout_has("95% confidence interval").stdout_has("same in 1 of 2 lines");
    assert!(project.prefetches("app"));
    project.ok("mv app left; make -B CC='forerun-cc -fforerun-use=p.json'; cmp app left");
}

#[test]
fn it_says_when_nothing_was_gained_and_drops_every_site() {
    let project = project();
    let bench = format!("--pairs 3 --bench './app 10; if {IS_PREFETCHED}; then sleep 0.1; fi'");
    optimize(&project, "make -B", &bench).succeeds().stdout_has("Nothing was gained");
    assert!(project.read("forerun-plan.json").contains("no-gain"));
    project.ok("mv app left; make -B CC=forerun-cc; cmp app left");
}

#[test]
fn a_different_output_is_an_error_and_leaves_the_plain_program() {
    let project = project();
    let run =
        optimize(&project, "make -B", &format!("--bench '{IS_PREFETCHED} && echo wrong || echo right'"));
    run.fails(1).stderr_has("`wrong` with prefetching and `right` without");
    assert!(!project.prefetches("app") && !project.path("forerun-plan.json").exists());
}

#[test]
fn it_drives_cmake_which_remembers_its_compiler() {
    let project = project();
    let lists = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_compile_options(-O2)
        add_library(orders SHARED src/orders.c)\nadd_executable(app src/main.c)\ntarget_link_libraries(app orders)";
    project.write("CMakeLists.txt", lists);
    let build =
        "cmake -B b -DCMAKE_C_COMPILER_LAUNCHER=ccache && cmake --build b --clean-first && cp b/app .";
    optimize(&project, build, "").succeeds();
    assert!(project.prefetches("b/liborders.so"));
}

#[test]
fn a_training_run_that_answers_with_its_status_gets_advice() {
    optimize(&project(), "make -B", "--train ./app")
        .fails(1)
        .stderr_has("usage: app")
        .stderr_has("test $? = 2");
}

#[test]
fn it_notices_a_build_that_does_not_do_as_told() {
    for (build, cause) in [
        ("make -B CC=gcc", "ignored the wrapper"),
        ("make", "rebuilt nothing"),
        ("touch src/main.c; rm -f main.o; make", "still holds stage-1 code"),
        ("echo the cause; exit 3", "| the cause"),
        ("make -B && gcc src/*.c -o app", "wrote no profile"),
    ] {
        let project = project();
        optimize(&project, build, "").fails(1).stderr_has(cause);
    }
}
