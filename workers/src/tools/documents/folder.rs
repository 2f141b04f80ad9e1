//! Lists and reads the files of a folder, through a handle that no path or link can leave.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use muster_proto::Failure;
use rustix::fs::OFlags;

use super::formats::{Format, MAX_BYTES, Reading};

const MAX_FILES: usize = 100_000;
const MAX_DEPTH: usize = 32;
/// File times move in steps, so a file this fresh can change again and keep its stamp.
const CLOCK_STEP: Duration = Duration::from_millis(20);

pub(super) struct Folder(Dir);

pub(super) struct File {
    /// As results show it.
    pub(super) path: String,
    /// Or why it is not to be read.
    pub(super) stamp: Result<Stamp, String>,
    real_path: PathBuf,
}

/// It changes with the file, even for a program that sets the time of modification back.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    pub(super) bytes: u64,
    inode: u64,
    modified: (i64, i64),
    changed: Duration,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Result<Self, String> {
        if !metadata.is_file() {
            return Err("it is not a regular file, and a link to a folder is not followed".to_owned());
        }
        Ok(Self {
            bytes: metadata.len(),
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32),
        })
    }

    fn is_settled(&self) -> bool {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().abs_diff(self.changed) > CLOCK_STEP
    }
}

impl Folder {
    pub(super) fn open(path: &Path) -> Result<Self, Failure> {
        let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority());
        dir.map(Self).map_err(|error| Failure::permanent(format!("cannot read the folder {}: {error}", path.display())))
    }

    /// All but what is hidden, in the order of their paths.
    pub(super) fn list(&self) -> Result<Vec<File>, Failure> {
        let mut files = Vec::new();
        self.walk(&self.0, Path::new(""), &mut files)
            .map_err(|error| Failure::permanent(format!("cannot list the documents: {error}")))?;
        if files.len() > MAX_FILES {
            return Err(Failure::permanent(format!("the folder of documents may have {MAX_FILES} files at most")));
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    fn walk(&self, dir: &Dir, place: &Path, files: &mut Vec<File>) -> io::Result<()> {
        for entry in dir.entries()? {
            let entry = entry?;
            let name = entry.file_name();
            if name.as_encoded_bytes().starts_with(b".") {
                continue;
            } else if files.len() > MAX_FILES {
                break;
            }
            let real_path = place.join(name);
            let stamp = match entry.metadata() {
                Ok(found) if found.is_dir() && real_path.iter().count() > MAX_DEPTH => {
                    Err(format!("it is more than {MAX_DEPTH} folders deep"))
                }
                Ok(found) if found.is_dir() => {
                    match entry.open_dir().and_then(|dir| self.walk(&dir, &real_path, files)) {
                        Ok(()) => continue,
                        Err(error) => Err(error.to_string()),
                    }
                }
                Ok(found) if found.is_symlink() => match self.0.metadata(&real_path) {
                    Ok(target) => Stamp::of(&target),
                    Err(_) => Err("it is a link that is broken, is absolute, or leads out of the folder".to_owned()),
                },
                Ok(found) => Stamp::of(&found),
                Err(error) => Err(error.to_string()),
            };
            files.push(File { path: real_path.to_string_lossy().into_owned(), stamp, real_path });
        }
        Ok(())
    }

    /// The stamp is left out if the file must be read again although it keeps that stamp.
    pub(super) fn read(&self, file: &File) -> (Option<Stamp>, Reading) {
        let stamp = match &file.stamp {
            Ok(stamp) => *stamp,
            Err(problem) => return (None, Reading::failed(problem)),
        };
        let lasting = Some(stamp).filter(Stamp::is_settled);
        let Some(format) = Format::of(&file.real_path) else {
            return (lasting, Reading::failed("its name does not end as that of text, Markdown, HTML or PDF does"));
        };
        if stamp.bytes > MAX_BYTES as u64 {
            return (lasting, Reading::failed(format!("it is over the limit of {} MiB", MAX_BYTES >> 20)));
        }
        match self.content(&file.real_path) {
            Ok(content) => (lasting, format.read(&content)),
            Err(error) => (None, Reading::failed(error)),
        }
    }

    fn content(&self, path: &Path) -> io::Result<Vec<u8>> {
        // It may have become a pipe since it was listed.
        let file =
            self.0.open_with(path, OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32))?;
        let mut content = Vec::new();
        file.take(MAX_BYTES as u64).read_to_end(&mut content).map(|_| content)
    }
}
