//! The goals recorded in `tests/journals/` must always read as they did when they were recorded.

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/journals")
}

fn recordings() -> Vec<Value> {
    let files = fs::read_dir(folder()).unwrap().map(|file| file.unwrap().path());
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    let recordings: Vec<Value> = files.map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap()).collect();
    assert!(!recordings.is_empty());
    recordings
}

/// What is pinned of a goal: all that does not depend on when it is read, or on whether it was imported.
async fn reading(api: &Api, id: &str) -> Value {
    let pick = |from: &Value, keys: &str| Value::from_iter(keys.split(' ').map(|key| (key, from[key].clone())));
    let goal: Value = api.get(&format!("/v1/goals/{id}")).await.json();
    let tasks: Vec<Value> = api.get(&format!("/v1/goals/{id}/tasks")).await.json();
    let task_keys = "id parent kind name label after state input result stop_reason attempts usage decisions ended_at";
    json!({
        "goal": pick(&goal, "id agent status stop_reason output usage files run trace_id created_at"),
        "requests": Vec::from_iter(goal["requests"].as_array().unwrap().iter().map(|request| pick(request, "id kind agent task tool arguments"))),
        "tasks": tasks.iter().map(|task| pick(task, task_keys)).collect::<Vec<_>>(),
    })
}

async fn assert_replayed(api: &Api, shop: &Shop) {
    for recording in recordings() {
        let (now, then) = (reading(api, recording["export"]["id"].as_str().unwrap()).await, &recording["reading"]);
        assert!(now == *then, "it reads as\n{now}\nand was recorded as\n{then}");
    }
    assert!(shop.model.requests().is_empty() && shop.tools.calls().is_empty(), "replaying calls nothing");
    api.answer("waiting", &api.requests("waiting", 1).await[0].id, json!({"approve": true})).await;
    assert_answered(api, "waiting look refund").await;
}

#[tokio::test]
async fn recorded_exports_replay() {
    let shop = Shop::open(receipt);
    let cluster = Cluster::start(shop.project("")).await;
    for mut recording in recordings() {
        cluster.api.post("/v1/imports", recording["export"].take()).await.bytes();
    }
    assert_replayed(&cluster.api, &shop).await;
}

#[tokio::test]
async fn recorded_streams_replay() {
    let shop = Shop::open(receipt);
    let cluster = Cluster::start(shop.project("")).await;
    for message in recordings().iter().flat_map(|recording| recording["stored"].as_array().unwrap()) {
        let payload = BASE64_STANDARD.decode(message["base64"].as_str().unwrap()).unwrap();
        store(&cluster.nats, message["subject"].as_str().unwrap(), payload).await;
    }
    assert_replayed(&cluster.api, &shop).await;
}

#[tokio::test]
#[ignore = "writes the recordings that are missing from tests/journals"]
async fn record() {
    let shop = Shop::open(|call| match (step_of(call), call.earlier) {
        ("team.0", 0) | ("unknown.0", _) => ToolReply::error(500, "down"),
        ("team.2", _) => receipt(call).header("Content-Disposition", r#"attachment; filename="receipt.txt""#),
        _ => receipt(call),
    });
    let workflow = r#"
        [agents.workflow]
        steps = [
            { id = "each", tool = "look", for_each = "input", args = { step = "{{ item }}" } },
            { id = "never", tool = "pay", when = "false" },
            { id = "clerk", agent = "clerk", task = "workflow reserve", after = ["each"] },
        ]
    "#;
    let cluster = Cluster::start(shop.project(workflow)).await;
    let api = &cluster.api;
    for task in ["team look clerks:reserve,pay look", "waiting look refund", "cancelled clerks:refund"] {
        api.run(order(task)).await;
    }
    api.cancel("cancelled").await;
    api.run(json!({"id": "workflow", "agent": "workflow", "input": ["a", "b"]})).await;
    api.run(json!({"id": "continued", "input": "continued look look look", "limits": {"turns": 2}})).await;
    api.message("continued", json!({"input": "Go on.", "limits": {"turns": 9}})).await;
    api.wait("continued").await;
    api.submit(order("unknown pay refund")).await;
    for answer in [json!({"retry": true}), json!({"value": "paid"}), json!({"approve": false, "reason": "too late"})] {
        api.answer("unknown", &api.requests("unknown", 1).await[0].id, answer).await;
    }
    api.ended("unknown").await;

    let stored = cluster.nats.copied().await;
    for id in ["team", "waiting", "cancelled", "workflow", "continued", "unknown"] {
        let own =
            stored.iter().filter(|(subject, _)| [id, "~definitions"].contains(&subject.split('.').nth(2).unwrap()));
        let own = own.map(|(subject, payload)| json!({"subject": subject, "base64": BASE64_STANDARD.encode(payload)}));
        let export: Value = api.get(&format!("/v1/goals/{id}/export")).await.json();
        let recording = json!({"reading": reading(api, id).await, "export": export, "stored": Vec::from_iter(own)});
        let path = folder().join(format!("{}-{id}.json", muster_proto::FORMAT_VERSION));
        if !path.exists() {
            fs::write(path, format!("{recording}\n")).unwrap();
        }
    }
}
