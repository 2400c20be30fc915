//! Temporary projects, and the commands that run in them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use tempfile::TempDir;

/// The folder of the built commands.
pub fn bin_folder() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_forerun")).parent().unwrap()
}

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// An installed clang for which a plugin was built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clang {
    /// LLVM's major version.
    pub version: u32,
}

impl Clang {
    /// The command for one of this LLVM's tools, such as `clang++` or `llvm-nm`.
    pub fn tool(self, name: &str) -> String {
        format!("{name}-{}", self.version)
    }
}

/// Every installed clang that has a plugin, oldest first. Never empty.
pub fn clangs() -> Vec<Clang> {
    let installed = |clang: &Clang| {
        let path = std::env::var_os("PATH").unwrap_or_default();
        std::env::split_paths(&path).any(|folder| folder.join(clang.tool("clang")).exists())
    };
    let versions = env!("FORERUN_PLUGINS").split(',');
    let found: Vec<_> =
        versions.filter_map(|v| Some(Clang { version: v.parse().ok()? })).filter(installed).collect();
    assert!(!found.is_empty(), "no clang-NN matches a plugin: run `make setup`");
    found
}

/// Runs `test` in a new project for each of [`clangs`].
pub fn for_each_clang(mut test: impl FnMut(&Project)) {
    for clang in clangs() {
        eprintln!("with {}", clang.tool("clang"));
        test(&Project::with(clang));
    }
}

/// A temporary folder. Its commands find the built forerun first on PATH, and use one clang.
pub struct Project {
    folder: TempDir,
    /// What `forerun-cc` runs here. Scripts see it as `$CLANG`, and its version as `$LLVM`.
    pub clang: Clang,
}

impl Default for Project {
    fn default() -> Self {
        Self::new()
    }
}

impl Project {
    /// An empty project that uses the oldest clang.
    pub fn new() -> Self {
        Self::with(clangs()[0])
    }

    /// An empty project that uses `clang`.
    pub fn with(clang: Clang) -> Self {
        Self { folder: tempfile::Builder::new().prefix("forerun-test-").tempdir().unwrap(), clang }
    }

    /// A project that holds the files of one archive of tests/fixtures.
    pub fn unpacked(fixture: &str) -> Self {
        let (project, archive) = (Self::new(), repository(&format!("tests/fixtures/{fixture}.tar.gz")));
        project.ok(&format!("tar -xzf '{}'", archive.display()));
        project
    }

    /// The full path of a file in the project.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    /// Copies a file of the repository, or a folder's contents, into the project.
    pub fn copy(&self, path: &str) -> &Self {
        let from = repository(path);
        let from = if from.is_dir() { from.join(".") } else { from };
        Run::of(self.command("cp").arg("-RL").arg(from).arg(".")).succeeds();
        self
    }

    /// A text file's contents.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    /// A file's contents.
    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    /// A command, ready to run in the project.
    pub fn command(&self, program: &str) -> Command {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::iter::once(bin_folder().to_owned()).chain(std::env::split_paths(&path));
        let mut command = Command::new(program);
        let ours = std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"FORERUN_"));
        for (name, _) in ours {
            command.env_remove(name);
        }
        for name in ["CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "MAKEFLAGS", "MAKELEVEL", "MFLAGS"] {
            command.env_remove(name);
        }
        command
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .env("PATH", std::env::join_paths(path).unwrap())
            .env("LC_ALL", "C")
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .env("FORERUN_CLANG", self.clang.tool("clang"))
            .env("CLANG", self.clang.tool("clang"))
            .env("LLVM", self.clang.version.to_string());
        command
    }

    /// Copies the project's files into the target folder if the test fails while the result lives.
    pub fn kept_on_failure(&self, name: &str) -> impl Drop + use<'_> {
        struct Keeper<'a>(&'a Project, String);
        impl Drop for Keeper<'_> {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    self.0.sh(&format!("mkdir -p '{0}' && cp -R . '{0}'", self.1));
                    eprintln!("the files are in {}", self.1);
                }
            }
        }
        Keeper(self, format!("{}/{name}", env!("CARGO_TARGET_TMPDIR")))
    }

    /// Runs a shell script, which stops at its first failing command.
    pub fn sh(&self, script: &str) -> Run {
        Run::of(self.command("sh").args(["-ec", script]))
    }

    /// Runs a shell script that must succeed, and gives its stdout.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        self.sh(script).succeeds().stdout
    }
}

/// A finished command.
#[derive(Debug)]
pub struct Run {
    command: String,
    /// How it ended.
    pub status: ExitStatus,
    /// Its results.
    pub stdout: String,
    /// Its messages.
    pub stderr: String,
}

impl Run {
    /// Runs `command` to its end.
    pub fn of(command: &mut Command) -> Self {
        let words: Vec<_> = std::iter::once(command.get_program()).chain(command.get_args()).collect();
        let text = format!("{words:?}");
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {text}: {error}"));
        Self {
            command: text,
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    fn expect(self, holds: impl FnOnce(&Self) -> bool, what: &str) -> Self {
        let Self { command, status, stdout, stderr } = &self;
        assert!(
            holds(&self),
            "expected {what}\n{command}\n{status}\n-- stdout\n{stdout}\n-- stderr\n{stderr}"
        );
        self
    }

    /// Asserts exit code 0.
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.expect(|run| run.status.success(), "success")
    }

    /// Asserts an exit code, reached without a panic or a stack dump.
    #[track_caller]
    pub fn fails(self, code: i32) -> Self {
        self.expect(|run| run.status.code() == Some(code), &format!("exit code {code}"))
            .stderr_lacks("panicked")
            .stderr_lacks("Stack dump")
    }

    /// Asserts that stderr is empty.
    #[track_caller]
    pub fn silent(self) -> Self {
        self.expect(|run| run.stderr.is_empty(), "no messages")
    }

    /// Asserts that stdout contains `text`.
    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        self.expect(|run| run.stdout.contains(text), &format!("{text:?} on stdout"))
    }

    /// Asserts that stderr contains `text`.
    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        self.expect(|run| run.stderr.contains(text), &format!("{text:?} on stderr"))
    }

    /// Asserts that stderr does not contain `text`.
    #[track_caller]
    pub fn stderr_lacks(self, text: &str) -> Self {
        self.expect(|run| !run.stderr.contains(text), &format!("no {text:?} on stderr"))
    }
}
