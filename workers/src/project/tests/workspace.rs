//! What the tests of tools that see the workspace share.

use muster_proto::{ToolOutput, ToolWork, WorkspaceFile};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Project;
use crate::Executor;

pub(super) fn workspace(files: &[(&str, &[u8])]) -> Vec<WorkspaceFile> {
    let file = |&(path, content): &(&str, &[u8])| WorkspaceFile {
        path: path.to_owned(),
        hash: hex::encode(Sha256::digest(content)),
        content: content.to_vec().into(),
    };
    files.iter().map(file).collect()
}

/// Each path, with its new text unless it was removed.
pub(super) fn changed(output: &ToolOutput) -> Vec<(&str, Option<&str>)> {
    let changes = output.changes.iter();
    changes.map(|change| (&*change.path, change.content.as_deref().map(|text| str::from_utf8(text).unwrap()))).collect()
}

impl Project {
    pub(super) async fn call_on(&self, tool: &str, arguments: Value, files: &[WorkspaceFile]) -> ToolOutput {
        let (tool, arguments) = (tool.to_owned(), arguments.to_string());
        let work = ToolWork { tool, arguments, workspace: files.to_vec(), ..Default::default() };
        self.executor.call_tool(work).await.unwrap()
    }
}

#[test]
fn the_examples_in_the_manual_load_and_wrong_settings_are_named() {
    let parse = |toml: &str| muster_config::Config::parse(toml, "/project/muster.toml");
    for page in [include_str!("../../../../docs/workspace.md"), include_str!("../../../../docs/sandbox.md")] {
        let examples: Vec<_> = page.split("```toml").skip(1).filter_map(|rest| rest.split("```").next()).collect();
        assert!(examples.len() >= 2);
        examples.into_iter().for_each(|example| drop(parse(example).unwrap()));
    }
    for (settings, words) in [
        ("files.roots = []", "at least one folder"),
        ("files.roots = ['a/src', 'b/src']", "end in the same name"),
        ("files.roots = ['..', 'a']", "must end in a folder's name"),
        ("sandbox.languages = {}", "at least one"),
        ("sandbox.languages.python = 'python3'", "a list of the program"),
        ("sandbox.file_mib = 65", "at most 64"),
        ("sandbox.processes = 0", "1 or more"),
    ] {
        let error = parse(&format!("[tools.t]\n{settings}")).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn only_changes_under_a_root_need_approval() {
    let toml = "tools.own.files = {}\ntools.disk.files.roots = ['.']\ntools.code.sandbox = {}";
    let config = muster_config::Config::parse(toml, "/project/muster.toml").unwrap();
    let tools = config.definitions.tools.iter();
    let asking = tools.filter(|(_, tool)| !matches!(tool.approval, muster_agent::tools::Condition::Fixed(false)));
    assert_eq!(asking.map(|(name, _)| name).collect::<Vec<_>>(), ["disk.write", "disk.edit"]);
}
