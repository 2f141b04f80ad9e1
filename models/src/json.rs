//! Reads and checks JSON without building trees.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::LazyLock;

use muster_proto::ToolSpec;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A string that is borrowed where it can be. Absent and null read as empty.
#[derive(Default)]
pub(crate) struct Text<'a>(Option<Borrowed<'a>>);

// Serde borrows a `Cow` only where it is a field itself.
#[derive(Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::deserialize(deserializer).map(Self)
    }
}

impl<'a> Text<'a> {
    /// A call's arguments come as a string, or from some servers as the object itself.
    pub(crate) fn of_arguments(json: Option<&'a RawValue>) -> serde_json::Result<Self> {
        match json.map(RawValue::get) {
            Some(quoted) if quoted.starts_with('"') => serde_json::from_str(quoted),
            bare => Ok(Self(bare.map(|text| Borrowed(text.into())))),
        }
    }

    pub(crate) fn is_present(&self) -> bool {
        self.0.is_some()
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.as_ref().map_or("", |text| &text.0)
    }
}

pub(crate) fn schema(tool: &ToolSpec) -> serde_json::Result<&RawValue> {
    let no_arguments = r#"{"type":"object","properties":{}}"#;
    serde_json::from_str(if tool.parameters.is_empty() { no_arguments } else { &tool.parameters })
}

pub(crate) fn object_or_empty(text: &str) -> &RawValue {
    static EMPTY: LazyLock<&RawValue> = LazyLock::new(|| serde_json::from_str("{}").unwrap_or(RawValue::NULL));
    let is_object = text.trim_start().starts_with('{') && serde_json::from_str::<Sound>(text).is_ok();
    is_object.then(|| serde_json::from_str(text).ok()).flatten().unwrap_or(*EMPTY)
}

/// Any JSON that a strict parser takes. `RawValue` and `IgnoredAny` let through half a surrogate pair,
/// `1e999` and any depth of nesting.
struct Sound;

impl<'de> Deserialize<'de> for Sound {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

impl<'de> Visitor<'de> for Sound {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        while fields.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}
