//! The leader's half of a linearizable read: making sure that no later leader had been elected when it began.
//!
//! A voter whose term is not above the leader's has helped no later one, and a majority of such voters settles it.
//! A follower that asks says its own term, so among three voters its reads need no further message.
//!
//! openraft's own ReadIndex is not used. It credits an answer to any later append that ends at the same entry, so an
//! answer from before a pause could confirm a read from after it.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use openraft::ServerState;
use quorate_planted::planted;
use tokio::{sync::oneshot, time::timeout};

use crate::{
    node::Core,
    peer::wire::{Body, Standing},
};

impl Core {
    /// A vote takes effect only once it is synced, so the synced term is the one that counts.
    pub(crate) fn standing(&self) -> Standing {
        Standing { raft_id: self.identity.raft_id, term: self.log.vote().map_or(0, |vote| vote.term) }
    }

    /// The index that a read must wait for, if a majority confirms that this member leads. `asker` must have
    /// been taken after the read began.
    pub(crate) async fn confirm_read(&self, asker: Standing) -> Option<u64> {
        let me = self.identity.raft_id;
        let (term, index, seats) = loop {
            let look = self.raft.with_raft_state(|state| {
                (
                    (state.server_state == ServerState::Leader).then_some(*state.vote_ref()),
                    state.local_committed().copied(),
                    state.membership_state.effective().clone(),
                )
            });
            let (vote, committed, seats) = look.await.ok()?;
            let term = vote.filter(|vote| vote.committed && vote.leader_id.voted_for == me)?.leader_id.term;
            match committed.map(crate::raft::Position::from) {
                Some(committed) if committed.term == term => break (term, committed.index, seats),
                // Until then it cannot tell how much its predecessors committed.
                _ => {
                    let first =
                        self.replica.published_when(|now| now.applied.is_some_and(|at| at.term >= term));
                    timeout(self.settings.election_timeout, first).await.ok()??;
                }
            }
        };
        let (seats, mut loyal) = (seats.membership(), BTreeSet::from([me]));
        loyal.extend((asker.term <= term).then_some(asker.raft_id));
        let is_majority = |loyal: &BTreeSet<u64>| {
            let mut halves = seats.get_joint_config().iter();
            halves.all(|voters| 2 * voters.intersection(loyal).count() > voters.len())
        };
        if is_majority(&loyal) || planted!("leader-reads-without-a-majority") {
            return Some(index);
        }
        let ask =
            |raft_id| Some(self.links.to(seats.get_node(&raft_id)?.member()).call(Body::AskStanding(())));
        let mut answers: FuturesUnordered<_> =
            seats.voter_ids().filter(|voter| !loyal.contains(voter)).filter_map(ask).collect();
        while !is_majority(&loyal) {
            // From another disk of the same member it has another Raft id, and counts for nothing.
            if let Some(Body::Standing(standing)) = answers.next().await? {
                loyal.extend((standing.term <= term).then_some(standing.raft_id));
            }
        }
        Some(index)
    }

    /// Does it on Raft's thread, so that the caller's is woken once.
    pub(crate) async fn confirm_own_read(self: &Arc<Self>) -> Option<u64> {
        let (core, (mut answer, answered)) = (self.clone(), oneshot::channel());
        self.links.runtime.spawn(async move {
            let index = tokio::select! {
                biased;
                index = core.confirm_read(core.standing()) => index,
                () = answer.closed() => return,
            };
            answer.send(index).ok();
        });
        answered.map(|index| index.ok().flatten()).await
    }
}
