//! What a member with no data does first: join the cluster if it exists, and found it only if not.

use std::{sync::Arc, time::Duration};

use quorate_machine::Member;
use quorate_planted::planted;
use quorate_runtime::random_id;
use tokio::time::{Instant, sleep};
use tracing::info;

use super::{Census, takeover::take_over};
use crate::{
    Error, InitialCluster, Settings,
    identity::Identity,
    peer::{Host, wire::Hello},
    settings::to_strings,
};

pub(crate) const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);

/// How a member greets before it is running. One that has data must not be taken for one without.
pub(crate) fn hello_while_starting(settings: &Settings, stored: Option<&Identity>) -> Hello {
    if let Some(Identity { cluster_id, birth, restored_from, recoveries, .. }) = stored {
        return Hello {
            cluster_id: *cluster_id,
            birth: *birth,
            restored_from: *restored_from,
            founded: true,
            recoveries: recoveries.clone(),
            ..hello_while_starting(settings, None)
        };
    }
    let founding = settings
        .initial_cluster
        .as_ref()
        .ok()
        .filter(|flags| !flags.existing && settings.discovery.is_none());
    Hello {
        cluster_id: match &settings.seed {
            Some(seed) => seed.cluster_id,
            None => founding.map_or(0, InitialCluster::cluster_id),
        },
        restored_from: settings.seed_digest(),
        peer_urls: to_strings(&settings.peer_urls),
        flock: settings.flock(),
        highest_level: settings.highest_level.to_field(),
        ..Hello::default()
    }
}

/// Who this member is if it founds the cluster, and its own record.
pub(crate) fn founder(settings: &Settings) -> Result<(Identity, Member), Error> {
    match &settings.seed {
        Some(seed) => seed.founder(settings),
        None => founder_by_flags(settings),
    }
}

pub(crate) fn founder_by_flags(settings: &Settings) -> Result<(Identity, Member), Error> {
    let flags = settings.initial_cluster.as_ref().map_err(|problem| Error::new(problem.clone()))?;
    let founders = flags.founders();
    let missing = || {
        Error::new(format!("couldn't find local name {:?} in --initial-cluster; add it there", settings.name))
    };
    let me = founders.iter().find(|member| member.name == settings.name).ok_or_else(missing)?;
    let as_founder = Identity {
        cluster_id: flags.cluster_id(),
        member_id: me.id,
        raft_id: me.id,
        disk_id: random_id(),
        members: founders.clone(),
        flags_cluster_id: flags.cluster_id(),
        token: flags.token.clone(),
        founded_alone: founders.len() == 1,
        ..Identity::default()
    };
    Ok((as_founder, me.clone()))
}

/// Waits for as long as it takes.
pub(crate) async fn found_or_join(settings: &Arc<Settings>, host: &Host) -> Result<Identity, Error> {
    if let Some(seed) = &settings.seed
        && let Some(estate) = &seed.estate
    {
        return take_over(settings, host, seed, estate.log_end.into()).await;
    }
    let (as_founder, me) = founder(settings)?;
    if settings.seed.as_ref().is_some_and(|seed| seed.is_sole || settings.force_new_cluster) {
        return Ok(as_founder);
    }
    let (founders, ours, started) = (&as_founder.members, &host.hello_while_starting(), Instant::now());
    let others: Vec<Member> = founders.iter().filter(|member| member.id != me.id).cloned().collect();
    let mut next_complaint = started + (2 * settings.election_timeout).min(COMPLAINT_INTERVAL);
    let mut pause = Duration::from_millis(10);
    loop {
        let census = Census::take(settings, host, ours.cluster_id, &others).await;
        if planted!("found-over-a-survivor") && !census.answers.is_empty() {
            return Ok(as_founder);
        }
        let newest = census.newest().or_else(|| census.newest_claim_on(&me.peer_urls));
        if let Some(theirs) = newest
            && let Some(listed) = theirs.members.iter().find(|member| member.peer_urls == me.peer_urls)
        {
            info!("joining a cluster that is already founded");
            return Ok(theirs.seat(listed, &as_founder));
        }
        // The members that were asked may not have applied the addition yet.
        if newest.is_some() && started.elapsed() > settings.request_timeout() {
            return Err(Error::new(format!(
                "the cluster has no member with the peer URLs {:?}; add it with `etcdctl member add` first",
                me.peer_urls
            )));
        }
        // Only those who start from the same state count, and an empty one gives way to a restored one.
        let is_alike = |theirs: &Hello| theirs.restored_from == ours.restored_from;
        let willing =
            1 + census.answers.iter().filter(|theirs| theirs.cluster_id != 0 && is_alike(theirs)).count();
        let comes_first = |theirs: &Hello| theirs.founded || (theirs.restored_from != 0 && !is_alike(theirs));
        let may_exist = census.any_silent || census.all().chain(&census.claims).any(comes_first);
        // Survivors that the flags do not name can only make themselves known by calling. A restore is meant
        // to replace them, and a founder that is already running has listened for all.
        let has_listened = started.elapsed() >= settings.listening_time()
            || settings.seed.is_some()
            || census.answers.iter().any(|theirs| theirs.member_id != 0);
        let objectors = census.answers.iter().filter(|theirs| theirs.objects && settings.seed.is_none());
        let objection = host.objection().or_else(|| {
            let urls = Vec::from_iter(objectors.flat_map(|theirs| theirs.peer_urls.clone())).join(", ");
            (!urls.is_empty())
                .then(|| format!("the backup of the member at {urls} may hold data; its log says what to do"))
        });
        let may_found = ours.cluster_id != 0 && has_listened && !may_exist;
        if may_found && willing > founders.len() / 2 && objection.is_none() {
            info!(members = founders.len(), "founding a new cluster");
            return Ok(as_founder);
        }
        if Instant::now() >= next_complaint {
            let mut obstacles = census.obstacles.clone();
            let unlike = census.answers.iter().filter(|theirs| !is_alike(theirs));
            obstacles.extend(unlike.map(|theirs| {
                format!("{:?}: only one of it and this member starts on etcd's files", theirs.peer_urls)
            }));
            match objection.filter(|_| may_found) {
                Some(objection) => settings.waiting.report("not founding a cluster", &[objection]),
                None => {
                    settings.waiting.report("waiting for the other members of --initial-cluster", &obstacles)
                }
            }
            next_complaint += COMPLAINT_INTERVAL;
        }
        sleep(pause).await;
        // Not before, so that founders who start together also found together.
        if has_listened {
            pause = pause.mul_f64(1.1).min(Duration::from_millis(500));
        }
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
    // Replicas pass their names and addresses on to each other.
    if settings.discovery.is_some() {
        return Ok(());
    }
    let (advertised, members) =
        (to_strings(&settings.peer_urls), if current.is_empty() { &identity.members } else { current });
    let is_described = |member: &Member| member.name == settings.name || member.peer_urls == advertised;
    if let Some(owner) =
        members.iter().find(|member| member.id == identity.member_id && !is_described(member))
        && members.iter().any(|member| member.peer_urls == advertised)
    {
        return Err(Error::new(format!(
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
    Error::new(format!(
        "the data folder {:?} belongs to another cluster ({:x}) than {whose}; correct --data-dir, or move that folder aside",
        settings.data_dir.path(),
        identity.cluster_id
    ))
}
