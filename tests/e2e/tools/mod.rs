//! Each kind of tool, with real peers.

mod by_hand;
mod jobs;
mod mcp;
#[cfg(target_os = "linux")]
mod sandbox;
mod workspace;
