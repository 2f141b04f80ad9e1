//! The Rust worker under test, the twin of `sdk/python/tests/conformance_worker.py`.

use muster_workers::sdk::{Agent, Call, EffectClass, Error, Reply, Result, Role, StartError, Tool, Turn, Worker};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::harness::{Duration, Instant, Value, json};

pub(super) const PROGRAM: &str = "RUST_WORKER_PROGRAM";

macro_rules! shown {
    ($module:ident, $file:literal) => {
        mod $module {
            include!($file);
            pub(super) const MAIN: fn() -> Result<(), StartError> = main;
        }
    };
}
shown!(shown_tool, "shown/tool.rs");
shown!(shown_agent, "shown/agent.rs");

/// The test binary runs itself as the worker, which saves linking another.
#[test]
#[ignore = "no test, but the program that other tests start"]
fn program() {
    let ended = match std::env::var(PROGRAM).as_deref() {
        Ok("conformance") => conformance(),
        Ok("tool") => shown_tool::MAIN(),
        Ok("agent") => shown_agent::MAIN(),
        _ => return,
    };
    ended.unwrap();
}

#[derive(Deserialize, JsonSchema)]
struct Terms {
    /// The first
    a: i64,
    #[serde(default)]
    b: i64,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    sum: i64,
}

async fn add(Terms { a, b }: Terms, _: Call) -> Result<Sum> {
    Ok(Sum { sum: a + b })
}

#[derive(Deserialize, JsonSchema)]
struct Path {
    path: String,
}

/// Does what the test's server says.
async fn relay(Path { path }: Path, call: Call) -> Result<String> {
    let client = reqwest::Client::builder().tls_certs_only([]).build()?;
    let request = client
        .post(format!("{}/{path}", std::env::var("TOOLS_URL")?))
        .header("idempotency-key", call.idempotency_key())
        .header("traceparent", call.traceparent().unwrap_or_default());
    let response = request.body(call.callback_url().unwrap_or_default().to_owned()).send().await?;
    match (response.status().as_u16(), response.text().await?) {
        (402, text) => Err(Error::failed(text)),
        (429, text) => Err(Error::try_later(text, Some(Duration::from_millis(1200)))),
        (500, text) => Err(std::io::Error::other(text))?,
        (_, text) => Ok(text),
    }
}

#[derive(Deserialize, JsonSchema)]
struct Pause {
    seconds: f64,
}

async fn block(Pause { seconds }: Pause, call: Call) -> Result<&'static str> {
    let blocking = tokio::task::spawn_blocking(move || {
        println!("blocking");
        let began = Instant::now();
        while began.elapsed().as_secs_f64() < seconds {
            if call.is_cancelled() {
                return println!("gave up");
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    Ok(blocking.await.map(|()| "woke")?)
}

async fn hog(Pause { seconds }: Pause, _: Call) -> Result<&'static str> {
    std::thread::sleep(Duration::from_secs_f64(seconds));
    Ok("woke")
}

#[derive(Deserialize, JsonSchema)]
struct Shout {
    text: String,
    file: String,
    name: String,
}

async fn shout(Shout { mut text, file, name }: Shout, call: Call) -> Result<String> {
    let mut content = call.file(&file)?.to_vec();
    content.reverse();
    call.attach(&name, content);
    text.make_ascii_uppercase();
    Ok(text)
}

/// Its task is a list of rounds, each a list of calls. It answers with all that it has seen.
async fn scripted(turn: Turn) -> Result<Reply> {
    assert_ne!(turn.task(), "fail", "a bug");
    let rounds: Vec<Vec<(String, Value)>> = serde_json::from_str(turn.task())?;
    let done = turn.messages().iter().filter(|message| message.role() == Role::Assistant).count();
    if let Some(calls) = rounds.into_iter().nth(done) {
        return Reply::calls(calls);
    }
    let tools: Vec<_> = turn.tools().iter().map(|tool| &tool.name).collect();
    let results: Vec<_> = turn.results().into_iter().map(|result| (&result.text, result.is_error)).collect();
    Reply::answer(json!({"instructions": turn.instructions(), "tools": tools, "results": results}))
}

/// With one thread, so that `hog` holds up every function.
#[tokio::main(flavor = "current_thread")]
async fn conformance() -> Result<(), StartError> {
    let patient = |name| Tool::new(name, "", relay).timeout(Duration::from_secs(600));
    let adding =
        ["add", "doubted", "withheld", "unlisted"].map(|name| Tool::new(name, "Adds", add).effect(EffectClass::Read));
    let others = [
        patient("pair").slots(2),
        Tool::new("hasty", "", relay).timeout(Duration::from_millis(300)),
        Tool::new("block", "", block),
        Tool::new("hog", "", hog),
        Tool::new("shout", "", shout),
    ];
    let tools = adding.into_iter().chain(["look", "pay", "start"].map(patient)).chain(others);
    tools.fold(Worker::new(), Worker::tool).agent(Agent::new("scripted", scripted)).serve().await
}
