//! Errors for people: the causes on one line, then the remedy.

use std::process::ExitCode;

const HINT: &str = "hint: ";

/// Adds the remedy to an error.
pub trait Hint<T> {
    /// `remedy` is printed on a line of its own, after the causes.
    fn hint(self, remedy: impl AsRef<str>) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> Hint<T> for Result<T, E> {
    fn hint(self, remedy: impl AsRef<str>) -> anyhow::Result<T> {
        self.map_err(|error| error.into().context(format!("{HINT}{}", remedy.as_ref())))
    }
}

/// The causes, outermost first, and then the hints.
pub fn describe(error: &anyhow::Error) -> String {
    let (hints, causes): (Vec<_>, Vec<_>) =
        error.chain().map(ToString::to_string).partition(|text| text.starts_with(HINT));
    hints.iter().rev().fold(causes.join(": "), |text, hint| format!("{text}\n  {hint}"))
}

/// Prints an error, and gives the exit code for bad input.
pub fn report(command: &str, error: &anyhow::Error) -> ExitCode {
    eprintln!("{command}: error: {}", describe(error));
    ExitCode::FAILURE
}

#[cfg(test)]
mod tests {
    use anyhow::{Context, anyhow};

    use super::*;

    #[test]
    fn the_hint_comes_last_wherever_it_was_added() {
        let error = Err::<(), _>(anyhow!("no such file")).hint("make it").context("cannot read x");
        assert_eq!(describe(&error.unwrap_err()), "cannot read x: no such file\n  hint: make it");
    }
}
