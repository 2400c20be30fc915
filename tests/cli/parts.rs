//! The functions that stage 2 makes from a loop or a recursion link and run wherever their owner does.

use crate::plans;
use crate::support::{Project, for_each_clang};

/// Builds tests/programs/parts with every possible prefetch, and gives the symbols of its first object.
fn runs_the_same(project: &Project, flags: &str) -> String {
    project.copy("tests/programs/parts").copy("tests/pass/data.h");
    let cxx = format!("forerun-c++ -O3 -Qunused-arguments {flags}");
    let files = "main.cpp again.cpp apply.cpp";
    let expected = project.ok(&format!("rm -rf profile; {cxx} -fforerun-generate=profile {files}; ./a.out"));
    project.write("plan.json", plans::everything(&plans::trained(project)).to_json());
    project.ok(&format!("{cxx} -fforerun-use=plan.json -c {files}; {cxx} -fforerun-use=plan.json *.o"));
    for mode in ["on", "off", "auto"] {
        assert_eq!(project.ok(&format!("FORERUN_PREFETCH={mode} ./a.out")), expected, "{flags} {mode}");
    }
    project.sh("FORERUN_REPORT=1 ./a.out").stderr_has("gather").stderr_has("weigh");
    project.ok("llvm-nm-$LLVM main.o")
}

#[test]
fn parts_of_inline_functions_are_kept_once_and_survive_thin_lto() {
    for_each_clang(|project| {
        assert!(runs_the_same(project, "").contains(".prefetching"));
        assert_eq!(project.ok("nm a.out | grep -c 'gather.*prefetching'"), "1\n");
        assert!(runs_the_same(project, "-flto=thin -fuse-ld=lld").contains(".prefetching"));
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn loops_on_a_split_stack_stay_in_their_function() {
    let symbols = runs_the_same(&Project::new(), "-fsplit-stack");
    let of_gather: Vec<_> = symbols.lines().filter(|symbol| symbol.contains("gather")).collect();
    assert!(!of_gather.is_empty() && !of_gather.concat().contains(".prefetching"), "{symbols}");
}

#[test]
fn with_prefetching_off_a_call_goes_to_the_untouched_copy() {
    let project = Project::new();
    project.write(
        "caller.c",
        r#"#include <stdio.h>
        __attribute__((noinline)) void tell(void) { printf("%p\n", (char *)__builtin_return_address(0) - 1); }
        int index_of[4096], values[4096];
        __attribute__((noinline)) int gather(int n) {
            int sum = 0;
            for (int i = 0; i < n; i++) sum += values[index_of[i]];
            return tell(), sum + 1;
        }
        int main(int argc, char **argv) { return gather(4000 + argc) + gather(argc) - 2; }"#,
    );
    project.ok("forerun-cc -O2 -fforerun-generate=profile caller.c; ./a.out");
    project.write("plan.json", plans::everything(&plans::trained(&project)).to_json());
    project.ok("forerun-cc -O2 -no-pie -fforerun-use=plan.json caller.c");
    for (mode, copy) in [("off", "gather.untouched\n"), ("on", "gather.versions\n")] {
        let callers = format!("FORERUN_PREFETCH={mode} ./a.out | addr2line -f -e a.out | grep gather");
        assert_eq!(project.ok(&callers), copy.repeat(2));
    }
}
