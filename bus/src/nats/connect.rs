use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_nats::{ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use percent_encoding::percent_decode_str;

use super::{Nats, Outbox, now_ms};
use crate::subjects::NO_POOL;

const MOST_REFUSALS: usize = 100;
const LEAST_PAYLOAD: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct NatsOptions {
    /// One URL, or several with commas between. It may hold a user and password, or a token.
    pub urls: String,
    /// The first token of every subject, and the prefix of every stream's name.
    pub namespace: String,
    /// How the server's monitoring names this connection.
    pub name: String,
    /// For a process that is only a worker: one of its pools. Permissions keep each pool's inboxes apart.
    pub pool: Option<String>,
    pub files: NatsFiles,
}

#[derive(Clone, Default)]
pub struct NatsFiles {
    /// The certificates of the authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// A user's JWT and seed.
    pub creds: Option<PathBuf>,
    /// A user's seed alone.
    pub nkey: Option<PathBuf>,
}

impl NatsFiles {
    fn apply(&self, mut settings: ConnectOptions) -> Result<ConnectOptions, ConnectError> {
        let read = |path: &PathBuf| {
            let text = std::fs::read_to_string(path);
            text.map_err(|cause| ConnectError(format!("Cannot read {}, for NATS: {cause}.", path.display())))
        };
        [&self.ca, &self.cert, &self.key].into_iter().flatten().try_for_each(|path| read(path).map(drop))?;
        if let Some(ca) = &self.ca {
            settings = settings.add_root_certificates(ca.clone()).require_tls(true);
        }
        settings = match (self.cert.clone(), self.key.clone()) {
            (Some(cert), Some(key)) => settings.add_client_certificate(cert, key).require_tls(true),
            (None, None) => settings,
            _ => return Err(ConnectError("Set both MUSTER_NATS_CERT and MUSTER_NATS_KEY, or neither.".to_owned())),
        };
        if let Some(path) = &self.creds {
            let unfit = |_| ConnectError(format!("{} is not a NATS credentials file.", path.display()));
            settings = settings.credentials(&read(path)?).map_err(unfit)?;
        }
        if let Some(path) = &self.nkey {
            let text = read(path)?;
            let seed = text.split(|letter: char| !letter.is_ascii_alphanumeric()).find(|word| word.starts_with("SU"));
            let unfit = || ConnectError(format!("{} holds no user's NKey seed, which begins with SU.", path.display()));
            settings = settings.nkey(seed.ok_or_else(unfit)?.to_owned());
        }
        Ok(settings)
    }
}

/// What the connection's events have told.
#[derive(Default)]
pub(super) struct Signs {
    /// When NATS last failed us.
    pub(super) disturbed_ms: AtomicU64,
    pub(super) is_leaving: AtomicBool,
    /// The server's words for each thing that our permissions do not allow.
    pub(super) refusals: Mutex<BTreeSet<String>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectError(pub(super) String);

impl Nats {
    /// Enough for a worker. A coordinator also calls [`Nats::open_store`].
    pub async fn connect(options: &NatsOptions) -> Result<Self, ConnectError> {
        if !muster_proto::limits::is_name(&options.namespace) {
            return Err(ConnectError("A namespace has only letters, digits, `_` and `-`.".to_owned()));
        }
        // The text is not repeated in errors, since it may hold a password.
        let servers =
            options.urls.split(',').map(|url| url.trim().parse::<ServerAddr>()).collect::<Result<Vec<_>, _>>();
        let servers =
            servers.map_err(|_| ConnectError("The NATS address is not a URL such as nats://HOST:4222.".to_owned()))?;
        let place =
            servers.iter().map(|server| format!("{}:{}", server.host(), server.port())).collect::<Vec<_>>().join(", ");
        let (signs, scope) = (Arc::<Signs>::default(), options.pool.as_deref().unwrap_or(NO_POOL));
        let addresses: Vec<ServerAddr> = servers.iter().filter_map(without_credentials).collect();
        let settings = options.files.apply(settings(options, &servers, signs.clone()))?;
        let settings = settings.custom_inbox_prefix(format!("_INBOX_{}.{scope}", options.namespace));
        let client = settings.connect(addresses).await.map_err(|fault| {
            ConnectError(match fault.kind() {
                ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                    format!("NATS at {place} refused the credentials.")
                }
                _ if fault.kind() == ConnectErrorKind::Tls || fault.to_string().to_lowercase().contains("certificate") => {
                    format!("TLS with NATS at {place} failed ({fault}): check MUSTER_NATS_CA, MUSTER_NATS_CERT and MUSTER_NATS_KEY.")
                }
                _ => format!("Cannot reach NATS at {place} ({fault}): check that it runs, and the address in --nats."),
            })
        })?;
        let server = client.server_info();
        if !client.is_server_compatible(2, 15, 0) {
            let version = server.version;
            return Err(ConnectError(format!(
                "NATS at {place} is {version}, and Muster needs 2.15 or later: older ones can skip an fsync."
            )));
        }
        if !server.jetstream {
            return Err(ConnectError(format!("NATS at {place} runs without JetStream: start it with -js.")));
        }
        if server.max_payload < LEAST_PAYLOAD {
            return Err(ConnectError(format!("NATS at {place} has a `max_payload` under 1 MB, which Muster needs.")));
        }
        let replicas = if server.cluster.is_some() { 3 } else { 1 };
        Ok(Self {
            outbox: Outbox::start(client.clone(), &options.namespace, scope),
            client,
            namespace: options.namespace.clone(),
            replicas,
            entrances: Default::default(),
            signs,
        })
    }
}

/// The client library logs the addresses that it is given.
fn without_credentials(server: &ServerAddr) -> Option<ServerAddr> {
    let mut url = server.clone().into_inner();
    url.set_password(None).and(url.set_username("")).ok()?;
    ServerAddr::from_url(url).ok()
}

fn settings(options: &NatsOptions, servers: &[ServerAddr], signs: Arc<Signs>) -> ConnectOptions {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let settings = match servers.iter().find_map(|server| Some((server.username()?, server.password()))) {
        Some((user, Some(password))) => ConnectOptions::with_user_and_password(decode(user), decode(password)),
        Some((token, None)) => ConnectOptions::with_token(decode(token)),
        None => ConnectOptions::new(),
    };
    settings
        .name(&options.name)
        .connection_timeout(Duration::from_secs(2))
        // With the default, a link that has gone silent is noticed after minutes.
        .ping_interval(Duration::from_secs(2))
        .reconnect_delay_callback(|tries| {
            Duration::from_millis(if tries <= 1 { 0 } else { (20 * tries as u64).min(250) })
        })
        .event_callback(move |event| {
            let Signs { disturbed_ms, is_leaving, refusals } = &*signs;
            let was_disturbed = disturbed_ms.load(Relaxed) > 0;
            match event {
                _ if is_leaving.load(Relaxed) => {}
                Event::Connected if !was_disturbed => {}
                Event::Connected | Event::Disconnected | Event::LameDuckMode => {
                    disturbed_ms.store(now_ms(), Relaxed);
                    tracing::warn!("NATS: {event}");
                }
                Event::ServerError(fault) if fault.to_string().to_lowercase().contains("permissions violation") => {
                    // Inboxes differ in every message, and would fill the set and the log.
                    let refusal = fault.to_string().split("_INBOX").next().unwrap_or_default().to_owned();
                    let is_new =
                        |mut all: MutexGuard<'_, BTreeSet<_>>| all.len() < MOST_REFUSALS && all.insert(refusal);
                    if refusals.lock().is_ok_and(is_new) {
                        tracing::warn!("{fault}. `muster permissions` prints the rights that this process needs");
                    }
                }
                Event::SlowConsumer(_) | Event::ServerError(_) => tracing::warn!("NATS: {event}"),
                _ => {}
            }
            std::future::ready(())
        })
}
