//! `sandbox` tools: code that a model wrote runs on a copy of the workspace, and can reach nothing else.

mod confine;
mod syscalls;
mod watch;

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use muster_config::SandboxSettings;
use muster_proto::{Failure, ToolOutput, ToolWork, WorkspaceFile};
use serde::Deserialize;

use super::process::{Printed, Process};
use super::scratch::{Harvest, Scratch, WORKSPACE};
use super::{Tool, blocking};
use crate::secrets::Redactor;
use confine::Confinement;
use watch::Watch;

const TEMPORARY: &str = "tmp";
const CODE: &str = "code";
const CODE_FILE: &str = "main";
/// The line comes once the watchdog knows the process, so that the code never runs unwatched.
const LAUNCHER: &str = r#"read -r _ && exec "$@" < /dev/null"#;
const ENVIRONMENT: [(&str, &str); 6] = [
    ("PATH", "/usr/local/bin:/usr/bin:/bin"),
    ("LANG", "C.UTF-8"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    // What was printed before a limit was hit is not lost.
    ("PYTHONUNBUFFERED", "1"),
    // A thread for each core of a large machine would be over the limit on processes.
    ("OMP_NUM_THREADS", "1"),
    ("OPENBLAS_NUM_THREADS", "1"),
];

pub(super) struct Sandbox {
    settings: SandboxSettings,
    confinement: Confinement,
    timeout: Duration,
}

#[derive(Deserialize)]
struct Arguments {
    code: String,
    language: Option<String>,
}

impl Sandbox {
    pub(super) fn new(settings: &SandboxSettings, root: &Path, timeout: Duration) -> Result<Self, Failure> {
        let named = |variable| std::env::var_os(variable).map(PathBuf::from);
        let private = [
            ("the project", Some(root.to_owned())),
            ("the data folder", named("MUSTER_DATA_DIR")),
            ("the home folder", named("HOME")),
            ("the folders of other calls", Some(std::env::temp_dir())),
            ("other processes", Some("/proc".into())),
        ];
        let private: Vec<_> = private.into_iter().filter_map(|(what, path)| Some((what, path?))).collect();
        Ok(Self { settings: settings.clone(), confinement: Confinement::new(settings, &private, timeout)?, timeout })
    }

    fn start(&self, language: Option<&str>, scratch: &Path) -> Result<Process, Failure> {
        let languages = &self.settings.languages;
        let interpreter = language.map_or_else(|| languages.values().next(), |name| languages.get(name));
        let interpreter = interpreter.ok_or_else(|| Failure::permanent("the sandbox has no such language"))?;
        let [workspace, temporary, code] = [WORKSPACE, TEMPORARY, CODE].map(|folder| scratch.join(folder));
        let mut command = tokio::process::Command::new("/bin/sh");
        command.args(["-c", LAUNCHER, "sandbox"]).args(interpreter).arg(code.join(CODE_FILE));
        command.current_dir(&workspace).env_clear().envs(ENVIRONMENT);
        command.envs(["MUSTER_WORKSPACE", "PYTHONPATH"].map(|name| (name, &workspace)));
        command.envs(["HOME", "TMPDIR"].map(|name| (name, &temporary)));
        self.confinement.apply(&mut command, &code, &[&workspace, &temporary])?;
        let process = Process::start(&mut command, scratch).map_err(confine::refusal)?;
        Ok(process.printing_at_most(self.settings.output_bytes))
    }
}

#[async_trait]
impl Tool for Sandbox {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let Arguments { code, language } =
            serde_json::from_str(&work.arguments).map_err(|error| Failure::permanent(error.to_string()))?;
        let workspace = work.workspace;
        let (scratch, workspace) = blocking(move || {
            let fill =
                |scratch: &Scratch| scratch.put(CODE, CODE_FILE, code.as_bytes()).and(scratch.lay_out(&workspace));
            Ok((Arc::new(Scratch::new(&[WORKSPACE, TEMPORARY], fill)?), workspace))
        })
        .await?;
        let process = self.start(language.as_deref(), scratch.path())?;
        let mut watch = Watch::start(process.id(), &self.settings, scratch.clone(), &workspace)?;
        let mut printed = Printed::default();
        let ended = tokio::select! {
            biased;
            breach = watch.breach() => Err(breach),
            ended = process.finish("\n".to_owned(), self.timeout, &mut printed) => ended.map_err(|fault| fault.message),
        };
        blocking(move || {
            let ended = watch.end().and(ended);
            let output = conclude(ended, &printed, &scratch, &workspace);
            Arc::into_inner(scratch).into_iter().for_each(Scratch::remove);
            output
        })
        .await
    }

    async fn try_out(&self) -> Result<(), Failure> {
        for language in self.settings.languages.keys() {
            let arguments = serde_json::json!({"code": "", "language": language}).to_string();
            let output = self.call(ToolWork { arguments, ..ToolWork::default() }).await?;
            if output.is_error {
                return Err(Failure::permanent(format!("an empty {language} program failed: {}", output.text)));
            }
        }
        Ok(())
    }
}

/// Whatever the code did is its own result, never a fault for which it would be run again.
fn conclude(
    ended: Result<ExitStatus, String>,
    printed: &Printed,
    scratch: &Scratch,
    workspace: &[WorkspaceFile],
) -> Result<ToolOutput, Failure> {
    let no_secrets = Redactor::new([])?;
    let mut harvest = Harvest::new(scratch, &no_secrets);
    let exited = ended.and_then(|status| status.code().ok_or_else(|| format!("the code was killed ({status})")));
    let done = exited.and_then(|code| Ok((code, harvest.changes(workspace).map_err(|fault| fault.message)?)));
    let (verdict, changes) = match done {
        Ok((0, changes)) => (None, changes),
        Ok((code, changes)) => (Some(format!("the code exited with status {code}.")), changes),
        Err(why) => (Some(format!("{why}. No file was changed.")), Vec::new()),
    };
    let is_error = verdict.is_some();
    let [stdout, stderr] = [&printed.stdout, &printed.stderr].map(|stream| String::from_utf8_lossy(stream));
    let stderr = (!stderr.is_empty()).then(|| format!("[stderr]\n{stderr}"));
    let parts = [verdict, (!stdout.is_empty()).then(|| stdout.into_owned()), stderr];
    let text = parts.into_iter().flatten().reduce(|text, part| format!("{}\n{part}", text.trim_end_matches('\n')));
    let text = text.unwrap_or_else(|| "[It printed nothing.]".to_owned()) + &harvest.note();
    Ok(ToolOutput { text, changes, is_error, ..ToolOutput::default() })
}
