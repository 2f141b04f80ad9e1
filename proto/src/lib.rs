//! Muster's vocabulary: journal events, the worker protocol, and the types of the HTTP API.

pub mod api;
mod json;
pub mod limits;
mod prompt;

#[allow(clippy::large_enum_variant)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/muster.v1.rs"));
}

pub use generated::*;
pub use json::name_of;
pub use prompt::Prompt;

/// The version of everything that Muster stores or exports.
pub const FORMAT_VERSION: u8 = 1;

/// A file's handle is this followed by its name.
pub const FILE_HANDLE_PREFIX: &str = "file:";

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), message: message.into(), retry_after_ms: None }
    }

    pub fn permanent(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Permanent, message)
    }
}

impl Decider {
    pub fn new(kind: DeciderKind, name: impl Into<String>) -> Self {
        Self { kind: kind.into(), name: name.into() }
    }
}

impl File {
    pub fn handle(&self) -> String {
        format!("{FILE_HANDLE_PREFIX}{}", self.name)
    }
}
