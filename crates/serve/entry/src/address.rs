//! Finding the address at which the other members can reach this machine.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    pin::pin,
    time::Duration,
};

use quorate_config::{Config, Entry};
use quorate_net::Endpoint;
use tokio::{
    net::lookup_host,
    time::{sleep, timeout},
};
use tracing::{info, warn};

const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);

/// Waits for as long as it takes, unless the flags give the address.
pub async fn fill_in_address(config: &mut Config) {
    let others = match &config.entry {
        _ if !config.lacks_address() => return,
        Entry::Listed | Entry::Srv { .. } | Entry::Registry(_) => return,
        Entry::Join { urls, .. } => {
            urls.iter().filter(|url| !url.is_unix()).map(|url| url.host().to_owned()).collect()
        }
        Entry::Discover { asks_kubernetes: true, .. } => {
            Vec::from_iter(std::env::var("KUBERNETES_SERVICE_HOST"))
        }
        Entry::Discover { dns_name, .. } => vec![dns_name.clone()],
    };
    let address = await_address(&others).await;
    info!(%address, "advertising this machine's address");
    for url in &mut config.listen_peer_urls {
        if address.is_ipv6() && url.host() == "0.0.0.0" {
            *url = Endpoint::at(url.is_tls(), (Ipv6Addr::UNSPECIFIED, url.port().unwrap_or_default()).into());
        }
    }
    config.advertise_at(address);
}

async fn await_address(others: &[String]) -> IpAddr {
    let mut search = pin!(async {
        loop {
            match find(others).await {
                Some(address) => return address,
                None => sleep(RETRY_INTERVAL).await,
            }
        }
    });
    // By the clock, since one lookup at a silent name server takes many seconds.
    loop {
        match timeout(COMPLAINT_INTERVAL, &mut search).await {
            Ok(address) => return address,
            Err(_) => warn!(
                others = others.join(", "),
                "waiting for one of these names to resolve, to tell this machine's address by the route to it; to go \
                 without, give --initial-advertise-peer-urls and --advertise-client-urls"
            ),
        }
    }
}

async fn find(others: &[String]) -> Option<IpAddr> {
    let mut addresses = Vec::new();
    for host in others {
        addresses.extend(resolve(host).await);
    }
    // So that replicas with an address of each kind all choose the same.
    addresses.sort_by_key(IpAddr::is_ipv6);
    let routes: Vec<_> = addresses.iter().filter_map(|to| Some((source_for(*to)?, *to))).collect();
    match routes
        .iter()
        .find(|(from, to)| from == to && from.is_ipv6() == routes[0].0.is_ipv6())
        .or(routes.first())
    {
        Some((from, _)) => Some(*from),
        // A member with data must start even where those names are gone.
        None => {
            let hostname = rustix::system::uname().nodename().to_string_lossy().into_owned();
            resolve(&hostname).await.into_iter().filter(|address| !address.is_loopback()).min()
        }
    }
}

async fn resolve(host: &str) -> Vec<IpAddr> {
    lookup_host((host, 0)).await.into_iter().flatten().map(|address| address.ip()).collect()
}

/// Connecting a UDP socket chooses a route, and sends nothing.
fn source_for(destination: IpAddr) -> Option<IpAddr> {
    let any: IpAddr =
        if destination.is_ipv6() { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(SocketAddr::new(destination, 1)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}
