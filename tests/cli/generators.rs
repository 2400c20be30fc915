//! The addresses that stage 2 prefetches are the model's, a set number of accesses on.
//!
//! The program of tests/generators links a list at any offsets and walks it, and prints each prefetch.

use forerun_model::parametric::{Number, Parametric};
use forerun_profile::plan::{Generator, LookAhead, Plan, Role};
use forerun_profile::planner::Options;
use forerun_profile::program::Function;

use crate::dice::Dice;
use crate::plans;
use crate::support::{Project, for_each_clang};

type Walk = Vec<i64>;

const DISTANCE: usize = 11;

/// A nest of two loops, flattened.
fn nest(rows: i64, length: impl Fn(i64) -> i64, offset: impl Fn(i64, i64) -> i64) -> Walk {
    (0..rows).flat_map(|i| (0..length(i)).map(move |j| (i, j))).map(|(i, j)| offset(i, j)).collect()
}

fn strided(n: i64, stride: i64) -> Walk {
    (0..n).map(|t| (n * -stride).max(0) + t * stride).collect()
}

fn periodic(intervals: i64, gaps: &[i64]) -> Walk {
    let sum = |count: usize| gaps[..count].iter().sum::<i64>();
    nest(intervals, |_| gaps.len() as i64, |i, j| i * sum(gaps.len()) + sum(j as usize))
}

/// Each position of the period has a slope of its own.
fn slopes(intervals: i64, period: i64) -> Walk {
    nest(intervals, |_| period, |i, j| (j << 22) + i * (72 + 56 * j * j))
}

fn triangle(rows: i64, stride: i64, pitch: i64) -> Walk {
    nest(rows, |i| i + 8, |i, j| i * pitch + j * stride)
}

fn shuffled(n: usize, first: i64, dice: &mut Dice) -> Walk {
    let mut walk: Walk = (0..n as i64).map(|t| first + 64 * t).collect();
    (1..n).for_each(|at| walk.swap(at, dice.below(at + 1)));
    walk
}

struct Bench<'a>(&'a Project);

impl<'a> Bench<'a> {
    fn new(project: &'a Project) -> Self {
        project.copy("tests/generators");
        project
            .ok("$CLANG -O1 -c main.c && forerun-cc -O2 -fforerun-generate=profile walk.c main.o -o stage1");
        Self(project)
    }

    fn run(&self, command: &str, walks: &[Walk]) -> Vec<Walk> {
        let line = |walk: &Walk| walk.iter().map(i64::to_string).collect::<Vec<_>>().join(" ") + "\n";
        let output = self.0.write("walks", walks.iter().map(line).collect::<String>()).ok(command);
        output
            .lines()
            .map(|line| line.split_whitespace().map(|word| word.parse().unwrap()).collect())
            .collect()
    }

    fn train(&self, inputs: &[&[Walk]]) -> Vec<Function> {
        self.0.ok("rm -rf profile");
        inputs.iter().for_each(|walks| drop(self.run("./stage1 walks", walks)));
        plans::trained(self.0)
    }

    /// Builds stage 2 from plan.json, with a call in the place of each prefetch.
    fn build(&self) {
        let ir =
            self.0.ok("forerun-cc -O2 -fforerun-use=plan.json -fforerun-strict -S -emit-llvm walk.c -o -");
        let ir = ir.replace("call void @llvm.prefetch.p0(", "call void @logged(");
        self.0.write("walk.ll", ir + "declare void @logged(ptr, i32, i32, i32)\n");
        self.0.ok("$CLANG -c walk.ll && forerun-cc -fforerun-use=plan.json walk.o main.o -o stage2");
    }

    /// Builds stage 2 with one generator, at the last site of one function.
    fn force(&self, name: &str, generator: Generator) {
        let plan = plans::plan(&self.train(&[&[vec![0]]]), true, |function| {
            let site = function.sites.last().filter(|_| function.id.name == name);
            Vec::from_iter(
                site.map(|site| (site.access, plans::prefetch(generator.clone(), DISTANCE as u32))),
            )
        });
        self.0.write("plan.json", plan.to_json());
        self.build();
    }

    /// For each walk, the accesses whose prefetch is not of the address that comes `distance` later.
    fn errors(&self, walks: &[Walk], distance: usize) -> Vec<Vec<usize>> {
        let logs = self.run("FORERUN_PREFETCH=on ./stage2 walks", walks);
        let errors = |(walk, log): (&Walk, Walk)| {
            assert_eq!(log.len(), walk.len(), "one prefetch for each access");
            (0..walk.len() - distance).filter(|&t| log[t] != walk[t + distance]).collect()
        };
        walks.iter().zip(logs).map(errors).collect()
    }

    /// Asserts that every prefetch of a single walk is right, once its first `binding` accesses are over.
    /// A cycle looks a whole number of periods ahead.
    #[track_caller]
    fn exact_after(&self, binding: usize, period: usize, walk: Walk) {
        assert!(walk.len() >= 3 * binding);
        let errors = self.errors(&[walk], DISTANCE.next_multiple_of(period)).concat();
        let late: Vec<_> = errors.into_iter().filter(|&t| t >= binding).collect();
        assert!(late.is_empty(), "{} wrong prefetches, at {:?}", late.len(), &late[..late.len().min(40)]);
    }
}

#[test]
fn strides_are_bound_in_the_run() {
    for_each_clang(|project| {
        let bench = Bench::new(project);
        bench.force("follow", plans::constant_stride(120));
        bench.exact_after(0, 1, strided(500, 120));
        bench.force("follow", plans::stride(120));
        bench.exact_after(0, 1, strided(5000, 120));
        bench.exact_after(300, 1, strided(5000, 4160));
        bench.exact_after(300, 1, strided(5000, -192));
    });
}

#[test]
fn periods_slopes_and_phases_are_bound_in_the_run() {
    for_each_clang(|project| {
        let bench = Bench::new(project);
        bench.force("follow", plans::cycle(3));
        bench.exact_after(300, 3, periodic(1000, &[64, 320, 4096]));
        bench.exact_after(1000, 5, periodic(1000, &[128, 64, 640, 72, 1024]));
        bench.exact_after(3000, 70, periodic(200, &Vec::from_iter((0..70).map(|j| 64 + j * j % 31 * 8))));
        bench.exact_after(300, 3, slopes(1000, 3));
        bench.exact_after(1000, 7, slopes(1000, 7));

        // At the end of a phase, the prefetches already made are wrong. When it comes again, none is.
        let phases = nest(4, |i| 3000 + 777 * i, |i, j| (i << 24) + j * [192, 520, 64, 1000][i as usize]);
        let Generator::Nest(stride) = plans::stride(64) else { unreachable!() };
        bench.force("follow", Generator::Nest(Parametric { phases: Number::Parameter(2), ..stride }));
        let errors = bench.errors(&[phases.clone(), phases.clone(), phases], DISTANCE);
        assert!(errors[0].len() <= 4 * (DISTANCE + 8) && errors[2].is_empty(), "{errors:?}");
    });
}

#[test]
fn rows_and_planes_are_crossed_at_another_size() {
    let shapes: [fn(i64) -> Walk; 7] = [
        |n| nest(5 * n, |_| n - 3, |i, j| i * 64 + j * 320 * n),
        |n| triangle(4 * n, 8 * n, 1600 * n),
        |n| nest(3 * n, |i| 3 * n + 10 - i, |i, j| (1 << 24) - i * 1280 * n - j * 120),
        // Rows shorter than the distance, a product of indices, packed rows, and planes.
        |n| nest(25 * n, |_| n / 8, |i, j| i * 200 * n + j * 320),
        |n| nest(100, |_| n, |i, j| (i << 18) + (i + 2) * j * 32),
        |n| nest(3 * n, |i| i + 8, |i, j| (i * (i + 17) / 2 + j) * 8 * n),
        |n| nest(10 * n, |_| n / 2, |i, j| i / 5 * 25_000 * n + i % 5 * 30_000 + j * 256),
    ];
    for_each_clang(|project| {
        let bench = Bench::new(project);
        for shape in shapes {
            bench.force("follow", Generator::Nest(plans::fitted(shape(32))));
            bench.exact_after(1000, 1, shape(40));
        }
    });
}

/// A nest of three or four loops. The seed gives its shape, and `size` its numbers.
fn random_nest(seed: u64, size: i64) -> Walk {
    let dice = &mut Dice(seed);
    let (depth, mut walk) = (3 + dice.below(2), vec![(Vec::<i64>::new(), 0)]);
    // The loops take their places in memory in any order, so that no two accesses share an address.
    let mut pitches: Vec<_> = (0..depth as u32).map(|place| 8 * size * (2 * size + 1).pow(place)).collect();
    for level in 0..depth {
        let pitch = pitches.swap_remove(dice.below(pitches.len()));
        let (outer, slope) = (1 + dice.below(level.max(2) - 1), if level < 2 { 0 } else { dice.below(3) });
        let deepen = |(indices, offset): (Vec<i64>, i64)| {
            let trips = match slope {
                0 if level == 0 => 2 * size,
                0 => size,
                1 => 2 + indices[outer],
                _ => size + 3 - indices[outer],
            };
            (0..trips).map(move |index| ([&indices[..], &[index]].concat(), offset + pitch * index))
        };
        walk = walk.into_iter().flat_map(deepen).collect();
    }
    walk.into_iter().map(|(_, offset)| offset).collect()
}

#[test]
fn a_random_nest_that_was_fitted_at_one_size_is_exact_at_another() {
    let project = Project::new();
    let bench = Bench::new(&project);
    for seed in 0..10 {
        eprintln!("seed {seed}");
        bench.force("follow", Generator::Nest(plans::fitted(random_nest(seed, 9))));
        let walk = random_nest(seed, 12);
        bench.exact_after(walk.len() / 3, 1, walk);
    }
}

/// Each access becomes five, at uneven offsets.
fn in_fives(walk: Walk) -> Walk {
    walk.into_iter().flat_map(|start| [0, 328, 72, 712, 136].map(|offset| start + offset)).collect()
}

#[test]
fn a_nest_with_a_period_is_exact_across_its_rows() {
    for_each_clang(|project| {
        let (bench, nest) = (Bench::new(project), plans::fitted(in_fives(triangle(40, 1024, 70_000))));
        assert_eq!((nest.period.value(), nest.loops.len()), (5, 2));
        bench.force("follow", Generator::Nest(nest));
        bench.exact_after(2000, 5, in_fives(triangle(60, 1536, 200_000)));
    });
}

#[test]
fn a_plan_prints_generators_that_compile_and_give_its_addresses() {
    let project = Project::new();
    let bench = Bench::new(&project);
    let emit = |generator| {
        bench.force("follow", generator);
        project.ok("forerun emit plan.json --lang rust > emitted.rs
                    rustc --edition 2021 --crate-type lib --emit metadata -D warnings emitted.rs
                    forerun emit plan.json --lang c > emitted.h
                    $CLANG -std=c99 -Wall -Wextra -pedantic -Werror -fsyntax-only -x c emitted.h");
    };
    [plans::stride(64), plans::constant_stride(-8), plans::cycle(3)].into_iter().for_each(emit);
    emit(Generator::Nest(plans::fitted(in_fives(triangle(30, 1024, 70_000)))));
    let walk = in_fives(triangle(40, 1536, 200_000));
    let addresses: String = walk.iter().map(|address| format!("{address}, ")).collect();
    let ahead = DISTANCE.next_multiple_of(5);
    let caller = format!(
        r#"#include <stdio.h>
        #define __builtin_prefetch(address, write) printf("%ld ", (long)(address))
        #include "emitted.h"
        static const long walk[] = {{{addresses}}};
        int main(void) {{
            stream1_generator it;
            stream1_start(&it, 0, 200000, 1536, 40, 8, 5);
            for (int t = 0; t < {}; t++) stream1_prefetch(&it, (void *)walk[t]);
        }}"#,
        walk.len() - ahead
    );
    let printed = project.write("caller.c", caller).ok("$CLANG caller.c -o caller && ./caller");
    assert_eq!(Walk::from_iter(printed.split_whitespace().map(|it| it.parse().unwrap())), walk[ahead..]);

    emit(Generator::Nest(plans::fitted(triangle(30, 192, 40_000))));
    assert!(
        project.read("emitted.h").contains("per_t1 = 40000, per_t2 = 192, n1 = "),
        "{}",
        project.read("emitted.h")
    );
    let walk = triangle(50, 320, 64_000);
    let caller = format!(
        r#"#include <stdio.h>
        #define __builtin_prefetch(address, write) printf("%ld ", (long)(address))
        #include "emitted.h"
        int main(void) {{
            stream1_generator it;
            stream1_start(&it, 0, 64000, 320, 50, 8);
            for (int t = 0; t < {}; t++) stream1_prefetch(&it);
        }}"#,
        walk.len() - DISTANCE
    );
    let printed = project.write("caller.c", caller).ok("$CLANG caller.c -o caller && ./caller");
    assert_eq!(Walk::from_iter(printed.split_whitespace().map(|it| it.parse().unwrap())), walk[DISTANCE..]);

    bench.force("follow", Generator::Replay);
    project
        .sh("forerun emit plan.json --lang c")
        .fails(1)
        .stderr_has("no site of the plan plan.json has a nest");
}

#[test]
fn replay_follows_edits_and_several_structures() {
    for_each_clang(|project| {
        let (bench, dice) = (Bench::new(project), &mut Dice(1));
        bench.force("follow", Generator::Replay);
        let list = shuffled(20_000, 0, dice);
        let errors = bench.errors(&[list.clone(), list.clone(), list.clone()], DISTANCE);
        // While it learns, the runtime looks for its place only once in a few hundred accesses.
        assert!(errors[0].len() > 19_000);
        assert!(errors[1..].concat().iter().all(|&t| t < 400), "{:?}", &errors[1..]);

        // An edit spoils the prefetches that reach across it, and those until the walk has found its place.
        const EDITS: usize = 30;
        for (removes, inserts) in [(true, false), (false, true), (true, true)] {
            let mut walks = vec![list.clone()];
            for round in 0..4 {
                let mut walk = walks[round].clone();
                for edit in 0..EDITS {
                    let fresh = (1 << 24) + 64 * (round * EDITS + edit) as i64;
                    let node = if removes { walk.remove(dice.below(walk.len())) } else { fresh };
                    if inserts {
                        walk.insert(dice.below(walk.len()), node);
                    }
                }
                walks.push(walk);
            }
            for (round, errors) in bench.errors(&walks, DISTANCE).iter().enumerate().skip(1) {
                let breaks = round * EDITS * (usize::from(removes) + usize::from(inserts));
                assert!(
                    errors.len() <= 400 + breaks * (DISTANCE + 12),
                    "{} after {breaks} breaks",
                    errors.len()
                );
            }
        }

        let lists: Vec<_> = (0..4).map(|k| shuffled(3000, k << 20, dice)).collect();
        let turns = [0, 1, 2, 3, 2, 0, 3, 3, 1, 0].map(|k| lists[k].clone());
        for errors in &bench.errors(&turns, DISTANCE)[4..] {
            assert!(errors.iter().all(|&t| t < 400), "{errors:?}");
        }
    });
}

#[test]
fn a_look_ahead_is_exact_and_stops_at_the_last_iteration() {
    for_each_clang(|project| {
        let bench = Bench::new(project);
        bench.force("gather", Generator::LookAhead(LookAhead::OwnLoop));
        let walks = [3000, 1, 5].map(|n| shuffled(n, 0, &mut Dice(2)));
        for (walk, log) in walks.iter().zip(bench.run("FORERUN_PREFETCH=on ./stage2 walks gather", &walks)) {
            assert_eq!(
                log,
                Vec::from_iter((0..walk.len()).map(|t| walk[(t + DISTANCE).min(walk.len() - 1)]))
            );
        }
        assert!(bench.run("FORERUN_PREFETCH=off ./stage2 walks gather", &walks).concat().is_empty());
    });
}

/// The whole way: the planner picks the generator from one input, and another is run.
#[test]
fn a_trained_shape_fits_other_numbers() {
    let project = Project::new();
    let (bench, dice) = (Bench::new(&project), &mut Dice(3));
    let kinds = [
        ("stride", 1, vec![strided(40_000, 192)], vec![strided(20_000, 328)]),
        (
            "period",
            5,
            vec![periodic(15_000, &[64, 320, 200])],
            vec![periodic(4000, &[128, 64, 640, 72, 256])],
        ),
        ("slopes", 7, vec![slopes(5000, 4); 2], vec![slopes(2000, 7)]),
        ("triangle", 1, vec![triangle(300, 192, 64_000)], vec![triangle(200, 120, 30_000)]),
        ("replay", 1, vec![shuffled(10_000, 0, dice); 8], vec![shuffled(15_000, 0, dice); 2]),
    ];
    for (kind, period, training, walks) in kinds {
        bench.train(&[&training]);
        let options = Options { distance: Some(DISTANCE as u32), governor: true };
        project.write("plan.json", plans::untimed(&project, options).to_json());
        bench.build();
        let (walk, log) =
            (&walks[walks.len() - 1], bench.run("FORERUN_PREFETCH=on ./stage2 walks", &walks).pop().unwrap());
        assert!(log.len() >= walk.len(), "{kind} is not prefetched: {}", project.read("plan.json"));
        let steps = log.chunks(log.len() / walk.len()).zip(&walk[DISTANCE.next_multiple_of(period)..]);
        let right = steps.filter(|(lines, wanted)| lines.iter().any(|it| it / 64 == *wanted / 64)).count();
        assert!(100 * right >= 95 * walk.len(), "{kind}: {right} of {}", walk.len());
    }
}

#[test]
fn several_inputs_tell_constants_from_parameters() {
    let project = Project::new();
    let bench = Bench::new(&project);
    let role_of = |inputs: &[&[Walk]], value: i64| {
        bench.train(inputs);
        project.ok("forerun plan profile -o plan.json");
        let plan = Plan::load(&project.path("plan.json")).unwrap();
        let mut numbers = plan.prefetches().flat_map(|(_, site, _)| &site.evidence.numbers);
        let number = numbers.find(|number| number.values.contains(&value));
        number.unwrap_or_else(|| panic!("{value} is not in {}", plan.to_json())).role
    };
    let rows = |pitch: i64| [nest(800, |_| 50, |i, j| i * pitch + j * 192)];
    assert_eq!(role_of(&[&rows(16_000)], 192), Role::Untested);
    assert_eq!(role_of(&[&rows(16_000), &rows(24_000)], 192), Role::Constant);
    assert_eq!(role_of(&[&rows(16_000), &rows(24_000)], 24_000), Role::Parameter);
}
