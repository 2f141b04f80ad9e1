//! The commands as a person uses them, mostly in local mode: on a terminal, and without one.

mod faults;
mod live;
mod local;
mod records;
mod requests;
mod setup;
mod supervised;

use crate::harness::shop::*;
use crate::harness::*;

/// One agent with no tools.
const LONE_AGENT: &str = r#"
    [models.default]
    base_url = "${MODEL_URL}"
    model = "mock"

    [agents.coordinator]
    instructions = "Answer."
"#;

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Gives the first command `muster VERB …` that `printed` offers to a shell, as a person would paste it.
async fn paste(project: &Project, printed: &str, verb: &str) -> Output {
    let start = format!("muster {verb} ");
    let line = printed.lines().find(|line| line.starts_with("  ") && line.contains(&start));
    let line = line.unwrap_or_else(|| panic!("no `{start}` in:\n{printed}"));
    project.spawn(project.command(&Host::LOCAL, "sh", &["-c", line])).finish().await
}

/// Runs `muster ARGUMENTS` with `input` on its stdin.
async fn pipe(project: &Project, arguments: &[&str], input: &str) -> Output {
    let mut command = project.muster(arguments);
    command.stdin(std::process::Stdio::piped());
    let mut process = project.spawn(command);
    process.type_in(input);
    process.finish().await
}
