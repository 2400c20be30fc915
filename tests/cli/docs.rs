//! The manual is true. A block that opens with `sh run` is run; src/commands/shown.rs parses the others.

#[path = "../manual/pages.rs"]
mod pages;

use pages::{Page, pages};

use crate::support::Project;

/// What a page's commands may take for granted, beside the files of tests/manual.
const GIVEN: &str = "
    forerun-cc -O2 -fforerun-generate=profile app.c -o app
    ./app small-input
    forerun plan profile -o plan.json
    for row in $(seq 20); do seq $((row * 4096)) 64 $((row * 4096 + 640)); done | xargs printf '%#x\\n' > trace.log";

#[test]
fn marked_blocks_run() {
    let mut pages_run = 0;
    for page in pages() {
        let scripts: Vec<_> = page.blocks.iter().filter(|(info, _)| info == "sh run").collect();
        if !scripts.is_empty() {
            eprintln!("in {}", page.path.display());
            let project = Project::new();
            project.copy("tests/manual").ok(GIVEN);
            for (_, script) in scripts {
                // The pages name one clang, and any will do.
                project.ok(&script.replace("clang-19", &project.clang.tool("clang")));
            }
            pages_run += 1;
        }
    }
    assert!(pages_run > 0);
}

#[test]
fn the_wrappers_help_has_an_example_and_every_flag_that_the_manual_names() {
    let project = Project::new();
    project.sh("forerun-c++ --help").succeeds().stdout_has("Example");
    let help = project.sh("forerun-cc --help").succeeds().stdout_has("Example").stdout;
    for page in pages() {
        let code = page.blocks.iter().map(|(_, text)| text).chain(&page.inline_code);
        let words = code.flat_map(|text| text.split(|c: char| !c.is_ascii_alphabetic() && c != '-'));
        for flag in words.filter(|word| word.starts_with("-fforerun-")) {
            assert!(
                help.contains(flag),
                "{} names {flag}, and `forerun-cc --help` does not",
                page.path.display()
            );
        }
    }
}

/// The anchor that Git hosts give a heading.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

#[test]
fn links_resolve() {
    let mut broken = Vec::new();
    let pages = pages();
    assert!(pages.iter().any(|page| !page.links.is_empty()));
    for page in pages {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has_anchor = || Page::read(target.clone()).headings.iter().any(|it| anchor(it) == fragment);
            if !target.exists() || !(fragment.is_empty() || has_anchor()) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}
