//! The definitions that goals keep, by hash. Each version is stored once and compiled once.
//!
//! Today's version is the project's, with the tools that workers have offered.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use muster_agent::Definitions;
use muster_agent::tools::Offer;
use muster_bus::subjects::{self, Route};
use muster_bus::{Backoff, Bus, Shelf, StoreError, sha256};

use crate::lock;

#[derive(Clone)]
pub(crate) struct Version {
    pub(crate) definitions: Arc<Definitions>,
    pub(crate) hash: String,
}

/// An offer with the JSON that it came as, by which a repeat is known without being parsed.
#[derive(Clone)]
struct Received {
    json: Bytes,
    offer: Arc<Offer>,
}

impl PartialEq for Received {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json || self.offer == other.offer
    }
}

pub(crate) struct Catalog {
    bus: Bus,
    /// As `muster.toml` has them.
    pub(crate) project: Arc<Definitions>,
    today: Mutex<Version>,
    /// The offers in today's version.
    offers: tokio::sync::Mutex<BTreeMap<String, Received>>,
    known: Mutex<BTreeMap<String, Arc<Definitions>>>,
}

async fn store(bus: &Bus, definitions: &Definitions) -> Result<String, StoreError> {
    let json = Bytes::from(serde_json::to_vec(definitions).map_err(|fault| StoreError::Unreadable(fault.to_string()))?);
    let hash = sha256(&json);
    bus.put_blob(Shelf::Definitions, &hash, &json).await?;
    Ok(hash)
}

impl Catalog {
    pub(crate) async fn open(bus: Bus, project: Arc<Definitions>) -> Result<Self, StoreError> {
        let version = Version { hash: store(&bus, &project).await?, definitions: project.clone() };
        let known = Mutex::new(BTreeMap::from([(version.hash.clone(), project.clone())]));
        let catalog = Self { bus, project, today: Mutex::new(version), offers: Default::default(), known };
        catalog.refresh(None).await.map(|()| catalog)
    }

    pub(crate) fn today(&self) -> Version {
        lock(&self.today).clone()
    }

    pub(crate) fn current(&self) -> Arc<Definitions> {
        lock(&self.today).definitions.clone()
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

    /// Gives nothing for what is no offer, or is that of a server which the project has since replaced.
    fn read(&self, source: &str, json: Bytes, before: Option<&Received>) -> Option<Received> {
        if let Some(same) = before.filter(|before| before.json == json) {
            return Some(same.clone());
        }
        let offer = Arc::new(Offer::read(&json).ok()?);
        (offer.fingerprint == self.project.sources.get(source)?.fingerprint).then_some(Received { json, offer })
    }

    /// Keeps a worker's offer for all coordinators, and for when no worker runs.
    pub(crate) async fn take_offer(&self, source: &str, json: Bytes) -> Result<(), StoreError> {
        let before = self.offers.lock().await.get(source).cloned();
        match self.read(source, json, before.as_ref()) {
            Some(received) if before.as_ref() != Some(&received) => {
                self.bus.store_offer(source, &received.json).await?;
                self.refresh(Some((source, received))).await
            }
            _ => Ok(()),
        }
    }

    /// Takes what is stored, which need not be the offer that this process has `just_stored`.
    async fn refresh(&self, just_stored: Option<(&str, Received)>) -> Result<(), StoreError> {
        let mut known = self.offers.lock().await;
        let mut offers = known.clone();
        for source in self.project.sources.keys() {
            let stored = just_stored.as_ref().filter(|(name, _)| name == source).map(|(_, received)| received);
            let read = |json| Some((source.clone(), self.read(source, json, stored.or(known.get(source)))?));
            match self.bus.read_offer(source).await {
                Ok(json) => offers.extend(json.and_then(read)),
                // The next offer replaces it.
                Err(StoreError::Unreadable(fault)) => tracing::warn!("the tools of `{source}` cannot be read: {fault}"),
                Err(fault) => return Err(fault),
            }
        }
        if offers != *known {
            let mut definitions = Definitions::clone(&self.project);
            for fault in offers.iter().flat_map(|(source, taken)| definitions.take_offer(source, &taken.offer)) {
                tracing::warn!("{}", fault.escape_debug());
            }
            let version = Version { hash: self.add(&definitions).await?, definitions: Arc::new(definitions) };
            lock(&self.known).insert(version.hash.clone(), version.definitions.clone());
            (*lock(&self.today), *known) = (version, offers);
        }
        Ok(())
    }

    /// Takes workers' offers, and other coordinators' news of them. Workers repeat theirs, so none is missed for long.
    pub(crate) async fn follow_offers(&self) {
        let mut backoff = Backoff::default();
        while !self.project.sources.is_empty() {
            let subscribed =
                tokio::join!(self.bus.subscribe(subjects::OFFERS), self.bus.subscribe(subjects::OFFERS_CHANGED));
            if let (Ok(offers), Ok(notices)) = subscribed {
                let mut news = stream::select(offers, notices);
                while let Some(incoming) = news.next().await {
                    // A worker may speak only for the pool on whose subjects it may publish.
                    let mut sources = self.project.sources.iter();
                    let taken = match sources
                        .find(|(name, source)| Route::new(false, name, &source.pool).offers() == incoming.subject)
                    {
                        Some((name, _)) => self.take_offer(name, incoming.payload).await,
                        None if incoming.subject == subjects::OFFERS_CHANGED => self.refresh(None).await,
                        None => Ok(()),
                    };
                    if taken.is_ok() {
                        incoming.reply.send(Bytes::from_static(b"ok"));
                    }
                }
            }
            backoff.wait().await;
        }
    }
}
