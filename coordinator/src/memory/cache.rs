//! The scopes that were used lately, so that a call reads only what has changed since.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_bus::{Bus, StoreError};
use muster_proto::MemoryScope;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::scope::Scope;
use crate::lock;

const MOST_BYTES: usize = 256 << 20;
const MOST_SCOPES: usize = 1024;
const LONGEST_IDLE: Duration = Duration::from_secs(600);

pub(super) struct Cache {
    bus: Bus,
    scopes: Mutex<HashMap<(String, String), Cached>>,
}

struct Cached {
    scope: Arc<tokio::sync::Mutex<Scope>>,
    bytes: Arc<AtomicUsize>,
    used: Instant,
}

impl Cache {
    pub(super) fn new(bus: Bus) -> Self {
        Self { bus, scopes: Mutex::default() }
    }

    /// The scope, with all that was stored before this call.
    pub(super) async fn open(&self, names: &MemoryScope) -> Result<OwnedMutexGuard<Scope>, StoreError> {
        let mut scope = self.find(&names.agent, &names.user).lock_owned().await;
        scope.refresh().await?;
        Ok(scope)
    }

    fn find(&self, agent: &str, user: &str) -> Arc<tokio::sync::Mutex<Scope>> {
        let (mut scopes, key, now) = (lock(&self.scopes), (agent.to_owned(), user.to_owned()), Instant::now());
        let wanted = scopes.remove(&key).unwrap_or_else(|| {
            let scope = Scope::new(self.bus.clone(), agent, user);
            Cached { bytes: scope.bytes.clone(), scope: Arc::new(scope.into()), used: now }
        });
        let mut bytes: usize = scopes.values().chain([&wanted]).map(|cached| cached.bytes.load(Relaxed)).sum();
        while let Some((oldest, cached)) = scopes.iter().min_by_key(|(_, cached)| cached.used)
            && (bytes > MOST_BYTES || scopes.len() >= MOST_SCOPES || now - cached.used > LONGEST_IDLE)
        {
            bytes = bytes.saturating_sub(cached.bytes.load(Relaxed));
            let oldest = oldest.clone();
            scopes.remove(&oldest);
        }
        let scope = wanted.scope.clone();
        scopes.insert(key, Cached { used: now, ..wanted });
        scope
    }
}
