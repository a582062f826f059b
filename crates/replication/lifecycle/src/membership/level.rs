//! Raising the cluster level.
//!
//! Each greeting names the highest level that its sender knows. The leader logs a rise once every member has just shown
//! that it knows the next level. Nothing is remembered or logged before that, so no report can go stale.
//!
//! Safety does not rest on that check, since a member can go back to an older release at any instant. It rests on
//! this: a member stops at a rise that it does not know, and is sent no snapshot from beyond one.
//!
//! A member that is added or rolled back while the rise is in flight fares as if that had happened just after. One that is
//! too old still gets true greetings and is still called, so that it founds no second cluster, but it gets nothing else.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::future::join_all;
use quorate_consensus::{Links, Raft, Sequencer, Timing};
use quorate_machine::{Level, MemberId, Operation};
use quorate_planted::planted;
use quorate_protocol::{Body, Term, random_key};
use quorate_replica::Replica;
use tokio::time::{sleep, timeout};

use crate::discovery::Surroundings;

pub(crate) struct LevelRaiser {
    pub(crate) highest: Level,
    pub(crate) timing: Timing,
    pub(crate) replica: Replica,
    pub(crate) raft: Raft,
    pub(crate) links: Arc<Links>,
    pub(crate) surroundings: Arc<Surroundings>,
}

impl LevelRaiser {
    /// Returns once the cluster is at the highest level that this member knows.
    pub(crate) async fn run(self, sequencer: Sequencer) {
        while self.replica.level() < self.highest {
            let next = self.replica.level().next();
            if let Some(term) = self.term_to_rise_in(next).await {
                let key =
                    (next == Level::TWO).then(|| Operation::SetClusterKey(random_key().to_vec().into()));
                // A `Client` would send it again to the next leader, on the strength of old answers.
                sequencer
                    .propose_as_leader(term, [Operation::RaiseLevel(next.number())].into_iter().chain(key));
                let risen = self.replica.published_when(|published| published.state.level >= next);
                timeout(self.timing.request_timeout(), risen).await.ok();
            }
            sleep(2 * self.timing.retry_interval()).await;
        }
    }

    /// This member's term, if it leads and all that the cluster may need have just shown that they know `next`.
    async fn term_to_rise_in(&self, next: Level) -> Option<Term> {
        let (term, others) = self.others()?;
        let all_know_it = || {
            others.iter().all(|member| self.links.highest_level_of(*member) >= Some(next))
                // A spare that the rise shut out would turn unready, and could hold up the rollout that upgrades it.
                && self.surroundings.spares().iter().all(|(_, highest)| *highest >= next)
        };
        if planted!("rise-without-asking") {
            return Some(term);
        }
        if !all_know_it() {
            return None;
        }
        // A connection can outlive its process. After an answer, the greeting is known to be of one that still runs.
        let pings: Vec<_> = others.iter().map(|member| self.links.to(*member).call(Body::Ping(()))).collect();
        let answers = timeout(self.timing.election_timeout, join_all(pings)).await.ok()?;
        let is_unchanged = self.others().is_some_and(|now| now.0 == term && now.1 == others);
        (answers.iter().all(Option::is_some) && all_know_it() && is_unchanged).then_some(term)
    }

    /// If this member leads: its term, and every other member that is listed or has a seat. One that has been removed
    /// keeps its seat for as long as Raft needs its vote, and refusing it before then could cost the quorum.
    fn others(&self) -> Option<(Term, BTreeSet<MemberId>)> {
        let (term, configuration, published) =
            (self.raft.leading_term()?, self.raft.status().configuration, self.replica.published());
        let listed = published.state.members.list.iter().map(|member| MemberId(member.id));
        let all = listed.chain(configuration.seats().map(|(_, seat)| seat.member));
        published
            .is_current_in(term)
            .then(|| (term, all.filter(|member| *member != self.raft.me.member).collect()))
    }
}
