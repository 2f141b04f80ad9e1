//! The inbox and the fleet.

use muster_proto::api::{Fleet, Inbox, OpenRequest};

use super::*;

#[tokio::test]
async fn the_inbox_has_every_open_request_once_whatever_the_size_of_a_page() {
    let (model, tools) = (model(), ToolServer::start(|_| ToolReply::never()));
    let mut cluster = Cluster::sized(shop(&model, &tools), 1, 2, 1).await;
    let api = cluster.api.clone();
    api.run(payments("many", 1..=25)).await;
    api.run(json!({"id": "asking", "input": "ask"})).await;
    api.run("nothing to ask").await;
    // Its worker dies during the write, and the goal is then cancelled.
    api.run(payments("lost", [99])).await;
    api.answer("lost", "r1", json!({"approve": true})).await;
    tools.wait_for("pay", 1).await;
    cluster.workers[0].kill();
    api.requests("lost", 1).await;
    api.cancel("lost").await;
    api.ended("lost").await;

    let mut expected: Vec<String> = (1..=25).map(|number| format!("many r{number}")).collect();
    expected.extend(["asking r1", "lost r2"].map(String::from));
    for (coordinator, limit) in cluster.coordinators.iter().cycle().zip([1, 7, 25, 26, 27, 100]) {
        let open: Vec<OpenRequest> =
            all_pages(&coordinator.api, &format!("/v1/requests?limit={limit}"), "requests").await;
        let names: Vec<String> = open.iter().map(|open| format!("{} {}", open.goal.id, open.request.id)).collect();
        assert_eq!(names, expected, "in pages of {limit}");
        assert_eq!((&*open[24].goal.agent, &open[24].request.arguments), ("payer", &Some(json!({"usd": 25}))));
        assert_eq!((&*open[25].goal.title, &open[25].request.schema), ("ask", &Some(json!({"type": "integer"}))));
        assert_eq!(open[26].request.kind, RequestKind::OutcomeUnknown);
    }

    api.answer("asking", "r1", json!({"value": 3})).await;
    assert_eq!(api.get("/v1/requests?limit=1").await.json::<Inbox>().total, 26);
    cluster.restart_everything().await;
    let inbox: Inbox = api.get("/v1/requests?limit=3").await.json();
    assert_eq!((inbox.total, inbox.requests.len()), (26, 3));
    assert!(api.get("/v1/requests?cursor=x").await.problem(422).contains("`cursor`"));
}

#[tokio::test]
async fn the_fleet_shows_a_backlog_that_nobody_serves_and_then_who_works_on_it() {
    let (model, tools) = (model(), ToolServer::start(|_| ToolReply::never()));
    let mut cluster = Cluster::sized(shop(&model, &tools), 1, 2, 0).await;
    let api = cluster.api.clone();
    for request in api.run(payments("g", 1..=3)).await.requests {
        api.answer("g", &request.id, json!({"approve": true})).await;
    }
    let fleet_when = async |holds: fn(&Fleet) -> bool| {
        eventually("the fleet", async || Some(api.get("/v1/fleet").await.json()).filter(holds)).await
    };

    let fleet = fleet_when(|fleet| {
        let partitions = fleet.coordinators.iter().map(|coordinator| coordinator.partitions);
        fleet.pools[1].backlog == 3 && partitions.eq([32, 32])
    })
    .await;
    let pools: Vec<_> = fleet.pools.iter().map(|pool| (pool.name.as_str(), pool.unserved)).collect();
    assert_eq!((pools, fleet.workers.len()), (vec![("default", false), ("payments", true)], 0));
    assert_eq!(fleet.pools[0].agents, ["coordinator"]);

    cluster.add_worker(&["--pool", "payments", "--slots", "2"]);
    tools.wait_for("pay", 2).await;
    let fleet = fleet_when(|fleet| fleet.workers.len() == 1 && fleet.pools[1].backlog == 1).await;
    let worker = &fleet.workers[0];
    assert_eq!((worker.slots, worker.busy), (Some(2), Some(2)));
    assert_eq!([&worker.pools[..], &worker.tools, &worker.agents].concat(), ["payments", "pay"]);
    assert!(!fleet.pools[1].unserved && fleet.pools[1].workers == [worker.id.as_str()]);
    assert_eq!(fleet.coordinators.iter().map(|coordinator| coordinator.loaded_goals).sum::<u64>(), 1);
}
