//! `fetch` tools: a web page as Markdown.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use encoding_rs::{Encoding, UTF_8};
use muster_agent::text::excerpt;
use muster_config::{FetchSettings, Url};
use muster_proto::{EffectClass, Failure, ToolOutput, ToolWork};
use percent_encoding::percent_decode_str;
use regex::bytes::Regex;
use reqwest::Response;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, LOCATION};
use serde::Deserialize;

use super::http::{as_file, failure_kind, read_until_over};
use super::{QUOTED_BYTES, Tool, files, html, timed_out, with_words};
use crate::outbound;

const MAX_REDIRECTS: usize = 10;
/// How far into a page its `<meta charset>` is looked for.
const HEAD_BYTES: usize = 4096;

pub(super) struct Fetch {
    settings: Arc<FetchSettings>,
    client: reqwest::Client,
    timeout: Duration,
}

#[derive(Deserialize)]
struct Arguments {
    url: String,
}

/// The client connects to what this gives and looks nothing up again, so a name cannot change after the check.
struct CheckedAddresses(Arc<FetchSettings>);

#[derive(Debug, thiserror::Error)]
#[error("{0} has only private addresses that are not listed")]
struct Private(String);

impl Resolve for CheckedAddresses {
    fn resolve(&self, name: Name) -> Resolving {
        let settings = self.0.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<SocketAddr> = found.filter(|address| settings.may_reach(address.ip())).collect();
            if allowed.is_empty() {
                return Err(Private(name.as_str().to_owned()).into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

impl Fetch {
    pub(super) fn new(settings: &FetchSettings, timeout: Duration) -> Result<Self, Failure> {
        let settings = Arc::new(settings.clone());
        // A proxy would look names up itself, unchecked.
        let client =
            outbound::builder(timeout, None).no_proxy().dns_resolver(CheckedAddresses(settings.clone())).build();
        let client =
            client.map_err(|error| Failure::permanent(format!("cannot fetch: {}", muster_models::cause(error))))?;
        Ok(Self { settings, client, timeout })
    }

    /// The first reply that is no redirect.
    async fn follow(&self, mut url: Url) -> Result<Response, Failure> {
        for redirects in 0..=MAX_REDIRECTS {
            let refused = |why: &dyn std::fmt::Display| match redirects {
                0 => Failure::permanent(format!("the URL is refused: {why}")),
                _ => Failure::permanent(format!("a redirect is refused: {why}")),
            };
            self.settings.check(&url).map_err(|why| refused(&why))?;
            let request = self.client.get(url.clone()).header(ACCEPT, "text/html, text/*;q=0.9, */*;q=0.5");
            let response = request.header(ACCEPT_ENCODING, "identity").send().await.map_err(|error| {
                let mut causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
                let private = causes.find_map(|cause| cause.downcast_ref::<Private>()).map(|why| refused(why));
                private.unwrap_or_else(|| outbound::failure(&url, error))
            })?;
            let Some(location) = response.headers().get(LOCATION).filter(|_| response.status().is_redirection()) else {
                return Ok(response);
            };
            let next = url.join(&String::from_utf8_lossy(location.as_bytes()));
            url = next.map_err(|error| Failure::permanent(format!("the page redirects to no valid URL: {error}")))?;
        }
        Err(Failure::permanent(format!("the page redirects more than {MAX_REDIRECTS} times")))
    }

    async fn fetch(&self, url: Url) -> Result<ToolOutput, Failure> {
        let mut response = self.follow(url).await?;
        let (url, status, limit) = (response.url().clone(), response.status(), self.settings.max_bytes);
        let content_type = response.headers().get(CONTENT_TYPE).map(|value| value.as_bytes().to_ascii_lowercase());
        let (retry_after_ms, mut body) = (muster_models::retry_after_ms(response.headers()), Vec::new());
        let is_whole = response.content_length().is_none_or(|length| length <= limit as u64)
            && read_until_over(&mut response, limit, &mut body)
                .await
                .map_err(|error| outbound::failure(&url, error))?;
        let output = if is_whole {
            super::blocking(move || read(&url, &content_type.unwrap_or_default(), body)).await
        } else {
            Err(Failure::permanent(format!("the page is over the limit of {limit} bytes")))
        };
        if status.is_success() {
            return output;
        }
        let words = output.ok().filter(|output| output.files.is_empty()).map(|output| output.text).unwrap_or_default();
        let message = with_words(format!("the server answered HTTP {status}"), &excerpt(&words, QUOTED_BYTES));
        Err(Failure { retry_after_ms, ..Failure::new(failure_kind(status, EffectClass::Read), message) })
    }
}

#[async_trait]
impl Tool for Fetch {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let Arguments { url } = super::arguments(&work)?;
        let url = Url::parse(&url).map_err(|error| {
            Failure::permanent(format!("`url` must be whole, such as https://example.com/: {error}"))
        })?;
        tokio::time::timeout(self.timeout, self.fetch(url)).await.map_err(|_| timed_out(self.timeout))?
    }
}

fn read(url: &Url, content_type: &[u8], body: Vec<u8>) -> Result<ToolOutput, Failure> {
    let media_type = String::from_utf8_lossy(content_type.split(|byte| *byte == b';').next().unwrap_or_default());
    let media_type = media_type.trim();
    let is_html = matches!(media_type, "text/html" | "application/xhtml+xml");
    let is_text = media_type.starts_with("text/")
        || ["/json", "+json", "/xml", "+xml", "/yaml", "/javascript"].iter().any(|end| media_type.ends_with(end))
        || media_type.is_empty() && str::from_utf8(&body).is_ok();
    if !is_text {
        return as_file(files::safe_name(&percent_decode_str(url.path()).decode_utf8_lossy()), body);
    }
    let in_page = || charset(&body[..body.len().min(HEAD_BYTES)]).filter(|_| is_html).map(Encoding::output_encoding);
    let (text, ..) = charset(content_type).or_else(in_page).unwrap_or(UTF_8).decode(&body);
    if !is_html {
        return files::output(text.into_owned().into(), Vec::new());
    }
    let page = html::read_page(&text, Some(url));
    let page = page.map_err(|fault| Failure::permanent(format!("the page cannot be read: {fault}")))?;
    let title = if page.title.is_empty() { String::new() } else { format!("Title: {}\n", page.title) };
    files::output(format!("{title}URL: {url}\n\n{}", page.markdown).into(), Vec::new())
}

/// From a `Content-Type`, or from a page's `<meta>`.
fn charset(text: &[u8]) -> Option<&'static Encoding> {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)(?:^[^<]*|<meta[^>]*)charset\s*=\s*["']?([\w:.-]+)"#).expect("the pattern is valid")
    });
    Encoding::for_label(&LABEL.captures(text)?[1])
}
