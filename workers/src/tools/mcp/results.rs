//! How a server's content becomes a result, without its secrets.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster_proto::{Attachment, Failure, ToolOutput};
use serde_json::Value;

use super::super::{files, uncertain};
use crate::secrets::Redactor;

/// A shorter value, such as `issues` or `true`, is as likely a setting that also occurs in names.
const SHORTEST_KEY: usize = 12;
const PROSE: [&str; 4] = ["title", "description", "default", "examples"];
const MOST_FILES: usize = 10_000;

pub(super) struct Censor {
    all: Redactor,
    keys: Redactor,
}

impl Censor {
    pub(super) fn new(values: &[String]) -> Result<Self, Failure> {
        let values = values.iter().map(String::as_str);
        let keys = Redactor::new(values.clone().filter(|value| value.len() >= SHORTEST_KEY))?;
        Ok(Self { all: Redactor::new(values)?, keys })
    }

    pub(super) fn text(&self, text: &str) -> String {
        self.all.text(text.as_bytes())
    }

    /// For what must keep its meaning: names, ids and the server's own state.
    pub(super) fn data(&self, value: &mut Value) {
        self.walk(value, &self.keys, &[]);
    }

    pub(super) fn schema(&self, value: &mut Value) {
        self.walk(value, &self.keys, &PROSE);
    }

    fn walk(&self, value: &mut Value, redactor: &Redactor, prose: &[&str]) {
        match value {
            Value::String(text) => *text = redactor.text(text.as_bytes()),
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item, redactor, prose)),
            Value::Object(fields) => {
                for (name, mut field) in std::mem::take(fields) {
                    // An object under such a name may be the schema of a property that is called so.
                    let is_prose = prose.contains(&name.as_str()) && !field.is_object();
                    self.walk(&mut field, if is_prose { &self.all } else { redactor }, prose);
                    fields.insert(self.keys.text(name.as_bytes()), field);
                }
            }
            _ => {}
        }
    }
}

fn blocks(result: &Value) -> impl Iterator<Item = &Value> {
    result["content"].as_array().into_iter().flatten()
}

pub(super) fn text_of(result: &Value) -> String {
    blocks(result).filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
}

/// `result` is that of `tools/call`.
pub(super) fn output(result: &Value, censor: &Censor) -> Result<ToolOutput, Failure> {
    let (mut lines, mut produced) = (Vec::new(), Vec::new());
    for block in blocks(result) {
        let kind = block["type"].as_str().unwrap_or_default();
        let part = block.get("resource").unwrap_or(block);
        let field = |name: &str| part[name].as_str();
        lines.push(match (kind, field("text"), field("data").or(field("blob"))) {
            ("text", Some(text), _) => text.to_owned(),
            ("resource", Some(text), _) => format!("[Resource {}]\n{text}", field("uri").unwrap_or_default()),
            ("resource_link", ..) => {
                let about: Vec<&str> = ["uri", "name", "description"].into_iter().filter_map(field).collect();
                format!("[Link: {}]", about.join(", "))
            }
            ("image" | "audio" | "resource", _, Some(encoded)) => {
                let content = BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], ""));
                let content = content.map_err(|_| uncertain(format!("the tool ran, but its {kind} is not base64")))?;
                if produced.len() == MOST_FILES {
                    return Err(uncertain(format!("the tool ran, but it gave more than {MOST_FILES} files")));
                }
                let redacted = |name| field(name).map(|text| censor.text(text));
                let name =
                    files::safe_name(&file_name(kind, redacted("uri").as_deref(), redacted("mimeType").as_deref()));
                let line = format!("[Returned the file {name} ({} bytes).]", content.len());
                produced.push(Attachment { name, content: censor.all.bytes(content).into() });
                line
            }
            _ => block.to_string(),
        });
    }
    let structured = result.get("structuredContent").filter(|value| !value.is_null() && !repeats(value, result));
    lines.extend(structured.map(Value::to_string));
    let output = files::output(censor.text(&lines.join("\n")).into(), produced)?;
    Ok(ToolOutput { is_error: result["isError"] == true, ..output })
}

fn file_name(kind: &str, uri: Option<&str>, media_type: Option<&str>) -> String {
    let last = uri.and_then(|uri| uri.split(['?', '#']).next()?.rsplit('/').next()).filter(|last| !last.is_empty());
    let subtype = media_type.and_then(|media_type| media_type.split_once('/')?.1.split(['+', ';']).next());
    match (last, subtype) {
        (Some(last), _) if last.contains('.') => last.to_owned(),
        (_, Some("plain")) => format!("{}.txt", last.unwrap_or(kind)),
        (_, None | Some("octet-stream")) => format!("{}.bin", last.unwrap_or(kind)),
        (_, Some(subtype)) => format!("{}.{subtype}", last.unwrap_or(kind)),
    }
}

/// Whether structured content only says again what the blocks say. SDKs wrap it in a field such as `result`.
fn repeats(structured: &Value, result: &Value) -> bool {
    let says = |block: &Value, value: &Value| {
        let as_text =
            |text: &str| value == text || serde_json::from_str::<Value>(text).is_ok_and(|said| said == *value);
        let data = block.get("data").is_some_and(|data| value.get("data") == Some(data));
        block == value || data || block["text"].as_str().is_some_and(as_text)
    };
    let is_said = |value: &Value| {
        let as_list = |items: &Vec<Value>| {
            !items.is_empty()
                && items.len() == blocks(result).count()
                && blocks(result).zip(items).all(|(block, item)| says(block, item))
        };
        blocks(result).any(|block| says(block, value)) || value.as_array().is_some_and(as_list)
    };
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    is_said(structured) || wrapped.is_some_and(is_said)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    const KEY: &str = "key/with \"odd\" letters";

    fn censor() -> Censor {
        Censor::new(&[KEY.to_owned(), "issues".to_owned()]).unwrap()
    }

    #[test]
    fn structured_content_is_added_only_if_it_says_more() {
        for (texts, structured, expected) in [
            (vec!["a\nb"], json!({"content": "a\nb"}), "a\nb"),
            (vec!["{\"a\": 1, \"b\": 2}"], json!({"b": 2, "a": 1}), "{\"a\": 1, \"b\": 2}"),
            (vec!["1", "two"], json!({"result": [1, "two"]}), "1\ntwo"),
            (vec![], json!({"result": []}), "{\"result\":[]}"),
            (vec!["Found 1."], json!({"ids": [7]}), "Found 1.\n{\"ids\":[7]}"),
        ] {
            let content: Vec<Value> = texts.iter().map(|text| json!({"type": "text", "text": text})).collect();
            let result = json!({"content": content, "structuredContent": structured});
            assert_eq!(output(&result, &censor()).unwrap().text, expected);
        }
    }

    #[test]
    fn a_short_setting_breaks_no_name_in_a_schema() {
        let tool = |about: &str, key: &str| json!({"name": "list_issues", "description": about, "required": ["issues"], "enum": [key]});
        let mut listed = tool("Lists issues", KEY);
        censor().schema(&mut listed);
        assert_eq!(listed, tool("Lists [redacted]", "[redacted]"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_block_gives_away_a_secret_or_an_unsafe_name(
            kind in prop::sample::select(vec!["text", "image", "audio", "resource", "resource_link", "new"]),
            fields in prop::sample::subsequence(vec!["text", "uri", "name", "mimeType", "data", "blob"], 0..=6),
            around in "[a-z./\\\\\\n?]{0,8}",
        ) {
            let words = format!("{around} {KEY} {around}");
            let value = |name| if ["data", "blob"].contains(&name) { BASE64_STANDARD.encode(&words) } else { words.clone() };
            let part: serde_json::Map<_, _> = fields.into_iter().map(|name| (name.to_owned(), value(name).into())).collect();
            let mut block = if kind == "resource" { json!({"resource": part}) } else { part.into() };
            block["type"] = kind.into();
            let output = output(&json!({"content": [block], "structuredContent": [words]}), &censor()).unwrap();
            prop_assert!(!output.text.contains("odd"), "{}", output.text);
            for file in output.files {
                prop_assert!(muster_proto::limits::is_file_name(&file.name) && !file.name.contains("odd"));
                prop_assert!(!String::from_utf8_lossy(&file.content).contains("odd"));
            }
        }
    }
}
