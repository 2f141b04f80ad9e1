use futures_util::future::join_all;

use super::scene::*;
use crate::harness::*;

#[tokio::test]
async fn of_two_gated_calls_answered_in_reverse_only_the_approved_one_runs() {
    let scene = Scene::start("").await;
    let goal = scene.api.run(json!([[["pay", {"usd": 1}], ["pay", {"usd": 2}]]])).await;
    let [first, second] = &goal.requests[..] else { panic!("{goal:#?}") };
    assert_eq!((goal.status, &second.arguments, scene.called().len()), (Status::Waiting, &Some(json!({"usd": 2})), 0));

    scene.finance().answer(&goal.id, &second.id, json!({"approve": true})).await;
    scene.tools.wait_for("pay", 1).await;
    scene.api.answer(&goal.id, &first.id, json!({"approve": false, "reason": "Not this one."})).await;

    assert_eq!(scene.api.output(&goal.id).await, "Error: A person denied the call: Not this one. | pay done");
    assert_eq!(scene.tools.calls().iter().map(|call| &call.arguments).collect::<Vec<_>>(), [&json!({"usd": 2})]);
    let paid = &scene.api.tasks(&goal.id).await[second.task as usize];
    assert_eq!(decisions(paid), ["model default chosen", "rule approval asked", "person finance approved"]);
}

#[tokio::test]
async fn a_call_two_levels_down_is_approved_after_everything_was_restarted() {
    let mut scene = Scene::start("").await;
    let inner = json!([[["send", {}]], [["pay", {"usd": 5, "reply": "receipt 77"}]]]);
    let outer = json!([[["look", {}]], [delegate(&[("inner", inner, &[])])]]);
    let goal = scene.api.run(json!([[delegate(&[("outer", outer, &[])])]])).await;
    let turns = scene.model.requests().len();

    scene.cluster.restart_everything().await;

    assert_eq!(scene.api.wait(&goal.id).await.requests, goal.requests);
    assert_says(&scene.settle(&goal, json!({"approve": true})).await, "receipt 77");
    assert_eq!(scene.called(), ["look", "send", "pay"]);
    assert_eq!(scene.model.requests().len(), turns + 3);
}

#[tokio::test]
async fn an_open_approval_holds_back_only_what_depends_on_it() {
    let scene = Scene::start("").await;
    let plan = delegate(&[
        ("gated", json!([[["pay", {"usd": 1}]]]), &[]),
        ("dependant", json!([[["send", {}]]]), &["gated"]),
        ("free", json!([{"hold": [["look", {}]]}]), &[]),
    ]);
    let id = scene.api.submit(json!([[plan]])).await;
    assert_eq!(scene.api.goal_when(&id, |goal| !goal.requests.is_empty()).await.status, Status::Running);
    scene.turn_gate.open();

    let goal = scene.api.wait(&id).await;
    let tasks = scene.api.tasks(&id).await;
    let states: Vec<_> = tasks.iter().filter(|task| task.name == "helper").map(|task| task.state).collect();
    assert_eq!(states, [TaskState::Waiting, TaskState::Planned, TaskState::Done]);
    assert_eq!(scene.called(), ["look"]);

    assert_eq!(scene.settle(&goal, json!({"approve": true})).await.status, Status::Completed);
    assert_eq!(scene.called(), ["look", "pay", "send"]);
}

#[tokio::test]
async fn the_first_answer_wins_and_the_others_get_409() {
    let scene = Scene::start("").await;
    let goal = scene.api.run(json!([[["pay", {"usd": 0}]]])).await;
    let path = format!("/v1/goals/{}/requests/{}", goal.id, goal.requests[0].id);

    let answer = |usd| scene.api.post(&path, json!({"approve": true, "arguments": {"usd": usd}}));
    let statuses: Vec<_> = join_all((0..8).map(answer)).await.iter().map(|reply| reply.status).collect();

    assert_eq!(statuses.iter().filter(|&&status| status == 409).count(), 7, "{statuses:?}");
    scene.api.output(&goal.id).await;
    let winner = json!({"usd": statuses.iter().position(|&status| status == 200)});
    assert_eq!(scene.tools.calls().iter().map(|call| &call.arguments).collect::<Vec<_>>(), [&winner]);
    scene.refused_answer(&goal.id, "r9", json!({"approve": true}), 404).await;
}

#[tokio::test]
async fn edited_arguments_are_checked_again_by_the_schema_and_the_guards() {
    let scene = Scene::start("[guards.cap]\nwhen = 'args.usd > 100'\ndeny = 'Too much.'").await;
    let edit = |usd: Value| json!({"approve": true, "arguments": {"usd": usd}});
    let goal = scene.api.run(json!([[["pay", {"usd": 1}]], [["pay", {"usd": 2}]]])).await;

    assert!(scene.refused_answer(&goal.id, &goal.requests[0].id, edit("ten".into()), 422).await.contains("/usd"));
    let goal = scene.settle(&goal, edit(101.into())).await;
    assert!(scene.called().is_empty());
    let goal = scene.settle(&goal, edit(100.into())).await;

    assert_says(&goal, "Too much. | pay done");
    assert_eq!(scene.tools.calls()[0].arguments, json!({"usd": 100}));
    assert!(scene.last_told().contains(r#"a person changed the arguments to {"usd":100}"#));
}

#[tokio::test]
async fn an_approval_expires_across_a_restart_without_anyone_looking() {
    let mut scene = Scene::start("").await;
    let id = scene.api.submit(json!([[["hurry", {}]], [["look", {}]]])).await;
    let task = scene.api.task_when(&id, |task| task.name == "hurry").await;

    scene.cluster.restart_everything().await;
    scene.tools.wait_for("look", 1).await;

    assert!(scene.api.output(&id).await.contains("Nobody approved the call in time"));
    assert_eq!(decisions(&scene.api.tasks(&id).await[task.id as usize])[2], "runtime  expired");
    scene.refused_answer(&id, "r1", json!({"approve": true}), 409).await;
    assert!(scene.tools.calls_to("hurry").is_empty());
}

#[tokio::test]
async fn a_form_stays_open_until_the_answer_fits() {
    let scene = Scene::start("").await;
    let schema = json!({"type": "object", "properties": {"seats": {"type": "integer"}}, "required": ["seats"]});
    let questions =
        json!([["ask_user", {"question": "How many?", "schema": schema}], ["ask_user", {"question": "Where?"}]]);
    let goal = scene.api.run(json!([questions])).await;
    let form = &goal.requests[0];
    assert_eq!((form.kind, form.question.as_deref()), (RequestKind::Question, Some("How many?")));
    assert_eq!(form.schema, Some(schema));

    assert!(scene.refused_answer(&goal.id, &form.id, json!({"value": {"seats": "two"}}), 422).await.contains("/seats"));
    assert!(scene.refused_answer(&goal.id, &form.id, json!({"approve": true}), 422).await.contains("`value`"));
    assert_eq!(scene.api.goal(&goal.id).await.requests, goal.requests);

    let goal = scene.settle(&goal, json!({"value": {"seats": 2}})).await;
    assert_says(&scene.settle(&goal, json!({"value": "Oslo"})).await, r#"{"seats":2} | Oslo"#);
}
