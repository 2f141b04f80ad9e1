//! What the project says of a tool of any kind: its effect, approval, schemas, rate and job.

use muster_agent::tools::{Condition, Overrides, Poll, Wait};
use muster_agent::{Template, variables};
use muster_proto::EffectClass;
use serde_json::Value;

use crate::document::{Node, Result, Table};
use crate::expressions::{expression, sees, template};
use crate::{access, rates, schemas, settings};

/// These can be set for a whole family.
pub(super) const SHARED_KEYS: &[&str] =
    &["effect", "approval", "approval_timeout", "approvers", "exclude_submitter", "retries", "trust", "rate"];
/// These only for one tool.
pub(super) const OWN_KEYS: &[&str] = &["description", "parameters", "returns", "job"];
const EFFECTS: [(&str, EffectClass); 3] =
    [("read", EffectClass::Read), ("idempotent", EffectClass::Idempotent), ("write", EffectClass::Write)];
const DEFAULT_JOB_MS: u64 = 12 * 60 * 60 * 1000;
const DEFAULT_POLL_MS: u64 = 10_000;

pub(super) fn read(table: &Table<'_>) -> Result<Overrides> {
    Ok(Overrides {
        description: table.optional("description", Node::text)?.map(str::to_owned),
        parameters: table.optional("parameters", schemas::parameters)?,
        returns: table.optional("returns", schemas::schema)?,
        effect: table.optional("effect", |node| node.choice(&EFFECTS))?,
        approval: table.optional("approval", approval)?,
        approval_timeout_ms: table.optional("approval_timeout", settings::milliseconds)?,
        approvers: table.optional("approvers", access::members)?,
        exclude_submitter: table.optional("exclude_submitter", Node::boolean)?,
        retries: table.optional("retries", |node| node.count(0))?,
        untrusted: table.optional("trust", settings::is_untrusted)?,
        rate: table.optional("rate", rates::of_tool)?,
        wait: table.optional("job", job)?,
    })
}

fn approval(node: Node<'_>) -> Result<Condition> {
    match node.value().as_bool() {
        Some(always) => Ok(Condition::Fixed(always)),
        None => expression(node, &mut sees(variables::GUARD)).map(Condition::Expression),
    }
}

fn job(node: Node<'_>) -> Result<Wait> {
    let table = node.table(&["poll", "callback", "args", "every", "done", "failed", "cancel", "timeout"])?;
    let timeout_ms = table.optional("timeout", settings::milliseconds)?.unwrap_or(DEFAULT_JOB_MS);
    let way = table.one_of(&["poll", "callback"])?;
    if way.key == "callback" {
        table.refuse(&["args", "every", "done", "failed", "cancel"], "is for a job with `poll`")?;
        return way.boolean()?.then_some(Wait::Callback { timeout_ms }).ok_or_else(|| way.expected("true"));
    }
    let outcome = |node| expression(node, &mut sees(variables::POLLED));
    let poll = Poll {
        tool: way.text()?.to_owned(),
        arguments: match table.get("args") {
            Some(args) => template(args, &mut sees(variables::POLL))?,
            None => Template::try_from(Value::from("{{ job }}")).map_err(|fault| node.error(fault))?,
        },
        every_ms: table.optional("every", settings::milliseconds)?.unwrap_or(DEFAULT_POLL_MS),
        done: outcome(table.required("done")?)?,
        failed: table.optional("failed", outcome)?,
        cancel: table.optional("cancel", Node::text)?.map(str::to_owned),
    };
    Ok(Wait::Poll { timeout_ms, poll: Box::new(poll) })
}
