//! Coordinators come, go, die and freeze.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

#[tokio::test]
async fn newcomers_take_their_share_of_running_goals_and_any_of_them_answers_for_all() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("pay", &gate));
    let mut cluster = Cluster::start(shop.project("")).await;
    let tasks = submit_many(&cluster.api, 24, "look pay reserve").await;
    shop.tools.wait_for("pay", 24).await;

    cluster.add_coordinator(&[]).await;
    cluster.add_coordinator(&[]).await;
    cluster.balanced(3).await;

    for coordinator in &cluster.coordinators {
        for task in &tasks {
            assert_eq!(coordinator.api.goal(id_of(task)).await.status, Status::Running);
        }
        let page: Value = coordinator.api.get("/v1/goals?limit=100").await.json();
        assert_eq!(page["goals"].as_array().unwrap().len(), 24);
    }
    gate.open();
    for coordinator in &cluster.coordinators {
        assert_all_answered(&coordinator.api, &tasks).await;
    }
    shop.assert_nothing_repeated();
}

async fn goals_outlive_their_coordinator(nats_nodes: usize, signal: Signal) {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("pay", &gate));
    let mut cluster = Cluster::sized(shop.project(""), nats_nodes, 2, 1).await;
    cluster.balanced(2).await;
    let tasks = submit_many(&cluster.api, 12, "look clerks:reserve,pay look").await;
    shop.tools.wait_for("pay", 24).await;

    cluster.coordinators[0].signal(signal);
    gate.open();

    assert_all_answered(&cluster.coordinators[1].api, &tasks).await;
    shop.assert_nothing_repeated();
    cluster.balanced(1).await;
}

#[tokio::test]
async fn a_killed_coordinators_goals_move_on() {
    goals_outlive_their_coordinator(1, Signal::KILL).await;
}

#[tokio::test]
async fn a_killed_coordinators_goals_move_on_with_three_nats_nodes() {
    goals_outlive_their_coordinator(3, Signal::KILL).await;
}

#[tokio::test]
async fn a_frozen_coordinators_goals_move_on_with_three_nats_nodes() {
    goals_outlive_their_coordinator(3, Signal::STOP).await;
}

#[tokio::test]
async fn a_lone_coordinator_resumes_its_goals_after_each_kill() {
    let shop = Shop::open(receipt);
    let mut cluster = Cluster::start(shop.project("")).await;
    let task = "g refund look refund pay refund";
    cluster.api.submit(order(task)).await;
    for _ in 0..3 {
        let request = cluster.api.requests("g", 1).await.remove(0);
        cluster.coordinators[0].restart().await;
        assert_eq!(cluster.api.goal("g").await.requests, std::slice::from_ref(&request));
        cluster.api.answer("g", &request.id, json!({"approve": true})).await;
    }
    assert_answered(&cluster.api, task).await;
    shop.assert_nothing_repeated();
}

/// The request waits in the frozen process's socket, so it is the first thing that it sees on waking.
async fn post_to_frozen(api: &Api, path: &str, body: Value) -> impl Future<Output = String> + use<> {
    let mut connection = TcpStream::connect(api.url.trim_start_matches("http://")).await.unwrap();
    let (body, headers) =
        (body.to_string(), format!("Host: muster\r\nAuthorization: Bearer {TOKEN}\r\nConnection: close"));
    let request = format!("POST {path} HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    connection.write_all(request.as_bytes()).await.unwrap();
    async move {
        let mut reply = String::new();
        connection.read_to_string(&mut reply).await.unwrap();
        reply.split(' ').nth(1).unwrap().to_owned()
    }
}

#[tokio::test]
async fn a_coordinator_that_wakes_after_a_takeover_acknowledges_nothing_that_its_successor_lacks() {
    let shop = Shop::open(receipt);
    let mut cluster = Cluster::sized(shop.project(""), 1, 2, 1).await;
    let mut ids = cluster.ids_owned_by(0, "g").await;
    let (old, new) = (ids.next().unwrap(), ids.next().unwrap());
    let (stale, successor) = (cluster.api.clone(), cluster.coordinators[1].api.clone());
    stale.submit(order(&format!("{old} refund"))).await;
    let request = stale.requests(&old, 1).await.remove(0).id;

    cluster.coordinators[0].freeze();
    cluster.balanced(1).await;
    successor.answer(&old, &request, json!({"approve": false})).await;
    let submitted = post_to_frozen(&stale, "/v1/goals", order(&format!("{new} refund"))).await;
    let approved =
        post_to_frozen(&stale, &format!("/v1/goals/{old}/requests/{request}"), json!({"approve": true})).await;
    cluster.coordinators[0].thaw();

    assert_eq!([submitted.await, approved.await], ["200", "409"]);
    cluster.coordinators[0].kill();
    assert_eq!(successor.wait(&new).await.status, Status::Waiting);
    assert!(successor.output(&old).await.contains("denied"));
    assert!(shop.tools.calls().is_empty());
}

#[tokio::test]
async fn sigterm_lets_a_coordinator_finish_its_model_calls() {
    for coordinators in [1, 2] {
        let gate = Gate::new();
        let held = gate.clone();
        let model = MockModel::start(move |request| obey(request).held(&held));
        let shop = Shop { model, tools: ToolServer::start(receipt) };
        let mut cluster = Cluster::sized(shop.project(""), 1, coordinators, 1).await;
        cluster.balanced(coordinators).await;
        let tasks = submit_many(&cluster.api, 12, "pay look").await;
        shop.model.wait_for_requests(12).await;

        cluster.coordinators[0].signal(Signal::TERM);
        until("it to stop being ready", async || !cluster.api.is_ready().await).await;
        assert!(cluster.coordinators[0].is_running());
        gate.open();
        cluster.coordinators[0].finish().await.success();

        cluster.coordinators[0].restart().await;
        assert_all_answered(&cluster.api, &tasks).await;
        shop.assert_nothing_repeated();
    }
}

#[tokio::test]
async fn goals_keep_their_prompts_while_every_process_is_replaced() {
    // Each round of calls is held until one more process has been replaced.
    let gates: [ToolGate; 5] = std::array::from_fn(|_| ToolGate::new());
    let held = gates.clone();
    let shop = Shop::open(move |call| {
        receipt(call).held(&held[step_of(call).rsplit('.').next().unwrap().parse::<usize>().unwrap()])
    });
    let mut cluster = Cluster::sized(shop.project(""), 1, 2, 2).await;
    cluster.balanced(2).await;
    let tasks = submit_many(&cluster.api, 10, "clerks:look,pay,reserve,pay,look").await;
    cluster.project.write("muster.toml", CONFIG.replace("first edition", "second edition"));

    for (round, gate) in gates.iter().enumerate() {
        until("the next round of calls", async || shop.tools.calls().len() >= 20 * (round + 1)).await;
        match round {
            0 | 1 => {
                cluster.coordinators[round].terminate().await.success();
                cluster.coordinators[round].restart().await;
                gate.open();
            }
            2 | 3 => {
                cluster.workers[round - 2].signal(Signal::TERM);
                gate.open();
                cluster.workers[round - 2].finish().await.success();
                cluster.workers[round - 2].restart();
            }
            _ => {
                cluster.nats.nodes[0].terminate().await;
                cluster.nats.restart().await;
                gate.open();
            }
        }
    }

    assert_all_answered(&cluster.api, &tasks).await;
    assert!(shop.model.requests().iter().all(|request| request.system.contains("first edition")));
    shop.assert_nothing_repeated();
    cluster.api.run("new look").await;
    assert!(shop.model.requests().last().unwrap().system.contains("second edition"));
}

#[tokio::test]
async fn a_tool_that_a_redeploy_takes_away_is_refused_to_a_goal_that_began_with_it() {
    let shop = Shop::open(receipt);
    let mut cluster = Cluster::start(shop.project("")).await;
    let waiting = cluster.api.run(order("g refund pay look")).await;

    cluster.project.write("muster.toml", CONFIG.replace(r#""pay", "#, ""));
    cluster.restart_everything().await;
    cluster.api.answer("g", &waiting.requests[0].id, json!({"approve": true})).await;

    let output = cluster.api.output("g").await;
    assert!(
        output.starts_with("refund(g.0),") && output.contains("`pay`") && output.ends_with(",look(g.2)"),
        "{output}"
    );
    assert!(shop.tools.calls_to("pay").is_empty());
}
