//! `[triggers.NAME]`

mod schedule;

use muster_agent::{Definitions, Expression, Template};

pub use schedule::{Overlap, Schedule};

use crate::document::{Node, Result, Section};
use crate::expressions::{expression, sees, template};
use crate::{secrets, settings};

const KEYS: &[&str] = &["cron", "webhook", "subject", "stream", "agent", "input", "when", "key", "id", "trust"];
const SIGNATURES: [(&str, Signature); 3] =
    [("standard", Signature::Standard), ("github", Signature::GitHub), ("stripe", Signature::Stripe)];

#[derive(Clone, Debug)]
pub struct Trigger {
    pub source: Source,
    pub agent: String,
    pub input: Template,
    pub when: Option<Expression>,
    /// Events with the same value go to the same open goal.
    pub key: Option<Expression>,
    /// Events with the same value are the same event.
    pub id: Option<Expression>,
    pub untrusted: bool,
}

#[derive(Clone, Debug)]
pub enum Source {
    Cron(Box<Schedule>),
    /// Its sender has an API token.
    Webhook,
    SignedWebhook {
        signature: Signature,
        secret_env: String,
    },
    Subject {
        subject: String,
        stream: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signature {
    Standard,
    GitHub,
    Stripe,
}

pub(crate) fn read(node: Node<'_>, agents: &Section<'_>, definitions: &Definitions) -> Result<Trigger> {
    let table = node.table(&[KEYS, schedule::KEYS].concat())?;
    let way = table.one_of(&["cron", "webhook", "subject"])?;
    let (source, variables): (_, &[&str]) = match way.key {
        "cron" => (Source::Cron(Box::new(schedule::read(way, &table)?)), &["time"]),
        "webhook" => (webhook(way)?, &["event", "headers"]),
        _ => {
            let stream =
                table.optional("stream", |node| checked(node, muster_proto::limits::is_name, "a stream's name"))?;
            (
                Source::Subject { subject: checked(way, is_subject, "a NATS subject, such as \"orders.*\"")?, stream },
                &["event", "headers", "subject"],
            )
        }
    };
    let is_cron = way.key == "cron";
    table.refuse(
        if is_cron { &["id", "trust"] } else { schedule::KEYS },
        &format!("is not for a trigger with `{}`", way.key),
    )?;
    table.refuse(if way.key == "subject" { &[] } else { &["stream"] }, "is for a trigger with `subject`")?;
    let agent = match (table.get("agent"), definitions.default_agent()) {
        (None, Some(default)) => default.to_owned(),
        _ => agents.reference(table.required("agent")?)?,
    };
    let input = match table.get("input") {
        None if !is_cron => {
            Template::try_from(serde_json::Value::from("{{ event }}")).map_err(|fault| node.error(fault))?
        }
        _ => template(table.required("input")?, &mut sees(variables))?,
    };
    let rule = |key| table.optional(key, |node| expression(node, &mut sees(variables)));
    let untrusted = table.optional("trust", settings::is_untrusted)?;
    Ok(Trigger {
        source,
        agent,
        input,
        when: rule("when")?,
        key: rule("key")?,
        id: rule("id")?,
        untrusted: untrusted.unwrap_or(!is_cron),
    })
}

fn webhook(node: Node<'_>) -> Result<Source> {
    let table = node.table(&["secret_env", "signature"])?;
    if table.get("secret_env").or(table.get("signature")).is_none() {
        return Ok(Source::Webhook);
    }
    Ok(Source::SignedWebhook {
        signature: table.optional("signature", |node| node.choice(&SIGNATURES))?.unwrap_or(Signature::Standard),
        secret_env: secrets::variable(table.required("secret_env")?)?,
    })
}

fn checked(node: Node<'_>, is_right: fn(&str) -> bool, what: &str) -> Result<String> {
    Some(settings::expanded(node)?).filter(|text| is_right(text)).ok_or_else(|| node.expected(what))
}

/// A wildcard at the start would take in the replies and the work of everything else on the server.
fn is_subject(subject: &str) -> bool {
    let is_token = |token: &str| {
        token == "*" || !(token.is_empty() || token.contains(['*', '>']) || token.contains(char::is_whitespace))
    };
    subject.starts_with(char::is_alphanumeric) && subject.strip_suffix(".>").unwrap_or(subject).split('.').all(is_token)
}

impl Trigger {
    pub fn secret(&self) -> Option<&str> {
        if let Source::SignedWebhook { secret_env, .. } = &self.source { Some(secret_env) } else { None }
    }

    pub(crate) fn describe(&self) -> String {
        let source = match &self.source {
            Source::Cron(schedule) => format!("at {}", schedule.identity),
            Source::Webhook => "on a webhook with an API token".to_owned(),
            Source::SignedWebhook { secret_env, .. } => format!("on a webhook signed with {secret_env}"),
            Source::Subject { subject, .. } => format!("on the NATS subject {subject}"),
        };
        format!("starts {} {source}", self.agent)
    }
}
