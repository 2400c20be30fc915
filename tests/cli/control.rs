//! Include and exclude lists, and forerun.h.

use crate::support::{Project, for_each_clang};

fn plan_names_the_walk(project: &Project) -> bool {
    project.read("plan.json").contains("\"prefetch\"")
}

#[test]
fn lists_choose_functions_and_files_in_both_stages() {
    let project = Project::new();
    project.planned("-O2");
    for (flags, chosen) in [
        ("-fforerun-include-functions=other,total_*", true),
        ("-fforerun-include-functions=other", false),
        ("-fforerun-exclude-functions=other -fforerun-exclude-functions=total_of_orders", false),
        ("-fforerun-include-files=ord*.c", true),
        ("-fforerun-include-files=main.c", false),
        ("-fforerun-include-files=*.c -fforerun-exclude-files=forerun-test-*/orders.c", false),
    ] {
        project.compile_orders(flags).succeeds().silent();
        assert_eq!(project.prefetches("orders.o"), chosen, "{flags}");
        let symbols =
            project.ok(&format!("forerun-cc -O2 -fforerun-generate=p {flags} -c orders.c; nm orders.o"));
        assert_eq!(symbols.contains("__forerun_tick"), chosen, "{flags}");
    }
    project.ok("$CLANG -O2 $(forerun flags --use plan.json --exclude-functions 'total_*') -c orders.c");
    assert!(!project.prefetches("orders.o"));
}

fn with_header(project: &Project) -> &Project {
    project.copy("examples/src").copy("include");
    project.edit("orders.c", "#include <stdlib.h>", "#include <stdlib.h>\n#include \"forerun.h\"")
}

#[test]
fn a_function_can_opt_out() {
    for_each_clang(|project| {
        with_header(project).edit("orders.c", "long total_of", "FORERUN_OPT_OUT long total_of");
        let symbols = project.ok("forerun-cc -O2 -fforerun-generate=p -c orders.c; nm orders.o");
        assert!(!symbols.contains("__forerun_tick"), "{symbols}");
    });
}

#[test]
fn a_paused_phase_stays_out_of_the_plan() {
    for_each_clang(|project| {
        with_header(project).edit(
            "orders.c",
            "struct order *first = make",
            "forerun_pause();\nstruct order *first = make",
        );
        assert!(!plan_names_the_walk(project.plan_again("-O2")));

        project.edit("orders.c", "long total = 0;", "long total = 0;\nforerun_resume();");
        assert!(plan_names_the_walk(project.plan_again("-O2")));
        project.compile_orders("-fforerun-strict").succeeds().silent();
        assert!(project.prefetches("orders.o"));
        for flags in ["-O2", "-O0", "-fforerun-exclude-files=*"] {
            project.compile_orders(flags).succeeds();
            let symbols = project.ok("nm orders.o");
            assert!(!symbols.contains("pause") && !symbols.contains("resume"), "{flags}: {symbols}");
        }
    });
}

#[test]
fn the_header_is_nothing_in_a_plain_build() {
    let project = Project::new();
    project.copy("include");
    let marked = "#include \"forerun.h\"\nFORERUN_OPT_OUT int f(int *p) { forerun_pause(); ++*p; forerun_resume(); return 1; }\n";
    project.write("marked/a.c", marked).write("plain/a.c", "int f(int *p) { ++*p; return 1; }\n");
    let strict = "-O2 -Wall -Wextra -pedantic -Werror -I. -c";
    for compiler in ["gcc -std=c89", "forerun-cc -std=c89", "forerun-c++ -xc++"] {
        project.ok(&format!(
            "{compiler} {strict} marked/a.c -o 1.o; {compiler} {strict} plain/a.c -o 2.o; cmp 1.o 2.o"
        ));
    }
    project.ok(&format!(
        "forerun-c++ -xc++ -fforerun-generate=p {strict} marked/a.c; nm a.o | grep -x '.* __forerun_pause'"
    ));
}
