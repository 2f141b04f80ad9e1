//! `command` tools: the arguments are JSON on stdin, and stdout is the result.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use muster_config::CommandSettings;
use muster_proto::{Failure, ToolOutput, ToolWork, WorkspaceFile};
use serde_json::Value;

use super::process::{Printed, Process};
use super::scratch::{Harvest, Scratch, WORKSPACE};
use super::{QUOTED_BYTES, Tool, blocking, files, uncertain, with_words};
use crate::secrets::{Redactor, Secrets};

const INPUT_FOLDER: &str = "in";
const OUTPUT_FOLDER: &str = "out";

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

    /// With only `PATH`, `HOME` and its `env`.
    pub(super) fn bare(&self) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(&self.settings.program);
        command
            .args(&self.settings.arguments)
            .current_dir(&self.root)
            .env_clear()
            .envs(self.environment.iter().map(|(name, value)| (name, value)));
        command
    }

    /// The token in a callback's address is a secret too, and must not be left in a file.
    fn redactor_for(&self, work: &ToolWork) -> Result<Arc<Redactor>, Failure> {
        let Some((_, token)) = work.callback_url.rsplit_once('/') else { return Ok(self.redactor.clone()) };
        let secrets = self.environment.iter().filter(|(name, _)| self.settings.env.contains(name));
        Redactor::new(secrets.filter_map(|(_, value)| value.to_str()).chain([token])).map(Arc::new)
    }

    fn start(&self, work: &ToolWork, scratch: &Path) -> Result<Process, Failure> {
        let mut command = self.bare();
        command
            .envs(["MUSTER_IDEMPOTENCY_KEY", "IDEMPOTENCY_KEY"].map(|name| (name, &work.idempotency_key)))
            .env("MUSTER_OUTPUT_DIR", scratch.join(OUTPUT_FOLDER))
            .envs(self.settings.sees_workspace.then(|| ("MUSTER_WORKSPACE", scratch.join(WORKSPACE))))
            .envs((!work.callback_url.is_empty()).then_some(("MUSTER_CALLBACK_URL", &work.callback_url)))
            .envs(muster_telemetry::current_traceparent().map(|value| ("TRACEPARENT", value)));
        Process::start(&mut command, scratch).map_err(|error| self.cannot_start(&error))
    }

    pub(super) fn cannot_start(&self, error: &io::Error) -> Failure {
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
    pub(super) fn last_words(&self, printed: &Printed) -> String {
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
    async fn call(&self, mut work: ToolWork) -> Result<ToolOutput, Failure> {
        let (sees_workspace, redactor) = (self.settings.sees_workspace, self.redactor_for(&work)?);
        let (scratch, input, work) = blocking(move || {
            let (scratch, input) = prepare(&mut work, sees_workspace)?;
            Ok((scratch, input, work))
        })
        .await?;
        let mut printed = Printed::default();
        let ended = self.start(&work, scratch.path())?.finish(input, self.timeout, &mut printed).await;
        let failure = match ended {
            Ok(status) if status.success() => {
                return blocking(move || {
                    let output = collect(&scratch, &work.workspace, printed.stdout, &redactor);
                    scratch.remove();
                    output
                })
                .await;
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
fn prepare(work: &mut ToolWork, sees_workspace: bool) -> Result<(Scratch, String), Failure> {
    let folders: &[&str] = if sees_workspace { &[OUTPUT_FOLDER, WORKSPACE] } else { &[OUTPUT_FOLDER] };
    let attached = std::mem::take(&mut work.files);
    let scratch = Scratch::new(folders, |scratch| {
        attached.iter().try_for_each(|file| scratch.put(INPUT_FOLDER, &file.name, &file.content))?;
        scratch.lay_out(&work.workspace)
    })?;
    let input = files::replace_handles(std::mem::take(&mut work.arguments), &attached, |file, json| {
        let path = scratch.path().join(INPUT_FOLDER).join(&file.name);
        json.push_str(&Value::from(path.to_string_lossy()).to_string());
    })?;
    // The line end lets a script take the arguments with `read`.
    Ok((scratch, input + "\n"))
}

fn collect(
    scratch: &Scratch,
    workspace: &[WorkspaceFile],
    stdout: Vec<u8>,
    redactor: &Redactor,
) -> Result<ToolOutput, Failure> {
    let mut harvest = Harvest::new(scratch, redactor);
    let (produced, changes) = (harvest.attachments(OUTPUT_FOLDER)?, harvest.changes(workspace)?);
    let output = files::output(redactor.bytes(stdout), produced)?;
    Ok(ToolOutput { text: output.text + &harvest.note(), changes, ..output })
}
