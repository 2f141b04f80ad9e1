//! Keeps the manual and the JSON Schema in step with what is really read.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use muster_agent::{Definitions, Schema};
use serde_json::Value;

use crate::JSON_SCHEMA;

type Keys = BTreeSet<String>;

thread_local!(static TABLES_READ: RefCell<BTreeSet<Keys>> = RefCell::default());

pub(crate) fn note_keys(keys: &[&str]) {
    TABLES_READ.with_borrow_mut(|tables| tables.insert(keys.iter().map(|key| (*key).to_owned()).collect()));
}

fn entries(folder: &str) -> impl Iterator<Item = PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(folder);
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn pages() -> Vec<String> {
    let pages = entries("docs").filter(|page| page.extension().is_some_and(|ending| ending == "md"));
    pages.map(|page| fs::read_to_string(page).unwrap()).collect()
}

/// Each TOML block of the manual, which may build on those before it on its page; and each example.
fn shown() -> Vec<Vec<String>> {
    let blocks = |page: String| {
        let blocks = page.split("```toml\n").skip(1).map(|block| block.split_once("```").unwrap().0.to_owned());
        blocks.filter(|block| !block.contains("[dependencies]")).collect()
    };
    let examples = entries("examples").map(|folder| vec![fs::read_to_string(folder.join("muster.toml")).unwrap()]);
    pages().into_iter().map(blocks).chain(examples).collect()
}

fn tables_in(schema: &Value, found: &mut BTreeSet<Keys>) {
    let Some(fields) = schema.as_object() else { return };
    found.extend(fields.get("properties").and_then(Value::as_object).map(|keys| keys.keys().cloned().collect()));
    fields.values().for_each(|field| tables_in(field, found));
}

#[test]
fn all_that_is_shown_loads_and_the_schema_and_the_manual_have_exactly_the_keys_that_are_read() {
    let schema = Schema::try_from(serde_json::from_str::<Value>(JSON_SCHEMA).unwrap()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let issues = r#"{"get": {"operationId": "issues/list"}, "post": {"operationId": "issues/create"}}"#;
    let document =
        format!(r#"{{"openapi": "3.1.0", "servers": [{{"url": "https://example.com"}}], "paths": {{"/": {issues}}}}}"#);
    fs::create_dir(folder.path().join("api")).unwrap();
    fs::write(folder.path().join("api/github.json"), document).unwrap();
    let load = |text: &str| crate::project::read(text, &folder.path().join("muster.toml"), &|_| None);
    let mut faults = Vec::new();
    for blocks in shown() {
        for (index, block) in blocks.iter().enumerate() {
            schema.check(&toml::from_str(block).unwrap()).unwrap_or_else(|fault| panic!("{fault} in\n{block}"));
            let with_earlier = |_| load(&blocks[..=index].concat());
            match load(block).or_else(with_earlier).or_else(|_| load(&[block, SURROUNDINGS].concat())) {
                Ok(config) => {
                    let stored = serde_json::to_string(&config.definitions).unwrap();
                    assert_eq!(
                        serde_json::to_string(&serde_json::from_str::<Definitions>(&stored).unwrap()).unwrap(),
                        stored
                    );
                    assert!(!stored.contains("localhost"), "{stored}");
                }
                Err(fault) => faults.push(format!("{fault}\n")),
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.concat());

    let (read, mut described, manual) = (TABLES_READ.take(), BTreeSet::new(), pages().concat());
    tables_in(schema.source(), &mut described);
    assert!(read == described, "{:#?}", read.symmetric_difference(&described).collect::<Vec<_>>());
    let is_shown = |key: &&String| {
        [format!("`{key}`"), format!("{key} = "), format!("[{key}")].iter().any(|form| manual.contains(form))
    };
    assert_eq!(read.iter().flatten().filter(|key| !is_shown(key)).collect::<Vec<_>>(), [""; 0]);
}

/// What the manual's fragments refer to.
const SURROUNDINGS: &str = r#"
[models.around]
model = "m"
price = { input = 1, output = 1 }
[agents.around]
[tools.file_report]
command = ["true"]
[tools.run_tests]
command = ["true"]
effect = "read"
[tools.files]
files = {}
[tools.refund]
command = ["true"]
[tools.book]
command = ["true"]
[tools.stock]
command = ["true"]
[tools.policy]
command = ["true"]
effect = "read"
"#;
