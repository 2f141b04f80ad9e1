//! Does the work that a `muster.toml` describes.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures_util::future::join_all;
use muster_bus::Examined;
use muster_config::{Config, ModelSettings, ToolKind, ToolSettings};
use muster_models::{Api, Endpoint, Model, UnknownApi};
use muster_proto::{Decision, Failure, Prompt, ToolOutput, ToolWork};

use crate::secrets::{Lookup, Secrets};
use crate::tools::{self, Tool};
use crate::webhook::Webhook;
use crate::{Executor, OnText, outbound};

/// Set up at its first use, so that a process starts at once and needs only the secrets of what it serves.
type Lazy<T> = OnceLock<Result<T, Failure>>;

/// A project's tools, models and webhook. A rustls crypto provider must be installed before its first call.
pub struct ProjectExecutor {
    config: Arc<Config>,
    lookup: Box<Lookup>,
    tools: HashMap<String, Lazy<Box<dyn Tool>>>,
    models: HashMap<String, (Api, Lazy<Box<dyn Model>>)>,
    webhook: Lazy<Webhook>,
}

impl ProjectExecutor {
    /// A secret that is missing fails only the calls that need it.
    pub fn new(config: Arc<Config>) -> Result<Self, UnknownApi> {
        Self::with_secrets(config, Box::new(muster_config::read_secret))
    }

    pub(crate) fn with_secrets(config: Arc<Config>, lookup: Box<Lookup>) -> Result<Self, UnknownApi> {
        let models = config.models.iter().map(|(name, model)| Ok((name.clone(), (model.api.parse()?, Lazy::new()))));
        Ok(Self {
            tools: config.tools.keys().map(|name| (name.clone(), Lazy::new())).collect(),
            models: models.collect::<Result<_, UnknownApi>>()?,
            webhook: Lazy::new(),
            lookup,
            config,
        })
    }

    fn model(&self, name: &str) -> Result<&dyn Model, Failure> {
        let (api, model) = self.models.get(name).ok_or_else(|| undefined("model", name))?;
        let model =
            ready(model, || connect(*api, &self.config.models[name], &self.secrets(format!("the model `{name}`"))))?;
        Ok(&**model)
    }

    fn tool(&self, name: &str) -> Result<&dyn Tool, Failure> {
        let tool = ready(self.tools.get(name).ok_or_else(|| undefined("tool", name))?, || {
            tools::build(&self.config.tools[name], &self.config.root, &self.secrets(format!("the tool `{name}`")))
        })?;
        Ok(&**tool)
    }

    fn secrets(&self, user: String) -> Secrets<'_> {
        Secrets { lookup: &*self.lookup, user }
    }
}

#[async_trait]
impl Executor for ProjectExecutor {
    async fn call_tool(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let tool = self.tool(muster_agent::tools::family_of(&work.tool))?;
        let callback_token = work.callback_url.rsplit('/').next().filter(|token| !token.is_empty()).map(str::to_owned);
        let result = tool.call(work).await;
        // A tool may well repeat where it will call back, and whoever knows that can forge the result.
        let Some(token) = callback_token else { return result };
        let hide = |text: &str| text.replace(&token, "[redacted]");
        let result = result.map(|output| ToolOutput { text: hide(&output.text), ..output });
        result.map_err(|failure| Failure { message: hide(&failure.message), ..failure })
    }

    fn sources(&self) -> Vec<(String, String)> {
        self.config.definitions.sources.iter().map(|(name, source)| (name.clone(), source.pool.clone())).collect()
    }

    async fn examine(&self, pool: &str) -> Vec<Examined> {
        let examine = async |(name, settings): (&String, &ToolSettings)| {
            let tried = match settings.kind {
                ToolKind::Mcp(_) => self.list_tools(name).await.map(drop),
                _ => async { self.tool(name)?.try_out().await }.await,
            };
            (name.clone(), tried.err().map(|failure| failure.message))
        };
        let is_run_here =
            |tool: &ToolSettings| tool.pool == pool && !matches!(tool.kind, ToolKind::Sleep | ToolKind::External);
        join_all(self.config.tools.iter().filter(|(_, tool)| is_run_here(tool)).map(examine)).await
    }

    async fn take_turn(&self, prompt: Prompt, on_text: &OnText<'_>) -> Result<Decision, Failure> {
        self.model(&prompt.model)?.take_turn(&prompt, on_text).await
    }

    fn provider_of(&self, model: &str) -> Option<(&'static str, &str)> {
        let provider = if self.models.get(model)?.0 == Api::Anthropic { "anthropic" } else { "openai" };
        Some((provider, &self.config.models[model].model))
    }

    fn is_mcp(&self, tool: &str) -> bool {
        self.config.tools.get(tool).is_some_and(|tool| matches!(tool.kind, ToolKind::Mcp(_)))
    }

    fn request_body(&self, prompt: &Prompt) -> Result<Vec<u8>, Failure> {
        let name = &prompt.model;
        let (api, _) = self.models.get(name).ok_or_else(|| undefined("model", name))?;
        let keyless = ModelSettings { api_key_env: None, headers_env: Vec::new(), ..self.config.models[name].clone() };
        connect(*api, &keyless, &self.secrets(String::new()))?.request_body(prompt)
    }

    async fn announce(&self, id: &str, body: &str) -> Result<(), Failure> {
        let settings = self.config.webhook.as_ref().ok_or_else(|| undefined("section", "[webhook]"))?;
        ready(&self.webhook, || Webhook::new(settings, &self.secrets("the webhook".to_owned())))?.send(id, body).await
    }

    async fn embed(&self, model: &str, texts: Vec<String>) -> Result<Vec<Vec<f32>>, Failure> {
        self.model(model)?.embed(&texts).await
    }

    fn embedding_space(&self, model: &str) -> String {
        self.config.models.get(model).map_or(model, |settings| &settings.model).to_owned()
    }
}

fn ready<T>(lazy: &Lazy<T>, set_up: impl FnOnce() -> Result<T, Failure>) -> Result<&T, Failure> {
    lazy.get_or_init(set_up).as_ref().map_err(Failure::clone)
}

fn undefined(kind: &str, name: &str) -> Failure {
    Failure::permanent(format!("the muster.toml of the process that got this task has no {kind} `{name}`"))
}

fn connect(api: Api, settings: &ModelSettings, secrets: &Secrets<'_>) -> Result<Box<dyn Model>, Failure> {
    let endpoint = Endpoint {
        api,
        base_url: settings.base_url.to_string(),
        model: settings.model.clone(),
        api_key: settings.api_key_env.as_deref().map(|variable| secrets.get(variable)).transpose()?,
        api_key_env: settings.api_key_env.clone(),
        headers: secrets.headers(&settings.headers_env)?,
        timeout: settings.timeout,
        options: settings.options.clone(),
    };
    let client = outbound::client(&settings.base_url, settings.timeout, Some(outbound::LONG_IDLE_TIME))?;
    Ok(muster_models::connect(endpoint, client))
}
