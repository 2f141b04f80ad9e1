//! `command`

use std::path::{Path, PathBuf};

use muster_agent::tools::Workspace;

use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result, Table};
use crate::{secrets, settings};

#[derive(Clone, Debug)]
pub struct CommandSettings {
    /// An absolute path, or a bare name to find on `PATH`.
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// The variables that it is given.
    pub env: Vec<String>,
    pub sees_workspace: bool,
}

impl CommandSettings {
    pub(super) fn secrets(&self) -> Vec<&str> {
        self.env.iter().map(String::as_str).collect()
    }

    pub(super) fn describe(&self, root: &Path) -> String {
        format!("runs {}", self.program.strip_prefix(root).unwrap_or(&self.program).display())
    }
}

pub(super) fn read(node: Node<'_>, table: &Table<'_>) -> Result<Kit> {
    let settings = command(node, table)?;
    let workspace = if settings.sees_workspace { Workspace::Seen } else { Workspace::Unseen };
    Ok(Kit::of_one(ToolKind::Command(settings), Member { workspace, ..Member::default() }))
}

/// Only the program is expanded. `${VAR}` in an argument is left for a shell, which may have a secret to put there.
pub(super) fn command(node: Node<'_>, table: &Table<'_>) -> Result<CommandSettings> {
    let words = node.list(Ok).unwrap_or_default();
    let Some((&program, arguments)) = words.split_first() else {
        return Err(node.expected("a list of the program and its arguments, such as [\"python3\", \"tool.py\"]"));
    };
    let name = settings::expanded(program)?;
    Ok(CommandSettings {
        program: if name.contains('/') { settings::path(program)? } else { name.into() },
        arguments: arguments.iter().map(|word| word.text().map(str::to_owned)).collect::<Result<_>>()?,
        env: table
            .optional("env", |node| node.list(secrets::variable).map_err(crate::ConfigError::concealed))?
            .unwrap_or_default(),
        sees_workspace: table.optional("workspace", Node::boolean)?.unwrap_or(true),
    })
}
