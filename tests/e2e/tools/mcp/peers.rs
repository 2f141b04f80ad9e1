//! The servers of `tests/peers/mcp`. Their packages are installed in the target folder, again when the pins change.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::packages::{installed, python_of, run};

pub(super) const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/mcp");

pub(super) fn python() -> String {
    python_of("mcp").display().to_string()
}

pub(super) fn node_modules() -> String {
    let folder = installed("mcp-node", &[Path::new(FOLDER).join("package-lock.json")], |folder| {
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
