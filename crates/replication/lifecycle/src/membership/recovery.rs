//! `quorate recover`: ordering one survivor of a lost majority to go on alone at its next start.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use quorate_consensus::{Links, Raft, Timing};
use quorate_disk::Dir;
use quorate_folder::{DataFolder, Marker, layout::IDENTITY};
use quorate_machine::{Member, MemberId, Members};
use quorate_protocol::{Body, SyncedTerm};
use quorate_replica::Halt;
use quorate_runtime::blocking;
use tokio::time::{Instant, timeout};

use crate::error::{Error, Kind};

/// Time for the survivor to start afresh and call the others.
const RECOVERY_TIME: Duration = Duration::from_secs(120);

/// For a member that is not running. Returns the file that holds the order.
pub fn order_recovery(folder: &DataFolder) -> Result<PathBuf, Error> {
    let no_member =
        || Error::new(format!("the folder {:?} holds no member; correct --data-dir", folder.path()));
    let dir = folder.holder_of(IDENTITY)?.ok_or_else(no_member)?;
    Marker::RECOVER.set(&dir)?;
    Ok(Marker::RECOVER.path(&dir))
}

/// What a member has left of its cluster.
pub struct Survival {
    /// The term and the index.
    pub log_end: (u64, u64),
    /// The other members that answer it, from the disks that its log knows, and are not still taking their copy.
    pub others: Vec<Member>,
    /// Whether those who answer could elect a leader.
    pub has_majority: bool,
}

pub(crate) struct Recoverer {
    raft: Raft,
    links: Arc<Links>,
    timing: Timing,
    /// The member that has last said it would recover the cluster, and when. Two that did would be two clusters.
    appointed: Mutex<Option<(MemberId, Instant)>>,
}

impl Recoverer {
    pub(crate) fn new(raft: Raft, links: Arc<Links>, timing: Timing) -> Self {
        Self { raft, links, timing, appointed: Mutex::default() }
    }

    /// Fails with the member that is at it already, if that one `comes_first`.
    fn appoint(&self, member: MemberId, comes_first: impl Fn(MemberId) -> bool) -> Result<(), MemberId> {
        let mut last = self.appointed.lock();
        if let Some((other, _)) =
            last.filter(|(other, at)| comes_first(*other) && at.elapsed() < RECOVERY_TIME)
        {
            return Err(other);
        }
        *last = Some((member, Instant::now()));
        Ok(())
    }

    /// For a caller that is about to recover the cluster. Returns false where this member is at it already.
    pub(crate) fn defer_to(&self, caller: MemberId) -> bool {
        self.appoint(caller, |other| other == self.raft.me.member).is_ok()
    }

    pub(crate) async fn survival(&self, members: &Members) -> Survival {
        let (status, mut others) = (self.raft.status(), Vec::new());
        let mut answering = vec![status.raft_id];
        for (id, answer) in self.ask_the_seated(Body::AskTerm(())).await {
            // One that has come back on an empty disk answers too, under a Raft id that has no vote.
            let Body::SyncedTerm(SyncedTerm { raft_id, .. }) = answer else { continue };
            let (votes, has_a_seat) = (
                status.committed_configuration.is_voter(raft_id),
                status.configuration.seat(raft_id).is_some(),
            );
            let has_a_copy =
                |member: &&Member| votes || (has_a_seat && member.is_learner && !member.is_enlisted);
            others.extend(members.get(id).filter(has_a_copy).cloned());
            answering.push(raft_id);
        }
        // Raft's voters count, since those of the list may not have got their votes yet, or not have lost them.
        let has_majority = status.configuration.is_quorum(|voter| answering.contains(&voter));
        let last = self.raft.last_synced().unwrap_or_default();
        Survival { log_end: (last.term.0, last.index.0), others, has_majority }
    }

    /// Has the member whose folder is `dir` start afresh, as the only voter.
    pub(crate) async fn recover(&self, dir: Dir, halt: Halt) -> Result<(), Error> {
        let me = self.raft.me.member;
        let rivalry = |other: MemberId| {
            let seconds = RECOVERY_TIME.as_secs();
            Error::new(format!(
                "another recovery has begun at member {other}; if that gives no leader, try again in {seconds}s"
            ))
        };
        self.appoint(me, |other| other != me).map_err(rivalry)?;
        let answers = self.ask_the_seated(Body::Recovering(true)).await;
        if let Some((other, _)) = answers.iter().find(|(_, answer)| *answer == Body::Recovering(true)) {
            *self.appointed.lock() = None;
            return Err(rivalry(*other));
        }
        // Both steps run even if the caller hangs up, or the order would wait for some later start.
        blocking(move || {
            Marker::RECOVER.set(&dir)?;
            halt.report(Error::of_kind(Kind::Restart, "starting afresh, to recover the cluster".into()));
            Ok(())
        })
        .await
    }

    /// The answers of the other members that have a seat in Raft.
    async fn ask_the_seated(&self, question: Body) -> Vec<(MemberId, Body)> {
        let mut others: BTreeSet<MemberId> =
            self.raft.status().configuration.seats().map(|(_, seat)| seat.member).collect();
        others.remove(&self.raft.me.member);
        let ask = async |member: MemberId| {
            let asked = self.links.to(member).call(question.clone());
            Some((member, timeout(self.timing.election_timeout, asked).await.ok()??))
        };
        let asked: Vec<_> = others.into_iter().map(ask).collect();
        join_all(asked).await.into_iter().flatten().collect()
    }
}
