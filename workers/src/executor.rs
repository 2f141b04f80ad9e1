use async_trait::async_trait;
use muster_bus::Examined;
use muster_proto::{Decision, EffectClass, Failure, Prompt, ToolOutput, ToolWork};

/// Does the work of one attempt. Dropping a future stops that work, child processes included.
///
/// It never tries again by itself, and it keeps to its own timeouts: the owner decides what follows a failure.
#[async_trait]
pub trait Executor: Send + Sync {
    async fn call_tool(&self, work: ToolWork) -> Result<ToolOutput, Failure>;

    /// The names that it answers `discover` for, each with its pool.
    fn sources(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// The JSON of the offer under one of those names.
    async fn list_tools(&self, source: &str) -> Result<String, Failure> {
        let (tool, effect) = (source.to_owned(), EffectClass::Read.into());
        Ok(self.call_tool(ToolWork { tool, effect, discover: true, ..ToolWork::default() }).await?.text)
    }

    /// Tries out what the pool's tools need of this machine, and changes nothing.
    async fn examine(&self, _pool: &str) -> Vec<Examined> {
        Vec::new()
    }

    /// `on_text` gets each piece of the answer as it arrives.
    async fn take_turn(&self, prompt: Prompt, on_text: &OnText<'_>) -> Result<Decision, Failure>;

    /// The body of the request that [`Self::take_turn`] makes. It needs no secret.
    fn request_body(&self, prompt: &Prompt) -> Result<Vec<u8>, Failure> {
        Err(Failure::permanent(format!("this process cannot call the model `{}`", prompt.model)))
    }

    /// For spans and metrics: the provider of a model in `muster.toml`, and the provider's name for it.
    fn provider_of(&self, _model: &str) -> Option<(&'static str, &str)> {
        None
    }

    /// For spans: whether an MCP server has the tools that go by this name.
    fn is_mcp(&self, _tool: &str) -> bool {
        false
    }

    /// Sends one webhook delivery. A repeat has the same `id`.
    async fn announce(&self, id: &str, body: &str) -> Result<(), Failure>;

    /// Gives a vector for each text. `model` is a name in `muster.toml`.
    async fn embed(&self, model: &str, _texts: Vec<String>) -> Result<Vec<Vec<f32>>, Failure> {
        Err(Failure::permanent(format!("this process cannot make embeddings with the model `{model}`")))
    }

    /// Changes when `model` comes to mean one whose vectors cannot be compared with those it gave before.
    fn embedding_space(&self, model: &str) -> String {
        model.to_owned()
    }
}

pub type OnText<'a> = dyn Fn(&str) + Send + Sync + 'a;
