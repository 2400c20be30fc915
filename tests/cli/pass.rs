//! Takes each program of tests/pass through training, the planner and stage 2. A new case needs no Rust.
//!
//! Each build must print what the plain one does, also under a plan that asks for everything. Comments
//! say what else is expected, and a line may have several:
//!
//! | Comment | Meaning |
//! |---|---|
//! | `// flags: FLAGS` | Build with these, not with `-O2`. |
//! | `// remark: TEXT` | One of forerun's or the vectoriser's remarks for this line has the text. |
//! | `// no remark: TEXT` | None has. |
//! | `// routine: TEXT` | A scout or the companion of the function that starts here, as it prints, has the text. |
//! | `// no routine: TEXT` | None has. |
//! | `// look-ahead: TEXT` | Under the plan that asks for everything, a look-ahead for this line prints with the text. |
//! | `// no look-ahead: TEXT` | None does. |
//! | `// prefetches` | The function that starts here has a prefetch instruction. |
//! | `// prefetches: N apart` | It has none, and the part that was moved out of it has so many. |
//! | `// same code` | The function that starts here has exactly the plain build's machine code. |
//! | `// untouched copy` | It has an entry gate, and the copy behind that has exactly the plain build's machine code. |
//! | `// no untouched copy` | It has no such copy. |

use crate::plans;
use crate::support::{Project, clangs, repository};

fn function_name(line: &str) -> &str {
    line.split('(').next().unwrap().rsplit([' ', '*']).next().unwrap()
}

/// The printed routines of the function whose definition starts on a line.
fn routines<'a>(remarks: &'a str, line: &str) -> Vec<&'a str> {
    let is_own = |text: &&str| {
        ["scout", "companion"]
            .iter()
            .any(|kind| text.starts_with(&format!("{kind} of {}:", function_name(line))))
    };
    remarks.split("remark: ").filter(is_own).collect()
}

/// The printed look-aheads of the accesses at a place.
fn look_aheads<'a>(remarks: &'a str, place: &'a str) -> impl Iterator<Item = &'a str> {
    let all = remarks.split("[-Rpass-analysis=forerun]\n");
    all.filter(move |it| {
        it.lines().any(|line| line.starts_with(place) && line.contains("remark: look-ahead"))
    })
}

/// The assembly of the function whose definition starts on a line of source, or of a part of it.
fn code<'a>(assembly: &'a str, line: &str, part: &str) -> Vec<String> {
    let name = function_name(line);
    assert!(assembly.contains(&format!("\n{name}:")), "{name} is not in the assembly");
    let from = assembly.split_once(&format!("\n{name}{part}:")).map_or("", |(_, from)| from);
    let lines = from.lines().take_while(|line| !line.starts_with(".Lfunc_end")).map(str::trim);
    // Labels and line numbers are counted through the whole file.
    let of_debugging = |line: &str| [".loc", ".Ltmp", "#", "//"].iter().any(|start| line.starts_with(start));
    let without_function_number = |line: &str| match line.split_once(".LBB") {
        Some((before, label)) => {
            format!("{before}{}", label.trim_start_matches(|it: char| it.is_ascii_digit()))
        }
        None => line.into(),
    };
    let without_comment = |line: &'a str| line.split(" # ").next().unwrap_or(line).trim_end();
    lines.filter(|line| !of_debugging(line)).map(without_comment).map(without_function_number).collect()
}

/// The expectations of a file that do not hold.
fn check(project: &Project, name: &str) -> Vec<String> {
    let _evidence = project.kept_on_failure(name);
    let source = project.read(name);
    let flags = source.lines().find_map(|line| line.strip_prefix("// flags: ")).unwrap_or("-O2");
    let cc = format!("{} {flags}", if name.ends_with(".c") { "forerun-cc" } else { "forerun-c++" });
    let expected = project.ok(&format!("{cc} -S {name} -o plain.s; {cc} -w plain.s -o plain; ./plain"));
    let prints_the_same = |script: &str| assert_eq!(project.ok(script), expected, "{script}");
    prints_the_same(&format!("rm -rf profile; {cc} -fforerun-generate=profile {name} -o stage1; ./stage1"));

    project.write("forced.json", plans::everything(&plans::trained(project)).to_json());
    let forced = project.sh(&format!(
        "{cc} -fforerun-use=forced.json -fforerun-strict -Rpass-analysis=forerun -fno-caret-diagnostics {name} -o forced"
    ));
    let forced = forced.succeeds().stderr;
    prints_the_same("FORERUN_PREFETCH=on ./forced");
    prints_the_same("./forced");

    project.write("plan.json", plans::untimed(project, plans::DEFAULTS).to_json());
    let remarks = project.sh(&format!(
        "{cc} -fforerun-use=plan.json -fforerun-strict '-Rpass=forerun|loop-vectorize' -Rpass-missed=forerun \
             -Rpass-analysis=forerun \
             -fno-caret-diagnostics -S {name} -o stage2.s
         {cc} -w -fforerun-use=plan.json stage2.s -o stage2"
    ));
    let remarks = remarks.succeeds().stderr;
    prints_the_same("FORERUN_PREFETCH=on ./stage2");
    prints_the_same("./stage2");

    let (plain, prefetching) = (project.read("plain.s"), project.read("stage2.s"));
    let (mut expectations, mut failures) = (0, Vec::new());
    for (line, number) in source.lines().zip(1..) {
        let place = format!("{name}:{number}:");
        let said: Vec<_> = remarks.lines().filter(|remark| remark.starts_with(&place)).collect();
        let is_prefetch = |it: &String| it.starts_with("prefetch") || it.starts_with("prfm");
        let count = |part| code(&prefetching, line, part).into_iter().filter(is_prefetch).count();
        for expectation in line.split("// ").skip(1).map(str::trim) {
            let holds = match expectation.split_once(": ").unwrap_or((expectation, "")) {
                ("flags", _) => continue,
                ("remark", text) => said.iter().any(|remark| remark.contains(text)),
                ("no remark", text) => !said.iter().any(|remark| remark.contains(text)),
                ("routine", text) => routines(&remarks, line).iter().any(|routine| routine.contains(text)),
                ("no routine", text) => {
                    !routines(&remarks, line).iter().any(|routine| routine.contains(text))
                }
                ("look-ahead", text) => look_aheads(&forced, &place).any(|it| it.contains(text)),
                ("no look-ahead", text) => !look_aheads(&forced, &place).any(|it| it.contains(text)),
                ("prefetches", "") => count("") + count(".versions") + count(".prefetching") > 0,
                ("prefetches", apart) => {
                    count("") + count(".versions") == 0 && format!("{} apart", count(".prefetching")) == apart
                }
                ("same code", _) => code(&prefetching, line, "") == code(&plain, line, ""),
                ("untouched copy", _) => code(&prefetching, line, ".untouched") == code(&plain, line, ""),
                ("no untouched copy", _) => code(&prefetching, line, ".untouched").is_empty(),
                _ => panic!("{place} {expectation:?} is no expectation"),
            };
            expectations += 1;
            if !holds {
                failures.push(format!(
                    "{place} clang {}: {expectation}\n    {}",
                    project.clang.version,
                    said.join("\n    ")
                ));
            }
        }
    }
    assert!(expectations > 0, "{name} expects nothing");
    failures
}

/// `FORERUN_CASE=stores` narrows it to the files whose names have that text.
#[test]
fn every_file_meets_its_expectations() {
    let wanted = std::env::var("FORERUN_CASE").unwrap_or_default();
    let files = std::fs::read_dir(repository("tests/pass")).unwrap();
    let mut names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| !name.ends_with(".h") && name.contains(&wanted));
    names.sort();
    assert!(!names.is_empty(), "no file of tests/pass has {wanted:?} in its name");
    let mut failures = Vec::new();
    for clang in clangs() {
        let project = Project::with(clang);
        project.copy("tests/pass");
        failures.extend(names.iter().flat_map(|name| check(&project, name)));
    }
    assert!(failures.is_empty(), "these do not hold:\n{}", failures.join("\n"));
}
