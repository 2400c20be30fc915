//! Reads just enough of a clang command line to know what it will do.

use std::ffi::OsString;
use std::path::Path;

use super::request::PREFIX;

/// Flags whose value is the next argument, which is then neither a flag nor an input.
#[rustfmt::skip]
const TAKE_A_VALUE: &[&str] = &[
    "--analyzer-output", "--config", "--define-macro", "--for-linker", "--include", "--include-directory",
    "--language", "--library-directory", "--output", "--param", "--serialize-diagnostics", "--sysroot",
    "-A", "-B", "-D", "-F", "-G", "-I", "-L", "-MF", "-MJ", "-MQ", "-MT", "-T", "-U", "-Xanalyzer",
    "-Xassembler", "-Xclang", "-Xlinker", "-Xopenmp-target", "-Xpreprocessor", "-arch", "-cxx-isystem",
    "-dependency-dot", "-dependency-file", "-dumpdir", "-e", "-idirafter", "-iframework", "-imacros",
    "-imultilib", "-include", "-include-pch", "-iprefix", "-iquote", "-isysroot", "-isystem",
    "-isystem-after", "-ivfsoverlay", "-iwithprefix", "-iwithprefixbefore", "-iwithsysroot", "-l",
    "-mllvm", "-o", "-resource-dir", "-rpath", "-serialize-diagnostics", "-target", "-u",
    "-working-directory", "-x", "-z",
];
/// Flags after which clang makes no code.
#[rustfmt::skip]
const MAKE_NO_CODE: &[&str] = &[
    "--analyze", "--dependencies", "--precompile", "--preprocess", "--user-dependencies", "-E", "-M", "-MM",
    "-emit-ast", "-extract-api", "-fsyntax-only", "-module-file-info", "-verify-pch",
];
/// Flags after which there is code but no finished program. The final link adds the runtime, once.
const MAKE_NO_PROGRAM: &[&str] = &["--assemble", "--compile", "--emit-static-lib", "-S", "-c", "-r"];
const LINKER_MAKES_NO_PROGRAM: &[&str] = &["--relocatable", "-Ur", "-i", "-r"];
const SOURCES: &[&str] = &["C", "CPP", "c", "c++", "cc", "cp", "cpp", "cppm", "cxx", "i", "ii", "m", "mm"];
const HEADERS: &[&str] = &["H", "h", "hh", "hpp", "hxx"];

/// One command line, with its response files expanded.
#[derive(Debug, Default)]
pub struct Invocation {
    /// The `-fforerun-` flags.
    pub ours: Vec<OsString>,
    /// Everything else.
    pub clangs: Vec<OsString>,
    /// The C and C++ files from which it makes code.
    pub compiled: Vec<OsString>,
    /// The value of `-o`.
    pub output: Option<OsString>,
    /// Whether it names the C library itself, as libtool does beside `-nostdlib`.
    pub names_libc: bool,
    /// Whether it has any file to work on. `--version` has none.
    pub has_inputs: bool,
    /// Whether `--` has made every later argument a file.
    pub flags_ended: bool,
    target: Option<String>,
    is_32_bit: bool,
    linker_inputs: bool,
    stops_early: bool,
    preprocesses: bool,
    hides_lines: bool,
}

impl Invocation {
    /// Sorts the arguments.
    pub fn read(arguments: Vec<OsString>) -> Self {
        let mut this = Self::default();
        let (mut language, mut makes_code) = (String::from("none"), true);
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            let text = argument.to_string_lossy().into_owned();
            if this.flags_ended || text == "-" || !text.starts_with('-') {
                this.add_input(&argument, &language);
            } else if text.starts_with(PREFIX) {
                this.ours.push(argument);
                continue;
            }
            this.clangs.push(argument);
            if this.flags_ended {
                continue;
            }
            let mut value = String::new();
            if let Some(next) = TAKE_A_VALUE.contains(&&*text).then(|| arguments.next()).flatten() {
                value = next.to_string_lossy().into_owned();
                this.clangs.push(next);
            }
            let value_of = |apart: &str, joined: &str| {
                if text == apart { Some(value.as_str()) } else { text.strip_prefix(joined) }
            };
            if let Some(name) = value_of("-x", "-x").or(value_of("--language", "--language=")) {
                language = name.into();
            } else if let Some(path) = value_of("-o", "-o").or(value_of("--output", "--output=")) {
                this.output = Some(path.into());
            } else if let Some(target) = value_of("-target", "--target=") {
                this.target = Some(target.into());
            } else if let Some(library) = value_of("-l", "-l") {
                (this.has_inputs, this.linker_inputs) = (true, true);
                this.names_libc |= library == "c";
            } else if let Some(flags) = value_of("-Xlinker", "-Wl,") {
                (this.has_inputs, this.linker_inputs) = (true, true);
                this.stops_early |= flags.split(',').any(|flag| LINKER_MAKES_NO_PROGRAM.contains(&flag));
            }
            match &*text {
                "--" => this.flags_ended = true,
                "-E" => this.preprocesses = true,
                "-P" | "-dM" | "-M" | "-MM" | "-MD" | "-MMD" => this.hides_lines = true,
                "-m32" | "-mx32" | "-m64" => this.is_32_bit = text != "-m64",
                _ => {}
            }
            makes_code &= !MAKE_NO_CODE.contains(&&*text);
            this.stops_early |= !makes_code || MAKE_NO_PROGRAM.contains(&&*text);
        }
        if !makes_code {
            this.compiled.clear();
        }
        this
    }

    fn add_input(&mut self, file: &OsString, language: &str) {
        let extension = Path::new(file).extension().unwrap_or_default().to_string_lossy();
        let (header, source) = match language {
            "none" => (HEADERS.contains(&&*extension), SOURCES.contains(&&*extension)),
            _ => (language.ends_with("-header"), !language.starts_with("assembler")),
        };
        self.has_inputs = true;
        self.linker_inputs |= !header;
        if source && !header {
            self.compiled.push(file.clone());
        }
    }

    /// The processor that it builds for, by Rust's name where that differs.
    pub fn architecture(&self) -> &str {
        match self.target.as_deref().and_then(|target| target.split('-').next()) {
            _ if self.is_32_bit => "32-bit code",
            None => std::env::consts::ARCH,
            Some("amd64") => "x86_64",
            Some("arm64") => "aarch64",
            Some(other) => other,
        }
    }

    /// Whether it makes a program or a shared library.
    pub fn links(&self) -> bool {
        self.linker_inputs && !self.stops_early
    }

    /// Whether it is the kind of `-E` run by which a compiler cache learns what a compile depends on.
    pub fn may_be_a_cache_probe(&self) -> bool {
        self.preprocesses && !self.hides_lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Invocation {
        Invocation::read(line.split(' ').map(Into::into).collect())
    }

    #[test]
    fn knows_a_link_from_everything_else() {
        for line in ["a.c", "-shared a.o -o -c", "a.o -Xlinker -E", "-x c -", "-lmain", "-MD a.c", "-- -c"] {
            assert!(read(line).links(), "{line}");
        }
        let partial = ["-r a.o", "a.o -Wl,-x,-r", "a.o -Xlinker --relocatable"];
        let no_inputs = ["-v", "-I include -o a --version"];
        let early = ["-c a.c", "a.c -E", "-MM a.c", "-fsyntax-only a.c", "a.h -o a.pch", "-xc++-header a.c"];
        for line in partial.iter().chain(&no_inputs).chain(&early) {
            assert!(!read(line).links(), "{line}");
        }
    }

    #[test]
    fn the_last_word_on_the_target_holds() {
        for (line, architecture) in [
            ("-m32 -m64", std::env::consts::ARCH),
            ("-m32 --target=x86_64-linux-gnu", "32-bit code"),
            ("--target=riscv64-linux-gnu -target arm64-linux-gnu", "aarch64"),
        ] {
            assert_eq!(read(line).architecture(), architecture, "{line}");
        }
    }

    #[test]
    fn takes_only_its_own_flags() {
        let invocation = read("-fforerun-use=p -o -fforerun-x a.c b.s -x c++ c.txt -- -fforerun-y");
        assert_eq!(invocation.ours, ["-fforerun-use=p"]);
        assert_eq!(invocation.compiled, ["a.c", "c.txt", "-fforerun-y"]);
        assert_eq!(invocation.clangs.len(), 9);
    }
}
