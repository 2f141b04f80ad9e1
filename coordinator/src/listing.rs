//! The list of goals: first those that coordinators hold now, whose stored lines may be behind, then the rest.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use muster_agent::Goal;
use muster_bus::{RequestError, subjects};
use muster_proto::api::{self, Status};
use serde::Deserialize;
use tokio::sync::MutexGuard;

use crate::directory::{Directory, Glance, milliseconds};
use crate::protocol::{Fault, FaultKind, Request, Response};
use crate::tenure::Tenure;
use crate::{Caller, Coordinator, lock};

const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 1000;
const LONGEST_SEARCH_BYTES: usize = 500;
/// So many lines are read in a moment.
const RECENT_LINES: u64 = 1000;
const READS_AT_ONCE: usize = 64;
const GLANCE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// The start of an id, or words that are all in the title, in any case.
    pub q: Option<String>,
    pub status: Option<Status>,
    pub agent: Option<String>,
    /// Only goals created at this time or later.
    pub since: Option<String>,
    /// Only goals created before this time.
    pub until: Option<String>,
    /// 50 by default, and 1000 at most.
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl Filter {
    fn test(&self) -> Result<impl Fn(&str, &Glance) -> bool + Sync, Fault> {
        let search = self.q.as_deref().unwrap_or_default().trim();
        if search.len() > LONGEST_SEARCH_BYTES {
            return Err(FaultKind::Invalid.because(format!("`q` may be {LONGEST_SEARCH_BYTES} bytes at most.")));
        }
        let words: BTreeSet<String> = search.split_whitespace().map(str::to_lowercase).collect();
        let (since, until) = (bound("since", self.since.as_deref())?, bound("until", self.until.as_deref())?);
        let created = since.unwrap_or(0)..until.unwrap_or(u64::MAX);
        Ok(move |id: &str, goal: &Glance| {
            self.status.is_none_or(|wanted| wanted == goal.status)
                && self.agent.as_deref().is_none_or(|wanted| wanted == &*goal.agent)
                && created.contains(&goal.created_ms)
                && (id.starts_with(search) || words.iter().all(|word| goal.title.contains(word.as_str())))
        })
    }
}

/// The time in the parameter `name`, in milliseconds.
pub(crate) fn bound(name: &str, time: Option<&str>) -> Result<Option<u64>, Fault> {
    let invalid =
        || FaultKind::Invalid.because(format!("`{name}` must be a time in UTC, such as 2027-01-05T09:30:00Z."));
    time.map(|time| milliseconds(time).ok_or_else(invalid)).transpose()
}

pub(crate) fn page_size(limit: Option<usize>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE).clamp(1, LARGEST_PAGE)
}

pub(crate) fn bad_cursor() -> Fault {
    FaultKind::Invalid.because("`cursor` is not the `next` of a page.")
}

/// What a list can know of a loaded goal.
#[derive(Default)]
pub(crate) enum Sight {
    /// Its stored line is all there is to know.
    #[default]
    AsListed,
    /// It is still being read from a predecessor's log, and may have no line yet.
    Unread,
    Held(Glance),
}

impl Sight {
    pub(crate) fn update(&mut self, goal: &Goal) {
        match self {
            Self::Held(glance) => glance.update(goal),
            _ => *self = Self::Held(Glance::of(goal)),
        }
    }
}

/// A tenure's answer to a coordinator that is making a list: the partitions that it speaks for, and their loaded goals.
pub(crate) fn glances(tenure: &Tenure) -> Bytes {
    let (mut served, mut glances) =
        (Vec::from_iter((0..subjects::PARTITIONS).filter(|&p| tenure.goals.serves(p))), Vec::new());
    let mut unread = BTreeSet::new();
    tenure.goals.each_resident(|id, resident| match &*lock(&resident.sight) {
        Sight::Held(glance) => glances.push((id.to_owned(), glance.clone())),
        Sight::Unread => drop(unread.insert(subjects::partition_of(id))),
        Sight::AsListed => {}
    });
    served.retain(|partition| !unread.contains(partition) && tenure.is_confirmed());
    serde_json::to_vec(&(served, glances)).unwrap_or_default().into()
}

/// Where a page ends.
enum Cursor {
    /// Among the loaded goals, after the one of this time and id.
    Loaded(u64, String),
    /// Among the stored lines, below this sequence.
    Stored(u64),
}

impl Cursor {
    fn parse(text: &str) -> Option<Self> {
        match text.split_once('.') {
            Some((created_ms, id)) => Some(Self::Loaded(created_ms.parse().ok()?, id.to_owned())),
            None => text.parse().ok().map(Self::Stored),
        }
    }
}

impl Coordinator {
    pub async fn list(&self, filter: Filter, caller: &Caller) -> Result<api::GoalPage, Fault> {
        self.list_where(filter, |_, goal| caller.sees(&goal.agent)).await
    }

    pub(crate) async fn list_where(
        &self,
        filter: Filter,
        is_wanted: impl Fn(&str, &Glance) -> bool,
    ) -> Result<api::GoalPage, Fault> {
        let (limit, passes) = (page_size(filter.limit), filter.test()?);
        let admits = |id: &str, goal: &Glance| passes(id, goal) && is_wanted(id, goal);
        let cursor = filter.cursor.as_deref().map(|text| Cursor::parse(text).ok_or_else(bad_cursor)).transpose()?;
        let held = self.loaded_goals().await?;
        let mut loaded = Vec::new();
        for (id, glance) in held.iter().filter(|(id, glance)| admits(id, glance)) {
            let is_ahead = match &cursor {
                None => true,
                Some(Cursor::Loaded(created_ms, last)) => (glance.created_ms, id) < (*created_ms, last),
                Some(Cursor::Stored(_)) => false,
            };
            loaded.extend(is_ahead.then_some((glance.created_ms, id)));
        }
        loaded.sort_unstable_by_key(|&place| Reverse(place));
        // A goal may have moved on since it was chosen.
        let still_fits = |goal: &api::Goal| filter.status.is_none_or(|wanted| wanted == goal.status);
        let mut goals = Vec::new();
        for summary in join_all(loaded.iter().take(limit).map(|(_, id)| self.ask(id, Request::Summary))).await {
            match summary.and_then(Response::into_goal) {
                Err(fault) if fault.kind == FaultKind::Deleted => {}
                summary => goals.extend(Some(summary?).filter(still_fits)),
            }
        }
        if let Some((created_ms, id)) = loaded.get(limit - 1) {
            return Ok(api::GoalPage { goals, next: Some(format!("{created_ms}.{id}")) });
        }
        let (below, room) =
            (if let Some(Cursor::Stored(sequence)) = cursor { sequence } else { u64::MAX }, limit - goals.len());
        let mut found = self.find(below, room + 1, |id, glance| admits(id, glance) && !held.contains_key(id)).await?;
        let next = found.get(room).map(|(sequence, _)| (sequence + 1).to_string());
        found.truncate(room);
        let read = |(sequence, id): (u64, String)| async move { self.node.bus.listing(&id, sequence).await };
        let lines: Vec<_> = stream::iter(found).map(read).buffered(READS_AT_ONCE).try_collect().await?;
        let stored = lines.iter().flatten().filter_map(|line| serde_json::from_slice(&line.summary).ok());
        goals.extend(stored.filter(still_fits));
        Ok(api::GoalPage { goals, next })
    }

    /// The sequences and ids of the newest `most` stored lines below a sequence that pass a test.
    async fn find(
        &self,
        below: u64,
        most: usize,
        admits: impl Fn(&str, &Glance) -> bool,
    ) -> Result<Vec<(u64, String)>, Fault> {
        let search = |directory: &Directory| -> Vec<(u64, String)> {
            let admitted = directory.below(below).filter(|(_, id, glance)| admits(id, glance));
            admitted.take(most).map(|(sequence, id, _)| (sequence, id.to_owned())).collect()
        };
        let recent_from = self.node.bus.newest_listing().await?.saturating_sub(RECENT_LINES);
        let is_far_behind = self.node.directory_read_up_to.load(Relaxed) < recent_from;
        // Most pages are of the newest goals, and need not wait until all are read.
        if is_far_behind && below > recent_from {
            let mut recent = Directory::after(recent_from);
            recent.catch_up(&self.node.bus).await?;
            let found = search(&recent);
            if found.len() == most {
                let this = self.clone();
                tokio::spawn(async move { this.directory().await.map(drop) });
                return Ok(found);
            }
        }
        Ok(search(&*self.directory().await?))
    }

    async fn directory(&self) -> Result<MutexGuard<'_, Directory>, Fault> {
        let mut directory = self.node.directory.lock().await;
        // The line that says a goal was deleted may have come and gone since.
        if self.node.retention.zip(directory.caught_up).is_some_and(|(retention, at)| at.elapsed() > retention.ids / 2)
        {
            *directory = Directory::default();
        }
        directory.catch_up(&self.node.bus).await?;
        self.node.directory_read_up_to.store(directory.read_up_to(), Relaxed);
        Ok(directory)
    }

    /// In this order, since a goal is unloaded only after its line is stored.
    pub(crate) async fn all_goals(&self) -> Result<(BTreeMap<String, Glance>, MutexGuard<'_, Directory>), Fault> {
        let loaded = self.loaded_goals().await?;
        Ok((loaded, self.directory().await?))
    }

    /// Fails rather than leave goals out, as it would while some have no owner.
    async fn loaded_goals(&self) -> Result<BTreeMap<String, Glance>, Fault> {
        let (bus, mut backoff) = (&self.node.bus, muster_bus::Backoff::default());
        let ask = async |member: &String| {
            let answer =
                bus.request(&subjects::coordinator(member), Bytes::from_static(b"goals"), GLANCE_TIMEOUT).await?;
            serde_json::from_slice::<(Vec<usize>, Vec<(String, Glance)>)>(&answer).map_err(|_| RequestError::NoAnswer)
        };
        let gather = async {
            loop {
                let members = lock(&self.node.seat.members).clone();
                let answers = join_all(members.iter().map(ask)).await.into_iter().flatten();
                let (partitions, goals): (Vec<_>, Vec<_>) = answers.unzip();
                if partitions.into_iter().flatten().collect::<BTreeSet<_>>().len() == subjects::PARTITIONS {
                    return goals.into_iter().flatten().collect();
                }
                backoff.wait().await;
            }
        };
        let gathered = tokio::time::timeout(crate::routing::PATIENCE, gather).await;
        gathered.map_err(|_| {
            FaultKind::Unavailable
                .because("Some goals have no owner now, so the list would leave them out. Try again shortly.")
        })
    }
}
