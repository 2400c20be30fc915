//! Checks that each `forerun` command that the manual or a `--help` shows is one that we accept.

#[path = "../../tests/manual/pages.rs"]
mod pages;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use super::Cli;

/// The `forerun` commands of a shell script, as words.
fn commands(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ");
    let mut found = Vec::new();
    for line in script.lines().filter(|line| line.contains("forerun ")) {
        let line = line.replace("$(", " ( ").replace(')', " ) ").replace(';', " ; ");
        let words = shlex::split(&line).unwrap_or_else(|| panic!("unbalanced quotes in {line}"));
        let ends_command = |word: &String| {
            ["|", "||", "&&", "&", ";", "(", ")", "$"].contains(&&word[..])
                || word.trim_start_matches('2').starts_with(['<', '>'])
        };
        for command in words.split(ends_command) {
            let command: Vec<_> = command.iter().skip_while(|word| word.contains('=')).cloned().collect();
            found.extend(Some(command).filter(|command| command.first().is_some_and(|it| it == "forerun")));
        }
    }
    found
}

/// What clap says of each command that it refuses for other than a `forgiven` reason.
fn refusals(script: &str, forgiven: &[ErrorKind]) -> Vec<String> {
    let is_fault = |error: &clap::Error| error.use_stderr() && !forgiven.contains(&error.kind());
    let refusal = |words: Vec<String>| {
        Cli::try_parse_from(&words)
            .err()
            .filter(is_fault)
            .map(|error| format!("{}\n{error}", words.join(" ")))
    };
    commands(script).into_iter().filter_map(refusal).collect()
}

#[test]
fn faults_are_found_wherever_a_command_stands() {
    let script = "cc $(forerun flags --used p) a.c\nA=1 forerun plan \\\n profile | less # no -o\nforerun doctor > log";
    assert_eq!(commands(script).len(), 3);
    assert_eq!(refusals(script, &[]).len(), 2);
}

#[test]
fn the_manuals_commands_parse() {
    // Running text leaves arguments out, and writes names such as `N` for values.
    let loosely = [
        ErrorKind::MissingRequiredArgument,
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand,
        ErrorKind::InvalidValue,
        ErrorKind::ValueValidation,
    ];
    for page in pages::pages() {
        let is_shell = |info: &str| matches!(info.split(' ').next(), Some("sh" | "bash" | "console"));
        let scripts = page.blocks.iter().filter(|(info, _)| is_shell(info));
        let mut faults: Vec<_> = scripts.flat_map(|(_, script)| refusals(script, &[])).collect();
        // A synopsis, with its brackets and alternatives, is not a command.
        let mentions =
            page.inline_code.iter().filter(|code| !code.contains(['[', '|']) && !code.contains("..."));
        faults.extend(mentions.filter(|it| it.starts_with("forerun ")).flat_map(|it| refusals(it, &loosely)));
        assert!(faults.is_empty(), "in {}:\n{}", page.path.display(), faults.join("\n"));
    }
}

#[test]
fn every_verbs_example_uses_it_and_parses() {
    for verb in Cli::command().get_subcommands() {
        let example = verb.get_after_help().map(ToString::to_string).unwrap_or_default();
        let uses_it = commands(&example).iter().any(|words| words[1] == verb.get_name());
        assert!(uses_it, "`forerun {} --help` has no example of it", verb.get_name());
        assert_eq!(refusals(&example, &[]), [""; 0]);
    }
}
