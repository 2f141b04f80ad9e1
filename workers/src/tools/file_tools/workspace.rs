//! The goal's workspace, which came with the call. Nothing here touches a disk.

use std::collections::BTreeMap;

use bytes::Bytes;
use muster_proto::{FileChange, ToolOutput, WorkspaceFile};

use super::{Answer, Listing, Place, is_folder};

pub(super) struct Workspace<'a>(BTreeMap<&'a str, &'a WorkspaceFile>);

impl<'a> Workspace<'a> {
    pub(super) fn new(files: &'a [WorkspaceFile]) -> Self {
        Self(files.iter().map(|file| (file.path.as_str(), file)).collect())
    }

    fn beneath(&self, folder: &str) -> impl Iterator<Item = &'a WorkspaceFile> {
        let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.0.values().copied().filter(move |file| file.path.starts_with(&start))
    }

    fn changed(&self, path: &str, content: Bytes) -> ToolOutput {
        let base_hash = self.0.get(path).map(|file| file.hash.clone()).unwrap_or_default();
        let change = FileChange { path: path.to_owned(), base_hash, content: Some(content) };
        ToolOutput { changes: vec![change], ..ToolOutput::default() }
    }
}

impl Place for Workspace<'_> {
    fn read(&self, path: &str) -> Answer<Option<Bytes>> {
        match self.0.get(path) {
            None if path.is_empty() || self.beneath(path).next().is_some() => Err(is_folder(path)),
            file => Ok(file.map(|file| file.content.clone())),
        }
    }

    fn list(&self, path: &str) -> Answer<Listing> {
        let files = self.0.get(path).copied().into_iter().chain(self.beneath(path));
        let entries: Vec<_> = files.map(|file| (file.path.clone(), Some(file.content.len() as u64))).collect();
        if entries.is_empty() && !path.is_empty() {
            return Err(format!("There is no file or folder `{path}`."));
        }
        Ok(Listing { entries, gaps: Vec::new() })
    }

    fn change(&self, path: &str, change: &mut dyn FnMut(Option<Bytes>) -> Answer<Vec<u8>>) -> Answer {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        if let Some(file) = folders.find(|folder| self.0.contains_key(folder)) {
            return Err(format!("`{file}` is a file, not a folder."));
        }
        Ok(self.changed(path, change(self.read(path)?)?.into()))
    }

    /// A change that changes nothing makes the file part of the result, and no copy of it.
    fn show(&self, path: &str, image: Bytes) -> ToolOutput {
        self.changed(path, image)
    }
}
