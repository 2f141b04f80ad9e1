//! Usage as both OpenAI dialects report it, under two sets of names.

use muster_proto::Tokens;
use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Usage {
    prompt_tokens: Option<u64>,
    input_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    output_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
}

#[derive(Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

impl Usage {
    /// No request is empty, so an input of 0 means that the server does not count.
    pub(crate) fn tokens(self) -> Option<Tokens> {
        let input = self.prompt_tokens.or(self.input_tokens).filter(|&input| input > 0)?;
        let stated = self.completion_tokens.or(self.output_tokens);
        // Gemini's reasoning shows only in the total.
        let output = stated.max(self.total_tokens.and_then(|total| total.checked_sub(input)))?;
        let of_input = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let of_output = self.completion_tokens_details.or(self.output_tokens_details).unwrap_or_default();
        Some(Tokens {
            input,
            output,
            cache_read: of_input.cached_tokens.unwrap_or(0),
            cache_write: of_input.cache_write_tokens.unwrap_or(0),
            reasoning: of_output.reasoning_tokens.unwrap_or(0).max(output - stated.unwrap_or(0)),
        })
    }
}
