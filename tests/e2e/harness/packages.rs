//! Packages that the tests install in the target folder, again when what they are made from changes.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers");

/// Gives its output.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn installed(name: &str, sources: &[PathBuf], install: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let (wanted, record): (Vec<u8>, _) =
        (sources.iter().flat_map(fs::read).flatten().collect(), folder.join("installed"));
    if fs::read(&record).ok().as_ref() != Some(&wanted) {
        install(&folder);
        fs::write(record, wanted).unwrap();
    }
    folder
}

/// A Python with the packages that `tests/peers/PEER/requirements.txt` names.
pub(crate) fn python_of(peer: &str) -> PathBuf {
    let pins = [Path::new(PEERS).join(peer).join("requirements.txt")];
    let folder = installed(&format!("{peer}-python"), &pins, |folder| {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(folder));
        run(Command::new(folder.join("bin/pip")).args(["install", "--quiet", "--no-compile", "-r"]).args(&pins));
    });
    folder.join("bin/python")
}
