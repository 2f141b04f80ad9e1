//! `http`

use url::Url;

use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result, Table};
use crate::secrets::{self, Header};
use crate::{origin, settings};

#[derive(Clone, Debug)]
pub struct HttpSettings {
    pub url: Url,
    pub headers_env: Vec<Header>,
}

impl HttpSettings {
    pub(super) fn secrets(&self) -> Vec<&str> {
        self.headers_env.iter().map(|header| header.variable.as_str()).collect()
    }

    pub(super) fn describe(&self) -> String {
        format!("POST to {}", origin(&self.url))
    }
}

pub(super) fn read(node: Node<'_>, _: &Table<'_>) -> Result<Kit> {
    if node.value().is_str() {
        return Err(node.expected("a table such as { url = \"http://localhost:9000/search\" }"));
    }
    let table = node.table(&["url", "headers_env"])?;
    let settings = HttpSettings {
        headers_env: table.optional("headers_env", secrets::headers)?.unwrap_or_default(),
        url: settings::url(table.required("url")?)?,
    };
    Ok(Kit::of_one(ToolKind::Http(settings), Member::default()))
}
