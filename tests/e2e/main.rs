//! End-to-end tests: real `muster` and `nats-server` processes. Only the model is a mock.

#![allow(clippy::unwrap_used)]

mod chaos;
mod cli;
mod control;
mod crashes;
mod dashboard;
mod demo;
mod deploy;
mod docs;
mod examples;
mod fronts;
mod harness;
mod models;
mod real_model;
mod reruns;
mod sdk;
mod security;
mod smoke;
mod spine;
mod storage;
mod telemetry;
mod tools;
mod triggers;
