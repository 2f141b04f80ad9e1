//! Exit statuses, and the errors that choose one.

use std::fmt::Display;

use crate::client::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    /// The goal ended without completing, or the command failed.
    Failure = 1,
    Usage = 2,
    /// The goal waits for a person.
    Waiting = 3,
    Interrupted = 130,
}

/// The command line, the environment or `muster.toml` is wrong.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub(crate) struct Interrupted;

pub(crate) fn usage(sentence: impl Display) -> anyhow::Error {
    Usage(sentence.to_string()).into()
}

impl Exit {
    pub(crate) fn of_error(error: &anyhow::Error) -> Self {
        match Refusal::status_of(error) {
            _ if error.is::<Interrupted>() => Self::Interrupted,
            _ if error.is::<Usage>() => Self::Usage,
            Some(400 | 401 | 404 | 413 | 422) => Self::Usage,
            _ => Self::Failure,
        }
    }
}
