//! TOML values that know their place in the file.

use std::ops::Range;
use std::path::Path;

use muster_agent::text::{excerpt, suggest};
use muster_proto::limits::{MAX_NAME_BYTES, is_name};
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::ConfigError;

pub(crate) type Result<T> = std::result::Result<T, ConfigError>;
pub(crate) type Environment<'a> = dyn Fn(&str) -> Option<String> + 'a;

/// Levels in a schema or in arguments. Stored definitions are read back with a limit of 128 for the whole.
const MAX_NESTING: usize = 64;

pub(crate) struct Source<'a> {
    pub(crate) path: &'a Path,
    pub(crate) root: &'a Path,
    pub(crate) text: &'a str,
    pub(crate) environment: &'a Environment<'a>,
}

impl Source<'_> {
    pub(crate) fn error(&self, span: Range<usize>, message: impl Into<String>) -> ConfigError {
        ConfigError::at(self.path, self.text, span, message.into())
    }
}

/// A value, with the key that it stands under.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub(crate) source: &'a Source<'a>,
    pub(crate) key: &'a str,
    key_span: (usize, usize),
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Node<'a> {
    pub(crate) fn root(source: &'a Source<'a>, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { source, key: crate::FILE_NAME, key_span: (0, 0), value }
    }

    pub(crate) fn value(self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub(crate) fn error(self, message: impl Into<String>) -> ConfigError {
        self.source.error(self.value.span(), message)
    }

    pub(crate) fn key_error(self, message: impl Into<String>) -> ConfigError {
        self.source.error(self.key_span.0..self.key_span.1, message)
    }

    pub(crate) fn expected(self, what: &str) -> ConfigError {
        self.error(format!("`{}` must be {what}.", self.key))
    }

    pub(crate) fn text(self) -> Result<&'a str> {
        self.value().as_str().ok_or_else(|| self.expected("text in quotes"))
    }

    pub(crate) fn boolean(self) -> Result<bool> {
        self.value().as_bool().ok_or_else(|| self.expected("true or false, without quotes"))
    }

    fn integer(self) -> Option<i64> {
        self.value().as_integer().and_then(|integer| i64::from_str_radix(integer.as_str(), integer.radix()).ok())
    }

    fn number(self) -> Option<f64> {
        let float = self.value().as_float().and_then(|float| float.as_str().parse::<f64>().ok());
        float.filter(|float| float.is_finite()).or(self.integer().map(|integer| integer as f64))
    }

    pub(crate) fn count<T: TryFrom<i64>>(self, least: i64) -> Result<T> {
        let integer = self.integer().filter(|integer| *integer >= least);
        let integer = integer.ok_or_else(|| self.expected(&format!("a whole number, {least} or more")))?;
        T::try_from(integer).map_err(|_| self.error(format!("`{}` is too large.", self.key)))
    }

    pub(crate) fn dollars(self) -> Result<f64> {
        self.number().filter(|usd| *usd >= 0.0).ok_or_else(|| self.expected("a number of dollars, 0 or more"))
    }

    pub(crate) fn nano_usd(self) -> Result<u64> {
        Ok((self.dollars()? * muster_proto::api::NANO_USD).round() as u64)
    }

    /// The items of a list or the values of a table.
    pub(crate) fn children(self) -> Vec<Self> {
        match self.value() {
            DeValue::Array(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            DeValue::Table(table) => self.entries_of(table),
            _ => Vec::new(),
        }
    }

    pub(crate) fn child(self, key: &str) -> Option<Self> {
        self.entries_of(self.value().as_table()?).into_iter().find(|entry| entry.key == key)
    }

    fn entries_of(self, table: &'a DeTable<'a>) -> Vec<Self> {
        let mut entries: Vec<Self> = table
            .iter()
            .map(|(key, value)| Self {
                key: key.get_ref(),
                key_span: (key.span().start, key.span().end),
                value,
                ..self
            })
            .collect();
        entries.sort_by_key(|entry| entry.key_span);
        entries
    }

    pub(crate) fn list<T>(self, read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        if !self.value().is_array() {
            return Err(self.expected("a list in [brackets]"));
        }
        self.children().into_iter().map(read).collect()
    }

    /// The values of a table, in file order.
    pub(crate) fn entries(self) -> Result<Vec<Self>> {
        self.value().as_table().map(|table| self.entries_of(table)).ok_or_else(|| self.expected("a table"))
    }

    /// A table that may hold only `keys`.
    pub(crate) fn table(self, keys: &[&str]) -> Result<Table<'a>> {
        #[cfg(test)]
        crate::manual_tests::note_keys(keys);
        let entries = self.entries()?;
        let Some(unknown) = entries.iter().find(|entry| !keys.contains(&entry.key)) else {
            return Ok(Table { node: self, entries });
        };
        let names_variable = format!("{}_env", unknown.key);
        if keys.contains(&names_variable.as_str()) {
            let message = format!(
                "secrets do not belong in this file. Use `{names_variable}`, which names an environment variable."
            );
            return Err(unknown.error(message).concealed());
        }
        let advice = suggest(unknown.key, keys.iter().copied());
        Err(unknown.key_error(format!("`{}` has no key `{}`. {advice}", self.key, excerpt(unknown.key, 100))))
    }

    /// The value that `choices` gives for this text.
    pub(crate) fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        choices.iter().find(|(name, _)| *name == text).map(|(_, value)| *value).ok_or_else(|| {
            let advice = suggest(text, choices.iter().map(|(name, _)| *name));
            self.error(format!("`{}` cannot be `{}`. {advice}", self.key, excerpt(text, 100)))
        })
    }

    pub(crate) fn json(self) -> Result<Value> {
        self.json_within(MAX_NESTING)
    }

    fn json_within(self, levels: usize) -> Result<Value> {
        let Some(levels) = levels.checked_sub(1) else {
            return Err(self.error(format!("this is nested more than {MAX_NESTING} levels deep.")));
        };
        let children = self.children().into_iter();
        match self.value() {
            DeValue::String(text) => Ok(text.as_ref().into()),
            DeValue::Boolean(truth) => Ok((*truth).into()),
            DeValue::Datetime(time) => Ok(time.to_string().into()),
            DeValue::Integer(_) => self.integer().map(Value::from).ok_or_else(|| self.expected("within 64 bits")),
            DeValue::Float(_) => self.number().map(Value::from).ok_or_else(|| self.expected("a finite number")),
            DeValue::Array(_) => children.map(|item| item.json_within(levels)).collect(),
            DeValue::Table(_) => children.map(|field| Ok((field.key, field.json_within(levels)?))).collect(),
        }
    }
}

pub(crate) struct Table<'a> {
    pub(crate) node: Node<'a>,
    entries: Vec<Node<'a>>,
}

impl<'a> Table<'a> {
    pub(crate) fn get(&self, key: &str) -> Option<Node<'a>> {
        self.entries.iter().find(|entry| entry.key == key).copied()
    }

    pub(crate) fn optional<T>(&self, key: &str, read: impl FnOnce(Node<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub(crate) fn required(&self, key: &str) -> Result<Node<'a>> {
        self.get(key).ok_or_else(|| self.node.error(format!("`{key}` is missing here.")))
    }

    /// The one of `keys` that the table has.
    pub(crate) fn one_of(&self, keys: &[&str]) -> Result<Node<'a>> {
        let mut present = self.entries.iter().filter(|entry| keys.contains(&entry.key));
        match (present.next(), present.next()) {
            (Some(only), None) => Ok(*only),
            (Some(first), Some(second)) => {
                Err(second.key_error(format!("`{}` and `{}` do not go together. Keep one.", first.key, second.key)))
            }
            _ => Err(self.node.error(format!("this needs one of: {}.", keys.join(", ")))),
        }
    }

    /// Fails if the table has any of `keys`, which `why_not` explains.
    pub(crate) fn refuse(&self, keys: &[&str], why_not: &str) -> Result<()> {
        let found = keys.iter().find_map(|key| self.get(key));
        found.map_or(Ok(()), |entry| Err(entry.key_error(format!("`{}` {why_not}.", entry.key))))
    }

    /// The `[key.NAME]` tables.
    pub(crate) fn section(&self, key: &str, kind: &'static str) -> Result<Section<'a>> {
        let entries = self.optional(key, Node::entries)?.unwrap_or_default();
        for entry in &entries {
            if !entry.value().is_table() {
                return Err(entry.key_error(format!("each {kind} needs a name: write `[{key}.NAME]` above this.")));
            }
            check_name(entry.key).map_err(|message| entry.key_error(message))?;
        }
        Ok(Section { kind, entries })
    }
}

pub(crate) fn check_name(name: &str) -> std::result::Result<(), String> {
    if is_name(name) {
        return Ok(());
    }
    Err(format!("`{}` cannot be a name. Use 1 to {MAX_NAME_BYTES} of a-z, A-Z, 0-9, `_` and `-`.", excerpt(name, 100)))
}

/// All the things of one kind that a project defines.
pub(crate) struct Section<'a> {
    kind: &'static str,
    pub(crate) entries: Vec<Node<'a>>,
}

impl<'a> Section<'a> {
    pub(crate) fn and(&self, other: &Self) -> Self {
        Self { kind: self.kind, entries: [&self.entries[..], &other.entries].concat() }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.key == name)
    }

    /// The name in `node`, which must be one of these.
    pub(crate) fn reference(&self, node: Node<'_>) -> Result<String> {
        let (name, kind) = (node.text()?, self.kind);
        if self.has(name) {
            return Ok(name.to_owned());
        }
        let names = self.entries.iter().map(|entry| entry.key);
        let advice =
            if self.entries.is_empty() { format!("Define it under `[{kind}s.NAME]`.") } else { suggest(name, names) };
        Err(node.error(format!("there is no {kind} `{}`. {advice}", excerpt(name, 100))))
    }

    pub(crate) fn references(&self, node: Node<'_>) -> Result<Vec<String>> {
        let mut seen = std::collections::HashSet::new();
        node.list(|item| match self.reference(item)? {
            name if seen.insert(name.clone()) => Ok(name),
            name => Err(item.error(format!("`{name}` is listed twice."))),
        })
    }
}
