//! NATS restarts, changes leader, loses its queue and runs out of disk.

use std::process::Command;

use super::*;

async fn goals_outlive_all_of_nats(nodes: usize) {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("pay", &gate));
    let mut cluster = Cluster::sized(shop.project(""), nodes, 1, 1).await;
    let tasks = submit_many(&cluster.api, 4, "look clerks:reserve,pay,look pay").await;
    shop.tools.wait_for("pay", 8).await;

    cluster.nats.nodes.iter_mut().for_each(Process::kill);
    gate.open();
    until("the coordinator to say that it is not ready", async || !cluster.api.is_ready().await).await;
    cluster.nats.restart().await;

    assert_all_answered(&cluster.api, &tasks).await;
    shop.assert_nothing_repeated();
}

#[tokio::test]
async fn nats_is_killed_during_a_tool_call() {
    goals_outlive_all_of_nats(1).await;
}

#[tokio::test]
async fn all_three_nats_nodes_are_killed_during_a_tool_call() {
    goals_outlive_all_of_nats(3).await;
}

#[tokio::test]
async fn two_of_three_nats_nodes_lose_the_queue_at_once() {
    let shop = Shop::open(receipt);
    let mut cluster = Cluster::sized(shop.project(""), 3, 1, 1).await;
    cluster.api.run(order("first clerks:look,look,look")).await;
    cluster.workers[0].terminate().await;
    let tasks = submit_many(&cluster.api, 4, "pay clerks:look").await;

    let spared = rand::random_range(0..3);
    cluster.nats.nodes.iter_mut().enumerate().filter(|(node, _)| *node != spared).for_each(|(_, node)| node.restart());
    cluster.nats.ready().await;
    cluster.add_worker(&[]);

    assert_all_answered(&cluster.api, &tasks).await;
    shop.assert_nothing_repeated();
}

#[tokio::test]
async fn the_leader_of_the_log_is_killed_during_tool_calls() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("pay", &gate));
    let mut cluster = Cluster::sized(shop.project(""), 3, 2, 2).await;
    cluster.balanced(2).await;
    let tasks = submit_many(&cluster.api, 8, "look clerks:reserve,pay pay").await;
    shop.tools.wait_for("pay", 16).await;

    let info = cluster.nats.jetstream("STREAM.INFO.muster_log", Value::Null).await;
    assert_eq!(info["config"]["num_replicas"], 3);
    let leader: usize = info["cluster"]["leader"].as_str().unwrap().trim_start_matches("nats-").parse().unwrap();
    cluster.nats.nodes[leader].kill();
    gate.open();

    assert_all_answered(&cluster.api, &tasks).await;
    shop.assert_nothing_repeated();
}

#[tokio::test]
async fn tasks_come_back_after_their_queue_is_deleted() {
    let shop = Shop::open(receipt);
    let mut cluster = Cluster::sized(shop.project(""), 1, 1, 0).await;
    let tasks = submit_many(&cluster.api, 5, "pay look").await;
    let ask = async |call| cluster.nats.jetstream(call, Value::Null).await;
    until("five queued tasks", async || ask("STREAM.INFO.muster_tasks").await["state"]["messages"] == 5).await;

    assert_eq!(ask("STREAM.DELETE.muster_tasks").await["success"], true);
    cluster.add_worker(&[]);

    assert_all_answered(&cluster.api, &tasks).await;
    shop.assert_nothing_repeated();
}

/// Submits goals until one is refused, and gives those that were accepted.
async fn submit_until_refused(api: &Api) -> Vec<String> {
    let mut accepted = Vec::new();
    loop {
        let task = format!("more{} look\n{}", accepted.len(), "padding ".repeat(20_000));
        let response = api.post("/v1/goals", order(&task)).await;
        if response.status != 200 {
            response.problem(503);
            assert!(response.headers.contains_key("retry-after"));
            return accepted;
        }
        accepted.push(task);
        assert!(accepted.len() < 200, "the disk never fills");
    }
}

/// `fill` leaves NATS almost no room, and `free` gives it back.
async fn outlive_a_full_store(
    shop: &Shop,
    gate: &ToolGate,
    cluster: &mut Cluster,
    fill: impl AsyncFn(&Nats),
    free: impl AsyncFn(&mut Nats),
) {
    let mut tasks = submit_many(&cluster.api, 3, "look pay look").await;
    shop.tools.wait_for("pay", 3).await;

    fill(&cluster.nats).await;
    tasks.extend(submit_until_refused(&cluster.api).await);
    gate.open();
    assert!(!cluster.api.is_ready().await);
    free(&mut cluster.nats).await;

    cluster.coordinators[0].ready().await;
    assert_all_answered(&cluster.api, &tasks).await;
    shop.assert_nothing_repeated();
    cluster.restart_everything().await;
    assert_all_answered(&cluster.api, &tasks).await;
}

#[tokio::test]
async fn a_full_disk_refuses_new_goals_and_loses_none() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("pay", &gate));
    let project = shop.project("");
    let disk = project.scratch("nats-0").display().to_string();
    std::fs::create_dir(&disk).unwrap();
    let unmount = Janitor::new(r#"umount -l "$1""#, &[&disk]);
    let mount = Command::new("mount").args(["-t", "tmpfs", "-o", "size=64m", "tmpfs", &disk]).output();
    if !mount.is_ok_and(|mount| mount.status.success()) {
        return notice("The test of a full disk is skipped: only root can mount the small disk that it fills.");
    }
    let mut cluster = Cluster::start(project).await;
    let _unmounted_before_the_project_goes = unmount;
    let ballast = format!("{disk}/ballast");

    let fill = async |_: &Nats| {
        assert_eq!(std::fs::write(&ballast, vec![1; 64 << 20]).unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    };
    let free = async |nats: &mut Nats| {
        std::fs::remove_file(&ballast).unwrap();
        // After one failed write, NATS refuses all further ones to that stream until it is restarted.
        nats.restart().await;
    };
    outlive_a_full_store(&shop, &gate, &mut cluster, fill, free).await;
}

#[tokio::test]
async fn a_used_up_storage_quota_refuses_new_goals_and_loses_none() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("pay", &gate));
    let project = shop.project("");
    let quota =
        "accounts { shared { jetstream { max_file: 4MB }, users: [{user: all, password: all}] } }\nno_auth_user: all";
    let mut cluster = Cluster::on(Nats::start_on(&project, &[Host::LOCAL], quota).await, project);
    cluster.add_coordinator(&[]).await;
    cluster.add_worker(&[]);

    let fill = async |nats: &Nats| {
        nats.jetstream("STREAM.CREATE.ballast", json!({"name": "ballast"})).await;
        let jetstream = async_nats::jetstream::new(nats.client().await);
        while jetstream.publish("ballast", vec![1; 100_000].into()).await.unwrap().await.is_ok() {}
    };
    let free = async |nats: &mut Nats| drop(nats.jetstream("STREAM.DELETE.ballast", Value::Null).await);
    outlive_a_full_store(&shop, &gate, &mut cluster, fill, free).await;
}
