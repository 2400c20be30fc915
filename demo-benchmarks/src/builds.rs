//! The builds of a program that the benchmark compares.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;
use forerun_profile::plan::Plan;

use crate::catalog::{Code, Input, Program};
use crate::compile::{Compiler, EXECUTABLE, Recipe, Training};
use crate::workshop::{Workshop, cached, digest, entries, read};
use crate::{debian, shell};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Build {
    /// clang -O3
    Plain,
    /// Both stages of forerun: prefetching alone
    Forerun,
    /// The plain build, run with glibc's huge pages
    Tunable,
    /// forerun with --huge-pages: prefetching, and its own huge pages
    ForerunHuge,
    /// forerun at the paper's distance of 3, for the demos
    #[value(name = "forerun-3")]
    Forerun3,
    /// The demos with hand.patch
    Hand,
    /// LLVM's loop-data-prefetch pass
    Llvm,
    /// gcc -O3
    Gcc,
    /// gcc -O3 -fprefetch-loop-arrays
    GccPrefetch,
}

impl Build {
    pub fn name(self) -> String {
        self.to_possible_value().expect("no build is skipped").get_name().to_owned()
    }

    /// The build that its speed-up is measured against.
    pub fn baseline(self) -> Self {
        if matches!(self, Self::Gcc | Self::GccPrefetch) { Self::Gcc } else { Self::Plain }
    }

    /// Every build that is not a baseline.
    pub fn contenders() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied().filter(|&build| build != build.baseline())
    }

    pub fn applies_to(self, program: &Program) -> bool {
        matches!(program.code, Code::Demo) || !matches!(self, Self::Forerun3 | Self::Hand)
    }

    pub fn folder(self, workshop: &Workshop, program: &Program) -> PathBuf {
        workshop.cache("builds").join(program.name).join(self.name())
    }

    /// The plan that one of forerun's builds follows.
    pub fn plan(self, workshop: &Workshop, program: &Program) -> Result<Plan> {
        Ok(Plan::load(&self.folder(workshop, program).join("plan.json"))?)
    }

    /// Builds it, unless it is up to date.
    pub fn ensure(self, workshop: &Workshop, program: &Program) -> Result<()> {
        let (recipe, folder) = (recipe(workshop, program)?, self.folder(workshop, program));
        let forerun = |plan_flags| {
            let training = Training {
                folder: folder.with_file_name("stage-1"),
                arguments: &arguments(&program.train),
                place: &place(workshop, program, &program.train)?,
                input: digest(&program.train),
            };
            training.ensure(workshop, &recipe, plan_flags, &folder)
        };
        match self {
            Self::Plain => Compiler::Clang.ensure(workshop, &recipe, &folder),
            Self::Forerun => forerun(&[]),
            Self::Tunable => {
                Self::Plain.ensure(workshop, program)?;
                with_tunable(&Self::Plain.folder(workshop, program), &folder)
            }
            Self::ForerunHuge => forerun(&["--huge-pages"]),
            Self::Forerun3 => forerun(&["--distance", "3"]),
            Self::Hand => {
                let patched = patch(&recipe, folder.with_file_name("hand-source"))?;
                Compiler::Clang.ensure(workshop, &patched, &folder)
            }
            Self::Llvm => Compiler::LlvmPass.ensure(workshop, &recipe, &folder),
            Self::Gcc => Compiler::Gcc.ensure(workshop, &recipe, &folder),
            Self::GccPrefetch => Compiler::GccPrefetch.ensure(workshop, &recipe, &folder),
        }
    }
}

/// Makes `folder` hold a script that runs the executable of `plain` with glibc's huge pages.
fn with_tunable(plain: &Path, folder: &Path) -> Result<()> {
    let (script, name) =
        (folder.join(EXECUTABLE), plain.file_name().context("a build has no name")?.display());
    fs::create_dir_all(folder)?;
    fs::write(
        &script,
        format!(
            "#!/bin/sh\nGLIBC_TUNABLES=glibc.malloc.hugetlb=1 exec \"${{0%/*}}/../{name}/{EXECUTABLE}\" \"$@\"\n"
        ),
    )?;
    Ok(fs::set_permissions(script, fs::Permissions::from_mode(0o755))?)
}

pub fn arguments(input: &Input) -> Vec<String> {
    input.arguments.split(',').map(String::from).collect()
}

/// The folder to run in, which holds the input's files.
pub fn place(workshop: &Workshop, program: &Program, input: &Input) -> Result<PathBuf> {
    let folder = workshop.cache("inputs").join(program.name).join(input.name);
    cached(&folder, (input.files, version(&workshop.sources.join("external"))?), || {
        input
            .files
            .iter()
            .try_for_each(|(name, contents)| contents.write(&workshop.sources, &folder.join(name)))
    })?;
    Ok(folder)
}

/// The recipe for files of one of the project's own folders.
pub fn own_recipe(workshop: &Workshop, folder: &str, files: &str, flags: &str) -> Result<Recipe> {
    let (root, include) = (workshop.sources.join(folder), workshop.sources.join("include"));
    Ok(Recipe {
        files: expand(&root, files)?,
        version: digest((version(&root)?, version(&include)?)),
        flags: words(flags).chain(["-I".into(), include.into()]).collect(),
        link_flags: Vec::new(),
        root,
    })
}

fn recipe(workshop: &Workshop, program: &Program) -> Result<Recipe> {
    let Code::External(external) = program.code else {
        return own_recipe(workshop, program.name, "*.c", "");
    };
    let (root, include) = (debian::source(workshop, &external.package)?, workshop.sources.join("include"));
    let driver = external.driver.map(|name| workshop.sources.join("external").join(name));
    Ok(Recipe {
        version: digest((external, driver.as_deref().map(read).transpose()?, version(&include)?)),
        files: expand(&root, external.files)?.into_iter().chain(driver).collect(),
        flags: words(external.flags).chain(["-I".into(), include.into()]).collect(),
        link_flags: words(external.link_flags).collect(),
        root,
    })
}

/// The recipe for a copy of the sources, in `root`, with hand.patch applied.
fn patch(recipe: &Recipe, root: PathBuf) -> Result<Recipe> {
    cached(&root, recipe, || {
        for file in entries(&recipe.root)? {
            fs::copy(&file, root.join(file.strip_prefix(&recipe.root)?))?;
        }
        shell::run(Command::new("patch").args(["-p1", "-i", "hand.patch"]).current_dir(&root))?;
        Ok(())
    })?;
    Ok(Recipe { root, ..recipe.clone() })
}

fn words(text: &str) -> impl Iterator<Item = OsString> {
    text.split_whitespace().map(OsString::from)
}

/// A digest of the files of a folder.
fn version(folder: &Path) -> Result<u64> {
    Ok(digest(entries(folder)?.iter().map(|file| read(file)).collect::<Result<Vec<_>>>()?))
}

/// The paths, relative to `root`, that a list such as `main.c lib/*.c !lib/test.c` names.
fn expand(root: &Path, list: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for pattern in list.split_whitespace() {
        if let Some(unwanted) = pattern.strip_prefix('!') {
            files.retain(|file| file != Path::new(unwanted));
            continue;
        }
        let Some((folder, extension)) = pattern.split_once("*.") else {
            files.push(pattern.into());
            continue;
        };
        for path in entries(&root.join(folder))? {
            if path.extension().is_some_and(|found| found == extension) {
                files.push(Path::new(folder).join(path.file_name().context("an entry has no name")?));
            }
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_can_leave_out_what_a_pattern_found() {
        let root = tempfile::tempdir().unwrap();
        for name in ["a.c", "b.c", "c.h"] {
            fs::write(root.path().join(name), "").unwrap();
        }
        assert_eq!(expand(root.path(), "main.c *.c !a.c").unwrap(), ["main.c", "b.c"].map(PathBuf::from));
    }
}
