use muster_mock_model::Role;

use super::scene::*;
use crate::harness::*;

#[tokio::test]
async fn messages_reach_a_running_goal_once_and_in_order_across_a_restart() {
    let mut scene = Scene::start("").await;
    let id = scene.api.submit(json!([[["send", {"hold": true}]], {"hold": "too early"}, "final"])).await;
    scene.tools.wait_for("send", 1).await;
    for text in ["one", "two", "one"] {
        scene.api.message(&id, json!({"id": text, "input": text})).await;
    }
    scene.cluster.coordinators[0].restart().await;
    scene.api.message(&id, json!({"id": "two", "input": "two"})).await;
    scene.call_gate.open();
    scene.model.wait_for_requests(2).await;
    scene.api.message(&id, json!({"input": "three"})).await;
    scene.turn_gate.open();

    assert_eq!(scene.api.output(&id).await, "final");
    let last = scene.model.requests().pop().unwrap();
    let texts: Vec<_> = last.messages[2..].iter().map(|message| message.text.as_str()).collect();
    assert_eq!(texts, ["send done", "one", "two", "too early", "three"]);
}

#[tokio::test]
async fn a_message_continues_an_ended_goal_with_its_history() {
    let mut scene = Scene::start("").await;
    let id = scene.api.run(json!([[["look", {}]], "first", "second"])).await.id;
    scene.cluster.restart_everything().await;
    scene.api.post(&format!("/v1/goals/{id}/messages"), json!({})).await.problem(422);

    let goal = scene.go_on(&id, json!({"input": "And then?"})).await;

    assert_eq!((goal.run, goal.output.as_deref(), goal.usage.turns), (2, Some("second"), 3));
    let last = scene.model.requests().pop().unwrap();
    let history: Vec<_> = last.messages[2..].iter().map(|message| (message.role, message.text.as_str())).collect();
    assert_eq!(history, [(Role::Tool, "look done"), (Role::Assistant, "first"), (Role::User, "And then?")]);
    assert_eq!(scene.called(), ["look"]);
}
