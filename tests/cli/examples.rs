//! Each folder of examples/, run as its script says.

use crate::support::Project;

/// `holder` is the file that gets the code of orders.c.
fn run(example: &str, program: &str, holder: &str) -> Project {
    let project = Project::new();
    project.copy(&format!("examples/{example}"));
    project.ok("unset CARGO_TARGET_DIR; ./run.sh; rm -r profile");
    project.prints_the_total(program);
    assert!(project.prefetches(holder));
    assert!(!project.path("profile").exists(), "stage-1 code is left");
    project
}

#[test]
fn make() {
    run("make", "./app", "app");
}

#[test]
fn cmake() {
    let project = run("cmake", "build/app", "build/app");
    project.write("plan.json", crate::orders::empty_plan()).ok("cmake --build build");
    assert!(!project.prefetches("build/app"), "a changed plan must rebuild");
}

#[test]
fn meson() {
    let project = run("meson", "build/app", "build/liborders.so");
    project.write("plan.json", crate::orders::empty_plan()).ok("meson compile -C build");
    assert!(!project.prefetches("build/liborders.so"), "a changed plan must rebuild");
}

#[test]
fn autotools() {
    let project = run("autotools", "./app", ".libs/liborders.so");
    assert!(project.read("Makefile").contains("-DSIZEOF_LONG=8"));
}

#[test]
fn cargo() {
    run("cargo", "target/release/app", "target/release/build/app-*/out/liborders.a");
}
