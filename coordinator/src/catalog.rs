//! The definitions that goals keep, by hash. Each version is stored once and compiled once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use muster_agent::Definitions;
use muster_bus::{Bus, Shelf, StoreError, sha256};

use crate::lock;

pub(crate) struct Catalog {
    bus: Bus,
    pub(crate) current: Arc<Definitions>,
    pub(crate) current_hash: String,
    known: Mutex<BTreeMap<String, Arc<Definitions>>>,
}

async fn store(bus: &Bus, definitions: &Definitions) -> Result<String, StoreError> {
    let json = Bytes::from(serde_json::to_vec(definitions).map_err(|fault| StoreError::Unreadable(fault.to_string()))?);
    let hash = sha256(&json);
    bus.put_blob(Shelf::Definitions, &hash, &json).await?;
    Ok(hash)
}

impl Catalog {
    pub(crate) async fn open(bus: Bus, current: Arc<Definitions>) -> Result<Self, StoreError> {
        let current_hash = store(&bus, &current).await?;
        let known = Mutex::new(BTreeMap::from([(current_hash.clone(), current.clone())]));
        Ok(Self { bus, current, current_hash, known })
    }

    /// Gives their hash.
    pub(crate) async fn add(&self, definitions: &Definitions) -> Result<String, StoreError> {
        store(&self.bus, definitions).await
    }

    pub(crate) async fn get(&self, hash: &str) -> Result<Arc<Definitions>, StoreError> {
        if let Some(known) = lock(&self.known).get(hash) {
            return Ok(known.clone());
        }
        let json = self.bus.get_blob(Shelf::Definitions, hash).await?;
        let unreadable = |fault| StoreError::Unreadable(format!("its definitions are not valid: {fault}"));
        let definitions = Arc::new(serde_json::from_slice(&json).map_err(unreadable)?);
        Ok(lock(&self.known).entry(hash.to_owned()).or_insert(definitions).clone())
    }
}
