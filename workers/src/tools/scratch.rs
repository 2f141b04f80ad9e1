//! A call's private folder: the workspace is laid out in it, and what the call made of that is read back.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, Permissions, PermissionsExt};
use muster_proto::limits::{MAX_FILES_BYTES, MAX_VALUE_BYTES, is_file_path};
use muster_proto::{Attachment, Failure, FileChange, WorkspaceFile};

use super::tree::{self, Entry, Kind, Tree};
use super::{QUOTED_BYTES, files, too_large, uncertain};
use crate::secrets::Redactor;

pub(super) const WORKSPACE: &str = "workspace";
const MOST_FILES: usize = 10_000;
/// Files and folders, beyond those of the workspace as it was.
const MOST_NEW_ENTRIES: usize = 50_000;
const OWNERS_RIGHTS: u32 = 0o700;

pub(super) struct Scratch {
    /// Empty once it is removed.
    path: PathBuf,
    dir: Dir,
}

impl Scratch {
    /// `fill` puts into it what the call needs.
    pub(super) fn new(folders: &[&str], fill: impl FnOnce(&Self) -> io::Result<()>) -> Result<Self, Failure> {
        let make = || {
            let private = std::os::unix::fs::PermissionsExt::from_mode(OWNERS_RIGHTS);
            let folder = tempfile::Builder::new().prefix("muster-call-").permissions(private).tempdir()?;
            let dir = Dir::open_ambient_dir(folder.path(), cap_std::ambient_authority())?;
            let scratch = Self { path: folder.keep(), dir };
            folders.iter().try_for_each(|folder| scratch.dir.create_dir(folder))?;
            fill(&scratch).map(|()| scratch)
        };
        make().map_err(|error| Failure::permanent(format!("could not set up the call's files: {error}")))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn put(&self, folder: &str, name: &str, content: &[u8]) -> io::Result<()> {
        if !is_file_path(name) {
            return Err(io::Error::other(format!("{name:?} is not a file's path")));
        }
        let path = Path::new(folder).join(name);
        self.dir.create_dir_all(path.parent().unwrap_or(&path))?;
        self.dir.open_with(path, OpenOptions::new().write(true).create_new(true))?.write_all(content)
    }

    pub(super) fn lay_out(&self, workspace: &[WorkspaceFile]) -> io::Result<()> {
        workspace.iter().try_for_each(|file| self.put(WORKSPACE, &file.path, &file.content))
    }

    /// A folder that the call has locked is opened again, so that it hides nothing.
    pub(super) fn walk(&self, folder: &str, most: usize) -> Tree {
        tree::walk(&self.dir, Path::new(folder), most, |entry| {
            self.unlock(entry);
            true
        })
    }

    fn unlock(&self, entry: &Entry) {
        let needed = if entry.kind == Kind::Folder { OWNERS_RIGHTS } else { 0o400 };
        if entry.mode & needed != needed {
            // If this fails, so does the reading.
            let _ = self.dir.set_permissions(&entry.path, Permissions::from_mode(entry.mode | needed));
        }
    }

    /// As dropping it does, but at once.
    pub(super) fn remove(mut self) {
        remove(&std::mem::take(&mut self.path));
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.path);
        if !path.as_os_str().is_empty() {
            let _ = std::thread::Builder::new().spawn(move || remove(&path));
        }
    }
}

/// Moves each folder to the top before it empties it: `remove_dir_all` recurses, and a call can nest folders deeply
/// enough to overflow the worker's stack.
fn remove(path: &Path) {
    let mut moved = 0_u64;
    let mut flatten = || {
        let top = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
        let mut folders = vec![".".to_owned()];
        while let Some(name) = folders.pop() {
            let folder = top.open_dir(&name)?;
            for entry in folder.entries()?.collect::<io::Result<Vec<_>>>()? {
                if !entry.file_type()?.is_dir() {
                    entry.remove_file()?;
                    continue;
                }
                moved += 1;
                folders.push(format!(".removed-{moved}"));
                folder.set_permissions(entry.file_name(), Permissions::from_mode(OWNERS_RIGHTS))?;
                folder.rename(entry.file_name(), &top, format!(".removed-{moved}"))?;
            }
            if name != "." {
                top.remove_dir(name)?;
            }
        }
        std::fs::remove_dir(path)
    };
    // A process that is still dying may write once more.
    if let Err(error) = flatten().or_else(|_| if path.exists() { flatten() } else { Ok(()) }) {
        tracing::warn!("could not remove {}: {error}", path.display());
    }
}

/// Reads what a call has left, within the limits of one call.
pub(super) struct Harvest<'a> {
    scratch: &'a Scratch,
    redactor: &'a Redactor,
    files: usize,
    bytes: usize,
    passed_over: Vec<String>,
}

impl<'a> Harvest<'a> {
    pub(super) fn new(scratch: &'a Scratch, redactor: &'a Redactor) -> Self {
        Self { scratch, redactor, files: 0, bytes: 0, passed_over: Vec::new() }
    }

    /// The files that lie directly in `folder`.
    pub(super) fn attachments(&mut self, folder: &str) -> Result<Vec<Attachment>, Failure> {
        let walk = || tree::walk(&self.scratch.dir, Path::new(folder), MOST_FILES, |_| false);
        let mut attachments = Vec::new();
        for entry in self.entries(folder, walk)? {
            let name = files::safe_name(&self.name_of(&entry, folder));
            if entry.kind == Kind::File {
                let content = self.read(&entry, &name)?;
                attachments.push(Attachment { name, content: self.take(content)? });
            } else {
                self.passed_over.push(name);
            }
        }
        Ok(attachments)
    }

    /// How the workspace differs from `before`.
    pub(super) fn changes(&mut self, before: &[WorkspaceFile]) -> Result<Vec<FileChange>, Failure> {
        let mut gone: BTreeMap<&Path, _> = before.iter().map(|file| (Path::new(&file.path), file)).collect();
        let walk = || self.scratch.walk(WORKSPACE, most_entries(before));
        let mut changes = Vec::new();
        for entry in self.entries(WORKSPACE, walk)?.iter().filter(|entry| entry.kind != Kind::Folder) {
            let relative = entry.path.strip_prefix(WORKSPACE).unwrap_or(&entry.path);
            let base = (entry.kind == Kind::File).then(|| gone.remove(relative)).flatten();
            let path = base.map_or_else(|| self.name_of(entry, WORKSPACE), |base| base.path.clone());
            if entry.kind != Kind::File || relative.to_str().is_none() || !is_file_path(&path) {
                self.passed_over.push(path.escape_debug().to_string());
                continue;
            }
            let content = self.read(entry, &path)?;
            if base.is_none_or(|base| base.content != content) {
                let base_hash = base.map(|base| base.hash.clone()).unwrap_or_default();
                changes.push(FileChange { path, base_hash, content: Some(self.take(content)?) });
            }
        }
        let removal =
            |file: &WorkspaceFile| FileChange { path: file.path.clone(), base_hash: file.hash.clone(), content: None };
        changes.extend(gone.into_values().map(removal));
        Ok(changes)
    }

    /// For the end of the result. Empty if nothing was left out.
    pub(super) fn note(&self) -> String {
        if self.passed_over.is_empty() {
            return String::new();
        }
        let names = muster_agent::text::excerpt(&self.passed_over.join(", "), QUOTED_BYTES);
        format!("\n[Not handed back, as only regular files with valid names are: {names}]")
    }

    fn entries(&self, folder: &str, walk: impl FnOnce() -> Tree) -> Result<Vec<Entry>, Failure> {
        // A link in the folder's place is not followed either.
        if !self.scratch.dir.symlink_metadata(folder).is_ok_and(|about| about.is_dir()) {
            return Ok(Vec::new());
        }
        match walk() {
            Tree { is_cut: true, .. } => Err(uncertain("the tool ran, but it left too many files, or too deep")),
            Tree { unreadable: faults, .. } if !faults.is_empty() => Err(unreadable(&faults[0].1)),
            tree => Ok(tree.entries),
        }
    }

    fn name_of(&self, entry: &Entry, folder: &str) -> String {
        self.redactor.text(entry.path.strip_prefix(folder).unwrap_or(&entry.path).as_os_str().as_bytes())
    }

    fn read(&self, entry: &Entry, name: &str) -> Result<Vec<u8>, Failure> {
        if entry.size > MAX_VALUE_BYTES as u64 {
            return Err(too_large(&format!("its file {name}"), MAX_VALUE_BYTES));
        }
        self.scratch.unlock(entry);
        tree::read(&self.scratch.dir, &entry.path).map_err(|error| unreadable(&error))
    }

    fn take(&mut self, content: Vec<u8>) -> Result<bytes::Bytes, Failure> {
        let content = self.redactor.bytes(content);
        (self.files, self.bytes) = (self.files + 1, self.bytes + content.len());
        if self.files > MOST_FILES {
            Err(uncertain(format!("the tool ran, but it wrote more than {MOST_FILES} files")))
        } else if content.len() > MAX_VALUE_BYTES {
            Err(too_large("a file with its secrets redacted", MAX_VALUE_BYTES))
        } else if self.bytes > MAX_FILES_BYTES {
            Err(too_large("the sum of its files", MAX_FILES_BYTES))
        } else {
            Ok(content.into())
        }
    }
}

/// How many files and folders a call on this workspace may leave.
pub(super) fn most_entries(workspace: &[WorkspaceFile]) -> usize {
    MOST_NEW_ENTRIES + workspace.iter().map(|file| file.path.split('/').count()).sum::<usize>()
}

fn unreadable(error: &io::Error) -> Failure {
    uncertain(format!("the tool ran, but its files could not be read: {error}"))
}
