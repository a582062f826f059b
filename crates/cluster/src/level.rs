//! Raising the cluster level, and refusing members that are below it.
//!
//! Each greeting names the highest level that its sender knows. The leader logs a rise once every member has just shown
//! that it knows the next level. Nothing is remembered or logged before that, so no report can go stale.
//!
//! Safety does not rest on that check, since a member can go back to an older release at any instant. It rests on
//! this: a member stops at a rise that it does not know, and is sent no snapshot from beyond one.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::future::join_all;
use prost::Message;
use quorate_machine::{Command, Level, MemberId, Operation};
use quorate_planted::planted;
use quorate_runtime::random_id;
use tokio::time::{sleep, timeout};

use crate::{
    Error, Node,
    node::{Core, Local},
    peer::{
        pass::random_key,
        wire::{Body, Hello, Proposal},
    },
    raft,
    sequencer::Batch,
};

/// Why another member is refused.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "its quorate is too old: it knows cluster levels up to {highest}, and the cluster has risen to level {level}; \
     run the other members' release on it"
)]
pub(crate) struct TooOld {
    highest: Level,
    level: Level,
}

impl TooOld {
    /// Whether a member that knows levels up to `highest` may take part in a cluster at `level`.
    pub(crate) fn check(highest: Level, level: Level) -> Result<(), Self> {
        if highest >= level || planted!("admit-below-the-level") {
            Ok(())
        } else {
            Err(Self { highest, level })
        }
    }
}

impl Hello {
    pub(crate) fn highest_level(&self) -> Level {
        Level::from_number(self.highest_level)
    }

    pub(crate) fn level(&self) -> Level {
        Level::from_number(self.level)
    }

    /// Fails where `theirs`, an answer from this member's own cluster, shows that it has risen too high for this one.
    pub(crate) fn check_own_release(&self, theirs: &Self) -> Result<(), Error> {
        let (highest, level) = (self.highest_level(), theirs.level());
        // Release 0.1 does not read the level, so a simulated member that stands for it must not either.
        if highest >= level || highest == Level::ONE {
            return Ok(());
        }
        Err(Error::new(format!(
            "this quorate is too old: it knows cluster levels up to {highest}, and the cluster has risen to level \
             {level}; run the other members' release"
        )))
    }
}

impl Local {
    /// As applied here. The cluster's may be higher, and is never lower.
    pub(crate) fn level(&self) -> Level {
        self.replica.level()
    }
}

impl Core {
    /// `None` unless the member has answered the last try to connect to it.
    fn highest_level_of(&self, member: MemberId) -> Option<Level> {
        match member == self.identity.member() {
            true => Some(self.settings.highest_level),
            false => self.links.highest_level_of(member),
        }
    }
}

impl Node {
    /// By its greeting, so call the member first. `None` where it has not answered.
    pub fn highest_level_of(&self, member: MemberId) -> Option<Level> {
        self.core.highest_level_of(member)
    }

    /// The name and the highest level of each replica that waits for a place under `--discover`.
    pub fn spares(&self) -> Vec<(String, Level)> {
        self.core.spares()
    }
}

/// Returns once the cluster is at the highest level that this member knows.
pub(crate) async fn raise_level(core: Arc<Core>) {
    while core.level() < core.settings.highest_level {
        let next = core.level().next();
        if let Some(term) = term_to_rise_in(&core, next).await {
            // Not through a `Client`, which would send it again to the next leader, on the strength of old answers.
            let key = (next == Level::TWO).then(|| Operation::SetClusterKey(random_key().to_vec().into()));
            let operations = [Operation::RaiseLevel(next.number())].into_iter().chain(key);
            let commands =
                operations.map(|operation| Command::from(operation).encode_to_vec().into()).collect();
            let batch = Batch { session: random_id(), number: 1, member: core.identity.member_id, commands };
            core.sequencer.propose(Proposal { term, batch: batch.encode_to_vec().into() });
            let risen = core.replica.published_when(|published| published.state.level >= next);
            timeout(core.settings.request_timeout(), risen).await.ok();
        }
        sleep(2 * core.settings.retry_interval()).await;
    }
}

/// This member's term, if it leads and all that the cluster may need have just shown that they know `next`.
async fn term_to_rise_in(core: &Core, next: Level) -> Option<u64> {
    let (term, members) = electorate(core)?;
    let all_know_it = || {
        members.iter().all(|member| core.highest_level_of(*member) >= Some(next))
            // A spare that the rise shut out would turn unready, and could hold up the rollout that upgrades it.
            && core.spares().iter().all(|(_, highest)| *highest >= next)
    };
    if planted!("rise-without-asking") {
        return Some(term);
    }
    if !all_know_it() {
        return None;
    }
    // A connection can outlive its process. After an answer, the greeting is known to be of one that still runs.
    let others = members.iter().filter(|member| **member != core.identity.member());
    let pings: Vec<_> = others.map(|member| core.links.to(*member).call(Body::Ping(()))).collect();
    let answers = timeout(core.settings.election_timeout, join_all(pings)).await.ok()?;
    let is_unchanged = electorate(core).is_some_and(|now| now.0 == term && now.1 == members);
    (answers.iter().all(Option::is_some) && all_know_it() && is_unchanged).then_some(term)
}

/// If this member leads: its term, and every member that is listed or has a seat. One that has been removed keeps
/// its seat for as long as Raft needs its vote, and refusing it before then could cost the quorum.
fn electorate(core: &Core) -> Option<(u64, BTreeSet<MemberId>)> {
    let term = core.raft.as_leader().ok()?.term();
    let (seats, published) = (raft::metrics(&core.raft).membership_config, core.replica.published());
    let members = &published.state.members;
    // Having applied an entry of its own term, a leader knows the whole list.
    let knows_the_list = published.applied.is_some_and(|applied| applied.term == term) && members.birth != 0;
    let listed = members.list.iter().map(|member| MemberId(member.id));
    knows_the_list.then(|| (term, listed.chain(seats.nodes().map(|(_, seat)| seat.member())).collect()))
}
