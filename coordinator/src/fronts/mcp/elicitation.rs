//! A goal's requests as forms for an MCP client's user, and their replies as answers.

use muster_proto::{RequestKind, api};
use rmcp::model::ElicitationSchema;
use serde_json::{Value, json};

use crate::fronts::{answer_to, question};

/// The request's own form, if it is flat enough for MCP.
fn own_form(request: &api::Request) -> Option<Value> {
    let form: ElicitationSchema = serde_json::from_value(request.schema.clone()?).ok()?;
    serde_json::to_value(form).ok()
}

/// The parameters of `elicitation/create`.
pub(super) fn form(request: &api::Request) -> Value {
    let one = |name: &str, field: Value| json!({"type": "object", "properties": {name: field}, "required": [name]});
    let schema = match (request.kind, &request.schema) {
        (RequestKind::Question, Some(schema)) => own_form(request).unwrap_or_else(|| {
            one("answer", json!({"type": "string", "description": format!("It must fit {schema}")}))
        }),
        (RequestKind::Question, None) => one("answer", json!({"type": "string"})),
        _ => one("approve", json!({"type": "boolean"})),
    };
    json!({"mode": "form", "message": question(request), "requestedSchema": schema})
}

pub(super) fn input_requests(request: &api::Request) -> Value {
    json!({&request.id: {"method": "elicitation/create", "params": form(request)}})
}

/// Nothing if the form was only dismissed.
pub(super) fn answer(request: &api::Request, reply: &Value) -> Option<api::Answer> {
    let (content, decided) = (&reply["content"], |yes| api::Answer { approve: Some(yes), ..api::Answer::default() });
    match (reply["action"].as_str()?, request.kind) {
        ("decline", _) => Some(decided(false)),
        ("accept", RequestKind::Question) if own_form(request).is_some() => Some(answer_to(request, content.clone())),
        ("accept", RequestKind::Question) => Some(answer_to(request, content.get("answer")?.clone())),
        ("accept", _) => content["approve"].as_bool().map(decided),
        _ => None,
    }
}
