//! What becomes of the files that people and tools bring. None is lost to another of the same name.

use std::collections::{BTreeSet, HashMap};

use muster_proto::{Changed, File, event::Kind};

use super::{Edit, Stepper};
use crate::state::NodeId;

const LONGEST_NAME_BYTES: usize = 255;
const LONGEST_EXTENSION_BYTES: usize = 32;
/// Past this number, a name's search for a free one skips ahead.
const NUMBERS_TRIED_IN_ORDER: usize = 10;

fn numbered(name: &str, number: usize) -> String {
    let dot = name.rfind('.').filter(|&dot| dot > 0 && name.len() - dot <= LONGEST_EXTENSION_BYTES);
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    let ending = format!("-{number}{extension}");
    format!("{}{ending}", &stem[..stem.floor_char_boundary(LONGEST_NAME_BYTES - ending.len())])
}

impl Stepper<'_> {
    /// Numbers each file whose name other content already has.
    pub(super) fn name_files(&self, mut files: Vec<File>) -> Vec<File> {
        let mut hashes: HashMap<String, String> = HashMap::new();
        for file in &mut files {
            let is_free = |name: &String| {
                let taken = self.goal.file(name).map(|taken| &taken.hash).or(hashes.get(name));
                taken.map_or_else(|| !self.goal.was_changed(name), |hash| *hash == file.hash)
            };
            let numbers = (2..=NUMBERS_TRIED_IN_ORDER).chain(self.goal.files.len() + hashes.len() + 1..);
            let mut names = std::iter::once(file.name.clone()).chain(numbers.map(|n| numbered(&file.name, n)));
            file.name = names.find(is_free).unwrap_or_default();
            hashes.insert(file.name.clone(), file.hash.clone());
        }
        files
    }

    /// Whether the path is no longer as the tool found it, or cannot be a file.
    pub(super) fn clashes(&self, edit: &Edit, removed: impl Fn(&str) -> bool) -> bool {
        let now = self.goal.file(&edit.path).map_or("", |file| &file.hash);
        let is_as_wanted = now == edit.file.as_ref().map_or("", |file| &file.hash);
        let mut folders = edit.path.match_indices('/').map(|(end, _)| &edit.path[..end]);
        let is_blocked = folders.any(|folder| self.goal.file(folder).is_some() && !removed(folder))
            || self.goal.is_folder(&edit.path);
        (now != edit.base_hash && !is_as_wanted) || (edit.file.is_some() && is_blocked)
    }

    /// Gives the files that the call has made. One that clashes is kept beside the other, and the model is told.
    pub(super) fn take_edits(
        &mut self,
        id: NodeId,
        edits: Vec<Edit>,
        remarks: &mut Vec<String>,
    ) -> (Vec<File>, Vec<File>) {
        let removals = edits.iter().filter(|edit| edit.file.is_none() && !self.clashes(edit, |_| false));
        let removed: BTreeSet<String> = removals.map(|edit| edit.path.clone()).collect();
        let (mut written, mut clashing) = (Vec::new(), Vec::new());
        for edit in edits {
            match (self.clashes(&edit, |path| removed.contains(path)), edit.file) {
                (false, file) => written.extend(file),
                (true, file) => {
                    remarks.push(format!(
                        "another call changed {} meanwhile, so this one's change to it was not made",
                        edit.path
                    ));
                    let name = edit.path.rsplit('/').next().unwrap_or_default().to_owned();
                    clashing.extend(file.map(|file| File { name, ..file }));
                }
            }
        }
        if !written.is_empty() || !removed.is_empty() {
            self.emit(Kind::Changed(Changed {
                node: id,
                written: written.clone(),
                removed: removed.into_iter().collect(),
            }));
        }
        (written, clashing)
    }
}
