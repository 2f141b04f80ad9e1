//! Local mode: a private data folder, and a real `nats-server` that lives as long as some Muster process uses it.

mod binary;
mod error;
mod folder;
mod server;
mod supervisor;
#[cfg(test)]
mod tests;

pub use binary::nats_server_binary;
pub use error::LocalError;
pub use folder::{api_token, prepare_data_dir};
pub use supervisor::LocalNats;
