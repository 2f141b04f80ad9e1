//! `[pools.NAME]`

use std::collections::HashMap;

use muster_agent::definitions::DEFAULT_POOL;
use muster_agent::text::suggest;

use crate::Config;
use crate::document::{Node, Result, Section, check_name};

/// The pool of each tool, or of each agent.
pub(crate) struct Membership(HashMap<String, String>);

impl Membership {
    /// Reads the list `key` of every pool, which names some of `members`.
    pub(crate) fn read(pools: &Section<'_>, key: &str, members: &Section<'_>) -> Result<Self> {
        let mut pool_of = HashMap::new();
        for pool in &pools.entries {
            if pool.key.starts_with("tool-") || pool.key.starts_with("agent-") {
                return Err(
                    pool.key_error("pools whose names start with `tool-` or `agent-` belong to workers in code.")
                );
            }
            let listed = pool.table(&["tools", "agents"])?.optional(key, |node| node.list(Ok))?;
            for item in listed.unwrap_or_default() {
                let family = item.text()?.strip_suffix(".*").filter(|family| members.has(family));
                let name = family.map_or_else(|| members.reference(item), |family| Ok(family.to_owned()))?;
                if let Some(other) = pool_of.insert(name.clone(), pool.key.to_owned()) {
                    return Err(
                        item.error(format!("`{name}` is already in the pool `{other}`, and can be in only one."))
                    );
                }
            }
        }
        Ok(Self(pool_of))
    }

    pub(crate) fn pool_of(&self, name: &str) -> String {
        self.0.get(name).map_or(DEFAULT_POOL, String::as_str).to_owned()
    }
}

/// Each tool or agent in code has a queue of its own, which no other worker takes from.
pub(crate) fn of_external(node: Node<'_>, kind: &str, pools: &Membership) -> Result<String> {
    let (name, pool) = (node.key, format!("{kind}-{}", node.key));
    if pools.0.contains_key(name) {
        return Err(
            node.key_error(format!("`{name}` is external, so its own worker serves it, and no pool can list it."))
        );
    }
    check_name(&pool)
        .map(|()| pool)
        .map_err(|_| node.key_error(format!("this name is too long for an external {kind}.")))
}

pub(crate) fn names(pools: &Section<'_>) -> Vec<String> {
    let named = pools.entries.iter().map(|pool| pool.key).filter(|name| *name != DEFAULT_POOL);
    std::iter::once(DEFAULT_POOL).chain(named).map(str::to_owned).collect()
}

impl Config {
    /// Checks a pool's name from outside the file, such as that of `--pool`. The error is one sentence.
    pub fn check_pool(&self, name: &str) -> std::result::Result<(), String> {
        if self.pools.iter().any(|pool| pool == name) {
            return Ok(());
        }
        Err(format!("there is no pool `{name}`. {}", suggest(name, self.pools.iter().map(String::as_str))))
    }
}
