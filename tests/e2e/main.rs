//! End-to-end tests: real `muster` and `nats-server` processes. Only the model is a mock.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
mod harness;
mod smoke;
