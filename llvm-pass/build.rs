//! Compiles the C++ shim against the LLVM that the chosen feature names.

mod find_llvm;

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=shim");
    let Some(version) = find_llvm::VERSIONS
        .into_iter()
        .find(|version| env::var_os(format!("CARGO_FEATURE_LLVM{version}")).is_some())
    else {
        return;
    };
    let llvm = find_llvm::Llvm::find(version)
        .unwrap_or_else(|| panic!("LLVM {version} was not found: install llvm-{version}-dev"));
    // Only unit tests link LLVM. The plugin takes its symbols from the clang that loads it.
    println!("cargo::rustc-link-search=native={}", llvm.ask("--libdir"));

    let mut build = cc::Build::new();
    build.cpp(true).flag("-isystem").flag(llvm.ask("--includedir")).flag("-fvisibility-inlines-hidden");
    build.define("FORERUN_VERSION", format!("\"{}\"", env!("CARGO_PKG_VERSION")).as_str());
    for flag in llvm.ask("--cxxflags").split_whitespace().filter(|flag| !flag.starts_with("-I")) {
        build.flag(flag);
    }

    // LLVM's headers take seconds to parse, so only the files that changed are compiled again.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join(llvm.ask("--version"));
    fs::create_dir_all(&out).expect("OUT_DIR is writable");
    let headers = shim_files("h").iter().filter_map(|header| modified(header)).max();
    for source in shim_files("cpp") {
        let object = out.join(source.file_name().expect("a file")).with_extension("o");
        if modified(&object) <= modified(&source).max(headers) {
            let mut compiler = build.get_compiler().to_command();
            let status = compiler.arg("-c").arg(&source).arg("-o").arg(&object).status();
            assert!(status.expect("a C++ compiler runs").success(), "cannot compile {}", source.display());
        }
        build.object(object);
    }
    build.compile("shim");
}

fn shim_files(extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir("shim").expect("shim/ is readable").flatten().map(|entry| entry.path());
    let mut files: Vec<_> = entries.filter(|path| path.extension().is_some_and(|e| e == extension)).collect();
    files.sort();
    files
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}
