//! Model providers behind one trait: [`connect`] to an [`Endpoint`], then [`Model::take_turn`].
//!
//! Retries, budgets and compaction are left to the goal's owner.

mod anthropic;
mod client;
mod dialect;
mod embeddings;
mod endpoint;
mod failure;
mod history;
mod images;
mod json;
mod layout;
mod openai_chat;
mod openai_responses;
mod openai_usage;
#[cfg(test)]
mod tests;
mod turn;

use std::fmt;
use std::str::FromStr;

use async_trait::async_trait;
use muster_proto::{Decision, Failure, Prompt};

pub use endpoint::Endpoint;
pub use failure::{cause, retry_after_ms};

/// Gets each piece of the answer as it arrives.
pub type OnText<'a> = dyn Fn(&str) + Send + Sync + 'a;

#[async_trait]
pub trait Model: Send + Sync {
    /// Makes one streamed request, and never a second. Dropping the future drops the stream.
    ///
    /// A turn that was cut off or refused may hold calls. They must not be run.
    async fn take_turn(&self, prompt: &Prompt, on_text: &OnText<'_>) -> Result<Decision, Failure>;

    /// What [`Self::take_turn`] sends.
    fn request_body(&self, prompt: &Prompt) -> Result<Vec<u8>, Failure>;

    /// Makes one request, and gives a vector for each text.
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure>;
}

macro_rules! apis {
    ($($api:ident, $name:literal, $dialect:ty;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Api { $($api),* }

        impl Api {
            pub const ALL: &[Self] = &[$(Self::$api),*];

            /// Its name in `muster.toml`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$api => $name),* }
            }
        }

        /// Makes no request. A fault in `endpoint` shows as the failure of each turn.
        pub fn connect(endpoint: Endpoint, http: reqwest::Client) -> Box<dyn Model> {
            match endpoint.api { $(Api::$api => Box::new(client::Client::<$dialect>::new(endpoint, http))),* }
        }
    };
}

apis! {
    OpenAiChat, "openai-chat", openai_chat::Chat;
    OpenAiResponses, "openai-responses", openai_responses::Responses;
    Anthropic, "anthropic", anthropic::Messages;
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{}` is not a model API; use one of {}", .0, Api::ALL.iter().map(|api| api.name()).collect::<Vec<_>>().join(", "))]
pub struct UnknownApi(String);

impl FromStr for Api {
    type Err = UnknownApi;

    fn from_str(name: &str) -> Result<Self, UnknownApi> {
        Self::ALL.iter().copied().find(|api| api.name() == name).ok_or_else(|| UnknownApi(name.into()))
    }
}

impl fmt::Display for Api {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
