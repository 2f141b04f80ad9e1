//! The servers of `tests/peers/mcp`. Their packages are installed in the target folder, again when the pins change.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

pub(super) const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/mcp");

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}

fn installed(name: &str, pins: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let (wanted, record) = (fs::read(Path::new(FOLDER).join(pins)).unwrap(), folder.join("installed"));
    if fs::read(&record).ok().as_ref() != Some(&wanted) {
        install(&folder);
        fs::write(record, wanted).unwrap();
    }
    folder
}

pub(super) fn python() -> String {
    let folder = installed("mcp-python", "requirements.txt", |folder| {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(folder));
        let install = ["install", "--quiet", "--no-compile", "-r", "requirements.txt"];
        run(Command::new(folder.join("bin/pip")).args(install).current_dir(FOLDER));
    });
    folder.join("bin/python").display().to_string()
}

pub(super) fn node_modules() -> String {
    let folder = installed("mcp-node", "package-lock.json", |folder| {
        for file in ["package.json", "package-lock.json"] {
            fs::copy(Path::new(FOLDER).join(file), folder.join(file)).unwrap();
        }
        run(Command::new("npm").args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]).current_dir(folder));
    });
    folder.join("node_modules").display().to_string()
}

pub(super) fn desk() -> Vec<String> {
    vec![python(), format!("{FOLDER}/desk.py")]
}

pub(super) fn unruly() -> Vec<String> {
    vec!["python3".to_owned(), format!("{FOLDER}/unruly.py")]
}

/// `transport` is `stdio` or `streamableHttp`.
pub(super) fn everything(transport: &str) -> Vec<String> {
    let script = format!("{}/@modelcontextprotocol/server-everything/dist/index.js", node_modules());
    vec!["node".to_owned(), script, transport.to_owned()]
}
