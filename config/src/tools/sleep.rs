//! `sleep`

use muster_agent::tools::Wait;
use muster_proto::EffectClass;
use serde_json::json;

use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result, Table};
use crate::settings;

const DEFAULT_LONGEST_MS: u64 = 30 * 24 * 60 * 60 * 1000;

pub(super) fn read(node: Node<'_>, tool: &Table<'_>) -> Result<Kit> {
    tool.refuse(&["job", "timeout", "parameters"], "is not for a `sleep` tool")?;
    let longest_ms =
        node.table(&["longest"])?.optional("longest", settings::milliseconds)?.unwrap_or(DEFAULT_LONGEST_MS);
    let properties = json!({
        "seconds": {"type": "number", "minimum": 0},
        "until": {"type": "string", "description": "A time such as 2030-01-31T09:00:00+01:00"},
    });
    let member = Member::built_in("", "Wait for some seconds, or until a time.", EffectClass::Read, properties, &[]);
    Ok(Kit::of_one(ToolKind::Sleep, Member { wait: Some(Wait::Sleep { longest_ms }), ..member }))
}
