//! What a member with no data does first: join the cluster if it exists, and found it only if not.

use std::time::Duration;

use futures_util::future::join_all;
use quorate_machine::Member;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use crate::{
    Error, InitialCluster, Settings,
    identity::Identity,
    node::random_id,
    peer::{greet, wire::Hello},
    settings::to_strings,
};

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) fn hello_without_data(settings: &Settings) -> Hello {
    let founding = settings.initial_cluster.as_ref().ok().filter(|flags| !flags.existing);
    Hello {
        cluster_id: founding.map_or(0, InitialCluster::cluster_id),
        peer_urls: to_strings(&settings.peer_urls),
        ..Hello::default()
    }
}

/// The greeting of each of these members, or why there was none.
pub(super) async fn greet_all<'a>(
    settings: &Settings,
    ours: &Hello,
    members: impl Iterator<Item = &'a Member>,
) -> Vec<Result<Hello, String>> {
    let ask = async |member: &Member| {
        let mut failure = String::new();
        for url in &member.peer_urls {
            let patience = settings.election_timeout.max(Duration::from_secs(1));
            match timeout(patience, greet(&settings.dialer, url, ours.clone()))
                .await
                .map_err(Into::into)
                .flatten()
            {
                Ok((_, theirs)) => return Ok(theirs),
                Err(error) => failure = format!("{url}: {error}"),
            }
        }
        Err(failure)
    };
    let asked: Vec<_> = members.map(|member| ask(member)).collect();
    join_all(asked).await
}

/// Waits for as long as it takes.
pub(crate) async fn found_or_join(settings: &Settings) -> Result<Identity, Error> {
    let flags = settings.initial_cluster.as_ref().map_err(|problem| Error(problem.clone()))?;
    let (founders, ours, started) = (flags.founders(), hello_without_data(settings), Instant::now());
    let missing =
        || Error(format!("couldn't find local name {:?} in --initial-cluster; add it there", settings.name));
    let me = founders.iter().find(|member| member.name == settings.name).ok_or_else(missing)?;
    let as_founder = Identity {
        cluster_id: flags.cluster_id(),
        member_id: me.id,
        raft_id: me.id,
        disk_id: random_id(),
        birth: 0,
        members: founders.clone(),
        flags_cluster_id: flags.cluster_id(),
        token: flags.token.clone(),
    };
    let mut next_complaint = started + settings.election_timeout.min(COMPLAINT_INTERVAL);
    let mut pause = Duration::from_millis(10);
    loop {
        let (mut ours_too, mut obstacles) = (Vec::new(), Vec::new());
        for answer in greet_all(settings, &ours, founders.iter().filter(|member| member.id != me.id)).await {
            match answer.map(|theirs| (ours.mismatch(&theirs), theirs)) {
                Ok((None, theirs)) => ours_too.push(theirs),
                Ok((Some(mismatch), theirs)) => obstacles.push(format!("{:?}: {mismatch}", theirs.peer_urls)),
                Err(failure) => obstacles.push(failure),
            }
        }
        // The newest list, since an older one may hold a removed member that had the same URLs.
        let running = ours_too.iter().filter(|theirs| theirs.birth != 0 && !theirs.members.is_empty());
        let newest = running.max_by_key(|theirs| theirs.applied);
        let listing_me = newest.and_then(|theirs| {
            Some((theirs, theirs.members.iter().find(|member| member.peer_urls == me.peer_urls)?.id))
        });
        if let Some((theirs, member_id)) = listing_me {
            info!("joining a cluster that is already founded");
            let (cluster_id, birth, members) = (theirs.cluster_id, theirs.birth, theirs.members.clone());
            return Ok(Identity {
                cluster_id,
                member_id,
                raft_id: random_id(),
                birth,
                members,
                ..as_founder
            });
        }
        // The members that were asked may not have applied the addition yet.
        if newest.is_some() && started.elapsed() > settings.request_timeout() {
            return Err(Error(format!(
                "the cluster has no member with the peer URLs {:?}; add it with `etcdctl member add` first",
                me.peer_urls
            )));
        }
        let willing = 1 + ours_too.iter().filter(|theirs| theirs.cluster_id != 0).count();
        if !flags.existing && willing > founders.len() / 2 && !ours_too.iter().any(|theirs| theirs.founded) {
            info!(members = founders.len(), "founding a new cluster");
            return Ok(as_founder);
        }
        if Instant::now() >= next_complaint {
            warn!(?obstacles, "waiting for the other members of --initial-cluster");
            next_complaint += COMPLAINT_INTERVAL;
        }
        sleep(pause).await;
        pause = pause.mul_f64(1.1).min(Duration::from_millis(500));
    }
}

/// Refuses a folder whose cluster is plainly not the one that the flags describe.
///
/// As in etcd, the `--initial-*` flags otherwise mean nothing once there is data: they go stale as members
/// change, are left out on restarts, and a lone member moves to another address.
pub(crate) fn check_folder(
    settings: &Settings,
    identity: &Identity,
    current: &[Member],
) -> Result<(), Error> {
    let Ok(flags) = &settings.initial_cluster else { return Ok(()) };
    let known_urls: Vec<&String> =
        identity.members.iter().chain(current).flat_map(|member| &member.peer_urls).collect();
    let shares_an_address =
        flags.founders().iter().flat_map(|member| &member.peer_urls).any(|url| known_urls.contains(&url));
    let names_a_cluster =
        flags.members.len() > 1 || (flags.token != identity.token && flags.token != "etcd-cluster");
    if shares_an_address || !names_a_cluster || flags.cluster_id() == identity.flags_cluster_id {
        return Ok(());
    }
    Err(of_another_cluster(settings, identity, "the members of --initial-cluster"))
}

pub(super) fn of_another_cluster(settings: &Settings, identity: &Identity, whose: &str) -> Error {
    Error(format!(
        "the data folder {:?} belongs to another cluster ({:x}) than {whose}; correct --data-dir, or move that folder aside",
        settings.data_dir.path(),
        identity.cluster_id
    ))
}
