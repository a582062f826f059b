//! From `--join` and `--discover` to a member's place in its cluster.

mod address;
mod join;
mod tunnel;

use std::net::SocketAddr;

pub use address::fill_in_address;
use futures_util::FutureExt;
pub use join::join;
use quorate_cluster::Discovery;
use quorate_config::{Config, Entry};
use quorate_net::Endpoint;
use tokio::{net::lookup_host, sync::watch};
pub use tunnel::{Forwarder, TunnelExit};

/// All replicas have the same flags, so the others' scheme and port are this one's.
pub fn discovery(config: &Config) -> Option<Discovery> {
    let Entry::Discover { dns_name, size } = &config.entry else { return None };
    let (own, name) = (config.advertise_peer_urls.first()?.clone(), dns_name.clone());
    let lookup = move || {
        let (own, name) = (own.clone(), name.clone());
        async move {
            let found = lookup_host((&name[..], own.port().unwrap_or_default())).await;
            let found = found.map_err(|error| format!("{name}: {error}"))?;
            // Where pods have an address of each kind, they listen on one.
            let is_ipv6 = own.host().parse().ok().map(|own: std::net::IpAddr| own.is_ipv6());
            let is_alike = |address: &SocketAddr| is_ipv6.is_none_or(|is_ipv6| is_ipv6 == address.is_ipv6());
            Ok(found
                .filter(is_alike)
                .map(|address| Endpoint::at(own.is_tls(), address).to_string())
                .collect())
        }
        .boxed()
    };
    Some(Discovery {
        name: format!("{} {dns_name}", config.initial_cluster_token),
        size: *size,
        lookup: Box::new(lookup),
        serving: watch::Sender::default(),
    })
}
