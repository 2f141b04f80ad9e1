//! `documents`

use std::path::PathBuf;

use muster_proto::EffectClass;
use serde_json::{Value, json};

use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result, Table};
use crate::settings;

#[derive(Clone, Debug)]
pub struct DocumentsSettings {
    /// An absolute path.
    pub folder: PathBuf,
}

impl DocumentsSettings {
    pub(super) fn describe(&self) -> String {
        format!("searches the documents in {}", self.folder.display())
    }
}

pub(super) fn read(node: Node<'_>, _: &Table<'_>) -> Result<Kit> {
    let folder = settings::path(node.table(&["folder"])?.required("folder")?)?;
    let text = |description: &str| json!({"type": "string", "description": description});
    let path = text("Only this document, or those in this subfolder");
    let after = text("The `next` of the previous result, for more");
    let limit = json!({"type": "integer", "minimum": 1, "maximum": 50, "description": "5 by default"});
    let members = vec![
        member(
            "rag_search",
            "Search the documents by keywords. Gives the best passages, each with a citation to quote in your answer.",
            json!({"query": text("Words that the passage is likely to hold"), "limit": limit, "path": path}),
            &["query"],
        ),
        member(
            "list_documents",
            "List the documents that can be searched.",
            json!({"path": path, "after": after}),
            &[],
        ),
        member(
            "document_status",
            "Tell how many documents can be searched, and which files could not be read and why.",
            json!({"path": path, "after": after}),
            &[],
        ),
    ];
    Ok(Kit { kind: ToolKind::Documents(DocumentsSettings { folder }), members })
}

fn member(name: &str, description: &str, properties: Value, required: &[&str]) -> Member {
    let mut member = Member::built_in(name, description, EffectClass::Read, properties, required);
    member.offered.untrusted = true;
    member
}
