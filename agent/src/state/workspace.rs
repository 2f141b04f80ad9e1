//! A goal's files. A call may replace one, and a handle then names the version of the time when its own call began:
//! so an approval covers a file's content too.

use muster_proto::{Changed, File};

use super::{Goal, NodeId};

impl Goal {
    pub fn file(&self, name: &str) -> Option<&File> {
        self.files.get(name).map(|(file, _)| file)
    }

    /// Every version of every file.
    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.workspace().chain(self.superseded.values().flatten().filter_map(|(_, file)| file.as_ref()))
    }

    pub(crate) fn workspace(&self) -> impl Iterator<Item = &File> {
        self.files.values().map(|(file, _)| file)
    }

    pub(crate) fn file_for(&self, call: NodeId, name: &str) -> Option<&File> {
        let versions = self.superseded.get(name).map_or(&[][..], Vec::as_slice);
        let first_since = versions.partition_point(|(event, _)| *event <= self.node(call).started_at_event);
        versions.get(first_since).map_or_else(|| self.file(name), |(_, before)| before.as_ref())
    }

    /// Whether a file has ever had this path, or one lies beneath it.
    pub(crate) fn was_taken(&self, name: &str) -> bool {
        self.superseded.contains_key(name) || self.beneath(name).next().is_some()
    }

    /// The paths of the files in a folder, at any depth.
    pub(crate) fn beneath(&self, folder: &str) -> impl Iterator<Item = &String> {
        let paths = self.superseded.range(format!("{folder}/")..format!("{folder}0")).map(|(path, _)| path);
        paths.filter(|path| self.files.contains_key(*path))
    }

    /// These are new, or are only being passed up to the agent above.
    pub(super) fn add_files(&mut self, files: &[File], maker: Option<NodeId>) {
        for file in files {
            if !self.superseded.contains_key(&file.name) {
                // A call that began before now cannot name it.
                self.superseded.insert(file.name.clone(), vec![(self.events, None)]);
                self.files.insert(file.name.clone(), (file.clone(), maker));
            }
            if let Some(maker) = maker {
                self.each_agent(maker, |goal, agent| _ = goal.agent_mut(agent).files.insert(file.name.clone()));
            }
        }
    }

    pub(super) fn change_files(&mut self, changed: &Changed) {
        for path in changed.removed.iter().chain(changed.written.iter().map(|file| &file.name)) {
            let before = self.file(path).cloned();
            self.superseded.entry(path.clone()).or_default().push((self.events, before));
        }
        if !changed.removed.is_empty() {
            let removed: std::collections::BTreeSet<_> = changed.removed.iter().collect();
            self.files.retain(|name, _| !removed.contains(name));
        }
        self.files.extend(changed.written.iter().map(|file| (file.name.clone(), (file.clone(), Some(changed.node)))));
    }
}
