use super::scene::*;
use crate::harness::*;

const CAP: u64 = 12_000;

/// Twenty sub-agents, each of which wants about 1,200 tokens.
fn spendthrifts(limits: Value) -> Value {
    let ids: Vec<_> = (0..20).map(|id| id.to_string()).collect();
    let turns = json!([{"hold": [["look", {}]]}, {"words": 400}]);
    let tasks: Vec<_> = ids.iter().map(|id| (id.as_str(), turns.clone(), &[][..])).collect();
    json!({"input": [[delegate(&tasks)]], "limits": limits})
}

#[tokio::test]
async fn twenty_sub_agents_cannot_overspend_and_the_usage_is_the_bill() {
    for (limits, reason) in
        [(json!({"tokens": CAP}), StopReason::TokenLimit), (json!({"cost_usd": 0.05}), StopReason::CostLimit)]
    {
        let scene = Scene::with_workers("", 2).await;
        scene.turn_gate.open();

        let goal = scene.api.run(spendthrifts(limits)).await;

        let bill = scene.model.bill();
        let usd = (bill.input_tokens + 10 * bill.output_tokens) as f64 / 1e6;
        assert_eq!(goal.stop_reason, Some(reason), "{goal:#?}");
        assert!(bill.total() <= goal.limits.tokens.unwrap() && usd <= goal.limits.cost_usd.unwrap(), "{bill:?}");
        assert!(goal.usage.turns > 5, "{goal:#?}");
        let usage = (goal.usage.input_tokens, goal.usage.output_tokens, goal.usage.cost_usd);
        assert_eq!(usage, (bill.input_tokens, bill.output_tokens, Some(usd)));
    }
}

#[tokio::test]
async fn the_cap_holds_when_workers_are_killed_in_the_middle_of_turns() {
    let mut scene = Scene::with_workers("", 2).await;
    let id = scene.api.submit(spendthrifts(json!({"tokens": 3 * CAP}))).await;
    scene.model.wait_for_requests(4).await;
    scene.cluster.workers.iter_mut().for_each(Process::restart);
    scene.turn_gate.open();

    let goal = scene.api.ended(&id).await;

    let (billed, reported) = (scene.model.bill().total(), goal.usage.input_tokens + goal.usage.output_tokens);
    assert_eq!(goal.stop_reason, Some(StopReason::TokenLimit), "{goal:#?}");
    assert!(billed < reported && reported <= 3 * CAP, "billed {billed}, reported {reported}");
}

#[tokio::test]
async fn at_each_limit_the_user_gets_what_was_found_and_can_raise_it_and_go_on() {
    let scene = Scene::start("").await;
    let mut digger: Vec<_> = (0..12).map(|spot| json!([["send", {"spot": spot}]])).collect();
    digger.push("dug".into());
    let input = json!([[["look", {"reply": "a first find"}]], [delegate(&[("dig", digger.into(), &[])])]]);
    for (limits, raised, reason) in [
        (json!({"turns": 4}), json!({"turns": 20}), StopReason::TurnLimit),
        (json!({"tokens": 7000}), json!({"tokens": 100_000}), StopReason::TokenLimit),
        (json!({"cost_usd": 0.01}), json!({"cost_usd": 1}), StopReason::CostLimit),
    ] {
        let sent = scene.tools.calls_to("send").len();
        let goal = scene.api.run(json!({"input": input, "limits": limits})).await;
        assert_eq!((goal.status, goal.stop_reason), (Status::Stopped, Some(reason)), "{goal:#?}");
        for part in ["The goal", "Found so far:", "a first find", "Left to do:\n- helper"] {
            assert_says(&goal, part);
        }
        assert_eq!(scene.go_on(&goal.id, json!({})).await.stop_reason, Some(reason));

        let goal = scene.go_on(&goal.id, json!({"limits": raised})).await;

        assert_says(&goal, r#""result":"dug""#);
        assert_eq!((goal.run, goal.usage.turns, scene.tools.calls_to("send").len()), (3, 16, sent + 12));
    }
}

#[tokio::test]
async fn at_the_time_limit_work_is_taken_back_until_the_limit_is_raised() {
    let scene = Scene::start("").await;
    let goal = scene.api.run(json!({"input": [[["pay", {"usd": 1}]], [["look", {"hold": true}]]]})).await;
    assert_eq!((goal.deadline.as_ref(), goal.budget_left.turns), (None, Some(99_999)));
    scene.api.answer(&goal.id, &goal.requests[0].id, json!({"approve": true})).await;
    scene.tools.wait_for("look", 1).await;
    let left = humantime::parse_duration(&scene.api.goal(&goal.id).await.budget_left.time.unwrap()).unwrap();
    let soon = humantime::format_duration(Duration::from_secs(24 * 3600 + 1) - left).to_string();

    let goal = scene.go_on(&goal.id, json!({"limits": {"time": soon}})).await;

    assert_eq!(goal.stop_reason, Some(StopReason::TimeLimit));
    assert_says(&goal, "pay done\n\nLeft to do:\n- look");
    until("the call to be dropped", async || scene.tools.open_calls() == 0).await;
    assert!(scene.api.message(&goal.id, json!({"limits": {"time": "1h"}})).await.deadline.is_some());
    scene.call_gate.open();
    assert_eq!(scene.api.output(&goal.id).await, "pay done | look done");
    assert_eq!(scene.called(), ["pay", "look", "look"]);
}

#[tokio::test]
async fn a_cost_limit_without_a_price_is_refused() {
    let unpriced = "[models.free]\nbase_url = '${MODEL_URL}'\nmodel = 'unlisted'\n[agents.unpriced]\nmodel = 'free'\n";
    let scene = Scene::start(unpriced).await;
    let goal = json!({"agent": "unpriced", "input": [], "limits": {"cost_usd": 1}});
    assert!(scene.api.post("/v1/goals", goal).await.problem(422).contains("`free` has no `price`"));

    let project = &scene.cluster.project;
    project.write("muster.toml", project.read("muster.toml") + "limits = { cost_usd = 1 }");
    let checked = project.run(&["check"]).await;
    assert!(checked.code == Some(2) && checked.stderr.contains("has no price"), "{checked:?}");
}
