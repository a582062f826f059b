//! What the API asks about members: who is there, changes to them, recovery, and leaving.

use futures_util::future::join_all;
use quorate_consensus::{Unserved, can_be_called};
use quorate_machine::{Level, Member, MemberId};
use quorate_protocol::Body;
use tokio::time::{sleep, timeout};

use super::handle::{Handles, Node};
use crate::{
    discovery::Staffing,
    error::Error,
    membership::{Survival, await_turn_to_stop},
};

impl Node {
    /// Those of `members` that answer now. This member always does.
    pub async fn reachable<'a>(&self, members: impl Iterator<Item = &'a Member>) -> Vec<MemberId> {
        let answers = |id: MemberId| async move {
            (id == self.member_id() || self.call(id, Body::Ping(())).await.is_some()).then_some(id)
        };
        let asked: Vec<_> = members.map(|member| answers(MemberId(member.id))).collect();
        join_all(asked).await.into_iter().flatten().collect()
    }

    /// False where its leader, or if it leads any other voter, cannot reach this member.
    pub async fn can_be_called(&self) -> bool {
        can_be_called(&self.0.elections).await
    }

    /// Whether this disk is a voter, with no change of voters under way.
    pub fn votes(&self) -> bool {
        self.0.raft.status().is_settled_voter()
    }

    /// Whether some disk of that member counts toward the quorum.
    pub fn is_seated_voter(&self, member: MemberId) -> bool {
        let seats = self.0.raft.status().configuration;
        seats.disks_of(member).any(|disk| seats.is_voter(disk))
    }

    /// Asks the leader whether `member` is connected and has nearly all of the log.
    pub async fn is_in_sync(&self, member: MemberId) -> bool {
        let leader = self.0.leadership.borrow().leader;
        match leader {
            Some(leader) if leader == self.member_id() => self.0.answers.seats.is_in_sync(member),
            Some(leader) => self.0.links.to(leader).call(Body::IsInSync(member.0)).await.is_some(),
            None => false,
        }
    }

    /// Waits for Raft to follow a change to the list: until `member` votes, or until it has no seat at all.
    /// Before that, stopping a member could still cost the quorum.
    pub async fn await_seating(&self, member: MemberId, votes: bool) -> Result<(), Unserved> {
        let has_followed = || {
            let seats = self.0.raft.status().committed_configuration;
            let mut disks = seats.disks_of(member);
            seats.is_uniform()
                && if votes { disks.any(|disk| seats.is_voter(disk)) } else { disks.next().is_none() }
        };
        let timing = self.0.settings.timing;
        let followed = async {
            // A removed member may never see the change, but is told to stop once it is made.
            while !self.is_halted() && !has_followed() {
                sleep(timing.retry_interval() / 5).await;
            }
        };
        timeout(timing.request_timeout(), followed).await.map_err(|_| Unserved::TimedOut)
    }

    /// Returns whether `successor` leads now. It is not asked unless it votes and is connected.
    pub async fn move_leader(&self, successor: MemberId) -> bool {
        let moved = self.0.elections.transfer_leadership(|member| member == successor);
        timeout(self.0.settings.timing.request_timeout(), moved).await.ok();
        self.0.leadership.borrow().leader == Some(successor)
    }

    /// It goes by the member's greeting, so call the member first. `None` where it has not answered.
    pub fn highest_level_of(&self, member: MemberId) -> Option<Level> {
        if member == self.member_id() {
            Some(self.0.settings.highest_level)
        } else {
            self.0.links.highest_level_of(member)
        }
    }

    /// The name and the highest level of each replica that waits for a place under `--discover`.
    pub fn spares(&self) -> Vec<(String, Level)> {
        self.0.surroundings.spares()
    }

    /// Whether a caller without a certificate, which shows this pass, is a replica that the lookup lists.
    pub fn admits_tunnel(&self, pass: Option<&[u8]>) -> bool {
        self.0.surroundings.admits_tunnel(pass)
    }

    pub async fn survival(&self) -> Survival {
        self.0.answers.recoverer.survival(&self.0.replica.members()).await
    }

    /// Has the member start afresh, as the only voter.
    pub async fn recover(&self) -> Result<(), Error> {
        self.0.answers.recoverer.recover(self.0.settings.places.member.clone(), self.0.halt.clone()).await
    }

    /// Returns once every other voter serves, or staying is of no use. A StatefulSet's rollout stops its first pod
    /// whatever the state of the rest.
    pub async fn await_turn_to_stop(&self) {
        await_turn_to_stop(&self.0.settings, &self.0.profile, &self.0.raft, &self.0.leadership).await
    }

    /// Under `--discover`, passes this member's place to a spare. Returns once that votes, or there is no hope of it.
    pub async fn retire(&self) {
        if let Some(discovery) = &self.0.settings.discovery {
            let Handles { links, leadership, halt, .. } = &*self.0;
            self.staffing(discovery.size, self.client()).retire(links, leadership, halt).await;
        }
    }

    pub(super) fn staffing(&self, size: usize, client: quorate_consensus::Client) -> Staffing {
        let Handles { settings, replica, raft, surroundings, .. } = &*self.0;
        Staffing {
            size,
            timing: settings.timing,
            replica: replica.clone(),
            raft: raft.clone(),
            client,
            surroundings: surroundings.clone(),
        }
    }
}
