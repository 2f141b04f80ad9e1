//! One streamed call over HTTP, in any dialect.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use muster_proto::limits::MAX_VALUE_BYTES;
use muster_proto::{Decision, Failure, Finish, Prompt, Tokens};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Response, Url};
use sse_stream::SseByteStream;
use tokio::time::timeout;

use crate::dialect::{Dialect, Reader};
use crate::failure::Fault;
use crate::images::size_of_images;
use crate::turn::{Progress, Turn};
use crate::{Endpoint, Model, embeddings};

const MAX_ERROR_BYTES: usize = 64 << 10;
/// How long to wait for the end of the body after the closing event, so that the connection can be used again.
const DRAIN_TIME: Duration = Duration::from_millis(100);

pub(crate) struct Client<D> {
    dialect: D,
    endpoint: Endpoint,
    http: reqwest::Client,
    target: Result<(Url, HeaderMap), String>,
}

#[async_trait]
impl<D: Dialect> Model for Client<D> {
    async fn take_turn(&self, prompt: &Prompt, on_text: &crate::OnText<'_>) -> Result<Decision, Failure> {
        self.call(prompt, Turn::new(prompt.max_output_tokens, on_text))
            .await
            .map_err(|fault| fault.into_failure(&self.endpoint))
    }

    fn request_body(&self, prompt: &Prompt) -> Result<Vec<u8>, Failure> {
        self.body(prompt).map_err(|fault| fault.into_failure(&self.endpoint))
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
        let call = async {
            let body = embeddings::request(&self.endpoint, texts)?;
            let (_, headers) = self.target.clone().map_err(Fault::Unsendable)?;
            let url = url(&self.endpoint, embeddings::PATH).map_err(Fault::Unsendable)?;
            let response = self.post(url, headers, body).await?;
            embeddings::vectors(self.text(response, MAX_VALUE_BYTES).await?, texts.len())
        };
        call.await.map_err(|fault| fault.into_failure(&self.endpoint))
    }
}

impl<D: Dialect> Client<D> {
    pub(crate) fn new(endpoint: Endpoint, http: reqwest::Client) -> Self {
        let target = url(&endpoint, D::PATH).and_then(|url| Ok((url, headers(&endpoint, D::HEADERS)?)));
        Self { dialect: D::new(&endpoint), endpoint, http, target }
    }

    async fn call(&self, prompt: &Prompt, mut turn: Turn<'_>) -> Result<Decision, Fault> {
        let mut reader = D::Reader::default();
        if prompt.max_output_tokens < D::LOWEST_CAP {
            // The server would refuse such a cap, or take 0 for none.
            (turn.finish, turn.tokens) = (Finish::CutOff, Some(Tokens::default()));
        } else {
            let response = self.send(prompt).await?;
            let media_type = response.headers().get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
            if media_type.starts_with(b"application/json") || media_type.starts_with(b"text/html") {
                self.read_whole(response, &mut reader, &mut turn).await?;
            } else {
                self.read_stream(response, &mut reader, &mut turn).await?;
            }
        }
        Ok(turn.decide(&self.endpoint, prompt.messages.len(), reader.into_native()?))
    }

    async fn send(&self, prompt: &Prompt) -> Result<Response, Fault> {
        let (url, headers) = self.target.clone().map_err(Fault::Unsendable)?;
        self.post(url, headers, self.body(prompt)?).await
    }

    fn body(&self, prompt: &Prompt) -> Result<Vec<u8>, Fault> {
        let mut body = Vec::with_capacity(likely_size(prompt) + size_of_images(prompt)?);
        let written = self.dialect.write_request(&self.endpoint, prompt, &mut body);
        written
            .map_err(|error| Fault::Unsendable(format!("a tool's schema or a stored turn is not JSON ({error})")))?;
        Ok(body)
    }

    async fn post(&self, url: Url, headers: HeaderMap, body: Vec<u8>) -> Result<Response, Fault> {
        let sent = timeout(self.endpoint.timeout, self.http.post(url).headers(headers).body(body).send()).await;
        let mut response = sent.map_err(|_| Fault::Silent)?.map_err(Fault::Transport)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, headers) = (response.status().as_u16(), Box::new(std::mem::take(response.headers_mut())));
        let body = self.text(response, MAX_ERROR_BYTES).await.unwrap_or_default();
        Err(Fault::Status { status, headers, body })
    }

    async fn read_stream(&self, response: Response, reader: &mut D::Reader, turn: &mut Turn<'_>) -> Result<(), Fault> {
        // The parser holds an event until it ends, however long it is.
        let unparsed = AtomicUsize::new(0);
        let fault = OnceLock::new();
        {
            let chunks = stream::unfold(response, |mut response| async {
                let error = match self.chunk(&mut response).await.transpose()? {
                    Ok(chunk) if unparsed.fetch_add(chunk.len(), Relaxed) <= MAX_VALUE_BYTES => {
                        return Some((io::Result::Ok(chunk), response));
                    }
                    Ok(_) => Fault::TooLarge,
                    Err(error) => error,
                };
                fault.get_or_init(|| error);
                None
            });
            let mut events = SseByteStream::new(chunks.boxed());
            while let Some(event) = events.next().await {
                unparsed.store(0, Relaxed);
                let data = event.map_err(|error| Fault::Unreadable(error.to_string()))?.data;
                let Some(data) = data.filter(|data| !data.is_empty()) else { continue };
                reader.read(&data, turn)?;
                if turn.bytes() > MAX_VALUE_BYTES {
                    return Err(Fault::TooLarge);
                }
                if turn.progress == Progress::Closed {
                    let _ = timeout(DRAIN_TIME, async { while events.next().await.is_some() {} }).await;
                    return Ok(());
                }
                if turn.progress == Progress::Open && turn.overruns() {
                    (turn.finish, turn.tokens) = (Finish::CutOff, None);
                    return Ok(());
                }
            }
        }
        match fault.into_inner() {
            // Some servers send no closing event, but they do end the body properly.
            None if turn.progress == Progress::Stopped => Ok(()),
            fault => Err(fault.unwrap_or(Fault::Cut)),
        }
    }

    /// Some gateways answer in one piece, or send an error with status 200.
    async fn read_whole(&self, response: Response, reader: &mut D::Reader, turn: &mut Turn<'_>) -> Result<(), Fault> {
        let body = self.text(response, MAX_VALUE_BYTES).await?;
        match reader.read(&body, turn) {
            Ok(()) if turn.progress > Progress::Open => Ok(()),
            Err(reported @ Fault::Reported { .. }) => Err(reported),
            _ => Err(Fault::Foreign { body }),
        }
    }

    async fn text(&self, mut response: Response, limit: usize) -> Result<String, Fault> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk(&mut response).await? {
            body.extend_from_slice(&chunk);
            if body.len() > limit {
                return Err(Fault::TooLarge);
            }
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>, Fault> {
        timeout(self.endpoint.timeout, response.chunk()).await.map_err(|_| Fault::Silent)?.map_err(Fault::Transport)
    }
}

fn url(endpoint: &Endpoint, path: &str) -> Result<Url, String> {
    let url = Url::parse(&endpoint.base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("`base_url` is not a URL that starts with http:// or https://")?;
    // People also paste the whole URL, or only the host.
    let base = url.path().trim_end_matches('/');
    let base = base.strip_suffix(path).unwrap_or(if base.is_empty() { "/v1" } else { base });
    let base = base.strip_suffix("/v1").filter(|_| path.starts_with("/v1/")).unwrap_or(base);
    url.set_path(&format!("{base}{path}"));
    Ok(url)
}

fn headers(endpoint: &Endpoint, of_dialect: &[(&str, &str)]) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    let mut set = |name: &str, value: &str| {
        let mut value = HeaderValue::from_str(value).ok()?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).ok()?, value);
        Some(())
    };
    if let Some(key) = endpoint.key() {
        let source = endpoint.api_key_env.as_deref().unwrap_or("the key");
        set(AUTHORIZATION.as_str(), &format!("Bearer {key}")).ok_or(format!("{source} holds a control character"))?;
    }
    let of_user = endpoint.headers.iter().map(|(name, value)| (name.as_str(), value.trim()));
    for (name, value) in of_dialect.iter().copied().chain(of_user) {
        set(name, value).ok_or(format!("the header `{name}` holds a character that HTTP does not allow"))?;
    }
    Ok(headers)
}

fn likely_size(prompt: &Prompt) -> usize {
    let messages = prompt.messages.iter().map(|message| message.text.len() + 96 + 224 * message.tool_calls.len());
    let tools = prompt.tools.iter().map(|tool| tool.description.len() + tool.parameters.len() + 128);
    let size = prompt.system.len() + messages.chain(tools).sum::<usize>();
    size + size / 16 + 256
}
