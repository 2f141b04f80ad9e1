//! An OpenAPI document, as plain JSON values. Real ones bend the specification, so only what is used is checked.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use muster_agent::text::{excerpt, from_value};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use crate::tools::http::METHODS;

pub(super) const MAX_BYTES: usize = 128 << 20;
const MAX_REFERENCE_CHAIN: usize = 32;
const LONGEST_NAME: usize = 150;

pub(super) struct Document {
    pub(super) root: Value,
}

/// An operation, and where it stands.
pub(super) struct Entry<'a> {
    /// As a tool.
    pub(super) name: String,
    pub(super) method: &'static str,
    pub(super) path: &'a str,
    pub(super) item: &'a Value,
    pub(super) operation: &'a Value,
}

impl Entry<'_> {
    pub(super) fn id(&self) -> Option<&str> {
        self.operation["operationId"].as_str()
    }
}

impl Document {
    pub(super) fn load(path: &Path) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
        if read.map_err(|error| error.to_string())? > MAX_BYTES {
            return Err(format!("it is larger than {} MiB.", MAX_BYTES >> 20));
        }
        let text = str::from_utf8(&bytes).map_err(|_| "it is not UTF-8 text. Save it as UTF-8.")?;
        let root = parse(text.trim_start_matches('\u{feff}'))?;
        // Unquoted in YAML, `3.0` is a number.
        match root.get("openapi").cloned().map(from_value) {
            Some(version) if matches!(version.split('.').take(2).collect::<Vec<_>>()[..], ["3", "0" | "1"]) => {
                Ok(Self { root })
            }
            Some(version) => Err(format!("it is OpenAPI {}, and Muster reads 3.0 and 3.1.", excerpt(&version, 20))),
            None if root.get("swagger").is_some() => Err("it is Swagger 2. Convert it to OpenAPI 3.".to_owned()),
            None => Err("it has no `openapi` version at its top.".to_owned()),
        }
    }

    pub(super) fn entries(&self) -> Result<Vec<Entry<'_>>, String> {
        let (mut entries, mut names) = (Vec::new(), HashSet::new());
        for (path, item) in fields(&self.root["paths"]).filter(|(path, _)| !path.starts_with("x-")) {
            let item = self.resolve(item).map_err(|fault| format!("at the path {path}, {fault}."))?;
            for (key, operation) in fields(item).filter(|(_, operation)| operation.is_object()) {
                let Some(method) = METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(key)) else {
                    continue;
                };
                let id = operation["operationId"].as_str().map(|id| plain_name(id, LONGEST_NAME));
                let name = id.filter(|id| !id.is_empty());
                let name = name.unwrap_or_else(|| plain_name(&format!("{key} {path}"), LONGEST_NAME));
                let name = unused(name, |name| names.contains(name));
                names.insert(name.clone());
                entries.push(Entry { name, method, path, item, operation });
            }
        }
        Ok(entries)
    }

    pub(super) fn target(&self, reference: &str) -> Result<&Value, String> {
        let shown = || excerpt(reference, 200);
        let pointer = reference.strip_prefix('#');
        let pointer =
            pointer.ok_or_else(|| format!("`{}` is outside the document. Bundle it into one file", shown()))?;
        let found = self.root.pointer(&percent_decode_str(pointer).decode_utf8_lossy());
        found.ok_or_else(|| format!("the reference `{}` leads nowhere", shown()))
    }

    /// `value`, or what its `$ref` leads to in the end.
    pub(super) fn resolve<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..MAX_REFERENCE_CHAIN {
            match value["$ref"].as_str() {
                Some(reference) => value = self.target(reference)?,
                None => return Ok(value),
            }
        }
        Err("a reference leads in a circle".to_owned())
    }
}

fn parse(text: &str) -> Result<Value, String> {
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(text).map_err(|error| format!("it is not valid JSON: {error}."));
    }
    super::yaml::parse(text).map_err(|error| format!("it is not valid YAML: {error}."))
}

/// The first of the `servers` of a document, a path or an operation, if it is a whole URL.
pub(super) fn server(owner: &Value) -> Option<Url> {
    let server = &owner["servers"][0];
    let fill = |url: String, (name, variable): (&str, &Value)| {
        url.replace(&format!("{{{name}}}"), &from_value(variable["default"].clone()))
    };
    let text = fields(&server["variables"]).fold(server["url"].as_str()?.to_owned(), fill);
    let is_usable = |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
    Url::parse(&text).ok().filter(|url| is_usable(url) && !text.contains('{'))
}

pub(super) fn fields(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    object.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// `text` in the letters that every provider takes in a name.
pub(super) fn plain_name(text: &str, longest: usize) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && !matches!(letter, '_' | '-'));
    let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    name.truncate(longest);
    name
}

/// `name`, with a number if it is taken.
pub(super) fn unused(name: String, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..usize::MAX).map(|number| format!("{name}_{number}"));
    std::iter::once(name.clone()).chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}
