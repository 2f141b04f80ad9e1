mod csv;
mod postgres;
mod queries;
mod reach;
mod server;
mod writes;

use std::time::Duration;

use muster_config::SqlSettings;
use muster_proto::{Attachment, ToolWork};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(60);

fn work(files: &[(&str, &[u8])], sql: &str) -> ToolWork {
    let handles: Vec<String> = files.iter().map(|(name, _)| format!("file:{name}")).collect();
    ToolWork {
        arguments: json!({"query": sql, "files": handles}).to_string(),
        files: files
            .iter()
            .map(|&(name, content)| Attachment { name: name.into(), content: content.to_vec().into() })
            .collect(),
        ..ToolWork::default()
    }
}

fn run(settings: &SqlSettings, work: &ToolWork, timeout: Duration) -> Result<Value, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let output = runtime.block_on(super::query(settings, work, timeout)).map_err(|failure| failure.message)?;
    Ok(serde_json::from_str(&output.text).unwrap())
}

fn ask_files(files: &[(&str, &[u8])], sql: &str) -> Result<Value, String> {
    run(&SqlSettings::default(), &work(files, sql), PATIENCE).map(|result| result["rows"].clone())
}

/// The rows of a query over the one file `t.csv`.
fn ask(content: impl AsRef<[u8]>, sql: &str) -> Result<Value, String> {
    ask_files(&[("t.csv", content.as_ref())], sql)
}

#[track_caller]
fn assert_refused(result: Result<Value, String>, words: &str) {
    assert!(result.as_ref().is_err_and(|message| message.contains(words)), "expected {words:?}, got {result:?}");
}
