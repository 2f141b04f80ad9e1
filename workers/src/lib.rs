//! The worker runtime, and one module for each kind of tool.

mod executor;
mod outbound;
mod project;
pub mod ranking;
mod runtime;
pub mod sdk;
mod secrets;
mod tools;
pub mod webhook;

pub use executor::{Executor, OnText};
pub use outbound::client as http_client;
pub use project::ProjectExecutor;
pub use runtime::{Assignment, HEARTBEAT, Job, Owners, Worker};
