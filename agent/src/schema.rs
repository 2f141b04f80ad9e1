use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::excerpt;

/// A compiled JSON Schema, stored as its source. A `$ref` can reach nothing outside it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Schema {
    source: Arc<Value>,
    validator: Arc<jsonschema::Validator>,
}

impl Schema {
    pub fn source(&self) -> &Value {
        &self.source
    }

    /// Checks a text that is JSON or, where a string is wanted, plain text. Gives a string without its quotes.
    pub(crate) fn read<'t>(&self, text: &'t str) -> Result<Cow<'t, str>, String> {
        let fault = match serde_json::from_str(text) {
            Ok(value) => match (self.check(&value), value) {
                (Ok(()), Value::String(text)) => return Ok(text.into()),
                (Ok(()), _) => return Ok(text.into()),
                (Err(fault), _) => fault,
            },
            Err(fault) => format!("it is not JSON ({fault})"),
        };
        // A schema that names no type takes these too, and would take any prose.
        let is_typeless = [Value::Null, Value::Bool(true)].iter().all(|other| self.validator.is_valid(other));
        if !is_typeless && self.validator.is_valid(&text.into()) { Ok(text.into()) } else { Err(fault) }
    }

    /// The error names the first few faults and their places.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.validator.is_valid(value) {
            return Ok(());
        }
        let faults: Vec<String> = self.validator.iter_errors(value).take(5).map(|error| describe(&error)).collect();
        Err(faults.join("; "))
    }
}

fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    let fault = excerpt(&error.to_string(), 300);
    match error.instance_path().as_str() {
        "" => fault,
        path => format!("at {path}: {fault}"),
    }
}

impl TryFrom<Value> for Schema {
    type Error = String;

    fn try_from(source: Value) -> Result<Self, String> {
        let validator = jsonschema::validator_for(&source)
            .map_err(|error| format!("not a valid JSON Schema: {}", describe(&error)))?;
        Ok(Self { source: Arc::new(source), validator: Arc::new(validator) })
    }
}

impl From<Schema> for Value {
    fn from(schema: Schema) -> Self {
        Arc::unwrap_or_clone(schema.source)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn plain_text_passes_only_where_a_string_is_wanted() {
        for (schema, text, read) in [
            (json!({"required": ["usd"]}), "Sorry, no price.", None),
            (json!({"required": ["usd"]}), "{}", None),
            (json!({"required": ["usd"]}), r#"{"usd": 3}"#, Some(r#"{"usd": 3}"#)),
            (json!({"type": "string"}), r#""quoted""#, Some("quoted")),
            (json!({"type": "string"}), "12", Some("12")),
            (json!({"enum": ["yes", "no"]}), "yes", Some("yes")),
            (json!({"enum": ["yes", "no"]}), "maybe", None),
            (json!({"type": ["string", "null"]}), "plain", Some("plain")),
            (json!({"anyOf": [{"type": "string"}, {"type": "null"}]}), "plain", Some("plain")),
        ] {
            assert_eq!(Schema::try_from(schema.clone()).unwrap().read(text).ok().as_deref(), read, "{schema} {text}");
        }
    }
}
