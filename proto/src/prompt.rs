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

impl Prompt {
    /// The fields by which some server takes the output cap. Budgets rest on it, so no option may set one.
    pub const CAP_FIELDS: [&str; 6] =
        ["max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict", "num_predict"];
    /// The other fields of a request that no option may set.
    pub const OWN_FIELDS: [&str; 10] =
        ["model", "messages", "input", "system", "instructions", "tools", "stream", "n", "n_cmpl", "best_of"];
}
