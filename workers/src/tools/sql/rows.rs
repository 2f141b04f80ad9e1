//! A result as JSON, within the limits on rows and size.

use muster_proto::limits::MAX_VALUE_BYTES;
use serde_json::{Map, Value};

use super::names::UniqueNames;

pub(super) struct Rows {
    names: Vec<String>,
    json: String,
    count: usize,
    max_rows: usize,
    is_truncated: bool,
}

impl Rows {
    pub(super) fn new<'a>(columns: impl IntoIterator<Item = &'a str>, max_rows: usize) -> Self {
        let mut unique = UniqueNames::default();
        let names = columns.into_iter().map(|name| unique.take(name)).collect();
        Self { names, json: String::from("{\"rows\":["), count: 0, max_rows, is_truncated: false }
    }

    /// Adds the row whose values `cell` gives. False if there was no room left for it.
    pub(super) fn push(&mut self, cell: impl Fn(usize) -> Value) -> Result<bool, String> {
        if self.count == self.max_rows {
            self.is_truncated = true;
            return Ok(false);
        }
        let too_large = || format!("the result is over {} MiB; select fewer rows or columns", MAX_VALUE_BYTES >> 20);
        let (mut object, mut bytes) = (Map::new(), self.json.len());
        for (index, name) in self.names.iter().enumerate() {
            let value = cell(index);
            bytes += value.as_str().map_or(0, str::len);
            if bytes > MAX_VALUE_BYTES {
                return Err(too_large());
            }
            object.insert(name.clone(), value);
        }
        self.json.extend([if self.count == 0 { "" } else { "," }, &Value::Object(object).to_string()]);
        self.count += 1;
        // The end of the text needs room too.
        if self.json.len() + 32 > MAX_VALUE_BYTES { Err(too_large()) } else { Ok(true) }
    }

    /// `changed` is shown for a statement that gives no columns.
    pub(super) fn finish(self, changed: Option<u64>) -> String {
        match changed.filter(|_| self.names.is_empty()) {
            Some(changed) => format!("{{\"changed\":{changed}}}"),
            None if self.is_truncated => self.json + "],\"truncated\":true}",
            None => self.json + "]}",
        }
    }
}
