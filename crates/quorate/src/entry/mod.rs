//! From `--join` and the flags of discovery to a member's place in its cluster.

mod address;
mod join;
mod registry;
mod retry;
mod tunnel;

use std::net::SocketAddr;

pub use address::fill_in_address;
use futures_util::FutureExt;
use quorate_client::Access;
use quorate_cluster::{Discovery, InitialCluster, Occupant, Settings};
use quorate_config::{Config, Entry};
use quorate_disk::Fault;
use quorate_net::{Dialer, Endpoint, Tls, srv};
use tokio::{net::lookup_host, sync::watch};
pub use tunnel::{Forwarder, TunnelExit};

use self::retry::{Obstacle, persist};
use crate::{Failure, auth::login};

/// Puts what it finds in the place of `--initial-cluster`. It waits as long as it takes, and calls nobody for a member
/// that has data.
pub async fn find_members(config: &Config, settings: &mut Settings, tls: Option<Tls>) -> Result<(), Failure> {
    // One that cannot read whose its data is needs to be told whom to take a new copy from.
    let has_data =
        settings.seed.is_some() || !matches!(Occupant::of(settings), Ok(None) | Err(Fault::Damaged { .. }));
    settings.initial_cluster = Ok(match &config.entry {
        Entry::Listed | Entry::Discover { .. } => return Ok(()),
        _ if has_data => {
            // Whatever becomes of its data, it founds no cluster.
            settings.initial_cluster.iter_mut().for_each(|flags| flags.existing = true);
            return Ok(());
        }
        Entry::Join { urls, user, password_file } => {
            let access =
                Access { dialer: Dialer::new(tls), login: login("join", user, password_file.as_deref())? };
            join::join(urls, &access, settings).await?
        }
        Entry::Srv { domain, suffix } => {
            let look_up = async |domain: &&String| {
                srv::lookup("etcd-server", suffix, domain)
                    .await
                    .map_err(|error| Obstacle::Passing(error.to_string()))
            };
            let members =
                config.name_founders(persist("discover the founders", &[domain], look_up).await?)?;
            InitialCluster {
                members,
                token: config.initial_cluster_token.clone(),
                existing: config.join_existing,
            }
        }
        Entry::Registry(registry) => registry::register(registry, settings).await?,
    });
    Ok(())
}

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
