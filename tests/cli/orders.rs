//! The program of examples/src, for tests that need one worth prefetching.

use forerun_profile::planner;

use crate::plans;
use crate::support::{Project, Run};

/// The training run, and what it prints.
pub const TRAIN: &str = "100000";
pub const TOTAL: &str = "678659880\n";

impl Project {
    /// Copies the program in, and makes plan.json for it with these flags.
    pub fn planned(&self, flags: &str) -> &Self {
        self.copy("examples/src").plan_again(flags)
    }

    /// Makes plan.json from the sources as they are.
    pub fn plan_again(&self, flags: &str) -> &Self {
        self.sh(&format!("forerun-cc {flags} -fforerun-generate=profile main.c orders.c -o app"))
            .succeeds()
            .silent();
        self.ok("rm -rf profile");
        self.train("./app")
    }

    /// Runs a stage-1 build of the program, and makes plan.json.
    pub fn train(&self, program: &str) -> &Self {
        self.prints_the_total(program);
        self.write("plan.json", plans::untimed(self, plans::DEFAULTS).to_json())
    }

    /// Asserts that a build of the program gives the right answer.
    #[track_caller]
    pub fn prints_the_total(&self, program: &str) {
        let run = self.sh(&format!("FORERUN_PREFETCH=on {program} {TRAIN}")).succeeds().silent();
        assert_eq!(run.stdout, TOTAL);
    }

    /// Compiles orders.c at stage 2.
    pub fn compile_orders(&self, flags: &str) -> Run {
        self.sh(&format!("forerun-cc -O2 -Werror -fforerun-use=plan.json {flags} -c orders.c"))
    }

    /// Whether an object, library or program has a prefetch instruction.
    pub fn prefetches(&self, file: &str) -> bool {
        let code = self.ok(&format!("objdump -d {file}"));
        code.contains("\tprefetch") || code.contains("\tprfm")
    }

    /// Replaces some text of a file.
    #[track_caller]
    pub fn edit(&self, file: &str, old: &str, new: &str) -> &Self {
        let text = self.read(file);
        assert!(text.contains(old), "{file} has no {old:?}");
        self.write(file, text.replace(old, new))
    }
}

/// A sound plan that does nothing.
pub fn empty_plan() -> String {
    forerun_profile::plan::Plan::default().to_json()
}

/// The examples and `forerun optimize` plan from real timings, and their tests expect a prefetch.
#[test]
fn the_walk_is_prefetched_whichever_loads_are_timed_as_slow() {
    let project = Project::new();
    let untimed = plans::untimed_profile(project.planned("-O2"));
    let count: usize = untimed.functions.values().map(|function| function.sites.len()).sum();
    for slow_sites in 0..1 << count {
        let mut profile = untimed.clone();
        let sites = profile.functions.values_mut().flat_map(|function| &mut function.sites);
        for (number, site) in sites.enumerate() {
            site.latency.add_times(if slow_sites >> number & 1 == 1 { 1400 } else { 1 }, 1000);
        }
        let plan = planner::plan(&profile, plans::DEFAULTS);
        let walks = plan.prefetches().any(|(_, site, _)| site.evidence.accesses > 1_000_000);
        assert!(walks, "slow sites {slow_sites:b}: {}", plan.to_json());
    }
}
