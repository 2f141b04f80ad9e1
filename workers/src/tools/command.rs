//! `command` tools: the arguments are JSON on stdin, and stdout is the result.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use muster_config::CommandSettings;
use muster_proto::limits::{MAX_FILES_BYTES, MAX_VALUE_BYTES, is_file_name};
use muster_proto::{Attachment, Failure, ToolOutput, ToolWork};
use serde_json::Value;
use tempfile::TempDir;
use tokio::task::spawn_blocking;

use super::process::{Printed, Process};
use super::{QUOTED_BYTES, Tool, files, too_large, uncertain, with_words};
use crate::secrets::{Redactor, Secrets};

const INPUT_FOLDER: &str = "in";
const OUTPUT_FOLDER: &str = "out";
const MAX_OUTPUT_FILES: usize = 10_000;

pub(super) struct Command {
    settings: CommandSettings,
    root: PathBuf,
    environment: Vec<(String, OsString)>,
    redactor: Arc<Redactor>,
    timeout: Duration,
}

impl Command {
    pub(super) fn new(
        settings: &CommandSettings,
        root: &Path,
        timeout: Duration,
        secrets: &Secrets<'_>,
    ) -> Result<Self, Failure> {
        let values = settings.env.iter().map(|variable| secrets.get(variable)).collect::<Result<Vec<_>, _>>()?;
        let redactor = Arc::new(Redactor::new(values.iter().map(String::as_str))?);
        let inherited =
            ["PATH", "HOME"].into_iter().filter_map(|name| Some((name.to_owned(), std::env::var_os(name)?)));
        let environment = inherited.chain(settings.env.iter().cloned().zip(values.into_iter().map(OsString::from)));
        Ok(Self {
            settings: settings.clone(),
            root: root.to_owned(),
            environment: environment.collect(),
            redactor,
            timeout,
        })
    }

    fn start(&self, idempotency_key: &str, scratch: &Path) -> Result<Process, Failure> {
        let mut command = tokio::process::Command::new(&self.settings.program);
        command
            .args(&self.settings.arguments)
            .current_dir(&self.root)
            .env_clear()
            .envs(self.environment.iter().map(|(name, value)| (name, value)))
            .envs(["MUSTER_IDEMPOTENCY_KEY", "IDEMPOTENCY_KEY"].map(|name| (name, idempotency_key)))
            .env("MUSTER_OUTPUT_DIR", scratch.join(OUTPUT_FOLDER))
            .envs(muster_telemetry::current_traceparent().map(|value| ("TRACEPARENT", value)));
        Process::start(&mut command, scratch).map_err(|error| self.cannot_start(&error))
    }

    fn cannot_start(&self, error: &io::Error) -> Failure {
        let program = &self.settings.program;
        let advice = match error.kind() {
            io::ErrorKind::PermissionDenied => ". Make it executable with `chmod +x`",
            io::ErrorKind::NotFound if program.is_absolute() && program.exists() => {
                ". The file is there, so check its `#!` line, and that its lines do not end in CRLF"
            }
            io::ErrorKind::NotFound if program.as_os_str().as_bytes().contains(&b' ') => {
                ". Each word of a `command` is an item of its own"
            }
            io::ErrorKind::NotFound if self.root.join(program).exists() => {
                ". For a file of the project, start with `./`"
            }
            _ => "",
        };
        let shown = program.strip_prefix(&self.root).unwrap_or(program).display();
        Failure::permanent(format!("could not start the command `{shown}`: {error}{advice}"))
    }

    /// The end of stderr, or of stdout if that is where the command complained.
    fn last_words(&self, printed: &Printed) -> String {
        let stream = if printed.stderr.trim_ascii().is_empty() { &printed.stdout } else { &printed.stderr };
        let text = self.redactor.text(&stream[stream.len().saturating_sub(super::UNREDACTED_BYTES)..]);
        match text.ceil_char_boundary(text.len().saturating_sub(QUOTED_BYTES)) {
            0 => text,
            start => format!("…{}", &text[start..]),
        }
    }
}

#[async_trait]
impl Tool for Command {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let ToolWork { arguments, files, idempotency_key, .. } = work;
        let prepared = spawn_blocking(move || prepare(arguments, &files)).await;
        let (scratch, input) = prepared.map_err(|error| Failure::permanent(error.to_string()))??;
        let mut printed = Printed::default();
        let ended = self.start(&idempotency_key, scratch.path())?.finish(input, self.timeout, &mut printed).await;
        let failure = match ended {
            Ok(status) if status.success() => {
                let redactor = self.redactor.clone();
                let collected = spawn_blocking(move || collect(scratch.path(), printed.stdout, &redactor)).await;
                return collected.map_err(|error| uncertain(error.to_string()))?;
            }
            Ok(status) => match status.code() {
                Some(code) => Failure::permanent(format!("the command exited with status {code}")),
                None => uncertain(format!("the command was killed ({status})")),
            },
            Err(failure) => {
                // Half a result is not a complaint.
                printed.stdout.clear();
                failure
            }
        };
        Err(Failure { message: with_words(failure.message, &self.last_words(&printed)), ..failure })
    }
}

/// Makes the call's private folder, with its files in it. Gives the arguments with paths in place of handles.
fn prepare(arguments: String, attached: &[Attachment]) -> Result<(TempDir, String), Failure> {
    let make = || {
        let private = fs::Permissions::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix("muster-call-").permissions(private).tempdir()?;
        fs::create_dir(scratch.path().join(OUTPUT_FOLDER))?;
        for file in attached {
            if !is_file_name(&file.name) {
                return Err(io::Error::other(format!("{:?} is not a file name", file.name)));
            }
            let folder = scratch.path().join(INPUT_FOLDER);
            fs::create_dir_all(&folder)?;
            io::Write::write_all(&mut fs::File::create_new(folder.join(&file.name))?, &file.content)?;
        }
        Ok(scratch)
    };
    let scratch =
        make().map_err(|error| Failure::permanent(format!("could not set up the command's files: {error}")))?;
    let input = files::replace_handles(arguments, attached, |file, json| {
        let path = scratch.path().join(INPUT_FOLDER).join(&file.name);
        json.push_str(&Value::from(path.to_string_lossy()).to_string());
    })?;
    // The line end lets a script take the arguments with `read`.
    Ok((scratch, input + "\n"))
}

fn collect(scratch: &Path, stdout: Vec<u8>, redactor: &Redactor) -> Result<ToolOutput, Failure> {
    let unreadable = |error: io::Error| uncertain(format!("the tool ran, but its files could not be read: {error}"));
    let listing = match fs::read_dir(scratch.join(OUTPUT_FOLDER)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        listing => listing.and_then(|listing| listing.take(MAX_OUTPUT_FILES + 1).collect()),
    };
    let mut entries: Vec<fs::DirEntry> = listing.map_err(unreadable)?;
    if entries.len() > MAX_OUTPUT_FILES {
        return Err(uncertain(format!("the tool ran, but it wrote more than {MAX_OUTPUT_FILES} files")));
    }
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    let (mut produced, mut passed_over, mut total) = (Vec::new(), Vec::new(), 0);
    for entry in entries {
        let name = files::safe_name(&redactor.text(entry.file_name().as_bytes()));
        if !entry.file_type().map_err(unreadable)?.is_file() {
            passed_over.push(name);
            continue;
        }
        let size = entry.metadata().map_err(unreadable)?.len();
        total += size;
        if size > MAX_VALUE_BYTES as u64 {
            return Err(too_large(&format!("its file {name}"), MAX_VALUE_BYTES));
        } else if total > MAX_FILES_BYTES as u64 {
            return Err(too_large("the sum of its files", MAX_FILES_BYTES));
        }
        let mut content = Vec::with_capacity(size as usize);
        fs::File::open(entry.path()).and_then(|file| file.take(size).read_to_end(&mut content)).map_err(unreadable)?;
        produced.push(Attachment { name, content: redactor.bytes(content).into() });
    }
    let mut output = files::output(redactor.bytes(stdout), produced)?;
    if !passed_over.is_empty() {
        let names = muster_agent::text::excerpt(&passed_over.join(", "), QUOTED_BYTES);
        output.text += &format!("\n[Not handed back, as only regular files are: {names}]");
    }
    Ok(output)
}
