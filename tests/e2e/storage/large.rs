//! Values far over the 1 MiB that NATS allows in a message.

use muster_proto::limits::MAX_VALUE_BYTES;

use super::*;

/// No two parts of it are alike, so a chunk that is lost or out of place shows.
fn long_text(bytes: usize) -> String {
    let filler = "abcdefgh".repeat(127);
    let mut text: String = (0..=bytes / 1024).map(|number| format!("{number:08}{filler}")).collect();
    text.truncate(bytes);
    text
}

#[tokio::test]
async fn a_tool_returns_ten_megabytes() {
    let result = long_text(10_000_000);
    let reply = ToolReply::text(&result);
    let shop = Shop::open(move |_| reply.clone());
    let mut cluster = Cluster::start(shop.project("")).await;

    cluster.api.submit(order("g pay")).await;
    assert!(cluster.api.output("g").await.starts_with(&result[..1000]));
    cluster.restart_everything().await;

    let call = cluster.api.task_when("g", |task| task.name == "pay").await;
    assert!(cluster.api.result("g", call.id).await == result);
    shop.assert_nothing_repeated();
}

/// With an id that the second coordinator owns, so that the first passes everything on.
async fn two_coordinators(project: Project) -> (Cluster, String) {
    let cluster = Cluster::sized(project, 1, 2, 1).await;
    let id = cluster.ids_owned_by(1, "g").await.next().unwrap();
    (cluster, id)
}

#[tokio::test]
async fn the_largest_arguments_and_result_pass_through_a_coordinator_that_is_not_the_owner() {
    let tools = ToolServer::start(|call| ToolReply::bytes(call.body.clone()));
    let project = Project::new(
        r#"
        [agents.coordinator]
        steps = [{ id = "echo", tool = "echo", args = { text = "{{ input }}" } }]
        output = "done"

        [tools.echo]
        http = { url = "${TOOLS_URL}/echo" }
        approval = false
        timeout = "5m"
        "#,
    );
    let (mut cluster, id) = two_coordinators(project.with_tools(&tools)).await;
    let input = long_text(MAX_VALUE_BYTES - r#"{"text":""}"#.len());
    let (arguments, body) = (format!(r#"{{"text":"{input}"}}"#), format!(r#"{{"id":"{id}","input":"{input}"}}"#));

    cluster.api.send(cluster.api.request(Method::POST, "/v1/goals").body(body)).await.bytes();

    assert_eq!(cluster.api.output(&id).await, "done");
    assert!(tools.calls().iter().map(|call| &call.body).eq([&arguments]));
    let call = cluster.api.task_when(&id, |task| task.name == "echo").await;
    assert!(cluster.api.result(&id, call.id).await == arguments);
    assert!(!cluster.coordinators[0].stderr().contains("is gone"), "a busy owner was taken for dead");
    cluster.coordinators[1].kill();
    assert!(cluster.api.result(&id, call.id).await == arguments);
}

#[tokio::test]
async fn the_largest_input_is_taken_and_one_byte_more_is_refused() {
    let model = MockModel::start(|request| Reply::text(&request.first_user()[..8]));
    let shop = Shop { model, tools: ToolServer::start(receipt) };
    let cluster = Cluster::start(shop.project("")).await;
    let submit = async |bytes| {
        let body = format!(r#"{{"id":"g","input":"{}"}}"#, long_text(bytes));
        cluster.api.send(cluster.api.request(Method::POST, "/v1/goals").body(body)).await
    };

    assert!(submit(MAX_VALUE_BYTES + 1).await.problem(422).contains("64 MiB"));
    submit(MAX_VALUE_BYTES).await.bytes();

    assert_eq!(cluster.api.output("g").await, "00000000");
}

#[tokio::test]
async fn the_largest_file_goes_to_a_tool_and_comes_back() {
    let project = Project::new(
        r#"
        [agents.coordinator]
        steps = [{ id = "shout", tool = "shout", args = { file = "{{ files[0].handle }}" } }]

        [tools.shout]
        command = ["sh", "-c", 'tr a-z A-Z < "$(cut -d\" -f4)" > "$MUSTER_OUTPUT_DIR/loud.txt"']
        effect = "read"
        timeout = "5m"
        "#,
    );
    let (cluster, id) = two_coordinators(project).await;
    let text = long_text(MAX_VALUE_BYTES);
    let upload = cluster.api.upload("quiet.txt", text.clone()).await;

    cluster.api.submit(json!({"id": id, "input": "go", "files": [upload]})).await;

    cluster.api.output(&id).await;
    assert!(cluster.api.file(&id, "quiet.txt").await == text);
    assert!(cluster.api.file(&id, "loud.txt").await == text.to_uppercase());
}
