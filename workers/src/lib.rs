//! The worker runtime, and one module for each kind of tool.

mod executor;

pub use executor::{Executor, OnText};
