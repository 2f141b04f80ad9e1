use std::fmt;
use std::time::Duration;

use muster_agent::text::excerpt;
use muster_proto::{Failure, FailureKind};

const LONGEST_MESSAGE_BYTES: usize = 8000;

type Cause = Box<dyn std::error::Error + Send + Sync>;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a function gave no result.
///
/// Any other error becomes one with `?`. It then counts as unexpected: the work may have been done, so the outcome of
/// a `write` is unknown. Its text may hold a secret, and goes only to this process's log.
#[derive(Debug)]
pub struct Error(Kind);

#[derive(Debug)]
enum Kind {
    Stated(Failure),
    Unexpected(Cause),
}

impl Error {
    /// Nothing was done, and trying again would not help. The model reads `message`.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::stated(FailureKind::Permanent, message, None)
    }

    /// Nothing was done, and it may work later.
    pub fn try_later(message: impl fmt::Display, after: Option<Duration>) -> Self {
        Self::stated(FailureKind::Unavailable, message, after)
    }

    pub(super) fn uncertain(message: impl fmt::Display) -> Self {
        Self::stated(FailureKind::Uncertain, message, None)
    }

    fn stated(kind: FailureKind, message: impl fmt::Display, after: Option<Duration>) -> Self {
        let retry_after_ms = after.map(|after| after.as_millis().try_into().unwrap_or(u64::MAX));
        Self(Kind::Stated(Failure { retry_after_ms, ..Failure::new(kind, message.to_string()) }))
    }

    pub(super) fn into_failure(self, name: &str, redact: impl Fn(&str) -> String) -> Failure {
        match self.0 {
            Kind::Stated(failure) => {
                Failure { message: excerpt(&redact(&failure.message), LONGEST_MESSAGE_BYTES), ..failure }
            }
            Kind::Unexpected(cause) => {
                let causes = std::iter::successors(Some(&*cause as &dyn std::error::Error), |cause| cause.source());
                let text = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
                tracing::error!("`{name}` failed: {}", redact(&text).escape_debug());
                Failure::new(
                    FailureKind::Uncertain,
                    format!("`{name}` failed unexpectedly. Its worker's log says how."),
                )
            }
        }
    }
}

impl<E: Into<Cause>> From<E> for Error {
    fn from(cause: E) -> Self {
        Self(Kind::Unexpected(cause.into()))
    }
}

/// Why a worker cannot start.
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct StartError(pub(super) String);

impl StartError {
    pub(super) fn of(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

/// This is what a `main` that returns it prints.
impl fmt::Debug for StartError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
