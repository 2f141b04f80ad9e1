//! `search` tools: web search through SearXNG or Brave.

use std::time::Duration;

use async_trait::async_trait;
use muster_agent::text::excerpt;
use muster_config::{SearchApi, SearchSettings};
use muster_proto::{Failure, FailureKind, ToolOutput, ToolWork};
use serde::Deserialize;
use serde_json::{Value, json};

use super::http::Http;
use super::{Tool, arguments};
use crate::secrets::Secrets;

const LONGEST_TEXT: usize = 1000;

pub(super) struct Search {
    api: SearchApi,
    http: Http,
    max_results: usize,
}

#[derive(Deserialize)]
struct Arguments {
    query: String,
    within: Option<String>,
}

impl Search {
    pub(super) fn new(settings: &SearchSettings, timeout: Duration, secrets: &Secrets<'_>) -> Result<Self, Failure> {
        Ok(Self {
            api: settings.api,
            http: Http::new(&settings.http, timeout, secrets)?,
            max_results: settings.max_results,
        })
    }

    fn query(&self, Arguments { query, within }: Arguments) -> Value {
        match self.api {
            SearchApi::Searxng => json!({"q": query, "format": "json", "time_range": within}),
            SearchApi::Brave => json!({
                "q": query,
                "count": self.max_results,
                "freshness": within.and_then(|span| span.chars().next()).map(|initial| format!("p{initial}")),
                "result_filter": "web",
                "text_decorations": false,
            }),
        }
    }

    fn results(&self, reply: &Value) -> Result<Value, Failure> {
        let (results, snippet) = match self.api {
            SearchApi::Searxng if reply["results"].is_array() => (&reply["results"], "content"),
            // With no results, it leaves `web` out.
            SearchApi::Brave if reply["type"] == "search" => (&reply["web"]["results"], "description"),
            _ => {
                return Err(Failure::permanent("the reply is no search result. Check the tool's `api` and `base_url`"));
            }
        };
        let results = results.as_array().map_or(&[][..], Vec::as_slice);
        // SearXNG answers 200 even if all its engines have failed.
        if results.is_empty() && reply["unresponsive_engines"].get(0).is_some() {
            let engines = excerpt(&reply["unresponsive_engines"].to_string(), LONGEST_TEXT);
            return Err(Failure::new(FailureKind::Unavailable, format!("no results, and engines failed: {engines}")));
        }
        let result = |found: &Value| {
            let text = |key| excerpt(found[key].as_str().unwrap_or_default(), LONGEST_TEXT);
            Some(json!({"title": text("title"), "url": found["url"].as_str()?, "snippet": text(snippet)}))
        };
        Ok(results.iter().filter_map(result).take(self.max_results).collect())
    }
}

#[async_trait]
impl Tool for Search {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let arguments = self.query(arguments(&work)?).to_string();
        let reply = self.http.call(ToolWork { arguments, ..work }).await.map_err(|mut failure| {
            if self.api == SearchApi::Searxng && failure.message.starts_with("the tool answered HTTP 403") {
                failure.message = "SearXNG answered HTTP 403. Is `json` among its `search.formats`?".to_owned();
            }
            failure
        })?;
        let results = self.results(&serde_json::from_str(&reply.text).unwrap_or_default())?;
        Ok(ToolOutput { text: results.to_string(), ..ToolOutput::default() })
    }
}
