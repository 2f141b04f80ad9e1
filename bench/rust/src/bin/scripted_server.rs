//! A scripted OpenAI-compatible model and an `echo` tool. Usage: `scripted-server PORT`.
//!
//! Every reply is a function of the request alone; the only state is the call counters.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

type Rejection = (StatusCode, String);
type Shared = Arc<Mutex<Stats>>;

fn reject(reason: impl ToString) -> Rejection {
    (StatusCode::BAD_REQUEST, reason.to_string())
}

#[derive(Default)]
struct Stats {
    model_calls: u64,
    tool_calls: u64,
    repeated_tool_calls: u64,
    seen: HashMap<(String, usize, usize), u32>,
}

/// `bench id=<uid> turns=10 fanout=1 payload=256 latency_ms=0`
///
/// With `tool=NAME`, `echo` goes by that name. With `plan=N`, the one call delegates N goals of one turn.
struct Goal {
    id: String,
    turns: usize,
    fanout: usize,
    payload: usize,
    latency_ms: usize,
    tool: String,
    plan: usize,
}

impl Goal {
    fn parse(text: &str) -> Result<Self, Rejection> {
        let fields: HashMap<_, _> = text.split_whitespace().filter_map(|w| w.split_once('=')).collect();
        let number = |key, default| fields.get(key).map_or(Ok(default), |v| v.parse().map_err(reject));
        Ok(Self {
            id: fields.get("id").ok_or_else(|| reject("the goal has no id="))?.to_string(),
            turns: number("turns", 10)?,
            fanout: number("fanout", 1)?,
            payload: number("payload", 256)?,
            latency_ms: number("latency_ms", 0)?,
            tool: fields.get("tool").unwrap_or(&"echo").to_string(),
            plan: number("plan", 0)?,
        })
    }

    fn calls(&self, turn: usize) -> impl Iterator<Item = Echo> {
        (0..self.fanout).map(move |index| Echo { id: self.id.clone(), turn, index, payload: self.payload })
    }

    /// The final answer: depends on the number, order and content of the tool results.
    fn answer(&self, results: impl Iterator<Item = String>) -> String {
        let (mut count, mut crc) = (0, crc32fast::Hasher::new());
        for result in results {
            count += 1;
            crc.update(result.as_bytes());
            crc.update(b"\n");
        }
        format!("done id={} results={count} checksum={:08x}", self.id, crc.finalize())
    }
}

#[derive(Serialize, Deserialize)]
struct Echo {
    id: String,
    turn: usize,
    index: usize,
    payload: usize,
}

impl Echo {
    /// Pseudo-random letters, four bits each, so that compression gains about 2x and no more.
    fn text(&self) -> String {
        let seed = crc32fast::hash(format!("{}/{}/{}", self.id, self.turn, self.index).as_bytes());
        let mut state = u64::from(seed);
        let letter = |_| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            char::from(b'a' + (state >> 60) as u8)
        };
        (0..self.payload).map(letter).collect()
    }
}

#[derive(Deserialize)]
struct ChatRequest {
    messages: Vec<Message>,
    stream: Option<bool>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    #[serde(default)]
    content: Value,
    tool_calls: Option<Vec<serde::de::IgnoredAny>>,
}

impl Message {
    /// The content, whether it is a string or a list of text parts.
    fn into_text(self) -> String {
        match self.content {
            Value::String(text) => text,
            Value::Array(parts) => parts.iter().filter_map(|p| p["text"].as_str()).collect(),
            _ => String::new(),
        }
    }
}

async fn chat(State(stats): State<Shared>, body: Bytes) -> Result<Response, Rejection> {
    let request: ChatRequest = serde_json::from_slice(&body).map_err(reject)?;
    let (mut goal, mut turn, mut results) = (None, 0, Vec::new());
    for message in request.messages {
        match message.role.as_str() {
            "user" if goal.is_none() => goal = Some(Goal::parse(&message.into_text())?),
            "assistant" if message.tool_calls.as_ref().is_some_and(|c| !c.is_empty()) => turn += 1,
            "tool" => results.push(message.into_text()),
            _ => {}
        }
    }
    let goal = goal.ok_or_else(|| reject("no user message"))?;
    stats.lock().unwrap().model_calls += 1;
    if goal.latency_ms > 0 {
        tokio::time::sleep(Duration::from_millis(goal.latency_ms as u64)).await;
    }

    let (message, finish) = if turn == 0 && goal.plan > 0 {
        let task = |number| {
            let task = format!("bench id={}-{number} turns=1", goal.id);
            json!({"id": format!("t{number}"), "agent": "looper", "task": task})
        };
        let plan = json!({"tasks": (0..goal.plan).map(task).collect::<Vec<_>>()});
        let call = json!({"id": "plan", "function": {"name": "delegate", "arguments": plan.to_string()}});
        (json!({"role": "assistant", "content": null, "tool_calls": [call]}), "tool_calls")
    } else if turn < goal.turns {
        let call = |echo: Echo| {
            json!({"id": format!("call_{turn}_{}", echo.index), "type": "function",
                   "function": {"name": goal.tool, "arguments": json!(echo).to_string()}})
        };
        let calls: Vec<_> = goal.calls(turn).map(call).collect();
        (json!({"role": "assistant", "content": null, "tool_calls": calls}), "tool_calls")
    } else {
        (json!({"role": "assistant", "content": goal.answer(results.into_iter())}), "stop")
    };
    let (prompt, completion) = (body.len() / 4, message.to_string().len() / 4);
    let usage = json!({"prompt_tokens": prompt, "completion_tokens": completion,
                       "total_tokens": prompt + completion});
    let envelope = |object: &str, choices: Value, usage: &Value| {
        json!({"id": format!("chatcmpl-{}-{turn}", goal.id), "object": object, "created": 0,
               "model": "scripted", "choices": choices, "usage": usage})
    };

    if request.stream != Some(true) {
        let choices = json!([{"index": 0, "message": message, "finish_reason": finish}]);
        return Ok(Json(envelope("chat.completion", choices, &usage)).into_response());
    }
    let event = |choices, usage| format!("data: {}\n\n", envelope("chat.completion.chunk", choices, usage));
    let mut events = String::new();
    for delta in deltas(&message) {
        events += &event(json!([{"index": 0, "delta": delta, "finish_reason": null}]), &Value::Null);
    }
    events += &event(json!([{"index": 0, "delta": {}, "finish_reason": finish}]), &Value::Null);
    events += &event(json!([]), &usage);
    events += "data: [DONE]\n\n";
    Ok(([(header::CONTENT_TYPE, "text/event-stream")], events).into_response())
}

/// Splits a message as providers do: text word by word, each call's name before its arguments.
fn deltas(message: &Value) -> Vec<Value> {
    let mut deltas = vec![json!({"role": "assistant"})];
    let words = message["content"].as_str().unwrap_or_default().split_inclusive(' ');
    deltas.extend(words.map(|word| json!({"content": word})));
    for (index, call) in message["tool_calls"].as_array().into_iter().flatten().enumerate() {
        deltas.push(json!({"tool_calls": [{"index": index, "id": call["id"], "type": "function",
                                           "function": {"name": call["function"]["name"], "arguments": ""}}]}));
        deltas.push(json!({"tool_calls": [{"index": index,
                                           "function": {"arguments": call["function"]["arguments"]}}]}));
    }
    deltas
}

async fn echo(State(stats): State<Shared>, body: Bytes) -> Result<String, Rejection> {
    let echo: Echo = serde_json::from_slice(&body).map_err(reject)?;
    let text = echo.text();
    let mut stats = stats.lock().unwrap();
    stats.tool_calls += 1;
    let times = stats.seen.entry((echo.id, echo.turn, echo.index)).or_default();
    *times += 1;
    if *times == 2 {
        stats.repeated_tool_calls += 1;
    }
    Ok(text)
}

/// `echo` as the one tool of an MCP server.
async fn mcp(stats: State<Shared>, Json(request): Json<Value>) -> Result<Response, Rejection> {
    let (key, value) = match request["method"].as_str() {
        _ if request["id"].is_null() => return Ok(StatusCode::ACCEPTED.into_response()),
        Some("initialize") => {
            let server = json!({"name": "scripted", "version": "1"});
            ("result", json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": server}))
        }
        Some("tools/list") => ("result", json!({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]})),
        Some("tools/call") => {
            let text = echo(stats, request["params"]["arguments"].to_string().into()).await?;
            ("result", json!({"content": [{"type": "text", "text": text}]}))
        }
        _ => ("error", json!({"code": -32601, "message": "no such method"})),
    };
    Ok(Json(json!({"jsonrpc": "2.0", "id": request["id"], key: value})).into_response())
}

/// The answer that a correct runtime ends with, for the goal text in the body.
async fn expected(text: String) -> Result<String, Rejection> {
    let goal = Goal::parse(&text)?;
    Ok(goal.answer((0..goal.turns).flat_map(|turn| goal.calls(turn)).map(|echo| echo.text())))
}

async fn stats(State(stats): State<Shared>) -> Json<Value> {
    let stats = stats.lock().unwrap();
    Json(json!({"model_calls": stats.model_calls, "tool_calls": stats.tool_calls,
                "repeated_tool_calls": stats.repeated_tool_calls}))
}

async fn reset(State(stats): State<Shared>) {
    *stats.lock().unwrap() = Stats::default();
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port: u16 = std::env::args().nth(1).ok_or("usage: scripted-server PORT")?.parse()?;
    let app = Router::new()
        .route("/v1/chat/completions", post(chat))
        .route("/tools/echo", post(echo))
        .route("/tools/slow", post(async |_: Bytes| tokio::time::sleep(Duration::from_millis(200)).await))
        .route("/mcp", post(mcp))
        .route("/otlp/v1/{signal}", post(async |_: Bytes| ()))
        .route("/expected", post(expected))
        .route("/stats", get(stats))
        .route("/reset", post(reset))
        .layer(DefaultBodyLimit::max(256 << 20))
        .with_state(Shared::default());
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?; // inherited by accepted connections
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    Ok(axum::serve(socket.listen(4096)?, app).await?)
}
