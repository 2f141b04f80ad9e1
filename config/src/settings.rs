//! Durations, addresses and paths, and `${VAR}` in them.

use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use crate::document::{Node, Result};
use crate::secrets::is_variable_name;

/// A hundred years: far above any use, and safe to add to a clock.
const LONGEST: Duration = Duration::from_secs(100 * 31_557_600);

pub(crate) fn duration(node: Node<'_>) -> Result<Duration> {
    let parsed = node.value().as_str().and_then(|text| humantime::parse_duration(text).ok());
    match parsed {
        // To the parser this is months, which someone who writes "5M" hardly means.
        Some(_) if node.text()?.contains('M') => Err(node.error("write `m` for minutes, or `months`.")),
        Some(duration) if (Duration::from_millis(1)..=LONGEST).contains(&duration) => Ok(duration),
        Some(_) => Err(node.expected("between 1ms and 100 years")),
        None => Err(node.expected("a duration with its unit, such as \"30s\", \"5m\", \"1h 30m\" or \"7d\"")),
    }
}

pub(crate) fn milliseconds(node: Node<'_>) -> Result<u64> {
    Ok(duration(node)?.as_millis() as u64)
}

/// Text that is not empty, with each `${VAR}` and `${VAR:-default}` filled in. An empty variable counts as unset.
pub(crate) fn expanded(node: Node<'_>) -> Result<String> {
    let (mut rest, mut filled) = (node.text()?, String::new());
    while let Some((before, inside)) = rest.split_once("${") {
        let (inside, after) = inside.split_once('}').ok_or_else(|| node.error("a `${` has no `}`."))?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        if !is_variable_name(name) || inside.contains("${") {
            return Err(node.error("write `${NAME}` or `${NAME:-default}`, and not one inside another."));
        }
        let value = (node.source.environment)(name).filter(|value| !value.is_empty());
        let value = value.as_deref().or(default).ok_or_else(|| {
            node.error(format!("the variable {name} is not set. Set it, or write `${{{name}:-default}}`."))
        })?;
        filled.extend([before, value]);
        rest = after;
    }
    filled.push_str(rest);
    if filled.trim().is_empty() { Err(node.error(format!("`{}` is empty.", node.key))) } else { Ok(filled) }
}

pub(crate) fn url(node: Node<'_>) -> Result<Url> {
    let url = Url::parse(&expanded(node)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| node.expected("a valid URL that starts with http:// or https://"))?;
    if url.password().is_some() || !url.username().is_empty() {
        let message = "a URL must not hold a user name or password. Send them in a header, with `headers_env`.";
        return Err(node.error(message).concealed());
    }
    Ok(url)
}

/// What messages say of a URL. Some services put a token in the path or query.
pub fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

pub(crate) fn path(node: Node<'_>) -> Result<PathBuf> {
    Ok(node.source.root.join(expanded(node)?).components().collect())
}

/// The value of a `trust` key.
pub(crate) fn is_untrusted(node: Node<'_>) -> Result<bool> {
    node.choice(&[("trusted", false), ("untrusted", true)])
}
