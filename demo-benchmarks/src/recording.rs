//! What profiling costs: sampled stage 1, complete traces, and Ha and Crago's breakdown for call graphs.
//!
//! Every time is that of a whole command, with the recorder's start and its last analysis.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use forerun_profile::live::{Analysis, Options, Recorder, Scope};
use forerun_runtime::record::abi::RING_RECORDS;

use crate::catalog::PROGRAMS;
use crate::results::{processor, table};
use crate::timing::Estimate;
use crate::workshop::Workshop;
use crate::{Selection, Step, builds, shell};

/// The parts. A number is the paper's calls in a million cycles.
const PARTS: [&str; 6] = ["mcf", "equake", "ks", "full", "1300", "7900"];
/// The fewest whose 95% interval can leave out a stray run.
const ROUNDS: u32 = 9;
/// Enough that starting a process counts for little: about a quarter of a second each.
const CALL_CYCLES: f64 = 6e8;
const TRACED_ADDRESSES: u64 = 100_000_000;
const LACKEY_ADDRESSES: u64 = 200_000;

const STAGE_1: &str = "-fforerun-generate=profile";
const RECORD: &str = "forerun record -o profile --";
/// Stands for the recorder that throws records away, which has no command.
const DISCARD: &str = "discard";

/// A folder to build and run in.
struct Bench<'a> {
    workshop: &'a Workshop,
    selection: &'a Selection,
    folder: PathBuf,
}

pub fn run(workshop: &Workshop, selection: &Selection) -> Result<()> {
    println!(
        "Processor: {}. Compiler: {}. Rounds: {}.\n",
        processor(),
        workshop.clang_version()?,
        selection.rounds.unwrap_or(ROUNDS)
    );
    selection.for_each(
        &PARTS,
        |part| part,
        |_| true,
        |&part| {
            let bench = Bench { workshop, selection, folder: workshop.cache("recording").join(part) };
            fs::create_dir_all(&bench.folder)?;
            let rows = match (part, part.parse()) {
                (_, Ok(rate)) => bench.calls(rate),
                ("full", _) => bench.full(),
                _ => bench.sampled(part),
            }?;
            if !rows.is_empty() {
                println!("{}", table(&rows));
            }
            Ok(())
        },
    )
}

fn cell(samples: impl IntoIterator<Item = f64>, decimals: usize) -> String {
    let Estimate { median, low, high } = Estimate::of(samples);
    format!("{median:.decimals$} ({low:.decimals$} to {high:.decimals$})")
}

fn ratio(times: &[f64], plain: &[f64]) -> String {
    cell(times.iter().zip(plain).map(|(time, plain)| time / plain), 2)
}

impl Bench<'_> {
    fn command(&self, script: &str) -> Result<Command> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path =
            std::env::join_paths([self.workshop.tool("")].into_iter().chain(std::env::split_paths(&path)))?;
        let mut command = Command::new("sh");
        command
            .args(["-ec", script])
            .current_dir(&self.folder)
            .env("PATH", path)
            .env("SOURCES", &self.workshop.sources);
        Ok(command)
    }

    /// Runs a build script, and says whether timing is to follow.
    fn build(&self, script: &str) -> Result<bool> {
        if self.selection.includes(Step::Build) {
            shell::run(&mut self.command(script)?)?;
        }
        Ok(self.selection.includes(Step::Time))
    }

    fn time(&self, line: &str) -> Result<(f64, Output)> {
        let folder = self.folder.join("profile");
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder)?;
        let mut command = self.command(&format!("exec {}", line.trim_start_matches(DISCARD)))?;
        let start = Instant::now();
        let options =
            line.starts_with(DISCARD).then(|| Options { folder, scope: Scope::Discarded, export: None });
        let recorder = options.map(Recorder::new).transpose()?;
        recorder.iter().for_each(|recorder| recorder.attach(&mut command));
        let analysis = recorder.map(Recorder::start).transpose()?;
        let output = shell::run(&mut command);
        analysis.map(Analysis::finish);
        Ok((start.elapsed().as_secs_f64(), output?))
    }

    /// Each command's seconds in each round. The order reverses each round, and all must print the same.
    fn alternate(&self, lines: &[String]) -> Result<Vec<Vec<f64>>> {
        let (mut times, mut expected) = (vec![Vec::new(); lines.len()], None);
        let mut order: Vec<_> = lines.iter().enumerate().collect();
        for _ in 0..self.selection.rounds.unwrap_or(ROUNDS) {
            for &(index, line) in &order {
                let (seconds, output) = self.time(line)?;
                ensure!(
                    *expected.get_or_insert(output.stdout.clone()) == output.stdout,
                    "`{line}` gives another result"
                );
                times[index].push(seconds);
            }
            order.reverse();
        }
        Ok(times)
    }

    fn sampled(&self, name: &str) -> Result<Vec<Vec<String>>> {
        let program = PROGRAMS.iter().find(|program| program.name == name).context("no such demo")?;
        let compile = |flag, output| {
            format!("forerun-cc -O3 {flag} -I\"$SOURCES\"/include \"$SOURCES\"/{name}/*.c -lm -o {output}\n")
        };
        if !self.build(
            &[
                compile("", "plain"),
                compile(STAGE_1, "stage-1"),
                compile("-fprofile-generate=profile", "pgo"),
            ]
            .concat(),
        )? {
            return Ok(Vec::new());
        }
        let arguments = builds::arguments(&program.train).join(" ");
        let commands = ["./plain", "./stage-1", &format!("{RECORD} ./stage-1"), "./pgo"];
        let times = self.alternate(&commands.map(|command| format!("{command} {arguments}")))?;
        let header =
            ["Program", "Stage 1", "Under `record`", "`-fprofile-generate`"].map(String::from).to_vec();
        Ok(vec![
            header,
            [name.to_owned()]
                .into_iter()
                .chain(times[1..].iter().map(|each| ratio(each, &times[0])))
                .collect(),
        ])
    }

    fn full(&self) -> Result<Vec<Vec<String>>> {
        let source = "-O2 \"$SOURCES\"/recording/regular.c";
        if !self.build(&format!("forerun-cc {source} -o plain; forerun-cc {STAGE_1} {source} -o stage-1"))? {
            return Ok(Vec::new());
        }
        let millions_a_second = |(seconds, output): (f64, Output), start_up: f64| -> Result<f64> {
            Ok(String::from_utf8(output.stdout)?.trim().parse::<f64>()? / (seconds - start_up) / 1e6)
        };
        let lackey = "valgrind --tool=lackey --trace-mem=yes --log-file=/dev/null ./plain";
        let mut rows =
            vec![["Million addresses a second", "`record --full`", "lackey"].map(String::from).to_vec()];
        for shape in ["row", "triangle", "product"] {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            for _ in 0..self.selection.rounds.unwrap_or(ROUNDS) {
                let traced = self.time(&format!(
                    "forerun record --full -o profile -- ./stage-1 {shape} {TRACED_ADDRESSES}"
                ))?;
                ours.push(millions_a_second(traced, 0.0)?);
                let (start_up, _) = self.time(&format!("{lackey} {shape} 0"))?;
                theirs.push(millions_a_second(
                    self.time(&format!("{lackey} {shape} {LACKEY_ADDRESSES}"))?,
                    start_up,
                )?);
            }
            rows.push(vec![shape.to_owned(), cell(ours, 0), cell(theirs, 2)]);
        }
        Ok(rows)
    }

    /// The paper sends a thread's id with each event. Here the ring says who sent, so the cost of the id
    /// is that of finding the ring through thread-local storage, which `global` does without.
    fn calls(&self, wanted_rate: f64) -> Result<Vec<Vec<String>>> {
        // A loop that happens to straddle two cache lines takes half as long again, in any of the builds.
        const FLAGS: &str = "-O2 -falign-loops=64";
        let script = format!(
            r#"calls="$SOURCES"/recording/calls.c
            forerun-cc {FLAGS} "$calls" -o plain
            gcc {FLAGS} "$calls" -o gcc
            gcc {FLAGS} -pg "$calls" -o gcc-pg
            forerun-cc {FLAGS} {STAGE_1} -fforerun-callgraph "$calls" -o stage-1
            forerun-cc {FLAGS} {STAGE_1} -fforerun-callgraph "$calls" -S -emit-llvm -o - | sed -E '
                s/ thread_local\(initialexec\)//
                s/= .*@llvm.threadlocal.address.*@__forerun_thread.*/= bitcast ptr @__forerun_thread to ptr/' > global.ll
            forerun-cc {FLAGS} -Xclang -disable-llvm-passes -c global.ll
            forerun-cc {STAGE_1} global.o -o global
            forerun-cc -O2 -DRING_RECORDS={RING_RECORDS} global.o "$SOURCES"/recording/unsent.c -o unsent"#
        );
        if !self.build(&script)? {
            return Ok(Vec::new());
        }
        let (work, rate) = self.calibrate(wanted_rate)?;
        let bars = [
            ("1. plain", "./plain".to_owned(), 0),
            ("2. instrumented", "./unsent".to_owned(), 0),
            ("3. sent and discarded", format!("{DISCARD} ./global"), 0),
            ("4. with thread id", format!("{DISCARD} ./stage-1"), 0),
            ("5. concurrent", format!("{RECORD} ./stage-1"), 0),
            ("6. sequential", "./stage-1".to_owned(), 0),
            ("gcc", "./gcc".to_owned(), 6),
            ("`gcc -pg`, against gcc", "./gcc-pg".to_owned(), 6),
        ];
        let count = (CALL_CYCLES * rate / 1e6) as u64;
        let times =
            self.alternate(&bars.each_ref().map(|(_, command, _)| format!("{command} {count} {work}")))?;
        let mut rows = vec![vec![format!("{rate} calls in a million cycles"), "Time".to_owned()]];
        for (index, (name, _, plain)) in bars.iter().enumerate().filter(|(index, (.., plain))| index != plain)
        {
            rows.push(vec![name.to_string(), ratio(&times[index], &times[*plain])]);
        }
        rows.push(vec!["concurrent against sequential".to_owned(), ratio(&times[4], &times[5])]);
        Ok(rows)
    }

    /// The work for each call that gives about the wanted rate, and the rate that it gives.
    fn calibrate(&self, wanted: f64) -> Result<(u64, f64)> {
        let (mut work, mut best) = (100, (0, f64::INFINITY));
        for _ in 0..8 {
            let (_, output) = self.time(&format!("./plain {} {work}", 30 * wanted as u64))?;
            let rate: f64 = String::from_utf8(output.stderr)?.trim().trim_start_matches("rate=").parse()?;
            if (rate - wanted).abs() < (best.1 - wanted).abs() {
                best = (work, rate);
            }
            work = (work as f64 * rate / wanted).round().max(1.0) as u64;
        }
        Ok(best)
    }
}
