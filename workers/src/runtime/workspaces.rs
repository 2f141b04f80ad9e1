//! The workspaces of the goals whose calls this worker made lately, so that only changed files need be sent.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use muster_proto::WorkspaceFile;

const MOST_BYTES: usize = 256 << 20;
const MOST_GOALS: usize = 256;

/// One goal's file contents, by hash.
pub(super) type Contents = Arc<BTreeMap<String, Bytes>>;

/// The most recently used last, each with its size.
#[derive(Default)]
pub(super) struct Workspaces(VecDeque<(String, Contents, usize)>);

impl Workspaces {
    pub(super) fn of(&self, goal: &str) -> Contents {
        self.0.iter().find(|(id, ..)| id == goal).map(|(_, contents, _)| contents.clone()).unwrap_or_default()
    }

    /// Fills in what the owner left out because it is in `held`, and keeps as much as fits.
    pub(super) fn complete(&mut self, goal: &str, files: &mut [WorkspaceFile], held: &Contents) {
        if files.is_empty() {
            return;
        }
        let (mut contents, mut bytes) = (BTreeMap::new(), 0);
        for file in files {
            // A copy, so that the rest of the message that it came in can be freed.
            file.content = held.get(&file.hash).cloned().unwrap_or_else(|| Bytes::copy_from_slice(&file.content));
            let size = file.content.len();
            if bytes + size <= MOST_BYTES && contents.insert(file.hash.clone(), file.content.clone()).is_none() {
                bytes += size;
            }
        }
        self.0.retain(|(id, ..)| id != goal);
        self.0.push_back((goal.to_owned(), Arc::new(contents), bytes));
        while self.0.len() > MOST_GOALS || self.0.iter().map(|(.., bytes)| bytes).sum::<usize>() > MOST_BYTES {
            self.0.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(hash: &str, content: &'static str) -> WorkspaceFile {
        WorkspaceFile { path: hash.to_owned(), hash: hash.to_owned(), content: content.into() }
    }

    #[test]
    fn what_was_left_out_is_filled_in_and_only_its_goal_holds_it() {
        let mut workspaces = Workspaces::default();
        workspaces.complete("g", &mut [file("1", "one"), file("2", "two")], &Contents::default());
        let (held, mut files) = (workspaces.of("g"), [file("1", ""), file("3", "three")]);
        workspaces.complete("g", &mut files, &held);
        assert_eq!(files, [file("1", "one"), file("3", "three")]);
        assert_eq!(workspaces.of("g").keys().collect::<Vec<_>>(), ["1", "3"]);
        assert!(workspaces.of("other").is_empty());
    }
}
