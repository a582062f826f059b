//! What an operator asks for: adding, removing and promoting members, and moving the leader.

use futures_util::future::join_all;
use quorate_machine::{Member, MemberId};
use tokio::time::{sleep, timeout};

use super::seats::is_caught_up;
use crate::{Node, Unserved, leadership, node::Core, peer::wire::Body, raft};

impl Node {
    /// Those of `members` that answer now. This member always does.
    pub async fn reachable<'a>(&self, members: impl Iterator<Item = &'a Member>) -> Vec<MemberId> {
        let core = &self.core;
        let answers = |id: MemberId| async move {
            let ping = || timeout(core.settings.election_timeout, core.links.to(id).call(Body::Ping(())));
            (id == self.member_id() || matches!(ping().await, Ok(Some(_)))).then_some(id)
        };
        let asked: Vec<_> = members.map(|member| answers(MemberId(member.id))).collect();
        join_all(asked).await.into_iter().flatten().collect()
    }

    /// Whether this disk is a voter, with no change of voters under way.
    pub fn votes(&self) -> bool {
        self.core.votes()
    }

    /// Asks the leader whether `member` is connected and has nearly all of the log.
    pub async fn is_in_sync(&self, member: MemberId) -> bool {
        let leader = self.core.leadership.borrow().leader;
        match leader {
            Some(leader) if leader == self.member_id() => self.core.is_in_sync(member),
            Some(leader) => self.core.links.to(leader).call(Body::IsInSync(member.0)).await.is_some(),
            None => false,
        }
    }

    /// Waits for Raft to follow a change to the list: until `member` votes, or until it has no seat at all.
    /// Before that, stopping a member could still cost the quorum.
    pub async fn await_seating(&self, member: MemberId, votes: bool) -> Result<(), Unserved> {
        let core = &self.core;
        let followed = async {
            // A removed member may never see the change, but is told to stop once it is made.
            while !core.halt.is_reported() {
                let committed = raft::metrics(&core.raft).committed_membership_config;
                let seats = committed.membership();
                let mut its_seats =
                    seats.nodes().filter(|(_, seat)| seat.member() == member).map(|(raft_id, _)| *raft_id);
                let as_wanted = match &seats.get_joint_config()[..] {
                    [voters] if votes => its_seats.any(|raft_id| voters.contains(&raft_id)),
                    [_] => its_seats.next().is_none(),
                    _ => false,
                };
                if as_wanted {
                    break;
                }
                sleep(core.settings.retry_interval() / 5).await;
            }
        };
        timeout(core.settings.request_timeout(), followed).await.map_err(|_| Unserved::TimedOut)
    }

    /// Returns whether `successor` leads now. It is not asked unless it votes and is connected.
    pub async fn move_leader(&self, successor: MemberId) -> bool {
        let moved = leadership::hand_over(&self.core, |member| member == successor);
        timeout(self.core.settings.request_timeout(), moved).await.ok();
        self.core.leadership.borrow().leader == Some(successor)
    }
}

impl Core {
    /// Also in the middle of a change of voters.
    pub(crate) fn has_vote(&self) -> bool {
        raft::metrics(&self.raft)
            .committed_membership_config
            .voter_ids()
            .any(|voter| voter == self.identity.raft_id)
    }

    pub(super) fn votes(&self) -> bool {
        let committed = raft::metrics(&self.raft).committed_membership_config;
        matches!(&committed.membership().get_joint_config()[..], [voters] if voters.contains(&self.identity.raft_id))
    }

    /// Only a leader knows.
    pub(crate) fn is_in_sync(&self, member: MemberId) -> bool {
        let metrics = raft::metrics(&self.raft);
        let mut seats = metrics.membership_config.nodes();
        seats.any(|(raft_id, seat)| seat.member() == member && is_caught_up(self, &metrics, *raft_id, seat))
    }

    /// Whether `member` has been removed, and Raft no longer needs its vote.
    pub(crate) fn has_dismissed(&self, member: MemberId) -> bool {
        self.replica.published().state.members.removed.contains(&member.0)
            && raft::metrics(&self.raft)
                .committed_membership_config
                .nodes()
                .all(|(_, seat)| seat.member() != member)
    }
}
