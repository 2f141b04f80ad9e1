//! `openapi`: the operations of an OpenAPI 3.0 or 3.1 document, as a family of tools.

mod document;
mod operations;
mod schemas;
#[cfg(test)]
mod tests;
mod yaml;

use std::sync::Arc;

use indexmap::IndexMap;
use muster_agent::text::{excerpt, suggest};
use serde_json::Value;
use url::Url;

use super::http::{self, Credential, HttpSettings, Scheme};
use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result, Table};
use crate::{secrets, settings};
use document::{Document, Entry};
use operations::Importer;

const MAX_OPERATIONS: usize = 5000;

pub(super) fn read(node: Node<'_>, _: &Table<'_>) -> Result<Kit> {
    let table = node.table(&["document", "base_url", "operations", "auth_env", "headers", "headers_env"])?;
    let file = table.required("document")?;
    if file.text()?.contains("://") {
        return Err(file.expected("the path of a file. Download the document, and keep it with the project"));
    }
    let path = settings::path(file)?;
    let unfit = |fault: String| file.error(format!("{} cannot be used: {fault}", path.display()));
    let document = Document::load(&path).map_err(unfit)?;
    let entries = document.entries().map_err(unfit)?;
    let chosen = choose(&entries, table.get("operations"))?;
    if chosen.len() > MAX_OPERATIONS {
        let count = chosen.len();
        return Err(
            node.error(format!("{count} operations are too many. Choose up to {MAX_OPERATIONS} in `operations`."))
        );
    }

    let base_url = table.optional("base_url", settings::url)?;
    let url = base_url.clone().or_else(|| document::server(&document.root)).ok_or_else(|| {
        node.error("the document names no server with a whole URL. Set `base_url`, such as \"https://host/v1\".")
    })?;
    let schemes = table.optional("auth_env", |node| credentials(node, &document))?.unwrap_or_default();
    let headers_env = table.optional("headers_env", secrets::headers)?.unwrap_or_default();
    let headers = table.optional("headers", |node| http::headers(node, |_| None))?.unwrap_or_default();
    let mut importer = Importer::new(&document, &url, &schemes, &headers, &headers_env);

    let (mut members, mut operations, mut faults) = (Vec::new(), IndexMap::new(), Vec::new());
    for (entry, named_at) in chosen {
        let served = if base_url.is_some() { Ok(()) } else { check_server(entry, &url) };
        match served.and_then(|()| importer.import(entry)) {
            Ok((offered, operation)) => {
                operations.insert(entry.name.clone(), operation);
                members.push(Member { offered, ..Member::default() });
            }
            Err(fault) => {
                let message = format!("the operation `{}` cannot be a tool: {fault}.", entry.name);
                match named_at {
                    Some(item) => return Err(item.error(message)),
                    None => faults.push(message),
                }
            }
        }
    }
    if members.is_empty() {
        return Err(node.error(faults.into_iter().next().unwrap_or("there is no operation to import.".to_owned())));
    }
    let (credentials, operations) = (schemes.into_values().collect(), Arc::new(operations));
    let settings = HttpSettings { url, headers_env, credentials, operations, left_out: faults.len() };
    Ok(Kit { kind: ToolKind::Http(settings), members })
}

/// Each chosen operation, with the item that names it if that is no wildcard.
fn choose<'a, 'n>(entries: &'a [Entry<'a>], list: Option<Node<'n>>) -> Result<Vec<(&'a Entry<'a>, Option<Node<'n>>)>> {
    let Some(list) = list else { return Ok(entries.iter().map(|entry| (entry, None)).collect()) };
    let mut chosen: IndexMap<&str, (&Entry<'_>, Option<Node<'_>>)> = IndexMap::new();
    list.list(|item| {
        let wanted = item.text()?;
        let start = wanted.strip_suffix('*');
        let fits = |name: &str| start.map_or(name == wanted, |start| name.starts_with(start));
        let mut found = entries.iter().filter(|entry| fits(&entry.name) || entry.id().is_some_and(fits)).peekable();
        if found.peek().is_none() {
            let advice = suggest(wanted, entries.iter().map(|entry| entry.name.as_str()));
            return Err(item.error(format!("the document has no operation `{}`. {advice}", excerpt(wanted, 100))));
        }
        for entry in found {
            let named_at = &mut chosen.entry(&entry.name).or_insert((entry, None)).1;
            *named_at = named_at.or(start.is_none().then_some(item));
        }
        Ok(())
    })?;
    Ok(chosen.into_values().collect())
}

/// The secrets were given for one server.
fn check_server(entry: &Entry<'_>, url: &Url) -> std::result::Result<(), String> {
    match document::server(entry.operation).or_else(|| document::server(entry.item)) {
        Some(own) if own != *url => Err(format!("it has its own server, {own}. Import it apart, with that `base_url`")),
        _ => Ok(()),
    }
}

/// By the name of the document's security scheme.
fn credentials(node: Node<'_>, document: &Document) -> Result<IndexMap<String, Credential>> {
    let schemes = &document.root["components"]["securitySchemes"];
    let credential = |entry: Node<'_>| {
        let variable = secrets::variable(entry)?;
        let Some(scheme) = schemes.get(entry.key) else {
            let advice = suggest(entry.key, document::fields(schemes).map(|(name, _)| name));
            return Err(entry.key_error(format!("the document has no security scheme `{}`. {advice}", entry.key)));
        };
        let scheme = document.resolve(scheme).ok().and_then(way_to_send).ok_or_else(|| {
            entry.key_error(
                "Muster can send only a bearer token, a user and password, or an API key. Use `headers_env`.",
            )
        })?;
        Ok((entry.key.to_owned(), Credential { variable, scheme }))
    };
    let example = |_| node.expected("a table such as { bearerAuth = \"MY_TOKEN\" }").concealed();
    node.entries().map_err(example)?.into_iter().map(credential).collect()
}

fn way_to_send(scheme: &Value) -> Option<Scheme> {
    let word = |key: &str| scheme[key].as_str().unwrap_or_default().to_lowercase();
    let name = || scheme["name"].as_str().map(str::to_owned);
    match (&*word("type"), &*word("scheme"), &*word("in")) {
        ("oauth2" | "openidconnect", ..) | ("http", "bearer", _) => Some(Scheme::Bearer),
        ("http", "basic", _) => Some(Scheme::Basic),
        ("apikey", _, "header") => name().map(Scheme::Header),
        ("apikey", _, "query") => name().map(Scheme::Query),
        ("apikey", _, "cookie") => name().map(Scheme::Cookie),
        _ => None,
    }
}
