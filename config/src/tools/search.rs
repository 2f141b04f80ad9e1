//! `search`

use muster_proto::EffectClass;
use serde_json::json;
use url::Url;

use super::http::{Carrier, Credential, HttpSettings, Operation, Pattern, Payload, Scheme};
use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result, Table};
use crate::{origin, secrets, settings};

const DESCRIPTION: &str = "Search the web. Gives the title, the URL and a snippet of each result, best first.";
const BRAVE_URL: &str = "https://api.search.brave.com";
/// Brave's limit.
const MAX_RESULTS: usize = 20;

#[derive(Clone, Debug)]
pub struct SearchSettings {
    pub api: SearchApi,
    /// A request that sends its arguments as the query.
    pub http: HttpSettings,
    pub max_results: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SearchApi {
    Searxng,
    Brave,
}

impl SearchSettings {
    pub(super) fn describe(&self) -> String {
        format!("web search at {}, up to {} results", origin(&self.http.url), self.max_results)
    }
}

pub(super) fn read(node: Node<'_>, _: &Table<'_>) -> Result<Kit> {
    let table = node.table(&["api", "base_url", "api_key_env", "headers_env", "max_results"])?;
    let api = table.required("api")?.choice(&[("searxng", SearchApi::Searxng), ("brave", SearchApi::Brave)])?;
    let (url, path, key) = match api {
        SearchApi::Searxng => {
            table
                .refuse(&["api_key_env"], "is for Brave. A proxy before SearXNG gets its secret from `headers_env`")?;
            (settings::url(table.required("base_url")?)?, "search", None)
        }
        SearchApi::Brave => {
            let url = table.optional("base_url", settings::url)?;
            let variable = table.optional("api_key_env", secrets::variable)?.unwrap_or("BRAVE_API_KEY".to_owned());
            let key = Credential { variable, scheme: Scheme::Header("x-subscription-token".to_owned()) };
            (url.unwrap_or_else(|| Url::parse(BRAVE_URL).expect("the URL is valid")), "res/v1/web/search", Some(key))
        }
    };
    let target = format!("{}/{path}?{}", url.path().trim_end_matches('/'), url.query().unwrap_or_default());
    let operation = Operation {
        headers: vec![("accept".to_owned(), Pattern::fixed("application/json"))],
        payload: Payload::Rest(Carrier::Query),
        credentials: key.iter().map(|_| 0).collect(),
        ..Operation::new("GET", &target, |_| None)
    };
    let http = HttpSettings { credentials: key.into_iter().collect(), ..HttpSettings::of_one(url, &table, operation)? };
    let max_results = table.optional("max_results", |node| match node.count(1)? {
        count if count > MAX_RESULTS => Err(node.expected(&format!("at most {MAX_RESULTS}"))),
        count => Ok(count),
    })?;
    let properties = json!({
        "query": {"type": "string", "minLength": 1, "maxLength": 400},
        "within": {"type": "string", "enum": ["day", "week", "month", "year"], "description": "Only recent pages"},
    });
    let mut member = Member::built_in("", DESCRIPTION, EffectClass::Read, properties, &["query"]);
    member.offered.untrusted = true;
    Ok(Kit::of_one(ToolKind::Search(SearchSettings { api, http, max_results: max_results.unwrap_or(10) }), member))
}
