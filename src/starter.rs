//! The project that `init` writes, and the one that commands use when there is no `muster.toml`.

use anyhow::Result;
use muster_config::read_secret;
use serde_json::Value;

use crate::args::Options;
use crate::exit::usage;

/// The key of the server at `--base-url`. A provider's own key is never sent there.
const OWN_KEY: &str = "MUSTER_API_KEY";

struct Provider {
    api: &'static str,
    model: &'static str,
    key: &'static str,
    url_variable: &'static str,
    url: &'static str,
}

const PROVIDERS: [Provider; 2] = [
    Provider {
        api: "openai-responses",
        model: "gpt-5.4-mini",
        key: "OPENAI_API_KEY",
        url_variable: "OPENAI_BASE_URL",
        url: "https://api.openai.com/v1",
    },
    Provider {
        api: "anthropic",
        model: "claude-sonnet-4-6",
        key: "ANTHROPIC_API_KEY",
        url_variable: "ANTHROPIC_BASE_URL",
        url: "https://api.anthropic.com/v1",
    },
];

/// Reasoning counts as output, and can take more than the usual cap.
const OUTPUT_TOKENS: u32 = 16_000;

pub(crate) const NO_MODEL: &str = "set OPENAI_API_KEY or ANTHROPIC_API_KEY, or give --base-url and --model";

pub(crate) const LONE_AGENT: &str = r#"
[agents.coordinator]
instructions = "Do what the user asks. Answer plainly and briefly."
"#;

pub(crate) const TEAM: &str = r#"
# Goals go to this agent.
[agents.coordinator]
instructions = """
Do what the user asks, and answer plainly.
If the work has separate parts, delegate them to `helper`, and combine the results.
"""
tools = ["today", "save_note"]
agents = ["helper"]
limits = { turns = 40, time = "10m" }   # for it and all agents beneath it

[agents.helper]
description = "Works out one self-contained part of a larger job"
instructions = "Do exactly the task that you are given, and report the result."
tools = ["today"]

# A tool is a command, an HTTP endpoint or SQL over files.
[tools.today]
description = "Gives the current date and time"
command = ["date"]
effect = "read"                         # it changes nothing, so it runs unasked

# A tool that changes something waits for your approval. Its arguments come as JSON on stdin.
[tools.save_note]
description = "Adds a note to notes.jsonl"
command = ["sh", "-c", "{ cat; echo; } >> notes.jsonl && echo saved"]
parameters = { type = "object", properties = { text = { type = "string" } }, required = ["text"] }
"#;

/// `[models.default]`, for the model that the flags or the environment point to.
pub(crate) fn model_section(options: &Options) -> Result<Option<String>> {
    if let Some(url) = &options.base_url {
        let model = options.model.as_ref().ok_or_else(|| usage("--base-url needs --model, the name of the model."))?;
        return Ok(Some(section("openai-chat", url, model, read_secret(OWN_KEY).map(|_| OWN_KEY))));
    }
    let Some(provider) = PROVIDERS.iter().find(|provider| read_secret(provider.key).is_some()) else { return Ok(None) };
    let url = read_secret(provider.url_variable).unwrap_or_else(|| provider.url.to_owned());
    let is_own = url.trim_end_matches('/') == provider.url;
    // Of the servers that stand in for OpenAI, nearly all speak Chat Completions, and few speak Responses.
    let api = if provider.api == "openai-responses" && !is_own { "openai-chat" } else { provider.api };
    let model = options.model.as_deref().unwrap_or(provider.model);
    let cap = if is_own && options.model.is_none() {
        format!("max_output_tokens = {OUTPUT_TOKENS}\n")
    } else {
        String::new()
    };
    Ok(Some(section(api, &url, model, Some(provider.key)) + &cap))
}

fn section(api: &str, url: &str, model: &str, key: Option<&str>) -> String {
    // A JSON string is also a TOML string.
    let mut text =
        format!("[models.default]\napi = \"{api}\"\nbase_url = {}\nmodel = {}\n", Value::from(url), Value::from(model));
    text.extend(key.map(|key| format!("api_key_env = \"{key}\"   # the key itself stays in the environment\n")));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_providers_project_is_valid_and_priced() {
        for Provider { api, model, key, url, .. } in PROVIDERS {
            let config =
                muster_config::Config::parse(&(section(api, url, model, Some(key)) + TEAM), "muster.toml").unwrap();
            assert_eq!(config.definitions.unpriced_model("coordinator"), None, "{model}");
        }
    }
}
