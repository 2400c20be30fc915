//! A committed plan stays useful while the project changes around it.

use crate::support::{Project, for_each_clang};

#[test]
fn a_plan_survives_moves_debug_info_comments_and_edits_elsewhere() {
    for_each_clang(|project| {
        project.planned("-O2").compile_orders("-fforerun-strict -g").succeeds().silent();
        assert!(project.prefetches("orders.o"));

        project.edit("orders.c", "enum {", "/* New lines\n\n */\nint added(int *p) { return *p; }\nenum {");
        project.edit("orders.c", "total +=", "/* why */ total  +=").edit("orders.c", "first", "head");
        project.ok("mkdir -p moved/deeper; mv orders.c orders.h plan.json moved/deeper; cd moved
            forerun-cc -O2 -Werror -fforerun-strict -fforerun-use=deeper/plan.json -c $PWD/deeper/orders.c");
        assert!(project.prefetches("moved/orders.o"));
    });
}

#[test]
fn a_plan_saved_on_windows_gives_the_same_object() {
    let project = Project::new();
    project.planned("-O2").compile_orders("-o unix.o").succeeds();
    let text = project.read("plan.json").replace("\n  ", "\n\t").replace('\n', "\r\n");
    project.write("plan.json", format!("\u{feff}{text}")).compile_orders("-o windows.o").succeeds().silent();
    project.ok("cmp unix.o windows.o");
    project.sh("forerun-cc -Werror -fforerun-use=plan.json -E orders.c").succeeds().silent();
    assert!(project.prefetches("windows.o"));
}

#[test]
fn an_edit_costs_only_the_function_that_it_changes() {
    for_each_clang(|project| {
        project.copy("examples/src");
        let second = project.read("orders.c").replace("total_of_orders", "second_total");
        let second = &second[second.find("long second_total").unwrap()..];
        project.write("orders.c", project.read("orders.c") + &second.replace("+ walk", "- walk"));
        project.edit("orders.h", "#endif", "long second_total(long);\n#endif");
        project.edit("main.c", "return 0;", "return !second_total(atol(argv[1]));").plan_again("-O2");

        project.edit("orders.c", "- walk", "* walk");
        let run = project.compile_orders("-ffunction-sections").succeeds();
        run.stderr_has("second_total").stderr_lacks("total_of_orders");
        assert!(project.prefetches("-j .text.total_of_orders.prefetching orders.o"));
        assert!(!project.prefetches("-j .text.second_total -j .text.second_total.prefetching orders.o"));

        project.compile_orders("-fforerun-strict").fails(1).stderr_has("second_total");
    });
}

#[test]
fn other_optimisation_flags_are_given_as_the_cause() {
    let project = Project::new();
    project.planned("-O2").compile_orders("-O0").succeeds().stderr_has("-O2").stderr_has("-O0");
}

#[test]
fn static_functions_of_one_name_in_files_of_one_name_are_told_apart() {
    let project = Project::new();
    project.copy("examples/src").ok("mkdir hot cold");
    let walk = "__attribute__((noinline)) static long walk_all(long count)";
    let hot = project.read("orders.c").replace("long total_of_orders(long count)", walk);
    let cold = hot.replace("+ walk", "* walk");
    project.write("hot/util.c", hot + "long total_of_orders(long n) { return walk_all(n); }\n");
    project.write("cold/util.c", cold + "long never_called(long n) { return walk_all(n); }\n");
    let build = |stage: &str| {
        let compile = format!("forerun-cc -O2 -Werror -I.. {stage} -c util.c");
        let link = format!("forerun-cc {stage} main.c */util.o -o app").replace("../", "");
        project.sh(&format!("(cd hot; {compile}); (cd cold; {compile}); {link}")).succeeds().silent();
    };
    build("-fforerun-generate=profile");
    project.train("./app");
    build("-fforerun-strict -fforerun-use=../plan.json");
    assert!(project.prefetches("hot/util.o") && !project.prefetches("cold/util.o"));
}

#[test]
fn a_configure_probe_is_not_a_changed_main() {
    let project = Project::new();
    project.copy("examples/src").ok("cat orders.c main.c >whole.c");
    project.edit("whole.c", "long total_of", "__attribute__((always_inline)) inline long total_of");
    project.ok("forerun-cc -O2 -fforerun-generate=profile whole.c -o app");
    assert!(project.train("./app").read("plan.json").contains("\"main\""));
    project.write("conftest.c", "int main(int n, char **v) { while (*v[n]) n++; return n; }");
    project.sh("forerun-cc -O2 -fforerun-strict -fforerun-use=plan.json conftest.c").succeeds().silent();
}

#[test]
fn profiles_of_an_older_build_are_not_mixed_in_silently() {
    let project = Project::new();
    project.planned("-O2").edit("orders.c", "+ walk", "* walk");
    project.ok("forerun-cc -O2 -fforerun-generate=profile *.c -o app; ./app 100000");
    project.sh("forerun plan profile -o plan.json").succeeds().stderr_has("older");
    project.compile_orders("-fforerun-strict").succeeds().silent();
    assert!(project.prefetches("orders.o"));
}
