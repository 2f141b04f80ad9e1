//! Each kind of tool, with real peers.

mod by_hand;
mod documents;
mod jobs;
mod mail;
mod mcp;
mod openapi;
#[cfg(target_os = "linux")]
mod sandbox;
mod sql;
mod web;
mod workspace;
