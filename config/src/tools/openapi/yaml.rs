//! YAML as a JSON value.

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

const MAX_NODES: usize = 10_000_000;
const MAX_NESTING: usize = 64;

pub(super) fn parse(text: &str) -> Result<Value, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: 2 * MAX_NODES,
            max_nodes: MAX_NODES,
            max_depth: MAX_NESTING,
            max_total_scalar_bytes: super::document::MAX_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        // `NO` is a country, `on` a word, and `007` a code.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).map(|Json(value)| value)
}

/// As `Value`, which would refuse a whole document for one integer past 64 bits. Real ones have such bounds.
struct Json(Value);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor).map(Self)
    }
}

struct JsonVisitor;

macro_rules! scalars {
    ($($visit:ident: $from:ty => $to:ty),*) => {$(
        fn $visit<E>(self, value: $from) -> Result<Value, E> {
            Ok(Value::from(value as $to))
        }
    )*};
}

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Value;

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("a value that JSON has")
    }

    scalars!(visit_bool: bool => bool, visit_str: &str => &str, visit_f64: f64 => f64);
    scalars!(visit_i64: i64 => i64, visit_u64: u64 => u64, visit_i128: i128 => f64, visit_u128: u128 => f64);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).map(|item| item.map(|Json(value)| value)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((name, Json(value))) = fields.next_entry()? {
            object.insert(name, value);
        }
        Ok(object.into())
    }
}
