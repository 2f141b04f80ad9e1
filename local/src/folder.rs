//! The data folder: private, ignored by git, with its secrets and locks.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use crate::error::{LocalError, cannot};

pub(crate) const NATS_FOLDER: &str = "nats";
const TOKEN_FILE: &str = "token";

/// Makes the data folder, with mode 0700 and a `.gitignore` that covers all of it.
///
/// A folder that already holds the user's own files keeps its mode, and git is told of Muster's files only.
pub fn prepare_data_dir(data_dir: &Path) -> Result<(), LocalError> {
    make_private_dir(data_dir)?;
    claim(data_dir).map_err(cannot("set up the data folder", data_dir))
}

fn claim(data_dir: &Path) -> io::Result<()> {
    let folder = File::open(data_dir)?;
    // Only against a process that does the same just now. Some network file systems cannot lock a folder.
    let _ = folder.lock();
    let ignore_file = data_dir.join(".gitignore");
    let ignored = read_if_present(&ignore_file)?.unwrap_or_default();
    let lists = |pattern: &str| ignored.lines().any(|line| line == pattern);
    let (nats, token) = (format!("/{NATS_FOLDER}/"), format!("/{TOKEN_FILE}"));
    if lists("*") || (lists(&nats) && lists(&token)) {
        return Ok(());
    }
    let patterns = if data_dir.ends_with(".muster") || fs::read_dir(data_dir)?.next().is_none() {
        match folder.set_permissions(Permissions::from_mode(0o700)) {
            // A mounted volume may belong to someone else. What Muster puts in it is private all the same.
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
            _ => "*".to_owned(),
        }
    } else {
        format!("{nats}\n{token}")
    };
    let gap = if ignored.is_empty() || ignored.ends_with('\n') { "" } else { "\n" };
    File::options().create(true).append(true).open(ignore_file)?.write_all(format!("{gap}{patterns}\n").as_bytes())
}

/// The token of the HTTP API. The first caller makes it, and all callers get the same one.
pub fn api_token(data_dir: &Path) -> Result<String, LocalError> {
    prepare_data_dir(data_dir)?;
    secret(data_dir, TOKEN_FILE)
}

/// Reads the secret in `folder/name`, making it first if there is none.
pub(crate) fn secret(folder: &Path, name: &str) -> Result<String, LocalError> {
    let path = folder.join(name);
    if !path.exists() {
        let made = staged(folder, &hex::encode(rand::random::<[u8; 24]>())).and_then(|file| {
            file.as_file().sync_all()?;
            Ok(file.persist_noclobber(&path)?)
        });
        match made {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(cannot("write", &path)(error)),
            _ => {}
        }
    }
    let text = fs::read_to_string(&path).map_err(cannot("read", &path))?;
    let word = text.trim();
    if word.is_empty() || !word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_') {
        return Err(LocalError::BadSecret(path));
    }
    Ok(word.to_owned())
}

/// Replaces `folder/name`, with mode 0600. A reader sees the old content or the new.
pub(crate) fn write_private(folder: &Path, name: &str, content: &str) -> Result<(), LocalError> {
    let path = folder.join(name);
    staged(folder, content).and_then(|file| Ok(file.persist(&path)?)).map(drop).map_err(cannot("write", &path))
}

fn staged(folder: &Path, content: &str) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{content}")?;
    Ok(file)
}

fn read_if_present(path: &Path) -> io::Result<Option<String>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => Ok(Some(String::from_utf8_lossy(&other?).into_owned())),
    }
}

pub(crate) fn make_private_dir(path: &Path) -> Result<(), LocalError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(cannot("make the folder", path))
}

/// Opens `path` for writing, empty and with mode 0600.
pub(crate) fn create_private(path: &Path) -> Result<File, LocalError> {
    File::options().create(true).write(true).truncate(true).mode(0o600).open(path).map_err(cannot("open", path))
}

/// Takes the lock on `path`, unless it is held. It lasts until every process that has the file open closes it.
pub(crate) fn try_lock(path: &Path) -> Result<Option<File>, LocalError> {
    let file = create_private(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(cannot("lock", path)(cause)),
    }
}
