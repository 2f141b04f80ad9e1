//! A document's schemas as JSON Schemas of arguments.
//!
//! The API checks a request in the end, so where the two could differ, the schema made here is the looser one.

use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;

use indexmap::IndexSet;
use muster_agent::Schema;
use muster_agent::text::excerpt;
use serde_json::{Map, Value, json};

use super::document::{Document, fields, items, plain_name, unused};

/// Of schemas in schemas. Each is up to two levels of JSON.
const MAX_NESTING: usize = 24;
/// Of one tool's shared schemas, which a model reads at every turn. The farthest are left open.
const MAX_DEFINITIONS_BYTES: usize = 32 << 10;
const LONGEST_DESCRIPTION: usize = 500;
const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "array", "object", "null"];

/// The references of the document that a schema uses.
pub(super) type References<'a> = IndexSet<&'a str>;

struct Definition<'a> {
    schema: Value,
    bytes: usize,
    uses: References<'a>,
}

pub(super) struct Schemas<'a> {
    document: &'a Document,
    /// Each reference's name in `$defs`.
    names: HashMap<&'a str, String>,
    taken_names: HashSet<String>,
    definitions: HashMap<&'a str, Rc<Definition<'a>>>,
    usable_patterns: HashMap<&'a str, bool>,
}

impl<'a> Schemas<'a> {
    pub(super) fn new(document: &'a Document) -> Self {
        let (names, taken_names, definitions, usable_patterns) = Default::default();
        Self { document, names, taken_names, definitions, usable_patterns }
    }

    /// The schema of one argument, with its own fields in place.
    pub(super) fn argument(&mut self, schema: &'a Value, uses: &mut References<'a>) -> Result<Value, String> {
        let is_bare = fields(schema).all(|(keyword, _)| keyword == "$ref");
        self.convert(if is_bare { self.document.resolve(schema)? } else { schema }, 0, uses)
    }

    /// The `$defs` for schemas that use `uses`. Each stands once, so recursion costs nothing.
    pub(super) fn definitions(&mut self, mut uses: References<'a>) -> Result<Map<String, Value>, String> {
        let (mut definitions, mut room) = (Map::new(), MAX_DEFINITIONS_BYTES);
        let mut nearest_first: VecDeque<&str> = uses.iter().copied().collect();
        while let Some(reference) = nearest_first.pop_front() {
            let definition = self.definition(reference)?;
            let schema = match room.checked_sub(definition.bytes) {
                Some(left) => {
                    room = left;
                    nearest_first.extend(definition.uses.iter().filter(|used| uses.insert(used)));
                    definition.schema.clone()
                }
                None => definition.schema.get("type").map_or(json!({}), |kind| json!({"type": kind})),
            };
            definitions.insert(self.names[reference].clone(), schema);
        }
        Ok(definitions)
    }

    fn definition(&mut self, reference: &'a str) -> Result<Rc<Definition<'a>>, String> {
        if !self.definitions.contains_key(reference) {
            let (target, mut uses) = (self.document.target(reference)?, References::new());
            self.document.resolve(target)?;
            let schema = self.convert(target, 0, &mut uses)?;
            self.definitions.insert(reference, Rc::new(Definition { bytes: schema.to_string().len(), schema, uses }));
        }
        Ok(self.definitions[reference].clone())
    }

    /// Keeps the keywords that say what to send, and of those only the well-formed.
    fn convert(&mut self, schema: &'a Value, depth: usize, uses: &mut References<'a>) -> Result<Value, String> {
        let mut converted = Map::new();
        for (keyword, value) in fields(schema).filter(|_| depth < MAX_NESTING) {
            let mut inner = |schema| self.convert(schema, depth + 1, uses);
            let value = match (keyword, value) {
                ("items" | "additionalProperties", Value::Object(_)) => inner(value)?,
                ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(list)) if !list.is_empty() => {
                    list.iter().map(inner).collect::<Result<_, _>>()?
                }
                ("properties", Value::Object(properties)) => {
                    let mut kept = Map::new();
                    for (name, property) in properties {
                        if !self.is_read_only(schema, name, 0) {
                            kept.insert(name.clone(), self.convert(property, depth + 1, uses)?);
                        }
                    }
                    kept.into()
                }
                ("$ref", Value::String(reference)) => {
                    uses.insert(reference);
                    format!("#/$defs/{}", self.name(reference)).into()
                }
                ("required", Value::Array(names)) => {
                    let names: IndexSet<&str> = names.iter().filter_map(Value::as_str).collect();
                    names.into_iter().filter(|name| !self.is_read_only(schema, name, 0)).collect()
                }
                ("description", Value::String(text)) => description(text),
                ("pattern", Value::String(pattern)) if self.is_usable(pattern) => value.clone(),
                _ if is_kept(keyword, value) => value.clone(),
                _ => continue,
            };
            // Alternatives often overlap, and then `oneOf` would refuse what the API takes.
            converted.insert(if keyword == "oneOf" { "anyOf" } else { keyword }.to_owned(), value);
        }
        if schema.get("patternProperties").is_some() {
            converted.shift_remove("additionalProperties");
        }
        Ok(modernise(schema, converted))
    }

    fn name(&mut self, reference: &'a str) -> &str {
        self.names.entry(reference).or_insert_with(|| {
            let name = plain_name(reference.rsplit('/').next().unwrap_or_default(), 100);
            let name = unused(name, |name| name.is_empty() || self.taken_names.contains(name));
            self.taken_names.insert(name.clone());
            name
        })
    }

    /// Whether only responses have the property `name`.
    fn is_read_only(&self, schema: &Value, name: &str, depth: usize) -> bool {
        let property = &schema["properties"][name];
        let in_part = |part| self.document.resolve(part).is_ok_and(|part| self.is_read_only(part, name, depth + 1));
        property["readOnly"] == true
            || self.document.resolve(property).is_ok_and(|property| property["readOnly"] == true)
            || depth < 3 && items(&schema["allOf"]).iter().any(in_part)
    }

    /// Documents have patterns in many dialects, and some between slashes, which nothing would match.
    fn is_usable(&mut self, pattern: &'a str) -> bool {
        let is_wrapped = pattern.starts_with("/^") || pattern.starts_with('/') && pattern.ends_with('/');
        let compiles = || !is_wrapped && Schema::try_from(json!({"pattern": pattern})).is_ok();
        *self.usable_patterns.entry(pattern).or_insert_with(compiles)
    }
}

pub(super) fn description(text: &str) -> Value {
    excerpt(text.trim(), LONGEST_DESCRIPTION).into()
}

fn is_kept(keyword: &str, value: &Value) -> bool {
    let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
    match (keyword, value) {
        ("type", Value::Array(names)) => {
            !names.is_empty() && names.iter().enumerate().all(|(at, name)| is_type(name) && !names[..at].contains(name))
        }
        ("type", name) => is_type(name),
        ("enum", Value::Array(values)) => !values.is_empty() && values.iter().all(is_flat),
        ("const" | "default", value) => is_flat(value),
        ("format", Value::String(_)) | ("additionalProperties" | "uniqueItems" | "deprecated", Value::Bool(_)) => true,
        ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", Value::Number(_)) => true,
        ("minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties", count) => {
            count.is_u64()
        }
        ("multipleOf", step) => step.as_f64().is_some_and(|step| step > 0.0),
        _ => false,
    }
}

fn is_flat(value: &Value) -> bool {
    !value.is_object() && items(value).iter().all(|item| !item.is_object() && !item.is_array())
}

/// Turns what is particular to OpenAPI 3.0 into JSON Schema.
fn modernise(original: &Value, mut schema: Map<String, Value>) -> Value {
    for bound in ["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"] {
        let quoted = original[bound].as_str().and_then(|text| text.parse::<serde_json::Number>().ok());
        let usable = quoted.filter(|limit| bound.ends_with("imum") || limit.is_u64());
        schema.extend(usable.map(|limit| (bound.to_owned(), limit.into())));
    }
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if original[flag] == true
            && let Some(limit) = schema.shift_remove(bound)
        {
            schema.insert(flag.to_owned(), limit);
        }
    }
    // Unquoted in YAML, the texts `1` and `true` have become other types, and then no value would fit.
    if schema.get("type").is_some_and(|kind| kind == "string")
        && let Some(Value::Array(values)) = schema.get_mut("enum")
    {
        let unquoted = values.iter_mut().filter(|value| value.is_number() || value.is_boolean());
        unquoted.for_each(|value| *value = value.to_string().into());
    }
    // Some providers refuse a list without it.
    if schema.get("type").is_some_and(|kind| kind == "array") {
        schema.entry("items").or_insert(json!({}));
    }
    if original["nullable"] != true {
        return schema.into();
    } else if ["$ref", "allOf", "anyOf", "const"].iter().any(|keyword| schema.contains_key(*keyword)) {
        return json!({"anyOf": [schema, {"type": "null"}]});
    }
    for (keyword, nothing) in [("type", json!("null")), ("enum", Value::Null)] {
        match schema.get_mut(keyword) {
            Some(Value::Array(values)) if !values.contains(&nothing) => values.push(nothing),
            Some(one @ Value::String(_)) if *one != nothing => *one = json!([one.take(), nothing]),
            _ => {}
        }
    }
    schema.into()
}
