//! The `files` family: read, list, search, write and edit, in the goal's workspace or under given roots.

mod change;
mod find;
mod read;
mod roots;
mod text;
mod workspace;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use muster_agent::text::excerpt;
use muster_config::FilesSettings;
use muster_proto::limits::RESULT_PAGE_BYTES;
use muster_proto::{Failure, ToolOutput, ToolWork};
use serde::de::DeserializeOwned;

use super::{Tool, blocking, timed_out};

/// With the note on how to go on, a page is still one that a model reads at once.
const PAGE_BYTES: usize = RESULT_PAGE_BYTES / 4 * 3;

/// The error is a sentence for the model.
type Answer<T = ToolOutput> = Result<T, String>;

/// Where the files are. A path that it is given has been through [`tidy`].
trait Place {
    /// Nothing if there is no such file.
    fn read(&self, path: &str) -> Answer<Option<Bytes>>;
    /// What lies beneath a folder, or the one file of that name.
    fn list(&self, path: &str) -> Answer<Listing>;
    /// Replaces a file, or makes it, with what `change` makes of its content. Gives an output without text.
    fn change(&self, path: &str, change: &mut dyn FnMut(Option<Bytes>) -> Answer<Vec<u8>>) -> Answer;
    /// An output without text that puts an image before the model.
    fn show(&self, path: &str, image: Bytes) -> ToolOutput;
}

#[derive(Default)]
struct Listing {
    /// Each path, in order, with its size if it is a regular file. A folder's ends in `/`.
    entries: Vec<(String, Option<u64>)>,
    /// What could not be listed.
    gaps: Vec<String>,
}

pub(super) struct FileTools {
    pub(super) settings: FilesSettings,
    pub(super) timeout: Duration,
}

#[async_trait]
impl Tool for FileTools {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        // A search ends in time to hand back what it has found.
        let (settings, deadline) = (self.settings.clone(), Instant::now() + self.timeout / 4 * 3);
        let answer = blocking(move || {
            let (workspace, roots) = (workspace::Workspace::new(&work.workspace), roots::Roots(&settings));
            let place: &dyn Place = if settings.roots.is_empty() { &workspace } else { &roots };
            let refusal = |text| ToolOutput { text, is_error: true, ..ToolOutput::default() };
            Ok(answer(place, &work, deadline).unwrap_or_else(refusal))
        });
        tokio::time::timeout(self.timeout, answer).await.map_err(|_| timed_out(self.timeout))?
    }
}

fn answer(place: &dyn Place, work: &ToolWork, deadline: Instant) -> Answer {
    fn arguments<T: DeserializeOwned>(work: &ToolWork) -> Answer<T> {
        serde_json::from_str(&work.arguments).map_err(|error| format!("The arguments do not fit: {error}."))
    }
    match work.tool.split_once('.').map_or("", |(_, member)| member) {
        "read" => read::read(place, arguments(work)?),
        "list" => find::list(place, arguments(work)?).map(said),
        "search" => find::search(place, arguments(work)?, deadline).map(said),
        "write" => change::write(place, arguments(work)?),
        "edit" => change::edit(place, arguments(work)?),
        _ => Err(format!("There is no tool `{}`.", work.tool)),
    }
}

fn said(text: String) -> ToolOutput {
    ToolOutput { text, ..ToolOutput::default() }
}

/// The path without `.`, `..` and doubled slashes. It may have been given as a handle.
fn tidy(given: &str) -> Answer<String> {
    let path = given.strip_prefix(muster_proto::FILE_HANDLE_PREFIX).unwrap_or(given);
    let outside = || format!("`{}` leads outside. Give a relative path that stays inside.", excerpt(given, 200));
    if path.starts_with('/') {
        return Err(outside());
    }
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop().ok_or_else(outside)?,
            part => parts.push(part),
        }
    }
    let path = parts.join("/");
    if path.is_empty() || muster_proto::limits::is_file_path(&path) {
        return Ok(path);
    }
    let rule = "has at most 1024 bytes, 255 in each part, and no backslash or control character";
    Err(format!("{:?} is not a valid path, which {rule}.", excerpt(given, 200)))
}

fn missing(place: &dyn Place, path: &str) -> String {
    let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let near = place.list(folder).unwrap_or_default().entries;
    let nearest = muster_agent::text::nearest(path, near.iter().take(10_000).map(|(path, _)| path.as_str()));
    let advice = nearest.map(|path| format!(" Did you mean `{path}`?")).unwrap_or_default();
    format!("There is no file `{path}`.{advice}")
}

fn is_folder(path: &str) -> String {
    format!("`{}` is a folder, not a file.", if path.is_empty() { "." } else { path })
}
