//! One command's time with a server, from finding it to leaving it in good order.

use std::sync::OnceLock;

use anyhow::Result;

use crate::client::{Client, Server};
use crate::exit::Interrupted;
use crate::signals;
use crate::terminal::hints;
use crate::terminal::screen::{Tone, say};

pub(crate) struct Session {
    pub(crate) client: Client,
    /// A command's name, and the goal that it is to take up again.
    resume: OnceLock<(&'static str, String)>,
}

impl Session {
    /// Does `work` unless a signal comes first. Either way, what this process hosts is then drained.
    pub(crate) async fn hold<T>(server: Server, work: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        let stop = signals::watch()?;
        let session = Self { client: Client::new(server), resume: OnceLock::new() };
        let result = stop.run_until_cancelled(work(&session)).await;
        if let (None, Some((verb, id))) = (&result, session.resume.get()) {
            let command = hints::command(session.client.options(), verb, &[id], &[]);
            say(Tone::Plain, &format!("\nInterrupted. Goal {id} is saved. To resume it:\n  {command}"));
        }
        session.client.close().await;
        result.unwrap_or_else(|| Err(Interrupted.into()))
    }

    /// From now on, Ctrl-C says that `muster VERB ID` resumes.
    pub(crate) fn resumes_with(&self, verb: &'static str, id: &str) {
        let _ = self.resume.set((verb, id.to_owned()));
    }
}
