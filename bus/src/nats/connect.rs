use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_nats::{ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use percent_encoding::percent_decode_str;

use super::{Nats, Outbox, now_ms};

const LEAST_PAYLOAD: usize = 1 << 20;

#[derive(Clone)]
pub struct NatsOptions {
    /// One URL, or several with commas between. It may hold a user and password, or a token.
    pub urls: String,
    /// The first token of every subject, and the prefix of every stream's name.
    pub namespace: String,
    /// How the server's monitoring names this connection.
    pub name: String,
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
        let (disturbed_ms, is_leaving) = (Arc::<AtomicU64>::default(), Arc::<AtomicBool>::default());
        let addresses: Vec<ServerAddr> = servers.iter().filter_map(without_credentials).collect();
        let settings = settings(options, &servers, disturbed_ms.clone(), is_leaving.clone());
        let client = settings.connect(addresses).await.map_err(|fault| {
            ConnectError(match fault.kind() {
                ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                    format!("NATS at {place} refused the credentials.")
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
            outbox: Outbox::start(client.clone()),
            client,
            namespace: options.namespace.clone(),
            replicas,
            disturbed_ms,
            is_leaving,
        })
    }
}

/// The client library logs the addresses that it is given.
fn without_credentials(server: &ServerAddr) -> Option<ServerAddr> {
    let mut url = server.clone().into_inner();
    url.set_password(None).and(url.set_username("")).ok()?;
    ServerAddr::from_url(url).ok()
}

fn settings(
    options: &NatsOptions,
    servers: &[ServerAddr],
    disturbed_ms: Arc<AtomicU64>,
    is_leaving: Arc<AtomicBool>,
) -> ConnectOptions {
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
            let was_disturbed = disturbed_ms.load(Relaxed) > 0;
            match event {
                _ if is_leaving.load(Relaxed) => {}
                Event::Connected if !was_disturbed => {}
                Event::Connected | Event::Disconnected | Event::LameDuckMode => {
                    disturbed_ms.store(now_ms(), Relaxed);
                    tracing::warn!("NATS: {event}");
                }
                Event::SlowConsumer(_) | Event::ServerError(_) => tracing::warn!("NATS: {event}"),
                _ => {}
            }
            std::future::ready(())
        })
}
