//! Whether the models answer, each pool has workers that can run its tools, and the collector takes spans.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::future::join_all;
use muster_bus::{Bus, EXAMINE, Examined};
use muster_config::{Config, ToolKind};
use muster_proto::{Message, Prompt};
use muster_workers::{Executor, ProjectExecutor};
use tokio::time::{sleep, timeout};

use super::Finding;

const ROLL_CALL_TIME: Duration = Duration::from_millis(500);
/// An MCP server may have to be downloaded first.
const EXAMINATION_TIME: Duration = Duration::from_secs(90);
const MODEL_TIME: Duration = Duration::from_secs(60);
/// The fewest that every API takes.
const MODEL_TOKENS: u64 = 16;

/// Asks each model that `pools` use, or that any agent does, for a few tokens.
pub(super) async fn models(config: &Config, executor: &ProjectExecutor, pools: &[String]) -> Vec<Finding> {
    let agents = config.definitions.agents.values().filter(|agent| pools.is_empty() || pools.contains(&agent.pool));
    let agents = agents.filter_map(|agent| agent.with_model());
    let embedders = agents.clone().filter_map(|agent| agent.memory.as_ref()?.embedding_model.as_deref());
    let embedders = embedders.filter(|_| pools.is_empty()).map(|name| (name, true));
    let used: BTreeSet<_> =
        agents.flat_map(|agent| agent.models()).map(|name| (name, false)).chain(embedders).collect();
    let ask = async |(name, embeds): (&str, bool)| {
        let prompt = Prompt {
            model: name.to_owned(),
            system: "".into(),
            tools: Vec::new().into(),
            messages: vec![Arc::new(Message { text: "Say OK.".to_owned(), ..Message::default() })],
            max_output_tokens: MODEL_TOKENS,
        };
        let answer = async {
            match embeds {
                true => executor.embed(name, vec!["OK".to_owned()]).await.map(drop),
                false => executor.take_turn(prompt, &|_| {}).await.map(drop),
            }
        };
        let (check, fix) = (format!("model {name}"), format!("Check the address, name and key in [models.{name}]."));
        match timeout(MODEL_TIME, answer).await {
            Ok(Ok(())) => Finding::ok(check, "it answers"),
            Ok(Err(failure)) => Finding::fault(check, failure.message, fix),
            Err(_) => Finding::fault(check, "no answer in a minute", fix),
        }
    };
    join_all(used.into_iter().filter(|(name, _)| config.models.contains_key(*name)).map(ask)).await
}

/// Each worker tries out its own tools, since only it has their secrets, programs and kernel.
pub(super) async fn all_pools(
    bus: &Bus,
    config: &Config,
    executor: &ProjectExecutor,
    is_local: bool,
) -> Result<Vec<Finding>> {
    let pools: BTreeSet<&str> = config.definitions.pools().collect();
    let present = bus.roll_call(pools.iter().copied(), b"?").await?.take_until(sleep(ROLL_CALL_TIME));
    let mut workers: BTreeMap<_, _> = present.map(|(pool, worker, _)| ((pool, worker), None)).collect().await;
    let own = config.pools();
    let examined = bus.roll_call(own.iter().map(String::as_str), EXAMINE).await?;
    let mut examined = pin!(examined.take_until(sleep(EXAMINATION_TIME)));
    while workers.iter().any(|((pool, _), tools)| tools.is_none() && own.contains(pool))
        && let Some((pool, worker, presence)) = examined.next().await
    {
        workers.extend(presence.examined.map(|tools| ((pool, worker), Some(tools))));
    }
    let mut findings = Vec::new();
    for pool in pools {
        let (check, is_own) = (format!("pool {pool}"), own.iter().any(|own| own == pool));
        let serving: Vec<_> = workers.iter().filter(|((served, _), _)| served == pool).collect();
        match serving.len() {
            0 if is_local && is_own => findings.extend(pools_here(config, executor, &[pool.to_owned()]).await),
            0 => findings.push(unserved(config, pool, is_own)),
            count => findings.push(Finding::ok(&check, format!("workers: {count}"))),
        }
        let silent = serving.iter().filter(|(_, tools)| tools.is_none() && is_own);
        findings
            .extend(silent.map(|((_, id), _)| Finding::fault(&check, format!("{id} did not finish"), "Read its log.")));
        let tools: BTreeSet<&Examined> = serving.iter().flat_map(|(_, tools)| tools.iter().flatten()).collect();
        findings.extend(tools.into_iter().filter_map(|tool| tool_finding(config, pool, tool)));
    }
    Ok(findings)
}

fn unserved(config: &Config, pool: &str, is_own: bool) -> Finding {
    let tools = config.tools.iter().filter(|(_, tool)| tool.pool == pool).map(|(name, _)| name.as_str());
    let agents =
        config.definitions.agents.iter().filter(|(_, agent)| agent.pool == pool).map(|(name, _)| name.as_str());
    let fix = match is_own {
        true => format!("Unless it is scaled to zero, run: muster worker --pool {pool}"),
        false => "Unless it is scaled to zero, start the worker in code that serves it.".to_owned(),
    };
    let names = tools.chain(agents).collect::<Vec<_>>().join(", ");
    Finding::warning(format!("pool {pool}"), format!("no worker serves {names}"), fix)
}

pub(super) async fn pools_here(config: &Config, executor: &ProjectExecutor, pools: &[String]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for pool in pools {
        findings.extend(executor.examine(pool).await.iter().filter_map(|tool| tool_finding(config, pool, tool)));
    }
    findings
}

/// Nothing for a tool that was only set up, and not tried.
fn tool_finding(config: &Config, pool: &str, (tool, fault): &Examined) -> Option<Finding> {
    let (kind, works, fix) = match config.tools.get(tool).map(|tool| &tool.kind) {
        Some(ToolKind::Mcp(_)) => (
            "MCP server",
            Some("it lists its tools"),
            "Check its command or URL, and its secrets, on the pool's workers.",
        ),
        Some(ToolKind::Sandbox(_)) => (
            "sandbox",
            Some("it runs code"),
            "Give the pool's workers the interpreter, and a kernel with Landlock and seccomp.",
        ),
        _ => ("tool", None, "Check its settings and secrets on the pool's workers."),
    };
    let check = format!("{kind} {tool} in the pool {pool}");
    match fault {
        Some(fault) => Some(Finding::fault(check, fault, fix)),
        None => works.map(|works| Finding::ok(check, works)),
    }
}

pub(super) async fn collector() -> Finding {
    let tried = tokio::task::spawn_blocking(muster_telemetry::try_collector).await;
    match tried.unwrap_or_else(|panic| Err(panic.to_string())) {
        Ok(true) => Finding::ok("collector", "it takes spans"),
        Ok(false) => Finding::ok("collector", "none is set, so traces are only in the dashboard"),
        Err(fault) => Finding::fault(
            "collector",
            fault,
            "Check OTEL_EXPORTER_OTLP_ENDPOINT. Port 4318 goes with `http/protobuf`, and 4317 with `grpc`.",
        ),
    }
}
