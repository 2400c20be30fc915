//! Compiles generators with real compilers, and compares what they print with the model.

#[allow(dead_code)]
#[path = "../../model/tests/fitting/support.rs"]
mod support;

use std::fs;
use std::process::Command;

use forerun_codegen::source::{Language, Options, emit};
use forerun_model::{Stream, fit};
use support::*;

/// So many predictions past the end are compared too.
const BEYOND: u64 = 500;

const C: &str = "cc -std=c99 -Wall -Wextra -Werror -x c";
const CXX: &str = "c++ -Wall -Wextra -Werror -x c++";
const RUST: &str = "rustc --edition=2021 -Dwarnings";

fn streams() -> Vec<Stream> {
    let random = &mut Random(1);
    let vanishing = (0..30).flat_map(|t| (0..t).map(move |j| BASE + 512 * t + 8 * j).chain([64 * t]));
    let rows = |first: u64| (0..first / 16 % 12).map(move |j| first + 8 * j);
    let mut traces = vec![
        vec![BASE],
        (0..100_u64).map(|k| (64 * k).wrapping_sub(3200)).collect(),
        cholesky(12),
        mcf(4, 12)[50..].to_vec(),
        tiled(&[(23, 5), (18, 4)], &[800, 8]),
        nest(3, |t| t.last().map_or(12, |i| i + 1), |t| t[0] * t[0] * t[0] + t[1] * t[1] - t[2])[33..]
            .to_vec(),
        ks(12, 2, random),
        random.addresses(40).repeat(4),
        vanishing.collect(),
        random
            .addresses(60)
            .into_iter()
            .flat_map(rows)
            .chain(cholesky(9))
            .chain(random.addresses(3))
            .collect(),
    ];
    traces.extend((0..10).map(|_| affine_nest(random).0));
    traces.extend((0..20).map(|_| medley(random)).filter(|trace| !trace.is_empty()));
    traces.iter().map(|trace| checked_fit(trace)).collect()
}

fn named(stream: &Stream, language: Language, name: &str) -> String {
    let mut options = Options::default();
    options.name = name.parse().unwrap();
    emit(stream, language, &options)
}

/// Compiles and runs a program, and reads the addresses that it prints.
fn run(compiler: &str, source: &str) -> Vec<u64> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("source"), source).unwrap();
    let script = format!("{compiler} source -o program && ./program");
    let output = Command::new("sh").args(["-c", &script]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let parse = |line: &str| u64::from_str_radix(&line[2..], 16).unwrap();
    String::from_utf8(output.stdout).unwrap().lines().map(parse).collect()
}

fn assert_prints(compiler: &str, source: &str, streams: &[Stream]) {
    let mut printed = run(compiler, source).into_iter();
    for stream in streams {
        let count = (stream.len() + BEYOND) as usize;
        assert!(
            printed.by_ref().take(count).eq(stream.addresses().take(count)),
            "{compiler} differs on\n{stream}"
        );
    }
}

#[test]
fn c_generators_give_the_trace_and_its_predictions() {
    let (streams, mut headers, mut calls) = (streams(), String::new(), String::new());
    for (n, stream) in streams.iter().enumerate() {
        headers += &named(stream, Language::C, &format!("s{n}"));
        calls += &format!(
            "s{n}_generator g{n}; s{n}_start(&g{n}, s{n}_traced(), 0);\nfor (int i = 0; i < {}; i++) show(s{n}_next(&g{n}));\n",
            stream.len() + BEYOND
        );
    }
    let show = r#"static void show(unsigned long long address) { printf("0x%llx\n", address); }"#;
    let source = format!("#include <stdio.h>\n{headers}{show}\nint main(void) {{\n{calls}}}\n");
    assert_prints(C, &source, &streams);
    assert_prints(CXX, &source, &streams);
}

#[test]
fn rust_generators_give_the_trace_and_its_predictions() {
    let (streams, mut modules, mut calls) = (streams(), String::new(), String::new());
    for (n, stream) in streams.iter().enumerate() {
        modules += &format!("mod s{n} {{\n{}}}\n", named(stream, Language::Rust, "my_walk"));
        calls += &format!(
            "s{n}::MyWalkGenerator::new(Default::default()).take({}).for_each(show);\n",
            stream.len() + BEYOND
        );
    }
    let show = r#"fn show(address: u64) { println!("{address:#x}") }"#;
    assert_prints(RUST, &format!("{modules}{show}\nfn main() {{\n{calls}}}\n"), &streams);
}

#[test]
fn parameters_carry_a_model_to_other_data() {
    let header = named(&fit(&mcf(4, 12)), Language::C, "arcs");
    let main = r#"
        #include <stdio.h>
        int main(void) {
            arcs_parameters p = arcs_traced();
            p.base = 0x5000;
            p.n2 = 30;
            arcs_generator g;
            arcs_start(&g, p, 15);
            arcs_prefetch(&g);
            for (int i = 0; i < 4000; i++) printf("0x%llx\n", (unsigned long long)arcs_next(&g));
        }"#;
    let larger: Vec<u64> = mcf(9, 30).iter().map(|address| address - BASE + 0x5000).collect();
    assert_eq!(run(C, &(header + main)), larger[16..4016]);
}
