//! The leader's half of a linearizable read: making sure that no later leader had been elected when it began.
//!
//! A voter whose term is not above the leader's has helped no later one, and a majority of such voters settles it.
//! A follower that asks says its own term, so among three voters its reads need no further message.
//!
//! openraft's own ReadIndex is not used. It credits an answer to any later append that ends at the same entry, so an
//! answer from before a pause could confirm a read from after it.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use quorate_planted::planted;
use quorate_protocol::{Body, LogIndex, SyncedTerm};
use quorate_replica::Replica;
use tokio::{sync::oneshot, time::timeout};

use crate::{peer::Links, raft::Raft, settings::Timing};

pub(crate) struct ReadIndex {
    pub(crate) raft: Raft,
    pub(crate) timing: Timing,
    pub(crate) links: Arc<Links>,
    pub(crate) replica: Replica,
}

impl ReadIndex {
    /// The index that a read must wait for, if a majority confirms that this member leads. The asker must have
    /// looked up its term after the read began.
    pub(crate) async fn confirm(&self, asker: SyncedTerm) -> Option<LogIndex> {
        let (term, index, voters) = loop {
            let (term, committed, voters) = self.raft.leaders_view().await?;
            match committed {
                Some(committed) if committed.term == term => break (term, committed.index, voters),
                // Until an entry of its own is committed, a leader cannot tell how much its predecessors committed.
                _ => {
                    let first =
                        self.replica.published_when(|now| now.applied.is_some_and(|at| at.term >= term));
                    timeout(self.timing.election_timeout, first).await.ok()??;
                }
            }
        };
        let mut loyal = BTreeSet::from([self.raft.me.raft_id]);
        loyal.extend((asker.term <= term).then_some(asker.raft_id));
        if voters.is_quorum(&loyal) || planted!("leader-reads-without-a-majority") {
            return Some(index);
        }
        let mut answers: FuturesUnordered<_> =
            voters.beside(&loyal).map(|member| self.links.to(member).call(Body::AskTerm(()))).collect();
        while !voters.is_quorum(&loyal) {
            // An answer from another disk of the same member has another Raft id, and counts for nothing.
            if let Some(Body::SyncedTerm(theirs)) = answers.next().await? {
                loyal.extend((theirs.term <= term).then_some(theirs.raft_id));
            }
        }
        Some(index)
    }

    /// For the leader's own clients. The work is done on Raft's thread, so that the caller's is woken only once.
    pub(crate) async fn confirm_own(self: &Arc<Self>) -> Option<LogIndex> {
        let (this, (mut answer, answered)) = (self.clone(), oneshot::channel());
        self.links.runtime.spawn(async move {
            let index = tokio::select! {
                biased;
                index = this.confirm(this.raft.synced_term()) => index,
                () = answer.closed() => return,
            };
            answer.send(index).ok();
        });
        answered.map(|index| index.ok().flatten()).await
    }
}
