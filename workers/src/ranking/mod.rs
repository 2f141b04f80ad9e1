//! The ranking of documents and of long-term memory: keywords by BM25 in SQLite's FTS5, and fusion with other orders.

mod terms;

use std::cmp::Ordering;
use std::collections::HashMap;

use rusqlite::Connection;

/// Rank fusion's `k`, at its customary value.
const RANK_OFFSET: f64 = 60.0;

/// Ids, each with its score. More is better.
pub type Scores = Vec<(i64, f64)>;
/// After one of these, an index must be built anew.
pub type IndexError = rusqlite::Error;

/// The terms of texts, by id. It keeps no text, and nothing of it outlives the process.
pub struct Index(Connection);

impl Index {
    pub fn in_memory() -> Result<Self, IndexError> {
        Self::new(Connection::open_in_memory()?)
    }

    pub(crate) fn on_disk() -> Result<Self, IndexError> {
        Self::new(temporary_database()?)
    }

    fn new(connection: Connection) -> Result<Self, IndexError> {
        // The transaction is never committed: each commit would write a segment of its own.
        connection.execute_batch(
            "pragma journal_mode = off; begin;
             create virtual table texts using fts5(terms, content = '', contentless_delete = 1, tokenize = ascii)",
        )?;
        Ok(Self(connection))
    }

    pub fn insert(&self, id: i64, text: &str) -> Result<(), IndexError> {
        let terms = terms::of(text).join(" ");
        self.0.execute("insert into texts (rowid, terms) values (?, ?)", (id, terms)).map(drop)
    }

    pub fn remove(&self, id: i64) -> Result<(), IndexError> {
        self.0.execute("delete from texts where rowid = ?", [id]).map(drop)
    }

    /// Every text that has a word of `query`, in which nothing is an operator.
    pub fn scores(&self, query: &str) -> Result<Scores, IndexError> {
        let terms: Vec<String> = terms::of_query(query).iter().map(|term| format!("\"{term}\"")).collect();
        if terms.is_empty() {
            return Ok(Scores::new());
        }
        let mut search = self.0.prepare("select rowid, -bm25(texts) from texts where texts match ?")?;
        search.query_map([terms.join(" OR ")], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
    }
}

/// In a file that has no name, so that even a killed process leaves nothing behind.
pub(crate) fn temporary_database() -> rusqlite::Result<Connection> {
    Connection::open("")
}

/// The ids of all `orders`, the best first, fused by reciprocal rank. `tie` puts equals in order.
pub fn rank(orders: impl IntoIterator<Item = Scores>, tie: impl Fn(i64, i64) -> Ordering) -> Vec<i64> {
    let sorted = |mut scores: Scores| {
        scores.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then_with(|| tie(a.0, b.0)));
        scores.into_iter().map(|(id, _)| id)
    };
    let mut fused = HashMap::new();
    for (rank, id) in orders.into_iter().flat_map(|scores| sorted(scores).enumerate()) {
        *fused.entry(id).or_insert(0.0) += 1.0 / (RANK_OFFSET + 1.0 + rank as f64);
    }
    sorted(fused.into_iter().collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(texts: &[&str], query: &str) -> Vec<i64> {
        let index = Index::in_memory().unwrap();
        texts.iter().zip(0..).for_each(|(text, id)| index.insert(id, text).unwrap());
        rank([index.scores(query).unwrap()], |a, b| a.cmp(&b))
    }

    #[test]
    fn words_are_found_in_any_form_and_script() {
        let texts = ["Refunded ﬁles", "Café in Zürich", "東京の会議", "Οδός 1,000", "ข้าวผัดกุ้ง", "ware\u{ad}house a_b"];
        let queries = ["the refunds of a file", "ZURICH", "会議", "οδος 1000", "ผัด", "warehouse b"];
        queries.iter().zip(0..).for_each(|(query, id)| assert_eq!(found(&texts, query), [id], "{query}"));
    }

    #[test]
    fn rare_words_count_more_and_agreeing_orders_win() {
        assert_eq!(found(&["red door", "red lamp", "blue door", "red car", "tall tree"], "red lamp"), [1, 0, 3]);
        let orders = [vec![(1, 9.0), (2, 8.0)], vec![(3, 0.9), (2, 0.8)]];
        assert_eq!(rank(orders, |a, b| b.cmp(&a)), [2, 3, 1]);
    }

    #[test]
    fn no_query_is_an_operator() {
        for query in
            ["NOT door", "door\" OR \"", "terms:door*", "NEAR(door", "door\0 ^ -", &"door 会議 x9 ".repeat(600)]
        {
            assert_eq!(found(&["door", "lamp"], query), [0], "{query}");
        }
        let many: String = (0..1500).map(|number| format!("w{number} ")).collect();
        assert_eq!(found(&["door", "w1499"], &many), [1]);
        assert!(found(&["door"], "\"?!").is_empty());
    }
}
