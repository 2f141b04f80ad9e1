//! Where a process runs and listens.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::process::Command;
use std::sync::Mutex;

#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub(crate) address: Ipv4Addr,
    /// A network namespace.
    pub(crate) namespace: Option<String>,
}

impl Host {
    pub(crate) const LOCAL: Self = Self { address: Ipv4Addr::LOCALHOST, namespace: None };

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let Some(namespace) = &self.namespace else { return Command::new(program) };
        let mut command = Command::new("ip");
        command.args(["netns", "exec", namespace]).arg(program);
        command
    }

    /// `ADDRESS:PORT`, with a [`free_port`].
    pub(crate) fn free_address(&self) -> String {
        format!("{}:{}", self.address, free_port())
    }
}

/// A TCP port that stays ours across restarts: neither the system nor local mode hands out this range, and holding
/// the UDP port of the same number keeps other tests off it, in other processes too.
pub(crate) fn free_port() -> u16 {
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    loop {
        let place = (Ipv4Addr::LOCALHOST, rand::random_range(12_000..20_000));
        if let Ok(claim) = UdpSocket::bind(place)
            && TcpListener::bind(place).is_ok()
        {
            CLAIMS.lock().unwrap().push(claim);
            return place.1;
        }
    }
}
