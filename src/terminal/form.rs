//! Asks for a value that a JSON Schema describes, field by field. The coordinator has the last word on it.

use muster_agent::text::from_value;
use serde_json::{Map, Value};

use super::input;
use super::screen::{Tone, say};
use super::text::brief;

const LABEL_WIDTH: usize = 200;

/// Gives nothing if the person leaves. Enter keeps what `earlier` has.
pub(super) async fn fill(schema: &Value, earlier: Option<&Value>) -> Option<Value> {
    ask("", schema, earlier, true).await.flatten()
}

/// The inner option is empty for a field that was skipped.
async fn ask(path: &str, schema: &Value, earlier: Option<&Value>, is_required: bool) -> Option<Option<Value>> {
    let Some(fields) = schema["properties"].as_object().filter(|fields| !fields.is_empty()) else {
        return ask_field(if path.is_empty() { "answer" } else { path }, schema, earlier, is_required).await;
    };
    let mut object = Map::new();
    for (name, field) in fields {
        let is_listed = schema["required"].as_array().is_some_and(|names| names.iter().any(|listed| listed == name));
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        let earlier = earlier.and_then(|earlier| earlier.get(name));
        let value = Box::pin(ask(&path, field, earlier, is_listed && (is_required || !object.is_empty()))).await?;
        object.extend(value.map(|value| (name.clone(), value)));
    }
    Some((is_required || !object.is_empty()).then_some(object.into()))
}

async fn ask_field(name: &str, schema: &Value, earlier: Option<&Value>, is_required: bool) -> Option<Option<Value>> {
    if let Some(about) = schema["description"].as_str().or(schema["title"].as_str()) {
        say(Tone::Faint, &format!("  {}", brief(about, LABEL_WIDTH)));
    }
    let default = earlier.or(schema.get("default"));
    let optional = if is_required { "" } else { ", optional" };
    let kept = default.map(|value| format!(" [{}]", brief(&from_value(value.clone()), 60))).unwrap_or_default();
    let prompt = format!("  {} ({}{optional}){kept}: ", brief(name, LABEL_WIDTH), brief(&expected(schema), 1000));
    loop {
        let typed = input::ask(&prompt).await?;
        if typed.trim().is_empty() && (default.is_some() || !is_required) {
            return Some(default.cloned());
        }
        match read(&typed, schema).filter(|_| !typed.trim().is_empty()) {
            Some(value) => return Some(Some(value)),
            None => say(Tone::Bad, &format!("  This takes {}.", brief(&expected(schema), 1000))),
        }
    }
}

fn expected(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        return choices.iter().cloned().map(from_value).collect::<Vec<_>>().join(" | ");
    }
    let words = match schema["type"].as_str() {
        Some("string") => "text",
        Some("integer") => "a whole number",
        Some("number") => "a number",
        Some("boolean") => "yes or no",
        Some("array") => "a JSON list",
        Some("object") => "a JSON object",
        _ => "text or JSON",
    };
    words.to_owned()
}

/// What typed text means under `schema`, if it is of the right type.
pub(crate) fn read(typed: &str, schema: &Value) -> Option<Value> {
    let word = typed.trim();
    if let Some(choices) = schema["enum"].as_array() {
        let named =
            |same: fn(&str, &str) -> bool| choices.iter().find(|choice| same(&from_value((*choice).clone()), word));
        return named(str::eq).or_else(|| named(str::eq_ignore_ascii_case)).cloned();
    }
    let json = serde_json::from_str::<Value>(word).ok();
    match schema["type"].as_str() {
        Some("string") => Some(typed.into()),
        Some("integer") => json.filter(|number| number.is_i64() || number.is_u64()),
        Some("number") => json.filter(Value::is_number),
        Some("boolean") => match word.to_lowercase().as_str() {
            "y" | "yes" | "true" => Some(true.into()),
            "n" | "no" | "false" => Some(false.into()),
            _ => None,
        },
        Some("array") => json.filter(Value::is_array),
        Some("object") => json.filter(Value::is_object),
        _ => json.or(Some(typed.into())),
    }
}

/// A schema with the fields and types that `value` has.
pub(super) fn shape_of(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let shapes: Map<String, Value> =
                fields.iter().map(|(name, field)| (name.clone(), shape_of(field))).collect();
            serde_json::json!({"type": "object", "required": Vec::from_iter(fields.keys()), "properties": shapes})
        }
        Value::String(_) => serde_json::json!({"type": "string"}),
        Value::Number(_) => serde_json::json!({"type": "number"}),
        Value::Bool(_) => serde_json::json!({"type": "boolean"}),
        Value::Array(_) => serde_json::json!({"type": "array"}),
        Value::Null => serde_json::json!({}),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_schema_decides_what_typed_text_means() {
        let cases = [
            ("007", json!({"type": "string"}), Some(json!("007"))),
            ("12", json!({"type": "string"}), Some(json!("12"))),
            (" 12 ", json!({"type": "integer"}), Some(json!(12))),
            ("1.5", json!({"type": "integer"}), None),
            ("1,5", json!({"type": "number"}), None),
            ("No", json!({"type": "boolean"}), Some(json!(false))),
            ("AISLE", json!({"enum": ["window", "aisle"]}), Some(json!("aisle"))),
            ("m", json!({"enum": ["M", "m"]}), Some(json!("m"))),
            ("2", json!({"enum": [1, 2]}), Some(json!(2))),
            ("roof", json!({"enum": ["window"]}), None),
            ("a, b", json!({"type": "array"}), None),
            ("soon", json!({}), Some(json!("soon"))),
        ];
        for (typed, schema, meaning) in cases {
            assert_eq!(read(typed, &schema), meaning, "{typed} as {schema}");
        }
    }
}
