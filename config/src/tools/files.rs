//! `files`

use std::path::PathBuf;

use indexmap::IndexMap;
use muster_agent::tools::Workspace;
use muster_proto::EffectClass;
use serde_json::{Value, json};

use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result, Table};
use crate::settings;

#[derive(Clone, Debug)]
pub struct FilesSettings {
    /// Absolute paths, by their last part. Empty for the goal's workspace.
    pub roots: IndexMap<String, PathBuf>,
}

impl FilesSettings {
    pub(super) fn describe(&self) -> String {
        if self.roots.is_empty() { "files in the workspace".to_owned() } else { format!("files in {}", self.names()) }
    }

    pub fn names(&self) -> String {
        self.roots.keys().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
    }
}

pub(super) fn read(node: Node<'_>, _: &Table<'_>) -> Result<Kit> {
    let mut roots = IndexMap::new();
    if let Some(list) = node.table(&["roots"])?.get("roots") {
        for item in list.list(Ok)? {
            let path = settings::path(item)?;
            let name = path.components().next_back().map(|last| last.as_os_str().display().to_string());
            if roots.insert(name.unwrap_or_default(), path).is_some() {
                return Err(item.error("two roots end in the same name, so a path could not tell them apart."));
            } else if roots.len() > 1 && roots.values().any(|root| root.file_name().is_none()) {
                return Err(
                    item.error("each of several roots must end in a folder's name, with which its paths begin.")
                );
            }
        }
        if roots.is_empty() {
            return Err(list.expected("at least one folder, or left out for the goal's workspace"));
        }
    }
    let settings = FilesSettings { roots };
    Ok(Kit { members: members(&settings), kind: ToolKind::Files(settings) })
}

fn members(settings: &FilesSettings) -> Vec<Member> {
    let place = match settings.roots.len() {
        0 => "Paths are relative to this goal's workspace.".to_owned(),
        1 => format!("Paths are relative to the folder {}.", settings.names()),
        _ => format!("A path begins with one of the folders {}.", settings.names()),
    };
    let (looks, changes) = match settings.roots.is_empty() {
        true => ((EffectClass::Read, Workspace::Seen), (EffectClass::Read, Workspace::Edited)),
        false => ((EffectClass::Read, Workspace::Unseen), (EffectClass::Write, Workspace::Unseen)),
    };
    let member = |name, (effect, workspace), description: &str, properties: Value, required: &[&str]| Member {
        workspace,
        ..Member::built_in(name, &format!("{description} {place}"), effect, properties, required)
    };
    let text = |description: &str| json!({"type": "string", "description": description});
    let number =
        |least: u32, description: &str| json!({"type": "integer", "minimum": least, "description": description});
    let (path, under) = (json!({"type": "string"}), text("A folder or file to look in. Default: everywhere"));
    let glob = text("Only files that match, such as *.csv or src/**/*.rs");
    let skip = number(0, "How many results to pass over, for the next page");
    vec![
        member(
            "read",
            looks,
            "Read a text file, a page at a time, or look at an image.",
            json!({
                "path": path,
                "line": number(1, "The first line to read"),
                "lines": number(1, "How many lines to read"),
                "column": number(1, "Where to begin in that line, if it is very long"),
            }),
            &["path"],
        ),
        member("list", looks, "List files with their sizes.", json!({"path": under, "glob": glob, "skip": skip}), &[]),
        member(
            "search",
            looks,
            "Find the lines of text files that match a regular expression.",
            json!({"pattern": text("Start it with (?i) to ignore case"), "path": under, "glob": glob, "skip": skip}),
            &["pattern"],
        ),
        member(
            "write",
            changes,
            "Create a text file, with its folders, or replace all of one.",
            json!({"path": path, "content": {"type": "string"}}),
            &["path", "content"],
        ),
        member(
            "edit",
            changes,
            "Replace a piece of a text file.",
            json!({
                "path": path,
                "old": text("The exact text to replace. It must occur once, unless `all` is set"),
                "new": {"type": "string"},
                "all": {"type": "boolean", "description": "Replace it wherever it occurs"},
            }),
            &["path", "old", "new"],
        ),
    ]
}
