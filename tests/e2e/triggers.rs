//! One event starts one goal.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};

use crate::harness::*;

const SECRET: &str = "secret-of-the-sender";
const RECORDER: &str = r#"
    [agents.coordinator]
    steps = [{ id = "record", tool = "record", args = { said = "{{ input }}" } }]

    [tools.record]
    http = { url = "${TOOLS_URL}/record" }
    effect = "read"
"#;

fn project(triggers: &str, tools: &ToolServer) -> Project {
    Project::new(&[RECORDER, triggers].concat()).with_tools(tools).with_env("SECRET", SECRET)
}

/// Oldest first.
async fn goals(api: &Api) -> Vec<Goal> {
    let page =
        eventually("the list", async || Some(api.get("/v1/goals?limit=200").await).filter(|page| page.status == 200));
    let mut goals: Vec<Goal> = serde_json::from_value(page.await.json::<Value>()["goals"].take()).unwrap();
    goals.reverse();
    goals
}

async fn at_least(count: usize, api: &Api) -> Vec<Goal> {
    eventually("goals", async || Some(goals(api).await).filter(|goals| goals.len() >= count)).await
}

#[tokio::test]
async fn a_schedule_fires_once_a_tick_while_its_coordinators_are_killed() {
    let tools = ToolServer::start(|_| ToolReply::text("noted"));
    let trigger = "[triggers.tick]\ncron = '* * * * * *'\ninput = '{{ time }}'\noverlap = 'allow'";
    let mut cluster = Cluster::sized(project(trigger, &tools), 1, 2, 1).await;
    for victim in [0, 1] {
        let api = cluster.coordinators[1 - victim].api.clone();
        let before = at_least(2, &api).await.len();
        cluster.coordinators[victim].kill();
        at_least(before + 3, &api).await;
        cluster.coordinators[victim].restart().await;
    }

    let ticks =
        goals(&cluster.api).await.into_iter().map(|goal| humantime::parse_rfc3339(&goal.trigger.unwrap().event));
    let mut ticks: Vec<SystemTime> = ticks.map(Result::unwrap).collect();
    ticks.sort();
    assert!(ticks.array_windows().all(|[one, next]| *one + Duration::from_secs(1) == *next), "{ticks:?}");
}

#[tokio::test]
async fn a_tick_beside_an_open_goal_is_skipped_or_cancels_it() {
    let tools = ToolServer::start(|_| ToolReply::never());
    let trigger = |rule| format!("[triggers.{rule}]\ncron = '* * * * * *'\ninput = '{rule}'\noverlap = '{rule}'\n");
    let cluster = Cluster::start(project(&["skip", "wait", "cancel"].map(trigger).concat(), &tools)).await;

    let goals = at_least(6, &cluster.api).await;

    let of = |rule: &str| goals.iter().filter(|goal| goal.title == rule).map(|goal| goal.status).collect::<Vec<_>>();
    assert_eq!([of("skip"), of("wait")], [[Status::Running]; 2]);
    assert_eq!(of("cancel")[..2], [Status::Cancelled; 2]);
}

fn signed(text: &str) -> Vec<u8> {
    Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(text).finalize().into_bytes().to_vec()
}

fn signature(scheme: &str, time: u64, body: &str) -> Vec<(&'static str, String)> {
    match scheme {
        "github" => vec![("x-hub-signature-256", format!("sha256={}", hex::encode(signed(body))))],
        "stripe" => {
            vec![("stripe-signature", format!("t={time},v1={}", hex::encode(signed(&format!("{time}.{body}")))))]
        }
        _ => vec![
            ("webhook-id", "e1".to_owned()),
            ("webhook-timestamp", time.to_string()),
            ("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signed(&format!("e1.{time}.{body}"))))),
        ],
    }
}

#[tokio::test]
async fn a_signed_webhook_starts_one_goal_at_any_coordinator_and_a_wrong_one_none() {
    const SCHEMES: [&str; 3] = ["standard", "github", "stripe"];
    let tools = ToolServer::start(|_| ToolReply::text("noted"));
    let trigger = |scheme| {
        let rules = "when = 'event.usd > 0'\ninput = 'Check ${{ event.usd }}'";
        format!("[triggers.{scheme}]\nwebhook = {{ secret_env = 'SECRET', signature = '{scheme}' }}\n{rules}\n")
    };
    let cluster = Cluster::sized(project(&SCHEMES.map(trigger).concat(), &tools), 1, 2, 1).await;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let (body, idle, odd) = (r#"{"id": "e1", "usd": 5}"#, r#"{"id": "e2", "usd": 0}"#, r#"{"id": "e3"}"#);
    for scheme in SCHEMES {
        let post = async |to: usize, time, signed: &str, body: &'static str| {
            let api = &cluster.coordinators[to].api;
            let request = api.client.post(format!("{}/v1/triggers/{scheme}", api.url)).body(body);
            let headers = signature(scheme, time, signed).into_iter();
            api.send(headers.fold(request, |request, (name, value)| request.header(name, value))).await
        };
        let (first, again) = tokio::join!(post(0, now, body, body), post(1, now + 1, body, body));
        assert_eq!(first.json::<Value>(), again.json::<Value>());
        assert_eq!(post(0, now, idle, idle).await.json::<Value>(), json!({"goal": null}));
        assert!(post(0, now, odd, odd).await.problem(422).contains("`when`"));
        post(0, now, idle, body).await.problem(401);
        assert_eq!(post(0, now - 600, body, body).await.status, if scheme == "github" { 200 } else { 401 });
    }
    let titles: Vec<_> = at_least(3, &cluster.api).await.into_iter().map(|goal| goal.title).collect();
    assert_eq!(titles, ["Check $5"; 3]);
}

#[tokio::test]
async fn a_key_sends_repeats_to_the_open_goal_and_later_events_to_a_new_one() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = MockModel::start(move |request| Reply::text(request.last_user()).held(&held));
    let project = Project::new(
        r#"
        models.default = { base_url = "${MODEL_URL}", model = "mock" }
        agents.coordinator = {}
        triggers.alert = { webhook = {}, key = "event.host", id = "event.number", input = "Alert {{ event.number }}" }
        "#,
    );
    let mut cluster = Cluster::start(project.with_model(&model)).await;
    let api = cluster.api.clone();
    let alert = async |host: &str, number: u32| {
        let reply = api.post("/v1/triggers/alert", json!({"host": host, "number": number})).await;
        reply.json::<Value>()["goal"].as_str().unwrap().to_owned()
    };
    api.send(api.client.post(format!("{}/v1/triggers/alert", api.url)).body("{}")).await.problem(401);

    let first = alert("db", 1).await;
    assert_eq!(alert("db", 2).await, first);
    assert_ne!(alert("web", 3).await, first);
    gate.open();
    assert!(api.output(&first).await.contains("Alert 2"));
    cluster.restart_everything().await;

    assert_ne!(alert("db", 4).await, first);
    assert_eq!([alert("db", 1).await, alert("db", 2).await], [first.clone(), first.clone()]);
    assert_eq!((api.goal(&first).await.run, at_least(3, &api).await.len()), (1, 3));
}

#[tokio::test]
async fn each_message_on_a_subject_starts_one_goal_even_if_sent_while_no_coordinator_runs() {
    let tools = ToolServer::start(|_| ToolReply::text("noted"));
    let trigger = "[triggers.orders]\nsubject = 'orders.*'\ninput = '{{ subject }} {{ event.number }}'";
    let mut cluster = Cluster::sized(project(trigger, &tools), 1, 2, 1).await;
    cluster.coordinators[0].printed("listens on orders.*").await;
    let nats = cluster.nats.client().await;
    let send = async |numbers: std::ops::Range<u32>| {
        for number in numbers {
            nats.request("orders.new", json!({"number": number}).to_string().into()).await.unwrap();
        }
    };

    send(0..30).await;
    cluster.coordinators.iter_mut().for_each(|coordinator| coordinator.kill());
    send(30..60).await;
    for coordinator in &mut cluster.coordinators {
        coordinator.restart().await;
    }

    until("every event to be acknowledged", async || {
        let consumer = cluster.nats.jetstream("CONSUMER.INFO.muster_events.muster_orders", json!({})).await;
        consumer["ack_floor"]["stream_seq"] == 60
    })
    .await;
    let titles: Vec<_> = at_least(60, &cluster.api).await.into_iter().map(|goal| goal.title).collect();
    assert_eq!(titles.len(), 60);
    assert_eq!(BTreeSet::from_iter(titles), (0..60).map(|number| format!("orders.new {number}")).collect());
}
