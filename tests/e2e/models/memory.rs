//! Long-term memory. A goal's input is the call that the model is to make, and its answer is the result.

use futures_util::future::join_all;
use muster_proto::api::{MemoryCount, MemoryPage};

use super::*;

const KEY: &str = "key-of-the-embeddings";

async fn start(coordinators: usize) -> (Cluster, MockModel) {
    let options = Options { synonyms: &[&["dog", "puppy"]], key: Some(KEY.into()), ..Options::default() };
    let model = MockModel::start_with(options, |request| {
        let (tool, arguments) = request.first_user().split_once(' ').unwrap();
        match (tool, request.turns()) {
            ("delegate", 0) => delegate("plain", arguments),
            (_, 0) => Reply::call(tool, arguments),
            _ => Reply::text(request.last_result()),
        }
    });
    let rest = format!(
        "api_key_env = 'KEY'\n{}api_key_env = 'VECTORS_KEY'\n\
         [agents.plain]\nmemory = true\n[agents.deep]\nmemory.embedding_model = 'vectors'\n[agents.lead]\nagents = ['plain']",
        model_table("vectors", "openai-chat", &model.url())
    );
    let project = project(&model, "openai-chat", &rest).with_env("KEY", KEY).with_env("VECTORS_KEY", KEY);
    (Cluster::sized(project, 1, coordinators, 1).await, model)
}

struct Mind<'a> {
    api: &'a Api,
    agent: &'a str,
    user: &'a str,
}

impl Mind<'_> {
    async fn call(&self, tool: &str, arguments: impl std::fmt::Display) -> String {
        let goal = json!({"agent": self.agent, "user": self.user, "input": format!("{tool} {arguments}")});
        self.api.post("/v1/goals?wait=true", goal).await.json::<Goal>().output.unwrap()
    }

    async fn remember(&self, text: &str) -> String {
        self.call("remember", json!({"text": text})).await
    }

    async fn recall(&self, query: &str) -> Vec<String> {
        match self.call("recall", json!({"query": query})).await.as_str() {
            "No memory matches." => Vec::new(),
            found => serde_json::from_str::<Vec<Value>>(found).unwrap().iter().map(|one| text(&one["text"])).collect(),
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

async fn listed(api: &Api, query: &str) -> MemoryPage {
    api.get(&format!("/v1/memories?{query}")).await.json()
}

#[tokio::test]
async fn memories_belong_to_an_agent_and_a_user_and_outlast_goals_and_restarts() {
    let (mut cluster, _model) = start(2).await;
    let api = &cluster.api.clone();
    let ann = Mind { api, agent: "plain", user: "ann.*" };
    let (bob, other) = (Mind { user: "ann.bob", ..ann }, Mind { agent: "deep", ..ann });
    let replies = join_all((0..8).map(|_| ann.remember("Ann flies from Tromsø"))).await;
    assert!(replies.iter().all(|reply| reply.starts_with("Remembered")), "{replies:?}");
    ann.remember("Ann likes window seats on flights").await;
    bob.remember("Bob likes aisle seats").await;
    other.remember("Ann is vegan").await;
    assert!(ann.remember(" ").await.contains("blank") && ann.remember(&"x".repeat(8193)).await.contains("limit"));

    cluster.restart_everything().await;

    assert_eq!(
        ann.recall("Which seat does Ann like?").await,
        ["Ann likes window seats on flights", "Ann flies from Tromsø"]
    );
    assert_eq!(ann.recall("TROMSØ").await, ["Ann flies from Tromsø"]);
    assert_eq!(bob.recall("Ann's seats").await, ["Bob likes aisle seats"]);
    assert!(ann.recall("vegan").await.is_empty());
    let lead = Mind { agent: "lead", ..ann };
    assert!(lead.call("delegate", r#"recall {"query": "window"}"#).await.contains("Ann likes window seats"));
    assert!(lead.call("recall", json!({"query": "window"})).await.contains("no tool named `recall`"));

    let kept = listed(api, "agent=plain&user=ann.*").await.memories;
    let forget = json!({"id": kept[1].id});
    assert_eq!(kept.len(), 2);
    assert!(bob.call("forget", &forget).await.contains("no memory has the id"));
    assert_eq!(ann.call("forget", &forget).await, "Forgotten.");
    assert!(ann.recall("window").await.is_empty());

    let backup = listed(api, "").await;
    assert_eq!(api.delete("/v1/memories?user=ann.*").await.json::<MemoryCount>().count, 2);
    assert!(ann.recall("Ann").await.is_empty() && other.recall("Ann").await.is_empty());
    assert_eq!(listed(api, "").await.memories.len(), 1);
    assert_eq!(api.post("/v1/memories", json!(backup)).await.json::<MemoryCount>().count, 2);
    assert_eq!(other.recall("vegan").await, ["Ann is vegan"]);
}

#[tokio::test]
async fn embeddings_find_what_keywords_miss_and_memory_works_without_them() {
    let (mut cluster, model) = start(1).await;
    let api = &cluster.api.clone();
    let (plain, deep) = (Mind { api, agent: "plain", user: "ann" }, Mind { api, agent: "deep", user: "ann" });
    for mind in [&plain, &deep] {
        mind.remember("Ann owns one dog").await;
        mind.remember("Her invoice number is 4711").await;
    }
    assert!(plain.recall("puppy").await.is_empty());
    assert_eq!(deep.recall("puppy").await, ["Ann owns one dog"]);

    cluster.coordinators.clear();
    cluster.project.set_env("VECTORS_KEY", "a-key-that-was-revoked");
    let api = &cluster.add_coordinator(&[]).await;
    let deep = Mind { api, ..deep };
    assert!(deep.remember("Her second dog barks").await.starts_with("Remembered"));
    assert!(deep.recall("puppy").await.is_empty());
    assert_eq!(deep.recall("4711").await, ["Her invoice number is 4711"]);

    cluster.coordinators.clear();
    cluster.project.set_env("VECTORS_KEY", KEY);
    let api = &cluster.add_coordinator(&[]).await;
    assert_eq!(Mind { api, ..deep }.recall("puppy").await.len(), 2);
    assert_eq!(model.embedded().iter().filter(|text| *text != "puppy").count(), 3, "each memory is embedded once");
}

#[tokio::test]
#[ignore = "stores 20,000 memories, and prints how long recall takes"]
async fn a_full_memory_is_searched_and_takes_no_more() {
    let (cluster, _model) = start(1).await;
    let ann = Mind { api: &cluster.api, agent: "plain", user: "ann" };
    let memory = |n: usize| {
        let text = format!("Order {n} of the customer went to depot {} and was paid by card on day {}", n % 97, n % 31);
        json!({"id": format!("m{n}"), "agent": "plain", "user": "ann", "text": text, "created_at": "2027-01-01T00:00:00Z"})
    };
    let started = Instant::now();
    let stored =
        cluster.api.post("/v1/memories", json!({"memories": (0..20_000).map(memory).collect::<Value>()})).await;
    assert_eq!(stored.json::<MemoryCount>().count, 20_000);
    println!("stored in {:?}", started.elapsed());

    for order in [12_345, 777, 19_999] {
        let started = Instant::now();
        let found = ann.recall(&format!("Where did order {order} go?")).await;
        println!("a goal with one recall took {:?}", started.elapsed());
        assert!(found.len() == 5 && found[0].starts_with(&format!("Order {order} ")), "{found:?}");
    }
    assert!(ann.remember("One more").await.contains("the memory is full"));
    ann.call("forget", json!({"id": "m0"})).await;
    assert!(ann.remember("One more").await.starts_with("Remembered"));
}
