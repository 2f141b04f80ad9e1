//! Messages that Muster did not write, or cannot read.

use muster_bus::subjects::partition_of;

use super::*;

#[tokio::test]
async fn foreign_messages_on_every_kind_of_subject_stop_nothing() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("pay", &gate));
    let mut cluster = Cluster::start(shop.project("")).await;
    let (running, waiting) = ("running look pay look", "waiting refund look");
    let request = cluster.api.run(order(waiting)).await.requests.remove(0).id;
    let stored = cluster.nats.copied().await;
    cluster.api.submit(order(running)).await;
    let worker =
        cluster.api.task_when("running", |task| task.name == "pay" && task.worker.is_some()).await.worker.unwrap();
    let (member, partition) = (cluster.balanced(1).await.members.remove(0), partition_of("running"));

    let mut subjects: Vec<String> = stored.into_iter().map(|(subject, _)| subject).collect();
    let others = format!(
        "log.stranger goals.running goals.later goals.a.b index.running index.later meta.wake.running meta.wake.later \
         meta.wake.a.b meta.other blobs.running.x.0 uploads.x tasks.tool.look.default tasks.agent.clerk.default tasks.x \
         replies.tool.pay.default.{partition} owners.{partition} coordinators.{member} workers.default.{worker} pools.default \
         notices.roster"
    );
    subjects.extend(others.split(' ').map(|subject| format!("muster.{subject}")));
    let client = cluster.nats.client().await;
    for subject in subjects {
        let subject = cluster.nats.entrance(&subject).await;
        for payload in [&b""[..], b"hello", b"{\"goal\": \"running\"}", &[0xff; 300], b"\x0a\x09\x0a\x07running"] {
            client.publish(subject.clone(), payload.into()).await.unwrap();
        }
    }
    cluster.nats.ready().await;
    client.request("$JS.API.INFO", "".into()).await.unwrap();

    gate.open();
    assert_answered(&cluster.api, running).await;
    cluster.coordinators[0].restart().await;
    cluster.api.answer("waiting", &request, json!({"approve": true})).await;
    cluster.api.submit(order("later clerks:look")).await;
    for task in [running, waiting, "later clerks:look"] {
        assert_answered(&cluster.api, task).await;
    }
    let page: Value = cluster.api.get("/v1/goals").await.json();
    assert_eq!(page["goals"].as_array().unwrap().len(), 3, "{page:#}");
    shop.assert_nothing_repeated();
}

#[tokio::test]
async fn a_goal_that_cannot_be_read_is_left_as_it_is_and_stops_no_other() {
    let shop = Shop::open(receipt);
    let mut cluster = Cluster::start(shop.project("approval_timeout = '1h'")).await;
    let mut same_partition = (0..).map(|number| format!("g{number}")).filter(|id| partition_of(id) == 0);
    let [damaged, newer, sound] = std::array::from_fn(|_| same_partition.next().unwrap());
    for id in [&damaged, &newer, &sound] {
        cluster.api.run(order(&format!("{id} refund"))).await;
    }
    cluster.nats.copied().await;
    cluster.coordinators[0].kill();
    for (id, payload) in [(&damaged, &b"MSTR\x01\xff\xff"[..]), (&newer, b"MSTR\x02")] {
        store(&cluster.nats, &format!("muster.goals.{id}"), payload).await;
        store(&cluster.nats, &format!("muster.meta.wake.{id}"), "now").await;
    }
    let journals = async |nats: &Nats| {
        let stored = nats.stored().await.into_iter();
        stored.filter(|(subject, _)| *subject == format!("muster.goals.{newer}")).collect::<Vec<_>>()
    };
    let before = journals(&cluster.nats).await;

    cluster.coordinators[0].restart().await;

    let api = &cluster.api;
    assert!(api.get(&format!("/v1/goals/{damaged}")).await.problem(500).contains("is damaged"));
    assert!(api.post(&format!("/v1/goals/{newer}/cancel"), json!({})).await.problem(500).contains("upgrade Muster"));
    api.post("/v1/goals", order(&format!("{newer} pay"))).await.problem(500);
    api.answer(&sound, &api.requests(&sound, 1).await[0].id, json!({"approve": true})).await;
    assert_answered(api, &format!("{sound} refund")).await;
    api.get("/v1/goals").await.bytes();
    api.delete(&format!("/v1/goals/{damaged}")).await.bytes();
    assert_eq!(journals(&cluster.nats).await, before);
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched() {
    let shop = Shop::open(receipt);
    let mut cluster = Cluster::start(shop.project("")).await;
    cluster.api.run(order("g look")).await;
    let mut export: Value = cluster.api.get("/v1/goals/g/export").await.json();
    (export["id"], export["format"]) = (json!("copy"), json!(2));
    assert!(cluster.api.post("/v1/imports", export).await.problem(422).contains("format 2"));
    cluster.api.get("/v1/goals/copy").await.problem(404);

    cluster.coordinators[0].terminate().await.success();
    let nats = &cluster.nats;
    let mut config = nats.jetstream("STREAM.INFO.muster_goals", Value::Null).await["config"].take();
    config["metadata"]["muster.format"] = json!("2");
    assert_eq!(nats.jetstream("STREAM.UPDATE.muster_goals", config).await["error"], Value::Null);
    nats.jetstream("STREAM.DELETE.muster_uploads", Value::Null).await;
    let everything = async || (nats.jetstream("STREAM.NAMES", Value::Null).await, nats.stored().await);
    let before = everything().await;

    let refusal = cluster.spawn(&Host::LOCAL, "coordinator", &["--listen", "127.0.0.1:0"]).finish().await;

    assert!(refusal.code == Some(1) && refusal.stderr.contains("upgrade Muster"), "{refusal:?}");
    assert!(everything().await == before);
}
