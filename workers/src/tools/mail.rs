//! `mail` tools: one mail over SMTP.
//!
//! The commands are given one by one, since only the step at which a failure came tells whether the mail may be out.

mod message;

use std::time::Duration;

use async_trait::async_trait;
use lettre::address::Envelope;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, CertificateStore, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail as MailFrom, Rcpt};
use lettre::transport::smtp::extension::{ClientId, MailBodyParameter, MailParameter};
use lettre::transport::smtp::{self, response::Response};
use muster_agent::text::excerpt;
use muster_config::{MailSettings, MailTls};
use muster_proto::{Failure, FailureKind, ToolOutput, ToolWork};
use tokio::time::{Instant, timeout, timeout_at};

use super::{QUOTED_BYTES, Tool, uncertain};
use crate::secrets::{Redactor, Secrets};

const GOODBYE_TIME: Duration = Duration::from_secs(1);

pub(super) struct Mail {
    settings: MailSettings,
    tls: Option<TlsParameters>,
    credentials: Option<Credentials>,
    redactor: Redactor,
    timeout: Duration,
}

impl Mail {
    pub(super) fn new(settings: &MailSettings, timeout: Duration, secrets: &Secrets<'_>) -> Result<Self, Failure> {
        let secret = |variable| secrets.get(variable).map(|value| value.trim_end_matches(['\r', '\n']).to_owned());
        let login = match &settings.login_env {
            Some((user, password)) => Some((secret(user)?, secret(password)?)),
            None => None,
        };
        let tls = (settings.tls != MailTls::None).then(|| tls(settings)).transpose();
        Ok(Self {
            settings: settings.clone(),
            tls: tls.map_err(|fault| Failure::permanent(format!("{} cannot set up TLS: {fault}", secrets.user)))?,
            redactor: Redactor::new(login.iter().map(|(_, password)| password.as_str()))?,
            credentials: login.map(|(user, password)| Credentials::new(user, password)),
            timeout,
        })
    }

    /// All the steps before the mail itself. Whatever fails here, nothing was sent.
    async fn prepare(&self, envelope: &Envelope, is_ascii: bool) -> Result<AsyncSmtpConnection, Failure> {
        let MailSettings { host, port, .. } = &self.settings;
        let hello = ClientId::default();
        let at_once = self.tls.clone().filter(|_| self.settings.tls == MailTls::Implicit);
        let connected = AsyncSmtpConnection::connect_tokio1((host.as_str(), *port), None, &hello, at_once, None).await;
        let mut connection = connected.map_err(self.not_sent(format!("connecting to {host}:{port}")))?;
        if let Some(tls) = self.tls.clone().filter(|_| self.settings.tls == MailTls::Starttls) {
            connection.starttls(tls, &hello).await.map_err(self.not_sent("starting TLS"))?;
        }
        if let Some(credentials) = &self.credentials {
            connection.auth(DEFAULT_MECHANISMS, credentials).await.map_err(self.not_sent("signing in"))?;
        }
        let unicode = [MailParameter::SmtpUtfEight, MailParameter::Body(MailBodyParameter::EightBitMime)];
        let sender = MailFrom::new(envelope.from().cloned(), if is_ascii { Vec::new() } else { unicode.into() });
        connection.command(sender).await.map_err(self.not_sent("naming the sender"))?;
        for address in envelope.to() {
            let step = format!("naming the recipient {address}");
            connection.command(Rcpt::new(address.clone(), Vec::new())).await.map_err(self.not_sent(step))?;
        }
        // A server that is not waiting for the mail would read its lines as commands.
        match connection.command(Data).await.map_err(self.not_sent("starting the mail"))? {
            reply if reply.has_code(354) => Ok(connection),
            reply => Err(Failure::permanent(format!(
                "the mail was not sent: the server answered DATA with {}",
                reply.code()
            ))),
        }
    }

    fn not_sent(&self, step: impl AsRef<str>) -> impl FnOnce(smtp::Error) -> Failure {
        move |error| {
            let kind = if error.is_transient() {
                FailureKind::Unavailable
            } else if error.is_permanent() || error.is_client() {
                FailureKind::Permanent
            } else {
                FailureKind::Unreachable
            };
            Failure::new(kind, format!("the mail was not sent, as {} failed: {}", step.as_ref(), self.quote(&error)))
        }
    }

    fn quote(&self, words: &dyn ToString) -> String {
        excerpt(&self.redactor.text(words.to_string().as_bytes()), QUOTED_BYTES)
    }

    fn outcome(&self, reply: Option<Result<Response, smtp::Error>>) -> Result<(), Failure> {
        let why = match reply {
            Some(Ok(reply)) if reply.code().to_string().starts_with('2') => return Ok(()),
            Some(Ok(reply)) => format!("the server answered {}", reply.code()),
            Some(Err(error)) if error.status().is_some() => return Err(self.not_sent("handing it over")(error)),
            Some(Err(error)) => self.quote(&error),
            None => format!("the server did not confirm it within {:?}", self.timeout),
        };
        Err(uncertain(format!("the mail may have been sent: {why}")))
    }
}

#[async_trait]
impl Tool for Mail {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let (deadline, settings) = (Instant::now() + self.timeout, self.settings.clone());
        let draft = super::arguments(&work)?;
        let composed = tokio::task::spawn_blocking(move || {
            message::compose(draft, &settings, &work).map(|message| (message.envelope().clone(), message.formatted()))
        });
        let composed = composed.await.unwrap_or_else(|error| Err(error.to_string()));
        let (envelope, bytes) =
            composed.map_err(|fault| Failure::permanent(format!("the mail was not sent: {fault}")))?;

        let is_ascii = bytes.is_ascii() && envelope.to().iter().all(|address| address.to_string().is_ascii());
        let mut connection = timeout_at(deadline, self.prepare(&envelope, is_ascii)).await.map_err(|_| {
            let message = format!("the mail was not sent: the server was not ready within {:?}", self.timeout);
            Failure::new(FailureKind::Unreachable, message)
        })??;
        self.outcome(timeout_at(deadline, connection.message(&bytes)).await.ok())?;
        let _ = timeout(GOODBYE_TIME, connection.quit()).await;
        let recipients: Vec<String> = envelope.to().iter().map(ToString::to_string).collect();
        Ok(ToolOutput {
            text: format!("The server took the mail for {}.", recipients.join(", ")),
            ..ToolOutput::default()
        })
    }
}

fn tls(settings: &MailSettings) -> Result<TlsParameters, Box<dyn std::error::Error>> {
    let mut tls = TlsParameters::builder(settings.host.clone());
    if let Some(path) = &settings.ca_file {
        let pem = std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
        tls = tls.certificate_store(CertificateStore::None).add_root_certificate(Certificate::from_pem(&pem)?);
    }
    Ok(tls.build()?)
}
