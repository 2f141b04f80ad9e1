//! Lists, restores and erases memories, for backups and for users who ask to be forgotten.

use std::collections::{BTreeMap, HashSet};
use std::time::UNIX_EPOCH;

use futures_util::future::try_join_all;
use muster_bus::{Bus, MemoryVersion};
use muster_proto::api::{self, MemoryCount, MemoryPage};
use muster_proto::{Memory, limits};
use serde::Deserialize;

use super::scope::Scope;
use super::{MAX_MEMORIES_IN_SCOPE, checked};
use crate::{Coordinator, Fault, FaultKind};

const WRITES_AT_ONCE: usize = 32;
const MAX_USER_BYTES: usize = 4096;

#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MemoryFilter {
    pub agent: Option<String>,
    pub user: Option<String>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl Coordinator {
    /// A memory that exists throughout a listing is in it, and may be in it twice. An empty filter is none.
    pub async fn memories(&self, filter: MemoryFilter) -> Result<MemoryPage, Fault> {
        let [agent, user, cursor] =
            [filter.agent, filter.user, filter.cursor].map(|given| given.filter(|given| !given.is_empty()));
        let from = cursor.map_or(Ok(0), |cursor| cursor.parse::<u64>());
        let mut from = from.map_err(|_| FaultKind::Malformed.because("`cursor` is not the `next` of a page."))?;
        let listed = |MemoryVersion { id, memory, .. }| {
            let Memory { agent, user, text, at_ms, .. } = memory;
            (!text.is_empty()).then(|| api::Memory { id, agent, user, text, created_at: api::timestamp(at_ms) })
        };
        loop {
            let (page, next) = self.node.bus.read_memories(agent.as_deref(), user.as_deref(), from).await?;
            let memories: Vec<api::Memory> = page.into_iter().filter_map(listed).collect();
            match next {
                Some(next) if memories.is_empty() => from = next,
                _ => return Ok(MemoryPage { memories, next: next.map(|next| next.to_string()) }),
            }
        }
    }

    /// Stores those whose id and text their scope does not hold, forgotten ones too. If any is faulty, none is stored.
    pub async fn restore_memories(&self, memories: Vec<api::Memory>) -> Result<MemoryCount, Fault> {
        let mut by_scope: BTreeMap<(String, String), Vec<(String, Memory)>> = BTreeMap::new();
        for (place, listed) in memories.into_iter().enumerate() {
            let memory =
                parse(&listed).map_err(|why| FaultKind::Invalid.because(format!("In memories[{place}], {why}.")))?;
            by_scope.entry((listed.agent, listed.user)).or_default().push((listed.id, memory));
        }
        let (bus, mut missing) = (&self.node.bus, Vec::new());
        for ((agent, user), listed) in by_scope {
            missing.extend(missing_from_scope(bus, &agent, &user, listed).await?);
        }
        let mut count = 0;
        for batch in missing.chunks(WRITES_AT_ONCE) {
            let writes: Vec<_> = batch.iter().map(|new| bus.put_memory(&new.id, new.sequence, &new.memory)).collect();
            count += try_join_all(writes).await?.into_iter().filter(|stored| *stored).count();
        }
        Ok(MemoryCount { count })
    }

    /// Forgets all that one agent, or every agent, remembers about `user`.
    pub async fn erase_memories(&self, agent: Option<&str>, user: &str) -> Result<MemoryCount, Fault> {
        if user.is_empty() || agent == Some("") {
            return Err(FaultKind::Malformed.because("Name the `user`, and name the `agent` or leave it out."));
        }
        let (bus, mut count, mut next) = (&self.node.bus, 0, Some(0));
        while let Some(from) = next {
            let mut page;
            (page, next) = bus.read_memories(agent, Some(user), from).await?;
            page.retain(|version| !version.memory.text.is_empty());
            for batch in page.chunks(WRITES_AT_ONCE) {
                let writes: Vec<_> = batch.iter().map(|old| bus.mark_memory(&old.id, &old.memory, None, "")).collect();
                count += try_join_all(writes).await?.len();
            }
            // A memory that was embedded during a read has moved to the end.
            next = next.or(page.last().map(|last| last.sequence + 1));
        }
        Ok(MemoryCount { count })
    }
}

fn parse(listed: &api::Memory) -> Result<Memory, String> {
    if let Some((field, _)) =
        [("id", &listed.id), ("agent", &listed.agent)].iter().find(|(_, name)| !limits::is_name(name))
    {
        return Err(format!("`{field}` must be 1 to {} letters, digits, `_` and `-`", limits::MAX_NAME_BYTES));
    }
    if !(1..=MAX_USER_BYTES).contains(&listed.user.len()) {
        return Err(format!("`user` must have 1 to {MAX_USER_BYTES} bytes"));
    }
    let at = humantime::parse_rfc3339(&listed.created_at).ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
    Ok(Memory {
        agent: listed.agent.clone(),
        user: listed.user.clone(),
        text: checked("text", &listed.text)?.to_owned(),
        at_ms: at.ok_or("`created_at` is not a time such as 2027-01-31T12:00:00Z")?.as_millis() as u64,
        ..Memory::default()
    })
}

/// Each comes with the sequence that guards its write.
async fn missing_from_scope(
    bus: &Bus,
    agent: &str,
    user: &str,
    listed: Vec<(String, Memory)>,
) -> Result<Vec<MemoryVersion>, Fault> {
    let mut scope = Scope::new(bus.clone(), agent, user);
    scope.refresh().await?;
    let mut texts: HashSet<String> = scope.memories().map(|kept| kept.memory.text.clone()).collect();
    let missing = listed.into_iter().filter_map(|(id, memory)| {
        let sequence = scope.vacancy(&id)?;
        texts.insert(memory.text.clone()).then_some(MemoryVersion { id, sequence, memory })
    });
    let missing: Vec<MemoryVersion> = missing.collect();
    if !missing.is_empty() && scope.len() + missing.len() > MAX_MEMORIES_IN_SCOPE {
        return Err(FaultKind::TooLarge.because(format!(
            "The agent `{agent}` would have over {MAX_MEMORIES_IN_SCOPE} memories of the user {user:?}."
        )));
    }
    Ok(missing)
}
