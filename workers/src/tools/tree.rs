//! Walks and reads what is beneath a folder that others write to. No walk follows a link.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use muster_proto::limits::MAX_VALUE_BYTES;
use rustix::fs::OFlags;

/// Well over a workspace's longest path, and under the system's.
const LONGEST_PATH_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    File,
    Folder,
    /// A link, a pipe, a socket or a device.
    Other,
}

pub(super) struct Entry {
    /// From the top of the walk's [`Dir`].
    pub(super) path: PathBuf,
    pub(super) kind: Kind,
    pub(super) size: u64,
    pub(super) mode: u32,
}

#[derive(Default)]
pub(super) struct Tree {
    /// In the order of their paths.
    pub(super) entries: Vec<Entry>,
    /// There were too many, or some lay too deep. Those nearest the top are there.
    pub(super) is_cut: bool,
    pub(super) unreadable: Vec<(PathBuf, io::Error)>,
}

/// `enters` is asked before each folder beneath `start`.
pub(super) fn walk(dir: &Dir, start: &Path, most: usize, enters: impl Fn(&Entry) -> bool) -> Tree {
    let (mut tree, mut folders) = (Tree::default(), VecDeque::from([start.to_owned()]));
    while let Some(folder) = folders.pop_front() {
        let mut list = || {
            for found in dir.read_dir(Path::new(".").join(&folder))? {
                let found = found?;
                let about = match found.metadata() {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    about => about?,
                };
                let kind = match about.file_type() {
                    kind if kind.is_file() => Kind::File,
                    kind if kind.is_dir() => Kind::Folder,
                    _ => Kind::Other,
                };
                let entry = Entry { path: folder.join(found.file_name()), kind, size: about.len(), mode: about.mode() };
                if tree.entries.len() == most {
                    tree.is_cut = true;
                    folders.clear();
                    break;
                } else if entry.path.as_os_str().len() > LONGEST_PATH_BYTES {
                    tree.is_cut = true;
                } else if kind == Kind::Folder && enters(&entry) {
                    folders.push_back(entry.path.clone());
                }
                tree.entries.push(entry);
            }
            io::Result::Ok(())
        };
        match list() {
            Err(error) if error.kind() != io::ErrorKind::NotFound => tree.unreadable.push((folder, error)),
            _ => {}
        }
    }
    tree.entries.sort_by(|a, b| a.path.cmp(&b.path));
    tree
}

/// Only a regular file is read, and a pipe is not waited for.
pub(super) fn read(dir: &Dir, path: &Path) -> io::Result<Vec<u8>> {
    let file = dir.open_with(path, OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32))?;
    let about = file.metadata()?;
    if about.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    } else if !about.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    } else if about.len() > MAX_VALUE_BYTES as u64 {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", MAX_VALUE_BYTES >> 20)));
    }
    let mut content = Vec::with_capacity(about.len() as usize);
    file.take(about.len()).read_to_end(&mut content)?;
    Ok(content)
}
