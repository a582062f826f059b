//! Refusing a data folder that is not the one that the flags mean.

use quorate_folder::Identity;
use quorate_machine::Member;
use quorate_protocol::ClusterId;

use crate::{error::Error, settings::Settings};

/// Refuses a folder that is plainly not of the member or the cluster that the flags describe.
///
/// Other addresses are no sign of that: flags go stale as members change, are left out on restarts, and machines move.
pub(crate) fn check_folder(
    settings: &Settings,
    identity: &Identity,
    current: &[Member],
) -> Result<(), Error> {
    // Under `--discover` a name or an address passes from one replica to another, and so proves nothing.
    if settings.discovery.is_some() {
        return Ok(());
    }
    let (advertised, members) =
        (settings.advertised_peer_urls(), if current.is_empty() { &identity.members } else { current });
    let is_described = |member: &Member| member.name == settings.name || member.peer_urls == advertised;
    if let Some(owner) = members.iter().find(|member| member.id == identity.member.0 && !is_described(member))
        && members.iter().any(|member| member.peer_urls == advertised)
    {
        return Err(Error::new(format!(
            "the data folder {:?} is that of member {:?}, not {:?}; correct --data-dir or --name",
            settings.places.member.path(),
            owner.name,
            settings.name
        )));
    }
    let Ok(flags) = &settings.initial_cluster else { return Ok(()) };
    let known_urls: Vec<&String> =
        identity.members.iter().chain(current).flat_map(|member| &member.peer_urls).collect();
    let shares_an_address =
        flags.founders().iter().flat_map(|member| &member.peer_urls).any(|url| known_urls.contains(&url));
    let names_a_cluster = flags.token != identity.token && flags.token != "etcd-cluster";
    if shares_an_address
        || !names_a_cluster
        || Some(ClusterId(flags.cluster_id())) == identity.flags_cluster_id
    {
        return Ok(());
    }
    Err(of_another_cluster(settings, identity, "that of --initial-cluster-token"))
}

pub(crate) fn of_another_cluster(settings: &Settings, identity: &Identity, whose: &str) -> Error {
    Error::new(format!(
        "the data folder {:?} belongs to another cluster ({}) than {whose}; it may be the only copy of that cluster's data, so keep it, and correct --data-dir or those flags",
        settings.places.member.path(),
        identity.cluster_id
    ))
}
