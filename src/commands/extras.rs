//! `forerun extras`: the files that `cargo install` cannot place.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::error::Hint;
use crate::output::write_atomically;

/// Install the man pages and shell completions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forerun extras ~/.local")]
pub struct Args {
    /// The folder that holds share/, such as ~/.local or /usr/local
    prefix: PathBuf,
}

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "share/bash-completion/completions/forerun"),
    (Shell::Fish, "share/fish/vendor_completions.d/forerun.fish"),
    (Shell::Zsh, "share/zsh/site-functions/_forerun"),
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
