//! Every subject that Muster uses, relative to its namespace. Each part is a checked name, so it is one token.

/// Fixed, since it decides which owner a stored goal has.
pub const PARTITIONS: usize = 64;

/// Stands for the pool of work that runs inside a coordinator. No real pool can have this name.
pub(crate) const NO_POOL: &str = "~";

pub(crate) const ROSTER: &str = "meta.roster";
pub(crate) const ROSTER_CHANGED: &str = "notices.roster";
pub const OFFERS: &str = "offers.tool.*.*";
pub const OFFERS_CHANGED: &str = "notices.offers";
pub(crate) const SIGNING_KEY: &str = "meta.key";
pub(crate) const WAKES: &str = "meta.wake.*";
pub(crate) const LISTINGS: &str = "index.*";

/// FNV-1a, which unlike the standard library's hashes never changes.
pub fn partition_of(goal: &str) -> usize {
    let hash = goal
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    ((hash ^ (hash >> 32)) % PARTITIONS as u64) as usize
}

/// Where a task is sent. Its reports name the same, so that NATS permissions can cover both.
#[derive(Clone, Debug, PartialEq)]
pub struct Route(String);

impl Route {
    /// `pool` is empty for work that runs inside a coordinator.
    pub fn new(is_turn: bool, name: &str, pool: &str) -> Self {
        let name = if muster_proto::limits::is_name(name) { name } else { NO_POOL };
        let (kind, pool) = (if is_turn { "agent" } else { "tool" }, if pool.is_empty() { NO_POOL } else { pool });
        Self([kind, ".", name, ".", pool].concat())
    }

    pub fn of_task(subject: &str) -> Option<Self> {
        subject.strip_prefix("tasks.").map(|route| Self(route.to_owned()))
    }

    pub fn of_report(subject: &str) -> Option<Self> {
        subject.strip_prefix("replies.")?.rsplit_once('.').map(|(route, _)| Self(route.to_owned()))
    }

    pub fn tasks(&self) -> String {
        ["tasks.", &self.0].concat()
    }

    /// Where a worker says which tools go by this name.
    pub fn offers(&self) -> String {
        ["offers.", &self.0].concat()
    }

    pub fn text(&self, goal: &str) -> String {
        format!("text.{}.{goal}", self.0)
    }

    pub fn reports(&self, goal: &str) -> String {
        format!("replies.{}.{}", self.0, partition_of(goal))
    }
}

pub fn tasks_of_pool(pool: &str) -> String {
    format!("tasks.*.*.{pool}")
}

pub fn text_of_goal(goal: &str) -> String {
    format!("text.*.*.*.{goal}")
}

pub fn reports_of_partition(partition: usize) -> String {
    format!("replies.*.*.*.{partition}")
}

/// API calls on their way to a partition's owner.
pub fn owner(partition: usize) -> String {
    format!("owners.{partition}")
}

pub fn coordinator(member: &str) -> String {
    format!("coordinators.{member}")
}

/// `pool` is empty for a coordinator's own worker.
pub fn worker(pool: &str, id: &str) -> String {
    format!("workers.{}.{id}", if pool.is_empty() { NO_POOL } else { pool })
}

/// Answered by every worker that serves the pool.
pub fn pool(name: &str) -> String {
    format!("pools.{name}")
}

/// Where a worker answers a roll call, which is any message but an empty one on its pool's subject.
pub(crate) fn present(pool: &str, worker: &str) -> String {
    format!("present.{pool}.{worker}")
}

pub(crate) fn offer(source: &str) -> String {
    format!("meta.offer.{source}")
}

pub(crate) fn bookmark(name: &str) -> String {
    format!("meta.bookmark.{name}")
}

pub(crate) fn log(member: &str) -> String {
    format!("log.{member}")
}

pub(crate) fn goal(id: &str) -> String {
    format!("goals.{id}")
}

pub(crate) fn listing(goal: &str) -> String {
    format!("index.{goal}")
}

pub(crate) fn wake(goal: &str) -> String {
    format!("meta.wake.{goal}")
}

pub(crate) fn tally(key: &str) -> String {
    format!("tallies.{key}")
}

pub(crate) fn tally_changed(key: &str) -> String {
    format!("notices.tallies.{key}")
}

/// What is not given is a wildcard. Names are hashed, since a user's can hold any character.
pub(crate) fn memories(agent: Option<&str>, user: Option<&str>, id: Option<&str>) -> String {
    let token = |name: Option<&str>| name.map_or_else(|| "*".to_owned(), |name| crate::sha256(name.as_bytes()));
    format!("memories.{}.{}.{}", token(user), token(agent), id.unwrap_or("*"))
}

pub(crate) fn last_token(subject: &str) -> &str {
    subject.rsplit('.').next().unwrap_or_default()
}
