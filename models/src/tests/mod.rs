//! The adapters against the mock model, over real connections.

mod compatible;
mod conversation;
mod embeddings;
mod errors;
mod fuzz;
mod images;
mod mock;
mod native;
mod real_server;
mod sdks;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use muster_mock_model::{MockModel, Options, Reply};
use muster_proto::{Decision, Failure, FailureKind, Finish, Image, Message, Prompt, Role, Tokens, ToolCall, ToolSpec};
use serde_json::{Value, json};

use crate::{Api, Endpoint, Model};

const KEY: &str = "sk-test-0123456789";

fn endpoint(api: Api, base_url: &str) -> Endpoint {
    Endpoint {
        api,
        base_url: base_url.into(),
        model: "small".into(),
        api_key: Some(KEY.into()),
        api_key_env: Some("MY_KEY".into()),
        headers: Vec::new(),
        timeout: Duration::from_secs(60),
        options: serde_json::Map::new(),
    }
}

fn http() -> reqwest::Client {
    #[allow(deprecated, reason = "ring is the provider that Muster links")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // Loading the system's certificates would take longer than most tests.
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

fn connect(endpoint: Endpoint) -> Box<dyn Model> {
    crate::connect(endpoint, http())
}

fn with_options(endpoint: Endpoint, options: Value) -> Endpoint {
    Endpoint { options: serde_json::from_value(options).unwrap(), ..endpoint }
}

fn reasoning() -> Options {
    Options { reasoning: true, ..Options::default() }
}

fn always(reply: Reply) -> MockModel {
    MockModel::start(move |_| reply.clone())
}

fn prompt(goal: &str) -> Prompt {
    let parameters = json!({"type": "object", "properties": {"to": {"type": "string"}}}).to_string();
    let search = ToolSpec { name: "search".into(), description: "Finds flights".into(), parameters };
    let messages = vec![user(goal)];
    Prompt {
        model: "default".into(),
        system: "Be brief.".into(),
        tools: [search].into(),
        messages,
        max_output_tokens: 1000,
    }
}

fn user(text: &str) -> Arc<Message> {
    Arc::new(Message { text: text.into(), ..Message::default() })
}

/// The start of a GIF, and then `mark`.
fn image(mark: u8) -> Image {
    let base64 = BASE64_STANDARD.encode([&b"GIF89a"[..], &[mark]].concat());
    Image { media_type: "image/gif".into(), hash: "abc".into(), base64 }
}

fn illustrate(prompt: &mut Prompt, place: usize, mark: u8) {
    Arc::make_mut(&mut prompt.messages[place]).images.push(image(mark));
}

/// Adds the turn to the history, and a result for each of its calls.
fn follow(prompt: &mut Prompt, decision: &Decision, result: &str) {
    prompt.messages.push(Arc::new(message(decision).clone()));
    for call in &message(decision).tool_calls {
        let (role, tool_call_id) = (Role::Tool.into(), call.id.clone());
        let is_error = result.is_empty();
        prompt.messages.push(Arc::new(Message {
            role,
            text: result.into(),
            tool_call_id,
            is_error,
            ..Message::default()
        }));
    }
}

fn message(decision: &Decision) -> &Message {
    decision.message.as_ref().unwrap()
}

fn calls(decision: &Decision) -> Vec<(&str, &str)> {
    message(decision).tool_calls.iter().map(|call| (call.name.as_str(), call.arguments.as_str())).collect()
}

/// Also checks that the streamed text is the stored text.
async fn turn(endpoint: Endpoint, prompt: &Prompt) -> Result<Decision, Failure> {
    let streamed = Mutex::new(String::new());
    let decision = connect(endpoint).take_turn(prompt, &|piece| streamed.lock().unwrap().push_str(piece)).await?;
    assert_eq!(*streamed.lock().unwrap(), message(&decision).text);
    Ok(decision)
}

async fn outcome(api: Api, reply: Reply) -> Result<Decision, Failure> {
    let model = always(reply);
    turn(endpoint(api, &model.url()), &prompt("Go")).await
}

fn events(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// Takes a turn from `stream`, and returns it with the body of the request that would replay it.
async fn replayed(api: Api, stream: String) -> (Decision, Value) {
    let decision = outcome(api, Reply::raw(200, stream)).await.unwrap();
    let mut prompt = prompt("Go");
    follow(&mut prompt, &decision, "ok");
    let body = body(&endpoint(api, "http://localhost"), &prompt);
    (decision, body)
}

/// What would be sent. Nothing is.
fn body(endpoint: &Endpoint, prompt: &Prompt) -> Value {
    fn write<D: crate::dialect::Dialect>(endpoint: &Endpoint, prompt: &Prompt) -> Value {
        let mut body = Vec::new();
        D::new(endpoint).write_request(endpoint, prompt, &mut body).unwrap();
        serde_json::from_slice(&body).unwrap()
    }
    match endpoint.api {
        Api::OpenAiChat => write::<crate::openai_chat::Chat>(endpoint, prompt),
        Api::OpenAiResponses => write::<crate::openai_responses::Responses>(endpoint, prompt),
        Api::Anthropic => write::<crate::anthropic::Messages>(endpoint, prompt),
    }
}
