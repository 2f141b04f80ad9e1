//! Tools and agents as Rust functions. `docs/sdks.md` has whole programs.

mod agent;
mod error;
mod functions;
mod process;
mod settings;
mod tool;

use std::time::Duration;

pub use muster_proto::{EffectClass, Message, Role, ToolSpec};

pub use agent::{Agent, Reply, Turn};
pub use error::{Error, Result, StartError};
pub use tool::{Call, Tool};

/// A process that serves tools and agents which `muster.toml` marks as `external`.
#[derive(Default)]
#[must_use = "nothing is served until `serve` is awaited"]
pub struct Worker {
    tools: Vec<Tool>,
    agents: Vec<Agent>,
}

impl Worker {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    pub fn agent(mut self, agent: Agent) -> Self {
        self.agents.push(agent);
        self
    }

    /// Serves until SIGTERM or Ctrl-C, and then until running calls have ended and their results are stored.
    ///
    /// The functions run on the caller's runtime. The protocol has a thread of its own, which they cannot block.
    pub async fn serve(self) -> Result<(), StartError> {
        let settings = settings::Settings::from_environment()?;
        let functions = functions::Functions::new(self, tokio::runtime::Handle::current())?;
        process::run(functions, settings).await
    }
}

/// What tools and agents have in common. Each has a queue, and so a pool, of its own.
struct Service {
    name: String,
    pool: String,
    slots: Option<usize>,
    timeout: Duration,
}

impl Service {
    fn new(kind: &str, name: &str, timeout: Duration) -> Self {
        Self { name: name.to_owned(), pool: format!("{kind}-{name}"), slots: None, timeout }
    }
}
