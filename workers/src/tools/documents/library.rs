//! What is known of each file, with its passages and their index.

use std::collections::BTreeMap;
use std::ops::Range;

use rusqlite::Connection;
use serde_json::{Value, json};

use super::folder::{File, Stamp};
use super::formats::Reading;
use crate::ranking::{self, Index, IndexError};

/// Entries in one result of a listing.
const PAGE: usize = 200;

#[derive(Default)]
pub(super) struct Library {
    documents: BTreeMap<String, Document>,
    store: Option<Store>,
    /// Files that the refresh under way has yet to read.
    pub(super) unread: usize,
}

struct Document {
    stamp: Option<Stamp>,
    passages: Range<i64>,
    pages: Option<usize>,
    problem: Option<String>,
}

struct Store {
    index: Index,
    /// Each passage as a result shows it.
    passages: Connection,
    next_id: i64,
}

impl Store {
    fn new() -> Result<Self, IndexError> {
        let passages = ranking::temporary_database()?;
        passages
            .execute_batch("pragma journal_mode = off; begin; create table passages (id integer primary key, json)")?;
        Ok(Self { index: Index::on_disk()?, passages, next_id: 0 })
    }
}

impl Library {
    /// Forgets what is gone or has changed. Gives the files to read.
    pub(super) fn keep_unchanged(&mut self, files: Vec<File>) -> Result<Vec<File>, IndexError> {
        let (mut stale, mut changed) = (std::mem::take(&mut self.documents), Vec::new());
        for file in files {
            let known = stale.get(&file.path).and_then(|document| document.stamp);
            match known.is_some_and(|known| file.stamp == Ok(known)) {
                true => self.documents.extend(stale.remove_entry(&file.path)),
                false => changed.push(file),
            }
        }
        self.unread = changed.len();
        self.change(|store| {
            stale.into_values().flat_map(|document| document.passages).try_for_each(|id| {
                store.passages.execute("delete from passages where id = ?", [id])?;
                store.index.remove(id)
            })
        })?;
        Ok(changed)
    }

    pub(super) fn add(&mut self, path: String, stamp: Option<Stamp>, reading: Reading) -> Result<(), IndexError> {
        let name = path.rsplit_once('.').map_or(&*path, |(stem, _)| stem);
        let passages = self.change(|store| {
            let first = store.next_id;
            for passage in &reading.passages {
                let (id, json) = (store.next_id, passage.to_json(&path).to_string());
                store.passages.execute("insert into passages values (?, ?)", (id, json))?;
                store.index.insert(id, &[name, &passage.heading, &passage.text].join("\n"))?;
                store.next_id += 1;
            }
            Ok(first..store.next_id)
        })?;
        self.unread -= 1;
        self.documents.insert(path, Document { stamp, passages, pages: reading.pages, problem: reading.problem });
        Ok(())
    }

    /// A change that fails, as on a full disk, may be half made. So all is forgotten, for the next call to read anew.
    fn change<T>(&mut self, change: impl FnOnce(&mut Store) -> Result<T, IndexError>) -> Result<T, IndexError> {
        let changed = self.store.take().map_or_else(Store::new, Ok).and_then(|store| change(self.store.insert(store)));
        changed.inspect_err(|_| *self = Self::default())
    }

    /// The file at `path`, or those in that folder.
    fn under<'a>(&'a self, path: &'a str) -> impl Iterator<Item = (&'a String, &'a Document)> {
        let is_under =
            move |name: &str| name.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.documents.iter().filter(move |(name, _)| path.is_empty() || is_under(name))
    }

    pub(super) fn has(&self, path: &str) -> bool {
        path.is_empty() || self.under(path).next().is_some()
    }

    pub(super) fn search(&self, query: &str, path: &str, limit: usize) -> Result<Value, IndexError> {
        let Some(store) = &self.store else { return Ok(json!({"results": []})) };
        let mut scores = store.index.scores(query)?;
        if !path.is_empty() {
            let ends: BTreeMap<i64, i64> = (self.under(path).map(|(_, document)| &document.passages))
                .filter_map(|ids| (!ids.is_empty()).then_some((ids.start, ids.end)))
                .collect();
            scores.retain(|(id, _)| ends.range(..=id).next_back().is_some_and(|(_, end)| id < end));
        }
        let mut read = store.passages.prepare("select json from passages where id = ?")?;
        let best = ranking::rank([scores], |a, b| a.cmp(&b)).into_iter().take(limit);
        let results = best.map(|id| read.query_row([id], |row| row.get(0))).collect::<Result<Vec<String>, _>>()?;
        Ok(json!({"results": Value::from_iter(results.iter().filter_map(|json| json.parse::<Value>().ok()))}))
    }

    pub(super) fn list(&self, path: &str, after: &str) -> Value {
        let readable = self.under(path).filter(|(_, document)| !document.passages.is_empty());
        page(json!({}), "documents", readable, after, |path, document| {
            let mut shown = json!({"path": path, "passages": document.passages.end - document.passages.start});
            if let Some(pages) = document.pages {
                shown["pages"] = pages.into();
            }
            shown
        })
    }

    pub(super) fn status(&self, path: &str, after: &str) -> Value {
        let searchable = self.under(path).filter(|(_, document)| !document.passages.is_empty()).count();
        let counts = json!({"searchable": searchable, "unreadable": self.under(path).count() - searchable});
        let troubled = self.under(path).filter(|(_, document)| document.problem.is_some());
        page(counts, "problems", troubled, after, |path, document| json!({"path": path, "problem": document.problem}))
    }
}

/// `result` with a page of `documents` under `key`.
fn page<'a>(
    mut result: Value,
    key: &str,
    documents: impl Iterator<Item = (&'a String, &'a Document)>,
    after: &str,
    show: impl Fn(&str, &Document) -> Value,
) -> Value {
    let page: Vec<_> = documents.filter(|(path, _)| path.as_str() > after).take(PAGE + 1).collect();
    result[key] = page.iter().take(PAGE).map(|(path, document)| show(path, document)).collect();
    if page.len() > PAGE {
        result["next"] = page[PAGE - 1].0.as_str().into();
    }
    result
}
