//! What can be asked of a goal's owner. Every front uses these, and so does one coordinator asking another.
//!
//! Each request may be sent again after a lost answer, and then changes nothing more.

use muster_agent::{Actor, Refusal};
use muster_bus::StoreError;
use muster_proto::{Accepted, Entry, File, Messaged, api};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// The owner fills in the definitions and the files.
    Submit {
        input: String,
        accepted: Accepted,
        /// The goal is only one call of this.
        tool: Option<String>,
    },
    Callback {
        task: u32,
        text: String,
        is_error: bool,
    },
    Message(Messaged),
    Answer {
        request: String,
        answer: api::Answer,
        actor: Actor,
        operation: String,
    },
    Cancel {
        caller: String,
    },
    /// With a time, only if the goal has not changed since.
    Delete {
        unchanged_since_ms: Option<u64>,
    },
    Import {
        export: Box<api::Export>,
        /// Otherwise it comes from a backup.
        is_fork: bool,
    },
    View,
    Summary,
    /// The goal, as soon as it ends or waits for a person, or else after a while.
    Rest,
    /// The events after this one, as soon as there are any, or else none after a while.
    Events {
        after: u64,
    },
    /// Those that may have changed since this event.
    Tasks {
        after_event: u64,
    },
    /// The open requests whose numbers are above `after`.
    Requests {
        after: u32,
        most: usize,
    },
    Input {
        task: u32,
    },
    Result {
        task: u32,
    },
    /// The body of the request that a turn made.
    Prompt {
        task: u32,
    },
    File {
        name: String,
    },
    Journal,
}

impl Request {
    pub(crate) fn changes_goal(&self) -> bool {
        self.creates_goal()
            || matches!(
                self,
                Self::Message(_)
                    | Self::Answer { .. }
                    | Self::Callback { .. }
                    | Self::Cancel { .. }
                    | Self::Delete { .. }
            )
    }

    pub(crate) fn creates_goal(&self) -> bool {
        matches!(self, Self::Submit { .. } | Self::Import { .. })
    }

    pub(crate) fn waits(&self) -> bool {
        matches!(self, Self::Rest | Self::Events { .. })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Response {
    Goal(Box<api::Goal>),
    /// `last` if the goal has ended and has no further event.
    Events {
        events: Vec<api::Event>,
        last: bool,
    },
    Tasks(Vec<api::Task>),
    /// If more follow, `rest` is the number to go on after.
    Requests {
        requests: Vec<api::OpenRequest>,
        rest: Option<u32>,
    },
    Text(String),
    File(File),
    Journal {
        definitions: Value,
        entries: Vec<Entry>,
        files: Vec<File>,
    },
    Done,
}

/// Why a request failed, in one sentence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{detail}")]
pub struct Fault {
    pub kind: FaultKind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FaultKind {
    Malformed,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,
    Deleted,
    TooLarge,
    Invalid,
    Overloaded,
    Internal,
    Unavailable,
}

pub(crate) type Answered = Result<Response, Fault>;

impl FaultKind {
    pub(crate) fn because(self, detail: impl Into<String>) -> Fault {
        Fault { kind: self, detail: detail.into() }
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(detail) => FaultKind::Invalid.because(detail),
            Refusal::NotFound(detail) => FaultKind::NotFound.because(detail),
            Refusal::Conflict(detail) => FaultKind::Conflict.because(detail),
        }
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unreadable(fault) => FaultKind::Internal.because(format!("The goal cannot be read: {fault}.")),
            passing => FaultKind::Unavailable.because(format!("{passing}. Try again shortly.")),
        }
    }
}

impl Response {
    pub fn into_goal(self) -> Result<api::Goal, Fault> {
        match self {
            Self::Goal(goal) => Ok(*goal),
            _ => Err(mismatch()),
        }
    }
}

pub(crate) fn mismatch() -> Fault {
    FaultKind::Internal.because("The goal's owner answered another question.")
}

/// A request on its way to another coordinator.
#[derive(Serialize, Deserialize)]
pub(crate) struct Forwarded<R> {
    pub(crate) goal: String,
    pub(crate) request: R,
}
