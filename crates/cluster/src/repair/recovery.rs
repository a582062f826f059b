//! Starting on a folder that has a notice: trading its data for an empty place in the cluster, if that can be done.

use std::sync::Arc;

use quorate_machine::Member;
use quorate_runtime::blocking;
use quorate_store::{Store, Verify};
use quorate_wal::Wal;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::{Notice, conclude};
use crate::{
    Error, Seed, Settings,
    error::Kind,
    identity::{Identity, store_folder},
    membership::{COMPLAINT_INTERVAL, Census, founder},
    peer::{Host, wire::Hello},
    replica::Restored,
    settings::to_strings,
};

/// Returns the identity to go on with, and whether that is of the old data rather than of an empty disk. It never
/// founds a cluster in the place of one that has run, and waits as long as it takes.
pub(crate) async fn recover(
    settings: &Arc<Settings>,
    host: &Host,
    stored: Option<Identity>,
    notice: Notice,
    is_forced: bool,
) -> Result<(Identity, bool), Error> {
    let stored = stored.filter(|_| !notice.is_moving);
    if let Some(identity) = &stored {
        if is_forced || notice.is_alone() {
            return match check_again(settings, identity).await {
                Ok(()) => Ok((identity.clone(), true)),
                Err(error) => Err(conclude(settings, identity.clone(), None, error).await),
            };
        }
        if notice.needs_operator {
            return Err(notice.verdict(settings));
        }
    }
    warn!(problem = notice.problem, "this member's data cannot be trusted, and is not served");
    let (identity, seed) = {
        let mut admitted = std::pin::pin!(find_place(settings, host, &notice));
        match (timeout(2 * settings.listening_time(), &mut admitted).await, stored) {
            (Ok(identity), _) => identity,
            // A majority may have met the same passing fault, and would wait for each other for ever.
            (Err(_), Some(stored)) if notice.may_pass && check_again(settings, &stored).await.is_ok() => {
                return Ok((stored, true));
            }
            (Err(_), _) => admitted.await,
        }
    }?;
    let settings = settings.clone();
    blocking(move || {
        let aside = notice.set_files_aside(&settings)?;
        warn!(folder = ?aside.path(), "set the old files aside; they can be removed once this member is ready");
        identity.create(&settings, seed.as_ref())?;
        Notice::remove(&settings)?;
        Ok((identity, false))
    })
    .await
}

async fn find_place(
    settings: &Arc<Settings>,
    host: &Host,
    notice: &Notice,
) -> Result<(Identity, Option<Seed>), Error> {
    let Some(discovery) = &settings.discovery else {
        return Ok((await_cluster(settings, host, notice).await?, None));
    };
    // Only a founding that has come to nothing leaves it free to take part in another.
    discovery.seek(settings, host, notice.is_outlived || !notice.seeks_anew).await
}

/// Reads all of the files, and withdraws the notice if they are sound.
async fn check_again(settings: &Arc<Settings>, identity: &Identity) -> Result<(), Error> {
    let (settings, disk_id) = (settings.clone(), identity.disk_id);
    blocking(move || {
        Restored::new(Store::open(&store_folder(&settings)?, Verify::Everything)?)?;
        Wal::open(&settings.wal_dir, disk_id)?;
        warn!("this member's files have passed a full check, and are used again");
        Ok(Notice::remove(&settings)?)
    })
    .await
}

/// The files stay where they are until a majority runs without them: they may yet be the best that is left.
async fn await_cluster(settings: &Arc<Settings>, host: &Host, notice: &Notice) -> Result<Identity, Error> {
    let old = match &notice.identity {
        Some(identity) => identity.clone(),
        None => founder(settings).map(|(by_the_flags, _)| by_the_flags).unwrap_or_default(),
    };
    let peer_urls = to_strings(&settings.peer_urls);
    let is_me = |member: &Member| match notice.identity {
        Some(_) => member.id == old.member_id,
        None => member.peer_urls == peer_urls,
    };
    let others_of =
        |members: &[Member]| members.iter().filter(|member| !is_me(member)).cloned().collect::<Vec<_>>();
    let (mut others, started) = (others_of(old.known_members()), Instant::now());
    let mut next_complaint = started + settings.election_timeout.min(COMPLAINT_INTERVAL);
    loop {
        let census = Census::take(settings, host, old.cluster_id, &others).await;
        let ours = host.hello_while_starting();
        let is_successor = |theirs: &&Hello| ours.comes_after(theirs) && theirs.awaits(old.member_id);
        if let Some(theirs) = census.strangers.iter().find(is_successor).filter(|_| notice.is_outlived) {
            let problem = "the restore that this member was to join has given way to another".into();
            let error = Error::of_kind(Kind::Outlived(Box::new(theirs.clone())), problem);
            return Err(conclude(settings, old, None, error).await);
        }
        if let Some(theirs) = census.newest() {
            others = others_of(&theirs.members);
            match theirs.members.iter().find(|member| is_me(member)) {
                // A restored member that has no leader yet needs this one's vote.
                Some(me) if notice.is_outlived && !theirs.founded => return Ok(theirs.seat(me, &old)),
                Some(me) if has_majority(&census, theirs) => return Ok(theirs.admit(me.id, &old)),
                None if has_majority(&census, theirs) && started.elapsed() > settings.request_timeout() => {
                    return Err(Error::removed());
                }
                _ => {}
            }
        } else if let Some(claim) = census.newest_claim_on(&peer_urls) {
            // None that it knows runs. Those that the caller names are asked too, and must show a majority.
            others = others_of(old.known_members());
            let named = others_of(&claim.members).into_iter().filter(|it| !others.contains(it));
            others.extend(Vec::from_iter(named));
        } else if others.is_empty() && started.elapsed() > settings.listening_time() {
            return Err(notice.without_peers(settings));
        }
        if Instant::now() >= next_complaint {
            settings.waiting.report(
                "waiting for a majority of sound members to repair this one from; if there can be none, run \
                 `quorate recover` on a sound one, or restore a backup",
                &[vec![notice.problem.clone()], census.obstacles].concat(),
            );
            next_complaint += COMPLAINT_INTERVAL;
        }
        sleep(settings.retry_interval().max(started.elapsed().min(COMPLAINT_INTERVAL) / 10)).await;
    }
}

fn has_majority(census: &Census, newest: &Hello) -> bool {
    let voters = || newest.members.iter().filter(|member| !member.is_learner && member.has_started());
    let runs = |voter: &&Member| {
        census.all().any(|theirs| theirs.member_id == voter.id && !theirs.members.is_empty())
    };
    2 * voters().filter(runs).count() > voters().count()
}
