//! Model files: the old ones must stay readable, and bad ones must be refused at once.

use forerun_model::{Model, Stream};

use crate::support::*;

/// The traces of `version-1.json`, which hold every feature of the format.
fn traces() -> [(&'static str, Vec<u64>); 5] {
    let mut noisy = mcf(4, 20)[30..800].to_vec();
    noisy[400] = 7;
    let periodic =
        (0..60).map(|k| BASE + k / 3 * [8, 24, 400][k as usize % 3] + [0, 16, 4000][k as usize % 3]);
    let packed = nest(2, |t| t.first().map_or(20, |i| i + 1), |t| 8 * (t[0] * (t[0] + 1) / 2 - t[1]));
    [
        ("hybrid", ks(10, 2, &mut Random(1))),
        ("noisy", noisy),
        ("periodic", periodic.collect()),
        ("phases", [cholesky(10), Random(2).addresses(5), packed].concat()),
        ("tiled", tiled(&[(23, 5); 2], &[800, 8])),
    ]
}

#[test]
fn version_1_stays_readable() {
    let model = Model::read(&include_bytes!("version-1.json")[..]).unwrap();
    for (id, trace) in traces() {
        check(model.get(id).unwrap(), &trace);
    }
    assert_eq!(model.get("noisy").unwrap().at(2000), mcf(10, 20)[2030]);
}

fn file_of(nest: &str, len: u64) -> String {
    let phase = format!(r#"{{"kind":"formula","len":{len},"nest":{nest}}}"#);
    format!(r#"{{"format":"forerun-model","version":1,"streams":{{"s":{{"phases":[{phase}]}}}}}}"#)
}

fn loops(counts: &[impl AsRef<str>]) -> String {
    let wrap =
        |body, count: &str| format!(r#"{{"loop":{{"count":{{"constant":{count}}},"body":[{body}]}}}}"#);
    let block = r#"{"block":{"width":1,"terms":[{"powers":[],"values":[8]}]}}"#.to_owned();
    counts.iter().rev().map(AsRef::as_ref).fold(block, wrap)
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let good = file_of(&loops(&["3", "4"]), 12);
    assert_eq!(
        Model::read(format!("\u{feff}{good}").as_bytes()).unwrap().get("s").map(Stream::len),
        Some(12)
    );
    let simplex: Vec<_> = (0..16).map(|level| format!(r#"99,"slopes":{:?}"#, vec![1; level])).collect();
    for (text, cause) in [
        (good.replace(r#""version":1"#, r#""version":2"#), "version 2"),
        (good.replace("forerun-model", "forerun-plan"), "format"),
        (good[..good.len() - 9].into(), "EOF"),
        ("[".repeat(100_000), "line 1"),
        (good.replace(r#""width":1"#, r#""width":99999999999"#), "base address"),
        (good.replace(r#""powers":[]"#, r#""powers":[4]"#), "powers"),
        (good.replace(r#""phases""#, r#""exceptions":[[12,0]],"phases""#), "exceptions"),
        (good.replace("formula", "learned"), "no table"),
        (file_of(&loops(&["3", "4"]), 13), "longer than its nest"),
        (file_of(&loops(&["2"; 17]), 1), "16 loops"),
        (file_of(&loops(&["2"; 1000]), 1), "recursion"),
        (file_of(&loops(&["9", r#"3,"slopes":[-1]"#]), 1), "empty iteration"),
        (file_of(&loops(&["9", r#"9,"slopes":[-1],"cap":5"#]), 1), "capped"),
        (file_of(&loops(&["4000000000"; 2]), 1 << 62), "2^62"),
        (file_of(&loops(&simplex), 1), "depend on each other"),
    ] {
        let error = Model::read(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
