use muster_workers::sdk::{Agent, Reply, Result, StartError, Turn, Worker};

async fn editor(turn: Turn) -> Result<Reply> {
    match turn.results().first() {
        None => Reply::calls([("count_words", serde_json::json!({"text": turn.task()}))]),
        Some(count) => Reply::answer(format!("Words: {}", count.text)),
    }
}

#[tokio::main]
async fn main() -> Result<(), StartError> {
    Worker::new().agent(Agent::new("editor", editor)).serve().await
}
