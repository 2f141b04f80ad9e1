//! Turns across a crash, and across a broken stream, in each API.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::*;

/// For each API, an agent named after it and a sub-agent.
fn teams(model: &MockModel, tools: &ToolServer) -> Project {
    let team = |api| {
        let (model, shared) =
            (model_table(api, api, &model.url()), format!("model = '{api}'\ntools = ['look', 'send']"));
        format!("{model}[agents.{api}]\n{shared}\nagents = ['sub-{api}']\n[agents.sub-{api}]\n{shared}\n")
    };
    Project::new(&(APIS.map(team).concat() + TOOLS)).with_tools(tools)
}

#[tokio::test]
async fn reasoning_goes_back_unchanged_and_in_its_place_after_a_crash() {
    let options = Options { reasoning: true, ..Options::default() };
    let model = MockModel::start_with(options, |request| match (request.first_user(), request.turns()) {
        ("Lead", 0) => delegate(&format!("sub-{}", request.api), "Help"),
        (_, 0) => Reply::call("look", json!({})),
        _ => Reply::text("Done"),
    });
    let gate = ToolGate::new();
    let held = gate.clone();
    let tools = ToolServer::start(move |_| ToolReply::text("Seen").held(&held));
    let mut cluster = Cluster::start(teams(&model, &tools)).await;
    for api in APIS {
        cluster.api.submit(json!({"id": api, "agent": api, "input": "Lead"})).await;
    }
    tools.wait_for("look", 3).await;

    cluster.workers[0].restart();
    cluster.coordinators[0].restart().await;
    gate.open();

    for api in APIS {
        assert_eq!(cluster.api.output(api).await, "Done");
    }
    // The mock refuses an item that differs from the one that it gave for that place.
    assert_eq!(model.refusals(), []);
    let after_the_crash = &model.requests()[6..];
    assert_eq!(after_the_crash.len(), 6);
    for request in after_the_crash {
        let turn = &request.messages[1];
        assert!(turn.reasoning.as_ref().is_some_and(|item| item.to_string().contains("seal.")), "{}", request.body);
        assert_eq!(turn.calls[0].id, request.messages[2].call_id);
    }
}

/// Follows a stream as `docs/api.md` says. Gives each turn's text, and all that was dropped on the way.
fn follow(stream: &str) -> (Vec<String>, String) {
    let (mut drafts, mut turns, mut dropped) = (BTreeMap::<u64, String>::new(), Vec::new(), String::new());
    for data in stream.lines().filter_map(|line| line.strip_prefix("data:")) {
        let event: Value = serde_json::from_str(data).unwrap();
        let draft = drafts.entry(event["node"].as_u64().unwrap_or_default()).or_default();
        match event["type"].as_str() {
            None if event["offset"] == draft.len() => draft.push_str(event["text"].as_str().unwrap()),
            Some("attempt_failed") => dropped += &std::mem::take(draft),
            Some("decided") => {
                let stored = event["decision"]["message"]["text"].as_str().unwrap_or_default();
                assert!(stored.starts_with(&std::mem::take(draft)), "{stream}");
                turns.push(stored.to_owned());
            }
            _ => {}
        }
    }
    assert!(drafts.values().all(String::is_empty), "{stream}");
    (turns, dropped)
}

#[tokio::test]
async fn no_tool_runs_from_a_cut_turn_and_a_follower_ends_with_the_stored_text() {
    // For each request, whether it is being followed, and whether its first words have been seen.
    let gates = Arc::new(Mutex::new(Vec::<(String, Gate, Gate)>::new()));
    let first_attempts = gates.clone();
    let model = MockModel::start(move |request| {
        let mut gates = first_attempts.lock().unwrap();
        match (request.first_user(), request.turns()) {
            _ if gates.iter().all(|(body, ..)| *body != request.body) => {
                let (_, followed, seen) = gates.push_mut((request.body.clone(), Gate::new(), Gate::new()));
                Reply::text("Sending").and_call("send", json!({})).held(followed).cut_at(seen)
            }
            ("Lead", 0) => delegate(&format!("sub-{}", request.api), "Help"),
            (task, _) => Reply::text(format!("{task} is done, señor")),
        }
    });
    let tools = ToolServer::start(|_| ToolReply::text("Sent"));
    let cluster = Cluster::start(teams(&model, &tools)).await;

    for (earlier, api) in APIS.into_iter().enumerate() {
        cluster.api.submit(json!({"id": api, "agent": api, "input": "Lead"})).await;
        let request = cluster.api.request(Method::GET, &format!("/v1/goals/{api}/events?text=true"));
        let (mut response, mut stream) = (request.send().await.unwrap(), Vec::new());
        for turn in 0..3 {
            let (_, followed, seen) =
                eventually("a turn", async || gates.lock().unwrap().get(3 * earlier + turn).cloned()).await;
            followed.open();
            while String::from_utf8_lossy(&stream).matches("Sending").count() <= turn {
                stream.extend(response.chunk().await.unwrap().unwrap());
            }
            seen.open();
        }
        stream.extend(response.bytes().await.unwrap());

        let (turns, dropped) = follow(str::from_utf8(&stream).unwrap());
        assert_eq!(turns, ["", "Help is done, señor", "Lead is done, señor"], "{api}");
        assert_eq!((cluster.api.output(api).await, dropped), (turns[2].clone(), "Sending".repeat(3)));
    }
    assert_eq!((tools.calls().len(), model.requests().len()), (0, 18));
}
