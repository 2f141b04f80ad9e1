use std::sync::Arc;

use crate::{Message, ToolSpec};

/// All that one turn sends to a model. Its parts are shared, because each turn repeats the one before.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prompt {
    /// The model's name in `muster.toml`.
    pub model: String,
    /// Empty if there is none.
    pub system: Arc<str>,
    pub tools: Arc<[ToolSpec]>,
    pub messages: Vec<Arc<Message>>,
    pub max_output_tokens: u64,
}
