//! Why a cluster does not form: calls one member's peers as that member would.

use std::time::Duration;

use futures_util::future::join_all;
use quorate_config::{Config, Entry};
use quorate_health::{Symptom, explain_expiry, explain_flaw, explain_silence, problem};
use quorate_lifecycle::{InitialCluster, sound_peer};
use quorate_net::{DialFailure, Dialer, Endpoint, Role, Tls};
use quorate_proto::quoratepb::Finding;
use quorate_runtime::unix_time;
use tokio::{
    net::{TcpStream, lookup_host},
    time::timeout,
};

use crate::Failure;

const CONNECT_TIME: Duration = Duration::from_secs(3);

pub(super) async fn examine(config: &Config) -> Vec<Finding> {
    let unusable =
        |failure: Failure| vec![problem("settings", failure.to_string(), "correct the member's flags")];
    try_examine(config).await.unwrap_or_else(unusable)
}

async fn try_examine(config: &Config) -> Result<Vec<Finding>, Failure> {
    // So that --peer-auto-tls writes nothing into the member's folder.
    let scratch = tempfile::tempdir()?;
    let tls = Tls::load(&config.peer_tls, Role::Peer, scratch.path(), &config.listen_peer_urls)?;
    let client_tls = Tls::load(&config.client_tls, Role::Client, scratch.path(), &config.listen_client_urls)?;
    let now = unix_time().as_secs() as i64;
    let expiries = tls.iter().chain(&client_tls).flat_map(Tls::expiries);
    let mut findings = Vec::from_iter(
        expiries.filter_map(|(flag, expiry)| explain_expiry(&config.name, &flag, expiry - now)),
    );
    findings.extend(
        tls.iter().chain(&client_tls).flat_map(Tls::flaws).map(|flaw| explain_flaw(&config.name, &flaw)),
    );

    let (peers, cluster_id) = match &config.entry {
        Entry::Listed => {
            let (token, existing) = (config.initial_cluster_token.clone(), config.join_existing);
            let flags = InitialCluster { members: config.initial_cluster()?, token, existing };
            let peers = flags
                .members
                .iter()
                .flat_map(|(name, urls)| urls.iter().map(|url| (name.clone(), url.clone())));
            (peers.collect(), (!existing).then(|| flags.cluster_id()))
        }
        Entry::Discover { dns_name, asks_kubernetes: false, size } => {
            let replicas = look_up(dns_name, &config.advertise_peer_urls).await;
            if replicas.len() < *size {
                let cause =
                    format!("{dns_name} has {} addresses, and --cluster-size is {size}", replicas.len());
                let remedy = "start more replicas; in Kubernetes the Service must be headless, with publishNotReadyAddresses";
                findings.push(problem("too-few-replicas", cause, remedy));
            }
            (replicas, None)
        }
        Entry::Join { urls, .. } => {
            findings.extend(join_all(urls.iter().map(check_join_port)).await.into_iter().flatten());
            (Vec::new(), None)
        }
        _ => (Vec::new(), None),
    };
    let dialer = Dialer::new(tls);
    let answers = join_all(peers.iter().map(|(_, url)| sound_peer(&dialer, url))).await;
    for ((name, url), answer) in peers.iter().zip(answers) {
        let (symptom, failure) = match (answer, cluster_id) {
            (Err(error), _) => {
                (DialFailure::of(&error).map_or(Symptom::Unknown, Symptom::Dial), error.to_string())
            }
            (Ok(Some(theirs)), Some(ours)) if theirs != ours => {
                let failure = format!(
                    "cluster ID mismatch: it has {theirs:x}, and the flags of {} make {ours:x}",
                    config.name
                );
                (Symptom::OtherCluster, failure)
            }
            (Ok(_), _) => continue,
        };
        findings.push(explain_silence(name, symptom, &format!("{url}: {failure}")));
    }
    Ok(findings)
}

async fn check_join_port(url: &Endpoint) -> Option<Finding> {
    let failure = match timeout(CONNECT_TIME, TcpStream::connect((url.host(), url.port()?))).await {
        Ok(connected) => connected.err()?.to_string(),
        Err(_) => "no answer".into(),
    };
    let remedy = "give --join the client URL of a member that runs, and see that no firewall drops that port";
    Some(problem("unreachable-port", format!("--join={url} cannot be reached: {failure}"), remedy))
}

async fn look_up(name: &str, own: &[Endpoint]) -> Vec<(String, Endpoint)> {
    let Some(own) = own.first() else { return Vec::new() };
    let found = lookup_host((name, own.port().unwrap_or_default())).await.into_iter().flatten();
    found.map(|address| ("a replica".into(), Endpoint::at(own.is_tls(), address))).collect()
}
