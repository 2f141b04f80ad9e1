//! Runs Muster's parts in this process: NATS if none is named, a coordinator with its API, and a worker.

mod connection;
mod directory;
mod health;
pub(crate) mod tokens;

use std::io::{ErrorKind, IsTerminal};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use muster_agent::definitions::DEFAULT_POOL;
use muster_bus::{Bus, Nats, sha256};
use muster_config::Config;
use muster_coordinator::{Coordinator, Gate, Settings, Triggers, http};
use muster_local::LocalNats;
use muster_workers::{ProjectExecutor, Worker};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

pub(crate) use connection::connect;
pub(crate) use directory::{Card, Directory, mcp_token};

use crate::args::Options;
use crate::exit::usage;

/// For the last replies and messages to leave.
const PARTING_TIME: Duration = Duration::from_secs(2);
/// The kernel lowers it to its own limit. The usual 128 drops connections in a burst.
const BACKLOG: u32 = 65_535;

pub(crate) struct Plan {
    pub(crate) config: Arc<Config>,
    pub(crate) api: Option<ApiPlan>,
    pub(crate) work: Option<WorkPlan>,
}

pub(crate) struct ApiPlan {
    /// Unset: a free loopback port, for the commands of this data folder only.
    pub(crate) listen: Option<String>,
    pub(crate) most_open_goals: u32,
    pub(crate) purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// It runs until it is told to stop.
    Service,
    /// It runs goals for as long as one command needs it.
    Errand,
    /// It reads and stores for one command, and starts no work.
    Clerk,
}

pub(crate) struct WorkPlan {
    /// Empty for all.
    pub(crate) pools: Vec<String>,
    pub(crate) slots: u32,
}

pub(crate) struct Host {
    api: Option<Api>,
    work: Option<Work>,
    nats: Arc<Nats>,
    local_nats: Option<LocalNats>,
    posted: Option<tempfile::NamedTempFile>,
}

struct Api {
    coordinator: Coordinator,
    address: SocketAddr,
    card: Card,
    serving: Serving,
}

struct Work {
    worker: Arc<Worker>,
    pools: Vec<String>,
    serving: Serving,
}

struct Serving {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Serving {
    fn spawn<F: Future<Output = ()> + Send + 'static>(serve: impl FnOnce(CancellationToken) -> F) -> Self {
        let stop = CancellationToken::new();
        Self { task: tokio::spawn(serve(stop.clone())), stop }
    }

    async fn end(self) {
        self.stop.cancel();
        let _ = timeout(PARTING_TIME, self.task).await;
    }
}

impl Host {
    pub(crate) async fn start(options: &Options, plan: Plan) -> Result<Self> {
        let Plan { config, api, work } = plan;
        let listener = match &api {
            Some(api) => Some(listen("--listen", api.listen.as_deref().unwrap_or("127.0.0.1:0")).await?),
            None => None,
        };
        check_secrets(&config, api.as_ref(), work.as_ref())?;
        let is_public = api.as_ref().is_some_and(|api| api.listen.is_some());
        let mut tokens = if is_public || api.is_some() && options.data_folder().is_some() {
            tokens::of_server(options.data_folder().as_deref(), &config.access)?
        } else {
            Vec::new()
        };
        if listener.as_ref().map(TcpListener::local_addr).transpose()?.is_some_and(|own| !own.ip().is_loopback()) {
            tokens::refuse_guessable(&tokens)?;
        }
        let executor = Arc::new(ProjectExecutor::new(config.clone()).map_err(usage)?);
        let pool =
            work.as_ref().filter(|_| api.is_none()).map(|work| work.pools.first().map_or(DEFAULT_POOL, String::as_str));
        let (nats, local_nats) = connect(options, pool).await?;
        let bus = Bus::new(nats.clone()).await?;
        let mut host = Self { api: None, work: None, nats, local_nats, posted: None };

        if let Some(WorkPlan { pools, slots }) = work {
            let pools: Vec<String> =
                config.pools().into_iter().filter(|pool| pools.is_empty() || pools.contains(pool)).collect();
            let worker = Worker::new(bus.clone(), executor.clone());
            let (taker, served) = (worker.clone(), pools.clone());
            let serving = Serving::spawn(|stop| async move { taker.serve(served, slots as usize, stop).await });
            host.work = Some(Work { worker, pools, serving });
        }
        if let Some((plan, listener)) = api.zip(listener) {
            let settings = Settings {
                public_url: match &config.callbacks {
                    Some(url) => url.to_string(),
                    None => format!("http://{}", reachable(listener.local_addr()?)),
                },
                definitions: Arc::new(config.definitions.clone()),
                executor,
                retention: config.retention,
                most_open_goals: plan.most_open_goals as usize,
                passive: plan.purpose == Purpose::Clerk,
            };
            let coordinator = Coordinator::start(bus, settings).await?;
            let address = listener.local_addr()?;
            let card = Card {
                url: format!("http://{}", reachable(address)),
                token: hex::encode(rand::random::<[u8; 24]>()),
                pid: std::process::id(),
                namespace: options.namespace.clone(),
                nats: nats_hash(options),
                project: project_hash(&config),
                lasting: plan.purpose == Purpose::Service,
            };
            tokens.push((Gate::ADMIN.to_owned(), card.token.clone()));
            tokens.push((Gate::MCP.to_owned(), mcp_token(&card.token)));
            let gate = Gate::new(config.access.clone(), tokens);
            let settings =
                http::Settings { gate, trace_url: config.trace_url.clone(), public_url: config.callbacks.clone() };
            // A command that runs one goal must not set off others.
            let triggers = Triggers::new(&coordinator, config.triggers.clone().into_iter().filter(|_| card.lasting));
            let serving = Serving::spawn(|stop| http::serve(listener, coordinator.clone(), settings, triggers, stop));
            let is_shared = card.lasting || plan.purpose == Purpose::Errand && options.nats.is_none();
            if let Some(folder) = options.data_folder().filter(|_| is_shared) {
                host.posted = Some(Directory::of(&folder).post(&card)?);
            }
            host.api = Some(Api { coordinator, address, card, serving });
        }
        Ok(host)
    }

    pub(crate) fn card(&self) -> Option<&Card> {
        self.api.as_ref().map(|api| &api.card)
    }

    /// The dashboard's address. It signs in, with a token that ends with this process, only if stderr is a
    /// terminal: anything else may be a log that others read.
    pub(crate) fn dashboard_link(&self) -> Option<String> {
        let Card { url, token, .. } = self.card()?;
        Some(if std::io::stderr().is_terminal() { format!("{url}/#token={token}") } else { format!("{url}/") })
    }

    /// What it serves, and where.
    pub(crate) fn describe(&self) -> String {
        let api = self.api.as_ref().map(|api| format!("coordinator at http://{}", api.address));
        let work = self.work.as_ref().map(|work| format!("worker {} for {}", work.worker.id(), work.pools.join(", ")));
        api.into_iter().chain(work).collect::<Vec<_>>().join(" and ")
    }

    /// Lets running work finish and be stored, for `patience` at most. False if some task was cut short.
    pub(crate) async fn stop(self, patience: Duration) -> bool {
        let (deadline, mut finished) = (Instant::now() + patience, true);
        if let Some(Work { worker, serving, .. }) = self.work {
            serving.end().await;
            finished = worker.drain(patience).await;
        }
        if let Some(Api { coordinator, serving, .. }) = self.api {
            coordinator.drain(deadline.saturating_duration_since(Instant::now())).await;
            serving.end().await;
        }
        let _ = timeout(PARTING_TIME, self.nats.leave()).await;
        if let Some(local_nats) = self.local_nats {
            local_nats.stop().await;
        }
        // Last, so that the command that takes over finds the folder free.
        drop(self.posted);
        finished
    }
}

/// For goals, messages and files.
pub(crate) fn new_id() -> String {
    hex::encode(rand::random::<[u8; 8]>())
}

pub(crate) fn nats_hash(options: &Options) -> Option<String> {
    options.nats.as_ref().map(|urls| sha256(urls.as_bytes()))
}

/// Comments and layout do not count.
pub(crate) fn project_hash(config: &Config) -> String {
    let Config { definitions, models, tools, webhook, .. } = config;
    let definitions = serde_json::to_string(definitions).unwrap_or_default();
    sha256(format!("{definitions}{models:?}{tools:?}{webhook:?}").as_bytes())
}

async fn listen(flag: &str, address: &str) -> Result<TcpListener> {
    let found = tokio::net::lookup_host(address).await.ok().and_then(|mut found| found.next());
    let found =
        found.ok_or_else(|| usage(format!("{flag} needs an address such as 127.0.0.1:7420, not `{address}`.")))?;
    let socket = if found.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(found).and_then(|()| socket.listen(BACKLOG)).map_err(|cause| match cause.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("{address} is already in use: stop what listens there, or give another {flag}.")
        }
        _ => anyhow!("Cannot listen on {address}: {cause}."),
    })
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

fn check_secrets(config: &Config, api: Option<&ApiPlan>, work: Option<&WorkPlan>) -> Result<()> {
    let mut missing = Vec::new();
    if api.is_some_and(|api| api.purpose != Purpose::Clerk) {
        missing = config.missing_coordinator_secrets();
    }
    if api.is_some_and(|api| api.purpose == Purpose::Service) {
        missing.extend(config.missing_trigger_secrets());
    }
    if let Some(WorkPlan { pools, .. }) = work {
        missing.extend(pools.is_empty().then(|| config.missing_secrets(None)).into_iter().flatten());
        for pool in pools {
            config.check_pool(pool).map_err(|sentence| usage(format!("--pool: {sentence}")))?;
            missing.extend(config.missing_secrets(Some(pool)));
        }
    }
    missing.sort();
    missing.dedup();
    match missing.is_empty() {
        true => Ok(()),
        false => Err(usage(format!("Set {} in the environment, as the project needs it here.", missing.join(" and ")))),
    }
}
