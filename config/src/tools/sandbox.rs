//! `sandbox`

use std::ffi::OsString;
use std::path::PathBuf;

use indexmap::IndexMap;
use muster_agent::tools::Workspace;
use muster_proto::EffectClass;
use muster_proto::limits::{MAX_VALUE_BYTES, MAX_WORKSPACE_BYTES};
use serde_json::json;

use super::{Kit, Member, ToolKind, command};
use crate::document::{Node, Result, Table, check_name};
use crate::settings;

const KEYS: &[&str] = &["languages", "read", "memory_mib", "processes", "file_mib", "disk_mib", "output_kib"];
const MIB: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct SandboxSettings {
    /// Each one's program and arguments, which the path of the code follows. The first is the default.
    pub languages: IndexMap<String, Vec<OsString>>,
    /// Absolute paths that the code may read and run, besides the system's programs and libraries.
    pub read: Vec<PathBuf>,
    pub memory_bytes: u64,
    /// Threads count too.
    pub processes: u64,
    pub file_bytes: u64,
    /// What the code may add to its folder.
    pub disk_bytes: u64,
    pub output_bytes: usize,
}

impl SandboxSettings {
    pub(super) fn describe(&self) -> String {
        format!("runs {} in a sandbox", self.languages.keys().cloned().collect::<Vec<_>>().join(", "))
    }
}

pub(super) fn read(node: Node<'_>, _: &Table<'_>) -> Result<Kit> {
    let table = node.table(KEYS)?;
    let usual = || [("python", "python3"), ("shell", "sh")].map(|(name, program)| (name.into(), vec![program.into()]));
    let limit = |key, unit: u64, default: u64, most: u64| {
        let read = |node: Node<'_>| match node.count::<u64>(1)? {
            count if count <= most / unit => Ok(count * unit),
            _ => Err(node.expected(&format!("at most {}", most / unit))),
        };
        table.optional(key, read).map(|limit| limit.unwrap_or(default))
    };
    let settings = SandboxSettings {
        languages: table.optional("languages", |node| languages(node, &table))?.unwrap_or_else(|| usual().into()),
        read: table.optional("read", |node| node.list(settings::path))?.unwrap_or_default(),
        memory_bytes: limit("memory_mib", MIB, 1024 * MIB, MIB * MIB)?,
        processes: limit("processes", 1, 64, 10_000)?,
        file_bytes: limit("file_mib", MIB, MAX_VALUE_BYTES as u64, MAX_VALUE_BYTES as u64)?,
        disk_bytes: limit("disk_mib", MIB, MAX_WORKSPACE_BYTES as u64, MIB * MIB)?,
        output_bytes: limit("output_kib", 1 << 10, MIB, 16 * MIB)? as usize,
    };
    let names: Vec<&String> = settings.languages.keys().collect();
    let description = "Run code, and get what it prints. It has no network. Its current folder holds this goal's \
        files, and the files that it writes there are kept. Nothing else lasts from one call to the next.";
    let language = json!({"type": "string", "enum": names, "description": format!("Default: {}", names[0])});
    let properties = json!({"code": {"type": "string"}, "language": language});
    let member = Member::built_in("", description, EffectClass::Read, properties, &["code"]);
    Ok(Kit::of_one(ToolKind::Sandbox(settings), Member { workspace: Workspace::Seen, ..member }))
}

fn languages(node: Node<'_>, table: &Table<'_>) -> Result<IndexMap<String, Vec<OsString>>> {
    let mut languages = IndexMap::new();
    for entry in node.entries()? {
        check_name(entry.key).map_err(|fault| entry.key_error(fault))?;
        let command = command::command(entry, table)?;
        let words = [command.program.into()].into_iter().chain(command.arguments.into_iter().map(OsString::from));
        languages.insert(entry.key.to_owned(), words.collect());
    }
    if languages.is_empty() {
        Err(node.expected("at least one, such as { python = [\"python3\"] }"))
    } else {
        Ok(languages)
    }
}
