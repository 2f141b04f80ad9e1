//! An agent's caps, under a storm of goals at two coordinators.

use futures_util::future::join_all;

use super::*;

async fn storm(cluster: &Cluster, goals: usize) -> Vec<Response> {
    let submit = |number: usize| {
        cluster.coordinators[number % 2].api.post("/v1/goals", json!({"id": format!("storm{number}"), "input": "Go"}))
    };
    join_all((0..goals).map(submit)).await
}

/// A refusal may be repeated for a moment after a seat has come free.
async fn post_until_taken(api: &Api, path: &str, body: Value) -> Goal {
    eventually("a seat", async || Some(api.post(path, body.clone()).await).filter(|reply| reply.status != 429))
        .await
        .json()
}

#[tokio::test]
async fn open_goals_are_capped_and_seats_come_back() {
    let model = MockModel::start(|request| match request.last_user() {
        "Go" => Reply::call("ask_user", json!({"question": "Which?"})),
        _ => Reply::text("Done"),
    });
    let rest = "[agents.coordinator]\ncaps.open_goals = 3\n[agents.other]";
    let mut cluster = Cluster::sized(project(&model, "openai-chat", rest), 1, 2, 0).await;
    let api = cluster.api.clone();

    let (refused, taken): (Vec<_>, Vec<_>) =
        storm(&cluster, 40).await.into_iter().partition(|reply| reply.status == 429);
    let open: Vec<String> = taken.into_iter().map(|reply| reply.json::<Goal>().id).collect();
    assert_eq!(open.len(), 3);
    assert!(refused[0].problem(429).contains("`caps.open_goals`") && refused[0].headers.contains_key("retry-after"));
    assert_eq!(api.submit(json!({"id": open[0], "input": "Go"})).await, open[0]);
    assert_eq!(api.run(json!({"agent": "other", "input": "Hi"})).await.status, Status::Completed);

    cluster.coordinators[1].kill();
    cluster.coordinators[0].restart().await;
    api.requests(&open[0], 1).await;
    api.post("/v1/goals", json!({"input": "Go"})).await.problem(429);
    api.message(&open[1], json!({"input": "An open goal can be steered."})).await;

    api.cancel(&open[0]).await;
    let next = post_until_taken(&api, "/v1/goals", json!({"input": "Go"})).await.id;
    assert_eq!(
        api.post("/v1/goals", json!({"id": open[0], "input": "Go"})).await.json::<Goal>().status,
        Status::Cancelled
    );
    let reopen = format!("/v1/goals/{}/messages", open[0]);
    api.post(&reopen, json!({"input": "Go"})).await.problem(429);

    api.cancel(&next).await;
    let unfit = json!({"input": " "});
    until("a seat for a goal that is refused", async || api.post("/v1/goals", unfit.clone()).await.status == 422).await;
    assert_eq!(post_until_taken(&api, &reopen, json!({"input": "Go"})).await.run, 2);
    api.post("/v1/goals", json!({"input": "Go"})).await.problem(429);
}

#[tokio::test]
async fn a_storm_of_goals_spends_no_more_than_the_daily_cap() {
    // At a tenth of a cent a token, the cap buys 1000 tokens, and one turn reserves 166.
    let model = MockModel::start(|_| Reply::text("Done"));
    let rest = "max_output_tokens = 20\nprice = { input = 1000, output = 1000 }\n\
        [agents.coordinator]\ncaps.daily_cost_usd = 1\nsteps = [{ id = 'a', agent = 'helper', task = 'Go' }]\n\
        [agents.helper]\nbuiltins = []";
    let mut cluster = Cluster::sized(project(&model, "openai-chat", rest), 1, 2, 1).await;

    storm(&cluster, 50).await.into_iter().for_each(|reply| drop(reply.json::<Goal>()));
    until("the cap to be all but spent", async || model.bill().total() > 1000 - 166).await;
    cluster.coordinators[1].terminate().await;
    cluster.coordinators[0].restart().await;

    let late = cluster.api.submit("Go").await;
    let turn = cluster.api.task_when(&late, |task| task.state == TaskState::Blocked && task.note.is_some()).await;
    assert_eq!(turn.note.unwrap(), "It waits for its turn under `agents.coordinator.caps.daily_cost_usd`.");
    // The same sub-agent, under no cap, goes on.
    let free = cluster.api.run(json!({"agent": "helper", "input": "Go"})).await.usage;
    assert!(model.bill().total() - free.input_tokens - free.output_tokens <= 1000, "{:?}", model.bill());
    assert_eq!(cluster.api.cancel(&late).await.usage.turns, 0);
}

#[tokio::test]
async fn a_goal_that_is_older_than_the_cap_can_still_be_steered() {
    let model = MockModel::start(|_| Reply::call("ask_user", json!({"question": "Which?"})));
    let mut cluster = Cluster::sized(project(&model, "openai-chat", "[agents.coordinator]\n"), 1, 1, 0).await;
    let older = cluster.api.run("Go").await.id;
    cluster.project.write("muster.toml", cluster.project.read("muster.toml") + "caps.open_goals = 1");
    cluster.coordinators[0].restart().await;
    cluster.api.submit("Go").await;

    cluster.api.post("/v1/goals", json!({"input": "Go"})).await.problem(429);
    assert_eq!(cluster.api.message(&older, json!({"input": "The red one."})).await.run, 1);
}
