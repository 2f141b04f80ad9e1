//! The connection string, TLS, and a session whose query stops when it is dropped.

use std::error::Error as _;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use muster_config::PostgresSettings;
use muster_proto::{Failure, FailureKind};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::secrets::{Redactor, Secrets};

/// A cancel that reaches the server just ahead of its query is lost, so it is repeated.
const CANCELS: usize = 5;
const CANCEL_TIME: Duration = Duration::from_secs(2);

pub(super) struct Server {
    config: Config,
    tls: MakeRustlsConnect,
    redactor: Redactor,
}

pub(super) struct Session {
    pub(super) client: Client,
    /// Set when no query can still be running.
    pub(super) is_idle: bool,
    cancel: Option<oneshot::Sender<()>>,
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(cancel) = self.cancel.take().filter(|_| !self.is_idle) {
            let _ = cancel.send(());
        }
    }
}

impl Server {
    pub(super) fn new(settings: &PostgresSettings, secrets: &Secrets<'_>) -> Result<Self, Failure> {
        let text = secrets.get(&settings.url_env)?;
        // Here `require` checks the certificate and the host's name too.
        let plain = text.trim().replace("sslmode=verify-full", "sslmode=require");
        let plain = plain.replace("sslmode=verify-ca", "sslmode=require");
        // The library's error could quote a part of the password.
        let mut config: Config = plain.parse().map_err(|_| {
            let fault = "is not a connection string such as postgres://USER:PASSWORD@HOST/DATABASE, or has an option \
                         that is not supported. In place of `sslrootcert`, set the tool's `ca_file`";
            secrets.fault(&settings.url_env, fault)
        })?;
        // Whoever is on the way could turn `prefer` into plain text.
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_plain = is_local(&config) && settings.ca_file.is_none();
            config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
        }
        if config.get_application_name().is_none() {
            config.application_name("muster");
        }
        let tls = match (&settings.ca_file, config.get_ssl_mode()) {
            // The system's certificates are slow to read, and may be absent.
            (_, SslMode::Disable) => trusting(RootCertStore::empty()).map_err(|error| error.to_string()),
            (Some(file), _) => roots(file).and_then(trusting).map_err(|error| format!("{}: {error}", file.display())),
            (None, _) => ClientConfig::with_platform_verifier().map_err(|error| error.to_string()),
        };
        let tls = tls.map_err(|error| Failure::permanent(format!("cannot read the certificates to trust: {error}")))?;
        let password = String::from_utf8_lossy(config.get_password().unwrap_or_default()).into_owned();
        Ok(Self { redactor: Redactor::new([&*text, &*password])?, tls: MakeRustlsConnect::new(tls), config })
    }

    pub(super) async fn connect(&self, deadline: Instant) -> Result<Session, Failure> {
        let failure = |kind, why: &str| Failure::new(kind, format!("could not connect to PostgreSQL: {why}"));
        let (client, mut connection) = match timeout_at(deadline, self.config.connect(self.tls.clone())).await {
            Ok(Ok(connected)) => connected,
            Ok(Err(error)) if is_untrusted(&error) => {
                let advice = "If the server's certificate is from a private authority, set the tool's `ca_file`";
                return Err(failure(FailureKind::Permanent, &format!("{}. {advice}", self.words(&error))));
            }
            Ok(Err(error)) if may_pass(&error) => return Err(failure(FailureKind::Unreachable, &self.words(&error))),
            Ok(Err(error)) => return Err(failure(FailureKind::Permanent, &self.words(&error))),
            Err(_) => return Err(failure(FailureKind::Unreachable, "it did not answer in time")),
        };
        let ((cancel, cancelled), token, tls) = (oneshot::channel(), client.cancel_token(), self.tls.clone());
        tokio::spawn(async move {
            // The connection ends once its client is gone and its last query is over.
            tokio::select! {
                _ = &mut connection => return,
                Ok(()) = cancelled => {}
            }
            for _ in 0..CANCELS {
                let _ = timeout(CANCEL_TIME, token.cancel_query(tls.clone())).await;
                if timeout(CANCEL_TIME, &mut connection).await.is_ok() {
                    return;
                }
            }
        });
        Ok(Session { client, is_idle: false, cancel: Some(cancel) })
    }

    pub(super) fn words(&self, error: &Error) -> String {
        let words = match (error.as_db_error(), error.source()) {
            (Some(error), _) => {
                let parts = [Some(error.message()), error.detail(), error.hint()].into_iter().flatten();
                parts.map(|part| part.trim_end_matches('.')).collect::<Vec<_>>().join(". ")
            }
            (None, Some(source)) => format!("{error}: {source}"),
            (None, None) => error.to_string(),
        };
        muster_agent::text::excerpt(&self.redactor.text(words.as_bytes()), crate::tools::QUOTED_BYTES)
    }
}

/// A lost connection, a deadlock or other conflict, a server that is full, and one that is starting or stopping.
pub(super) fn may_pass(error: &Error) -> bool {
    match error.code() {
        Some(state) => ["08", "40", "53300", "55P03", "57P0"].iter().any(|class| state.code().starts_with(class)),
        None => error.is_closed() || error.source().is_some_and(|source| source.is::<std::io::Error>()),
    }
}

fn is_untrusted(error: &Error) -> bool {
    let cause = error.source().and_then(|source| source.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref());
    matches!(cause, Some(rustls::Error::InvalidCertificate(_)))
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback()),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn roots(file: &Path) -> Result<RootCertStore, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file)? {
        roots.add(certificate?)?;
    }
    if roots.is_empty() { Err("it has no certificate in PEM form".into()) } else { Ok(roots) }
}

fn trusting(roots: RootCertStore) -> Result<ClientConfig, Box<dyn std::error::Error>> {
    let provider = CryptoProvider::get_default().ok_or("the program has installed no provider for rustls")?;
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_on_this_machine_is_spoken_to_in_plain_text_unasked() {
        #[allow(deprecated, reason = "ring is the provider that Muster links")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        for (text, mode) in [
            ("postgres://u@localhost/d", SslMode::Disable),
            ("host=/run/postgresql", SslMode::Disable),
            ("postgres://u@db.example/d", SslMode::Require),
            ("postgres://u@localhost,db.example/d?sslmode=prefer", SslMode::Require),
            ("host=localhost hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://u@localhost/d?sslmode=verify-full", SslMode::Require),
            ("postgres://u@db.example/d?sslmode=disable", SslMode::Disable),
        ] {
            let settings = PostgresSettings { url_env: "URL".to_owned(), ca_file: None, functions: Vec::new() };
            let secrets = Secrets { lookup: &move |_| Some(text.to_owned()), user: String::new() };
            assert_eq!(Server::new(&settings, &secrets).unwrap().config.get_ssl_mode(), mode, "{text}");
        }
    }
}
