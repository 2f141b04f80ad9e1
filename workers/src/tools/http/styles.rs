//! Values as text in a path, a query, a form or a header. They are read from raw JSON, so a number keeps every digit.

use indexmap::IndexMap;
use muster_config::{Parameter, Style};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::value::RawValue;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) type Fields<'a> = IndexMap<String, &'a RawValue>;
/// Names and values, both escaped.
pub(super) type Pairs = Vec<(String, String)>;
pub(super) type Escape = fn(&str) -> String;

pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(super) fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

/// Text as it is; any other value as JSON.
pub(super) fn text(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())
}

enum Shape<'a> {
    One,
    List(Vec<&'a RawValue>),
    Object(Fields<'a>),
}

fn shape(value: &RawValue) -> Shape<'_> {
    let json = value.get();
    match json.as_bytes()[0] {
        b'[' => serde_json::from_str(json).map_or(Shape::One, Shape::List),
        b'{' => serde_json::from_str(json).map_or(Shape::One, Shape::Object),
        _ => Shape::One,
    }
}

/// Each item or field of the value, escaped. Only a field has a name.
fn parts(parameter: &Parameter, value: &RawValue, escape: Escape) -> Vec<(Option<String>, String)> {
    let part = |name: Option<&String>, value| (name.map(|name| escape(name)), escape(&text(value)));
    match (parameter.style, shape(value)) {
        (Style::Json, _) => vec![(None, escape(value.get()))],
        (Style::Field, Shape::Object(_)) | (_, Shape::One) => vec![part(None, value)],
        (_, Shape::List(items)) => {
            items.into_iter().filter(|item| !is_null(item)).map(|item| part(None, item)).collect()
        }
        (_, Shape::Object(fields)) => {
            fields.iter().filter(|(_, value)| !is_null(value)).map(|(name, value)| part(Some(name), value)).collect()
        }
    }
}

fn flatten(parts: Vec<(Option<String>, String)>, separator: &str) -> String {
    parts.into_iter().flat_map(|(name, value)| name.into_iter().chain([value])).collect::<Vec<_>>().join(separator)
}

/// For a place in a path or a header.
pub(super) fn inline(parameter: &Parameter, value: &RawValue, escape: Escape) -> String {
    let parts = parts(parameter, value, escape);
    let (start, separator) = match parameter.style {
        Style::Matrix => {
            let pairs = pairs(&Parameter { style: Style::Form, ..parameter.clone() }, value);
            return pairs.iter().map(|(name, value)| format!(";{name}={value}")).collect();
        }
        Style::Label => (".", "."),
        _ => ("", ","),
    };
    if !parameter.explode {
        return format!("{start}{}", flatten(parts, ","));
    }
    let parts = parts.into_iter().map(|part| flatten(vec![part], "="));
    format!("{start}{}", parts.collect::<Vec<_>>().join(separator))
}

/// For a query, a form or cookies.
pub(super) fn pairs(parameter: &Parameter, value: &RawValue) -> Pairs {
    let name = escape(&parameter.name);
    let separator = match parameter.style {
        _ if is_null(value) => return Pairs::new(),
        Style::DeepObject => return nested(&parameter.name, value),
        Style::SpaceDelimited => "%20",
        Style::PipeDelimited => "%7C",
        _ => ",",
    };
    let parts = parts(parameter, value, escape);
    if parameter.explode || parameter.style == Style::Field {
        parts.into_iter().map(|(own, value)| (own.unwrap_or_else(|| name.clone()), value)).collect()
    } else if parts.is_empty() {
        Pairs::new()
    } else {
        vec![(name, flatten(parts, separator))]
    }
}

/// `a[b][0]=c`. OpenAPI defines one level; APIs that take more write them this way.
fn nested(name: &str, value: &RawValue) -> Pairs {
    let inner = |key: &dyn std::fmt::Display, value| nested(&format!("{name}[{key}]"), value);
    match shape(value) {
        Shape::One if is_null(value) => Pairs::new(),
        Shape::One => vec![(escape(name), escape(&text(value)))],
        Shape::List(items) => items.into_iter().enumerate().flat_map(|(index, item)| inner(&index, item)).collect(),
        Shape::Object(fields) => fields.into_iter().flat_map(|(key, value)| inner(&key, value)).collect(),
    }
}

pub(super) fn join(pairs: &Pairs, separator: &str) -> String {
    pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(separator)
}
