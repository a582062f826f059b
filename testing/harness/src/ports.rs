//! Loopback ports that no other test, in any process, will use.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    ops::Range,
};

use tokio::net::TcpSocket;

/// Below the ephemeral range, where an outgoing connection could take the port of a restarting member.
const CANDIDATES: Range<u16> = 13_000..20_000;

/// Consecutive TCP ports, reserved until dropped.
pub struct Ports {
    first: u16,
    /// The UDP port of the same number is the lock: exclusive across processes, and freed however we die.
    locks: Vec<UdpSocket>,
}

impl Ports {
    pub fn reserve(count: u16) -> Self {
        for _ in 0..1000 {
            let first = fastrand::u16(CANDIDATES);
            if let Ok(locks) = (first..first + count).map(lock).collect() {
                return Self { first, locks };
            }
        }
        panic!("found no {count} free ports in {CANDIDATES:?}");
    }

    pub fn get(&self, index: u16) -> u16 {
        assert!(usize::from(index) < self.locks.len());
        self.first + index
    }
}

pub(crate) fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

fn lock(port: u16) -> io::Result<UdpSocket> {
    let lock = UdpSocket::bind(loopback(port))?;
    // Binds without listening: a listener copied by another test's fork would briefly block the server.
    let probe = TcpSocket::new_v4()?;
    probe.set_reuseaddr(true)?;
    probe.bind(loopback(port))?;
    Ok(lock)
}
