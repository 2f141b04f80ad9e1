use muster_proto::{File, Role};

use super::driver::*;
use crate::{Edit, Finding, Output, Work};

const PROJECT: &str = r#"
[tools.files]
files = {}

[agents.coordinator]
tools = ["files", "look", "save", "pay"]
"#;

/// Each edit is a path, the hash that it started from, and the new one. An empty hash stands for no file.
fn edit(sim: &mut Sim, tool: &str, edits: &[(&str, &str, &str)]) {
    let edit = |&(path, base_hash, hash): &(&str, &str, &str)| {
        let file = (!hash.is_empty()).then(|| File { name: path.into(), hash: hash.into(), ..File::default() });
        Edit { path: path.into(), base_hash: base_hash.into(), file }
    };
    let output = Output { edits: edits.iter().map(edit).collect(), ..Output::default() };
    sim.complete(sim.key(tool), Finding::Output(output));
}

fn with_files(edits: &[(&str, &str, &str)]) -> Sim {
    let mut sim = Sim::start(PROJECT);
    sim.call(GOAL, "look", json!({}));
    edit(&mut sim, "look", edits);
    sim
}

fn files(sim: &Sim) -> String {
    let mut files: Vec<_> = sim.view().files.iter().map(|file| format!("{}={}", file.name, file.sha256)).collect();
    files.sort();
    files.join(" ")
}

#[test]
fn an_edit_that_another_call_overtook_is_made_again() {
    let mut sim = with_files(&[("a", "", "1")]);
    sim.calls(GOAL, &[("look", json!({})), ("files__edit", json!({"path": "a", "old": "x", "new": "y"}))]);
    edit(&mut sim, "look", &[("a", "1", "2")]);
    edit(&mut sim, "files", &[("a", "1", "3")]);
    assert_eq!((files(&sim), sim.under_way()), ("a=2".to_owned(), vec!["files"]));
    edit(&mut sim, "files", &[("a", "2", "4")]);
    assert_eq!(files(&sim), "a=4");
}

#[test]
fn changes_that_clash_lose_nothing_and_leave_a_tree() {
    let mut sim = with_files(&[("d/a", "", "1"), ("b", "", "1")]);
    sim.calls(GOAL, &[("look", json!({})), ("save", json!({}))]);
    edit(&mut sim, "look", &[("d/a", "1", "2"), ("b", "1", "2"), ("e/f", "", "2")]);
    edit(&mut sim, "save", &[("d/a", "1", "3"), ("b", "1", ""), ("e", "", "3"), ("g/h", "", "3"), ("g", "", "3")]);
    assert_eq!(files(&sim), "a=3 b=2 d/a=2 e-2=3 e/f=2 g=3 h=3");
    assert_has(sim.texts(GOAL, Role::User).concat(), "another call changed b, d/a, e, g/h meanwhile");
}

#[test]
fn one_call_can_swap_a_folder_and_a_file() {
    let mut sim = with_files(&[("d/a", "", "1"), ("f", "", "1")]);
    sim.call(GOAL, "save", json!({}));
    edit(&mut sim, "save", &[("d", "", "2"), ("f/a", "", "2"), ("d/a", "1", ""), ("f", "1", "")]);
    assert_eq!(files(&sim), "d=2 f/a=2");
}

#[test]
fn a_file_that_is_only_shown_gets_no_new_version() {
    let mut sim = with_files(&[("d/a.png", "", "1")]);
    sim.call(GOAL, "files__read", json!({"path": "d/a.png"}));
    edit(&mut sim, "files", &[("d/a.png", "1", "1")]);
    assert_has(sim.last_result(GOAL), "file:d/a.png");
    assert_eq!(sim.goal.files().count(), 1);
}

#[test]
fn an_approval_covers_the_files_as_they_were_when_it_was_asked() {
    let mut sim = with_files(&[("a", "", "1")]);
    let pay = json!({"usd": 1, "files": ["file:a", "file:later"]});
    sim.calls(GOAL, &[("pay", pay), ("look", json!({})), ("save", json!({}))]);
    edit(&mut sim, "look", &[("a", "1", "2")]);
    sim.complete(sim.key("save"), file_output("later", "3"));
    sim.answer(&sim.view().requests[0].id, json!({"approve": true})).unwrap();
    let Some(Work::Tool(_, supplies)) = sim.goal.work(sim.key("pay")) else { panic!("it is not under way") };
    assert_eq!(supplies.files.iter().map(|file| &file.hash).collect::<Vec<_>>(), ["1"]);
}
