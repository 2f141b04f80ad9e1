//! Long goals, wide goals, and too many goals.

use super::*;

#[tokio::test]
async fn twice_the_turns_store_twice_the_bytes_for_a_sub_agent_too() {
    let shop = Shop::open(receipt);
    let cluster = Cluster::start(shop.project("")).await;
    let tasks = [100, 200].into_iter().flat_map(|turns| {
        let steps = vec!["look"; turns];
        [format!("own{turns} {}", steps.join(" ")), format!("sub{turns} clerks:{}", steps.join(","))]
    });
    let tasks: Vec<String> = tasks.collect();
    for task in &tasks {
        cluster.api.submit(order(task)).await;
    }
    for task in &tasks {
        assert_answered(&cluster.api, task).await;
    }

    let stored = cluster.nats.copied().await;
    let bytes = |id: String| {
        let own = stored.iter().filter(|(subject, _)| subject.split('.').nth(2) == Some(&id));
        own.map(|(_, payload)| payload.len() as f64).sum::<f64>()
    };
    for kind in ["own", "sub"] {
        let (short, long) = (bytes(format!("{kind}100")), bytes(format!("{kind}200")));
        assert!((1.8..2.15).contains(&(long / short)), "{kind}: {short} bytes, then {long}");
    }
}

#[tokio::test]
async fn overload_is_refused_with_a_time_to_try_again() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("pay", &gate));
    let mut cluster = Cluster::sized(shop.project(""), 1, 0, 1).await;
    let api = cluster.add_coordinator(&["--max-open-goals", "5"]).await;
    let tasks: Vec<String> = (0..50).map(|number| format!("g{number} pay")).collect();

    let replies = futures_util::future::join_all(tasks.iter().map(|task| api.post("/v1/goals", order(task)))).await;

    let (taken, refused): (Vec<_>, Vec<_>) = tasks.iter().zip(replies).partition(|(_, reply)| reply.status == 200);
    assert!((5..10).contains(&taken.len()), "{} goals were taken", taken.len());
    for (task, reply) in &refused {
        reply.problem(429);
        assert_eq!(reply.headers["retry-after"], "1");
        api.get(&format!("/v1/goals/{}", id_of(task))).await.problem(404);
    }
    gate.open();
    for (task, _) in taken {
        assert_answered(&api, task).await;
    }
    until("room for one more", async || api.post("/v1/goals", order(refused[0].0)).await.status == 200).await;
    assert_answered(&api, refused[0].0).await;
}

#[tokio::test]
async fn a_goal_of_ten_thousand_tasks_does_not_starve_small_ones() {
    const TASKS: usize = 10_000;
    let shop = Shop::open(receipt);
    let wide = r#"
        [agents.wide]
        steps = [{ id = "all", tool = "look", for_each = "input", args = { step = "wide.{{ item }}" } }]
        output = "{{ size(steps.all) }}"
    "#;
    let cluster = Cluster::start(shop.project(wide)).await;
    cluster.api.submit(json!({"id": "wide", "agent": "wide", "input": Vec::from_iter(0..TASKS)})).await;
    shop.tools.wait_for("look", 100).await;

    for number in 0..3 {
        let task = format!("small{number} look look");
        cluster.api.submit(order(&task)).await;
        assert_answered(&cluster.api, &task).await;
    }

    let made = shop.tools.calls().len();
    assert!(made < TASKS / 2, "the small goals ended only after {made} calls");
    assert_eq!(cluster.api.output("wide").await, TASKS.to_string());
    assert_eq!(
        shop.tools.calls().iter().map(|call| step_of(call)).collect::<std::collections::BTreeSet<_>>().len(),
        TASKS + 6
    );
}

#[tokio::test]
async fn bodies_under_way_have_a_budget_which_a_sender_that_leaves_gives_back() {
    let shop = Shop::open(receipt);
    let cluster = Cluster::start(shop.project("")).await;
    let head = format!(
        "POST /v1/imports HTTP/1.1\r\nHost: muster\r\nAuthorization: Bearer {TOKEN}\r\nExpect: 100-continue\r\n\
         Content-Length: {}\r\n\r\n",
        muster_proto::limits::MAX_GOAL_BYTES
    );
    let mut slow = std::net::TcpStream::connect(cluster.api.url.trim_start_matches("http://")).unwrap();
    let mut go_on = [0; 12];
    std::io::Write::write_all(&mut slow, head.as_bytes()).unwrap();
    std::io::Read::read_exact(&mut slow, &mut go_on).unwrap();
    assert_eq!(&go_on, b"HTTP/1.1 100");

    let refused = cluster.api.post("/v1/goals", order("g look")).await;
    refused.problem(429);
    assert_eq!(refused.headers["retry-after"], "1");

    let mut run = cluster.project.spawn(cluster.project.muster(&["run", "g look"]));
    run.printed("Still trying").await;
    drop(slow);
    assert_eq!(run.finish().await.success().stdout, "look(g.0)\n");
}
