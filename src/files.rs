//! Reads what the user attaches, and saves what a goal produces.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use muster_proto::api::Goal;
use muster_proto::limits::{MAX_VALUE_BYTES, is_file_path};

use crate::client::Client;
use crate::terminal::screen::{Tone, say};

pub(crate) fn read_value(source: impl Read) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    source.take(MAX_VALUE_BYTES as u64 + 1).read_to_end(&mut content)?;
    match content.len() {
        ..=MAX_VALUE_BYTES => Ok(content),
        _ => Err(io::Error::other(format!("it is larger than {} MiB", MAX_VALUE_BYTES >> 20))),
    }
}

pub(crate) async fn save_produced(client: &Client, goal: &Goal, folder: &Path) -> Result<()> {
    for file in goal.files.iter().filter(|file| file.produced) {
        ensure!(is_file_path(&file.name), "The server gave a file a name that is not safe to save.");
        let (content, wanted) = (client.file(&goal.id, &file.name).await?, folder.join(&file.name));
        let path = save(folder, &file.name, &content).with_context(|| format!("Cannot save {}", wanted.display()))?;
        let clash = if path == wanted { String::new() } else { format!(", as {} is another file", wanted.display()) };
        say(Tone::Plain, &format!("Saved {}{clash}.", path.display()));
    }
    Ok(())
}

/// The folder in which the file `name` belongs. A goal chose that name, so no link below `top` is followed.
fn make_folders(top: &Path, name: &str) -> io::Result<PathBuf> {
    std::fs::create_dir_all(top)?;
    let mut folder = top.to_owned();
    for part in Path::new(name).parent().into_iter().flatten() {
        folder.push(part);
        match folder.symlink_metadata() {
            Ok(there) if there.is_dir() => {}
            Ok(_) => return Err(io::Error::other(format!("{} is a file or a link, not a folder", folder.display()))),
            Err(_) => std::fs::create_dir(&folder)?,
        }
    }
    Ok(folder)
}

/// Saves under `name`, or beside it with a number if another file is there.
fn save(top: &Path, name: &str, content: &[u8]) -> io::Result<PathBuf> {
    let (folder, wanted) = (make_folders(top, name)?, top.join(name));
    let mut staged = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
    staged.write_all(content)?;
    let (mut path, mut number) = (wanted.clone(), 1);
    loop {
        match staged.persist_noclobber(&path) {
            Ok(_) => return Ok(path),
            Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => staged = failed.file,
            Err(failed) => return Err(failed.error),
        }
        let is_as_long = path.metadata().is_ok_and(|there| there.is_file() && there.len() == content.len() as u64);
        if is_as_long && std::fs::read(&path).is_ok_and(|there| there == content) {
            return Ok(path);
        }
        number += 1;
        path = wanted.with_extension(number.to_string()).with_added_extension(wanted.extension().unwrap_or_default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_never_overwritten_nor_saved_twice() {
        let folder = tempfile::tempdir().unwrap();
        let saved = |name: &str, content: &str| {
            let path = save(folder.path(), name, content.as_bytes()).unwrap();
            assert_eq!(std::fs::read_to_string(&path).unwrap(), content);
            path.file_name().unwrap().to_str().unwrap().to_owned()
        };
        let names = ["a", "b", "a", "c", "b"].map(|content| saved("r.csv", content));
        assert_eq!(names, ["r.csv", "r.2.csv", "r.csv", "r.3.csv", "r.2.csv"]);
        assert_eq!([saved("notes", "a"), saved("notes", "b")], ["notes", "notes.2"]);
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 5);
    }

    #[test]
    fn folders_are_made_and_no_link_is_followed() {
        let (folder, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        assert_eq!(save(folder.path(), "a/b/c.txt", b"c").unwrap(), folder.path().join("a/b/c.txt"));
        std::os::unix::fs::symlink(elsewhere.path(), folder.path().join("a/link")).unwrap();
        std::os::unix::fs::symlink(elsewhere.path().join("new"), folder.path().join("a/dangling")).unwrap();
        assert!(save(folder.path(), "a/link/d/e", b"e").unwrap_err().to_string().contains("not a folder"));
        assert_eq!(save(folder.path(), "a/dangling", b"e").unwrap(), folder.path().join("a/dangling.2"));
        assert_eq!(std::fs::read_dir(elsewhere.path()).unwrap().count(), 0);
    }
}
