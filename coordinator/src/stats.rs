//! Counts ended goals over time. It reads their stored lines, so every coordinator gives the same, also after a restart.

use muster_proto::api::{self, Status, timestamp};
use serde::Deserialize;

use crate::directory::Glance;
use crate::listing::bound;
use crate::protocol::{Fault, FaultKind};
use crate::{Caller, Coordinator};

const DEFAULT_SPAN_MS: u64 = 24 * 60 * 60 * 1000;
const DEFAULT_BUCKETS: u64 = 24;
const MOST_BUCKETS: u64 = 1000;

#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Period {
    /// By default 24 hours before `until`.
    pub since: Option<String>,
    /// By default now.
    pub until: Option<String>,
    /// 24 by default, and 1000 at most.
    pub buckets: Option<u64>,
}

impl Coordinator {
    pub async fn stats(&self, period: Period, caller: &Caller) -> Result<api::Stats, Fault> {
        let until = bound("until", period.until.as_deref())?.unwrap_or_else(|| self.node.bus.now_ms() + 1);
        let since = bound("since", period.since.as_deref())?.unwrap_or(until.saturating_sub(DEFAULT_SPAN_MS));
        let count = period.buckets.unwrap_or(DEFAULT_BUCKETS);
        if since >= until {
            return Err(FaultKind::Invalid.because("`since` must be before `until`."));
        }
        if !(1..=MOST_BUCKETS).contains(&count) {
            return Err(FaultKind::Invalid.because(format!("`buckets` is 1 to {MOST_BUCKETS}.")));
        }
        let empty = |from, to| api::Bucket { since: timestamp(from), until: timestamp(to), ..api::Bucket::default() };
        let edge = |index: u64| since + ((until - since) * index).div_ceil(count);
        let buckets = (0..count).map(|index| empty(edge(index), edge(index + 1))).collect();
        let mut stats = api::Stats { buckets, total: empty(since, until), running: 0, waiting: 0 };
        let (loaded, directory) = self.all_goals().await?;
        for (_, goal) in directory.with(&loaded).filter(|(_, goal)| caller.sees(&goal.agent)) {
            stats.running += u64::from(goal.status == Status::Running);
            stats.waiting += u64::from(goal.status == Status::Waiting);
            if (since..until).contains(&goal.updated_ms) {
                add(&mut stats.buckets[((goal.updated_ms - since) * count / (until - since)) as usize], goal);
                add(&mut stats.total, goal);
            }
        }
        Ok(stats)
    }
}

fn add(bucket: &mut api::Bucket, goal: &Glance) {
    match goal.status {
        Status::Running | Status::Waiting => return,
        Status::Completed => bucket.completed += 1,
        Status::Stopped => bucket.stopped += 1,
        Status::Failed => bucket.failed += 1,
        Status::Cancelled => bucket.cancelled += 1,
    }
    bucket.input_tokens = bucket.input_tokens.saturating_add(goal.usage.input_tokens);
    bucket.output_tokens = bucket.output_tokens.saturating_add(goal.usage.output_tokens);
    bucket.cost_usd += goal.usage.cost_usd.unwrap_or(0.0);
    bucket.unpriced += u64::from(goal.usage.cost_usd.is_none());
}
