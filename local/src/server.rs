//! One run of `nats-server` on a data folder's store.
//!
//! Two locks order the runs. `owner.lock` is held by the Muster process that runs the server, so it is free the
//! moment that process dies. `store.lock` is held by the server itself, so it is free only once the server is gone.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, ChildStdin, Command};
use tokio::time::{Instant, sleep, timeout};

use crate::error::{LocalError, cannot, last_words};
use crate::folder::{self, NATS_FOLDER};

/// Long enough to recover a large store after a crash.
pub(crate) const START_TIME: Duration = Duration::from_secs(120);
pub(crate) const START_POLL: Duration = Duration::from_millis(3);
const STOP_TIME: Duration = Duration::from_secs(5);
const USER: &str = "muster";

/// Leads the server's process group, and kills that group when its stdin closes, as it does however Muster ends.
/// A group of their own also keeps both from the terminal's Ctrl-C. It ignores the hangup that a group with a
/// frozen member gets when its parent dies.
const WATCHER: &str = "trap '' HUP; read -r _; kill -s KILL 0";

/// The folder that holds a server's settings, locks, log and streams.
pub(crate) struct Store {
    folder: PathBuf,
    binary: PathBuf,
    password: String,
    /// Tells this store's server from any other, even from that of a copy of the folder.
    server_name: String,
}

impl Store {
    pub(crate) fn open(data_dir: &Path, binary: PathBuf) -> Result<Self, LocalError> {
        folder::prepare_data_dir(data_dir)?;
        let folder = std::path::absolute(data_dir.join(NATS_FOLDER)).map_err(cannot("find", data_dir))?;
        folder::make_private_dir(&folder)?;
        let identity = fs::metadata(&folder).map_err(cannot("read", &folder))?;
        let server_name = format!("muster-{:x}-{:x}", identity.dev(), identity.ino());
        Ok(Self { password: folder::secret(&folder, "password")?, folder, binary, server_name })
    }

    pub(crate) fn url(&self, port: u16) -> String {
        format!("nats://{USER}:{}@127.0.0.1:{port}", self.password)
    }

    /// The port of the running server, or of the last one.
    pub(crate) fn last_port(&self) -> Option<u16> {
        fs::read_to_string(self.folder.join("port")).ok()?.trim().parse().ok().filter(|port| *port != 0)
    }

    /// The right to run the server, unless a live process has it.
    pub(crate) fn try_own(&self) -> Result<Option<File>, LocalError> {
        folder::try_lock(&self.folder.join("owner.lock"))
    }

    /// Whether this store's server greets on `port`. It does so only once its streams are recovered.
    pub(crate) async fn answers(&self, port: u16) -> bool {
        let greeting = async {
            let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.ok()?;
            let mut line = String::new();
            BufReader::new(socket.take(8192)).read_line(&mut line).await.ok()?;
            Some(line)
        };
        let greeting = timeout(Duration::from_secs(1), greeting).await.ok().flatten();
        greeting.is_some_and(|line| line.contains(&format!("\"{}\"", self.server_name)))
    }

    pub(crate) fn silent(&self) -> LocalError {
        LocalError::Silent { seconds: START_TIME.as_secs(), last_words: self.last_words(), log: self.log() }
    }

    fn log(&self) -> PathBuf {
        self.folder.join("server.log")
    }

    fn last_words(&self) -> String {
        let log = fs::read(self.log()).unwrap_or_default();
        last_words(&String::from_utf8_lossy(&log).replace(&self.password, "[password]"))
    }

    /// Waits until the last server is gone: its owner may have died only a moment ago.
    async fn lock_streams(&self) -> Result<File, LocalError> {
        let deadline = Instant::now() + STOP_TIME;
        while Instant::now() < deadline {
            if let Some(lock) = folder::try_lock(&self.folder.join("store.lock"))? {
                return Ok(lock);
            }
            sleep(START_POLL).await;
        }
        let pid = fs::read_to_string(self.folder.join("server.pid")).unwrap_or_else(|_| "unknown".to_owned());
        Err(LocalError::Orphan { pid: pid.trim().to_owned(), store: self.folder.clone() })
    }

    /// Paths are relative to the server's working folder, so that no folder name needs quoting.
    fn settings(&self, port: u16) -> String {
        let Self { server_name, password, .. } = self;
        format!(
            "# Muster writes this file anew at each start.\n\
             server_name: \"{server_name}\"\n\
             listen: \"127.0.0.1:{port}\"\n\
             pid_file: \"server.pid\"\n\
             authorization {{ user: \"{USER}\", password: \"{password}\" }}\n\
             jetstream {{ store_dir: \".\", sync_interval: always }}"
        )
    }
}

/// A running server. Dropping it kills the process.
pub(crate) struct Server {
    process: Child,
    watcher: Child,
    lifeline: Option<ChildStdin>,
}

impl Server {
    /// Starts the server and waits until it answers. The caller holds the lock from [`Store::try_own`].
    pub(crate) async fn start(store: &Store, port: u16) -> Result<Self, LocalError> {
        let streams_lock = store.lock_streams().await?;
        if is_taken(port) {
            return Err(LocalError::PortTaken(port));
        }
        folder::write_private(&store.folder, "server.conf", &store.settings(port))?;
        folder::write_private(&store.folder, "port", &port.to_string())?;
        let mut server = Self::spawn(store, streams_lock)?;
        let ready = async {
            while !store.answers(port).await {
                sleep(START_POLL).await;
            }
        };
        tokio::select! {
            error = server.ended(store) => Err(if is_taken(port) { LocalError::PortTaken(port) } else { error }),
            ready = timeout(START_TIME, ready) => ready.map(|()| server).map_err(|_| store.silent()),
        }
    }

    fn spawn(store: &Store, streams_lock: File) -> Result<Self, LocalError> {
        // The watcher comes first, so there is no moment at which a server runs unwatched.
        let shell = Path::new("/bin/sh");
        let mut watcher = Command::new(shell)
            .args(["-c", WATCHER])
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(cannot("run", shell))?;
        let process = Command::new(&store.binary)
            .args(["-c", "server.conf"])
            .current_dir(&store.folder)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .process_group(pid(&watcher).map_or(0, |leader| leader.as_raw_nonzero().get()))
            // The server never reads its stdin. Having the file open is what makes it hold the lock.
            .stdin(streams_lock)
            .stdout(Stdio::null())
            .stderr(folder::create_private(&store.log())?)
            .kill_on_drop(true)
            .spawn()
            .map_err(cannot("run", &store.binary))?;
        Ok(Self { process, lifeline: watcher.stdin.take(), watcher })
    }

    /// Waits until the server ends by itself, and says why it did.
    pub(crate) async fn ended(&mut self, store: &Store) -> LocalError {
        let status = tokio::select! {
            status = self.process.wait() => status.map_or_else(|error| error.to_string(), |status| status.to_string()),
            // Unwatched, the server could outlive Muster.
            _ = self.watcher.wait() => "its watcher was killed".to_owned(),
        };
        self.kill().await;
        LocalError::Stopped { status, last_words: store.last_words(), log: store.log() }
    }

    /// Lets the server save its indexes, which makes the next start quick, and returns once it is gone.
    pub(crate) async fn stop(mut self) {
        if pid(&self.process).is_some_and(|server| kill_process(server, Signal::TERM).is_ok()) {
            let _ = timeout(STOP_TIME, self.process.wait()).await;
        }
        self.kill().await;
    }

    async fn kill(&mut self) {
        self.lifeline = None;
        // Errors here say only that the process is gone already.
        let _ = self.process.kill().await;
        let _ = timeout(STOP_TIME, self.watcher.wait()).await;
    }
}

fn pid(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.try_into().ok()?)
}

fn is_taken(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse)
}
