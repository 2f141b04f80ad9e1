//! The list of goals: first those that coordinators hold now, whose stored lines may be behind, then the rest.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use muster_agent::Goal;
use muster_bus::{RequestError, subjects};
use muster_proto::api::{self, Status};
use serde::{Deserialize, Serialize};

use crate::protocol::{Fault, FaultKind, Request, Response};
use crate::tenure::Tenure;
use crate::{Coordinator, lock};

const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 1000;
const WIDEST_READ: u64 = 4096;
const GLANCE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub status: Option<Status>,
    pub agent: Option<String>,
    /// 50 by default, and 1000 at most.
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl Filter {
    fn admits(&self, status: Status, agent: &str) -> bool {
        self.status.is_none_or(|wanted| wanted == status) && self.agent.as_ref().is_none_or(|wanted| wanted == agent)
    }
}

/// Enough of a loaded goal to sort and filter it without asking its owner.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Glance {
    created_ms: u64,
    status: Status,
    agent: String,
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
            Self::Held(glance) => glance.status = goal.status(),
            _ => {
                *self = Self::Held(Glance {
                    created_ms: goal.created_ms(),
                    status: goal.status(),
                    agent: goal.agent_name().to_owned(),
                })
            }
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
    pub async fn list(&self, filter: Filter) -> Result<api::GoalPage, Fault> {
        let limit = filter.limit.unwrap_or(DEFAULT_PAGE).clamp(1, LARGEST_PAGE);
        let cursor = filter
            .cursor
            .as_deref()
            .map(|text| Cursor::parse(text).ok_or(FaultKind::Invalid.because("`cursor` is not the `next` of a page.")));
        let cursor = cursor.transpose()?;
        let mut loaded = self.loaded_goals().await?;
        let held: BTreeSet<String> = loaded.iter().map(|(id, _)| id.clone()).collect();
        loaded.retain(|(id, glance)| {
            filter.admits(glance.status, &glance.agent)
                && match &cursor {
                    None => true,
                    Some(Cursor::Loaded(created_ms, last)) => (glance.created_ms, id) < (*created_ms, last),
                    Some(Cursor::Stored(_)) => false,
                }
        });
        loaded.sort_by_cached_key(|(id, glance)| Reverse((glance.created_ms, id.clone())));
        let mut goals = Vec::new();
        for summary in join_all(loaded.iter().take(limit).map(|(id, _)| self.ask(id, Request::Summary))).await {
            match summary.and_then(Response::into_goal) {
                Err(fault) if fault.kind == FaultKind::Deleted => {}
                summary => goals.extend(Some(summary?).filter(|goal| filter.admits(goal.status, &goal.agent))),
            }
        }
        if let Some((id, glance)) = loaded.get(limit - 1) {
            return Ok(api::GoalPage { goals, next: Some(format!("{}.{id}", glance.created_ms)) });
        }
        let newest = self.node.bus.newest_listing().await?;
        let mut below = if let Some(Cursor::Stored(sequence)) = cursor { sequence.min(newest + 1) } else { newest + 1 };
        let mut width = limit as u64 + 1;
        // A stream is read only forwards, so we go back through it in ever wider windows.
        while below > 1 {
            let from = below.saturating_sub(width).max(1);
            for line in self
                .node
                .bus
                .listings(from, (below - from) as usize)
                .await?
                .into_iter()
                .rev()
                .filter(|line| line.sequence < below)
            {
                let goal = serde_json::from_slice::<api::Goal>(&line.summary).ok();
                let Some(goal) =
                    goal.filter(|goal| filter.admits(goal.status, &goal.agent) && !held.contains(&goal.id))
                else {
                    continue;
                };
                if goals.len() == limit {
                    return Ok(api::GoalPage { goals, next: Some((line.sequence + 1).to_string()) });
                }
                goals.push(goal);
            }
            (below, width) = (from, (width * 2).min(WIDEST_READ));
        }
        Ok(api::GoalPage { goals, next: None })
    }

    /// Fails rather than leave goals out, as it would while some have no owner.
    async fn loaded_goals(&self) -> Result<Vec<(String, Glance)>, Fault> {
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
                    return goals
                        .into_iter()
                        .flatten()
                        .collect::<std::collections::BTreeMap<_, _>>()
                        .into_iter()
                        .collect();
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
