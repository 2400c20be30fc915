//! Reads and writes plan files.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Generator, MAX_DISTANCE, MAX_INNER_TRIPS, MAX_LANES, MAX_LINES, Plan, migrate};

/// The version of the plan format that this build writes, and the newest that it reads.
pub const VERSION: u64 = 2;
const FORMAT: &str = "forerun-plan";
/// Every compile reads the plan, and a real one is a few hundred kilobytes at most.
const MAX_BYTES: u64 = 64 << 20;
/// Each prefetched site has state in every thread.
const MAX_PREFETCHES: usize = 16_384;
const REMEDY: &str = "make a new one with `forerun plan PROFILE -o PLAN`";

/// Why a plan cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)] // The messages explain each.
pub enum Error {
    #[error("cannot read the plan {}: {cause}; check the path, or {REMEDY}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("the plan {} is damaged: {cause}; {REMEDY}", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "the plan {} has format version {version}, and this forerun reads up to {VERSION}; upgrade forerun, or {REMEDY}",
        path.display()
    )]
    Newer { path: PathBuf, version: u64 },
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize)]
struct Stored<'a> {
    #[serde(flatten)]
    header: Header,
    #[serde(flatten)]
    plan: &'a Plan,
}

impl Plan {
    /// Reads and checks a plan file.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| Error::Unreadable { path: path.into(), cause })?;
        Self::parse(&bytes, path)
    }

    /// Whether a file says that it is a plan.
    pub fn is_in(path: &Path) -> bool {
        let mut start = Vec::new();
        let read = path.is_file()
            && File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut start)).is_ok();
        read && String::from_utf8_lossy(&start).contains(&format!("{FORMAT:?}"))
    }

    /// Checks the bytes of a plan file. `path` names it in errors.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self, Error> {
        let damaged = |cause: String| Error::Damaged { path: path.into(), cause };
        if bytes.len() as u64 > MAX_BYTES {
            return Err(damaged(format!("it is over the limit of {} MB", MAX_BYTES >> 20)));
        }
        if bytes.starts_with(&[0xff, 0xfe]) || bytes.starts_with(&[0xfe, 0xff]) {
            return Err(damaged("it was saved as UTF-16, not UTF-8".into()));
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let header: Header = serde_json::from_slice(bytes).map_err(|cause| damaged(cause.to_string()))?;
        if header.format != FORMAT || header.version == 0 {
            return Err(damaged(format!(
                "it says {:?} version {}, not {FORMAT:?}",
                header.format, header.version
            )));
        }
        if header.version > VERSION {
            return Err(Error::Newer { path: path.into(), version: header.version });
        }
        let plan = match header.version {
            1 => serde_json::from_slice(bytes).and_then(|mut stored| {
                migrate::from_version_1(&mut stored);
                serde_json::from_value(stored)
            }),
            _ => serde_json::from_slice(bytes),
        };
        let plan: Self = plan.map_err(|cause| damaged(cause.to_string()))?;
        plan.check_limits().map_err(damaged)?;
        Ok(plan)
    }

    /// The plan's file, as text.
    pub fn to_json(&self) -> String {
        let stored = Stored { header: Header { format: FORMAT.into(), version: VERSION }, plan: self };
        serde_json::to_string_pretty(&stored).expect("a plan has only string keys") + "\n"
    }

    fn check_limits(&self) -> Result<(), String> {
        if self.prefetches().count() + self.drivers().count() > MAX_PREFETCHES {
            return Err(format!("it prefetches more than {MAX_PREFETCHES} sites"));
        }
        if let Some((function, ..)) = self.drivers().find(|(.., it)| !(1..=MAX_LANES).contains(&it.lanes)) {
            return Err(format!(
                "a scout of {} has a number of lanes outside 1 to {MAX_LANES}",
                function.id.name
            ));
        }
        for (function, site, prefetch) in self.prefetches() {
            let fault = if !(1..=MAX_DISTANCE).contains(&prefetch.distance) {
                format!("a distance outside 1 to {MAX_DISTANCE}")
            } else if !(1..=MAX_LINES).contains(&prefetch.lines.len()) {
                format!("a list of lines whose length is outside 1 to {MAX_LINES}")
            } else if let Generator::Nest(nest) = &prefetch.generator
                && let Err(fault) = forerun_codegen::nest::check(nest)
            {
                fault
            } else if matches!(prefetch.generator, Generator::LookAhead(variant) if variant.inner_trips() > MAX_INNER_TRIPS)
            {
                format!("more than {MAX_INNER_TRIPS} inner trips")
            } else {
                continue;
            };
            return Err(format!("access {} of {} has {fault}", site.access, function.id.name));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use forerun_model::parametric::{Number, Parametric};

    use super::super::{Decision, Function, Prefetch, Reason, Site};
    use super::*;

    fn sample(distance: u32) -> Plan {
        let generator =
            Generator::Nest(Parametric::cycle(Number::Constant(1), vec![Number::Parameter(-192)]));
        let prefetch = Prefetch {
            generator,
            distance,
            lines: vec![0, 64],
            write: true,
            governed_loop: 1,
            gain: Default::default(),
        };
        let decisions =
            [Decision::Prefetch(prefetch), Decision::SharedWith(0), Decision::Refused(Reason::Rare)];
        let sites = (0..).zip(decisions).map(|(access, decision)| Site {
            access,
            location: Default::default(),
            evidence: Default::default(),
            decision,
        });
        let functions = vec![Function { sites: sites.collect(), ..Default::default() }];
        Plan { governor: true, functions, ..Plan::default() }
    }

    fn parse(text: &str) -> Result<Plan, String> {
        Plan::parse(text.as_bytes(), Path::new("p.json")).map_err(|error| error.to_string())
    }

    #[test]
    fn reads_the_same_however_it_was_saved() {
        let text = sample(32).to_json();
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n").replace("  ", "\t"));
        assert_eq!(parse(&text), Ok(sample(32)));
        assert_eq!(parse(&windows), Ok(sample(32)));
    }

    #[test]
    fn a_plan_of_version_1_opens_whole() {
        let stored = include_str!("../../tests/fixtures/plan-1.json");
        let plan = parse(stored).unwrap();
        let described: Vec<_> = plan.prefetches().map(|(.., it)| describe(&it.generator)).collect();
        let own = "OwnLoop";
        assert_eq!(
            described,
            ["3 loops", "replay", "period 3", own, own, "RowStart { outer: 1 }", own, "period 1"]
        );
        assert_eq!(without_generators(&plan.to_json()), without_generators(stored));
    }

    fn describe(generator: &Generator) -> String {
        match generator {
            Generator::LookAhead(variant) => format!("{variant:?}"),
            Generator::Nest(nest) if nest.steps().is_some() => format!("period {}", nest.period.value()),
            Generator::Nest(nest) => format!("{} loops", nest.loops.len()),
            other => format!("{other:?}").to_lowercase(),
        }
    }

    fn without_generators(text: &str) -> serde_json::Value {
        let mut functions = serde_json::from_str::<serde_json::Value>(text).unwrap()["functions"].take();
        for function in functions.as_array_mut().unwrap() {
            for site in function["sites"].as_array_mut().unwrap() {
                site.pointer_mut("/prefetch/generator").map(serde_json::Value::take);
            }
        }
        functions
    }

    #[test]
    fn a_plan_of_version_2_opens_whole() {
        let stored = include_str!("../../tests/fixtures/plan-2.json");
        let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(json(&parse(stored).unwrap().to_json())["functions"], json(stored)["functions"]);
    }

    #[test]
    fn a_hostile_nest_is_refused() {
        let stride = Parametric::cycle(Number::Constant(1), vec![Number::Parameter(64)]);
        let changed = |change: fn(&mut Parametric)| {
            let mut nest = stride.clone();
            change(&mut nest);
            nest
        };
        for (nest, cause) in [
            (changed(|it| it.loops = vec![it.loops[0].clone(); 1000]), "number of loops"),
            (changed(|it| it.loops.clear()), "number of loops"),
            (changed(|it| it.terms = vec![it.terms[0].clone(); 1000]), "terms"),
            (changed(|it| it.terms[0].values.clear()), "without a value"),
            (changed(|it| it.terms[0].powers = it.terms[0].powers.with(3, 1)), "index of no loop"),
            (changed(|it| it.loops[0].slopes = vec![Number::Constant(1)]), "not around it"),
            (changed(|it| it.period = Number::Parameter(i64::MAX)), "period"),
            (changed(|it| it.period = Number::Constant(0)), "period"),
        ] {
            let mut plan = sample(32);
            let Decision::Prefetch(prefetch) = &mut plan.functions[0].sites[0].decision else { panic!() };
            prefetch.generator = Generator::Nest(nest);
            let message = parse(&plan.to_json()).unwrap_err();
            assert!(message.contains("p.json") && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn refusals_name_the_file_and_the_cause() {
        let text = sample(32).to_json();
        for (bad, cause) in [
            (text.replace(&format!("\"version\": {VERSION}"), "\"version\": 7"), "version 7"),
            (text.replace(FORMAT, "forerun-model"), "forerun-model"),
            (text[..text.len() / 2].to_string(), "line"),
            ("[".repeat(100_000), "damaged"),
            (sample(0).to_json(), "distance"),
        ] {
            let message = parse(&bad).unwrap_err();
            assert!(message.contains("p.json") && message.contains(cause), "{message}");
        }
    }
}
