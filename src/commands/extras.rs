//! `forerun extras`: the files that `cargo install` cannot place.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::error::Hint;
use crate::output::write_atomically;

/// Install the man pages, shell completions, C header and CMake module
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forerun extras ~/.local")]
pub struct Args {
    /// The folder that holds include/ and share/, such as ~/.local or /usr/local
    prefix: PathBuf,
}

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "share/bash-completion/completions/forerun"),
    (Shell::Fish, "share/fish/vendor_completions.d/forerun.fish"),
    (Shell::Zsh, "share/zsh/site-functions/_forerun"),
];

const FILES: [(&str, &str); 2] = [
    ("include/forerun.h", include_str!("../../include/forerun.h")),
    ("share/cmake/Forerun/ForerunConfig.cmake", include_str!("../../cmake/ForerunConfig.cmake")),
];

pub fn run(args: Args) -> Result<()> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    for page in std::iter::once(&command).chain(command.get_subcommands()) {
        let manual = clap_mangen::Man::new(page.clone());
        let mut text = Vec::new();
        manual.render(&mut text)?;
        install(&args.prefix.join("share/man/man1").join(manual.get_filename()), &text)?;
    }
    for wrapper in ["forerun-cc", "forerun-c++"] {
        let help = crate::wrapper::help(wrapper).replace('-', "\\-");
        let name = format!(".SH NAME\n{wrapper} \\- clang with profile-guided data prefetching");
        let page = format!(
            ".TH {wrapper} 1\n{name}\n.SH DESCRIPTION\n.nf\n{help}.fi\n.SH SEE ALSO\nforerun(1), clang(1)\n"
        );
        install(&args.prefix.join(format!("share/man/man1/{wrapper}.1")), page.as_bytes())?;
    }
    for (path, text) in FILES {
        install(&args.prefix.join(path), text.as_bytes())?;
    }
    for (shell, path) in COMPLETIONS {
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "forerun", &mut text);
        install(&args.prefix.join(path), &text)?;
    }
    Ok(())
}

fn install(path: &Path, contents: &[u8]) -> Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))
            .hint("choose a prefix that you may write to, such as ~/.local")?;
    }
    write_atomically(path, contents)?;
    println!("{}", path.display());
    Ok(())
}
