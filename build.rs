//! Lists the files of `examples/`, which are built in.

use std::fmt::Write;
use std::path::{Path, PathBuf};

/// What running an example in its own folder leaves there.
const LEFT_BEHIND: [&str; 5] = ["__pycache__", "jobs", "outbox", "payments.jsonl", "refunded"];

fn list(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        match entry.file_name().to_string_lossy() {
            name if name.starts_with('.') || LEFT_BEHIND.contains(&&*name) => {}
            _ if entry.file_type()?.is_dir() => list(&entry.path(), files)?,
            _ => files.push(entry.path()),
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=examples");
    let (root, mut files, mut rows) = (std::path::absolute("examples")?, Vec::new(), String::new());
    list(&root, &mut files)?;
    files.sort();
    for file in files {
        writeln!(rows, "({:?}, include_bytes!({file:?})),", file.strip_prefix(&root)?)?;
    }
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("examples.rs"), format!("&[{rows}]"))?)
}
