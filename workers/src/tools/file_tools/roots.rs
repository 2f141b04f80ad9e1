//! Folders on the worker's disk. Every path is opened through its root's [`Dir`], which no link can leave.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use muster_config::FilesSettings;
use muster_proto::{Attachment, ToolOutput};

use super::{Answer, Listing, Place, is_folder};
use crate::tools::files::safe_name;
use crate::tools::tree::{self, Kind};

const MOST_ENTRIES: usize = 200_000;

pub(super) struct Roots<'a>(pub(super) &'a FilesSettings);

impl Roots<'_> {
    /// The root that `path` is in, and the rest of the path.
    fn open<'p>(&self, path: &'p str) -> Answer<(Dir, &'p Path)> {
        let roots = &self.0.roots;
        let (name, rest) = path.split_once('/').unwrap_or((path, ""));
        let (root, rest) = if roots.len() == 1 { (roots.first(), path) } else { (roots.get_key_value(name), rest) };
        let (name, root) = root.ok_or_else(|| format!("A path begins with one of {}.", self.0.names()))?;
        let dir = Dir::open_ambient_dir(root, cap_std::ambient_authority());
        Ok((dir.map_err(|error| format!("The folder `{name}` cannot be opened: {error}."))?, Path::new(rest)))
    }
}

impl Place for Roots<'_> {
    fn read(&self, path: &str) -> Answer<Option<Bytes>> {
        let (dir, rest) = self.open(path)?;
        read(&dir, rest).map_err(|error| explain(path, "read", &error))
    }

    fn list(&self, path: &str) -> Answer<Listing> {
        if path.is_empty() && self.0.roots.len() > 1 {
            let mut all = Listing::default();
            for name in self.0.roots.keys() {
                let Listing { entries, gaps } = self.list(name)?;
                all.entries.extend([(format!("{name}/"), None)].into_iter().chain(entries));
                all.gaps.extend(gaps);
            }
            return Ok(all);
        }
        let (dir, rest) = self.open(path)?;
        let about = dir.metadata(Path::new(".").join(rest)).map_err(|error| explain(path, "listed", &error))?;
        if !about.is_dir() {
            let entries = vec![(path.to_owned(), about.is_file().then_some(about.len()))];
            return Ok(Listing { entries, gaps: Vec::new() });
        }
        let tree = tree::walk(&dir, rest, MOST_ENTRIES, |folder| !folder.path.ends_with(".git"));
        let shown = |found: &Path| {
            let whole: PathBuf = Path::new(path).join(found.strip_prefix(rest).unwrap_or(found));
            whole.to_string_lossy().replace(char::is_control, "\u{fffd}")
        };
        let entries = tree.entries.iter().map(|entry| match entry.kind {
            Kind::File => (shown(&entry.path), Some(entry.size)),
            Kind::Folder => (shown(&entry.path) + "/", None),
            Kind::Other => (shown(&entry.path), None),
        });
        let cut = tree.is_cut.then(|| format!("the deepest folders, past {MOST_ENTRIES} entries"));
        let gaps = cut.into_iter().chain(tree.unreadable.iter().map(|(folder, _)| shown(folder)));
        Ok(Listing { entries: entries.collect(), gaps: gaps.collect() })
    }

    fn change(&self, path: &str, change: &mut dyn FnMut(Option<Bytes>) -> Answer<Vec<u8>>) -> Answer {
        let (dir, rest) = self.open(path)?;
        let failed = |error| explain(path, "written", &error);
        // Calls take turns, also those of other workers, so that parallel edits lose nothing.
        let turn = dir.open(".").map_err(failed)?.into_std();
        // NFS locks no folders, and should still be written to.
        let _ = turn.lock();
        let content = change(read(&dir, rest).map_err(failed)?)?;
        replace(&dir, rest, &content).map_err(failed)?;
        Ok(ToolOutput::default())
    }

    fn show(&self, path: &str, image: Bytes) -> ToolOutput {
        ToolOutput { files: vec![Attachment { name: safe_name(path), content: image }], ..ToolOutput::default() }
    }
}

fn read(dir: &Dir, path: &Path) -> io::Result<Option<Bytes>> {
    match tree::read(dir, &Path::new(".").join(path)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(|content| Some(content.into())),
    }
}

/// A reader sees all of the old content or all of the new, also after a crash.
fn replace(dir: &Dir, path: &Path, content: &[u8]) -> io::Result<()> {
    static STAGED: AtomicU64 = AtomicU64::new(0);
    // A link stays a link.
    let (path, before) = match dir.symlink_metadata(path) {
        Ok(_) => (dir.canonicalize(path)?, Some(dir.metadata(path)?)),
        Err(_) => (path.to_owned(), None),
    };
    if before.as_ref().is_some_and(|before| before.permissions().readonly()) {
        return Err(io::Error::other("it is read-only"));
    }
    let folder = Path::new(".").join(path.parent().unwrap_or(&path));
    dir.create_dir_all(&folder)?;
    let moment = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let staged = folder.join(format!(".muster-{moment}-{}", STAGED.fetch_add(1, Ordering::Relaxed)));
    let mode = if before.is_some() { 0o600 } else { 0o666 };
    let mut file = dir.open_with(&staged, OpenOptions::new().write(true).create_new(true).mode(mode))?;
    let mut fill = || {
        file.write_all(content)?;
        if let Some(before) = &before {
            // Only root can give a file away.
            let _ = std::os::unix::fs::fchown(&file, Some(before.uid()), Some(before.gid()));
            file.set_permissions(before.permissions())?;
        }
        file.sync_all()?;
        dir.rename(&staged, dir, &path)
    };
    fill().inspect_err(|_| _ = dir.remove_file(&staged))?;
    // The file is written by now, so a failure here must not read as if it were not.
    let _ = dir.open(&folder).and_then(|folder| folder.sync_all());
    Ok(())
}

fn explain(path: &str, done: &str, error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::IsADirectory => is_folder(path),
        // This is how cap-std refuses.
        ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
            format!("`{path}` leads outside, through a link.")
        }
        _ => format!("`{path}` cannot be {done}: {error}."),
    }
}
