//! Between openraft's types and the protocol's.

use openraft::{
    EntryPayload, SnapshotMeta, type_config::alias::SnapshotMetaOf, vote::leader_id_std::CommittedLeaderId,
};
use quorate_protocol::{self as protocol, Configuration, Payload, Position, Term, Vote};
use quorate_replica::Coverage;

use super::types::{Entry, LogId, Membership, RaftVote, StoredMembership, Types};

pub(super) fn position(id: LogId) -> Position {
    Position::new(id.leader_id.term, id.index)
}

pub(super) fn log_id(position: impl Into<Position>) -> LogId {
    let Position { term, index } = position.into();
    LogId::new(CommittedLeaderId::new(term.0), index.0)
}

pub(super) fn vote(vote: RaftVote) -> Vote {
    Vote { term: Term(vote.leader_id.term), candidate: vote.leader_id.voted_for, elected: vote.committed }
}

pub(super) fn raft_vote(vote: Vote) -> RaftVote {
    RaftVote { committed: vote.elected, ..RaftVote::new(vote.term.0, vote.candidate) }
}

pub(super) fn configuration(membership: &Membership) -> Configuration {
    Configuration::new(
        membership.get_joint_config(),
        membership.nodes().map(|(raft_id, seat)| (*raft_id, seat.clone())),
    )
}

fn membership(configuration: &Configuration) -> Membership {
    let seats: std::collections::BTreeMap<_, _> =
        configuration.seats().map(|(id, seat)| (id, seat.clone())).collect();
    Membership::new(configuration.voter_sets(), seats)
        .expect("a configuration is checked where it is decoded")
}

pub(super) fn entry(entry: Entry) -> protocol::Entry {
    let payload = match entry.payload {
        EntryPayload::Blank => Payload::Blank,
        EntryPayload::Normal(round) => Payload::Round(round),
        EntryPayload::Membership(membership) => Payload::Configuration(configuration(&membership)),
    };
    protocol::Entry { position: position(entry.log_id), payload }
}

/// `None` for a payload that this release cannot read.
pub(super) fn from_stored(stored: quorate_wal::Entry) -> Option<Entry> {
    let protocol::Entry { position, payload } = protocol::Entry::from_stored(stored)?;
    let payload = match payload {
        Payload::Blank => EntryPayload::Blank,
        Payload::Round(round) => EntryPayload::Normal(round),
        Payload::Configuration(configuration) => EntryPayload::Membership(membership(&configuration)),
    };
    Some(Entry { log_id: log_id(position), payload })
}

pub(super) fn snapshot_meta(Coverage { applied, configuration }: &Coverage) -> SnapshotMetaOf<Types> {
    let stored = |(at, configuration): &(Position, Configuration)| {
        StoredMembership::new(Some(log_id(*at)), membership(configuration))
    };
    SnapshotMeta {
        last_log_id: applied.map(log_id),
        last_membership: configuration.as_ref().map(stored).unwrap_or_default(),
    }
}
