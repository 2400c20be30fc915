//! `forerun report` and `forerun model --html`, on real profiles and in a real browser.

use std::fmt::Write;

use forerun_profile::plan::{Decision, Evidence, Function, Generator, Plan, Prefetch, Reason, Site};
use forerun_profile::program::{FunctionId, Location};
use serde_json::Value;

use crate::browser;
use crate::support::Project;

const MARKUP: &str = "<img src=x><script>alert(\"&amp;\")</script>";

/// Walks down the columns of a table in a C++ template, on a line that holds markup.
fn columns() -> String {
    format!(
        "#include <cstdio>
namespace table {{
template <class T> __attribute__((noinline)) T sum(T *cells, int rows, int pitch) {{
  T total = 0;
  for (int column = 0; column < pitch; column++)
#pragma clang loop vectorize(disable) unroll(disable)
    for (int row = 0; row < rows; row++)
      total = total * 3 + cells[row * pitch + column]; // {MARKUP}
  return total;
}}
}}
unsigned cells[100 * 4000];
int main(int argc, char **) {{ std::printf(\"%u\\n\", table::sum(cells, 99 + argc, 3999 + argc)); }}
"
    )
}

fn trained() -> Project {
    let project = Project::new();
    project
        .write("src/a&b.cpp", columns())
        .ok("forerun-c++ -O2 -fforerun-generate=profile 'src/a&b.cpp' -o app
         ./app && forerun plan profile -o plan.json");
    project
}

fn site(access: u32, stall_percent: u32, decision: Decision) -> Site {
    let location = Location { file: "a.c".into(), line: access, column: 1 };
    Site { access, location, evidence: Evidence { stall_percent, ..Evidence::default() }, decision }
}

fn plan_of(name: &str, sites: Vec<Site>) -> String {
    let id = FunctionId { name: name.into(), ..FunctionId::default() };
    Plan { functions: vec![Function { id, sites, ..Function::default() }], ..Plan::default() }.to_json()
}

#[track_caller]
fn assert_shows(seen: &Value, text: &str) {
    assert!(seen["text"].as_str().unwrap().contains(text), "no {text:?} in {}", seen["text"]);
}

#[test]
fn a_build_without_debug_info_is_explained_line_by_line() {
    let project = trained();
    (project.sh("forerun report plan.json").succeeds().silent())
        .stdout_has("src/a&b.cpp:8:27  in ")
        .stdout_has("table::sum<unsigned int>")
        .stdout_has(&format!("{MARKUP}\n{}{}\n", " ".repeat(33), "^".repeat(27)))
        .stdout_has("16,000 bytes up at each access, in rows of 100; each row starts 4 bytes up")
        .stdout_has("4*t1 + 16000*t2 + offset")
        .stdout_has("coverage 100%")
        .stdout_has("decision prefetched 1 line");
    // The program's own report takes its lines from the plan.
    (project.sh("forerun-c++ -O2 -fforerun-use=plan.json src/*.cpp -o app && FORERUN_REPORT=1 ./app"))
        .succeeds()
        .stderr_has("(a&b.cpp:8): ");
    // The profile knows the compiler's folder.
    let far = Project::new();
    far.write("plan.json", project.read("plan.json"))
        .sh("forerun report plan.json")
        .succeeds()
        .stdout_has("cpp:8:27")
        .stderr_has("cannot find the source of src/a&b.cpp");
    (far.sh(&format!("forerun report plan.json --profile '{}'", project.path("profile").display()))
        .succeeds()
        .silent())
    .stdout_has(MARKUP)
    .stdout_has("timed loads");
}

#[test]
fn the_page_draws_the_samples_and_shows_markup_as_text() {
    let project = trained();
    project.sh("forerun report plan.json --profile profile --html page.html").succeeds().silent();
    for width in [1200, 500] {
        let seen = browser::open(&project, "page.html", width);
        assert_shows(&seen, MARKUP);
        assert_shows(&seen, "phase 1: nest");
        assert_eq!(seen["marks"][0], "cells[row * pitch + column]");
        assert!(!seen["tags"].as_array().unwrap().contains(&"img".into()));
        for figure in ["path.samples", "path.modelled", "path.predicted", ".latency rect"] {
            assert_ne!(seen["drawn"][figure], 0, "{figure}");
        }
    }
}

#[test]
fn a_second_profile_adds_the_call_graph() {
    let project = trained();
    project.ok(
        "forerun-c++ -O2 -fforerun-generate=calls -fforerun-callgraph src/*.cpp -o counting && ./counting
         forerun report plan.json --profile profile --profile calls --html page.html",
    );
    let seen = browser::open(&project, "page.html", 1200);
    assert_shows(&seen, "main to table::sum<unsigned int>: 1 call");
    assert_shows(&seen, "1 call, site #1");
    assert_eq!(seen["drawn"][".calls rect"], 2);
    assert_ne!(seen["drawn"]["path.samples"], 0);
}

#[test]
fn changed_sources_and_foreign_profiles_are_noticed() {
    let project = trained();
    let report = |script: &str| project.sh(&format!("{script}\nforerun report plan.json --profile profile"));
    report("touch -d '1 hour' src/*").succeeds().stdout_has(MARKUP).stderr_has("changed after training");
    let shortened = report("cp src/* old.cpp && echo > 'src/a&b.cpp'").succeeds();
    assert!(!shortened.stderr_has("changed after training").stdout.contains("source  "));

    let retrain = "-fforerun-generate=profile -o app && rm -r profile && ./app";
    report(&format!("forerun-c++ -O2 -fwrapv old.cpp {retrain}")).fails(1).stderr_has("another build");
    project.copy("tests/manual/app.c");
    (report(&format!("forerun-cc -O2 app.c {retrain}")).fails(1))
        .stderr_has("the profile in profile does not belong to plan.json: it is of another program")
        .stderr_has("hint:");
}

#[test]
fn sites_come_by_stall_time_and_name_their_partner_or_their_remedy() {
    let generator = Generator::Replay;
    let prefetch = Prefetch {
        generator,
        distance: 24,
        lines: vec![0],
        write: false,
        governed_loop: 0,
        gain: Default::default(),
    };
    let mut sites = vec![
        site(1, 5, Decision::Prefetch(prefetch)),
        site(2, 60, Decision::SharedWith(1)),
        site(3, 35, Decision::Refused(Reason::CouldFault)),
    ];
    sites[1].evidence.repeat_percent = 97;
    let project = Project::new();
    project.write("plan.json", plan_of("red\x1b[31m", sites));
    (project.sh("forerun report plan.json").succeeds())
        .stdout_has("prefetches 2 of 3 hot sites, with about 65%")
        .stdout_has("#1    60%  a.c:2:1  prefetched with #3           in red\u{fffd}[31m\n#2    35%  a.c:3:1  not prefetched: could fault  in red")
        .stdout_has("#1  60% of stall time  a.c:2:1  in red\u{fffd}[31m")
        .stdout_has("coverage 97% of the sampled addresses came again")
        .stdout_has("together with #3 at a.c:1:1")
        .stdout_has("#2  35% of stall time  a.c:3:1")
        .stdout_has(Reason::CouldFault.advice().unwrap())
        .stdout_has("24 accesses ahead");
}

#[test]
fn it_opens_with_the_verdict_and_shows_inlined_code_once_where_it_was_called() {
    let project = Project::new();
    project.write("vec.h", "int *get() { return data; }\n").write("a.c", "x = lists[key] + 1;\n");
    let inlined = |access, stall_percent, reason| {
        let called_from = Some(Location { file: "a.c".into(), line: 1, column: 5 });
        let evidence = Evidence { called_from, stall_percent, stall_permille: 200, ..Evidence::default() };
        let location = Location { file: "vec.h".into(), line: 1, column: 21 };
        Site { access, location, evidence, decision: Decision::Refused(reason) }
    };
    project.write(
        "plan.json",
        plan_of("f", vec![inlined(0, 20, Reason::Rare), inlined(1, 70, Reason::NoDriver)]),
    );
    let run = project.sh("forerun report plan.json").succeeds().silent();
    assert!(
        run.stdout.starts_with(
            "plan.json: Training shows nothing for prefetching to gain.\nTraining spent about 40%"
        )
    );
    assert!(!run.stdout.contains("#2"));
    (run.stdout_has("#1    90%  a.c:1:5  not prefetched: no later key  lists[key].data\n"))
        .stdout_has("inlined  from vec.h:1:21")
        .stdout_has("also     at column 5, not prefetched: runs seldom");
}

#[test]
fn a_line_that_hardly_stalls_gets_a_row_unless_all_are_asked_for() {
    let project = Project::new();
    let sites =
        vec![site(1, 99, Decision::Refused(Reason::Rare)), site(2, 0, Decision::Refused(Reason::FitsCache))];
    project.write("plan.json", plan_of("f", sites));
    let (row, reason) = ("#2    <1%  a.c:2:1  not prefetched: fits the cache", Reason::FitsCache.to_string());
    let shown = ["", "--all"].map(|flag| {
        let text = project.ok(&format!("forerun report plan.json {flag}"));
        (text.contains(row), text.contains(&reason))
    });
    assert_eq!(shown, [(true, false), (false, true)]);
}

#[test]
fn an_empty_plan_says_so_and_bad_input_loses_nothing() {
    let project = Project::new();
    project
        .write("plan.json", Plan::default().to_json())
        .write("trace", "0x10\n0x20\n")
        .write("page.html", "old");
    project.sh("forerun report trace --html page.html").fails(1).stderr_has("damaged");
    project.sh("forerun report plan.json --profile none --html page.html").fails(1).stderr_has("none");
    assert_eq!(project.read("page.html"), "old");
    for command in
        ["report plan.json --html ./plan.json", "model trace --html trace", "model trace -o m --html m"]
    {
        project.sh(&format!("forerun {command}")).fails(1).stderr_has("would replace");
    }
    project.sh("forerun report plan.json").succeeds().silent().stdout_has("Nothing was hot");
    project.sh("forerun report plan.json --html page.html").succeeds().silent();
    assert!(project.read("page.html").contains("Nothing was hot"));
}

#[test]
fn a_thousand_sites_make_a_light_page() {
    let project = trained();
    let mut plan = Plan::load(&project.path("plan.json")).unwrap();
    let function = plan.functions.iter_mut().find(|function| !function.sites.is_empty()).unwrap();
    function.sites = vec![function.sites[0].clone(); 1000];
    (1..).zip(&mut function.sites).for_each(|(line, site)| site.location.line = line);
    // Whatever a plan says is text too.
    function.sites[0].evidence.nest = vec![MARKUP.into()];
    function.sites[1].location.file = MARKUP.into();
    project
        .write("plan.json", plan.to_json())
        .ok("forerun report plan.json --profile profile --html page.html");
    let seen = browser::open(&project, "page.html", 1200);
    assert_eq!((&seen["cards"], &seen["open_cards"]), (&1000.into(), &8.into()));
    assert!(project.bytes("page.html").len() < 16 << 20);
}

#[test]
fn any_trace_is_drawn() {
    let mut trace = String::new();
    for i in 0..6000_u64 {
        let phased = if i < 3000 { 0x5000_0000 + 64 * i } else { 0x7ffc_0000_0000 - 8 * i };
        let noise =
            i.pow(4).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(17).wrapping_mul(0x2545_f491_4f6c_dd1d);
        writeln!(trace, "0x401000: R {phased:#x}\n0x401008: R {noise:#x}").unwrap();
    }
    let project = Project::new();
    project.write("<img src=x>", trace + "0x401010: W 0xffffffffffffffff\n");
    project.sh("forerun model '<img src=x>' --html page.html").succeeds().stdout_has("for t1 = 0 to 2999");
    let seen = browser::open(&project, "page.html", 1200);
    for text in
        ["<img src=x>", "3 streams", "stream 0x401008", "phase 2: nest", "no pattern", "for t1 = 0 to 2999"]
    {
        assert_shows(&seen, text);
    }
    assert_eq!(seen["drawn"]["path.predicted"], 1);
}
