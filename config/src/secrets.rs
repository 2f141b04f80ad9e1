//! The variables that hold secrets: their names in the file, and who needs them.

use std::sync::LazyLock;

use indexmap::IndexSet;
use muster_agent::definitions::{Agent, ModelAgent};
use regex::{Captures, Regex};

use crate::document::{Node, Result};
use crate::{Config, ModelSettings};

/// An HTTP header whose whole value is in an environment variable.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub name: String,
    pub variable: String,
}

/// Muster sets these itself.
pub(crate) const OWN_HEADERS: [&str; 6] =
    ["content-length", "content-type", "idempotency-key", "muster-callback-url", "traceparent", "transfer-encoding"];

/// The value of a variable. An empty one counts as unset, since that is how many launchers pass on an unset one.
pub fn read_secret(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|value| !value.trim().is_empty())
}

impl Config {
    /// The variables that a worker of `pool`, or of all pools, needs and this process lacks.
    pub fn missing_secrets(&self, pool: Option<&str>) -> Vec<String> {
        let serves = |other: &str| pool.is_none_or(|pool| pool == other);
        let agents = self.definitions.agents.values().filter(|agent| serves(&agent.pool));
        let tools = self.tools.values().filter(|tool| serves(&tool.pool));
        missing(self.model_secrets(agents).chain(tools.flat_map(|tool| tool.kind.secrets())))
    }

    /// The variables that a coordinator needs and this process lacks. A goal's first agent, which may be
    /// any agent, takes its turns there.
    pub fn missing_coordinator_secrets(&self) -> Vec<String> {
        let webhook = self.webhook.iter().map(|webhook| webhook.secret_env.as_str());
        let agents = self.definitions.agents.values();
        let embedders =
            agents.clone().filter_map(|agent| agent.with_model()?.memory.as_ref()?.embedding_model.as_ref());
        let embedders = embedders.filter_map(|name| self.models.get(name)).flat_map(ModelSettings::secrets);
        missing(self.model_secrets(agents).chain(embedders).chain(webhook))
    }

    /// Those that only a coordinator which serves triggers needs.
    pub fn missing_trigger_secrets(&self) -> Vec<String> {
        missing(self.triggers.values().filter_map(|trigger| trigger.secret()))
    }

    fn model_secrets<'a>(&'a self, agents: impl Iterator<Item = &'a Agent>) -> impl Iterator<Item = &'a str> {
        let models = agents.filter_map(Agent::with_model).flat_map(ModelAgent::models);
        models.filter_map(|name| self.models.get(name)).flat_map(ModelSettings::secrets)
    }
}

fn missing<'a>(variables: impl Iterator<Item = &'a str>) -> Vec<String> {
    let variables: IndexSet<&str> = variables.collect();
    variables.into_iter().filter(|variable| read_secret(variable).is_none()).map(str::to_owned).collect()
}

pub(crate) fn is_variable_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Whether `word` has a long unbroken run that mixes cases or has digits, as keys do and names do not.
fn looks_random(word: &str) -> bool {
    word.split(['_', '-']).any(|run| {
        let kinds = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
        run.len() >= 16 && kinds.iter().filter(|kind| run.as_bytes().iter().any(kind)).count() > 1
    })
}

pub(crate) fn variable(node: Node<'_>) -> Result<String> {
    match node.text().map_err(crate::ConfigError::concealed)? {
        name if is_variable_name(name) && !looks_random(name) => Ok(name.to_owned()),
        name if name.starts_with('$') => {
            Err(node.expected("the bare name of an environment variable, without `$`").concealed())
        }
        _ => Err(node.expected("the name of an environment variable, such as \"MY_KEY\", never its value").concealed()),
    }
}

pub(crate) fn headers(node: Node<'_>) -> Result<Vec<Header>> {
    let example = |_| node.expected("a table such as { Authorization = \"MY_TOKEN\" }").concealed();
    let header = |entry| Ok(Header { name: header_name(entry)?.to_owned(), variable: variable(entry)? });
    node.entries().map_err(example)?.into_iter().map(header).collect()
}

pub(crate) fn header_name(entry: Node<'_>) -> Result<&str> {
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    if entry.key.is_empty() || !entry.key.bytes().all(is_token) {
        return Err(entry.key_error("this cannot be the name of an HTTP header.").concealed());
    }
    if OWN_HEADERS.contains(&entry.key.to_lowercase().as_str()) {
        return Err(entry.key_error(format!("Muster sets the header `{}` itself.", entry.key)));
    }
    Ok(entry.key)
}

/// A line of the file with stars over what may be a secret, so that an error can show it. Its width is kept.
pub(crate) fn conceal(line: &str) -> String {
    static SUSPECT: LazyLock<Regex> = LazyLock::new(|| {
        let assigned = r#"(?:key|token|secret|password|authorization)(?:_env)?["']?\s*=\s*["']?([^"',}&]+)"#;
        Regex::new(&format!(r"(?i){assigned}|://([^/@\s]+)@|([a-z0-9]{{16,}})")).expect("the pattern is valid")
    });
    let hide = |found: &Captures<'_>| {
        let is_name = |text: &str| is_variable_name(text) && !looks_random(text) && text == text.to_uppercase();
        let assigned = found.get(1).filter(|value| !is_name(value.as_str().trim()));
        match assigned.or(found.get(2)).or(found.get(3).filter(|word| looks_random(word.as_str()))) {
            Some(secret) => {
                let (whole, stars) = (found.get_match(), "*".repeat(secret.as_str().chars().count()));
                [&line[whole.start()..secret.start()], &stars, &line[secret.end()..whole.end()]].concat()
            }
            None => found[0].to_owned(),
        }
    };
    SUSPECT.replace_all(line, hide).into_owned()
}
