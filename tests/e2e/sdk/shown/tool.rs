use muster_workers::sdk::{Call, Result, StartError, Tool, Worker};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    /// In any language that puts spaces between words
    text: String,
}

async fn count_words(arguments: Text, _: Call) -> Result<usize> {
    Ok(arguments.text.split_whitespace().count())
}

#[tokio::main]
async fn main() -> Result<(), StartError> {
    Worker::new().tool(Tool::new("count_words", "Counts the words of a text", count_words)).serve().await
}
