//! What an adapter supplies. Connections, timeouts, limits and errors are the same for all.

use muster_proto::Prompt;

use crate::Endpoint;
use crate::failure::Fault;
use crate::turn::Turn;

pub(crate) trait Dialect: Send + Sync + 'static {
    /// What follows the base URL.
    const PATH: &str;
    const HEADERS: &[(&str, &str)] = &[];
    /// The lowest output cap that the API takes.
    const LOWEST_CAP: u64 = 1;
    type Reader: Reader;

    fn new(endpoint: &Endpoint) -> Self;

    fn write_request(&self, endpoint: &Endpoint, prompt: &Prompt, body: &mut Vec<u8>) -> serde_json::Result<()>;
}

/// Reads one reply.
pub(crate) trait Reader: Default + Send {
    /// Takes the data of one event.
    fn read(&mut self, data: &str, turn: &mut Turn<'_>) -> Result<(), Fault>;

    /// What must be replayed that the neutral message does not hold, as JSON; empty if nothing.
    fn into_native(self) -> serde_json::Result<String>;
}
