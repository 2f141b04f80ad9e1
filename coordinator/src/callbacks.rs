//! The address at which a job gives its result. It is its own credential, good for that one call, and is not journaled.

use hmac::{Hmac, KeyInit, Mac};
use muster_bus::{Bus, StoreError};
use sha2::Sha256;
use subtle::ConstantTimeEq;
use tokio::sync::OnceCell;

use crate::Coordinator;
use crate::protocol::{Fault, FaultKind, Request};

pub(crate) struct Callbacks {
    bus: Bus,
    base_url: String,
    key: OnceCell<bytes::Bytes>,
}

impl Callbacks {
    pub(crate) fn new(bus: Bus, base_url: String) -> Self {
        Self { bus, base_url, key: OnceCell::new() }
    }

    /// A goal's id is never used twice, so with the task it names one call for good.
    async fn token(&self, goal: &str, task: u32) -> Result<String, StoreError> {
        let key = self.key.get_or_try_init(|| self.bus.signing_key()).await?;
        let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
        Ok(hex::encode(mac.chain_update(format!("{goal} {task}")).finalize().into_bytes()))
    }

    pub(crate) async fn url(&self, goal: &str, task: u32) -> Result<String, StoreError> {
        let token = self.token(goal, task).await?;
        Ok(format!("{}/v1/callbacks/{goal}/{task}/{token}", self.base_url.trim_end_matches('/')))
    }
}

impl Coordinator {
    pub(crate) async fn check_callback(&self, goal: &str, task: u32, token: &str) -> Result<(), Fault> {
        let is_right: bool = self.node.callbacks.token(goal, task).await?.as_bytes().ct_eq(token.as_bytes()).into();
        is_right.then_some(()).ok_or_else(|| FaultKind::NotFound.because("There is no such callback."))
    }

    /// A repeat changes nothing.
    pub async fn finish_job(&self, goal: &str, task: u32, text: String, is_error: bool) -> Result<(), Fault> {
        self.ask(goal, Request::Callback { task, text, is_error }).await.map(drop)
    }
}
