//! Commands for the user to paste. They carry the options that lead back to the same goals.

use std::path::Path;
use std::time::Duration;

use muster_proto::api::{Goal, Request};
use muster_proto::{RequestKind, StopReason};

use super::text::shell_word;
use crate::args::{DEFAULT_NAMESPACE, Options};

pub(crate) fn command(options: &Options, verb: &str, operands: &[&str], flags: &[&str]) -> String {
    let program = std::env::args_os().next().unwrap_or_else(|| "muster".into());
    let path = |path: &Path| path.display().to_string();
    let shared = [
        ("--config", options.config.as_deref().map(path)),
        ("--data-dir", options.data_dir.as_deref().map(path)),
        ("--nats", options.nats.clone()),
        ("--namespace", Some(options.namespace.clone()).filter(|name| name != DEFAULT_NAMESPACE)),
        ("--url", options.url.clone()),
        ("--base-url", options.base_url.clone()),
        ("--model", options.model.clone()),
    ];
    let spell = |(flag, value): (&str, Option<String>)| {
        let may_hold_secret = (flag == "--nats" || flag.ends_with("url")) && value.as_ref()?.contains(['@', '?']);
        let variable = || format!("\"$MUSTER_{}\"", flag[2..].replace('-', "_").to_uppercase());
        Some(format!("{flag} {}", if may_hold_secret { variable() } else { shell_word(&value?).into_owned() }))
    };
    let quote = |word: &&str| shell_word(word).into_owned();
    let flags = shared.into_iter().filter_map(spell).chain(flags.iter().map(quote));
    let mut words = vec![quote(&&*program.to_string_lossy()), verb.to_owned()];
    if operands.iter().any(|operand| operand.starts_with('-')) {
        words.extend(flags.chain(["--".to_owned()]).chain(operands.iter().map(quote)));
    } else {
        words.extend(operands.iter().map(quote).chain(flags));
    }
    words.join(" ")
}

/// The commands that settle a request, one a line.
pub(crate) fn answers(options: &Options, goal: &str, request: &Request) -> String {
    let ways: &[(&str, &[&str])] = match request.kind {
        RequestKind::Approval => &[("approve", &[]), ("deny", &["--reason", "WHY"])],
        RequestKind::Question if request.schema.is_some() => &[("answer", &["--value", "JSON"])],
        RequestKind::Question => &[("answer", &["--value", "TEXT"])],
        RequestKind::OutcomeUnknown => &[("answer", &["--value", "RESULT"]), ("answer", &["--retry"])],
    };
    let lines = ways.iter().map(|(verb, flags)| format!("  {}", command(options, verb, &[goal, &request.id], flags)));
    lines.collect::<Vec<_>>().join("\n")
}

/// For a goal at a limit: the command that at least doubles it, and by enough to get somewhere.
pub(super) fn raise(options: &Options, goal: &Goal) -> Option<String> {
    let (limits, usage) = (&goal.limits, &goal.usage);
    let (flag, value) = match goal.stop_reason? {
        StopReason::TurnLimit => ("--max-turns", (usage.turns + usage.turns.max(10)).to_string()),
        StopReason::TokenLimit => {
            let tokens = limits.tokens?;
            ("--max-tokens", tokens.saturating_add(tokens.max(50_000)).to_string())
        }
        StopReason::CostLimit => ("--max-cost", format!("{:.2}", limits.cost_usd? + limits.cost_usd?.max(0.25))),
        StopReason::TimeLimit => {
            let time = humantime::parse_duration(limits.time.as_ref()?).ok()?;
            let raised = Duration::from_secs((time + time.max(Duration::from_secs(60))).as_secs());
            ("--max-time", humantime::format_duration(raised).to_string())
        }
        _ => return None,
    };
    Some(command(options, "send", &[&goal.id], &[flag, &value]))
}
