//! Turns a bearer token into a caller, and keeps each caller to the rate.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use muster_config::access::{Access, Grant};
use muster_proto::api::Role;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Caller;
use super::oidc::Provider;
use crate::lock;
use crate::protocol::{Fault, FaultKind};

/// A caller who has been quiet may use up this much of the rate at once.
const BURST: Duration = Duration::from_secs(2);

pub struct Gate {
    access: Access,
    tokens: Vec<([u8; 32], Arc<Caller>)>,
    provider: Option<Provider>,
    /// For each caller, until when their requests have used up the rate.
    paid_until: Mutex<HashMap<String, Instant>>,
}

impl Gate {
    /// The holder of the token with this name may do anything.
    pub const ADMIN: &str = "admin";
    /// The holder of this one may read metrics and pools' figures, and needs no role for that.
    pub const MONITOR: &str = "monitor";
    /// The holder of this one may submit. It is who `muster mcp` is, unless it is given a token.
    pub const MCP: &str = "mcp";

    /// Each token comes after the name of the caller who holds it.
    pub fn new(mut access: Access, tokens: Vec<(String, String)>) -> Self {
        access.grants.push(Grant { members: vec![Self::MCP.to_owned()], roles: vec![Role::Submit], agents: None });
        let known = |(name, token): (String, String)| {
            let caller = if name == Self::ADMIN {
                Caller::admin(&name)
            } else {
                Caller::among(name, Vec::new(), &access.grants)
            };
            (Sha256::digest(token).into(), Arc::new(caller))
        };
        let tokens = tokens.into_iter().filter(|(_, token)| !token.is_empty()).map(known).collect();
        Self { tokens, provider: access.oidc.clone().map(Provider::new), access, paid_until: Mutex::default() }
    }

    pub(crate) async fn admit(&self, token: &str) -> Result<Arc<Caller>, Fault> {
        let given: [u8; 32] = Sha256::digest(token).into();
        let caller = match (self.tokens.iter().find(|(digest, _)| digest.ct_eq(&given).into()), &self.provider) {
            (Some((_, caller)), _) => caller.clone(),
            (None, Some(provider)) if token.contains('.') => {
                let (name, groups) = Box::pin(provider.identify(token)).await?;
                Arc::new(Caller::among(name, groups, &self.access.grants))
            }
            _ => return Err(FaultKind::Unauthorized.because("The API token is wrong.")),
        };
        self.pace(&caller.name).map(|()| caller)
    }

    pub(crate) fn pace(&self, caller: &str) -> Result<(), Fault> {
        let (rate, now, mut all) = (self.access.requests_a_second, Instant::now(), lock(&self.paid_until));
        if !all.contains_key(caller) {
            all.retain(|_, until| *until > now);
        }
        let until = all.entry(caller.to_owned()).or_insert(now);
        if *until >= now + BURST {
            return Err(FaultKind::Overloaded.because(format!("`{caller}` may make {rate} requests a second.")));
        }
        *until = now.max(*until) + Duration::from_secs(1) / rate;
        Ok(())
    }
}
