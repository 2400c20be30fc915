//! `forerun record --full` gives the exact nests of whole runs.

use std::collections::BTreeMap;

use forerun_model::{Model, Stream};

use crate::recording::*;
use crate::support::Project;

/// Accesses at most this far from a site's address belong to that site.
const WIDEST_SITE: i64 = 512;

fn model(project: &Project) -> Model {
    Model::load(&files(project, "profile", "model")[0]).unwrap()
}

fn is_one_nest(stream: &Stream) -> bool {
    stream.phases().len() == 1 && stream.exceptions().len() == 0 && stream.coverage() == 1.0
}

#[test]
fn every_array_reference_of_the_dense_kernels_is_one_exact_nest() {
    let project = Project::new();
    project.copy("tests/programs/dense");
    let oracle = project.ok("$CLANG -DORACLE kernels.c -lm -o oracle; ./oracle");
    let mut references = BTreeMap::<_, Vec<i64>>::new();
    for line in oracle.lines().skip(1) {
        let (reference, offset) = line.rsplit_once(' ').unwrap();
        references.entry(reference.split_once(' ').unwrap()).or_default().push(offset.parse().unwrap());
    }
    assert_eq!(
        references.keys().map(|(kernel, _)| kernel).collect::<std::collections::BTreeSet<_>>().len(),
        13
    );

    for level in ["-O0", "-O1", "-O3"] {
        let script = format!(
            "rm -rf profile; forerun-cc {level} -fforerun-generate=profile kernels.c -lm -o kernels
            forerun record -o profile --full -- ./kernels"
        );
        let arena: i64 = project.ok(&script).trim().rsplit(' ').next().unwrap().parse().unwrap();
        let model = model(&project);
        for (id, stream) in model.streams() {
            assert!(is_one_nest(stream), "{level} {id}:\n{stream}");
        }
        // Above -O1 the optimiser moves references out of loops, or keeps them in registers.
        for ((kernel, number), offsets) in references.iter().filter(|_| level != "-O3") {
            let gives_it = |(id, stream): (&str, &Stream)| {
                let shift = stream.at(0) as i64 - arena - offsets[0];
                id.split('.').next() == Some(kernel)
                    && stream.len() == offsets.len() as u64
                    && shift.abs() <= if level == "-O0" { 0 } else { WIDEST_SITE }
                    && stream
                        .addresses()
                        .zip(offsets)
                        .all(|(address, offset)| address as i64 == arena + offset + shift)
            };
            assert!(model.streams().any(gives_it), "{level}: no stream gives reference {number} of {kernel}");
        }
    }
}

#[test]
fn the_pricing_loop_of_mcf_is_a_triangle_with_strides_192_and_120() {
    let project = Project::new();
    project.copy("demo-benchmarks/mcf").copy("demo-benchmarks/include");
    project.ok("forerun-cc -O3 -I. -fforerun-generate=profile *.c -lm -o mcf
        forerun record -o profile --function price_links --export traces -- ./mcf 700 1");
    let model = model(&project);
    let mut streams: Vec<_> = model.streams().collect();
    streams.sort_by_key(|(_, stream)| std::cmp::Reverse(stream.len()));
    for ((id, stream), stride) in streams.into_iter().zip([192, 120]) {
        let nest = stream.dominant_nest().unwrap();
        assert!(nest.contains(&format!("- {stride}*t")) && nest.lines().count() >= 3, "{nest}");
        assert!(stream.coverage() > 0.999, "{stream}");
        project.ok(&format!("forerun expand profile/*.model --stream {id} | cmp - traces/{id}-*"));
    }
}

#[test]
fn the_search_of_ks_learns_each_walk_and_then_predicts_it() {
    let project = Project::new();
    project.copy("demo-benchmarks/ks").copy("demo-benchmarks/include");
    project.ok("forerun-cc -O3 -I. -fforerun-generate=profile *.c -lm -o ks
        forerun record -o profile --function improve -- ./ks 2500 20 1 2");
    let model = model(&project);
    let (_, search) = model.streams().max_by_key(|(_, stream)| stream.len()).unwrap();
    let nest = search.dominant_nest().unwrap();
    assert!(nest.contains("learning phase") && nest.contains("prediction phase"), "{nest}");
}
