//! `rate` and `caps`: limits that hold across goals.

use muster_agent::definitions::{Caps, Rate};

use crate::document::{Node, Result};

const CALL_KEYS: &[&str] = &["requests_per_second", "requests_per_minute", "concurrent"];
/// The open goals of a capped agent are listed in one NATS message.
const MOST_OPEN_GOALS: u64 = 5000;

pub(crate) fn of_model(node: Node<'_>) -> Result<Rate> {
    rate(node, &[CALL_KEYS, &["tokens_per_minute"]].concat())
}

pub(crate) fn of_tool(node: Node<'_>) -> Result<Rate> {
    rate(node, CALL_KEYS)
}

fn rate(node: Node<'_>, keys: &[&str]) -> Result<Rate> {
    let table = node.table(keys)?;
    let limit = |key| table.optional(key, |node| node.count(1));
    Ok(Rate {
        requests_per_second: limit("requests_per_second")?,
        requests_per_minute: limit("requests_per_minute")?,
        tokens_per_minute: limit("tokens_per_minute")?,
        concurrent: limit("concurrent")?,
    })
}

pub(crate) fn caps(node: Node<'_>) -> Result<Caps> {
    let table = node.table(&["open_goals", "daily_cost_usd"])?;
    let open_goals = table.optional("open_goals", |node| match node.count(1)? {
        count if count <= MOST_OPEN_GOALS => Ok(count),
        _ => Err(node.expected(&format!("{MOST_OPEN_GOALS} at most"))),
    })?;
    Ok(Caps { open_goals, daily_cost_nano_usd: table.optional("daily_cost_usd", Node::nano_usd)? })
}

pub(crate) fn describe(rate: Rate) -> Vec<String> {
    let limits = [
        (rate.requests_per_second, "requests a second"),
        (rate.requests_per_minute, "requests a minute"),
        (rate.tokens_per_minute, "tokens a minute"),
        (rate.concurrent, "at once"),
    ];
    limits.into_iter().filter_map(|(limit, unit)| Some(format!("{} {unit}", limit?))).collect()
}
