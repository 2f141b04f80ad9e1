//! The stored lines of all goals, kept in memory so that they can be searched and counted.
//!
//! It is read from NATS only when someone asks, and then only what is new.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use muster_agent::Goal;
use muster_bus::{Bus, Listed, StoreError};
use muster_proto::api::{self, Status};
use serde::{Deserialize, Serialize};

const LINES_A_READ: usize = 1024;

/// Enough of a goal to find, sort and count it without loading it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Glance {
    pub(crate) created_ms: u64,
    pub(crate) updated_ms: u64,
    pub(crate) status: Status,
    pub(crate) agent: Box<str>,
    /// In lower case.
    pub(crate) title: Box<str>,
    pub(crate) usage: api::Usage,
    pub(crate) requests: u32,
}

impl Glance {
    pub(crate) fn of(goal: &Goal) -> Self {
        Self {
            created_ms: goal.created_ms(),
            updated_ms: goal.updated_ms(),
            status: goal.status(),
            agent: goal.agent_name().into(),
            title: goal.title().to_lowercase().into(),
            usage: goal.usage(),
            requests: goal.open_request_count(),
        }
    }

    pub(crate) fn update(&mut self, goal: &Goal) {
        (self.updated_ms, self.status) = (goal.updated_ms(), goal.status());
        (self.usage, self.requests) = (goal.usage(), goal.open_request_count());
    }

    /// Nothing for a goal that was deleted.
    fn of_line(line: &Listed) -> Option<Self> {
        #[derive(Deserialize)]
        struct Summary<'a> {
            agent: Box<str>,
            title: String,
            status: Status,
            usage: api::Usage,
            created_at: &'a str,
            updated_at: &'a str,
        }
        let Summary { agent, title, status, usage, created_at, updated_at } =
            serde_json::from_slice(&line.summary).ok()?;
        let (created_ms, updated_ms) = (milliseconds(created_at)?, milliseconds(updated_at)?);
        let title = title.to_lowercase().into();
        Some(Self { created_ms, updated_ms, status, agent, title, usage, requests: line.requests })
    }
}

/// Of a time in RFC 3339, in UTC.
pub(crate) fn milliseconds(time: &str) -> Option<u64> {
    Some(humantime::parse_rfc3339(time).ok()?.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64)
}

#[derive(Default)]
pub(crate) struct Directory {
    /// By sequence, so the most recently active goal is last.
    lines: BTreeMap<u64, (Arc<str>, Box<Glance>)>,
    sequences: BTreeMap<Arc<str>, u64>,
    read_up_to: u64,
    pub(crate) caught_up: Option<tokio::time::Instant>,
}

impl Directory {
    /// One that will hold only the lines after `sequence`.
    pub(crate) fn after(sequence: u64) -> Self {
        Self { read_up_to: sequence, ..Self::default() }
    }

    pub(crate) fn read_up_to(&self) -> u64 {
        self.read_up_to
    }

    /// If this is cut short, what it has read is kept.
    pub(crate) async fn catch_up(&mut self, bus: &Bus) -> Result<(), StoreError> {
        loop {
            let lines = bus.listings(self.read_up_to + 1, LINES_A_READ).await?;
            lines.iter().for_each(|line| self.take(line));
            if lines.len() < LINES_A_READ {
                self.caught_up = Some(tokio::time::Instant::now());
                return Ok(());
            }
        }
    }

    fn take(&mut self, line: &Listed) {
        self.read_up_to = line.sequence;
        if let Some(earlier) = self.sequences.remove(line.goal.as_str()) {
            self.lines.remove(&earlier);
        }
        if let Some(glance) = Glance::of_line(line) {
            let id = Arc::<str>::from(line.goal.as_str());
            self.sequences.insert(id.clone(), line.sequence);
            self.lines.insert(line.sequence, (id, Box::new(glance)));
        }
    }

    /// The lines below a sequence, newest first.
    pub(crate) fn below(&self, sequence: u64) -> impl Iterator<Item = (u64, &str, &Glance)> {
        self.lines.range(..sequence).rev().map(|(&sequence, (id, glance))| (sequence, &**id, &**glance))
    }

    /// Every goal once: as it is `loaded`, or else as it is stored.
    pub(crate) fn with<'a>(
        &'a self,
        loaded: &'a BTreeMap<String, Glance>,
    ) -> impl Iterator<Item = (&'a str, &'a Glance)> {
        let stored = self.lines.values().map(|(id, glance)| (&**id, &**glance));
        let stored = stored.filter(|(id, _)| !loaded.contains_key(*id));
        stored.chain(loaded.iter().map(|(id, glance)| (id.as_str(), glance)))
    }
}
