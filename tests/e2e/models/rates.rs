//! Rate limits, across coordinators and workers.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use muster_mock_model::Quota;

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

/// The most that any span of this length holds.
fn peak(uses: &[(Instant, u64)], span: Duration) -> u64 {
    let from =
        |start: Instant| uses.iter().filter(|(at, _)| (start..start + span).contains(at)).map(|used| used.1).sum();
    uses.iter().map(|&(start, _)| from(start)).max().unwrap()
}

/// It takes a minute, since the work is nearly two minutes' quota.
#[tokio::test]
async fn fifteen_agents_on_three_workers_use_a_token_quota_and_never_pass_it() {
    const QUOTA: u64 = 24_000;
    let uses = Arc::new(Mutex::new(Vec::new()));
    let (ledger, quota) = (uses.clone(), Some(Quota { tokens: QUOTA, per: MINUTE }));
    let model = MockModel::start_with(Options { quota, ..Options::default() }, move |request| {
        ledger.lock().unwrap().push((Instant::now(), request.input_tokens()));
        let reply = if request.turns() < 3 { Reply::call("look", json!({})) } else { Reply::text("Done") };
        reply.after(Duration::from_millis(50))
    });
    let tools = ToolServer::start(|_| ToolReply::text("Seen"));
    let rest = format!(
        "max_output_tokens = 64\nrate.tokens_per_minute = {QUOTA}\n\
         [agents.coordinator]\nsteps = [{{ id = 'work', agent = 'reader', task = '{{{{ input }}}}' }}]\n\
         [agents.reader]\ntools = ['look']\nbuiltins = []\n{TOOLS}"
    );
    let cluster = Cluster::sized(project(&model, "openai-chat", &rest).with_tools(&tools), 1, 2, 3).await;
    let goals: Vec<_> = (0..15).map(|number| format!("goal{number}")).collect();
    for id in &goals {
        cluster.api.submit(json!({"id": id, "input": "Read this. ".repeat(210)})).await;
    }

    let mut workers = BTreeSet::new();
    for id in &goals {
        assert_eq!(cluster.api.output(id).await, "Done");
        workers.extend(cluster.api.tasks(id).await.into_iter().filter_map(|task| task.worker));
    }
    assert_eq!((model.refusals(), model.requests().len(), workers.len()), (vec![], 60, 3));
    let uses = uses.lock().unwrap();
    assert!(peak(&uses, MINUTE) <= QUOTA);
    let minutes_begun = (uses[59].0 - uses[0].0).as_secs() / 60 + 1;
    let used = model.bill().total() as f64 / (minutes_begun * QUOTA) as f64;
    println!("{used:.3} of {minutes_begun} minutes' quota was used, and at most {} in one", peak(&uses, MINUTE));
    assert!(minutes_begun == 2 && used >= 0.85);
}

#[tokio::test]
async fn requests_and_concurrent_calls_keep_their_limits_through_a_coordinators_death() {
    const CALL: Duration = Duration::from_millis(80);
    let turns = Arc::new(Mutex::new(Vec::new()));
    let ledger = turns.clone();
    let model = MockModel::start(move |request| {
        ledger.lock().unwrap().push((Instant::now(), 1));
        match (request.first_user(), request.turns()) {
            ("Lead", 0) => delegate("helper", "Help"),
            (_, 0) => Reply::calls([("look", json!({})), ("look", json!({}))]),
            _ => Reply::text("Done"),
        }
        .after(CALL)
    });
    let tools = ToolServer::start(|_| ToolReply::text("Seen").after(CALL));
    let rest = r#"
        rate = { requests_per_second = 16, concurrent = 3 }
        [agents.coordinator]
        agents = ["helper"]
        [agents.helper]
        tools = ["look"]
        [tools.look]
        http = { url = "${TOOLS_URL}/look" }
        effect = "read"
        rate = { requests_per_second = 10, concurrent = 2 }"#;
    let mut cluster = Cluster::sized(project(&model, "anthropic", rest).with_tools(&tools), 1, 2, 2).await;
    let goals: Vec<_> = (0..16).map(|number| format!("goal{number}")).collect();
    for id in &goals {
        cluster.api.submit(json!({"id": id, "input": "Lead"})).await;
    }
    tools.wait_for("look", 12).await;

    cluster.coordinators[1].kill();

    for id in &goals {
        assert_eq!(cluster.api.output(id).await, "Done");
    }
    let (turns, calls) = (turns.lock().unwrap(), tools.calls().iter().map(|call| (call.at, 1)).collect::<Vec<_>>());
    for (uses, a_second, at_once) in [(&*turns, 16, 3), (&calls, 10, 2)] {
        assert!(peak(uses, Duration::from_secs(1)) <= a_second);
        assert!((2..=at_once).contains(&peak(uses, CALL)), "{} at once", peak(uses, CALL));
    }
}

#[tokio::test]
async fn calls_under_way_still_count_when_their_goals_change_hands() {
    let tools = ToolServer::start(|_| ToolReply::never());
    let toml = r#"
        agents.coordinator.steps = [{ id = "a", tool = "look" }]
        tools.look = { http.url = "${TOOLS_URL}/look", effect = "read", timeout = "5m", rate.concurrent = 8 }"#;
    let mut cluster = Cluster::start(Project::new(toml).with_tools(&tools)).await;
    let goals: Vec<_> = (0..24).map(|number| format!("goal{number}")).collect();
    for id in &goals {
        cluster.api.submit(json!({"id": id, "input": "Go"})).await;
    }
    tools.wait_for("look", 8).await;

    let api = cluster.add_coordinator(&[]).await;
    cluster.coordinators[0].terminate().await;

    for id in &goals {
        let is_taken_up = |task: &muster_proto::api::Task| task.note.is_some() || task.state == TaskState::Running;
        api.task_when(id, |task| task.name == "look" && is_taken_up(task)).await;
    }
    assert_eq!(tools.calls().len(), 8);
}

#[tokio::test]
async fn a_limit_on_requests_does_not_wait_for_slow_calls_to_end() {
    let tools = ToolServer::start(|_| ToolReply::never());
    let toml = r#"
        agents.coordinator.steps = [{ id = "a", tool = "look", for_each = "[1, 2, 3, 4, 5, 6]" }]
        tools.look = { http.url = "${TOOLS_URL}/look", effect = "read", timeout = "5m", rate.requests_per_second = 3 }"#;
    let cluster = Cluster::start(Project::new(toml).with_tools(&tools)).await;

    cluster.api.submit("Go").await;

    let calls: Vec<_> = tools.wait_for("look", 6).await.iter().map(|call| (call.at, 1)).collect();
    assert!(peak(&calls, Duration::from_secs(1)) <= 3);
}
