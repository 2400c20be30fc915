//! The benchmark of whole programs, and the demo, which is a small part of it.

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::builds::{self, Build};
use crate::catalog::{CONTROLS, Code, Input, MCF, PROGRAMS, Program};
use crate::compile::{EXECUTABLE, gcc_version};
use crate::results::{self, Figure, Results};
use crate::timing::{Rounds, Trial};
use crate::workshop::{Workshop, replace};
use crate::{Selection, Step, chart, nests};

/// The fewest rounds whose 95% interval can leave out a stray run.
const ROUNDS: u32 = 9;
/// The fewest rounds that have a median; the demo should end within a minute or two.
const DEMO_ROUNDS: u32 = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Builds to compare; their baselines run too [default: all]
    #[arg(long, num_args = 0.., value_name = "BUILD")]
    builds: Vec<Build>,
    /// Inputs to time [default: all]
    #[arg(long, num_args = 0.., value_name = "INPUT", value_parser = ["paper", "medium", "large"])]
    inputs: Vec<String>,
}

pub fn results(workshop: &Workshop) -> Result<Results> {
    Results::open(&workshop.out.join("bench.json"))
}

pub fn run(workshop: &Workshop, args: &Args) -> Result<()> {
    let mut results = results(workshop)?;
    let selection = &args.selection;
    let wanted = |&build: &Build| {
        args.builds.is_empty() || args.builds.iter().any(|&named| named == build || named.baseline() == build)
    };
    let job = |program: &Program| {
        let builds: Vec<_> = Build::value_variants()
            .iter()
            .copied()
            .filter(wanted)
            .filter(|build| build.applies_to(program))
            .collect();
        if selection.includes(Step::Build) {
            builds.iter().try_for_each(|build| build.ensure(workshop, program))?;
        }
        for input in program.measure {
            if args.inputs.is_empty() || args.inputs.iter().any(|name| name == input.name) {
                builds::place(workshop, program, input)?;
                if selection.includes(Step::Time) {
                    results.merge(
                        measure(workshop, program, input, &builds, selection.rounds.unwrap_or(ROUNDS))?.0,
                    )?;
                }
            }
        }
        Ok(())
    };
    let outcome = selection.for_each(PROGRAMS, |program| program.name, Program::suits_this_processor, job);
    if selection.includes(Step::Time) && !results.is_empty() {
        print!("{}", table(&results));
        replace(&workshop.out.join("bench.svg"), &chart(&results))?;
        eprintln!("wrote bench.json and bench.svg in {}", workshop.out.display());
    }
    outcome
}

pub fn demo(workshop: &Workshop) -> Result<()> {
    let builds = [Build::Plain, Build::Forerun];
    builds.iter().try_for_each(|build| build.ensure(workshop, &MCF))?;
    let nests = nests::describe(workshop, &MCF)?;
    ensure!(
        !nests.is_empty(),
        "the plan prefetches nothing; see {}",
        Build::Forerun.folder(workshop, &MCF).display()
    );
    println!("Trained on {}, forerun found:\n\n{nests}", MCF.train.size);

    let large = MCF.measure.last().expect("mcf has inputs");
    let (figures, result) = measure(workshop, &MCF, large, &builds, DEMO_ROUNDS)?;
    println!("Both builds print:\n{}", String::from_utf8_lossy(&result));
    let (plain, forerun) = (&figures[0], &figures[1]);
    println!(
        "clang -O3 {:.2} s, forerun {:.2} s: a speed-up of {}, on {}",
        plain.seconds,
        forerun.seconds,
        forerun.cell(),
        forerun.processor
    );
    Ok(())
}

/// A figure for each build, and the result that they all gave. Each build's baseline must be among them.
fn measure(
    workshop: &Workshop,
    program: &Program,
    input: &Input,
    builds: &[Build],
    rounds: u32,
) -> Result<(Vec<Figure>, Vec<u8>)> {
    eprintln!("timing {} on {}: {} builds, {rounds} rounds", program.name, input.size, builds.len());
    let trial = Trial {
        arguments: &builds::arguments(input),
        place: &builds::place(workshop, program, input)?,
        result_file: program.result_file,
        self_timed: false,
    };
    let executables: Vec<_> =
        builds.iter().map(|build| build.folder(workshop, program).join(EXECUTABLE)).collect();
    let (times, result) = trial.alternate(&executables, Rounds::Exactly(rounds))?;
    let figure = |(build, own): (&Build, &Vec<f64>)| {
        let baseline =
            builds.iter().position(|&other| other == build.baseline()).expect("baselines are timed");
        let plan = (*build == Build::Forerun).then(|| build.plan(workshop, program)).transpose()?;
        let figure = Figure {
            covered: plan.as_ref().map(|plan| plan.covered_percent()),
            expected: plan.map(|plan| plan.expected_speedup()),
            program: program.name.into(),
            input: input.name.into(),
            size: input.size.into(),
            build: build.name(),
            baseline: build.baseline().name(),
            compiler: if build.baseline() == Build::Gcc {
                gcc_version()?
            } else {
                workshop.clang_version()?
            },
            ..Figure::default()
        };
        Ok(figure.measured(own, &times[baseline]))
    };
    Ok((builds.iter().zip(&times).map(figure).collect::<Result<_>>()?, result))
}

/// The builds that have any figure.
fn contenders(results: &Results) -> impl Iterator<Item = Build> {
    Build::contenders().filter(|build| results.has_build(&build.name()))
}

/// Each program and input that has figures, with one or none for each contender.
fn rows(results: &Results) -> impl Iterator<Item = (&'static Program, &'static Input, Vec<Option<&Figure>>)> {
    let inputs =
        PROGRAMS.iter().flat_map(|program| program.measure.iter().map(move |input| (program, input)));
    inputs.filter_map(|(program, input)| {
        let find = |build: Build| results.find(program.name, input.name, &build.name());
        let figures: Vec<_> = contenders(results).map(find).collect();
        find(Build::Plain).or(find(Build::Gcc)).map(|_| (program, input, figures))
    })
}

pub fn table(results: &Results) -> String {
    let header = ["program", "input", "plain", "covered", "expected"]
        .map(String::from)
        .into_iter()
        .chain(contenders(results).map(Build::name));
    let mut lines = vec![header.collect()];
    for (program, input, figures) in rows(results) {
        let plain = results.find(program.name, input.name, &Build::Plain.name());
        let seconds = plain.map(|figure| format!("{:.2} s", figure.seconds)).unwrap_or_default();
        let forerun = results.find(program.name, input.name, &Build::Forerun.name());
        let expected = forerun.and_then(|figure| figure.expected).map(|gain| format!("{gain:.2}"));
        let cells = figures.into_iter().map(|figure| figure.map(Figure::cell).unwrap_or_default());
        let covered = forerun.and_then(|figure| figure.covered).map(|percent| format!("{percent}%"));
        let labels = [
            program.name.into(),
            input.size.into(),
            seconds,
            covered.unwrap_or_default(),
            expected.unwrap_or_default(),
        ];
        lines.push(labels.into_iter().chain(cells).collect());
    }
    let of_others = |column: usize| {
        let counted = rows(results).filter(|(program, ..)| {
            matches!(program.code, Code::External(_)) && !CONTROLS.contains(&program.name)
        });
        Vec::from_iter(counted.filter_map(|(.., figures)| Some(figures[column]?.speedup)))
    };
    type Summary = fn(&[f64]) -> f64;
    let summaries: [(&str, Summary); 2] = [
        ("geometric mean", |all| (all.iter().map(|it| it.ln()).sum::<f64>() / all.len() as f64).exp()),
        ("worst", |all| all.iter().copied().fold(f64::MAX, f64::min)),
    ];
    for (name, summarise) in summaries {
        let cells = (0..contenders(results).count())
            .map(of_others)
            .map(|all| if all.is_empty() { String::new() } else { format!("{:.2}", summarise(&all)) });
        lines.push([name, "other people's", "", "", ""].map(String::from).into_iter().chain(cells).collect());
    }
    format!("{}\n{}", results::table(&lines), results.conditions())
}

pub fn chart(results: &Results) -> String {
    let groups =
        rows(results).map(|(program, input, figures)| (format!("{}, {}", program.name, input.size), figures));
    chart::bars(&Vec::from_iter(contenders(results).map(Build::name)), &Vec::from_iter(groups))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_expected_speedup_stands_beside_the_measured_one() {
        let figure = |input: &str, build: Build, expected| {
            let (program, input, build) = ("mcf".into(), input.into(), build.name());
            Figure { program, input, build, expected, ..Figure::default() }.measured(&[1.0], &[2.0])
        };
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("bench.json");
        let figures = [("paper", None), ("large", Some(1.5))].map(|(input, expected)| {
            [figure(input, Build::Plain, None), figure(input, Build::Forerun, expected)]
        });
        Results::open(&path).unwrap().merge(figures.concat()).unwrap();
        let table = table(&Results::open(&path).unwrap());
        for cells in ["| expected | forerun ", " |          | 2.00 (", " | 1.50     | 2.00 ("] {
            assert!(table.contains(cells), "{table} lacks {cells}");
        }
    }
}
