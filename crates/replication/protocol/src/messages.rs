//! The calls that members make after their greetings, and the answers.

use bytes::Bytes;
use prost::{Message, Oneof};
use quorate_proto::quoratepb::{Answer, Duties, Question};

use crate::{
    greeting::Hello,
    ids::{Birth, RaftId, Term},
    message,
    position::{Position, Vote},
    proposal::Proposal,
};

#[derive(Clone, PartialEq, Message)]
pub struct Frame {
    /// An answer repeats its call's number. 0 wants no answer.
    #[prost(uint64, tag = 1)]
    pub call: u64,
    /// The caller's birth, or 0. It is repeated here because a founder learns it only after it has greeted.
    #[prost(fixed64, tag = 100)]
    birth: u64,
    /// `None` refuses a call, or is a call of a newer release. Tags 20 and 21 are not used.
    #[prost(
        oneof = "Body",
        tags = "2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33"
    )]
    pub body: Option<Body>,
}

impl Frame {
    pub fn call(call: u64, birth: Option<Birth>, body: Body) -> Self {
        Self { call, birth: birth.map_or(0, |birth| birth.0), body: Some(body) }
    }

    pub fn answer(call: u64, body: Option<Body>) -> Self {
        Self { call, birth: 0, body }
    }

    /// Whether a member of the cluster with this birth must refuse it.
    ///
    /// Two clusters founded with the same flags have the same Raft ids and log positions. So a member that knows its
    /// birth lets nobody near its log or its vote who cannot name it.
    pub fn is_foreign_to(&self, birth: Option<Birth>) -> bool {
        let is_raft = matches!(
            self.body,
            Some(Body::Append(_) | Body::RequestVote(_) | Body::TransferLeadership(_) | Body::Snapshot(_))
        );
        let named = Birth::known(self.birth);
        birth.is_some() && named != birth && (is_raft || named.is_some())
    }
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Body {
    /// Each side's first frame.
    #[prost(message, boxed, tag = 2)]
    Hello(Box<Hello>),
    /// Answered by `Appended`, `Conflict` or `CurrentVote`. Mere news of a commit wants no answer.
    #[prost(message, tag = 3)]
    Append(Append),
    #[prost(message, tag = 4)]
    Appended(Appended),
    #[prost(message, tag = 5)]
    Conflict(Position),
    #[prost(message, tag = 6)]
    CurrentVote(Vote),
    /// Answered by `VoteResponse`.
    #[prost(message, tag = 7)]
    RequestVote(RequestVote),
    #[prost(message, tag = 8)]
    VoteResponse(VoteResponse),
    /// Answered by `Done`.
    #[prost(message, tag = 9)]
    TransferLeadership(TransferLeadership),
    #[prost(message, tag = 10)]
    Done(()),
    /// Not answered: the sender sees the result when it applies the log.
    #[prost(message, tag = 11)]
    Propose(Proposal),
    /// Answered by `ReadIndex`, once a majority has confirmed the leader.
    #[prost(message, tag = 12)]
    ConfirmRead(SyncedTerm),
    #[prost(uint64, tag = 13)]
    ReadIndex(u64),
    /// Asks the leader for a seat under this Raft id. Answered by `Done` only if the caller has
    /// been removed for good.
    #[prost(fixed64, tag = 14)]
    WantSeat(u64),
    /// Answered by `Done`. Then come the `Chunk`s, answered together by `CurrentVote`.
    #[prost(message, tag = 15)]
    Snapshot(SnapshotOffer),
    #[prost(bytes = "bytes", tag = 16)]
    Chunk(Bytes),
    /// Answered by `Done`.
    #[prost(message, tag = 17)]
    Ping(()),
    /// Answered by `Done` if the leader finds the member with this id caught up.
    #[prost(fixed64, tag = 18)]
    IsInSync(u64),
    /// Answered by `Done` once the callee has pinged the caller over its own connection.
    #[prost(message, tag = 19)]
    CallBack(()),
    /// Answered by `Hashed`.
    #[prost(message, tag = 22)]
    HashQuery(HashQuery),
    #[prost(message, tag = 23)]
    Hashed(Hashed),
    /// Answered by `Fingerprint`, if the callee has that of this log index.
    #[prost(uint64, tag = 24)]
    FingerprintAt(u64),
    #[prost(message, tag = 25)]
    Fingerprint(Fingerprint),
    /// Answered by `SyncedTerm`.
    #[prost(message, tag = 26)]
    AskTerm(()),
    #[prost(message, tag = 27)]
    SyncedTerm(SyncedTerm),
    /// Answered by `Duties`.
    #[prost(message, tag = 28)]
    AskDuties(()),
    #[prost(message, boxed, tag = 29)]
    Duties(Box<Duties>),
    /// The caller is about to recover the cluster. Answered by whether the callee is too.
    #[prost(bool, tag = 30)]
    Recovering(bool),
    /// Answered by `Answer`.
    #[prost(message, boxed, tag = 31)]
    Question(Box<Question>),
    #[prost(message, boxed, tag = 32)]
    Answer(Box<Answer>),
    /// Answered by `Done` unless the callee's hold is on.
    #[prost(message, tag = 33)]
    IsReleased(()),
}

message! {
    /// Raft's AppendEntries.
    pub struct Append {
        /// The disk that this is meant for, here and below. The member's process may run on another by now.
        1 => to: RaftId,
        2 => vote: Vote,
        3 => previous: Option<Position>,
        4 => entries: Vec<SentEntry>,
        5 => committed: Option<Position>,
        /// The sender no longer counts as a leader, though it goes on calling.
        6 => has_lost_majority: bool,
    }
}

message! {
    /// Its index follows from its place in the [`Append`].
    pub struct SentEntry {
        1 => term: Term,
        2 => payload: Bytes,
    }
}

message! {
    pub struct Appended {
        1 => matching: Option<Position>,
    }
}

message! {
    pub struct RequestVote {
        1 => to: RaftId,
        2 => vote: Vote,
        3 => last: Option<Position>,
        /// A pre-vote binds nobody.
        4 => is_pre_vote: bool,
        /// The leader has asked for this election.
        5 => is_transfer: bool,
    }
}

message! {
    pub struct VoteResponse {
        1 => vote: Vote,
        2 => last: Option<Position>,
        3 => granted: bool,
    }
}

message! {
    pub struct TransferLeadership {
        1 => to: RaftId,
        2 => vote: Vote,
        3 => successor: RaftId,
        4 => last: Option<Position>,
    }
}

message! {
    pub struct SnapshotOffer {
        1 => to: RaftId,
        2 => vote: Vote,
        3 => manifest: Bytes,
    }
}

message! {
    /// This disk has promised nothing to any leader or candidate above this term.
    #[derive(Copy)]
    pub struct SyncedTerm {
        1 => raft_id: RaftId,
        2 => term: Term,
    }
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct HashQuery {
    #[prost(int64, tag = 1)]
    pub revision: i64,
    /// Asks for the hash made by the compaction at that revision, rather than one of the history as it is now.
    #[prost(bool, tag = 2)]
    pub of_compaction: bool,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Hashed {
    #[prost(fixed32, tag = 1)]
    pub hash: u32,
    #[prost(sint64, tag = 2)]
    pub compacted: i64,
}

/// A running hash of all that applying the log has done.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Fingerprint {
    #[prost(fixed32, tag = 1)]
    pub hash: u32,
    /// The term of the last entry that it covers.
    #[prost(uint64, tag = 2)]
    pub term: u64,
}
