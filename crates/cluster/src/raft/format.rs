//! Our own stored and sent forms of openraft's types. Tags are part of the formats.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use openraft::{EntryPayload, vote::leader_id_std::CommittedLeaderId};
use prost::Message;
use quorate_machine::{Member, MemberId};

use super::{Entry, LogId, Membership, Payload, RaftVote};

/// Ordered as Raft orders logs: by term, then by index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message)]
pub(crate) struct Position {
    #[prost(uint64, tag = 1)]
    pub(crate) term: u64,
    #[prost(uint64, tag = 2)]
    pub(crate) index: u64,
}

impl From<LogId> for Position {
    fn from(id: LogId) -> Self {
        Self { term: id.leader_id.term, index: id.index }
    }
}

impl From<Position> for LogId {
    fn from(position: Position) -> Self {
        Self::new(CommittedLeaderId::new(position.term), position.index)
    }
}

impl From<quorate_wal::Position> for Position {
    fn from(quorate_wal::Position { term, index }: quorate_wal::Position) -> Self {
        Self { term, index }
    }
}

impl From<Position> for quorate_wal::Position {
    fn from(Position { term, index }: Position) -> Self {
        Self { term, index }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub(crate) struct Vote {
    #[prost(uint64, tag = 1)]
    pub(crate) term: u64,
    #[prost(fixed64, tag = 2)]
    pub(crate) candidate: u64,
    #[prost(bool, tag = 3)]
    pub(crate) elected: bool,
}

impl From<RaftVote> for Vote {
    fn from(vote: RaftVote) -> Self {
        Self { term: vote.leader_id.term, candidate: vote.leader_id.voted_for, elected: vote.committed }
    }
}

impl From<Vote> for RaftVote {
    fn from(vote: Vote) -> Self {
        Self { committed: vote.elected, ..Self::new(vote.term, vote.candidate) }
    }
}

/// Which member a Raft id belongs to.
#[derive(Clone, PartialEq, Eq, Message)]
pub(crate) struct Seat {
    #[prost(fixed64, tag = 1)]
    pub(crate) member_id: u64,
    /// Where it was when it took the seat, for those who have not applied its record yet.
    #[prost(string, repeated, tag = 2)]
    pub(crate) peer_urls: Vec<String>,
}

impl Seat {
    pub(crate) fn of(member: &Member) -> Self {
        Self { member_id: member.id, peer_urls: member.peer_urls.clone() }
    }

    pub(crate) fn member(&self) -> MemberId {
        MemberId(self.member_id)
    }
}

/// Raft's membership.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Seating {
    /// One set, or two during a change.
    #[prost(message, repeated, tag = 1)]
    voter_sets: Vec<VoterSet>,
    /// Voters and learners, by Raft id.
    #[prost(btree_map = "fixed64, message", tag = 2)]
    seats: BTreeMap<u64, Seat>,
}

#[derive(Clone, PartialEq, Message)]
struct VoterSet {
    #[prost(fixed64, repeated, tag = 1)]
    raft_ids: Vec<u64>,
}

impl From<&Membership> for Seating {
    fn from(membership: &Membership) -> Self {
        let sets = membership.get_joint_config().iter();
        Self {
            voter_sets: sets.map(|set| VoterSet { raft_ids: set.iter().copied().collect() }).collect(),
            seats: membership.nodes().map(|(raft_id, seat)| (*raft_id, seat.clone())).collect(),
        }
    }
}

impl Seating {
    pub(crate) fn of_founders(members: &[Member]) -> Self {
        // A learner asks for its seat once there is a leader.
        let voters = || members.iter().filter(|member| !member.is_learner);
        Self {
            voter_sets: vec![VoterSet { raft_ids: voters().map(|member| member.id).collect() }],
            seats: voters().map(|member| (member.id, Seat::of(member))).collect(),
        }
    }

    pub(crate) fn into_membership(self) -> Option<Membership> {
        let sets = self.voter_sets.into_iter().map(|set| set.raft_ids.into_iter().collect()).collect();
        Membership::new(sets, self.seats).ok()
    }
}

/// The first byte of a payload. A new leader's first entry has no payload at all.
const ROUND: u8 = 1;
const SEATING: u8 = 2;

fn encode_seating(seating: &Seating) -> Bytes {
    [vec![SEATING], seating.encode_to_vec()].concat().into()
}

pub(crate) fn to_stored(entry: &Entry) -> quorate_wal::Entry {
    let payload = match &entry.payload {
        EntryPayload::Blank => Bytes::new(),
        EntryPayload::Normal(Payload(round)) => round.clone(),
        EntryPayload::Membership(membership) => encode_seating(&membership.into()),
    };
    quorate_wal::Entry { position: Position::from(entry.log_id).into(), payload }
}

/// `None` for a payload that this release cannot read.
pub(crate) fn from_stored(quorate_wal::Entry { position, mut payload }: quorate_wal::Entry) -> Option<Entry> {
    let payload = match payload.first() {
        None => EntryPayload::Blank,
        Some(&ROUND) => EntryPayload::Normal(Payload(payload)),
        Some(&SEATING) => {
            payload.advance(1);
            EntryPayload::Membership(Seating::decode(payload).ok()?.into_membership()?)
        }
        Some(_) => return None,
    };
    Some(Entry { log_id: Position::from(position).into(), payload })
}

impl Payload {
    pub(crate) fn encode(round: &impl Message) -> Self {
        let mut bytes = Vec::with_capacity(1 + round.encoded_len());
        bytes.push(ROUND);
        round.encode_raw(&mut bytes);
        Self(bytes.into())
    }

    pub(crate) fn body(&self) -> Bytes {
        self.0.slice(1..)
    }
}

/// The entry that every founder starts its log with. They all compute the same one from their flags.
pub(crate) fn founding_entry(members: &[Member]) -> quorate_wal::Entry {
    quorate_wal::Entry {
        position: quorate_wal::Position { term: 0, index: 0 },
        payload: encode_seating(&Seating::of_founders(members)),
    }
}

/// The payload that makes one member the whole of Raft.
pub(crate) fn sole_seating(raft_id: u64, member: &Member) -> Bytes {
    encode_seating(&Seating {
        voter_sets: vec![VoterSet { raft_ids: vec![raft_id] }],
        seats: [(raft_id, Seat::of(member))].into(),
    })
}
