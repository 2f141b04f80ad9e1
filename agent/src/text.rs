//! Wording that errors and reports share.

use serde_json::Value;

/// At most `bytes` of `text`, with a mark if it was cut.
pub fn excerpt(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}

/// The candidate that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = excerpt(name, 100).to_lowercase();
    let scored = candidates.into_iter().map(|other| (strsim::jaro_winkler(&name, &other.to_lowercase()), other));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, other)| other)
}

/// A sentence that offers the nearest candidate, or else lists them.
pub fn suggest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match nearest(name, candidates.iter().copied()) {
        Some(near) => format!("Did you mean `{near}`?"),
        None if candidates.is_empty() => "There are none.".to_owned(),
        None => format!("Choose from: {}.", excerpt(&candidates.join(", "), 1000)),
    }
}

/// Text as it is; any other value as JSON.
pub fn from_value(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// How expressions see a result or an input: as data if it is a JSON object or array, else as text.
/// A bare number stays text, because it is as often an id, which must keep every digit.
pub(crate) fn to_value(text: &str) -> Value {
    let structured = text.trim_start().starts_with(['{', '[']);
    structured.then(|| serde_json::from_str(text).ok()).flatten().unwrap_or_else(|| Value::from(text))
}
