//! JSON Schemas that are written in the file.

use muster_agent::Schema;
use muster_agent::text::suggest;
use serde_json::json;

use crate::document::{Node, Result};

pub(crate) fn parameters(node: Node<'_>) -> Result<Schema> {
    if node.entries()?.is_empty() {
        return Schema::try_from(json!({"type": "object", "properties": {}})).map_err(|message| node.error(message));
    }
    if node.json()?["type"] != "object" {
        return Err(node.expected("a JSON Schema with `type = \"object\"`, and the arguments under `properties`"));
    }
    schema(node)
}

pub(crate) fn schema(node: Node<'_>) -> Result<Schema> {
    node.entries()?;
    check_keywords(node)?;
    Schema::try_from(node.json()?).map_err(|message| node.error(message))
}

/// JSON Schema ignores a keyword that it does not know, so a slip in `required` or `maximum` would turn a check off.
fn check_keywords(schema: Node<'_>) -> Result<()> {
    const MAPS: &str = "properties patternProperties dependentSchemas $defs definitions";
    const SCHEMAS: &str = "items prefixItems additionalItems additionalProperties unevaluatedItems contains contentSchema \
        unevaluatedProperties propertyNames allOf anyOf oneOf not if then else";
    const OTHERS: &str = "type required enum const description title default examples format pattern minimum maximum \
        exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems minContains \
        maxContains minProperties maxProperties dependentRequired dependencies deprecated readOnly writeOnly \
        contentEncoding contentMediaType nullable example discriminator";
    let among = |keywords: &str, key: &str| keywords.split(' ').any(|keyword| keyword == key);
    if schema.value().is_array() {
        return schema.children().into_iter().try_for_each(check_keywords);
    }
    schema.children().into_iter().try_for_each(|entry| match entry.key {
        key if among(MAPS, key) => entry.children().into_iter().try_for_each(check_keywords),
        key if among(SCHEMAS, key) => check_keywords(entry),
        key if among(OTHERS, key) || key.starts_with('$') || key.starts_with("x-") => Ok(()),
        key => {
            let advice = suggest(key, [OTHERS, MAPS, SCHEMAS].into_iter().flat_map(|keywords| keywords.split(' ')));
            Err(entry.key_error(format!("JSON Schema has no keyword `{key}`. {advice}")))
        }
    })
}
