//! The program of examples/src, for tests that need one worth prefetching.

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
        self.ok("forerun plan profile -o plan.json");
        self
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
