//! What a member with no data does first: join the cluster if it exists, and found it only if not.

use std::{io, time::Duration};

use futures_util::future::join_all;
use quorate_machine::Member;
use quorate_runtime::random_id;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use crate::{
    Error, InitialCluster, Settings,
    identity::Identity,
    peer::{SILENT, greet, wire::Hello},
    settings::to_strings,
};

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);

/// How a member greets before it is running. One that has data must not be taken for one without.
pub(crate) fn hello_while_starting(settings: &Settings, stored: Option<&Identity>) -> Hello {
    if let Some(Identity { cluster_id, birth, restored_from, .. }) = stored {
        return Hello {
            cluster_id: *cluster_id,
            birth: *birth,
            restored_from: *restored_from,
            founded: true,
            ..hello_while_starting(settings, None)
        };
    }
    let founding = settings.initial_cluster.as_ref().ok().filter(|flags| !flags.existing);
    Hello {
        cluster_id: match &settings.seed {
            Some(seed) => seed.cluster_id,
            None => founding.map_or(0, InitialCluster::cluster_id),
        },
        restored_from: settings.seed_digest(),
        peer_urls: to_strings(&settings.peer_urls),
        ..Hello::default()
    }
}

/// The greeting of each of these members, or why there was none.
pub(super) async fn greet_all<'a>(
    settings: &Settings,
    ours: &Hello,
    members: impl Iterator<Item = &'a Member>,
) -> Vec<io::Result<Hello>> {
    let ask = async |member: &Member| {
        let mut failure = io::Error::other("it has no peer URL");
        for url in &member.peer_urls {
            match greet(&settings.dialer, url, ours.clone()).await {
                Ok((_, theirs)) => return Ok(theirs),
                Err(error) => failure = io::Error::new(error.kind(), format!("{url}: {error}")),
            }
        }
        Err(failure)
    };
    let asked: Vec<_> = members.map(ask).collect();
    join_all(asked).await
}

/// Who this member is if it founds the cluster, and its own record.
fn founder(settings: &Settings) -> Result<(Identity, Member), Error> {
    if let Some(seed) = &settings.seed {
        return seed.founder(settings);
    }
    let flags = settings.initial_cluster.as_ref().map_err(|problem| Error(problem.clone()))?;
    let founders = flags.founders();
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
        has_served: false,
        restored_from: 0,
    };
    Ok((as_founder, me.clone()))
}

/// Waits for as long as it takes.
pub(crate) async fn found_or_join(settings: &Settings) -> Result<Identity, Error> {
    let (as_founder, me) = founder(settings)?;
    if settings.seed.is_some() && settings.force_new_cluster {
        return Ok(as_founder);
    }
    let (founders, ours, started) =
        (as_founder.members.clone(), hello_while_starting(settings, None), Instant::now());
    let mut next_complaint = started + settings.election_timeout.min(COMPLAINT_INTERVAL);
    let mut pause = Duration::from_millis(10);
    loop {
        let (mut ours_too, mut obstacles, mut any_silent) = (Vec::new(), Vec::new(), false);
        for answer in greet_all(settings, &ours, founders.iter().filter(|member| member.id != me.id)).await {
            match answer.map(|theirs| (ours.mismatch(&theirs), theirs)) {
                Ok((None, theirs)) => ours_too.push(theirs),
                Ok((Some(mismatch), theirs)) => obstacles.push(format!("{:?}: {mismatch}", theirs.peer_urls)),
                Err(failure) => {
                    any_silent |= failure.kind() == SILENT;
                    obstacles.push(failure.to_string());
                }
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
                restored_from: theirs.restored_from,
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
        // Only those who start from the same state count, and an empty one gives way to a restored one.
        let is_alike = |theirs: &Hello| theirs.restored_from == ours.restored_from;
        let willing = 1 + ours_too.iter().filter(|theirs| theirs.cluster_id != 0 && is_alike(theirs)).count();
        let comes_first = |theirs: &Hello| theirs.founded || (theirs.restored_from != 0 && !is_alike(theirs));
        // A process that is there but says nothing may be a survivor that is paused or overloaded.
        let may_exist = any_silent || ours_too.iter().any(comes_first);
        if ours.cluster_id != 0 && willing > founders.len() / 2 && !may_exist {
            info!(members = founders.len(), "founding a new cluster");
            return Ok(as_founder);
        }
        if Instant::now() >= next_complaint {
            let unlike = ours_too.iter().filter(|theirs| !is_alike(theirs));
            obstacles.extend(unlike.map(|theirs| {
                format!("{:?}: only one of it and this member was restored", theirs.peer_urls)
            }));
            warn!(?obstacles, "waiting for the other members of --initial-cluster");
            next_complaint += COMPLAINT_INTERVAL;
        }
        sleep(pause).await;
        pause = pause.mul_f64(1.1).min(Duration::from_millis(500));
    }
}

/// Refuses a folder that is plainly not of the member or the cluster that the flags describe.
///
/// As in etcd, the `--initial-*` flags otherwise mean nothing once there is data: they go stale as members
/// change, are left out on restarts, and a lone member moves to another address.
pub(crate) fn check_folder(
    settings: &Settings,
    identity: &Identity,
    current: &[Member],
) -> Result<(), Error> {
    let (advertised, members) =
        (to_strings(&settings.peer_urls), if current.is_empty() { &identity.members } else { current });
    let is_described = |member: &Member| member.name == settings.name || member.peer_urls == advertised;
    if let Some(owner) =
        members.iter().find(|member| member.id == identity.member_id && !is_described(member))
        && members.iter().any(|member| member.peer_urls == advertised)
    {
        return Err(Error(format!(
            "the data folder {:?} is that of member {:?}, not {:?}; start with an empty folder to get a copy from the cluster",
            settings.data_dir.path(),
            owner.name,
            settings.name
        )));
    }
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
