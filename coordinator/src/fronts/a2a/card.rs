//! An agent's card.

use muster_agent::definitions::Agent;
use serde_json::{Value, json};

use crate::fronts::describe;

/// `base` is the address at which the caller has reached the API.
pub(crate) fn card(name: &str, agent: &Agent, base: &str) -> Value {
    let interface = json!({"url": format!("{base}/a2a/{name}"), "protocolBinding": a2a::TRANSPORT_PROTOCOL_JSONRPC, "protocolVersion": a2a::VERSION});
    json!({
        "name": name,
        "description": describe(agent),
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [interface],
        "capabilities": {"streaming": true, "pushNotifications": false},
        "securitySchemes": {"token": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"token": {}}}],
        "defaultInputModes": ["text/plain", "application/json", "application/octet-stream"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": name, "name": name, "description": describe(agent), "tags": ["muster"]}],
    })
}
