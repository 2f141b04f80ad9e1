//! A project in a temporary folder, and the commands that run in it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::process::read_log;
use super::{Host, Janitor, MockModel, Output, Process, ToolServer};

pub(crate) const TOKEN: &str = "token-of-the-tests";
const LINES_SHOWN: usize = 40;

pub(crate) struct Project {
    root: PathBuf,
    variables: BTreeMap<String, String>,
    started: AtomicUsize,
    /// Every process of the project is in this one's group.
    processes: Janitor,
    _files: Janitor,
}

pub(crate) fn nats_server() -> &'static Path {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    let find = || tokio::runtime::Runtime::new().unwrap().block_on(muster_local::nats_server_binary()).unwrap();
    BINARY.get_or_init(|| std::thread::spawn(find).join().unwrap())
}

impl Project {
    pub(crate) fn new(muster_toml: &str) -> Self {
        let project = Self::empty();
        project.write("muster.toml", muster_toml);
        project
    }

    /// Its commands get `PATH`, an empty `HOME` and `TMPDIR`, `MUSTER_NATS_SERVER`, and nothing else.
    pub(crate) fn empty() -> Self {
        let root = tempfile::Builder::new().prefix("muster-test-").tempdir().unwrap().keep();
        let folder = |name| {
            fs::create_dir(root.join(name)).unwrap();
            root.join(name).display().to_string()
        };
        let _ = (folder("project"), folder("logs"));
        let variables = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", folder("home")),
            ("TMPDIR", folder("tmp")),
            ("MUSTER_NATS_SERVER", nats_server().display().to_string()),
        ];
        Self {
            variables: variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            started: AtomicUsize::new(0),
            processes: Janitor::new("kill -9 0", &[]),
            // A process that is still dying may write once more.
            _files: Janitor::new(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, &[root.to_str().unwrap()]),
            root,
        }
    }

    pub(crate) fn with_env(mut self, name: &str, value: impl ToString) -> Self {
        self.set_env(name, value);
        self
    }

    /// For `base_url = "${MODEL_URL}"`.
    pub(crate) fn with_model(self, model: &MockModel) -> Self {
        self.with_env("MODEL_URL", model.url())
    }

    /// For `url = "${TOOLS_URL}/NAME"`.
    pub(crate) fn with_tools(self, tools: &ToolServer) -> Self {
        self.with_env("TOOLS_URL", tools.url())
    }

    /// For the commands that are made from now on.
    pub(crate) fn set_env(&mut self, name: &str, value: impl ToString) {
        self.variables.insert(name.to_owned(), value.to_string());
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.join("project").join(name)
    }

    /// A place outside the project's own folder.
    pub(crate) fn scratch(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// A file that starts with `#!` is made executable.
    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &contents).unwrap();
        if contents.as_ref().starts_with(b"#!") {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    /// Empty if there is no such file.
    pub(crate) fn read(&self, name: &str) -> String {
        read_log(&self.path(name))
    }

    /// Runs `muster ARGUMENTS` to its end.
    pub(crate) async fn run(&self, arguments: &[&str]) -> Output {
        self.spawn(self.muster(arguments)).finish().await
    }

    /// `muster ARGUMENTS`, to be adjusted and given to [`Self::spawn`].
    pub(crate) fn muster(&self, arguments: &[&str]) -> Command {
        self.command(&Host::LOCAL, env!("CARGO_BIN_EXE_muster"), arguments)
    }

    pub(crate) fn command(&self, host: &Host, program: impl AsRef<Path>, arguments: &[&str]) -> Command {
        let mut command = host.command(program.as_ref());
        command.args(arguments).current_dir(self.path("")).env_clear().envs(&self.variables);
        command.stdin(Stdio::null()).process_group(self.processes.group());
        command
    }

    pub(crate) fn spawn(&self, command: Command) -> Process {
        let name = command.get_args().next().and_then(|first| first.to_str()).filter(|first| !first.contains('/'));
        let name = name.unwrap_or("command").replace('.', "");
        self.spawn_as(&name, command)
    }

    pub(super) fn spawn_as(&self, name: &str, command: Command) -> Process {
        let number = self.started.fetch_add(1, Relaxed);
        Process::start(command, self.root.join(format!("logs/{number:02}-{name}")))
    }

    /// All that its processes have printed, by file name.
    pub(crate) fn logs(&self) -> BTreeMap<String, String> {
        let files = fs::read_dir(self.root.join("logs")).into_iter().flatten().flatten();
        files.map(|file| (file.file_name().display().to_string(), read_log(&file.path()))).collect()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for (name, log) in self.logs().iter().filter(|(_, log)| !log.is_empty()) {
            eprintln!("---- {name}");
            let skipped = log.lines().count().saturating_sub(LINES_SHOWN);
            log.lines().skip(skipped).for_each(|line| eprintln!("{line:.400}"));
        }
    }
}
