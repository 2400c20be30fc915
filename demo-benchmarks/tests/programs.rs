//! The demos give checked results at tiny sizes, their checks can fail, and their patches still apply.

use std::fs;
use std::process::{Command, Output};

use tempfile::TempDir;

/// A copy of one demo, to build and to damage.
struct Demo(TempDir);

impl Demo {
    /// Builds it, after the shell command `edit` has run among its sources.
    fn build(name: &str, edit: &str) -> Self {
        let demo = Self(tempfile::tempdir().unwrap());
        demo.prints(&format!("cp \"$DEMOS\"/{name}/* . && {edit} && cc $FLAGS *.c -lm -o {name}"));
        demo
    }

    fn run(&self, script: &str) -> Output {
        Command::new("sh")
            .args(["-c", script])
            .current_dir(self.0.path())
            .env("DEMOS", env!("CARGO_MANIFEST_DIR"))
            .env("CPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/include"))
            .env("FLAGS", "-O1 -Wall -Wextra -Werror")
            .output()
            .unwrap()
    }

    fn prints(&self, script: &str) -> String {
        let output = self.run(script);
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn fails(&self, script: &str, code: i32, message: &str) {
        let output = self.run(script);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && stderr.contains(message), "{script}: {output:?}");
    }
}

#[test]
fn mcf_finds_the_optimum_that_the_hungarian_method_finds() {
    let demo = Demo::build("mcf", "true");
    demo.prints("cc $FLAGS \"$DEMOS/tests/assignment.c\" -o assignment");
    for (trips, seed) in [(1, 0), (2, 1), (7, 2), (40, 3), (150, 4), (300, 5), (700, 6)] {
        let optimum = demo.prints(&format!("./assignment {trips} {seed}"));
        let answer = demo.prints(&format!("./mcf {trips} {seed}"));
        assert!(answer.contains(&optimum), "{answer} lacks {optimum}");
    }
    demo.fails("./mcf many 1", 2, "usage");
}

#[test]
fn hand_patches_change_no_result() {
    for (name, command) in [("mcf", "./mcf 900 1"), ("equake", "./equake 777 50 1"), ("ks", "./ks 60 60 9 1")]
    {
        let plain = Demo::build(name, "! grep -q prefetch *.c *.h").prints(command);
        assert!(plain.ends_with("checked\n"), "{plain}");
        assert_eq!(Demo::build(name, "patch -p1 -F0 -i hand.patch").prints(command), plain);
    }
}

#[test]
fn the_checks_catch_a_wrong_algorithm() {
    Demo::build("mcf", "sed -i 's/ + TURNAROUND//' network.c").fails("./mcf 300 1", 1, "on time");
    Demo::build("equake", "sed -i 's/block.1..r. . y/block[r][1] * y/' matrix.c").fails(
        "./equake 500 9 1",
        1,
        "conserved",
    );
    Demo::build("ks", "sed -i 's/- 2 . (.b)->shared//' partition.c").fails(
        "./ks 30 30 9 1",
        1,
        "gains add up",
    );
}

#[test]
fn every_kernel_runs() {
    let demo = Demo(tempfile::tempdir().unwrap());
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let compiler = match name.rsplit('.').next() {
            Some("c") => "cc",
            Some("cpp") => "c++",
            _ => continue,
        };
        demo.prints(&format!("{compiler} -Wall -Wextra -Werror \"$DEMOS/kernels/{name}\" -o kernel"));
        assert_ne!(
            demo.prints("./kernel 64 2 3"),
            demo.prints("./kernel 64 5 3"),
            "{name} ignores its passes"
        );
    }
}
