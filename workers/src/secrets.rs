//! Reads secrets, and keeps them out of what tools give back.

use std::borrow::Cow;

use muster_config::Header;
use muster_proto::Failure;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::bytes::{Captures, NoExpand, Regex};

const MARK: &[u8] = b"[redacted]";
/// Anything shorter, such as `1` or `eu`, would match all over a result and garble it.
const SHORTEST: usize = 4;
/// Anything shorter turns up in large binary data by chance.
const SHORTEST_IN_BINARY: usize = 8;
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(crate) type Lookup = dyn Fn(&str) -> Option<String> + Send + Sync;

/// The secrets of one tool, model or webhook.
pub(crate) struct Secrets<'a> {
    pub(crate) lookup: &'a Lookup,
    /// Such as "the tool `charge`".
    pub(crate) user: String,
}

impl Secrets<'_> {
    pub(crate) fn get(&self, variable: &str) -> Result<String, Failure> {
        (self.lookup)(variable).ok_or_else(|| self.fault(variable, "is not set in the process that serves it"))
    }

    /// Each header's name and value.
    pub(crate) fn headers(&self, headers: &[Header]) -> Result<Vec<(String, String)>, Failure> {
        headers.iter().map(|header| Ok((header.name.clone(), self.get(&header.variable)?.trim().to_owned()))).collect()
    }

    pub(crate) fn fault(&self, variable: &str, fault: &str) -> Failure {
        Failure::permanent(format!("{} needs the environment variable {variable}, which {fault}", self.user))
    }
}

/// Finds secret values as they are, and as they would be written in JSON or in a URL.
pub(crate) struct Redactor(Option<Regex>);

impl Redactor {
    pub(crate) fn new<'a>(values: impl IntoIterator<Item = &'a str>) -> Result<Self, Failure> {
        let values = values.into_iter().map(str::trim).flat_map(|value| [value, without_scheme(value)]);
        let mut forms: Vec<String> = values.filter(|value| value.len() >= SHORTEST).flat_map(forms).collect();
        // The first alternative that matches wins, and one secret may begin with another.
        forms.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        forms.dedup();
        let pattern = forms.iter().map(|form| regex::escape(form)).collect::<Vec<_>>().join("|");
        // The library's error would quote the secrets.
        let regex = (!forms.is_empty()).then(|| Regex::new(&pattern)).transpose();
        regex.map(Self).map_err(|_| Failure::permanent("the tool's secrets are too large to be redacted"))
    }

    /// In binary data a secret is overwritten in place, so that the offsets in it stay right.
    pub(crate) fn bytes(&self, bytes: Vec<u8>) -> Vec<u8> {
        let Some(regex) = &self.0 else { return bytes };
        let overwrite = |found: &Captures<'_>| match found[0].len() {
            length @ SHORTEST_IN_BINARY.. => vec![b'*'; length],
            _ => found[0].to_vec(),
        };
        let is_binary = bytes.contains(&0) && std::str::from_utf8(&bytes).is_err();
        match if is_binary { regex.replace_all(&bytes, overwrite) } else { regex.replace_all(&bytes, NoExpand(MARK)) } {
            Cow::Owned(redacted) => redacted,
            Cow::Borrowed(_) => bytes,
        }
    }

    pub(crate) fn text(&self, bytes: &[u8]) -> String {
        let redacted = self.0.as_ref().map_or(Cow::Borrowed(bytes), |regex| regex.replace_all(bytes, NoExpand(MARK)));
        String::from_utf8_lossy(&redacted).into_owned()
    }
}

/// A server that refuses `Bearer X` often repeats only `X`.
fn without_scheme(value: &str) -> &str {
    let is_scheme = |word: &str| ["bearer", "basic", "token", "apikey", "key", "bot"].contains(&&*word.to_lowercase());
    value.split_once(' ').filter(|(first, _)| is_scheme(first)).map_or(value, |(_, rest)| rest.trim())
}

fn forms(value: &str) -> [String; 4] {
    let quoted = serde_json::Value::from(value).to_string();
    let in_json = &quoted[1..quoted.len() - 1];
    [value.to_owned(), in_json.to_owned(), in_json.replace('/', "\\/"), utf8_percent_encode(value, IN_URL).to_string()]
}
