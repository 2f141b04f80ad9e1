//! `fetch`, and the rules on where it may connect.

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use muster_proto::EffectClass;
use muster_proto::limits::MAX_VALUE_BYTES;
use serde_json::json;
use url::{Host, Url};

use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result, Table};
use crate::settings;

const DEFAULT_MAX_BYTES: usize = 10 << 20;

#[derive(Clone, Debug)]
pub struct FetchSettings {
    hosts: Vec<HostRule>,
    /// The addresses that are not public and may be reached all the same.
    private: Vec<IpNet>,
    pub max_bytes: usize,
}

#[derive(Clone, Debug)]
struct HostRule {
    written: String,
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug)]
enum Hosts {
    All,
    /// With its leading dot.
    Under(String),
    One(Host),
}

impl FetchSettings {
    /// Whether `url` may be asked for. The addresses of a name are still to be checked, with [`Self::may_reach`].
    pub fn check(&self, url: &Url) -> std::result::Result<(), String> {
        let host = url.host().filter(|_| matches!(url.scheme(), "http" | "https"));
        let host = without_last_dot(host.ok_or("only http and https URLs can be fetched")?.to_owned());
        if url.authority().contains('@') {
            return Err("a URL must not hold a user name or password".to_owned());
        }
        let on_port = |rule: &&HostRule| rule.port.is_none() || rule.port == url.port_or_known_default();
        let rules = || self.hosts.iter().filter(on_port).map(|rule| &rule.hosts);
        if rules().any(|hosts| matches!(hosts, Hosts::One(listed) if *listed == host)) {
            return Ok(());
        }
        let covers = |hosts: &Hosts| match (hosts, &host) {
            (Hosts::Under(ending), Host::Domain(name)) => name.ends_with(ending),
            (hosts, _) => matches!(hosts, Hosts::All),
        };
        let address = match host {
            _ if !rules().any(covers) => {
                return Err(format!("{} is not among the allowed hosts: {}", url.authority(), self.hosts()));
            }
            Host::Domain(_) => return Ok(()),
            Host::Ipv4(address) => address.into(),
            Host::Ipv6(address) => address.into(),
        };
        self.may_reach(address)
            .then_some(())
            .ok_or_else(|| format!("{address} is a private address that is not listed"))
    }

    pub fn may_reach(&self, address: IpAddr) -> bool {
        is_public(address) || self.private.iter().any(|range| range.contains(&address))
    }

    fn hosts(&self) -> String {
        self.hosts.iter().map(|rule| rule.written.as_str()).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn describe(&self) -> String {
        let private = self.private.iter().map(|range| format!(", also at {range}"));
        format!("fetches from {}{}", self.hosts(), private.collect::<String>())
    }
}

/// Whether it is an ordinary address on the internet.
fn is_public(address: IpAddr) -> bool {
    const OPEN: &str = "0.0.0.0/0 2000::/3";
    // The special-purpose blocks, multicast, and one cloud's service for its machines, which has a public address.
    const SPECIAL: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
        192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
        168.63.129.16/32 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    static RANGES: LazyLock<[Vec<IpNet>; 2]> = LazyLock::new(|| {
        [OPEN, SPECIAL].map(|list| list.split(' ').map(|range| range.parse().expect("the range is valid")).collect())
    });
    // A network with IPv6 alone reaches IPv4 hosts through this prefix.
    if let IpAddr::V6(address) = address
        && let [0, 0x64, 0xff, 0x9b, 0, 0, 0, 0, 0, 0, 0, 0, a, b, c, d] = address.octets()
    {
        return is_public([a, b, c, d].into());
    }
    let [open, special] = RANGES.each_ref().map(|ranges| ranges.iter().any(|range| range.contains(&address)));
    open && !special
}

fn without_last_dot(host: Host) -> Host {
    match host {
        Host::Domain(name) => Host::Domain(name.strip_suffix('.').unwrap_or(&name).to_owned()),
        address => address,
    }
}

fn host_rule(node: Node<'_>) -> Result<HostRule> {
    let written = settings::expanded(node)?;
    let with_port = written.rsplit_once(':').and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
    let (host, port) = with_port.unwrap_or((&written, None));
    let parse = |host: &str| Host::parse(host).ok().filter(|_| !host.contains('*')).map(without_last_dot);
    let hosts = match host.strip_prefix("*.").map(parse) {
        _ if host == "*" => Some(Hosts::All),
        Some(Some(Host::Domain(name))) => Some(Hosts::Under(format!(".{name}"))),
        Some(_) => None,
        None => parse(host).map(Hosts::One),
    };
    let example = "write a host as \"example.com\", \"*.example.com\", \"10.0.0.5:8080\", \"[::1]\" or \"*\".";
    Ok(HostRule { hosts: hosts.ok_or_else(|| node.error(example))?, port, written })
}

fn range(node: Node<'_>) -> Result<IpNet> {
    let text = settings::expanded(node)?;
    let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    range.map_err(|_| node.error("write an address or a range, such as \"127.0.0.1\" or \"10.0.0.0/8\"."))
}

pub(super) fn read(node: Node<'_>, _: &Table<'_>) -> Result<Kit> {
    let table = node.table(&["hosts", "private", "max_bytes"])?;
    let hosts = table.optional("hosts", |node| node.list(host_rule))?.filter(|hosts| !hosts.is_empty());
    let max_bytes = table.optional("max_bytes", |node| match node.count(1)? {
        bytes if bytes > MAX_VALUE_BYTES => Err(node.expected(&format!("at most {MAX_VALUE_BYTES}"))),
        bytes => Ok(bytes),
    })?;
    let settings = FetchSettings {
        hosts: hosts
            .ok_or_else(|| node.error("list the allowed `hosts`, or write `hosts = [\"*\"]` for all public ones."))?,
        private: table.optional("private", |node| node.list(range))?.unwrap_or_default(),
        max_bytes: max_bytes.unwrap_or(DEFAULT_MAX_BYTES),
    };
    let description = format!(
        "Fetch a URL. A web page comes back as Markdown, other text as it is, and anything else as a file. \
         Allowed hosts: {}",
        settings.hosts()
    );
    let properties = json!({"url": {"type": "string", "maxLength": 8192}});
    let mut member = Member::built_in("", &description, EffectClass::Read, properties, &["url"]);
    member.offered.untrusted = true;
    Ok(Kit::of_one(ToolKind::Fetch(settings), member))
}
