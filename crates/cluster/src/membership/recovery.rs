//! `quorate recover`: one survivor of a lost majority goes on alone, and the others leave that to it.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use quorate_disk::{Dir, Fault, Format};
use quorate_machine::{Member, MemberId};
use quorate_runtime::blocking;
use tokio::time::{Instant, timeout};

use crate::{
    DataFolder, Error, Node,
    error::Kind,
    identity,
    node::Core,
    peer::wire::{Body, Standing},
    raft,
};

const NAME: &str = "recover";
const FORMAT: Format = Format { magic: *b"QRT-RCV\n", version: 1 };
/// For the survivor to start afresh and call the others.
const RECOVERY_TIME: Duration = Duration::from_secs(120);

/// The file that makes a member's next start a recovery.
pub(crate) struct RecoveryOrder;

impl RecoveryOrder {
    pub(crate) fn stands(dir: &Dir) -> Result<bool, Fault> {
        Ok(dir.load(NAME, FORMAT)?.is_some())
    }

    fn give(dir: &Dir) -> Result<(), Fault> {
        dir.save(NAME, FORMAT, &[])
    }

    pub(crate) fn withdraw(dir: &Dir) -> Result<(), Fault> {
        dir.remove(NAME)?;
        dir.sync()
    }
}

/// For a member that is not running. Returns the file that holds the order.
pub fn order_recovery(folder: &DataFolder) -> Result<PathBuf, Error> {
    let no_member =
        || Error::new(format!("the folder {:?} holds no member; correct --data-dir", folder.path()));
    let dir = folder.holder_of(identity::NAME)?.ok_or_else(no_member)?;
    RecoveryOrder::give(&dir)?;
    Ok(dir.path().join(NAME))
}

/// The member that has last said it would recover the cluster, and when. Two that did would be two clusters.
#[derive(Default)]
pub(crate) struct Recoverer(Mutex<Option<(MemberId, Instant)>>);

impl Recoverer {
    /// Unless one that `comes_first` is at it, which it then returns.
    fn appoint(&self, member: MemberId, comes_first: impl Fn(MemberId) -> bool) -> Result<(), MemberId> {
        let mut last = self.0.lock();
        if let Some((other, _)) =
            last.filter(|(other, at)| comes_first(*other) && at.elapsed() < RECOVERY_TIME)
        {
            return Err(other);
        }
        *last = Some((member, Instant::now()));
        Ok(())
    }

    /// Returns false where `me` is at it already.
    pub(crate) fn defer_to(&self, caller: MemberId, me: MemberId) -> bool {
        self.appoint(caller, |other| other == me).is_ok()
    }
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

impl Node {
    pub async fn survival(&self) -> Survival {
        let (core, members) = (&self.core, self.state().members);
        let (metrics, mut answering, mut others) =
            (raft::metrics(&core.raft), vec![core.identity.raft_id], Vec::new());
        for (id, answer) in ask_the_seated(core, Body::AskStanding(())).await {
            // One that has come back on an empty disk answers too, under a Raft id that has no vote.
            let Body::Standing(Standing { raft_id, .. }) = answer else { continue };
            let votes = metrics.committed_membership_config.voter_ids().any(|voter| voter == raft_id);
            let has_a_seat = metrics.membership_config.membership().get_node(&raft_id).is_some();
            let has_a_copy =
                |member: &&Member| votes || (has_a_seat && member.is_learner && !member.is_enlisted);
            others.extend(members.get(id).filter(has_a_copy).cloned());
            answering.push(raft_id);
        }
        // By Raft's voters, since those of the list may not have got their votes, or not have lost them.
        let mut voter_sets = metrics.membership_config.membership().get_joint_config().iter();
        let has_majority = voter_sets
            .all(|voters| 2 * voters.iter().filter(|voter| answering.contains(voter)).count() > voters.len());
        Survival {
            log_end: core.log.last().map_or((0, 0), |last| (last.term, last.index)),
            others,
            has_majority,
        }
    }

    /// Has the member start afresh, as the only voter.
    pub async fn recover(&self) -> Result<(), Error> {
        let (core, me) = (self.core.clone(), self.member_id());
        let rivalry = |other: MemberId| {
            Error::new(format!(
                "another recovery has begun at member {other}; if that gives no leader, try again in {RECOVERY_TIME:?}"
            ))
        };
        core.recoverer.appoint(me, |other| other != me).map_err(rivalry)?;
        let answers = ask_the_seated(&core, Body::Recovering(true)).await;
        if let Some((other, _)) = answers.iter().find(|(_, answer)| *answer == Body::Recovering(true)) {
            *core.recoverer.0.lock() = None;
            return Err(rivalry(*other));
        }
        // In one piece: were the caller to hang up between the two, the order would wait for some later start.
        blocking(move || {
            RecoveryOrder::give(&core.settings.data_dir)?;
            core.halt.report(Error::of_kind(Kind::Restart, "starting afresh, to recover the cluster".into()));
            Ok(())
        })
        .await
    }
}

/// The answers of the other members that have a seat in Raft.
async fn ask_the_seated(core: &Core, question: Body) -> Vec<(MemberId, Body)> {
    let seats = raft::metrics(&core.raft).membership_config;
    let mut others: BTreeSet<MemberId> = seats.nodes().map(|(_, seat)| seat.member()).collect();
    others.remove(&core.identity.member());
    let ask = async |member: MemberId| {
        let asked = core.links.to(member).call(question.clone());
        Some((member, timeout(core.settings.election_timeout, asked).await.ok()??))
    };
    let asked: Vec<_> = others.into_iter().map(ask).collect();
    join_all(asked).await.into_iter().flatten().collect()
}
