//! The types that openraft is instantiated with.

use openraft::{
    impls::{BoxedErrorSource, InlineBatch, OneshotResponder},
    type_config::alias::{EntryOf, LogIdOf, StoredMembershipOf, VoteOf},
    vote::leader_id_std::{CommittedLeaderId, LeaderId},
};
use quorate_protocol::{EncodedRound, RaftId, Seat};

use super::runtime::Runtime;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Types;

impl openraft::RaftTypeConfig for Types {
    type D = EncodedRound;
    type R = ();
    type NodeId = RaftId;
    type Node = Seat;
    type Term = u64;
    /// One leader a term, which is what lets a member learn the fate of a write it forwarded.
    type LeaderId = LeaderId<u64, RaftId>;
    type Vote = openraft::Vote<Self::LeaderId>;
    type Membership = Membership;
    type MembershipEdit = openraft::ChangeMembers<RaftId, Seat>;
    type Payload = openraft::EntryPayload<EncodedRound, Membership>;
    type Entry = openraft::Entry<CommittedLeaderId<u64>, Self::Payload>;
    type AsyncRuntime = Runtime;
    type Responder<T: Send + 'static> = OneshotResponder<Self, T>;
    type Batch<T: Send + 'static> = InlineBatch<T>;
    type ErrorSource = BoxedErrorSource;
}

pub(crate) type Entry = EntryOf<Types>;
pub(crate) type LogId = LogIdOf<Types>;
pub(crate) type RaftVote = VoteOf<Types>;
pub(crate) type Membership = openraft::Membership<RaftId, Seat>;
pub(crate) type StoredMembership = StoredMembershipOf<Types>;
pub(crate) type Metrics = openraft::RaftMetrics<Types>;
