//! Starting on a folder that has a notice: trading its data for an empty place in the cluster, if that can be done.
//!
//! The files stay where they are until a majority runs without them, since they may yet be the best that is left.

use std::{sync::Arc, time::Duration};

use quorate_consensus::Timing;
use quorate_folder::{Identity, InitialState, Notice};
use quorate_machine::Member;
use quorate_protocol::Hello;
use quorate_replica::AppliedState;
use quorate_runtime::blocking;
use quorate_store::{Store, Verify};
use quorate_wal::Wal;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::{
    census::Census,
    identities::{first_disk, founder, later_disk},
    seeking::seek,
    setup::set_up,
    starting::Starting,
};
use crate::{
    error::{Error, Kind},
    giving_way::{awaits, comes_after},
    repair,
    settings::Settings,
    waiting::COMPLAINT_INTERVAL,
};

struct Facts<'a> {
    ours: &'a Hello,
    peer_urls: &'a [String],
    notice: &'a Notice,
    /// The identity of the disk that is given up, or else what the flags say.
    former: &'a Identity,
    census: &'a Census,
    has_asked_anybody: bool,
    waited: Duration,
    timing: Timing,
}

#[derive(Debug, PartialEq)]
enum Step<'a> {
    /// The restore that it was to join has given way to this one.
    TurnTo(&'a Hello),
    /// A restored member has no leader yet, and needs this one's vote.
    TakeFoundersSeat(&'a Hello, &'a Member),
    Rejoin(&'a Hello, &'a Member),
    StopAsRemoved,
    StopAsAlone,
    /// And ask these members next, if they are known better now.
    Wait(Option<Vec<Member>>),
}

impl<'a> Facts<'a> {
    fn decide(&self) -> Step<'a> {
        let Self { notice, census, former, .. } = *self;
        let is_successor = |theirs: &&Hello| comes_after(self.ours, theirs) && awaits(theirs, former.member);
        if let Some(theirs) = census.foreign.iter().find(is_successor).filter(|_| notice.is_left_behind) {
            return Step::TurnTo(theirs);
        }
        if let Some(theirs) = census.newest() {
            let has_majority = has_majority(census, theirs);
            return match theirs.members.iter().find(|member| self.is_me(member)) {
                Some(me) if notice.is_left_behind && !theirs.founded => Step::TakeFoundersSeat(theirs, me),
                Some(me) if has_majority => Step::Rejoin(theirs, me),
                None if has_majority && self.waited > self.timing.request_timeout() => Step::StopAsRemoved,
                _ => Step::Wait(Some(self.others_in(&theirs.members))),
            };
        }
        match census.newest_claim_on(self.peer_urls) {
            // None that it knows runs. Those that the caller names are asked too, and must show a majority.
            Some(claim) => {
                let known = self.others_in(former.known_members());
                let named = self.others_in(&claim.members).into_iter().filter(|it| !known.contains(it));
                Step::Wait(Some(known.iter().cloned().chain(named).collect()))
            }
            None if !self.has_asked_anybody && self.waited > self.timing.listening_time() => {
                Step::StopAsAlone
            }
            None => Step::Wait(None),
        }
    }

    fn is_me(&self, member: &Member) -> bool {
        is_me(member, self.notice, self.peer_urls)
    }

    fn others_in(&self, members: &[Member]) -> Vec<Member> {
        members.iter().filter(|member| !self.is_me(member)).cloned().collect()
    }
}

/// A member that cannot read its identity goes by its address.
fn is_me(member: &Member, notice: &Notice, peer_urls: &[String]) -> bool {
    notice.identity.as_ref().map_or(member.peer_urls == peer_urls, |me| member.id == me.member.0)
}

fn has_majority(census: &Census, newest: &Hello) -> bool {
    let voters = || newest.members.iter().filter(|member| !member.is_learner && member.has_started());
    let runs = |voter: &&Member| {
        census.all().any(|it| it.member.is_some_and(|id| id.0 == voter.id) && !it.members.is_empty())
    };
    2 * voters().filter(runs).count() > voters().count()
}

/// Returns the identity to go on with, and whether that is of the old data rather than of an empty disk. It never
/// founds a cluster in the place of one that has run, and waits as long as it takes.
pub(super) async fn rejoin(
    settings: &Arc<Settings>,
    starting: &Starting,
    stored: Option<Identity>,
    notice: Notice,
    is_forced: bool,
) -> Result<(Identity, bool), Error> {
    let stored = stored.filter(|_| !notice.is_moving);
    if let Some(identity) = &stored {
        if is_forced || notice.is_alone() {
            return match check_again(settings, identity).await {
                Ok(()) => Ok((identity.clone(), true)),
                Err(error) => Err(repair::conclude(settings, identity.clone(), None, error).await),
            };
        }
        if notice.needs_operator {
            return Err(repair::verdict(&notice, settings));
        }
    }
    warn!(problem = notice.problem, "this member's data cannot be trusted, and is not served");
    let (identity, initial) = {
        let mut admitted = std::pin::pin!(find_new_place(settings, starting, &notice));
        match (timeout(2 * settings.timing.listening_time(), &mut admitted).await, stored) {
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
        let aside = notice.set_files_aside(&settings.places)?;
        warn!(folder = ?aside.path(), "set the old files aside; they can be removed once this member is ready");
        set_up(&identity, &settings, initial.as_ref())?;
        Notice::remove(&settings.places.member)?;
        Ok((identity, false))
    })
    .await
}

async fn find_new_place(
    settings: &Arc<Settings>,
    starting: &Starting,
    notice: &Notice,
) -> Result<(Identity, Option<InitialState>), Error> {
    match &settings.discovery {
        // Only a founding that has come to nothing leaves a replica free to take part in another.
        Some(discovery) => {
            seek(settings, discovery, starting, notice.is_left_behind || !notice.seeks_anew).await
        }
        None => Ok((await_cluster(settings, starting, notice).await?, None)),
    }
}

/// Reads all of the files, and withdraws the notice if they are sound.
async fn check_again(settings: &Settings, identity: &Identity) -> Result<(), Error> {
    let (places, disk_id) = (settings.places.clone(), identity.disk_id);
    blocking(move || {
        AppliedState::new(Store::open(&places.store()?, Verify::Everything)?)?;
        Wal::open(&places.wal, disk_id.0)?;
        warn!("this member's files have passed a full check, and are used again");
        Ok(Notice::remove(&places.member)?)
    })
    .await
}

async fn await_cluster(
    settings: &Arc<Settings>,
    starting: &Starting,
    notice: &Notice,
) -> Result<Identity, Error> {
    let former =
        notice.identity.clone().or_else(|| founder(settings).ok().map(|(by_the_flags, _)| by_the_flags));
    let (cluster_id, former) = (former.as_ref().map(|former| former.cluster_id), &former.unwrap_or_default());
    let (peer_urls, timing, started) = (&settings.advertised_peer_urls(), settings.timing, Instant::now());
    let mut others: Vec<_> =
        former.known_members().iter().filter(|it| !is_me(it, notice, peer_urls)).cloned().collect();
    let mut next_complaint = started + timing.election_timeout.min(COMPLAINT_INTERVAL);
    loop {
        let census = &Census::take(settings, starting, cluster_id, &others).await;
        let (ours, has_asked_anybody, waited) = (&starting.hello(), !others.is_empty(), started.elapsed());
        match (Facts { ours, peer_urls, notice, former, census, has_asked_anybody, waited, timing }).decide()
        {
            Step::TurnTo(theirs) => {
                let problem = "the restore that this member was to join has given way to another".into();
                let error = Error::of_kind(Kind::LeftBehind(Box::new(theirs.clone())), problem);
                return Err(repair::conclude(settings, former.clone(), None, error).await);
            }
            Step::TakeFoundersSeat(theirs, me) => return Ok(first_disk(theirs, me, former)),
            Step::Rejoin(theirs, me) => return Ok(later_disk(theirs, me, former)),
            Step::StopAsRemoved => return Err(Error::removed()),
            Step::StopAsAlone => return Err(repair::without_peers(notice, settings)),
            Step::Wait(better) => others = better.unwrap_or(others),
        }
        if Instant::now() >= next_complaint {
            settings.waiting.report(
                "waiting for a majority of sound members to repair this one from; if there can be none, run \
                 `quorate recover` on a sound one, or restore a backup",
                &[std::slice::from_ref(&notice.problem), &census.obstacles].concat(),
            );
            next_complaint += COMPLAINT_INTERVAL;
        }
        sleep(timing.retry_interval().max(started.elapsed().min(COMPLAINT_INTERVAL) / 10)).await;
    }
}

#[cfg(test)]
mod tests {
    use quorate_machine::MemberId;

    use super::*;
    use crate::samples::{SECOND, TIMING, empty, member, running};

    struct Damaged {
        ours: Hello,
        notice: Notice,
        former: Identity,
    }

    impl Damaged {
        /// Member 1, which knows of these members, or else cannot read its identity.
        fn knowing(list: &[u64]) -> Self {
            let former = Identity {
                member: MemberId(1),
                members: list.iter().copied().map(member).collect(),
                ..Identity::default()
            };
            let notice = Notice { identity: (!list.is_empty()).then(|| former.clone()), ..Notice::default() };
            Self { ours: empty(1), notice, former }
        }

        fn after<'a>(&'a self, seconds: u32, census: &'a Census) -> Step<'a> {
            let Self { ours, notice, former } = self;
            let (has_asked_anybody, waited) = (former.members.len() > 1, seconds * SECOND);
            Facts {
                ours,
                peer_urls: &ours.peer_urls,
                notice,
                former,
                census,
                has_asked_anybody,
                waited,
                timing: TIMING,
            }
            .decide()
        }
    }

    fn answers(ids: &[u64], list: &[u64]) -> Census {
        Census { answers: ids.iter().map(|id| running(*id, list)).collect(), ..Census::default() }
    }

    #[test]
    fn it_keeps_its_files_until_a_majority_runs_without_it() {
        let (damaged, list) = (Damaged::knowing(&[1, 2, 3]), [1, 2, 3]);
        // Both others are down.
        assert_eq!(damaged.after(60, &answers(&[], &list)), Step::Wait(None));
        // m2 comes back, which is one of three.
        assert_eq!(damaged.after(60, &answers(&[2], &list)), Step::Wait(Some(vec![member(2), member(3)])));
        // So does m3.
        assert_eq!(damaged.after(60, &answers(&[2, 3], &list)), Step::Rejoin(&running(3, &list), &member(1)));
    }

    #[test]
    fn it_stops_if_a_majority_has_removed_it() {
        let (damaged, census) = (Damaged::knowing(&[1, 2, 3]), answers(&[2, 3], &[2, 3]));
        assert!(matches!(damaged.after(1, &census), Step::Wait(_)));
        assert_eq!(damaged.after(8, &census), Step::StopAsRemoved);
    }

    #[test]
    fn without_an_identity_it_asks_those_that_a_caller_names_or_else_stops() {
        let damaged = Damaged::knowing(&[]);
        assert_eq!(damaged.after(0, &Census::default()), Step::Wait(None));
        assert_eq!(damaged.after(2, &Census::default()), Step::StopAsAlone);
        let called = Census { claims: vec![running(2, &[1, 2, 3])], ..Census::default() };
        assert_eq!(damaged.after(2, &called), Step::Wait(Some(vec![member(2), member(3)])));
    }
}
