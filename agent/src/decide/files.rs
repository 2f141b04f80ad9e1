//! What becomes of the files that people and tools bring. None is lost to another of the same name.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_proto::{Changed, File, event::Kind};

use super::{Edit, Stepper};
use crate::state::NodeId;
use crate::text::excerpt;

const LONGEST_NAME_BYTES: usize = 255;
const CLASHES_NAMED_BYTES: usize = 2000;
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
                taken.map_or_else(|| !self.goal.was_taken(name), |hash| *hash == file.hash)
            };
            let numbers = (2..=NUMBERS_TRIED_IN_ORDER).chain(self.goal.files.len() + hashes.len() + 1..);
            let mut names = std::iter::once(file.name.clone()).chain(numbers.map(|n| numbered(&file.name, n)));
            file.name = names.find(is_free).unwrap_or_default();
            hashes.insert(file.name.clone(), file.hash.clone());
        }
        files
    }

    /// Whether another call has made the path differ both from how this one found it and from how it wants it.
    fn is_overtaken(&self, edit: &Edit) -> bool {
        let now = self.goal.file(&edit.path).map_or("", |file| &file.hash);
        now != edit.base_hash && now != edit.file.as_ref().map_or("", |file| &file.hash)
    }

    /// Gives the files that the call has written, and those that clash: these are kept beside the others, and the
    /// model is told. A file that is written as it already is joins the result, and is not changed.
    pub(super) fn take_edits(
        &mut self,
        id: NodeId,
        edits: Vec<Edit>,
        remarks: &mut Vec<String>,
    ) -> (Vec<File>, Vec<File>) {
        // In order, so that a file comes before any that would need a folder in its place.
        let edits: BTreeMap<String, Edit> = edits.into_iter().map(|edit| (edit.path.clone(), edit)).collect();
        let removals = edits.values().filter(|edit| edit.file.is_none() && !self.is_overtaken(edit));
        let removed: BTreeSet<String> = removals.map(|edit| edit.path.clone()).collect();
        let (mut made, mut clashing, mut overtaken) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (path, edit) in edits {
            let is_file =
                |path: &str| made.contains_key(path) || (self.goal.file(path).is_some() && !removed.contains(path));
            let is_blocked = || {
                path.match_indices('/').any(|(end, _)| is_file(&path[..end]))
                    || self.goal.beneath(&path).any(|inside| !removed.contains(inside))
            };
            if self.is_overtaken(&edit) || (edit.file.is_some() && is_blocked()) {
                let name = path.rsplit('/').next().unwrap_or_default().to_owned();
                clashing.extend(edit.file.map(|file| File { name, ..file }));
                overtaken.push(path);
            } else if let Some(file) = edit.file {
                made.insert(path, file);
            }
        }
        if !overtaken.is_empty() {
            let paths = excerpt(&overtaken.join(", "), CLASHES_NAMED_BYTES);
            remarks.push(format!("another call changed {paths} meanwhile, so this one's change there was not made"));
        }
        let written: Vec<File> =
            made.values().filter(|file| self.goal.file(&file.name) != Some(file)).cloned().collect();
        if !written.is_empty() || !removed.is_empty() {
            self.emit(Kind::Changed(Changed { node: id, written, removed: removed.into_iter().collect() }));
        }
        (made.into_values().collect(), clashing)
    }
}
