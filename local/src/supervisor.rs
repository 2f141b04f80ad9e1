//! Keeps one server running on a data folder, for as long as any process uses it.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::error::LocalError;
use crate::server::{START_POLL, START_TIME, Server, Store};

/// Below the ports that systems give to outgoing connections, so none takes ours while the server restarts.
const PORTS: Range<u16> = 20_000..30_000;
const PORT_TRIES: usize = 20;
const TAKEOVER_POLL: Duration = Duration::from_millis(50);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// A share in the data folder's NATS server. Dropping it is like [`LocalNats::stop`], without the wait.
pub struct LocalNats {
    url: String,
    stop: oneshot::Sender<()>,
    supervisor: JoinHandle<()>,
}

impl std::fmt::Debug for LocalNats {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // The URL holds the password.
        formatter.debug_struct("LocalNats").finish_non_exhaustive()
    }
}

/// The server, in the process that runs it.
struct Owned {
    server: Server,
    _lock: File,
}

impl LocalNats {
    /// Starts the data folder's server, or joins the one that runs, and returns once it answers.
    ///
    /// From then on, whenever the server or the process that ran it dies, it comes back at the same URL.
    pub async fn start_or_join(data_dir: &Path) -> Result<Self, LocalError> {
        Self::with_binary(data_dir, crate::nats_server_binary().await?).await
    }

    pub(crate) async fn with_binary(data_dir: &Path, binary: PathBuf) -> Result<Self, LocalError> {
        let store = Store::open(data_dir, binary)?;
        let deadline = Instant::now() + START_TIME;
        let (port, owned) = loop {
            if let Some(lock) = store.try_own()? {
                let (port, server) = start_on_any_port(&store).await?;
                break (port, Some(Owned { server, _lock: lock }));
            }
            if let Some(port) = store.last_port()
                && store.answers(port).await
            {
                break (port, None);
            }
            if Instant::now() > deadline {
                return Err(store.silent());
            }
            sleep(START_POLL).await;
        };
        let (stop, stopped) = oneshot::channel();
        Ok(Self { url: store.url(port), stop, supervisor: tokio::spawn(supervise(store, port, owned, stopped)) })
    }

    /// `nats://USER:PASSWORD@127.0.0.1:PORT`. It is a secret: keep it out of logs and command lines.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Stops the server if this process runs it. A process that had joined then starts it again.
    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.supervisor.await;
    }
}

/// Prefers the last port, where other processes may be waiting for the server to come back.
async fn start_on_any_port(store: &Store) -> Result<(u16, Server), LocalError> {
    let mut port = store.last_port().unwrap_or_else(|| rand::random_range(PORTS));
    for _ in 0..PORT_TRIES {
        match Server::start(store, port).await {
            Err(LocalError::PortTaken(_)) => port = rand::random_range(PORTS),
            started => return Ok((port, started?)),
        }
    }
    Err(LocalError::PortTaken(port))
}

async fn supervise(store: Store, port: u16, mut owned: Option<Owned>, mut stopped: oneshot::Receiver<()>) {
    loop {
        if let Some(Owned { mut server, _lock }) = owned {
            tokio::select! {
                biased;
                _ = &mut stopped => return server.stop().await,
                why = server.ended(&store) => tracing::warn!("{why}; starting it again"),
            }
        }
        owned = tokio::select! {
            biased;
            _ = &mut stopped => return,
            owned = take_over(&store, port) => Some(owned),
        };
    }
}

/// Waits until no process runs the server, then starts it.
async fn take_over(store: &Store, port: u16) -> Owned {
    let mut has_warned = false;
    loop {
        sleep(TAKEOVER_POLL).await;
        let attempt = async {
            let Some(lock) = store.try_own()? else { return Ok(None) };
            Ok::<_, LocalError>(Some(Owned { server: Server::start(store, port).await?, _lock: lock }))
        };
        match attempt.await {
            Ok(Some(owned)) => return owned,
            Ok(None) => {}
            Err(error) => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("{error}; Muster keeps trying");
                }
                sleep(RETRY_PAUSE).await;
            }
        }
    }
}
