//! A typed function as a tool.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use muster_agent::text::from_value;
use muster_agent::tools::Offered;
use muster_proto::limits::{MAX_FILES_BYTES, MAX_VALUE_BYTES, is_file_name};
use muster_proto::{Attachment, EffectClass, FILE_HANDLE_PREFIX, ToolOutput, ToolWork};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Error, Result, Service};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

type Function = dyn Fn(Call) -> BoxFuture<'static, Result<ToolOutput>> + Send + Sync;

#[must_use]
pub struct Tool {
    pub(super) service: Service,
    pub(super) offered: Offered,
    pub(super) function: Box<Function>,
}

impl Tool {
    /// The arguments are a struct. A result that is a string reaches the model as it is, and any other as JSON.
    pub fn new<A, R, F>(name: &str, description: &str, function: impl Fn(A, Call) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send,
        R: Serialize + JsonSchema,
        F: Future<Output = Result<R>> + Send,
    {
        let returns = schema_of::<R>(SchemaSettings::default().for_serialize());
        let says_nothing = returns
            .as_object()
            .is_none_or(|keys| keys.iter().all(|(key, value)| key == "type" && (value == "string" || value == "null")));
        let offered = Offered {
            description: description.to_owned(),
            parameters: schema_of::<A>(SchemaSettings::default().for_deserialize()),
            returns: (!says_nothing).then_some(returns),
            ..Offered::default()
        };
        let function = Arc::new(function);
        let function = move |call: Call| -> BoxFuture<'static, _> {
            let function = function.clone();
            Box::pin(async move {
                let arguments: A = serde_json::from_str(&call.0.work.arguments)
                    .map_err(|fault| Error::failed(format!("The arguments do not fit: {fault}")))?;
                let text = text_of(function(arguments, call.clone()).await?)?;
                call.output(text)
            })
        };
        Self { service: Service::new("tool", name, DEFAULT_TIMEOUT), offered, function: Box::new(function) }
    }

    /// It counts only where `muster.toml` says `trusted = true`, and sets no `effect` itself.
    pub fn effect(mut self, effect: EffectClass) -> Self {
        self.offered.effect = Some(effect);
        self
    }

    /// For one attempt. The default is 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.service.timeout = timeout;
        self
    }

    /// How many calls of it run at once in this process.
    pub fn slots(mut self, slots: usize) -> Self {
        self.service.slots = Some(slots);
        self
    }
}

/// Without references where it can be, since many models read those badly.
fn schema_of<T: JsonSchema>(settings: SchemaSettings) -> Value {
    let settings = settings.with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.into()
}

pub(super) fn text_of(result: impl Serialize) -> Result<String> {
    let text = from_value(serde_json::to_value(result)?);
    if text.len() > MAX_VALUE_BYTES {
        return Err(Error::uncertain(format!("It ran, but its result is over {} MiB.", MAX_VALUE_BYTES >> 20)));
    }
    Ok(text)
}

/// What a tool knows of one call, beside its arguments. Clones are the same call.
#[derive(Clone)]
pub struct Call(Arc<State>);

struct State {
    work: ToolWork,
    traceparent: Option<String>,
    cancelled: CancellationToken,
    attached: Mutex<Vec<Attachment>>,
}

impl Call {
    pub(super) fn new(work: ToolWork, cancelled: CancellationToken) -> Self {
        let traceparent = muster_telemetry::current_traceparent();
        Self(Arc::new(State { work, traceparent, cancelled, attached: Mutex::default() }))
    }

    /// The same for every attempt at this call.
    pub fn idempotency_key(&self) -> &str {
        &self.0.work.idempotency_key
    }

    /// Where the result is to be POSTed, if the tool has `job.callback`. It is a secret.
    pub fn callback_url(&self) -> Option<&str> {
        Some(self.0.work.callback_url.as_str()).filter(|url| !url.is_empty())
    }

    /// The header that puts a request under this call's span, if this process exports traces.
    pub fn traceparent(&self) -> Option<&str> {
        self.0.traceparent.as_deref()
    }

    /// For blocking code, which goes on when the function's future is dropped.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.is_cancelled()
    }

    /// The file whose handle, `file:NAME`, is one of the arguments.
    pub fn file(&self, handle: &str) -> Result<Bytes> {
        let name = handle.strip_prefix(FILE_HANDLE_PREFIX);
        let file = self.0.work.files.iter().find(|file| Some(file.name.as_str()) == name);
        let missing = || Error::failed(format!("There is no file `{handle}`. A handle is `file:NAME`."));
        file.map(|file| file.content.clone()).ok_or_else(missing)
    }

    /// Gives the goal a file, if the call succeeds.
    pub fn attach(&self, name: &str, content: impl Into<Bytes>) {
        let file = Attachment { name: name.to_owned(), content: content.into() };
        self.0.attached.lock().unwrap_or_else(PoisonError::into_inner).push(file);
    }

    /// Whoever knows the callback's address can forge the job's result.
    pub(super) fn redact(&self, text: &str) -> String {
        match self.callback_url().and_then(|url| url.rsplit('/').next()) {
            Some(token) => text.replace(token, "[redacted]"),
            None => text.to_owned(),
        }
    }

    fn output(&self, text: String) -> Result<ToolOutput> {
        let files = std::mem::take(&mut *self.0.attached.lock().unwrap_or_else(PoisonError::into_inner));
        let sizes = || files.iter().map(|file| file.content.len());
        if sizes().any(|size| size > MAX_VALUE_BYTES) || sizes().sum::<usize>() > MAX_FILES_BYTES {
            let (each, all) = (MAX_VALUE_BYTES >> 20, MAX_FILES_BYTES >> 20);
            return Err(Error::uncertain(format!(
                "It ran, but its files are over {each} MiB each or {all} MiB in all."
            )));
        }
        if let Some(file) = files.iter().find(|file| !is_file_name(&file.name)) {
            return Err(Error::uncertain(format!("It ran, but `{}` cannot be the name of a file.", file.name)));
        }
        Ok(ToolOutput { text: self.redact(&text), files, ..ToolOutput::default() })
    }
}
