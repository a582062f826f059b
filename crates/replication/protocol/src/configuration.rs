//! Raft's configuration: which disks get the log, and which of them vote.
//!
//! Clients never see it. They see the machine's list of members, which the leader makes the configuration follow.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use quorate_machine::{Member, MemberId};

use crate::{ids::RaftId, message};

message! {
    /// One disk's place in the configuration. A member has two while a new disk catches up to replace its lost one.
    #[derive(Eq)]
    pub struct Seat {
        1 => member: MemberId,
        /// Where the member was when it took the seat, for those who have not applied its record yet.
        2 => peer_urls: Vec<String>,
    }
}

impl Seat {
    pub fn of(member: &Member) -> Self {
        Self { member: MemberId(member.id), peer_urls: member.peer_urls.clone() }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Configuration {
    /// One set, or two during a joint change.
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

impl Configuration {
    pub fn new(voter_sets: &[BTreeSet<RaftId>], seats: impl IntoIterator<Item = (RaftId, Seat)>) -> Self {
        let encode = |set: &BTreeSet<RaftId>| VoterSet { raft_ids: set.iter().map(|id| id.0).collect() };
        Self {
            voter_sets: voter_sets.iter().map(encode).collect(),
            seats: seats.into_iter().map(|(raft_id, seat)| (raft_id.0, seat)).collect(),
        }
    }

    /// It leaves learners out. They ask for their seats once there is a leader.
    pub fn of_founders(members: &[Member]) -> Self {
        let voters = members.iter().filter(|member| !member.is_learner);
        let seats: BTreeMap<_, _> =
            voters.map(|it| (RaftId::of_founder(MemberId(it.id)), Seat::of(it))).collect();
        Self::new(&[seats.keys().copied().collect()], seats)
    }

    pub fn of_one(raft_id: RaftId, member: &Member) -> Self {
        Self::new(&[[raft_id].into()], [(raft_id, Seat::of(member))])
    }

    /// Whether no set of voters is empty, and every voter has a seat.
    pub fn is_valid(&self) -> bool {
        let has_seats = |set: &VoterSet| set.raft_ids.iter().all(|voter| self.seats.contains_key(voter));
        self.voter_sets.iter().all(|set| !set.raft_ids.is_empty() && has_seats(set))
    }

    pub fn voter_sets(&self) -> Vec<BTreeSet<RaftId>> {
        self.voter_sets.iter().map(|set| set.raft_ids.iter().copied().map(RaftId).collect()).collect()
    }

    /// Whether it has one set of voters, so that no joint change is under way.
    pub fn is_uniform(&self) -> bool {
        self.voter_sets.len() == 1
    }

    /// In either set.
    pub fn is_voter(&self, raft_id: RaftId) -> bool {
        self.voter_sets.iter().any(|set| set.raft_ids.contains(&raft_id.0))
    }

    /// Whether those who are `present` are a majority of each set.
    pub fn is_quorum(&self, present: impl Fn(RaftId) -> bool) -> bool {
        let count = |set: &VoterSet| set.raft_ids.iter().filter(|voter| present(RaftId(**voter))).count();
        self.voter_sets.iter().all(|set| 2 * count(set) > set.raft_ids.len())
    }

    pub fn seat(&self, raft_id: RaftId) -> Option<&Seat> {
        self.seats.get(&raft_id.0)
    }

    pub fn seats(&self) -> impl Iterator<Item = (RaftId, &Seat)> {
        self.seats.iter().map(|(raft_id, seat)| (RaftId(*raft_id), seat))
    }

    pub fn voters(&self) -> impl Iterator<Item = (RaftId, &Seat)> {
        self.seats().filter(|(raft_id, _)| self.is_voter(*raft_id))
    }

    pub fn learners(&self) -> impl Iterator<Item = (RaftId, &Seat)> {
        self.seats().filter(|(raft_id, _)| !self.is_voter(*raft_id))
    }

    pub fn disks_of(&self, member: MemberId) -> impl Iterator<Item = RaftId> {
        self.seats().filter(move |(_, seat)| seat.member == member).map(|(raft_id, _)| raft_id)
    }

    pub fn has_only_voter(&self, raft_id: RaftId) -> bool {
        self.voters().map(|(voter, _)| voter).eq([raft_id])
    }
}
