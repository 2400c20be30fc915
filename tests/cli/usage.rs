//! What every verb has in common.

use crate::support::Project;

#[test]
fn every_help_has_an_example() {
    let project = Project::new();
    let help = project.sh("forerun --help").succeeds().stdout_has("Example").stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let verbs: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(verbs.len() > 1, "{help}");
    for verb in verbs.into_iter().filter(|verb| *verb != "help") {
        project.sh(&format!("forerun {verb} --help")).succeeds().stdout_has("Example");
    }
}

#[test]
fn bad_usage_exits_2_and_bad_input_1() {
    let project = Project::new();
    project.sh("forerun no-such-verb").fails(2);
    project.write("file", "").sh("forerun extras file").fails(1).stderr_has("file/share").stderr_has("hint:");
}

#[test]
fn a_closed_pipe_ends_a_command_without_a_message() {
    let project = Project::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    crate::support::Run::of(project.command("forerun").args(["extras", "."]).stdout(writer)).silent();
}
