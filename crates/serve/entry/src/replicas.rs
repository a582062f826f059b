//! Where `--discover` finds the other replicas.

use std::{net::IpAddr, sync::Arc};

use futures_util::FutureExt;
use quorate_config::{Config, Entry};
use quorate_lifecycle::{Discovery, FoundingRecord, Lookup};
use quorate_net::Endpoint;
use quorate_operator::Service;
use tokio::{net::lookup_host, sync::watch};

use crate::Failure;

pub async fn discovery(config: &Config) -> Result<Option<Discovery>, Failure> {
    let (Entry::Discover { dns_name, asks_kubernetes, size }, [own, ..]) =
        (&config.entry, &config.advertise_peer_urls[..])
    else {
        return Ok(None);
    };
    let (lookup, record) = if *asks_kubernetes {
        let service = Service::new(dns_name).await.map_err(|error| format!("--discover: {error}"))?;
        let service = Arc::new(service);
        (in_kubernetes(service.clone(), own.clone()), Some(founding_record(service)))
    } else {
        (in_dns(dns_name.clone(), own.clone()), None)
    };
    let name = format!("{} {dns_name}", config.initial_cluster_token);
    Ok(Some(Discovery { name, size: *size, lookup, record, serving: watch::Sender::default() }))
}

fn in_dns(name: String, own: Endpoint) -> Lookup {
    Box::new(move || {
        let (own, name) = (own.clone(), name.clone());
        async move {
            let found = lookup_host((&name[..], 0)).await.map_err(|error| format!("{name}: {error}"))?;
            Ok(peer_urls(&own, found.map(|address| address.ip())))
        }
        .boxed()
    })
}

fn in_kubernetes(service: Arc<Service>, own: Endpoint) -> Lookup {
    Box::new(move || {
        let (own, service) = (own.clone(), service.clone());
        async move { Ok(peer_urls(&own, service.addresses().await.map_err(|error| error.to_string())?)) }
            .boxed()
    })
}

fn founding_record(service: Arc<Service>) -> FoundingRecord {
    FoundingRecord {
        name: format!("the ConfigMap {}", service.record_name()),
        settle: Box::new(move |offer| {
            let service = service.clone();
            async move { service.settle_founding(offer).await.map_err(|error| error.to_string()) }.boxed()
        }),
    }
}

/// All replicas have the same flags, so the others' scheme and port are this one's.
fn peer_urls(own: &Endpoint, addresses: impl IntoIterator<Item = IpAddr>) -> Vec<String> {
    // Where pods have an address of each kind, they listen on one.
    let is_ipv6 = own.host().parse().ok().map(|own: IpAddr| own.is_ipv6());
    let is_alike = |address: &IpAddr| is_ipv6.is_none_or(|is_ipv6| is_ipv6 == address.is_ipv6());
    let url = |address| Endpoint::at(own.is_tls(), (address, own.port().unwrap_or_default()).into());
    addresses.into_iter().filter(is_alike).map(|address| url(address).to_string()).collect()
}
