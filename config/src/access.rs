//! `[access.NAME]`, `[oidc]` and `[api]`: who may call the API, for what, and how often.

use muster_agent::text::excerpt;
use muster_proto::api::Role;
use url::{Host, Url};

use crate::document::{Node, Result, Section, Table};
use crate::settings;

pub const OIDC_PREFIX: &str = "oidc:";
pub const GROUP_PREFIX: &str = "group:";
pub const TRIGGER_PREFIX: &str = "trigger:";
const DEFAULT_REQUESTS_A_SECOND: u32 = 10_000;
const ROLES: [(&str, Role); 4] =
    [("view", Role::View), ("submit", Role::Submit), ("approve", Role::Approve), ("admin", Role::Admin)];

#[derive(Clone, Debug)]
pub struct Access {
    pub grants: Vec<Grant>,
    pub oidc: Option<OidcSettings>,
    /// For each caller, at each coordinator.
    pub requests_a_second: u32,
}

#[derive(Clone, Debug)]
pub struct Grant {
    pub members: Vec<String>,
    pub roles: Vec<Role>,
    /// The roles hold for goals that start with these; for all if unset.
    pub agents: Option<Vec<String>>,
}

#[derive(Clone, Debug)]
pub struct OidcSettings {
    /// As it was written, since tokens must have the very same text.
    pub issuer: String,
    pub audience: String,
    pub name_claim: String,
    pub groups_claim: String,
}

pub(crate) fn read(file: &Table<'_>, agents: &Section<'_>) -> Result<Access> {
    let grants = file.section("access", "grant")?.entries;
    let rate = |node: Node<'_>| node.table(&["requests_per_second"])?.required("requests_per_second")?.count(1);
    Ok(Access {
        grants: grants.into_iter().map(|node| grant(node, agents)).collect::<Result<_>>()?,
        oidc: file.optional("oidc", oidc)?,
        requests_a_second: file.optional("api", rate)?.unwrap_or(DEFAULT_REQUESTS_A_SECOND),
    })
}

fn grant(node: Node<'_>, agents: &Section<'_>) -> Result<Grant> {
    let table = node.table(&["members", "roles", "agents"])?;
    Ok(Grant {
        members: members(table.required("members")?)?,
        roles: table.required("roles")?.list(|role| role.choice(&ROLES))?,
        agents: table.optional("agents", |node| agents.references(node))?,
    })
}

pub(crate) fn members(node: Node<'_>) -> Result<Vec<String>> {
    let member = |item: Node<'_>| {
        let name = item.text()?;
        let is_from_oidc = |prefix| name.strip_prefix(prefix).is_some_and(|rest: &str| !rest.is_empty());
        let is_a_token = muster_proto::limits::is_name(name) && name == name.to_lowercase();
        if is_a_token || is_from_oidc(OIDC_PREFIX) || is_from_oidc(GROUP_PREFIX) {
            return Ok(name.to_owned());
        }
        let name = excerpt(name, 100);
        Err(item
            .error(format!("`{name}` is no caller. Write a token's name in lower case, `oidc:NAME` or `group:NAME`.")))
    };
    Some(node.list(member)?).filter(|names| !names.is_empty()).ok_or_else(|| node.expected("a list of callers"))
}

fn oidc(node: Node<'_>) -> Result<OidcSettings> {
    let table = node.table(&["issuer", "audience", "name_claim", "groups_claim"])?;
    let issuer = table.required("issuer")?;
    if !is_private_channel(&settings::url(issuer)?) {
        return Err(issuer.expected("an https:// URL, since whoever can change its keys can sign in as anyone"));
    }
    let claim = |key, default: &str| Ok(table.optional(key, Node::text)?.unwrap_or(default).to_owned());
    Ok(OidcSettings {
        issuer: settings::expanded(issuer)?,
        audience: settings::expanded(table.required("audience")?)?,
        name_claim: claim("name_claim", "sub")?,
        groups_claim: claim("groups_claim", "groups")?,
    })
}

/// Whether nobody on the way can change what it answers.
pub fn is_private_channel(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
