//! Raft's state at one moment, as plain data.

use std::{collections::BTreeMap, time::Duration};

use quorate_protocol::{Configuration, LogIndex, Position, RaftId, Term, Vote};

#[derive(Clone, Default)]
pub struct RaftStatus {
    pub raft_id: RaftId,
    pub term: Term,
    pub is_leader: bool,
    /// The last one in the log, which is in force whether or not it is committed.
    pub configuration: Configuration,
    pub committed_configuration: Configuration,
    pub last_index: Option<LogIndex>,
    pub committed: Option<LogIndex>,
    /// Empty unless this member leads. It then includes this member.
    pub followers: BTreeMap<RaftId, Follower>,
}

#[derive(Clone, Copy, Default)]
pub struct Follower {
    /// The last entry that it is known to have.
    pub matching: Option<Position>,
    /// `None` until it has answered this leader.
    pub silent_for: Option<Duration>,
}

impl RaftStatus {
    /// Only a leader knows.
    pub fn has_answered(&self, raft_id: RaftId, within: Duration) -> bool {
        self.followers.get(&raft_id).and_then(|it| it.silent_for).is_some_and(|silence| silence < within)
    }

    /// Whether the disk behind a seat has lately answered this leader. The member's process may answer while that
    /// disk is gone, which a newer seat of the same member gives away.
    pub fn is_live(&self, raft_id: RaftId, within: Duration) -> bool {
        let member = self.configuration.seat(raft_id).map(|seat| seat.member);
        let is_replaced = self
            .configuration
            .learners()
            .any(|(other, seat)| other != raft_id && Some(seat.member) == member);
        raft_id == self.raft_id || (!is_replaced && self.has_answered(raft_id, within))
    }

    /// Whether this disk votes, also in the middle of a change of voters.
    pub fn has_vote(&self) -> bool {
        self.committed_configuration.is_voter(self.raft_id)
    }

    /// Whether this disk votes, with no change of voters under way.
    pub fn is_settled_voter(&self) -> bool {
        self.has_vote() && self.committed_configuration.is_uniform()
    }
}

/// The little that is needed at every heartbeat.
pub(crate) struct Role {
    pub(crate) term: Term,
    pub(crate) vote: Vote,
    pub(crate) is_leader: bool,
    pub(crate) is_only_voter: bool,
    pub(crate) since_majority_answered: Option<Duration>,
}
