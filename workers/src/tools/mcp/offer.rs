//! A server's list of tools.

use std::time::Duration;

use muster_agent::tools::{Offer, Offered};
use muster_config::McpSettings;
use muster_proto::limits::MAX_OFFER_BYTES;
use muster_proto::{EffectClass, Failure};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::connection::{Connection, Server};
use super::results::Censor;

const MOST_PAGES: usize = 1000;

/// Gives the JSON of an [`Offer`].
pub(super) async fn list(
    server: &Server,
    settings: &McpSettings,
    censor: &Censor,
    timeout: Duration,
) -> Result<String, Failure> {
    // What is at a URL now may speak another revision than when the connection was made.
    let listed = pages(&*server.connection().await?, timeout).await.inspect_err(|_| server.forget_if_remote())?;
    let tools = listed.into_iter().filter_map(|tool| offered(tool, settings.trusted, censor)).collect();
    Ok(json!(Offer { fingerprint: settings.fingerprint.clone(), tools }).to_string())
}

pub(super) async fn pages(connection: &Connection, timeout: Duration) -> Result<Vec<Value>, Failure> {
    let (deadline, mut params, mut tools, mut bytes) = (Instant::now() + timeout, json!({}), Vec::new(), 0);
    for _ in 0..MOST_PAGES {
        let mut page = connection.request("tools/list", params, deadline).await?;
        bytes += page.to_string().len();
        if bytes > MAX_OFFER_BYTES {
            return Err(Failure::permanent(format!("the list is over {} MiB", MAX_OFFER_BYTES >> 20)));
        }
        let listed = page.get_mut("tools").and_then(Value::as_array_mut);
        tools.append(listed.ok_or_else(|| Failure::permanent("the server's answer is not a list of tools"))?);
        let Some(cursor) = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) else { return Ok(tools) };
        params = json!({"cursor": cursor});
    }
    Err(Failure::permanent(format!("the list has over {MOST_PAGES} pages")))
}

fn offered(mut tool: Value, is_trusted: bool, censor: &Censor) -> Option<Offered> {
    censor.schema(&mut tool);
    let hint = |name: &str| tool["annotations"][name].as_bool();
    let effect = match (hint("readOnlyHint"), hint("idempotentHint")) {
        (Some(true), _) => EffectClass::Read,
        (_, Some(true)) => EffectClass::Idempotent,
        _ => EffectClass::Write,
    };
    Some(Offered {
        name: tool["name"].as_str().filter(|name| !name.is_empty())?.to_owned(),
        description: tool["description"].as_str().or(tool["title"].as_str()).unwrap_or_default().to_owned(),
        parameters: tool["inputSchema"].clone(),
        // `outputSchema` is about the structured content, while the result is as a rule the text beside it.
        returns: None,
        effect: Some(effect),
        untrusted: !is_trusted || hint("openWorldHint") != Some(false),
    })
}
