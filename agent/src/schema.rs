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

    /// Checks a text that is JSON or, where a string is wanted, plain text.
    pub(crate) fn read(&self, text: &str) -> Result<(), String> {
        let as_json = serde_json::from_str(text).map_err(|fault| format!("it is not JSON ({fault})"));
        as_json.and_then(|value| self.check(&value)).or_else(|fault| self.check(&text.into()).map_err(|_| fault))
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
