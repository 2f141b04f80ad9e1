//! What the dashboard asks of the server.

mod goals;
mod inbox;
mod pages;
mod tasks;

use crate::harness::*;

const SHOP: &str = r#"
    [dashboard]
    trace_url = "https://traces.example/t/{trace_id}?view=tree"

    [models.default]
    base_url = "${MODEL_URL}"
    model = "mock"
    price = { input = 3, output = 15 }

    [agents.coordinator]
    description = "Talks"

    [agents.payer]
    steps = [{ id = "pay", tool = "pay", for_each = "input", args = { usd = "{{ item }}" } }]

    [tools.pay]
    http = { url = "${TOOLS_URL}/pay" }

    [pools.payments]
    tools = ["pay"]
"#;

/// It asks a question if its input is `ask`, and is refused if that is `fail`.
fn model() -> MockModel {
    MockModel::start(|request| match (request.first_user(), request.turns()) {
        ("ask", 0) => Reply::call("ask_user", json!({"question": "How many?", "schema": {"type": "integer"}})),
        ("fail", _) => Reply::error(400, "no"),
        _ => Reply::text("done"),
    })
}

fn shop(model: &MockModel, tools: &ToolServer) -> Project {
    Project::new(SHOP).with_model(model).with_tools(tools)
}

fn paying() -> ToolServer {
    ToolServer::start(|_| ToolReply::text("paid"))
}

/// A goal that needs an approval for each amount.
fn payments(id: &str, amounts: impl IntoIterator<Item = u32>) -> Value {
    json!({"id": id, "agent": "payer", "input": Value::from_iter(amounts)})
}

/// The `field` of each page of a route, to the last.
async fn all_pages<T: serde::de::DeserializeOwned>(api: &Api, path: &str, field: &str) -> Vec<T> {
    let (mut items, mut cursor) = (Vec::new(), String::new());
    loop {
        let mut page: Value = api.get(&format!("{path}{cursor}")).await.json();
        items.extend(serde_json::from_value::<Vec<T>>(page[field].take()).unwrap());
        let Some(next) = page["next"].as_str() else { return items };
        cursor = format!("&cursor={next}");
    }
}
