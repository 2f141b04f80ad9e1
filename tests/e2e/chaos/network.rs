//! Hosts in network namespaces of their own, on one bridge, whose links to each other can be cut.

use std::io::Write;
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};

use tokio::net::{TcpListener, TcpStream};

use crate::harness::*;

/// No host has it, so what is sent to it vanishes without a word, as in a real partition.
const NOBODYS_HARDWARE_ADDRESS: &str = "02:00:00:00:00:ff";

pub(super) struct Network {
    pub(super) hosts: Vec<Host>,
    /// Where every host can always reach the test.
    pub(super) outside: Ipv4Addr,
    removal: Option<Janitor>,
}

/// Runs `ip` commands, one a line.
fn ip(namespace: Option<&str>, commands: &str) -> Result<(), String> {
    let mut ip = Command::new("ip");
    ip.args(namespace.into_iter().flat_map(|namespace| ["-n", namespace])).args(["-batch", "-"]);
    let mut ip = ip.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(|error| format!("ip: {error}"))?;
    let _ = writeln!(ip.stdin.take().unwrap(), "{commands}");
    let output = ip.wait_with_output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()) }
}

impl Network {
    pub(super) fn new(hosts: u8) -> Self {
        Self::in_namespaces(hosts).unwrap_or_else(|why| {
            notice(&format!("The chaos run has no network partitions, which need root and iproute2: {why}"));
            Self { hosts: vec![Host::LOCAL; hosts.into()], outside: Ipv4Addr::LOCALHOST, removal: None }
        })
    }

    fn in_namespaces(hosts: u8) -> Result<Self, String> {
        // No other test has this number. It picks a part of 198.18.0.0/15, which is set aside for test networks.
        let number = u32::from(free_port()) % 8192;
        let address =
            |host: u8| Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 1).to_bits() + number * 16 + u32::from(host));
        let hub = format!("muster{number}");
        let names: Vec<String> = (1..=hosts).map(|host| format!("{hub}-{host}")).collect();
        ip(None, &format!("netns add {hub}"))?;
        let all: Vec<&str> = names.iter().chain([&hub]).map(String::as_str).collect();
        let removal = Janitor::new(r#"for name; do ip netns delete "$name"; done"#, &all);
        ip(Some(&hub), "link add name bridge0 up type bridge")?;
        let plug_in = |namespace: Option<&str>, host: u8| {
            let link = format!("link add name {hub} up type veth peer name port{host} netns {hub}");
            ip(namespace, &format!("{link}\naddress add {}/28 dev {hub}", address(host)))?;
            ip(Some(&hub), &format!("link set dev port{host} master bridge0 up"))
        };
        plug_in(None, 0)?;
        let mut network = Self { hosts: Vec::new(), outside: address(0), removal: Some(removal) };
        for (host, name) in (1..).zip(names) {
            ip(None, &format!("netns add {name}"))?;
            plug_in(Some(&name), host)?;
            network.hosts.push(Host { address: address(host), namespace: Some(name) });
        }
        Ok(network)
    }

    pub(super) fn can_be_cut(&self) -> bool {
        self.removal.is_some()
    }

    /// From now on, what `from` sends to `to` is lost.
    pub(super) fn cut(&self, from: usize, to: usize) {
        self.set_neighbour(from, to, &format!("lladdr {NOBODYS_HARDWARE_ADDRESS} nud permanent"));
    }

    pub(super) fn mend(&self, from: usize, to: usize) {
        self.set_neighbour(from, to, "nud none");
    }

    fn set_neighbour(&self, from: usize, to: usize, state: &str) {
        let namespace = self.hosts[from].namespace.as_deref().unwrap();
        let (device, _) = namespace.split_once('-').unwrap();
        ip(Some(namespace), &format!("neighbour replace {} dev {device} {state}", self.hosts[to].address)).unwrap();
    }

    /// Lets the hosts reach a URL on the test's own loopback address, and gives the URL for them.
    pub(super) async fn expose(&self, url: &str) -> String {
        let inner = url.split('/').nth(2).unwrap().to_owned();
        let listener = TcpListener::bind((self.outside, 0)).await.unwrap();
        let exposed = url.replace(&inner, &listener.local_addr().unwrap().to_string());
        tokio::spawn(async move {
            while let Ok((mut caller, _)) = listener.accept().await {
                let Ok(mut server) = TcpStream::connect(&inner).await else { return };
                let _ = (caller.set_nodelay(true), server.set_nodelay(true));
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut caller, &mut server).await });
            }
        });
        exposed
    }
}
