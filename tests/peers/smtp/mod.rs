//! A real SMTP server, aiosmtpd, for the workers' tests and the end-to-end ones.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

const PINS: &str = include_str!("requirements.txt");

pub(crate) struct Smtp {
    process: Child,
    folder: TempDir,
    port: u16,
}

/// From a virtual environment in the target folder, made again when the pins change.
fn python() -> PathBuf {
    let folder = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("smtp-server");
    let lock = fs::File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if fs::read_to_string(folder.join("pins")).ok().as_deref() != Some(PINS) {
        let run = |command: &mut Command| assert!(command.status().unwrap().success(), "{command:?} failed");
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&folder));
        run(Command::new(folder.join("bin/pip")).args(["install", "--quiet", "--no-compile"]).args(PINS.lines()));
        fs::write(folder.join("pins"), PINS).unwrap();
    }
    folder.join("bin/python")
}

impl Smtp {
    pub(crate) fn start(tls: &str, password: &str) -> Self {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new(python()));
        command.args(["-c", include_str!("server.py")]).arg(folder.path()).args([tls, password]);
        let log = folder.path().join("log");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(fs::File::create(&log).unwrap());
        let (mut process, mut port) = (command.spawn().unwrap(), String::new());
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut port).unwrap();
        let port = port.trim().parse().unwrap_or_else(|_| panic!("{}", fs::read_to_string(log).unwrap()));
        Self { process, folder, port }
    }

    /// The keys `server` and `ca_file` of a `mail` tool.
    pub(crate) fn settings(&self) -> String {
        format!("server = '127.0.0.1:{}', ca_file = '{}'", self.port, self.folder.path().join("ca.pem").display())
    }

    /// As Python's own parser reads them.
    pub(crate) fn mails(&self) -> Vec<Value> {
        let lines = fs::read_to_string(self.folder.path().join("mails.jsonl")).unwrap_or_default();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Drop for Smtp {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}
